//! How one case is judged: what a profile comes to for its operators and type.

use opgauge_judge::{Criteria, Limit};
use opgauge_onnx::proto::GraphProto;
use opgauge_onnx::{DType, Scalar, Tensor};
use opgauge_reference::ErrorModel;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub(crate) criteria: Criteria,
    pub(crate) errors: ErrorModel,
}

impl Rule {
    pub fn criteria(&self) -> Criteria {
        self.criteria
    }

    /// Whether the rule needs the reference's bounds, which stored outputs do not have.
    pub fn needs_bounds(&self) -> bool {
        !matches!(self.criteria.limit, Limit::Tolerance { .. })
    }

    /// What the reference is to assume. `independent` says that the data was drawn at random.
    pub fn error_model(&self, independent: bool) -> ErrorModel {
        ErrorModel {
            bounds: self.needs_bounds(),
            independent_terms: independent,
            quantized_bits: if let Limit::Quantized { bits, .. } = self.criteria.limit {
                Some(bits)
            } else {
                None
            },
            ..self.errors.clone()
        }
    }

    /// An NPU runs a graph that is quantised throughout in integers, so its narrow floats play no
    /// part. An engine that sums in f16 has no such unit, and works on that graph as on any other.
    pub(crate) fn for_graph(&self, graph: &GraphProto) -> Self {
        const CODERS: [&str; 2] = ["QuantizeLinear", "DequantizeLinear"];
        let coders = || graph.node.iter().filter(|node| CODERS.contains(&node.op_type.as_str()));
        let is_quantised = CODERS.iter().all(|op| coders().any(|node| node.op_type == *op))
            && graph.output.iter().all(|it| coders().any(|node| node.output.contains(&it.name)));
        let mut rule = self.clone();
        rule.errors.working.take_if(|_| is_quantised && !self.errors.f16_sums);
        rule
    }

    /// The input as both the reference and the backend are to get it.
    pub fn prepare_input(&self, input: &Tensor) -> Tensor {
        let dtype = input.dtype();
        let Some(format) = self.errors.working.and_then(DType::float_format) else {
            return input.clone();
        };
        if !matches!(dtype, DType::F32 | DType::F64) {
            return input.clone();
        }
        let rounded = input.values().map(|value| Scalar::Float(format.round(value.to_f64())));
        Tensor::from_values(dtype, input.shape().to_vec(), rounded).expect("the shape is unchanged")
    }
}
