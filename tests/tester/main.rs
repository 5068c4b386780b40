//! Tests of the tester: the cases must catch seeded faults, and pass correct variants.
//!
//! The ignored tests are the long form, over the full tier. `OPS=Conv,Pad` narrows any of them to
//! some operators, and `--nocapture` shows the figures.

mod faults;
mod formulas;
mod malformed;
mod mutants;
mod under_test;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use opgauge_cases::{Case, Selection, Tier, select};
use opgauge_engine::coverage::{Cell, Coverage};
use opgauge_onnx::signature::history;
use opgauge_reference::Emulation;
use opgauge_results::Status;
use rayon::prelude::*;

use faults::SeededFault;
use under_test::{CaseUnderTest, Effect};

static VARIANTS: LazyLock<[Emulation; 4]> = LazyLock::new(|| Emulation::VARIANTS.map(|it| it.1));

fn chosen_ops() -> Vec<String> {
    std::env::var("OPS").map(|ops| ops.split(',').map(str::to_owned).collect()).unwrap_or_default()
}

fn is_chosen(op: &str) -> bool {
    let chosen = chosen_ops();
    chosen.is_empty() || chosen.iter().any(|name| name == op)
}

fn cases(tier: Tier) -> Vec<Case> {
    select(&Selection { tier, ops: chosen_ops(), ..Selection::default() }).unwrap()
}

/// The cases of one operator alone, grouped by `key`, smallest first.
fn grouped<K: Ord>(tier: Tier, key: impl Fn(Cell) -> K) -> BTreeMap<K, Vec<Case>> {
    let mut cases = cases(tier);
    cases.sort_by_key(Case::elements);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for case in cases {
        if let Some(cell) = Cell::of(&case) {
            groups.entry(key(cell)).or_default().push(case);
        }
    }
    groups
}

fn assert_none(what: &str, findings: &[String]) {
    assert!(findings.is_empty(), "{} {what}:\n{}", findings.len(), findings.join("\n"));
}

#[test]
fn the_standard_tier_catches_seeded_faults() {
    let groups = grouped(Tier::Standard, |cell| cell.op);
    // Faults are seeded in lone nodes, and an operator on containers needs other nodes around it.
    let is_lone = |op: &&str| {
        opgauge_onnx::signature::versions(op).all(|version| {
            !version.inputs.iter().chain(&version.outputs).any(|it| version.needs_container(it))
        })
    };
    let ops: Vec<_> =
        opgauge_reference::operators().filter(|op| is_chosen(op)).filter(is_lone).collect();
    let hunt = |&op: &&'static str| {
        let mut faults: Vec<_> =
            mutants::of(op).into_iter().map(|it| (it, Effect::Missed)).collect();
        for case in groups.get(op).into_iter().flatten() {
            let Ok(tested) = CaseUnderTest::new(case) else { continue };
            for (fault, effect) in faults.iter_mut().filter(|it| it.1 != Effect::Caught) {
                *effect = tested.effect_of(fault).max(*effect);
            }
            if faults.iter().all(|it| it.1 == Effect::Caught) {
                break;
            }
        }
        faults.into_iter().map(move |(fault, effect)| (op, fault, effect))
    };
    let seeded: Vec<_> = ops.par_iter().flat_map_iter(hunt).collect();
    let mut totals = [0; 2];
    for (whose, is_contrib) in [("ONNX's", false), ("contrib", true)] {
        let with = |effect| -> Vec<_> {
            let theirs = seeded.iter().filter(|it| history(it.0)[0].is_contrib() == is_contrib);
            theirs.filter(|it| it.2 == effect).map(|it| format!("{}: {:?}", it.0, it.1)).collect()
        };
        let (caught, missed) = (with(Effect::Caught).len(), with(Effect::Missed));
        println!(
            "In {whose} operators, {caught} of {} seeded faults were caught. {} more leave no \
             valid model, and so no answer to judge. Missed: {missed:#?}",
            caught + missed.len(),
            with(Effect::NoAnswer).len(),
        );
        totals = [totals[0] + caught, totals[1] + missed.len()];
    }
    let [caught, missed] = totals;
    assert!(missed * 100 <= caught + missed, "over 1% of the seeded faults were missed");
}

#[test]
fn no_malformed_operand_or_attribute_breaks_a_kernel() {
    const CASES_PER_OPERATOR: usize = 6;
    let groups: Vec<_> = grouped(Tier::Standard, |cell| cell.op).into_values().collect();
    let breakage = |cases: &Vec<Case>| {
        let small: Vec<_> = cases.iter().filter(|case| case.elements() <= 1000).collect();
        let spread = small.iter().step_by(small.len().div_ceil(CASES_PER_OPERATOR).max(1));
        spread.flat_map(|case| malformed::breakages(case)).take(2).collect::<Vec<_>>()
    };
    assert_none("kernels broke", &groups.par_iter().flat_map(breakage).collect::<Vec<_>>());
}

/// No case may fail a variant that `choose` gives its position, and few may be inconclusive.
fn check_variants(tier: Tier, choose: impl Fn(usize) -> &'static [Emulation] + Sync) {
    let cases = cases(tier);
    let complaint = |(position, case): (usize, &Case)| {
        let tested = match CaseUnderTest::new(case) {
            Ok(tested) => tested,
            Err(error) => return Some((Status::Error, format!("{}: {error}", case.id()))),
        };
        let verdicts =
            choose(position).iter().map(|&variant| (variant, tested.under_variant(variant)));
        let (variant, verdict) = verdicts.min_by_key(|(_, verdict)| {
            (!verdict.status.is_failure(), verdict.status == Status::Pass)
        })?;
        let cannot_fail = verdict.elements > 0 && verdict.open == verdict.elements;
        let text = format!("{} under {variant:?}: {}", case.id(), verdict.message?);
        Some((if cannot_fail { Status::Error } else { *verdict.status }, text))
    };
    let complaints: Vec<_> = cases.par_iter().enumerate().filter_map(complaint).collect();
    let (wide, failed): (Vec<_>, Vec<_>) =
        complaints.into_iter().partition(|(status, _)| *status == Status::Inconclusive);
    let texts = |complaints: Vec<(Status, String)>| -> Vec<_> {
        complaints.into_iter().map(|(_, text)| text).collect()
    };
    let (wide, failed) = (texts(wide), texts(failed));
    println!("Of {} cases, {} are inconclusive: {wide:#?}", cases.len(), wide.len());
    assert_none("cases reject a correct variant, or cannot fail", &failed);
    assert!(wide.len() * 50 < cases.len(), "2% or more of the cases are inconclusive");
}

#[test]
fn correct_variants_pass_the_standard_tier() {
    check_variants(Tier::Standard, |position| {
        std::slice::from_ref(&VARIANTS[position % VARIANTS.len()])
    });
}

#[test]
#[ignore = "the long form"]
fn every_correct_variant_passes_the_full_tier() {
    check_variants(Tier::Full, |_| &*VARIANTS);
}

#[test]
#[ignore = "the long form"]
fn the_full_tier_has_a_conclusive_case_that_can_fail_in_nearly_every_cell() {
    let proves = |case: &Case| {
        // Some outputs are always whole vectors, and have no tail.
        let faults = [SeededFault::BadTail, SeededFault::DroppedTerm];
        CaseUnderTest::new(case).is_ok_and(|tested| {
            tested.is_conclusive() && faults.iter().any(|fault| tested.fails_under(fault))
        })
    };
    let groups: Vec<_> = grouped(Tier::Full, |cell| cell).into_iter().collect();
    let proven: Vec<_> = groups
        .par_iter()
        .filter(|(_, cases)| cases.iter().any(proves))
        .map(|(cell, _)| *cell)
        .collect();
    let mut operators = Coverage::of(proven).operators;
    operators.retain(|operator| is_chosen(operator.op));
    let cells: usize = operators.iter().map(|operator| operator.cells).sum();
    let missing: Vec<_> = operators.iter().flat_map(|operator| &operator.missing).collect();
    println!(
        "{} of {cells} cells are proven, of {} operators. Missing:",
        cells - missing.len(),
        operators.len()
    );
    missing.iter().for_each(|cell| println!("  {} {} {}", cell.op, cell.version, cell.dtype));
    let unreached: Vec<_> = operators
        .iter()
        .filter(|operator| operator.tested == 0)
        .map(|operator| operator.op.to_owned())
        .collect();
    assert_none("operators have no proven cell", &unreached);
    assert!(missing.len() * 20 <= cells, "over 5% of the cells are not proven");
}
