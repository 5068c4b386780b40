//! Derives a backend's traits from the evidence in its results.

use std::collections::{BTreeMap, BTreeSet};

use opgauge_results::{CaseResult, Trait, TraitKind, Weight};

const EXAMPLES: usize = 3;

/// The traits that one backend's results support, under the profile that judged them.
pub(crate) fn derive(results: &[&CaseResult], profile: &str) -> Vec<Trait> {
    let mut tallies = BTreeMap::<TraitKind, Counts>::new();
    for result in results {
        for evidence in &result.evidence {
            tallies.entry(evidence.kind).or_default().add(result, evidence.weight);
        }
    }
    (tallies.into_iter().filter(|(kind, tally)| tally.supports(*kind)))
        .map(|(kind, tally)| Trait {
            kind,
            shown: tally.shown,
            refuted: tally.refuted,
            explains: tally.explains,
            examples: tally.by_graph.values().take(EXAMPLES).map(|&id| id.to_owned()).collect(),
            profile: fitting_profile(kind, profile).map(str::to_owned),
        })
        .collect()
}

#[derive(Default)]
struct Counts<'a> {
    shown: u64,
    refuted: u64,
    explains: u64,
    /// The first case that shows the trait, for each set of operators.
    by_graph: BTreeMap<&'a [String], &'a str>,
    refuting_graphs: BTreeSet<&'a [String]>,
}

impl<'a> Counts<'a> {
    fn add(&mut self, result: &'a CaseResult, weight: Weight) {
        if weight == Weight::Refutes {
            self.refuted += 1;
            self.refuting_graphs.insert(&result.ops);
            return;
        }
        self.shown += 1;
        self.explains += u64::from(weight == Weight::Explains && result.status.is_failure());
        let first = self.by_graph.entry(&result.ops).or_insert(&result.case);
        *first = (*first).min(result.case.as_str());
    }

    /// One kernel's shortcut is not a habit of the backend, so a trait needs breadth. It need not be
    /// universal: a backend that computes narrowly may still move data at full width.
    fn supports(&self, kind: TraitKind) -> bool {
        let (showing, refuting) = (self.by_graph.len(), self.refuting_graphs.len());
        match kind {
            // Two answers to one input are proof, whatever other operators do.
            TraitKind::PositionDependent => self.shown > 0,
            _ if refuting == 0 => self.shown >= 2,
            _ => showing >= 2 && 3 * showing >= refuting,
        }
    }
}

/// The profile that allows for a trait, unless it is already in use.
fn fitting_profile(kind: TraitKind, current: &str) -> Option<&'static str> {
    match (kind, current) {
        (TraitKind::F32At11Bits, "half" | "half-sums" | "quantized") => None,
        (TraitKind::SumsInF16, "half") => Some("half-sums"),
        (TraitKind::F32At11Bits, _) => Some("half"),
        (TraitKind::FlushesSubnormals, "strict") => Some("standard"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use opgauge_results::{Evidence, Status};

    use super::*;

    fn traits(kind: TraitKind, profile: &str, rows: &[(&str, Weight)]) -> Vec<Trait> {
        let results: Vec<_> = (rows.iter().enumerate())
            .map(|(i, &(op, weight))| {
                let status =
                    if weight == Weight::Explains { Status::Imprecise } else { Status::Pass };
                CaseResult {
                    ops: vec![op.to_owned()],
                    evidence: vec![Evidence { kind, weight }],
                    ..CaseResult::new(format!("{op}/{i}"), "npu", status.name().parse().unwrap())
                }
            })
            .collect();
        derive(&results.iter().collect::<Vec<_>>(), profile)
    }

    #[test]
    fn a_habit_across_operators_is_a_trait_and_names_its_profile() {
        let rows = [
            ("Sin", Weight::Explains),
            ("Sin", Weight::Explains),
            ("Exp", Weight::Shows),
            ("Abs", Weight::Refutes),
        ];
        let expected = Trait {
            kind: TraitKind::F32At11Bits,
            shown: 3,
            refuted: 1,
            explains: 2,
            examples: vec!["Exp/2".into(), "Sin/0".into()],
            profile: Some("half".into()),
        };
        assert_eq!(traits(TraitKind::F32At11Bits, "standard", &rows), [expected]);
        assert_eq!(traits(TraitKind::F32At11Bits, "half", &rows)[0].profile, None);
    }

    #[test]
    fn one_loose_kernel_is_not_a_trait() {
        let rows =
            [("Gelu", Weight::Explains), ("Gelu", Weight::Explains), ("Sin", Weight::Refutes)];
        assert_eq!(traits(TraitKind::F32At11Bits, "standard", &rows), []);
    }

    #[test]
    fn one_case_proves_position_dependence() {
        let rows = [("Exp", Weight::Shows), ("Sin", Weight::Refutes), ("Cos", Weight::Refutes)];
        assert_eq!(traits(TraitKind::PositionDependent, "standard", &rows).len(), 1);
    }
}
