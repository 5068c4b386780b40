//! Bounds against the formulas that define them.

use approx::assert_relative_eq;
use opgauge_onnx::proto::AttributeValue::{self, Floats, Int, Ints};
use opgauge_onnx::proto::{NodeProto, OperatorSetIdProto, TensorProto};
use opgauge_onnx::{DType, power_of_two};
use opgauge_reference::{ErrorModel, Expected};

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

/// The output of `last`, which reads `a × b − c` as `d`, and a zero as `z`.
fn after_a_product(dtype: DType, last: NodeProto, operands: [&[f64]; 3]) -> Expected {
    let nodes = [node("Mul", "a b", "p"), node("Sub", "p c", "d"), node("Sub", "c c", "z"), last];
    let mut model = model(21, nodes.into(), 3);
    model.opset_import.push(OperatorSetIdProto { domain: "ai.onnx.ml".into(), version: 5 });
    let inputs = operands.map(|values| tensor(dtype, &[values.len(), 1], values));
    run_model(&model, &inputs, &rounding_only()).unwrap().remove(0)
}

#[test]
fn a_value_may_round_to_the_very_number_that_it_is_tested_against() {
    // (1 + 2⁻¹²)² lies 2⁻²⁴ above the first c, to which it rounds. The second is 4 ULP away.
    let (x, c) = (1.0 + power_of_two(-12), 1.0 + power_of_two(-11));
    assert_eq!(f64::from(x as f32 * x as f32), c);
    let operands: [&[f64]; 3] = [&[x; 2], &[x; 2], &[c, c + power_of_two(-21)]];
    let ml = |node| NodeProto { domain: "ai.onnx.ml".into(), ..node };
    let encoder = node("LabelEncoder", "d", "y")
        .with("keys_floats", Floats(vec![0.0]))
        .with("values_int64s", Ints(vec![5]));
    let list = |dtype, values: &[f64]| {
        AttributeValue::Tensor(TensorProto::new("", &tensor(dtype, &[values.len()], values)).into())
    };
    let tree = node("TreeEnsemble", "d", "y")
        .with("nodes_modes", list(DType::U8, &[4.0]))
        .with("nodes_splits", list(DType::F32, &[0.0]))
        .with("leaf_weights", list(DType::F32, &[1.0, 2.0]))
        .with("leaf_targetids", Ints(vec![0, 0]))
        .with("n_targets", Int(1));
    let lists = ["nodes_trueleafs", "nodes_falseleafs", "nodes_truenodeids"].map(|it| (it, 1));
    let zeros = ["nodes_featureids", "nodes_falsenodeids", "tree_roots"].map(|it| (it, 0));
    let tree =
        lists.into_iter().chain(zeros).fold(tree, |tree, (it, n)| tree.with(it, Ints(vec![n])));
    let to_bool = node("Cast", "d", "y").with("to", Int(9));
    for last in
        [node("Equal", "d z", "y"), node("Equal", "c p", "y"), to_bool, ml(encoder), ml(tree)]
    {
        let bounds = bounds(&after_a_product(DType::F32, last.clone(), operands));
        assert!(bounds[0] >= 1.0 && bounds[1] == 0.0, "{}: {bounds:?}", last.op_type);
    }
}

#[test]
fn a_shape_is_open_only_if_a_rounding_can_change_it() {
    let is_open = |last, a: [f64; 2], b: [f64; 2], c| {
        after_a_product(DType::F16, last, [&a, &b, &[c; 2]]).open_shape
    };
    // Of these two squares, 0.49989 and 0.50058, only the first rounds to 0.5.
    let (near, far) = (1448.0 / 2048.0, 1449.0 / 2048.0);
    assert!(is_open(node("NonZero", "d", "y"), [near, 1.0], [near, 1.0], 0.5));
    assert!(!is_open(node("NonZero", "d", "y"), [far, 1.0], [far, 1.0], 0.5));
    assert!(is_open(node("Unique", "p", "y"), [near, 0.5], [near, 1.0], 0.0));
    assert!(!is_open(node("Unique", "p", "y"), [far, 0.5], [far, 1.0], 0.0));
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
