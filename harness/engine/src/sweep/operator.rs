//! The operators that can be swept, and the one-node model of each.

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, signature};

use super::SweepError;
use super::screen::Periodic;

pub(super) const INPUT: &str = "x";
const OUTPUT: &str = "y";

/// What the screen may assume of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FunctionKind {
    Periodic(Periodic),
    /// Analytic on each side of zero, and defined on one interval there.
    Smooth,
    /// It has steps or corners, so every input goes to the reference.
    Piecewise,
}

/// An elementwise function of one input, with its attributes at their defaults.
#[derive(Clone, Copy, Debug)]
pub struct Operator {
    pub(super) name: &'static str,
    pub(super) opset: i64,
    pub(super) dtype: DType,
    pub(super) function_kind: FunctionKind,
}

impl Operator {
    /// Without an `opset`, the one nearest to 11 at which the operator takes the type.
    pub fn new(name: &str, dtype: DType, opset: Option<i64>) -> Result<Self, SweepError> {
        let refuse = |reason: String| SweepError::Request(reason);
        let name = signature::resolve(name).map_err(|error| refuse(error.to_string()))?;
        let function_kind = function_kind(name)
            .ok_or_else(|| refuse(format!("{name} is not an elementwise function of one float")))?;
        if !matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64) {
            return Err(refuse(format!("a sweep takes f16, bf16, f32 or f64, not {dtype}")));
        }
        let versions = signature::versions(name).filter(|v| v.primary_dtypes().contains(&dtype));
        let opset = match opset {
            Some(opset) => versions
                .into_iter()
                .any(|v| v.opsets().contains(&opset))
                .then_some(opset)
                .ok_or_else(|| refuse(format!("{name} does not take {dtype} at opset {opset}"))),
            None => (versions
                .map(|version| version.preferred_opset())
                .min_by_key(|opset| opset.abs_diff(11)))
            .ok_or_else(|| refuse(format!("{name} does not take {dtype} at any opset"))),
        }?;
        Ok(Self { name, opset, dtype, function_kind })
    }

    /// The same for every chunk, so that the backend keeps its model loaded.
    pub(super) fn id(&self) -> String {
        format!("{}/{}/{}/sweep", self.name, self.opset, self.dtype)
    }

    /// The model for `length` inputs, with its output left undeclared.
    pub(super) fn model(&self, length: usize) -> ModelProto {
        let node = NodeProto::new(self.name, [INPUT], [OUTPUT]);
        let graph = GraphProto {
            name: "sweep".to_owned(),
            node: vec![NodeProto { name: self.name.to_owned(), ..node }],
            input: vec![ValueInfoProto::new(INPUT, self.dtype, &[length])],
            output: vec![ValueInfoProto::untyped(OUTPUT)],
            ..GraphProto::default()
        };
        ModelProto::new(graph, self.opset)
    }
}

fn function_kind(op: &str) -> Option<FunctionKind> {
    Some(match op {
        "Sin" => FunctionKind::Periodic(Periodic::Sin),
        "Cos" => FunctionKind::Periodic(Periodic::Cos),
        "Tan" => FunctionKind::Periodic(Periodic::Tan),
        "Acos" | "Acosh" | "Asin" | "Asinh" | "Atan" | "Atanh" | "Celu" | "Cosh" | "Elu"
        | "Erf" | "Exp" | "Gelu" | "Log" | "Mish" | "Reciprocal" | "Selu" | "Sigmoid" | "Sinh"
        | "Softplus" | "Softsign" | "Sqrt" | "Swish" | "Tanh" => FunctionKind::Smooth,
        "Abs" | "Ceil" | "Floor" | "HardSigmoid" | "HardSwish" | "Identity" | "IsInf" | "IsNaN"
        | "LeakyRelu" | "Neg" | "Relu" | "Round" | "Shrink" | "Sign" | "ThresholdedRelu" => {
            FunctionKind::Piecewise
        }
        _ => return None,
    })
}
