//! What a stretch of a sweep found, in a size that does not grow with it.

use opgauge_results::plot::Level;
use opgauge_results::real::Real;
use opgauge_results::sweep::{Bin, Misses, Sample, Sweep};
use opgauge_results::{Status, Verdict};

/// The finest step of the plot. Below it, errors need not be told apart.
const LEAST_LEVEL: f64 = 1.0 / 16.0;

/// An error as the plot shows it.
pub(super) fn level(ulp: f64) -> f64 {
    Level::of(ulp).value().unwrap_or(0.0).max(LEAST_LEVEL)
}

/// An error, and the input that has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Peak {
    pub ulp: f64,
    pub input: f64,
}

impl Peak {
    /// Ties go to finite inputs, and then to the lowest.
    pub fn beats(self, other: Self) -> bool {
        let by_input = (self.input.is_finite().cmp(&other.input.is_finite()))
            .then(other.input.total_cmp(&self.input));
        self.ulp.total_cmp(&other.ulp).then(by_input).is_gt()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub bins: Vec<Bin>,
    pub worst: Option<(Peak, Sample)>,
    /// The verdict on some inputs that the judge passed, if it passed any.
    pub passed: Option<Verdict>,
}

impl Tally {
    /// What a stopped sweep had found.
    pub fn of(sweep: &Sweep) -> Self {
        let worst = sweep.max_ulp.zip(sweep.worst_input).zip(sweep.worst.clone());
        let worst = worst.map(|((ulp, Real(input)), sample)| (Peak { ulp, input }, sample));
        let passed =
            Some(sweep.status).filter(|it| matches!(**it, Status::Pass | Status::Fallback));
        Self { bins: sweep.bins.clone(), worst, passed }
    }

    pub fn max_ulp(&self) -> f64 {
        self.worst.as_ref().map_or(0.0, |(peak, _)| peak.ulp)
    }

    /// Takes in the stretch that follows this one.
    pub fn extend(&mut self, next: Self) {
        self.passed = self.passed.or(next.passed);
        for bin in next.bins {
            match self.bins.last_mut().filter(|last| last.index == bin.index) {
                Some(last) => {
                    last.inputs += bin.inputs;
                    last.nan_misses += bin.nan_misses;
                    last.ulp = last.ulp.max(bin.ulp);
                    add_misses(&mut last.misses, bin.misses);
                }
                None => self.bins.push(bin),
            }
        }
        let beats =
            |(new, _): &(Peak, Sample)| self.worst.as_ref().is_none_or(|(old, _)| new.beats(*old));
        if let Some(worst) = next.worst.filter(beats) {
            self.worst = Some(worst);
        }
    }

    /// Writes the findings into the sweep's record.
    pub fn record(&self, sweep: &mut Sweep) {
        let stretches = self.bins.split(|bin| bin.misses.is_none()).filter_map(|bins| {
            let mut joined = None;
            bins.iter().for_each(|bin| add_misses(&mut joined, bin.misses));
            joined
        });
        sweep.failing = stretches.collect();
        sweep.nan_misses = self.bins.iter().map(|bin| bin.nan_misses).sum();
        sweep.status = match (&sweep.failing[..], self.passed) {
            _ if sweep.nan_misses > 0 => Verdict::WRONG,
            ([], None) if self.bins.is_empty() => Verdict::SKIPPED,
            ([], None) => Verdict::INCONCLUSIVE,
            ([], Some(passed)) if sweep.placement.left_the_device() => passed.off_the_device(),
            ([], Some(passed)) => passed,
            (failing, _) if failing.iter().all(|misses| misses.wrong == 0) => Verdict::IMPRECISE,
            _ => Verdict::WRONG,
        };
        sweep.inputs = self.bins.iter().map(|bin| bin.inputs).sum();
        sweep.bins.clone_from(&self.bins);
        sweep.max_ulp = self.worst.as_ref().map(|(peak, _)| peak.ulp);
        sweep.worst_input = self.worst.as_ref().map(|(peak, _)| Real(peak.input));
        sweep.worst = self.worst.as_ref().map(|(_, sample)| sample.clone());
    }
}

pub(super) fn add_misses(misses: &mut Option<Misses>, higher: Option<Misses>) {
    match (misses.as_mut(), higher) {
        (Some(misses), Some(higher)) => misses.extend(higher),
        _ => *misses = misses.or(higher),
    }
}
