//! Rules on whether a result is acceptable. The result's own status never changes.

use std::fmt;

use crate::baseline::{Entry, Pattern};
use crate::{BackendRecord, Baseline, CaseResult, Growth, Run, Status};

/// What results are held to. By default, every failure fails it.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// With a baseline, whatever differs from it fails, and the failures that it knows do not.
    pub baseline: Option<Baseline>,
    /// These statuses fail, even where the baseline knows them.
    pub fail_on: Vec<Status>,
}

impl From<Baseline> for Gate {
    fn from(baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), fail_on: Vec::new() }
    }
}

/// What a gate makes of one result.
#[derive(Clone, Debug, PartialEq)]
pub enum GateOutcome {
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
    /// Its status is among those that must fail.
    Named,
    /// It is right, but it must not fall back, and the backend does not say where it ran.
    Unplaced,
}

impl GateOutcome {
    pub fn fails(&self) -> bool {
        !matches!(self, Self::Accepted | Self::Known(_))
    }
}

impl fmt::Display for GateOutcome {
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
            Self::Named => f.write_str("named by --fail-on"),
            Self::Unplaced => f.write_str("not known to have run on the device"),
        }
    }
}

impl Gate {
    /// Only the hosts in `run` are read, so it need not hold the result yet.
    pub fn rule(&self, run: &Run, result: &CaseResult) -> GateOutcome {
        let outcome = match &self.baseline {
            Some(baseline) => {
                let known =
                    baseline.known(&result.case, &result.backend, run.host_of(&result.backend));
                rule(result, &known, baseline.lists_unjudged(), self.is_erratic(&result.backend))
            }
            None if !result.statuses().any(Status::is_failure) => GateOutcome::Accepted,
            None if result.is_flaky() => GateOutcome::Flaky,
            None => GateOutcome::New,
        };
        let may_have_fallen_back =
            result.is_unplaced_pass() && self.fail_on.contains(&Status::Fallback);
        if outcome.fails() {
            outcome
        } else if result.statuses().any(|status| self.fail_on.contains(&status)) {
            GateOutcome::Named
        } else if may_have_fallen_back {
            GateOutcome::Unplaced
        } else {
            outcome
        }
    }

    /// Whether the baseline allows for crashes that come and go on this backend.
    pub fn is_erratic(&self, backend: &str) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| baseline.is_erratic(backend))
    }

    /// The backends on which nothing was judged, each of which fails the gate.
    pub fn unjudged<'a>(&self, run: &'a Run) -> Vec<&'a BackendRecord> {
        // A baseline holds a backend to its refusals too, and a shard may get nothing else by chance.
        let refusals_count = self.baseline.is_some() || run.shards.is_some();
        let counts = |result: &CaseResult| match *result.status {
            Status::Unsupported => refusals_count,
            status => status.steps_down().is_some(),
        };
        // An empty shard is no fault, and other gaps are reported as such.
        let may_be_empty = !run.gaps().is_empty();
        let is_unjudged = |backend: &&BackendRecord| {
            let mut results = run.results_of(&backend.id).peekable();
            if results.peek().is_none() { !may_be_empty } else { !results.any(counts) }
        };
        run.backends.iter().filter(is_unjudged).collect()
    }

    /// Whether nothing in the run fails the gate. The run's gaps are for the caller to weigh.
    pub fn passes(&self, run: &Run) -> bool {
        !run.backends.is_empty()
            && self.unjudged(run).is_empty()
            && run.results.iter().all(|result| !self.rule(run, result).fails())
    }
}

/// Every transition from what a baseline knows of a case to what was measured.
pub(crate) fn rule(
    result: &CaseResult,
    known: &[(&Entry, &Pattern)],
    lists_unjudged: bool,
    erratic: bool,
) -> GateOutcome {
    let expected = || {
        let listed = |status: &Status| known.iter().any(|(entry, _)| entry.status.contains(status));
        Status::ALL.into_iter().filter(listed).collect()
    };
    let must_deviate = known.iter().any(|(entry, _)| entry.varies.is_none());
    let was_measured = known.iter().any(|(_, pattern)| pattern.limit.is_measured());
    let rule_on = |status: Status| {
        let listing = || known.iter().filter(|(entry, _)| entry.status.contains(&status));
        // The size of an error that differs at every attempt says nothing.
        let is_noise = erratic && result.unsteady;
        let growth = |pattern: &Pattern| pattern.limit.growth(result).filter(|_| !is_noise);
        let is_excused = !lists_unjudged && listing().next().is_none();
        match status {
            Status::Skipped if is_excused && !was_measured => GateOutcome::Accepted,
            Status::Inconclusive if is_excused && !must_deviate => GateOutcome::Accepted,
            Status::Pass if must_deviate => GateOutcome::Fixed(expected()),
            Status::Pass => GateOutcome::Accepted,
            _ if known.is_empty() => GateOutcome::New,
            _ => match listing().find(|(_, pattern)| growth(pattern).is_none()) {
                Some((entry, _)) => GateOutcome::Known(entry.reason.clone()),
                None => listing()
                    .find_map(|(_, pattern)| growth(pattern))
                    .map_or_else(|| GateOutcome::Changed(expected()), GateOutcome::Grew),
            },
        }
    };
    if !result.is_flaky() || result.statuses().all(|status| !rule_on(status).fails()) {
        return rule_on(*result.status);
    }
    // On an erratic backend, one attempt that went as the baseline says excuses the others if they
    // crashed or passed, or if that attempt crashed.
    let mut expected = result.statuses().filter(|&status| erratic && !rule_on(status).fails());
    let excuses = |usual: &Status| {
        let is_chance = |other| matches!(other, Status::Crash | Status::Pass) || other == *usual;
        *usual == Status::Crash || result.statuses().all(is_chance)
    };
    expected.find(excuses).map_or(GateOutcome::Flaky, rule_on)
}
