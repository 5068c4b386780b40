//! A repair that changes many places of a model at once.

use std::collections::HashSet;

use opgauge_onnx::DType;
use opgauge_onnx::proto::{ModelProto, NodeProto};
use opgauge_runners::Inputs;

use crate::check::{Expectation, Precision};
use crate::deviation::of_worst;
use crate::edit::Edits;
use crate::{Error, Piece, Watch};

/// One kind of repair, made wherever it may be needed.
pub(super) struct Rewrite {
    pub summary: &'static str,
    pub edits: Edits,
    /// The values that go wrong without it, and those that it computes in another way.
    pub values: HashSet<String>,
}

impl Rewrite {
    pub fn cures(&self, node: &NodeProto) -> bool {
        node.input.iter().chain(&node.output).any(|name| self.values.contains(name))
    }
}

/// Whether two models give the same outputs on the reference, within a relative `tolerance`.
pub(super) fn changes_nothing(
    old: &ModelProto,
    new: &ModelProto,
    samples: &[Inputs],
    tolerance: f64,
    watch: Watch,
) -> Result<bool, Error> {
    for inputs in samples {
        let truth = |model: &ModelProto| {
            let piece = Piece { model: model.clone(), inputs: inputs.clone() };
            Expectation::of(&piece, Precision::rounding_to(DType::F16), watch)
        };
        let error =
            truth(old)?.zip(truth(new)?).and_then(|(old, new)| of_worst(&old.truth, &new.truth));
        if error.is_none_or(|it| it.relative.0 > tolerance) {
            return Ok(false);
        }
    }
    Ok(true)
}
