//! Rules on whether a result is acceptable. The result's own status never changes.

use std::fmt;

use crate::baseline::{Entry, Pattern};
use crate::{Baseline, CaseResult, Growth, Run, Status};

/// What results are held to.
#[derive(Clone, Debug)]
pub enum Gate {
    /// Every failure fails the gate, and so do these other statuses.
    Check { also: Vec<Status> },
    /// Anything that differs from the baseline fails the gate.
    Baseline(Baseline),
}

/// A gate's ruling on one result.
#[derive(Clone, Debug, PartialEq)]
pub enum Ruling {
    /// Nothing that the gate minds.
    Accepted,
    /// It deviates as the baseline says, for this reason.
    Known(Option<String>),
    /// It deviates, and nothing excuses that.
    New,
    /// It deviates, but the baseline expects these statuses.
    Changed(Vec<Status>),
    /// It deviates as the baseline says, but by more.
    Grew(Growth),
    /// The baseline expects these statuses, and it no longer deviates.
    Fixed(Vec<Status>),
    /// Reruns disagree, and the baseline does not allow for that.
    Flaky,
}

impl Ruling {
    pub fn fails(&self) -> bool {
        !matches!(self, Self::Accepted | Self::Known(_))
    }
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let any = |statuses: &[Status]| {
            statuses.iter().map(|status| status.name()).collect::<Vec<_>>().join(" or ")
        };
        match self {
            Self::Accepted => f.write_str("accepted"),
            Self::Known(None) => f.write_str("known"),
            Self::Known(Some(reason)) => write!(f, "known: {reason}"),
            Self::New => f.write_str("unexpected"),
            Self::Changed(expected) => write!(f, "the baseline expects {}", any(expected)),
            Self::Grew(growth) => growth.fmt(f),
            Self::Fixed(expected) => write!(f, "fixed, but the baseline expects {}", any(expected)),
            Self::Flaky => f.write_str("flaky"),
        }
    }
}

impl Gate {
    /// Only the host of `run` is read, so it need not hold the result yet.
    pub fn rule(&self, run: &Run, result: &CaseResult) -> Ruling {
        match self {
            Self::Check { also } => {
                match result.statuses().any(|status| status.is_failure() || also.contains(&status))
                {
                    false => Ruling::Accepted,
                    true if result.is_flaky() => Ruling::Flaky,
                    true => Ruling::New,
                }
            }
            Self::Baseline(baseline) => {
                rule(result, &baseline.known(&result.case, &result.backend, run.host.as_ref()))
            }
        }
    }
}

/// Every transition from what a baseline knows of a case to what was measured.
pub(crate) fn rule(result: &CaseResult, known: &[(&Entry, &Pattern)]) -> Ruling {
    let expected = || {
        let listed = |status: &Status| known.iter().any(|(entry, _)| entry.status.contains(status));
        Status::ALL.into_iter().filter(listed).collect()
    };
    let rule_on = |status: Status| {
        let listing = || known.iter().filter(|(entry, _)| entry.status.contains(&status));
        let growth = |pattern: &Pattern| pattern.limit.growth(result);
        let must_deviate = known.iter().any(|(entry, _)| entry.varies.is_none());
        match status {
            Status::Skipped => Ruling::Accepted,
            Status::Pass | Status::Inconclusive if must_deviate => Ruling::Fixed(expected()),
            Status::Pass | Status::Inconclusive => Ruling::Accepted,
            _ if known.is_empty() => Ruling::New,
            _ => match listing().find(|(_, pattern)| growth(pattern).is_none()) {
                Some((entry, _)) => Ruling::Known(entry.reason.clone()),
                None => listing()
                    .find_map(|(_, pattern)| growth(pattern))
                    .map_or_else(|| Ruling::Changed(expected()), Ruling::Grew),
            },
        }
    };
    if result.is_flaky() && result.statuses().any(|status| rule_on(status).fails()) {
        return Ruling::Flaky;
    }
    rule_on(*result.status)
}
