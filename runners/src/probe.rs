//! The trivial model that shows whether a backend works at all, and on which device.

use std::time::Duration;

use opgauge_onnx::proto::{
    AttributeValue, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto,
};
use opgauge_onnx::{DType, Tensor};

use crate::{Failure, FailureKind, Job, Outcome, Runner, Unavailable};

const TIMEOUT: Duration = Duration::from_secs(180);
const SHAPE: [usize; 4] = [1, 2, 4, 4];
/// Wide enough for an 8-bit device, on values of up to 4.
const TOLERANCE: f64 = 0.2;

impl Runner {
    /// Runs a convolution that halves its input: every accelerator has that operator. An answer
    /// that is plainly wrong comes back as a failure.
    pub fn probe(&mut self) -> Result<Outcome, Unavailable> {
        let mut outcome = with_job(|job| self.run(job));
        let halved = |y: &Tensor| {
            let near = |(y, x): (f64, f64)| (y - x / 2.0).abs() <= TOLERANCE;
            y.shape() == SHAPE && y.to_f64s().into_iter().zip(values()).all(near)
        };
        match &outcome.failure {
            Some(Failure { kind: FailureKind::Unavailable, message, .. }) => {
                return Err(Unavailable::new(message));
            }
            None if !outcome.answer(0).and_then(<[Tensor]>::first).is_some_and(halved) => {
                let message = "the answer is wrong".to_owned();
                outcome.failure = Some(Failure { kind: FailureKind::Error, stage: None, message });
            }
            _ => {}
        }
        Ok(outcome)
    }
}

pub(crate) fn with_job(run: impl FnOnce(&Job) -> Outcome) -> Outcome {
    let inputs = [vec![("x".to_owned(), tensor(&SHAPE, values()))]];
    run(&Job::new("probe", &model(), &inputs, TIMEOUT))
}

fn values() -> impl Iterator<Item = f64> {
    (0..32).map(|k| f64::from(k - 16) / 2.0)
}

fn tensor(shape: &[usize], values: impl IntoIterator<Item = f64>) -> Tensor {
    Tensor::from_values(DType::F32, shape.to_vec(), values).expect("the values fill the shape")
}

/// Every attribute is given, since some converters lack the defaults.
fn model() -> ModelProto {
    let ints = |values: &[i64]| AttributeValue::Ints(values.to_vec());
    let conv = NodeProto::new("Conv", ["x", "w", "b"], ["y"])
        .with("kernel_shape", ints(&[1, 1]))
        .with("strides", ints(&[1, 1]))
        .with("dilations", ints(&[1, 1]))
        .with("pads", ints(&[0; 4]))
        .with("group", AttributeValue::Int(1));
    let graph = GraphProto {
        name: "probe".into(),
        node: vec![NodeProto { name: "conv".into(), ..conv }],
        initializer: vec![
            TensorProto::new("w", &tensor(&[2, 2, 1, 1], [0.5, 0.0, 0.0, 0.5])),
            TensorProto::new("b", &tensor(&[2], [0.0, 0.0])),
        ],
        input: vec![ValueInfoProto::new("x", DType::F32, &SHAPE)],
        output: vec![ValueInfoProto::new("y", DType::F32, &SHAPE)],
        ..GraphProto::default()
    };
    ModelProto::new(graph, 11)
}
