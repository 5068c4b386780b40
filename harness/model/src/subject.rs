//! A user's model, with the inputs that it is examined on.

use std::path::{Path, PathBuf};

use opgauge_cases::{Built, Case};
use opgauge_onnx::model;
use opgauge_onnx::proto::{ModelProto, ValueInfoProto};
use opgauge_runners::Inputs;

use crate::inputs::{Gathered, Sizes};
use crate::{Error, Frozen, Piece, ShapeArg, inputs};

#[derive(Clone)]
pub struct Subject {
    pub path: PathBuf,
    /// With all its weights, which clones share.
    pub model: ModelProto,
    /// Sets of inputs, each in the graph's order. There is at least one.
    pub samples: Vec<Inputs>,
    /// How many of the samples must fit the model. The rest are made up at sizes that may not.
    pub(crate) required: usize,
    /// The names of the inputs that were made up.
    pub made_up: Vec<String>,
    /// One line on each of those.
    pub notes: Vec<String>,
    /// The sizes that `--shape` gave.
    pub(crate) chosen: Sizes,
    pub(crate) frozen: Inputs,
    /// The data is a generated case's, drawn independently at random.
    pub independent: bool,
}

impl Subject {
    /// Reads the model and the `files` of inputs, and makes up the inputs that those lack.
    pub fn load(
        path: &Path,
        files: &[PathBuf],
        shapes: &[ShapeArg],
        frozen: &[Frozen],
    ) -> Result<Self, Error> {
        let model = model::read(path)?;
        let Gathered { samples, required, made_up, notes, chosen, frozen } =
            inputs::gather(&model, files, shapes, frozen)?;
        let (path, independent) = (path.to_owned(), false);
        Ok(Self { path, model, samples, required, made_up, notes, chosen, frozen, independent })
    }

    /// A case's model, with its sets of inputs.
    pub fn of_case(case: &Case) -> Result<Self, opgauge_cases::Error> {
        let Built { model, data_sets, independent } = case.build()?;
        let samples: Vec<_> = data_sets.into_iter().map(|set| set.inputs).collect();
        let path = case.model_path().unwrap_or_else(|| case.id().into());
        Ok(Self { path, required: samples.len(), samples, independent, ..Self::bare(model) })
    }

    fn bare(model: ModelProto) -> Self {
        let (path, samples, required, made_up, notes, chosen, frozen, independent) =
            Default::default();
        Self { path, model, samples, required, made_up, notes, chosen, frozen, independent }
    }
}

impl From<Piece> for Subject {
    fn from(Piece { model, inputs }: Piece) -> Self {
        Self { samples: vec![inputs], required: 1, ..Self::bare(model) }
    }
}

impl Piece {
    /// The piece with each input declared at the size of its data.
    pub(crate) fn with_fixed_inputs(&self) -> Self {
        let mut fixed = self.clone();
        for (name, tensor) in &self.inputs {
            for input in fixed.model.graph.input.iter_mut().filter(|input| input.name == *name) {
                input.r#type = ValueInfoProto::new(name, tensor.dtype(), tensor.shape()).r#type;
            }
        }
        fixed
    }
}
