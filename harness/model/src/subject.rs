//! A user's model, with the inputs that it is examined on.

use std::path::{Path, PathBuf};

use opgauge_cases::{Built, Case};
use opgauge_onnx::model;
use opgauge_onnx::proto::{ModelProto, ValueInfoProto};
use opgauge_runners::Inputs;

use crate::{Error, Gap, ShapeArg, Step, inputs};

#[derive(Clone)]
pub struct Subject {
    pub path: PathBuf,
    /// With all its weights, which clones share.
    pub model: ModelProto,
    /// In the graph's order.
    pub inputs: Inputs,
    /// One line for each input that was made up.
    pub notes: Vec<String>,
    /// The user chose the sizes, with `--shape` or by giving data.
    pub sized: bool,
    /// The data is a generated case's, drawn independently at random.
    pub independent: bool,
}

impl Subject {
    /// Reads the model and the `files` of inputs, and makes up the inputs that those lack.
    pub fn load(path: &Path, files: &[PathBuf], shapes: &[ShapeArg]) -> Result<Self, Error> {
        let model = model::read(path)?;
        let (inputs, notes) = inputs::gather(&model, files, shapes)?;
        let sized = !(files.is_empty() && shapes.is_empty());
        Ok(Self { path: path.to_owned(), model, inputs, notes, sized, independent: false })
    }

    /// A case's model, with its first set of inputs.
    pub fn of_case(case: &Case) -> Result<Self, opgauge_cases::Error> {
        let Built { model, data_sets, independent } = case.build()?;
        let inputs = data_sets.into_iter().next().map(|set| set.inputs).unwrap_or_default();
        let path = case.model_path().unwrap_or_else(|| case.id().into());
        Ok(Self { path, model, inputs, notes: Vec::new(), sized: true, independent })
    }

    /// Fails if a node of the main graph is invalid or past a limit on its real operands. Any other
    /// gap is only one in what can be examined.
    pub(crate) fn tolerate(&self, step: &Step, gap: &Gap) -> Result<(), Error> {
        use opgauge_reference::Error::{Declined, Invalid};
        let is_final = matches!(gap, Gap::Reference(Invalid(_) | Declined(_)));
        if !is_final || step.operands.iter().any(|operand| operand.guessed) {
            return Ok(());
        }
        let advice =
            if self.notes.is_empty() { "" } else { ". Some inputs were made up: try --inputs" };
        Err(Error::Invalid { path: self.path.clone(), cause: format!("{gap}{advice}") })
    }

    /// The model with each input declared at the size of its data, as most converters need.
    pub fn with_fixed_inputs(&self) -> ModelProto {
        let mut model = self.model.clone();
        for (name, tensor) in &self.inputs {
            for input in model.graph.input.iter_mut().filter(|input| input.name == *name) {
                input.r#type = ValueInfoProto::new(name, tensor.dtype(), tensor.shape()).r#type;
            }
        }
        model
    }
}
