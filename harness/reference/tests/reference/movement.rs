//! Moving and indexing data, where the official tests do not reach.

use opgauge_onnx::proto::AttributeValue::{Int, Ints, String as Text};
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::Error;

use crate::graph::{allowed, bounds, f32s, node, run, tensor, try_run, values};

fn list(values: &[i64]) -> Tensor {
    tensor(DType::I64, &[values.len()], values)
}

fn digits() -> Tensor {
    f32s(&[5], &[0.0, 1.0, 2.0, 3.0, 4.0])
}

#[test]
fn slice_clamps_limits_and_steps_of_any_size() {
    let slice = |start, end, step| {
        let inputs = [digits(), list(&[start]), list(&[end]), list(&[step])];
        values(&run(13, node("Slice", "a b c _ d", "y"), &inputs))
    };
    assert_eq!(slice(i64::MAX, i64::MIN, -2), [4.0, 2.0, 0.0]);
    assert_eq!(slice(i64::MIN, i64::MAX, i64::MAX), [0.0]);
    assert_eq!(slice(-1, i64::MIN, i64::MIN), [4.0]);
    assert_eq!(slice(-9, -9, -1), [0.0]);
    assert!(slice(4, i64::MAX, -1).is_empty());
}

#[test]
fn pad_reflects_repeatedly_and_crops_first() {
    let pad = |mode: &str, pads: &[i64]| {
        let pad = node("Pad", "a b", "y").with("mode", Text(mode.into()));
        run(19, pad, &[f32s(&[3], &[1.0, 2.0, 3.0]), list(pads)])
    };
    assert_eq!(values(&pad("reflect", &[5, 0])), [2.0, 1.0, 2.0, 3.0, 2.0, 1.0, 2.0, 3.0]);
    assert_eq!(values(&pad("edge", &[-1, 2])), [2.0, 3.0, 3.0, 3.0]);
    assert_eq!(bounds(&pad("edge", &[-1, 2])), [0.0; 4]);
    assert_eq!(values(&pad("wrap", &[-1, 1])), [2.0, 3.0, 2.0]);
}

#[test]
fn one_hot_counts_back_only_from_opset_11() {
    let inputs = [list(&[-1]), list(&[3]), f32s(&[2], &[5.0, 7.0])];
    let at = |opset| values(&run(opset, node("OneHot", "a b c", "y"), &inputs));
    assert_eq!(at(9), [5.0, 5.0, 5.0]);
    assert_eq!(at(11), [5.0, 5.0, 7.0]);
}

#[test]
fn an_integer_range_may_span_more_than_its_type_holds() {
    let inputs = [-30000, 30000, 25000].map(|n| tensor(DType::I16, &[], &[n]));
    assert_eq!(values(&run(11, node("Range", "a b c", "y"), &inputs)), [-3e4, -5e3, 2e4]);
}

#[test]
fn a_range_whose_length_hangs_on_rounding_is_not_judged() {
    // In f32, 0.3 is 3.00000007 times 0.1, and that quotient rounds to 3.
    let inputs = [0.0, 0.3, 0.1].map(|x| f32s(&[], &[x]));
    let outcome = try_run(11, node("Range", "a b c", "y"), &inputs);
    assert!(matches!(outcome, Err(Error::Unsupported(cause)) if cause.contains("4 or 3")));
}

#[test]
fn a_target_that_a_scatter_writes_twice_holds_either_update() {
    let inputs = [digits(), list(&[1, -4, 3]), f32s(&[3], &[7.0, 8.0, 9.0])];
    let y = run(13, node("ScatterElements", "a b c", "y"), &inputs);
    assert_eq!(allowed(&y, 1), [8.0, 7.0]);
    assert_eq!(values(&y)[2..], [2.0, 9.0, 4.0]);
}

#[test]
fn a_scattered_integer_mean_rounds_down_and_does_not_overflow() {
    let i8s = |values: &[i64]| tensor(DType::I8, &[2], values);
    let mean = node("ScatterElements", "a b c", "y").with("reduction", Text("mean".into()));
    let y = run(29, mean, &[i8s(&[-1, 127]), list(&[0, 1]), i8s(&[-2, 126])]);
    assert_eq!((values(&y), bounds(&y)), (vec![-2.0, 126.0], vec![0.0; 2]));
}

#[test]
fn operands_that_break_the_spec_are_refused_with_the_cause() {
    let huge = list(&[i64::MAX]);
    let refusals = [
        (node("Gather", "a b", "y"), list(&[5]), "index 5"),
        (node("GatherElements", "a b", "y"), list(&[i64::MIN]), "outside"),
        (node("GatherND", "a b", "y"), list(&[0, 0]), "do not fit"),
        (node("Reshape", "a b", "y"), list(&[-1, -1]), "cannot become"),
        (node("Reshape", "a b", "y"), list(&[2, -1]), "cannot become"),
        (node("Squeeze", "a b", "y"), list(&[0]), "must have size 1"),
        (node("Unsqueeze", "a b", "y"), list(&[0, -3]), "repeat"),
        (node("Tile", "a b", "y"), huge.clone(), "limit"),
        (node("Expand", "a b", "y"), list(&[1 << 40, 5]), "limit"),
        (node("Pad", "a b", "y"), list(&[i64::MAX, i64::MAX]), "cannot be padded"),
        (node("Pad", "a b", "y"), list(&[-3, -3]), "cannot be padded"),
        (node("Split", "a b", "y z"), list(&[i64::MAX, i64::MAX]), "do not split"),
        (node("TopK", "a b", "y z"), huge, "outside"),
        (node("Transpose", "a", "y").with("perm", Ints(vec![1, 0])), list(&[]), "axis 1"),
        (node("Concat", "a a", "y").with("axis", Int(i64::MIN)), list(&[]), "axis"),
    ];
    for (node, operand, cause) in refusals {
        let outcome = try_run(18, node, &[digits(), operand]);
        assert!(matches!(&outcome, Err(Error::Invalid(m)) if m.contains(cause)), "{outcome:?}");
    }
}
