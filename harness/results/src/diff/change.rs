//! Classifies how one case's result differs between two runs.

use serde::Serialize;

use crate::baseline::Limit;
use crate::{CaseResult, Metrics, Miss, Placement, Status};

/// An error is measurably worse when it is this many times larger, and larger by half an ULP.
const WORSE: f64 = 1.5;
/// The same ratio, for results that have only an SQNR.
const WORSE_DB: f64 = 3.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// A worse status, a failure that is worse than it was, or a result that is no longer judged.
    Regressed,
    /// Still passing, but measurably worse.
    Drifted,
    /// An answer with a better status.
    Fixed,
    /// Any other difference.
    Changed,
    Added,
    Removed,
}

impl ChangeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Regressed => "regressed",
            Self::Drifted => "drifted",
            Self::Fixed => "fixed",
            Self::Changed => "changed",
            Self::Added => "added",
            Self::Removed => "removed",
        }
    }
}

/// What is particular about a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    MovedToCpu,
    NewlySupported,
    ErrorGrew,
    Flaky,
    NoLongerJudged,
    PlacementUnknown,
}

/// `None` where nothing differs that a user would act on.
pub fn classify(old: &CaseResult, new: &CaseResult) -> Option<(ChangeKind, Option<Detail>)> {
    // A flaky case has not regressed unless it is worse than the worst that it gave before.
    let was_as_bad = |&status: &Status| {
        new.status == status
            || rank(status).zip(rank(*new.status)).is_some_and(|(was, is)| is < was)
                && rank(*new.status) > rank(*old.status)
    };
    if old.status != new.status && old.flaky.iter().any(was_as_bad) {
        return Some((ChangeKind::Changed, Some(Detail::Flaky)));
    }
    let was_on_device = old.placement == Placement::Device || old.status == Status::Pass;
    let left = |r: &CaseResult| r.placement.left_the_device() || r.status == Status::Fallback;
    let is_right = |r: &CaseResult| matches!(*r.status, Status::Pass | Status::Fallback);
    let unplaced = old.placement != Placement::Unknown && new.placement == Placement::Unknown;
    let detail = if was_on_device && !left(old) && left(new) {
        Some(Detail::MovedToCpu)
    } else if old.status == Status::Unsupported && new.status.has_answer() {
        Some(Detail::NewlySupported)
    } else if new.is_flaky() && !old.is_flaky() {
        Some(Detail::Flaky)
    } else {
        None
    };
    Some(match (rank(*old.status), rank(*new.status)) {
        _ if is_no_longer_judged(*old.status, *new.status) => {
            (ChangeKind::Regressed, Some(Detail::NoLongerJudged))
        }
        (Some(was), Some(is)) if is > was => (ChangeKind::Regressed, detail),
        (None, Some(_)) if is_new_failure(*old.status, *new.status) => {
            (ChangeKind::Regressed, detail)
        }
        _ if is_right(old) && is_right(new) && unplaced => {
            let kind = if left(old) { ChangeKind::Changed } else { ChangeKind::Regressed };
            (kind, Some(Detail::PlacementUnknown))
        }
        (Some(was), Some(is)) if is < was && new.status.has_answer() => (ChangeKind::Fixed, detail),
        _ if old.status != new.status => (ChangeKind::Changed, detail),
        _ if grew(old, new) => (ChangeKind::Regressed, Some(Detail::ErrorGrew)),
        _ if detail.is_some() => (ChangeKind::Changed, detail),
        _ if is_right(new) && same_content(old, new) && is_worse(&old.metrics, &new.metrics) => {
            (ChangeKind::Drifted, None)
        }
        _ => return None,
    })
}

/// From best to worst for a user: a wrong answer goes unnoticed, and the other failures do not.
pub(super) fn rank(status: Status) -> Option<u8> {
    match status {
        Status::Pass => Some(0),
        Status::Fallback => Some(1),
        Status::Imprecise => Some(2),
        Status::Unsupported => Some(3),
        Status::Error => Some(4),
        Status::Crash | Status::Timeout => Some(5),
        Status::Wrong => Some(6),
        Status::Inconclusive | Status::Skipped => None,
    }
}

fn is_no_longer_judged(old: Status, new: Status) -> bool {
    match new {
        Status::Skipped => old != Status::Skipped,
        Status::Inconclusive => matches!(old, Status::Pass | Status::Fallback),
        _ => false,
    }
}

/// For a case that was not judged before.
fn is_new_failure(old: Status, new: Status) -> bool {
    new.is_failure() || (old.has_answer() && !new.has_answer())
}

/// Whether a baseline blessed on the old result would find the new one worse.
fn grew(old: &CaseResult, new: &CaseResult) -> bool {
    match same_content(old, new) {
        true if old.unsteady || new.unsteady => false,
        true => Limit::of(old).growth(new).is_some(),
        false => new.miss() == Some(Miss::Misshapen) && old.miss() != new.miss(),
    }
}

pub(super) fn same_content(old: &CaseResult, new: &CaseResult) -> bool {
    old.digest.as_ref().zip(new.digest.as_ref()).is_none_or(|(old, new)| old == new)
}

fn is_worse(old: &Metrics, new: &Metrics) -> bool {
    // Where a sum cancels, its ULPs swing with the order of its terms; its absolute error does not.
    let closer = old.max_abs.zip(new.max_abs).is_some_and(|(old, new)| new < old);
    match (old.max_ulp.zip(new.max_ulp), old.sqnr_db.zip(new.sqnr_db)) {
        (Some((old, new)), _) => new > old * WORSE && new >= old + 0.5 && !closer,
        (None, Some((old, new))) => new < old - WORSE_DB,
        (None, None) => false,
    }
}
