//! Measures a result again, to see whether it is flaky.

use std::sync::Arc;

use opgauge_results::{CaseResult, Gate, GateOutcome, Run, Status};

use super::Checked;
use crate::Target;

/// Where a baseline allows for crashes that come and go, one is tried this many times as often.
const PATIENCE: u32 = 4;

/// Which results are measured again, and how often.
#[derive(Clone)]
pub struct Reruns {
    count: u32,
    /// With the header of the run that it rules on.
    gate: Option<Arc<(Gate, Run)>>,
}

impl Reruns {
    /// How often a result that would fail a gate is measured again.
    pub const UNDER_A_GATE: u32 = 2;

    pub fn of_failures(count: u32) -> Self {
        Self { count, gate: None }
    }

    /// Of the results that would fail `gate`.
    pub fn under(gate: &Gate, run: &Run, count: u32) -> Self {
        Self { count, gate: Some(Arc::new((gate.clone(), run.without_results()))) }
    }

    fn outcome(&self, result: &CaseResult) -> GateOutcome {
        match self.gate.as_deref() {
            Some((gate, run)) => gate.rule(run, result),
            None if result.status.is_failure() => GateOutcome::New,
            None => GateOutcome::Accepted,
        }
    }

    /// Adds what further attempts give to the first one's result.
    pub(super) fn measure_again(
        &self,
        Checked { result, outcome }: &mut Checked,
        target: &Target,
        mut attempt: impl FnMut() -> Option<Checked>,
    ) {
        let erratic = self.gate.as_ref().is_some_and(|it| it.0.is_erratic(&result.backend));
        let expects_crash = match self.outcome(result) {
            GateOutcome::Changed(known) | GateOutcome::Fixed(known) => {
                known.contains(&Status::Crash)
            }
            _ => false,
        };
        let count = match *result.status {
            // The supervisor has already waited for a second timeout.
            Status::Timeout => 0,
            status if erratic && (status == Status::Crash || expects_crash) => {
                self.count.saturating_mul(PATIENCE)
            }
            _ => self.count,
        };
        for _ in 0..count {
            if !self.outcome(result).fails() {
                break;
            }
            // Stray memory holds other things only in another process.
            if erratic {
                target.stop_idle();
            }
            let Some(again) = attempt() else { break };
            result.unsteady |= result.miss().is_some()
                && again.result.status == result.status
                && again.outcome.answers != outcome.answers;
            result.flaky.extend(again.result.statuses());
            result.flaky.retain(|&other| result.status != other);
            result.flaky.sort();
            result.flaky.dedup();
            if result.is_flaky() && !erratic {
                break;
            }
        }
    }
}
