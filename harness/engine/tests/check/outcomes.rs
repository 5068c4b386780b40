//! What was not judged never counts as a pass, and never hides a wrong answer.

use opgauge_engine::{Check, Expect, Profile};
use opgauge_onnx::DType::{Bool, I32, I64};
use opgauge_onnx::proto::AttributeValue::Int;
use opgauge_results::Status::{Inconclusive, Pass, Skipped, Unsupported, Wrong};
use opgauge_runners::{Failure, FailureKind, Outcome};

use crate::graph::*;

#[test]
fn a_wrong_data_set_outranks_one_that_was_refused_or_is_missing() {
    let case = case(13, &[node("Neg", "a", "y")], &[&[floats(&[1.0])], &[floats(&[2.0])]]);
    let check = Check::new(&case, &Profile::standard(), Expect::Reference).unwrap();
    for (kind, unanswered) in
        [(FailureKind::Unsupported, Unsupported), (FailureKind::Skipped, Skipped)]
    {
        let status = |second: f64| {
            let failure = Some(Failure { kind, stage: None, message: "no".to_owned() });
            let answers = vec![None, Some(vec![floats(&[second])])];
            check.judge(&Outcome { answers, failure, ..Outcome::default() }).status
        };
        assert_eq!([status(-2.0), status(2.0)], [unanswered, Wrong]);
    }
    assert_eq!(result(&check, &[floats(&[-1.0])]).status, Wrong);
}

#[test]
fn an_output_that_is_wholly_open_keeps_the_others_from_passing() {
    let dropout = check(10, &[node("Dropout", "a", "y mask")], &[floats(&[1.0])]);
    let status = |y| result(&dropout, &[floats(&[y]), tensor(Bool, &[1], &[1.0])]).status;
    assert_eq!([status(1.0), status(2.0)], [Inconclusive, Wrong]);
}

#[test]
fn another_shape_is_wrong_unless_a_rounding_can_give_it() {
    // In f32, 0.1 × 10 is 1, though its true value is 1.000000015.
    let nodes = [node("Mul", "a b", "p"), node("Sub", "p c", "d"), node("NonZero", "d", "y")];
    let status = |c| {
        let check = check(13, &nodes, &[floats(&[0.1]), floats(&[10.0]), floats(&[c])]);
        result(&check, &[tensor(I64, &[1, 0], &[])]).status
    };
    assert_eq!([status(1.0), status(1.001)], [Inconclusive, Wrong]);
}

#[test]
fn one_judged_element_among_open_ones_is_not_enough() {
    let status = |x: &[f64]| {
        let cast = check(13, &[node("Cast", "a", "y").with("to", Int(6))], &[floats(x)]);
        result(&cast, &[tensor(I32, &[3], &[1.0; 3])]).status
    };
    assert_eq!([status(&[1.0, 1.0, NAN]), status(&[1.0, NAN, NAN])], [Pass, Inconclusive]);
}

#[test]
fn an_answer_of_which_nothing_was_expected_is_skipped() {
    let case = case(13, &[node("Neg", "a", "y")], &[&[floats(&[1.0])]]);
    let check = Check::new(&case, &Profile::standard(), Expect::Nothing).unwrap();
    assert_eq!(result(&check, &[floats(&[-1.0])]).status, Skipped);
}
