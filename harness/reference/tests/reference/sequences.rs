//! Attention, recurrences and Fourier transforms where the official tests do not reach.

use opgauge_onnx::proto::AttributeValue::{Float, Floats, Int, String as Text, Strings};
use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::{Error, Expected};

use crate::graph::{allowed, bounds, f32s, node, run, tensor, try_run, values};

const INF: f64 = f64::INFINITY;

fn assert_near(output: &Expected, expected: &[f64]) {
    let got = values(output);
    let near = got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12);
    assert!(near && got.len() == expected.len(), "{got:?} is not {expected:?}");
}

/// With identities for activations, a layer can be followed by hand.
fn linear(node: NodeProto, activations: usize) -> NodeProto {
    node.with("activations", Strings(vec!["Affine".into(); activations]))
}

fn size(n: i64) -> Tensor {
    tensor(DType::I64, &[], &[n])
}

#[test]
fn a_short_sequence_is_reversed_from_its_own_end() {
    let rnn = linear(node("RNN", "a b c _ d", "y h"), 1).with("direction", Text("reverse".into()));
    let [w, r] = [1.0, 10.0].map(|weight| f32s(&[1, 1, 1], &[weight]));
    let x = f32s(&[3, 1, 1], &[1.0, 2.0, f64::NAN]);
    let outputs = try_run(14, rnn, &[x, w, r, tensor(DType::I32, &[1], &[2])]).unwrap();
    assert_eq!(values(&outputs[0])[..2], [21.0, 2.0]);
    assert_eq!(allowed(&outputs[0], 2), [0.0, 21.0]);
    assert_eq!(values(&outputs[1]), [21.0]);
}

#[test]
fn linear_before_reset_puts_the_recurrent_bias_under_the_reset_gate() {
    // The biases alone give z = 0 and r = 1/2; the candidate's R is 3 and its Rb 4, and H starts at 2.
    let inputs = [
        f32s(&[1, 1, 1], &[0.0]),
        f32s(&[1, 3, 1], &[0.0; 3]),
        f32s(&[1, 3, 1], &[0.0, 0.0, 3.0]),
        f32s(&[1, 6], &[0.0, 0.5, 0.0, 0.0, 0.0, 4.0]),
        f32s(&[1, 1, 1], &[2.0]),
    ];
    let gru =
        |form| linear(node("GRU", "a b c d _ e", "y"), 2).with("linear_before_reset", Int(form));
    assert_eq!(values(&run(14, gru(0), &inputs)), [7.0]);
    assert_eq!(values(&run(14, gru(1), &inputs)), [5.0]);
}

#[test]
fn only_activations_with_a_parameter_consume_one() {
    let rnn = node("RNN", "a b c", "y")
        .with("direction", Text("bidirectional".into()))
        .with("activations", Strings(vec!["Relu".into(), "LeakyRelu".into()]))
        .with("activation_alpha", Floats(vec![0.25]));
    let weights = f32s(&[2, 1, 1], &[1.0; 2]);
    let y = run(14, rnn, &[f32s(&[1, 1, 1], &[-8.0]), weights.clone(), weights]);
    assert_eq!(values(&y), [0.0, -2.0]);
}

#[test]
fn clip_leaves_the_stored_cell_alone() {
    // Every gate is clipped from 3 to 1, so C = 1 · 5 + 1 · 1, and H is 6.
    let lstm = linear(node("LSTM", "a b c _ _ _ d", "y h cell"), 3).with("clip", Float(1.0));
    let [x, cell] = [3.0, 5.0].map(|value| f32s(&[1, 1, 1], &[value]));
    let weights = f32s(&[1, 4, 1], &[1.0; 4]);
    let outputs = try_run(14, lstm, &[x, weights.clone(), weights, cell]).unwrap();
    assert_eq!((values(&outputs[1]), values(&outputs[2])), (vec![6.0], vec![6.0]));
    assert!(bounds(&outputs[2])[0] < 1e-5);
}

#[test]
fn attention_gives_zero_for_no_keys_and_may_skip_a_masked_nan() {
    let (zeros, v) =
        (f32s(&[1, 1, 2, 1], &[0.0; 2]), f32s(&[1, 1, 2, 2], &[3.0, 4.0, 5.0, f64::NAN]));
    let mask = f32s(&[2, 2], &[0.0, -INF, -INF, -INF]);
    let y = run(23, node("Attention", "a b c d", "y"), &[zeros.clone(), zeros, v, mask]);
    assert_eq!([values(&y)[0], values(&y)[2]], [3.0, 0.0]);
    assert!(values(&y)[1].is_nan() && values(&y)[3].is_nan());
    assert_eq!([1, 3].map(|i| allowed(&y, i)[1]), [4.0, 0.0]);
}

#[test]
fn attention_scales_before_its_product_can_overflow() {
    let large = tensor(DType::F16, &[1, 1, 1, 4], &[256.0; 4]);
    let attention = node("Attention", "a b c", "y").with("scale", Float(1.0 / 65536.0));
    let y = run(23, attention, &[large.clone(), large.clone(), large]);
    assert_eq!(values(&y), [256.0; 4]);
    assert!(bounds(&y).iter().all(|&bound| bound < 16.0));
}

#[test]
fn a_one_sided_inverse_doubles_its_last_bin_unless_that_is_the_middle_one() {
    let inverse = |length| {
        let dft = node("DFT", "a b", "y").with("inverse", Int(1)).with("onesided", Int(1));
        run(20, dft, &[f32s(&[2, 2], &[0.0, 0.0, 6.0, 0.0]), size(length)])
    };
    assert_near(&inverse(2), &[3.0, -3.0]);
    assert_near(&inverse(3), &[4.0, -2.0, -2.0]);
    assert_near(&inverse(6), &[2.0, 1.0, -1.0, -2.0, -1.0, 1.0]);
}

#[test]
fn an_empty_bin_is_allowed_the_error_of_the_whole_signal() {
    let y = run(20, node("DFT", "a", "y"), &[f32s(&[4, 1], &[1000.0; 4])]);
    assert_near(&y, &[4000.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert!(bounds(&y).iter().all(|bound| (1e-4..0.1).contains(bound)));
}

#[test]
fn a_symmetric_window_of_one_sample_is_open() {
    let hann = |n| run(17, node("HannWindow", "a", "y").with("periodic", Int(0)), &[size(n)]);
    assert_eq!(bounds(&hann(1)), [INF]);
    assert_near(&hann(4), &[0.0, 0.75, 0.75, 0.0]);
}

#[test]
fn malformed_operands_are_errors() {
    let ones = |shape: &[usize]| f32s(shape, &vec![1.0; shape.iter().product()]);
    let (cube, signal) = (ones(&[1, 1, 1]), ones(&[1, 4, 1]));
    let long = tensor(DType::I32, &[1], &[2]);
    let dilated = node("CausalConvWithState", "a b", "y s").with("dilation", Int(i64::MAX));
    let heads = node("LinearAttention", "a b c", "y s").with("q_num_heads", Int(1));
    for (node, inputs) in [
        (node("RNN", "a b c _ d", "y"), vec![cube.clone(), cube.clone(), cube.clone(), long]),
        (node("LSTM", "a b c", "y"), vec![cube.clone(); 3]),
        (node("Attention", "a b c", "y"), vec![cube.clone(); 3]),
        (heads.with("kv_num_heads", Int(1)), vec![cube.clone(); 3]),
        (dilated, vec![cube.clone(), ones(&[1, 1, 3])]),
        (node("DFT", "a b", "y"), vec![signal.clone(), size(0)]),
        (node("DFT", "a b", "y"), vec![signal.clone(), size(i64::MAX)]),
        (node("DFT", "a", "y"), vec![ones(&[2])]),
        (node("STFT", "a b", "y"), vec![signal.clone(), size(0)]),
        (node("STFT", "a b _ c", "y"), vec![signal.clone(), size(1), size(5)]),
        (node("HannWindow", "a", "y"), vec![size(-1)]),
    ] {
        let op = node.op_type.clone();
        let outcome = try_run(29, node, &inputs);
        assert!(matches!(outcome, Err(Error::Invalid(_))), "{op}: {outcome:?}");
    }
}
