//! Arithmetic, logic and activations where the official tests do not reach.

use approx::assert_relative_eq;
use opgauge_onnx::DType::{F16, F64, I8, I32, I64, U8};
use opgauge_onnx::proto::AttributeValue::{Float, Int, String as Text};
use opgauge_onnx::{Scalar, Tensor};
use opgauge_reference::Error;

use crate::graph::{allowed, bounds, f32s, node, run, tensor, try_run, values};

const INF: f64 = f64::INFINITY;

#[test]
fn clip_takes_attributes_before_opset_11_and_gives_max_when_the_limits_cross() {
    let x = f32s(&[3], &[-3.0, 1.0, 9.0]);
    let old = node("Clip", "a", "y").with("max", Float(2.0));
    assert_eq!(values(&run(7, old, std::slice::from_ref(&x))), [-3.0, 1.0, 2.0]);
    let crossed = [x, f32s(&[], &[5.0]), f32s(&[], &[2.0])];
    assert_eq!(values(&run(13, node("Clip", "a b c", "y"), &crossed)), [2.0; 3]);
}

#[test]
fn relu_may_turn_nan_into_zero_and_leaky_relu_may_not() {
    let x = [f32s(&[2], &[f64::NAN, 1.0])];
    assert_eq!(allowed(&run(13, node("Max", "a a", "y"), &x), 0).len(), 1);
    assert_eq!(allowed(&run(13, node("Relu", "a", "y"), &x), 0)[1..], [0.0]);
    let leaky = run(13, node("LeakyRelu", "a", "y"), &x);
    assert!(values(&leaky)[0].is_nan() && leaky.alternatives.is_empty());
}

#[test]
fn mod_follows_the_divisor_or_the_dividend_and_is_open_by_zero() {
    let inputs = [tensor(I32, &[4], &[-7, 7, i32::MIN, 1]), tensor(I32, &[4], &[3, -3, -1, 0])];
    let floored = run(13, node("Mod", "a b", "y"), &inputs);
    assert_eq!(values(&floored)[..3], [2.0, -2.0, 0.0]);
    assert_eq!(bounds(&floored), [0.0, 0.0, 0.0, INF]);
    let truncated = run(13, node("Mod", "a b", "y").with("fmod", Int(1)), &inputs);
    assert_eq!(values(&truncated)[..3], [-1.0, 1.0, 0.0]);
}

#[test]
fn a_floored_mod_of_floats_needs_opset_28() {
    let inputs = [f32s(&[2], &[-1.5, -1.5]), f32s(&[2], &[4.0, INF])];
    assert_eq!(values(&run(28, node("Mod", "a b", "y"), &inputs)), [2.5, INF]);
    assert!(matches!(try_run(13, node("Mod", "a b", "y"), &inputs), Err(Error::Invalid(_))));
}

#[test]
fn integer_powers_are_exact_and_keep_their_parity_above_2_to_the_53() {
    let pow = |x: Tensor, y: i64| run(15, node("Pow", "a b", "y"), &[x, Tensor::scalar(I64, y)]);
    let three = || Tensor::scalar(I64, 3);
    assert_eq!(pow(three(), 39).get(0).value, Scalar::Int(4_052_555_153_018_976_267));
    assert!(pow(three(), 40).get(0).is_open());
    assert_eq!(values(&pow(f32s(&[], &[-1.0]), (1 << 53) + 1)), [-1.0]);
}

#[test]
fn a_shift_by_the_width_is_settled_only_from_opset_28() {
    let shift = |opset, dtype, x: i32| {
        let right = node("BitShift", "a b", "y").with("direction", Text("RIGHT".into()));
        run(opset, right, &[Tensor::scalar(dtype, x), tensor(dtype, &[2], &[1, 8])])
    };
    assert_eq!([11, 28].map(|opset| allowed(&shift(opset, U8, 200), 1).len()), [2, 1]);
    assert_eq!(values(&shift(28, U8, 200)), [100.0, 0.0]);
    assert_eq!(values(&shift(28, I8, -5)), [-3.0, -1.0]);
}

#[test]
fn an_f16_sum_admits_a_chain_of_f16_adds() {
    let terms = [2048.0, 1.0, -2048.0].map(|x| Tensor::scalar(F16, x));
    let y = run(13, node("Sum", "a b c", "y"), &terms);
    // 2048 + 1 rounds to 2048, so the chain gives 0.
    assert_eq!(values(&y), [1.0]);
    assert!((1.0..3.0).contains(&bounds(&y)[0]));
}

#[test]
fn elu_has_its_true_value_where_the_formula_cancels() {
    let y = run(22, node("Elu", "a", "y"), &[Tensor::scalar(F64, -1e-20)]);
    assert_relative_eq!(values(&y)[0], -1e-20, epsilon = 0.0, max_relative = 1e-15);
}

#[test]
fn the_tanh_form_of_gelu_is_judged_where_its_cube_overflows() {
    let gelu = node("Gelu", "a", "y").with("approximate", Text("tanh".into()));
    let y = run(20, gelu, &[tensor(F16, &[2], &[1000.0, -1000.0])]);
    assert_eq!(values(&y), [1000.0, 0.0]);
    assert!(bounds(&y).iter().all(|&bound| bound < 5.0));
}

#[test]
fn a_slope_may_not_widen_the_data() {
    let inputs = [f32s(&[2], &[1.0, -1.0]), f32s(&[2, 1], &[0.5, 0.25])];
    assert!(matches!(try_run(16, node("PRelu", "a b", "y"), &inputs), Err(Error::Invalid(_))));
}
