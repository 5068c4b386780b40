//! An element with several right values allows those, and no others.

use opgauge_onnx::DType::{F16, F32, I32, U32};
use opgauge_onnx::proto::AttributeValue::{Int, Ints};
use opgauge_results::Status;

use crate::graph::*;

#[test]
fn nan_may_be_kept_or_lose_a_comparison() {
    let x = floats(&[NAN, NAN, 2.0]);
    let relu = check(14, &[node("Relu", "a", "y")], std::slice::from_ref(&x));
    assert_allows(&relu, &[&[NAN, 0.0, 2.0], &[0.0, 0.0, 2.0]], &[&[7.0, 0.0, 2.0], &[NAN; 3]]);

    let max = check(13, &[node("Max", "a b", "y")], &[x.clone(), floats(&[5.0, NAN, 1.0])]);
    let wrong: [&[f64]; 2] = [&[0.0, NAN, 2.0], &[5.0, 0.0, 2.0]];
    assert_allows(&max, &[&[5.0, NAN, 2.0], &[NAN, NAN, 2.0]], &wrong);

    let limits = [x, tensor(F32, &[], &[-1.0]), tensor(F32, &[], &[6.0])];
    let clip = check(13, &[node("Clip", "a b c", "y")], &limits);
    assert_allows(&clip, &[&[-1.0, 6.0, 2.0], &[NAN, NAN, 2.0]], &[&[0.0, 6.0, 2.0]]);
}

#[test]
fn a_search_that_meets_nan_ends_with_an_element_and_a_valid_index() {
    let x = [floats(&[5.0, NAN, 1.0])];
    let max = check(13, &[node("ReduceMax", "a", "y")], &x);
    assert_allows(&max, &[&[NAN], &[5.0], &[1.0]], &[&[3.0], &[INF], &[0.0]]);
    let index = check(13, &[node("ArgMax", "a", "y")], &x);
    assert_allows(&index, &[&[0.0], &[1.0], &[2.0]], &[&[-1.0], &[3.0]]);
}

#[test]
fn an_activation_at_the_end_of_the_range_gives_its_formula_or_its_limit() {
    let gelu = check(20, &[node("Gelu", "a", "y")], &[tensor(F16, &[2], &[-INF, 40000.0])]);
    let wrong: [&[f64]; 3] = [&[1.0, 40000.0], &[0.0, NAN], &[0.0, -INF]];
    assert_allows(&gelu, &[&[NAN, 40000.0], &[0.0, INF], &[-1e-5, INF]], &wrong);
    let softsign = check(13, &[node("Softsign", "a", "y")], &[floats(&[-INF])]);
    assert_allows(&softsign, &[&[NAN], &[-1.0]], &[&[1.0], &[0.0]]);
}

#[test]
fn max_pool_may_name_any_of_the_tied_pixels() {
    let pool = node("MaxPool", "a", "y i").with("kernel_shape", Ints(vec![3]));
    let pool = check(12, &[pool], &[line(floats(&[4.0, 1.0, 4.0]))]);
    let outputs = |&index: &f64| vec![line(floats(&[4.0])), line(integers(&[index]))];
    assert_sorts(&pool, outputs, &[0.0, 2.0], &[1.0, -1.0, 1e9]);
}

#[test]
fn a_negative_power_and_a_shift_by_the_whole_width_have_few_answers() {
    let of = |dtype, a, b| [tensor(dtype, &[1], &[a]), tensor(dtype, &[1], &[b])];
    let power = check(13, &[node("Pow", "a b", "y")], &of(I32, -2.0, -1.0));
    assert_allows(&power, &[&[0.0], &[-1.0]], &[&[1.0], &[-2.0]]);
    let left = opgauge_onnx::proto::AttributeValue::String("LEFT".into());
    let shift =
        check(11, &[node("BitShift", "a b", "y").with("direction", left)], &of(U32, 3.0, 33.0));
    assert_allows(&shift, &[&[0.0], &[6.0]], &[&[3.0], &[1.0]]);
}

#[test]
fn alternatives_are_followed_through_operators_that_keep_elements_apart() {
    let nodes = [
        node("Relu", "a", "r"),
        node("Add", "r b", "s"),
        node("Exp", "s", "e"),
        node("Concat", "b e", "y").with("axis", Int(0)),
    ];
    let graph = check(14, &nodes, &[floats(&[NAN]), floats(&[1.0])]);
    let wrong: [&[f64]; 2] = [&[1.0, 1.0], &[1.0, 2.8]];
    assert_allows(&graph, &[&[1.0, NAN], &[1.0, std::f64::consts::E]], &wrong);
}

#[test]
fn a_sum_of_alternatives_is_not_judged() {
    let nodes = [node("Relu", "a", "r"), node("ReduceSum", "r", "y")];
    let sum = check(14, &nodes, &[floats(&[NAN, 1.0])]);
    assert_eq!(result(&sum, &[floats(&[1.0])]).status, Status::Inconclusive);
}

#[test]
fn a_subnormal_at_a_pole_is_taken_as_it_is_or_as_zero() {
    let log = check(13, &[node("Log", "a", "y")], &[floats(&[opgauge_onnx::power_of_two(-140)])]);
    assert_allows(&log, &[&[-140.0 * std::f64::consts::LN_2], &[-INF]], &[&[-87.3], &[NAN]]);
}

#[test]
fn past_the_end_of_a_sequence_y_is_zero_held_or_run_on() {
    let names = opgauge_onnx::proto::AttributeValue::Strings(vec!["Relu".into()]);
    let rnn = node("RNN", "a b b _ c", "y").with("activations", names);
    let inputs =
        [tensor(F32, &[2, 1, 1], &[2.0, 3.0]), line(floats(&[1.0])), tensor(I32, &[1], &[1.0])];
    let wrong: [&[f64]; 2] = [&[2.0, 3.0], &[0.0, 0.0]];
    assert_allows(&check(14, &[rnn], &inputs), &[&[2.0, 0.0], &[2.0, 2.0], &[2.0, 5.0]], &wrong);
}
