//! Reductions, running totals and rankings, where the official tests do not reach.

use opgauge_onnx::DType;
use opgauge_onnx::proto::AttributeValue::{Int, Ints};

use crate::graph::{bounds, f32s, node, run, tensor, try_run, values};

const INF: f64 = f64::INFINITY;

#[test]
fn reducing_no_axes_still_applies_the_other_steps() {
    let over_nothing = |op| {
        let reduce = node(op, "a", "y").with("noop_with_empty_axes", Int(1));
        values(&run(18, reduce, &[f32s(&[2], &[-3.0, 2.0])]))
    };
    assert_eq!(over_nothing("ReduceSum"), [-3.0, 2.0]);
    assert_eq!(over_nothing("ReduceL2"), [3.0, 2.0]);
    assert_eq!(over_nothing("ReduceSumSquare"), [9.0, 4.0]);
}

#[test]
fn reducing_no_elements_gives_the_identity_of_the_type() {
    let of_nothing = |op, dtype| run(20, node(op, "a", "y"), &[tensor::<i64>(dtype, &[0], &[])]);
    assert_eq!(values(&of_nothing("ReduceMax", DType::I8)), [-128.0]);
    assert_eq!(values(&of_nothing("ReduceMin", DType::Bool)), [1.0]);
    assert_eq!(bounds(&of_nothing("ReduceMean", DType::F32)), [INF]);
}

#[test]
fn log_sum_exp_neither_overflows_nor_turns_infinities_into_nan() {
    let rows = f32s(&[3, 2], &[3e4, -3e4, -INF, -INF, INF, INF]);
    let y = run(13, node("ReduceLogSumExp", "a", "y").with("axes", Ints(vec![1])), &[rows]);
    assert_eq!(values(&y), [3e4, -INF, INF]);
    assert!(bounds(&y).iter().all(|&bound| bound < 0.02));
}

#[test]
fn a_product_is_open_if_another_order_would_overflow() {
    let product = |factors| bounds(&run(13, node("ReduceProd", "a", "y"), &[f32s(&[3], factors)]));
    assert_eq!(product(&[1e30, 1e-30, 1e30]), [INF]);
    assert_eq!(product(&[3.0, 0.5, -7.0]), [0.0]);
}

#[test]
fn each_running_sum_has_the_bound_of_the_plain_sum() {
    let terms = [0.1, 1e4, -0.3, -1e4];
    let axis = tensor(DType::I64, &[], &[0]);
    let running = run(14, node("CumSum", "a b", "y"), &[f32s(&[4], &terms), axis]);
    // Three additions, each rounding at most the sum of the magnitudes by 2^-24.
    approx::assert_relative_eq!(bounds(&running)[3], 3.0 * 20000.4 / 16777216.0, epsilon = 1e-9);
    assert_eq!(bounds(&running)[0], 0.0);
}

#[test]
fn top_k_breaks_ties_by_index() {
    let rows = f32s(&[2, 3], &[2.0, 1.0, 1.0, f64::NAN, 0.0, 1.0]);
    let smallest = node("TopK", "a b", "y i").with("largest", Int(0));
    let outputs = try_run(11, smallest, &[rows, tensor(DType::I64, &[1], &[2])]).unwrap();
    assert_eq!(values(&outputs[1])[..2], [1.0, 2.0]);
}

#[test]
fn arg_max_tells_apart_integers_that_f64_cannot() {
    let close = tensor(DType::I64, &[2], &[i64::MAX - 1, i64::MAX]);
    let y = run(13, node("ArgMax", "a", "y"), &[close]);
    assert_eq!((values(&y), bounds(&y)), (vec![1.0], vec![0.0]));
}
