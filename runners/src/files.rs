//! The `files` backend: outputs that were computed elsewhere from an export.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use opgauge_onnx::limits::MAX_PROTOBUF_BYTES;
use opgauge_onnx::proto::{Message, TensorProto};
use opgauge_onnx::{FileError, Tensor, file, folder};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::spec::expand_home;
use crate::tensor_format::Format;
use crate::{Context, Engine, Fault, Info, Inputs, Load, Model, Value};

pub(crate) const NAME: &str = "files";

const EXTENSIONS: [(&str, Format); 4] =
    [("npy", Format::Npy), ("raw", Format::Raw), ("bin", Format::Raw), ("pb", Format::Pb)];

/// Says which case an exported folder holds, and marks its contents as ours to replace.
#[derive(Serialize, Deserialize)]
pub struct ExportLabel {
    /// From format 2, each output that opgauge wrote says so itself.
    pub format: u32,
    pub case: String,
    pub digest: String,
}

impl ExportLabel {
    pub const FILE: &str = "opgauge-case.json";
    pub const FORMAT: u32 = 2;

    fn read(folder: &Path) -> Option<Self> {
        serde_json::from_str(&file::read_text(&folder.join(Self::FILE)).ok()?).ok()
    }
}

/// Writes one of the reference's outputs, marked so that no copy of it passes for an answer.
pub fn write_exported_output(path: &Path, name: &str, tensor: &Tensor) -> Result<(), FileError> {
    let proto = TensorProto { doc_string: mark(tensor), ..TensorProto::new(name, tensor) };
    file::write(path, proto.encode_to_vec())
}

/// It holds a digest, so a tool that puts other values in the file need not remove it.
fn mark(tensor: &Tensor) -> String {
    format!("opgauge's reference {:016x}", xxh3_64(tensor.bytes()))
}

fn is_marked(path: &Path) -> Option<bool> {
    let proto = TensorProto::decode(file::read(path, MAX_PROTOBUF_BYTES).ok()?).ok()?;
    Some(!proto.doc_string.is_empty() && proto.doc_string == mark(&proto.to_tensor().ok()?))
}

pub(crate) struct Files {
    root: PathBuf,
}

struct CaseFolder {
    path: PathBuf,
    outputs: Vec<Value>,
}

impl Files {
    pub(crate) fn new(options: &BTreeMap<String, String>) -> Result<Self, Fault> {
        let root = expand_home(options.get("dir").map_or("", String::as_str));
        match root.is_dir() {
            true => Ok(Self { root }),
            false => Err(Fault::unavailable(format!("{} is not a folder", root.display()))),
        }
    }
}

impl Engine for Files {
    fn start(&mut self, _: &mut Context) -> Result<Info, Fault> {
        Ok(Info::default())
    }

    fn load(&mut self, load: Load, _: &mut Context) -> Result<Box<dyn Model>, Fault> {
        Ok(Box::new(CaseFolder { path: self.root.join(load.case), outputs: load.outputs }))
    }
}

impl Model for CaseFolder {
    fn run(&mut self, inputs: Inputs, context: &mut Context) -> Result<Vec<Tensor>, Fault> {
        let set = folder::data_set_path(&self.path, context.set());
        let mut found: Vec<_> = (0..self.outputs.len()).map(|k| find_output(&set, k)).collect();
        let any = found.iter().any(Option::is_some);
        for file in &mut found {
            file.take_if(|(path, format)| matches!(format, Format::Pb) && self.is_exported(path));
        }
        if found.iter().all(Option::is_none) {
            let what = match any {
                false => "no outputs",
                true if self.is_unmarked_export() => {
                    "only .pb outputs, which may be opgauge's own, since an older release exported \
                     this folder without marking them; if they are yours, delete opgauge-case.json"
                }
                true => "only the outputs that opgauge exported",
            };
            return Err(Fault::skipped(format!("{} has {what}", set.display())));
        }
        for (k, (_, given)) in inputs.iter().enumerate() {
            let path = set.join(format!("input_{k}.pb"));
            if path.exists() && !folder::read_tensor(&path).is_ok_and(|(_, it)| it == *given) {
                return Err(Fault::error(format!(
                    "{} is not this run's input, so the outputs beside it were not judged: \
                     export and run with the same cases, --profile and --seed",
                    path.display()
                )));
            }
        }
        let outputs = found.into_iter().zip(&self.outputs).enumerate();
        outputs
            .map(|(k, (file, declared))| {
                let missing = || Fault::error(format!("{} has no output_{k}", set.display()));
                let (path, format) = file.ok_or_else(missing)?;
                format.read(&path, declared)
            })
            .collect()
    }
}

impl CaseFolder {
    fn is_exported(&self, output: &Path) -> bool {
        is_marked(output) == Some(true) || self.is_unmarked_export()
    }

    fn is_unmarked_export(&self) -> bool {
        ExportLabel::read(&self.path).is_some_and(|label| label.format == 1)
    }
}

/// An export's own `.pb` holds the reference's answer, so any other format outranks it.
fn find_output(set: &Path, index: usize) -> Option<(PathBuf, Format)> {
    let file = |(extension, format)| (set.join(format!("output_{index}.{extension}")), format);
    EXTENSIONS.into_iter().map(file).find(|(path, _)| path.exists())
}
