//! Writes a case as a folder in the ONNX test layout, with the reference's outputs.

use std::fs;
use std::path::{Path, PathBuf};

use opgauge_cases::Case;
use opgauge_onnx::proto::ModelProto;
use opgauge_onnx::{FileError, file, folder};
use opgauge_runners::{ExportLabel, write_exported_output};

use crate::check::describe::digest;
use crate::{CaseError, Check, Error, Expect, Obstacle, Profile};

/// What became of one case.
#[derive(Debug, PartialEq, Eq)]
pub enum Exported {
    Written,
    /// Not written, because of this limit of ours.
    Skipped(String),
}

/// Writes `out/ID`. The inputs are those that a run under `profile` would use.
pub fn export(case: &Case, profile: &Profile, out: &Path) -> Result<Exported, Error> {
    let dir = case_folder(out, case.id())?;
    let check = match Check::new(case, profile, Expect::Reference) {
        Ok(check) => check,
        Err(Obstacle::Limit(reason)) => return Ok(Exported::Skipped(reason)),
        Err(Obstacle::Case(error)) => return Err(error.into()),
    };
    let digest = digest(&case.build().map_err(|error| CaseError::from(Box::new(error)))?);

    clear(&dir)?;
    let label = ExportLabel { format: ExportLabel::FORMAT, case: case.id().to_owned(), digest };
    file::write_with(&dir.join(ExportLabel::FILE), |out| Ok(serde_json::to_writer(out, &label)?))?;
    let sets = check.inputs().iter().cloned().zip(check.expected()).map(|(inputs, expected)| {
        let outputs = expected.iter().map(|it| (it.name.clone(), it.to_tensor()));
        folder::DataSet { inputs, outputs: outputs.collect() }
    });
    write_test_folder(&dir, check.model(), sets.collect())?;
    Ok(Exported::Written)
}

/// Writes a test folder whose outputs are the reference's, marked so that `files` never takes them
/// for a backend's answers.
pub fn write_test_folder(
    dir: &Path,
    model: &ModelProto,
    mut sets: Vec<folder::DataSet>,
) -> Result<(), FileError> {
    // `files` reads no container, so the outputs of such a model need no mark.
    if model.graph.output.iter().all(|output| output.container().is_none()) {
        for (index, set) in sets.iter_mut().enumerate() {
            for (k, (name, tensor)) in set.outputs.drain(..).enumerate() {
                let path = folder::data_set_path(dir, index).join(format!("output_{k}.pb"));
                write_exported_output(&path, &name, &tensor)?;
            }
        }
    }
    folder::write(dir, model, &sets)
}

fn case_folder(out: &Path, id: &str) -> Result<PathBuf, CaseError> {
    if file::stays_inside(Path::new(id)) {
        return Ok(out.join(id));
    }
    let cause = "its id would lead outside the output folder".to_owned();
    Err(CaseError::Malformed { case: id.to_owned(), cause })
}

/// Removes the files of an earlier export, so that none is left over from a case with more inputs.
/// A test folder that we did not write is refused.
fn clear(dir: &Path) -> Result<(), Error> {
    let sets = (0..).map(|index| folder::data_set_path(dir, index));
    let files = sets.take_while(|set| set.exists()).flat_map(|set| {
        ["input", "output"].into_iter().flat_map(move |role| {
            let set = set.clone();
            (0..).map(move |k| set.join(format!("{role}_{k}.pb"))).take_while(|path| path.exists())
        })
    });
    let model = Some(dir.join(folder::MODEL_FILE)).filter(|model| model.exists());
    let files: Vec<_> = model.into_iter().chain(files).collect();
    if let Some(path) = files.first().filter(|_| !dir.join(ExportLabel::FILE).is_file()) {
        return Err(Error::NotOurs { path: path.clone() });
    }
    for path in &files {
        fs::remove_file(path).map_err(Error::io(path))?;
        // This fails, as it should, while the folder holds anything else.
        let _ = fs::remove_dir(file::folder_of(path));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_cannot_lead_outside_the_output_folder() {
        let out = Path::new("out");
        assert_eq!(case_folder(out, "Sin/11/f32/a..b").unwrap(), out.join("Sin/11/f32/a..b"));
        for id in ["..", "Sin/../../x", "/etc/x", "."] {
            assert!(case_folder(out, id).is_err(), "{id}");
        }
    }
}
