//! The manual's example of a kernel over arrays.

use opgauge::{Operands, Suite, half::f16, ndarray::ArrayD};

fn leaky_relu(x: &ArrayD<f16>, alpha: f32) -> ArrayD<f16> {
    x.mapv(|x| if x < f16::ZERO { f16::from_f32(alpha * x.to_f32()) } else { x })
}

fn main() -> std::process::ExitCode {
    let kernel = |x: &Operands<f16>| leaky_relu(&x[0], x.float("alpha").unwrap() as f32);
    Suite::kernel("LeakyRelu", kernel).run()
}
