//! Quantised layers in a row, against an integer kernel that is written out here.

use opgauge_engine::Check;
use opgauge_onnx::DType::{F32, I8};
use opgauge_onnx::Tensor;
use opgauge_results::Status;
use xxhash_rust::xxh3::xxh3_64;

use crate::graph::*;

const ROWS: usize = 16;
const WIDTH: usize = 64;
/// Of every activation.
const SCALE: f32 = 0.02;
/// It keeps the activations at about a quarter of their range.
const WEIGHT_SCALE: f32 = 0.0034;

/// Bell-shaped codes with an RMS of 37.
fn codes(count: usize, seed: u64) -> Vec<f64> {
    let code = |i: u64| {
        let bytes = xxh3_64(&(seed << 32 | i).to_le_bytes()).to_le_bytes();
        (bytes[..4].iter().map(|&byte| f64::from(byte as i8)).sum::<f64>() / 4.0).round()
    };
    (0..count as u64).map(code).collect()
}

/// How an engine turns its sum into a code.
#[derive(Clone, Copy, Debug)]
enum Kernel {
    Exact,
    /// It rounds to a quarter of a step first, as fixed-point multipliers do at their coarsest.
    RoundsTwice,
    /// The first layer's weights are dequantised with this multiple of their scale.
    Misscaled(f64),
}

fn answer(layers: usize, kernel: Kernel) -> Tensor {
    let (mut x, w) = (codes(ROWS * WIDTH, 1), codes(WIDTH * WIDTH, 2));
    for layer in 0..layers {
        let code = |offset: usize| {
            let (row, column) = (offset / WIDTH, offset % WIDTH);
            let sum: f64 = (0..WIDTH).map(|k| x[row * WIDTH + k] * w[k * WIDTH + column]).sum();
            let steps = sum * f64::from(WEIGHT_SCALE);
            let code = match kernel {
                Kernel::RoundsTwice => ((steps * 4.0).round() / 4.0).round(),
                Kernel::Misscaled(factor) if layer == 0 => (steps * factor).round_ties_even(),
                _ => steps.round_ties_even(),
            };
            code.clamp(-128.0, 127.0)
        };
        x = (0..ROWS * WIDTH).map(code).collect();
    }
    let y: Vec<_> = x.iter().map(|code| code * f64::from(SCALE)).collect();
    tensor(F32, &[ROWS, WIDTH], &y)
}

/// In the QDQ form, or else with QLinearMatMul.
fn block(layers: usize, qdq: bool) -> Check {
    let mut nodes = vec![node("DequantizeLinear", "b d e", "w")];
    for layer in 0..layers {
        let (x, y) = (
            if layer == 0 { "a".to_owned() } else { format!("q{layer}") },
            format!("q{}", layer + 1),
        );
        nodes.extend(match qdq {
            true => vec![
                node("DequantizeLinear", &format!("{x} c e"), &format!("{x}x")),
                node("MatMul", &format!("{x}x w"), &format!("{x}y")),
                node("QuantizeLinear", &format!("{x}y c e"), &y),
            ],
            false => vec![node("QLinearMatMul", &format!("{x} c e b d e c e"), &y)],
        });
    }
    nodes.push(node("DequantizeLinear", &format!("q{layers} c e"), "y"));
    let inputs = [
        tensor(I8, &[ROWS, WIDTH], &codes(ROWS * WIDTH, 1)),
        tensor(I8, &[WIDTH, WIDTH], &codes(WIDTH * WIDTH, 2)),
        Tensor::scalar(F32, f64::from(SCALE)),
        Tensor::scalar(F32, f64::from(WEIGHT_SCALE)),
        Tensor::scalar(I8, 0),
    ];
    check(13, &nodes, &inputs)
}

#[test]
fn a_right_answer_passes_and_a_wrong_scale_fails_at_every_depth() {
    for (layers, qdq) in [(1, true), (2, true), (2, false), (4, true), (4, false)] {
        let block = block(layers, qdq);
        let status = |kernel| *result(&block, &[answer(layers, kernel)]).status;
        assert_eq!(status(Kernel::Exact), Status::Pass, "{layers} layers");
        assert_eq!(status(Kernel::RoundsTwice), Status::Pass, "{layers} layers");
        assert_eq!(status(Kernel::Misscaled(1.1)), Status::Wrong, "{layers} layers");
    }
}
