//! Reads inputs from .npy, .npz and .pb files, and finds the input that each array is for.

use std::fs;
use std::path::{Path, PathBuf};

use opgauge_onnx::proto::ValueInfoProto;
use opgauge_onnx::{Tensor, did_you_mean, folder, npy};
use opgauge_runners::Inputs;

use crate::Error;

const EXTENSIONS: [&str; 3] = ["npy", "npz", "pb"];

/// The samples that the files hold: at least one, which may lack inputs. Each path is a file, a folder
/// of files, or `NAME=FILE`. Arrays for one input make one sample each, in order, and an input that has
/// only one array has it in all.
pub(super) fn read(paths: &[PathBuf], declared: &[&ValueInfoProto]) -> Result<Vec<Inputs>, Error> {
    let mut given = Inputs::new();
    paths.iter().try_for_each(|path| read_one(path, declared, &mut given))?;
    let of = |input: &&ValueInfoProto| given.iter().filter(|it| it.0 == input.name).collect();
    let columns: Vec<Vec<_>> =
        declared.iter().map(of).filter(|it: &Vec<_>| !it.is_empty()).collect();
    let count = columns.iter().map(Vec::len).max().unwrap_or(1);
    if let Some(short) = columns.iter().find(|column| ![1, count].contains(&column.len())) {
        let (name, arrays) = (&short[0].0, short.len());
        let cause = format!("input `{name}` is given {arrays} times, and another {count} times");
        return Err(Error::Input { path: paths[0].clone(), cause });
    }
    let sample = |k: usize| columns.iter().map(|it| it[k % it.len()].clone()).collect();
    Ok((0..count).map(sample).collect())
}

fn read_one(path: &Path, declared: &[&ValueInfoProto], given: &mut Inputs) -> Result<(), Error> {
    let named = path.to_str().and_then(|text| text.split_once('=')).filter(|_| !path.exists());
    let (chosen, path) = named.map_or((None, path), |(name, file)| (Some(name), Path::new(file)));
    let sets = (0..).map(|k| folder::data_set_path(path, k)).take_while(|set| set.is_dir());
    let mut files = sets.map(|set| files_in(&set)).collect::<Result<Vec<_>, _>>()?.concat();
    if files.is_empty() {
        files = if path.is_dir() { files_in(path)? } else { vec![path.to_owned()] };
    }
    for file in &files {
        let fault = |cause: String| Error::Input { path: file.clone(), cause };
        let arrays = arrays_in(file)?;
        let is_only = arrays.len() == 1 && chosen.is_none() && declared.len() == 1;
        for (own, tensor) in arrays {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            let labels = chosen.map_or_else(|| vec![own.as_str(), &stem], |name| vec![name]);
            let only = declared.first().filter(|_| is_only);
            let input = labels.iter().find_map(|label| find(label, declared)).or(only.copied());
            let input = input.ok_or_else(|| fault(no_such_input(&labels, declared)))?;
            input.admit(&tensor).map_err(|error| fault(error.to_string()))?;
            given.push((input.name.clone(), tensor));
        }
    }
    Ok(())
}

fn files_in(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let fault = |cause: String| Error::Input { path: path.to_owned(), cause };
    let entries = fs::read_dir(path).map_err(|error| fault(error.to_string()))?;
    let is_input = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        EXTENSIONS.contains(&extension(file).as_str())
            && !name.starts_with("output_")
            && !name.starts_with('.')
    };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_input).collect();
    files.sort();
    if files.is_empty() {
        return Err(fault("the folder holds no .npy, .npz or .pb file of inputs".into()));
    }
    Ok(files)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Each array, with the name stored with it, which may be empty.
pub(super) fn arrays_in(path: &Path) -> Result<Vec<(String, Tensor)>, Error> {
    Ok(match extension(path).as_str() {
        "npy" => vec![(String::new(), npy::read(path)?)],
        "npz" => npy::read_archive(path)?,
        "pb" => vec![folder::read_tensor(path)?],
        _ => {
            let cause = fs::metadata(path).map_or_else(
                |error| error.to_string(),
                |_| "inputs must be .npy, .npz or .pb files, or a folder of them".into(),
            );
            return Err(Error::Input { path: path.to_owned(), cause });
        }
    })
}

/// By name, or by position for the `input_K` of test folders and NumPy's `arr_K`.
fn find<'a>(label: &str, declared: &[&'a ValueInfoProto]) -> Option<&'a ValueInfoProto> {
    let by_position = || {
        let position = label.strip_prefix("input_").or(label.strip_prefix("arr_"))?;
        declared.get(position.parse::<usize>().ok()?)
    };
    declared.iter().find(|input| input.name == label).or_else(by_position).copied()
}

fn no_such_input(labels: &[&str], declared: &[&ValueInfoProto]) -> String {
    let label = labels.iter().find(|label| !label.is_empty()).unwrap_or(&"");
    let names: Vec<_> = declared.iter().map(|input| input.name.as_str()).collect();
    format!(
        "`{label}` is not among the model's inputs ({}), which --inputs NAME=FILE chooses from{}",
        names.join(", "),
        did_you_mean(label, names.iter().copied())
    )
}
