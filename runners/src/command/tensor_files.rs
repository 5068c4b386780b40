//! How a program takes and gives tensors: file format, path, layout and narrowed types.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use opgauge_onnx::{DType, Tensor};
use serde::Deserialize;
use wildmatch::WildMatch;

use super::template::{Template, Values};
use crate::tensor_format::Format;
use crate::{Fault, Value};

const TO_NHWC: [usize; 4] = [0, 2, 3, 1];
const TO_NCHW: [usize; 4] = [0, 3, 1, 2];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TensorFiles {
    format: Format,
    pub(super) path: Option<Template>,
    /// Where else to look for an output, in order.
    pub(super) other_paths: Vec<Template>,
    layout: Layout,
    /// The type in the file, for each declared type that the toolchain replaces.
    types: BTreeMap<DType, DType>,
}

/// The order of the axes of 4-D tensors in the file.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Layout {
    #[default]
    #[serde(alias = "NCHW")]
    Nchw,
    #[serde(alias = "NHWC")]
    Nhwc,
}

impl TensorFiles {
    /// The tensor as it is in the file.
    pub(super) fn stored(&self, value: &Value) -> Value {
        let shape = value.shape.as_ref().map(|shape| match self.transposes(shape) {
            true => TO_NHWC.iter().map(|&axis| shape[axis]).collect(),
            false => shape.clone(),
        });
        Value { dtype: value.dtype.map(|dtype| self.stored_type(dtype)), shape, ..value.clone() }
    }

    /// The file's path within the job's folder. `stem` names it if the description does not.
    pub(super) fn path(&self, stem: &str, values: &Values) -> Result<String, Fault> {
        let default = || format!("{stem}.{}", self.format.extension());
        let path = self.path.as_ref().map_or_else(default, |path| path.text(values));
        check_inside(&path).map_err(Fault::unavailable)?;
        Ok(path)
    }

    pub(super) fn other_paths(&self, values: &Values) -> Result<Vec<PathBuf>, Fault> {
        let paths = self.other_paths.iter().map(|path| path.text(values));
        let checked = paths.map(|path| check_inside(&path).map(|()| path.into()));
        checked.collect::<Result<_, _>>().map_err(Fault::unavailable)
    }

    pub(super) fn write(&self, path: &Path, name: &str, tensor: &Tensor) -> Result<(), Fault> {
        let mut tensor = tensor.convert(self.stored_type(tensor.dtype()));
        if self.transposes(tensor.shape()) {
            tensor = tensor.transpose(&TO_NHWC).map_err(Fault::skipped)?;
        }
        self.format.write(path, name, &tensor)
    }

    pub(super) fn read(&self, path: &Path, declared: &Value) -> Result<Tensor, Fault> {
        let stored = self.stored(declared);
        let mut tensor = self.format.read(path, &stored)?;
        if self.transposes(tensor.shape()) {
            tensor = tensor.transpose(&TO_NCHW).map_err(Fault::skipped)?;
        }
        Ok(match declared.dtype {
            Some(dtype) if Some(tensor.dtype()) == stored.dtype => tensor.convert(dtype),
            _ => tensor,
        })
    }

    /// Says so if this tensor's type is replaced.
    pub(super) fn narrowing(&self, value: &Value) -> Option<String> {
        let declared = value.dtype?;
        let stored = self.stored_type(declared);
        (stored != declared).then(|| format!("{declared} is passed as {stored}"))
    }

    fn stored_type(&self, declared: DType) -> DType {
        self.types.get(&declared).copied().unwrap_or(declared)
    }

    fn transposes(&self, shape: &[usize]) -> bool {
        self.layout == Layout::Nhwc && shape.len() == 4
    }
}

pub(super) fn check_inside(path: &str) -> Result<(), String> {
    match opgauge_onnx::file::stays_inside(Path::new(path)) {
        true => Ok(()),
        false => Err(format!("the path `{path}` is outside the job's folder")),
    }
}

/// A name as part of a file's name.
pub(super) fn file_safe(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// The files that `path` names. Its last part may hold `*`, and there any punctuation matches any
/// other, as each vendor has its own way of making a tensor's name safe.
pub(super) fn matching(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let pattern =
        WildMatch::new(&name(path).split('*').map(file_safe).collect::<Vec<_>>().join("*"));
    let entries = path.parent().and_then(|folder| fs::read_dir(folder).ok());
    let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| pattern.matches(&file_safe(&name(path)))).collect()
}
