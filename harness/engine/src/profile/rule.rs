//! How one case is judged: what a profile comes to for its operators and type.

use opgauge_judge::{Criteria, Limit};
use opgauge_onnx::{DType, Scalar, Tensor};
use opgauge_reference::ErrorModel;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub(crate) criteria: Criteria,
    pub(crate) errors: ErrorModel,
}

impl Rule {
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
