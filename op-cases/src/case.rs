//! One case: cheap to list, and built only when it is to run.

use std::path::PathBuf;
use std::sync::Arc;

use opgauge_onnx::proto::ModelProto;
use opgauge_onnx::{DType, Tensor};

use crate::build_error::BuildError;
use crate::error::Error;
use crate::folders;
use crate::format::spec::Spec;
use crate::graph::{self, Assembly, Expansion, InputForm};

/// How many sets of inputs calibrate a generated case.
const CALIBRATION_SETS: u64 = 4;

#[derive(Clone, Debug)]
pub struct Case {
    pub(crate) id: String,
    pub(crate) ops: Arc<[String]>,
    pub(crate) opset: i64,
    pub(crate) dtype: Option<DType>,
    pub(crate) elements: usize,
    pub(crate) definition: Definition,
}

#[derive(Clone, Debug)]
pub(crate) enum Definition {
    Generated(Arc<Spec>, Expansion),
    /// A folder in the ONNX test layout.
    Folder(PathBuf),
    /// Made by code, with no file behind it.
    Value(Arc<Built>),
}

/// A case's model and data. A generated model leaves its outputs' types and shapes undeclared.
#[derive(Clone, Debug)]
pub struct Built {
    pub model: ModelProto,
    pub data_sets: Vec<DataSet>,
    /// Whether the float data was drawn independently at random, which tightens a sum's bound.
    pub independent: bool,
}

#[derive(Clone, Debug)]
pub struct DataSet {
    pub inputs: Vec<(String, Tensor)>,
    /// The outputs that a user's test folder holds.
    pub stored: Option<Vec<Tensor>>,
}

pub(crate) fn id(spec: &Spec, expansion: &Expansion) -> String {
    let mut id =
        format!("{}/{}/{}/{}", spec.group.name, expansion.opset, expansion.dtype, spec.label);
    for (variable, dtype) in spec.types.iter().zip(&expansion.types).filter(|(v, _)| v.labelled) {
        id += &format!(",{}={dtype}", variable.name);
    }
    match expansion.input_form {
        InputForm::Plain => id,
        InputForm::Fed => id + ",fed",
        InputForm::Quantized(dtype) => format!("{id},qdq={dtype}"),
    }
}

impl Case {
    /// A case with no file behind it. The model's outputs need not declare their types.
    pub fn new(
        id: impl Into<String>,
        model: ModelProto,
        data_sets: Vec<Vec<(String, Tensor)>>,
    ) -> Self {
        let data_sets = data_sets.into_iter().map(|inputs| DataSet { inputs, stored: None });
        Self::of(id, Built { model, data_sets: data_sets.collect(), independent: false })
    }

    /// As [`Self::new`], for data that has stored outputs or was drawn independently at random.
    pub fn of(id: impl Into<String>, built: Built) -> Self {
        let graph = &built.model.graph;
        let fed = || built.data_sets.iter().take(1).flat_map(|set| &set.inputs).map(|it| &it.1);
        Self {
            id: id.into(),
            ops: graph.ops().into(),
            opset: built.model.opset().unwrap_or(0),
            dtype: folders::first_dtype(graph).or(fed().next().map(Tensor::dtype)),
            elements: fed().map(Tensor::len).fold(folders::weights(graph), usize::saturating_add),
            definition: Definition::Value(Arc::new(built)),
        }
    }

    pub(crate) fn generated(
        spec: &Arc<Spec>,
        expansion: Expansion,
        ops: &Arc<[String]>,
        elements: usize,
    ) -> Self {
        Self {
            id: id(spec, &expansion),
            ops: ops.clone(),
            opset: expansion.opset,
            dtype: Some(expansion.dtype),
            elements,
            definition: Definition::Generated(spec.clone(), expansion),
        }
    }

    /// The same case on other random data. One that was not generated has none to draw.
    pub(crate) fn seeded(mut self, seed: u64) -> Self {
        if let Definition::Generated(_, expansion) = &mut self.definition {
            expansion.seed = seed;
        }
        self
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The top-level graph's distinct operators, in order of first use. Those in a test folder's
    /// subgraphs and functions follow.
    pub fn ops(&self) -> &[String] {
        &self.ops
    }

    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// The type of the first node's first input, or of its output if it has none.
    /// `None` if that is not a numeric tensor.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// What the case is about. It may be empty.
    pub fn why(&self) -> &str {
        match &self.definition {
            Definition::Generated(spec, _) => &spec.why,
            Definition::Folder(_) | Definition::Value(_) => "",
        }
    }

    /// The model's file, for a case that is a user's folder.
    pub fn model_path(&self) -> Option<PathBuf> {
        match &self.definition {
            Definition::Generated(..) | Definition::Value(_) => None,
            Definition::Folder(path) => Some(path.join(opgauge_onnx::folder::MODEL_FILE)),
        }
    }

    /// Whether it comes from a case file, so that its model is ours to adapt and not a user's.
    pub fn is_generated(&self) -> bool {
        matches!(self.definition, Definition::Generated(..))
    }

    /// Roughly how many elements its inputs and weights have.
    pub fn elements(&self) -> usize {
        self.elements
    }

    pub fn build(&self) -> Result<Built, Error> {
        match &self.definition {
            Definition::Folder(path) => folders::build(path),
            Definition::Value(built) => Ok(Built::clone(built)),
            Definition::Generated(spec, expansion) => {
                let Assembly { mut model, inputs, independent } = assemble(spec, expansion, 0)?;
                let sets = [vec![inputs], later_inputs(spec, expansion, 0)?].concat();
                if sets.len() > 1 {
                    graph::data_sets::declare_inputs(&mut model.graph, spec, &sets);
                }
                let data_sets = sets.into_iter().map(|inputs| DataSet { inputs, stored: None });
                Ok(Built { model, data_sets: data_sets.collect(), independent })
            }
        }
    }

    /// Inputs for a quantiser to find ranges from: the case's own, and more drawn the same way.
    /// Zero stands in for NaN and infinity, which have no range.
    pub fn calibration(&self) -> Result<Vec<Vec<(String, Tensor)>>, Error> {
        let mut sets: Vec<_> = match &self.definition {
            Definition::Folder(_) | Definition::Value(_) => {
                self.build()?.data_sets.into_iter().map(|set| set.inputs).collect()
            }
            Definition::Generated(spec, expansion) => {
                let mut sets = Vec::new();
                for draw in 0..CALIBRATION_SETS {
                    sets.push(assemble(spec, expansion, draw)?.inputs);
                    sets.extend(later_inputs(spec, expansion, draw)?);
                }
                sets
            }
        };
        sets.iter_mut().flatten().for_each(|(_, tensor)| *tensor = finite(tensor));
        Ok(sets)
    }
}

fn assemble(spec: &Spec, expansion: &Expansion, set: u64) -> Result<Assembly, Error> {
    graph::assemble(spec, expansion, set)
        .map_err(|(BuildError::Absent(mistake) | BuildError::Invalid(mistake))| mistake.into())
}

/// The inputs of each data set after the first, each drawn from a stream of its own.
fn later_inputs(
    spec: &Spec,
    expansion: &Expansion,
    draw: u64,
) -> Result<Vec<Vec<(String, Tensor)>>, Error> {
    let inputs =
        |(later, set)| Ok(assemble(later, expansion, draw + set * CALIBRATION_SETS)?.inputs);
    spec.later.iter().zip(1..).map(inputs).collect()
}

fn finite(tensor: &Tensor) -> Tensor {
    let bits = |at| if tensor.get(at).to_f64().is_finite() { tensor.bits(at) } else { 0 };
    Tensor::from_bits(tensor.dtype(), tensor.shape().to_vec(), (0..tensor.len()).map(bits))
        .expect("the shape is the same")
}
