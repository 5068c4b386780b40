//! Follows attention masks: huge negative constants that stand for "leave this out".
//!
//! Their exact size means nothing, so a backend that saturates one, or takes it to −∞, is right.

use std::collections::HashSet;

use opgauge_onnx::{FloatFormat, Tensor};

use crate::Step;
use crate::deviation::{mapped, reals};

/// The least that exporters use as a mask.
const SMALLEST: f64 = 1e4;
/// Zero, one, the mask, and the mask added to itself.
const MOST_LEVELS: usize = 4;

/// Whether an element of a tensor that carries a mask is at a masked position.
#[inline]
pub(crate) fn is_masked(value: f64) -> bool {
    value <= -SMALLEST / 2.0
}

/// The tensors that carry a mask.
#[derive(Default)]
pub(crate) struct Masks<'a> {
    carriers: HashSet<&'a str>,
    computed: HashSet<&'a str>,
}

impl<'a> Masks<'a> {
    /// Takes note of a node's true outputs, and says whether they carry a mask.
    pub fn follow(&mut self, step: &Step<'a>, outputs: &[Tensor]) -> bool {
        let op = step.node.op_type.as_str();
        if matches!(op, "Constant" | "ConstantOfShape") {
            return false;
        }
        self.computed.extend(step.output_names());
        let reads_one = step.operands.iter().any(|it| self.carries(&it.name, &it.tensor));
        // A product with a large constant is a mask only if it has nothing else in it.
        let scales = matches!(op, "Mul" | "MatMul" | "Gemm" | "Conv" | "Pow");
        let keeps_it = |tensor: &Tensor| {
            tensor.dtype().is_float()
                && reals(tensor).any(is_masked)
                && (!scales || has_few_levels(tensor))
        };
        let carries = reads_one && outputs.iter().any(keeps_it);
        if carries {
            self.carriers.extend(step.output_names());
        }
        carries
    }

    /// Whether a node gave this value, rather than the model's file or its caller.
    fn is_computed(&self, name: &str) -> bool {
        self.computed.contains(name)
    }

    /// A mask starts as a constant or an input that has a few values, one of them huge.
    fn carries(&self, name: &str, tensor: &Tensor) -> bool {
        if self.is_computed(name) {
            return self.carriers.contains(name);
        }
        tensor.dtype().is_float()
            && has_few_levels(tensor)
            && reals(tensor).any(|value| value.abs() >= SMALLEST)
    }
}

pub(crate) fn has_few_levels(tensor: &Tensor) -> bool {
    let mut levels = Vec::new();
    reals(tensor).all(|value| {
        if !levels.contains(&value) {
            levels.push(value);
        }
        levels.len() <= MOST_LEVELS
    })
}

/// Brings the finite values beyond `format`'s range to its edge, as converters do with constants.
pub(crate) fn saturated(tensor: &Tensor, format: &FloatFormat) -> Tensor {
    mapped(tensor, |_, x| if x.is_finite() { x.clamp(-format.max(), format.max()) } else { x })
}
