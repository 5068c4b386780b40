//! Reads, checks and writes model files.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::path::Path;

use bytes::Bytes;

use crate::error::{at, malformed};
use crate::limits::MAX_PROTOBUF_BYTES;
use crate::proto::text::{self, Layout};
use crate::proto::{GraphProto, Message, ModelProto, NodeProto, OperatorSetIdProto};
use crate::signature::MAX_OPSET;
use crate::{Error, FileError, calls, external, file};

/// Reads a model with all of its weights, checked as by [`decode`].
pub fn read(path: &Path) -> Result<ModelProto, FileError> {
    let mut model = read_without_external_data(path)?;
    at(path, || {
        external::load(&mut model, path)?;
        check_tensors(&mut model)
    })?;
    Ok(model)
}

/// Reads the model file alone, for when its structure is all that matters.
pub fn read_without_external_data(path: &Path) -> Result<ModelProto, FileError> {
    let bytes = file::read(path, MAX_PROTOBUF_BYTES)?;
    at(path, || {
        decode(bytes).map_err(|error| match format_by_extension(path) {
            Some(format) => not_onnx(format),
            None => error,
        })
    })
}

/// Decodes a model, sharing the weights with `bytes`, and puts its nodes in an order that can run.
pub fn decode(bytes: Bytes) -> Result<ModelProto, Error> {
    let mut model: ModelProto = decode_message(bytes, Layout::Model, "an ONNX model")?;
    if model.graph.output.is_empty() {
        return Err(malformed!(
            "it is not an ONNX model, or is truncated: it has no graph with outputs"
        ));
    }
    // Before IR version 3 there were no imports, and only the first opset.
    if model.opset_import.is_empty() && (1..3).contains(&model.ir_version) {
        model.opset_import.push(OperatorSetIdProto { domain: String::new(), version: 1 });
    }
    match model.opset() {
        None if model.opset_import.is_empty() => {
            return Err(malformed!("it names no opset; the file may be truncated"));
        }
        Some(opset) if !(1..=MAX_OPSET).contains(&opset) => {
            return Err(malformed!(
                "it uses opset {opset}, and this release knows opsets up to {MAX_OPSET}"
            ));
        }
        _ => {}
    }
    if let Some(name) = model.graph.captures().first() {
        return Err(malformed!("`{name}` is used, but no node, input or initializer gives it"));
    }
    sort_nodes(&mut model.graph)?;
    calls::check(&model)?;
    Ok(model)
}

/// Writes a model. If it is too large for one file, the weights go beside it in `NAME.data`.
pub fn write(path: &Path, model: &ModelProto) -> Result<(), FileError> {
    if model.encoded_len() as u64 <= MAX_PROTOBUF_BYTES {
        return file::write(path, model.encode_to_vec());
    }
    write_with_external_data(path, model)
}

/// Writes a model with its weights beside it in `NAME.data`, whatever its size.
pub fn write_with_external_data(path: &Path, model: &ModelProto) -> Result<(), FileError> {
    let mut model = model.clone();
    external::store(&mut model, &path.with_added_extension("data"))?;
    file::write(path, model.encode_to_vec())
}

/// Decodes a protobuf file, saying what it is instead if that can be told.
pub(crate) fn decode_message<M: Message + Default>(
    bytes: Bytes,
    layout: Layout,
    wanted: &str,
) -> Result<M, Error> {
    if bytes.is_empty() {
        return Err(malformed!("the file is empty"));
    }
    let decoded = M::decode(bytes.clone()).or_else(|error| {
        let escaped = error.to_string().contains("UTF-8").then(|| text::escaped(&bytes, layout));
        escaped.flatten().map_or(Err(error), |escaped| M::decode(Bytes::from(escaped)))
    });
    decoded.map_err(|error| match format_by_content(&bytes) {
        Some(format) => not_onnx(format),
        None if error.to_string().contains("recursion limit") => {
            malformed!("its subgraphs nest beyond the limit of 100 messages, or about 32 graphs")
        }
        None => malformed!("it is not {wanted}, or is truncated ({error})"),
    })
}

fn not_onnx(format: &str) -> Error {
    malformed!("it is not ONNX: it looks like {format}")
}

fn format_by_content(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [b'P', b'K', 3, 4, ..] => "a zip archive, such as a PyTorch checkpoint",
        [0x80, 2..=5, ..] => "a Python pickle, such as a PyTorch checkpoint",
        [0x1f, 0x8b, ..] => "a gzip archive",
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => "a NumPy array",
        [b'G', b'G', b'U', b'F', ..] => "a GGUF model",
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => "a TensorFlow Lite model",
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => "a model in ONNX Runtime's own format",
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => "a safetensors file",
        [b'<', b'!' | b'h' | b'?', ..] => "a web page or XML",
        [_, 0, 0, 0, ..] => "a FlatBuffers file, such as an MNN model",
        _ => return None,
    })
}

fn format_by_extension(path: &Path) -> Option<&'static str> {
    Some(match path.extension()?.to_ascii_lowercase().to_str()? {
        "mnn" => "an MNN model; give the ONNX file that it was converted from",
        "pt" | "pth" => "a PyTorch checkpoint; export it to ONNX first",
        "ms" | "mindir" | "dlc" | "rknn" | "hbm" | "tflite" => {
            "a converted model; give the ONNX file that it came from"
        }
        _ => return None,
    })
}

/// Tensors of types that are not covered are left for whoever reads them to report.
fn check_tensors(model: &mut ModelProto) -> Result<(), Error> {
    model.tensors_mut().into_iter().try_for_each(|tensor| match tensor.to_tensor() {
        Ok(_) | Err(Error::NotCovered(_)) => Ok(()),
        Err(error) => Err(error),
    })
}

/// Puts each node after those that it reads, keeping an order that already does so.
pub fn sort_nodes(graph: &mut GraphProto) -> Result<(), Error> {
    let order = running_order(graph)?;
    let mut nodes = std::mem::take(&mut graph.node);
    graph.node = order.into_iter().map(|index| std::mem::take(&mut nodes[index])).collect();
    let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
    attributes.filter_map(|attribute| attribute.g.as_mut()).try_for_each(sort_nodes)
}

fn running_order(graph: &GraphProto) -> Result<Vec<usize>, Error> {
    let nodes: &[NodeProto] = &graph.node;
    let mut producers = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), index).is_some() {
                return Err(malformed!("two nodes both give `{name}`"));
            }
        }
    }
    let mut readers = vec![Vec::new(); nodes.len()];
    let mut waiting = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let sources: HashSet<usize> =
            node.reads().iter().filter_map(|name| producers.get(name).copied()).collect();
        sources.iter().for_each(|&source| readers[source].push(index));
        waiting.push(sources.len());
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&i| waiting[i] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &reader in &readers[index] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    match waiting.iter().position(|&count| count > 0) {
        Some(stuck) => {
            Err(malformed!("the graph has a cycle: node `{}` can never run", nodes[stuck].label()))
        }
        None => Ok(order),
    }
}
