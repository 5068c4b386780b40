//! That totals compare like with like.

use opgauge_results::Status::{self, Error, Pass, Skipped, Unsupported, Wrong};
use opgauge_results::{CaseResult, Metrics, Placement};

use super::{result, run};
use crate::accuracy::{Totals, compare, lineages};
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
        let totals = Totals::by_type(&Table::new(&run)).remove(0);
        let score = totals.scores[0].as_ref().unwrap();
        (score.right, totals.cases, score.mean_bits.unwrap(), totals.shared)
    };
    assert_eq!(score(answer("Sin/11/f32/x", "a", Wrong, 1e6, 4.0)), (1, 2, 13.0, 2));
    assert_eq!(score(result("Sin/11/f32/x", "a", Unsupported)), (1, 2, 11.0, 1));
    assert_eq!(score(result("Sin/11/f32/x", "a", Error)), (1, 2, 11.0, 1));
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
    let totals = Totals::overall(&Table::new(&run));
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
    let totals = Totals::overall(&Table::new(&run));
    let score = totals.scores[0].as_ref().unwrap();
    assert_eq!((score.right, score.passed), (2, 1));
}

#[test]
fn versions_are_ordered_by_number() {
    let backends = ["ort@1.10.0", "mnn@3.6.1", "ort@1.9.2"];
    let run = run(backends.map(|backend| result("Sin/11/f32/x", backend, Pass)));
    assert_eq!(lineages(&Table::new(&run)), [[2, 0]]);
}
