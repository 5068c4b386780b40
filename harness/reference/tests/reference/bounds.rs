//! Bounds against the formulas that define them.

use approx::assert_relative_eq;
use opgauge_onnx::{DType, power_of_two};
use opgauge_reference::ErrorModel;

use crate::graph::{
    allowed, bounds, f32s, model, node, rounding_only, run, run_model, tensor, values,
};

const U: f64 = power_of_two(-24);

fn dot_bound(a: &[f64], errors: &ErrorModel) -> f64 {
    let inputs = [f32s(&[a.len()], a), f32s(&[a.len()], &vec![1.0; a.len()])];
    run_model(&model(13, vec![node("MatMul", "a b", "y")], 2), &inputs, errors).unwrap()[0]
        .get(0)
        .bound
}

#[test]
fn a_sum_gets_the_worst_case_unless_its_terms_are_independent() {
    let third = f64::from(1.0f32 / 3.0);
    let terms: Vec<_> = (0..100).map(|i| if i % 2 == 0 { third } else { -third }).collect();
    assert_relative_eq!(
        dot_bound(&terms, &rounding_only()),
        100.0 * U * 100.0 * third,
        max_relative = 1e-12
    );
    let independent = ErrorModel { independent_terms: true, ..rounding_only() };
    assert_relative_eq!(
        dot_bound(&terms, &independent),
        U * 11.0 * 2.0 * 10.0 * third,
        max_relative = 1e-12
    );
}

#[test]
fn a_sum_of_integers_is_exact_while_it_fits_the_significand() {
    assert_eq!(dot_bound(&[4095.0, -2049.0, 3001.0], &rounding_only()), 0.0);
    assert!(dot_bound(&[16_777_215.0, 3.0, -7.0], &rounding_only()) > 0.0);
}

#[test]
fn f16_sums_accumulate_in_f32_and_round_once() {
    let ones = tensor(DType::F16, &[4099], &[1.0; 4099]);
    let y = run(13, node("MatMul", "a a", "y"), &[ones]);
    assert_eq!((values(&y), bounds(&y)), (vec![4099.0], vec![4099.0 / 2048.0]));
}

#[test]
fn an_integer_that_overflows_wraps_or_saturates_and_one_divided_by_zero_is_open() {
    let i8s = |values: &[i32]| tensor(DType::I8, &[3], values);
    let result = |op| run(14, node(op, "a b", "y"), &[i8s(&[127, -128, -7]), i8s(&[0, -1, 2])]);
    assert_eq!(bounds(&result("Div")), [f64::INFINITY, 0.0, 0.0]);
    assert_eq!(allowed(&result("Div"), 1), [-128.0, 127.0]);
    assert_eq!(allowed(&result("Add"), 1), [127.0, -128.0]);
}

#[test]
fn an_error_is_carried_through_later_nodes() {
    // The product is off by up to u × 1e4, and near a zero of the sine all of that comes through.
    let nodes = vec![node("Mul", "a b", "p"), node("Sin", "p", "y")];
    let y = &run_model(
        &model(13, nodes, 2),
        &[f32s(&[], &[3183.0]), f32s(&[], &[f64::from(std::f32::consts::PI)])],
        &rounding_only(),
    )
    .unwrap()[0];
    let local = U * 1e4;
    assert!((2.0 * local..8.0 * local).contains(&y.get(0).bound), "{:?}", y.get(0));
}

#[test]
fn a_step_within_reach_of_an_uncertain_value_may_fall_either_way() {
    let nodes = vec![node("Div", "a b", "q"), node("Round", "q", "y")];
    let inputs = [f32s(&[3], &[7.5, 7.6, 5.0]), f32s(&[3], &[3.0, 3.0, 3.0])];
    let y = &run_model(&model(13, nodes, 2), &inputs, &rounding_only()).unwrap()[0];
    assert!(y.get(0).bound >= 1.0);
    assert_eq!(bounds(y)[1..], [0.0, 0.0]);
}

#[test]
fn a_subnormal_operand_may_be_taken_as_zero_where_flushing_is_allowed() {
    let inputs = [f32s(&[], &[power_of_two(-140)]), f32s(&[], &[power_of_two(100)])];
    let bound = |flush_subnormals| {
        let errors = ErrorModel { flush_subnormals, ..rounding_only() };
        run_model(&model(13, vec![node("Mul", "a b", "y")], 2), &inputs, &errors).unwrap()[0]
            .get(0)
            .bound
    };
    assert_eq!([false, true].map(bound), [0.0, power_of_two(-40)]);
}

#[test]
fn without_bounds_a_long_chain_stays_closed() {
    // Worst-case bounds would double at every step, and soon reach the divisor.
    let mut nodes = vec![node("Div", "a b", "v0")];
    for step in 0..40 {
        let (old, new) = (format!("v{step}"), format!("v{}", step + 1));
        nodes.push(node("Add", &format!("{old} {old}"), &format!("w{step}")));
        nodes.push(node("Sub", &format!("w{step} {old}"), &new));
    }
    nodes.push(node("Div", "a v40", "y"));
    let inputs = [f32s(&[], &[1.0]), f32s(&[], &[3.0])];
    let y = &run_model(&model(13, nodes, 2), &inputs, &ErrorModel::default()).unwrap()[0];
    assert_eq!((values(y), bounds(y)), (vec![3.0], vec![0.0]));
}
