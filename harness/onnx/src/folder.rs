//! The ONNX test layout: `model.onnx` beside `test_data_set_N/input_K.pb` and `output_K.pb`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{at, malformed};
use crate::limits::MAX_PROTOBUF_BYTES;
use crate::proto::text::Layout;
use crate::proto::{ContainerProto, Message, ModelProto, TensorProto, ValueInfoProto};
use crate::{Container, Error, FileError, Tensor, container, file, model};

pub const MODEL_FILE: &str = "model.onnx";

/// One feed of a model, in the order of the graph's inputs and outputs. Containers are flat.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataSet {
    pub inputs: Vec<(String, Tensor)>,
    /// Empty if no outputs are stored.
    pub outputs: Vec<(String, Tensor)>,
}

/// Reads a `.pb` file that holds one tensor, with the name stored in it.
pub fn read_tensor(path: &Path) -> Result<(String, Tensor), FileError> {
    let bytes = file::read(path, MAX_PROTOBUF_BYTES)?;
    at(path, || {
        let proto: TensorProto = model::decode_message(bytes, Layout::Tensor, "an ONNX tensor")?;
        let tensor = proto.to_tensor()?;
        Ok((proto.name, tensor))
    })
}

pub fn write_tensor(path: &Path, name: &str, tensor: &Tensor) -> Result<(), FileError> {
    file::write(path, TensorProto::new(name, tensor).encode_to_vec())
}

/// The folder of the data set with this index.
pub fn data_set_path(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("test_data_set_{index}"))
}

/// Reads every data set in `folder`, for the model that it holds.
pub fn read_data_sets(folder: &Path, model: &ModelProto) -> Result<Vec<DataSet>, FileError> {
    // Files of maps hold other messages, which must not be read as tensors.
    let mut declared = model.graph.input.iter().chain(&model.graph.output);
    at(&folder.join(MODEL_FILE), || declared.try_for_each(|value| value.element_type().map(drop)))?;
    let sets = numbered(folder, "test_data_set_", "")?;
    if sets.is_empty() {
        return Err(malformed!("it has no test_data_set_0 folder").in_file(folder));
    }
    sets.iter().map(|set| read_data_set(set, model)).collect()
}

/// Reads one folder of `input_K.pb` and `output_K.pb` files.
pub fn read_data_set(folder: &Path, model: &ModelProto) -> Result<DataSet, FileError> {
    let outputs: Vec<_> = model.graph.output.iter().collect();
    let stored = numbered(folder, "output_", ".pb")?;
    let given = numbered(folder, "input_", ".pb")?;
    let inputs = match model.graph.fed_inputs() {
        needed if given.len() > needed.len() => with_defaults(model, &needed, &given),
        needed => needed,
    };
    Ok(DataSet {
        inputs: bind(folder, "input", &given, &inputs)?,
        outputs: if stored.is_empty() {
            Vec::new()
        } else {
            bind(folder, "output", &stored, &outputs)?
        },
    })
}

/// A data set may also feed inputs that have an initializer as their default: all, or some by name.
fn with_defaults<'m>(
    model: &'m ModelProto,
    needed: &[&ValueInfoProto],
    given: &[PathBuf],
) -> Vec<&'m ValueInfoProto> {
    let mut inputs: Vec<_> = model.graph.input.iter().collect();
    if given.len() < inputs.len() {
        let names: Vec<_> =
            given.iter().filter_map(|path| Some(read_tensor(path).ok()?.0)).collect();
        inputs.retain(|input| needed.contains(input) || names.contains(&input.name));
    }
    inputs
}

/// Pairs files with declarations: by the names inside them if those all match, else by position.
fn bind(
    folder: &Path,
    role: &str,
    paths: &[PathBuf],
    declared: &[&ValueInfoProto],
) -> Result<Vec<(String, Tensor)>, FileError> {
    if paths.len() != declared.len() {
        let (found, needed) = (paths.len(), declared.len());
        return Err(malformed!(
            "it has {found} {role}_K.pb files, and the model has {needed} {role}s"
        )
        .in_file(folder));
    }
    // The two kinds of file cannot be told apart, so with a container only the position can pair them.
    if declared.iter().any(|value| value.container().is_some()) {
        let values = declared.iter().zip(paths).map(|(value, path)| read_value(path, value));
        return Ok(values.collect::<Result<Vec<_>, _>>()?.concat());
    }
    let tensors = paths.iter().map(|path| read_tensor(path)).collect::<Result<Vec<_>, _>>()?;
    let by_name: Option<Vec<_>> = declared
        .iter()
        .map(|value| tensors.iter().position(|(name, _)| *name == value.name))
        .collect();
    let order = by_name.unwrap_or_else(|| (0..declared.len()).collect());
    let bound = declared.iter().zip(order).map(|(value, index)| {
        let tensor = &tensors[index].1;
        at(&paths[index], || value.admit(tensor))?;
        Ok((value.name.clone(), tensor.clone()))
    });
    bound.collect()
}

/// Reads the file of one input or output. A container comes back flat.
fn read_value(path: &Path, declared: &ValueInfoProto) -> Result<Vec<(String, Tensor)>, FileError> {
    let Some((container, item)) = declared.container() else {
        let tensor = read_tensor(path)?.1;
        at(path, || declared.admit(&tensor))?;
        return Ok(vec![(declared.name.clone(), tensor)]);
    };
    let bytes = file::read(path, MAX_PROTOBUF_BYTES)?;
    at(path, || {
        let proto: ContainerProto =
            model::decode_message(bytes, Layout::Container, "an ONNX sequence or optional")?;
        let protos = match container {
            Container::Sequence => Some(&proto.tensors),
            Container::Optional => Some(&proto.tensors).filter(|tensors| !tensors.is_empty()),
            Container::OptionalSequence => proto.sequences.first().map(|it| &it.tensors),
        };
        let tensor = |proto: &TensorProto| {
            let tensor = proto.to_tensor()?;
            item.admit_item(&tensor).map(|()| tensor)
        };
        let items = protos.map(|protos| protos.iter().map(tensor).collect()).transpose()?;
        Ok(container::flatten(&declared.name, items))
    })
}

/// The content of the file of each value in `flat`, which has the containers of `declared`.
fn encoded(flat: &[(String, Tensor)], declared: &[ValueInfoProto]) -> Result<Vec<Vec<u8>>, Error> {
    let (mut files, mut rest) = (Vec::new(), flat);
    while let Some((name, tensor)) = rest.first() {
        let mut containers = declared.iter().filter_map(ValueInfoProto::container);
        let Some((kind, item)) = containers.find(|it| container::length_name(&it.1.name) == *name)
        else {
            files.push(TensorProto::new(name, tensor).encode_to_vec());
            rest = &rest[1..];
            continue;
        };
        let items = container::items(rest, &item.name)?;
        let tensors: Vec<_> = items.iter().flatten().map(|it| TensorProto::new("", it)).collect();
        rest = &rest[1 + tensors.len()..];
        let mut proto = ContainerProto { elem_type: 1, tensors, ..ContainerProto::default() };
        if kind == Container::OptionalSequence {
            let sequences = items.map(|_| proto).into_iter().collect();
            proto = ContainerProto { elem_type: 3, sequences, ..ContainerProto::default() };
        }
        files.push(ContainerProto { name: item.name, ..proto }.encode_to_vec());
    }
    Ok(files)
}

/// The entries named `PREFIX<number>SUFFIX`, in numeric order.
fn numbered(folder: &Path, prefix: &str, suffix: &str) -> Result<Vec<PathBuf>, FileError> {
    let number = |name: &str| name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse::<u64>().ok();
    at(folder, || {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            found.extend(entry.file_name().to_str().and_then(number).map(|n| (n, entry.path())));
        }
        found.sort();
        Ok(found.into_iter().map(|(_, path)| path).collect())
    })
}

/// Writes a model and its data sets. The model goes last, so a folder that has one is whole.
pub fn write(folder: &Path, model: &ModelProto, sets: &[DataSet]) -> Result<(), FileError> {
    for (index, set) in sets.iter().enumerate() {
        let set_folder = data_set_path(folder, index);
        let inputs = ("input", &set.inputs, &model.graph.input);
        for (role, flat, declared) in [inputs, ("output", &set.outputs, &model.graph.output)] {
            for (position, bytes) in at(folder, || encoded(flat, declared))?.iter().enumerate() {
                file::write(&set_folder.join(format!("{role}_{position}.pb")), bytes)?;
            }
        }
    }
    model::write(&folder.join(MODEL_FILE), model)
}
