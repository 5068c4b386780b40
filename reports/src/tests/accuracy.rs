//! That totals compare like with like.

use opgauge_results::Status::{self, Error, Fallback, Pass, Skipped, Unsupported, Wrong};
use opgauge_results::{CaseResult, Metrics, Placement};

use super::{element, result, run};
use crate::accuracy::{Totals, compare, histories};
use crate::table::Table;

fn answer(case: &str, backend: &str, status: Status, ulp: f64, bits: f64) -> CaseResult {
    let metrics = Metrics { max_ulp: Some(ulp), effective_bits: Some(bits), ..Metrics::default() };
    CaseResult { metrics, ..result(case, backend, status) }
}

#[test]
fn refusing_its_worst_operator_does_not_improve_a_backend() {
    let score = |sin: CaseResult| {
        let run = run([
            answer("Cos/11/f32/x", "a", Pass, 1.0, 22.0),
            sin,
            answer("Cos/11/f32/x", "b", Pass, 1.0, 22.0),
            answer("Sin/11/f32/x", "b", Pass, 1.0, 22.0),
        ]);
        let table = Table::new(&run);
        let (totals, rows) = (Totals::of(&table), compare(&table));
        let bits: f64 = rows.iter().map(|row| row.cells[0].total_bits).sum();
        (totals.scores[0].as_ref().unwrap().right, totals.cases, bits)
    };
    assert_eq!(score(answer("Sin/11/f32/x", "a", Wrong, 1e6, 4.0)), (1, 2, 26.0));
    assert_eq!(score(result("Sin/11/f32/x", "a", Unsupported)), (1, 2, 22.0));
    assert_eq!(score(result("Sin/11/f32/x", "a", Error)), (1, 2, 22.0));
    assert_eq!(score(answer("Sin/11/f32/x", "a", Fallback, 0.5, 24.0)), (1, 2, 22.0));
}

#[test]
fn a_wrong_infinity_is_the_worst_of_errors() {
    let overflow = CaseResult {
        worst: vec![element("1e30", "69.8", "inf")],
        ..answer("Asinh/11/f32/x", "a", Wrong, 0.5, 23.9)
    };
    let run = run([overflow, answer("Asinh/11/f32/x", "b", Pass, 2.0, 22.0)]);
    let table = Table::new(&run);
    let worst = compare(&table)[0].cells[0].worst;
    assert_eq!((worst.ulp, worst.bits), (Some(f64::INFINITY), Some(0.0)));
    assert_eq!((worst.cosine, worst.sqnr_db), (Some(f64::NEG_INFINITY), Some(f64::NEG_INFINITY)));
}

#[test]
fn an_ulp_of_f16_is_many_of_f32() {
    let mut run = run([answer("Sin/11/f32/x", "npu", Pass, 0.5, 10.5)]);
    run.backends[0].profile = "half".to_owned();
    assert_eq!(compare(&Table::new(&run))[0].cells[0].worst.ulp, Some(4096.0));
}

#[test]
fn a_case_that_one_backend_was_not_given_counts_for_none() {
    let run = run([
        result("Cos/11/f32/x", "a", Pass),
        result("Cos/11/f32/x", "b", Pass),
        result("Sin/11/f32/ours-to-blame", "a", Wrong),
        result("Sin/11/f32/ours-to-blame", "b", Skipped),
        result("Sin/11/f32/only-here", "a", Pass),
    ]);
    let totals = Totals::of(&Table::new(&run));
    assert_eq!((totals.cases, totals.scores[0].as_ref().unwrap().right), (1, 1));
}

#[test]
fn a_comparison_gives_the_worst_and_the_median_and_owns_up_to_refusals() {
    let errors = [("x", 1.0, 22.0), ("y", 9.0, 19.0), ("z", 2.0, 21.0)];
    let answers =
        errors.map(|(name, ulp, bits)| answer(&format!("Sin/11/f32/{name}"), "a", Pass, ulp, bits));
    let partly =
        [answer("Sin/11/f32/x", "b", Pass, 0.5, 23.0), result("Sin/11/f32/y", "b", Unsupported)];
    let run = run(answers.into_iter().chain(partly));
    let table = Table::new(&run);
    let rows = compare(&table);
    let [a, b] = &rows[0].cells[..] else { panic!("two backends") };
    assert_eq!((a.worst.ulp, a.worst.bits, a.median.ulp), (Some(9.0), Some(19.0), Some(2.0)));
    assert_eq!((rows[0].cases, a.answered, b.answered), (3, 3, 1));
}

#[test]
fn a_pass_from_an_unknown_place_is_not_on_the_device() {
    let unplaced =
        CaseResult { placement: Placement::Unknown, ..result("Sin/11/f32/x", "a", Pass) };
    let run = run([unplaced, result("Sin/11/f32/y", "a", Pass)]);
    let totals = Totals::of(&Table::new(&run));
    let score = totals.scores[0].as_ref().unwrap();
    assert_eq!((score.right, score.placed), (2, 1));
}

#[test]
fn versions_are_ordered_by_number() {
    let backends = ["ort@1.10.0", "mnn@3.6.1", "ort@1.9.2"];
    let run = run(backends.map(|backend| result("Sin/11/f32/x", backend, Pass)));
    assert_eq!(histories(&Table::new(&run)), [[2, 0]]);
}
