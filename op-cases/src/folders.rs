//! Users' cases in the ONNX test layout.

use std::path::Path;

use opgauge_onnx::folder::{self, MODEL_FILE};
use opgauge_onnx::proto::{GraphProto, NodeProto, TensorProto};
use opgauge_onnx::{DType, FileError, model};

use crate::case::{Built, Case, DataSet, Definition};
use crate::error::Error;

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        if error.is_not_covered() {
            Self::NotCovered(error.cause.to_string())
        } else {
            Self::path(error.path, error.cause)
        }
    }
}

/// The case in a folder, with every operator that its model holds at any depth. Reads no data.
pub(crate) fn describe(path: &Path, id: String) -> Case {
    // Building it says why it is skipped or malformed.
    let model = model::read_without_external_data(&path.join(MODEL_FILE)).unwrap_or_default();
    let graph = &model.graph;
    let sizes = graph.input.iter().filter_map(|input| input.dims());
    let sizes = sizes.map(|dims| product(dims.iter().map(|dim| dim.size().unwrap_or(1))));
    let functions = model.functions.iter().flat_map(|function| &function.node);
    let mut nodes: Vec<&NodeProto> = graph.node.iter().chain(functions).collect();
    let mut ops = Vec::new();
    for next in 0.. {
        let Some(&node) = nodes.get(next) else { break };
        nodes.extend(node.subgraphs().flat_map(|graph| &graph.node));
        let op = node.operator().into_owned();
        ops.extend((!ops.contains(&op)).then_some(op));
    }
    Case {
        id,
        ops: ops.into(),
        opset: model.opset().unwrap_or(0),
        dtype: first_dtype(graph),
        elements: sizes.fold(weights(graph), usize::saturating_add),
        definition: Definition::Folder(path.to_owned()),
    }
}

fn product(dims: impl Iterator<Item = usize>) -> usize {
    dims.fold(1, usize::saturating_mul)
}

/// How many elements the graph's weights have.
pub(crate) fn weights(graph: &GraphProto) -> usize {
    let sizes = graph.initializer.iter().map(|t| product(t.dims.iter().map(|&dim| dim as usize)));
    sizes.fold(0, usize::saturating_add)
}

pub(crate) fn first_dtype(graph: &GraphProto) -> Option<DType> {
    let node = graph.node.first()?;
    let name = node.input.iter().chain(&node.output).find(|name| !name.is_empty())?;
    let mut declared = graph.input.iter().chain(&graph.output).chain(&graph.value_info);
    if let Some(dtype) = declared.find(|value| value.name == *name).and_then(|v| v.dtype().ok()?) {
        return Some(dtype);
    }
    let of = |tensor: &TensorProto| DType::from_code(tensor.data_type.into()).ok();
    if let Some(stored) = graph.initializer.iter().find(|stored| stored.name == *name) {
        return of(stored);
    }
    let constant = node.attribute.first().filter(|_| node.op_type == "Constant")?;
    match constant.name.as_str() {
        "value_float" | "value_floats" => Some(DType::F32),
        "value_int" | "value_ints" => Some(DType::I64),
        _ => of(constant.t.as_ref()?),
    }
}

pub(crate) fn build(path: &Path) -> Result<Built, Error> {
    let model = model::read(&path.join(MODEL_FILE))?;
    let convert = |folder::DataSet { inputs, outputs }| {
        let stored: Vec<_> = outputs.into_iter().map(|(_, tensor)| tensor).collect();
        DataSet { inputs, stored: (!stored.is_empty()).then_some(stored) }
    };
    let data_sets = folder::read_data_sets(path, &model)?.into_iter().map(convert).collect();
    Ok(Built { model, data_sets, independent: false })
}
