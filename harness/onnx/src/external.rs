//! Tensor data that a model keeps in files beside it.

use std::fs;
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::error::malformed;
use crate::proto::{ModelProto, StringStringEntryProto, TensorProto};
use crate::{Error, FileError, file};

/// Smaller tensors stay in the model, where converters look for shapes and axes.
const SMALLEST_MOVED: usize = 1024;
/// Runtimes map a tensor into memory only from the start of a page.
const ALIGNMENT: usize = 4096;

/// Moves every external tensor's data into `raw_data`.
pub(crate) fn load(model: &mut ModelProto, model_path: &Path) -> Result<(), Error> {
    for tensor in model.tensors_mut().into_iter().filter(|tensor| tensor.is_external()) {
        let data =
            read(tensor, model_path).map_err(|e| e.within(&format!("tensor `{}`", tensor.name)))?;
        tensor.raw_data = Some(data);
        tensor.data_location = 0;
        tensor.external_data.clear();
    }
    Ok(())
}

fn read(tensor: &TensorProto, model_path: &Path) -> Result<Bytes, Error> {
    let entry =
        |key| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
    let number = |key| {
        let parse = |text: &String| {
            text.parse::<u64>().map_err(|_| malformed!("its {key} `{text}` is not a number"))
        };
        entry(key).map(parse).transpose()
    };
    let location =
        entry("location").ok_or_else(|| malformed!("its external data has no location"))?;
    let in_weights = |error: Error| error.within(&format!("weights file `{location}`"));
    let (mut file, size) =
        locate(location, model_path).and_then(|path| file::open(&path)).map_err(in_weights)?;
    let offset = number("offset")?.unwrap_or(0);
    // Without a length, or with the 0 that some writers put for none, the dimensions give it.
    let length = number("length")?.filter(|&length| length > 0).or_else(|| tensor.packed_len());
    let length = length.unwrap_or(size.saturating_sub(offset));
    if offset.checked_add(length).is_none_or(|end| end > size) {
        return Err(in_weights(malformed!(
            "it is truncated: it has {size} bytes, and {length} are needed from offset {offset}"
        )));
    }
    file.seek(SeekFrom::Start(offset))?;
    file::read_exactly(file, length).map_err(in_weights)
}

/// Resolves a location, which must not lead out of the model's folder. Where the model is itself a
/// link, as in the Hugging Face cache, the folder that it points into counts too.
fn locate(location: &str, model_path: &Path) -> Result<PathBuf, Error> {
    let outside = || malformed!("it lies outside the model's folder");
    if !file::stays_inside(Path::new(location)) {
        return Err(outside());
    }
    let folder = file::folder_of(model_path);
    let target = fs::canonicalize(folder.join(location))?;
    let inside = target.starts_with(fs::canonicalize(folder)?)
        || target.parent() == fs::canonicalize(model_path)?.parent();
    if inside { Ok(target) } else { Err(outside()) }
}

/// Moves the large tensors' data out to `data_path`, which must be beside the model.
pub(crate) fn store(model: &mut ModelProto, data_path: &Path) -> Result<(), FileError> {
    let location = data_path.file_name().unwrap_or_default().to_string_lossy();
    file::write_with(data_path, |out| {
        let mut written: usize = 0;
        for tensor in model.tensors_mut() {
            let Some(data) = tensor.raw_data.take_if(|data| data.len() >= SMALLEST_MOVED) else {
                continue;
            };
            let offset = written.next_multiple_of(ALIGNMENT);
            out.write_all(&[0; ALIGNMENT][..offset - written])?;
            out.write_all(&data)?;
            written = offset + data.len();
            let entries = [
                ("location", location.to_string()),
                ("offset", offset.to_string()),
                ("length", data.len().to_string()),
            ];
            tensor.external_data = entries
                .map(|(key, value)| StringStringEntryProto { key: key.into(), value })
                .into();
            tensor.data_location = 1;
        }
        Ok(())
    })
}
