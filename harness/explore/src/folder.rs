//! The folder of an exploration, in which only our own files are ever replaced or removed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use opgauge_engine::{Check, OutDir, RUN_SIGNATURE, refuse_foreign, write_test_folder};
use opgauge_model::shrink::{self, Sample};
use opgauge_onnx::folder::{self, DataSet, MODEL_FILE};
use opgauge_onnx::limits::MAX_PROTOBUF_BYTES;
use opgauge_onnx::{Bytes, file, model};
use opgauge_results::explore::{ALL, CASES, EXPLORE_FILE, Exploration};
use opgauge_results::findings::{FINDINGS_FILE, Findings};
use opgauge_results::shrink::{SHRINK_FILE, Shrunk};
use opgauge_results::{JOURNAL_FILE, RESULTS_FILE};

use crate::generate::GRAPH_NAME;
use crate::{Error, Explored};

pub struct Folder(PathBuf);

/// What a folder holds, apart from its page.
pub struct Contents {
    pub record: Exploration,
    pub findings: Findings,
    /// Each case of the findings, by its id.
    pub examples: BTreeMap<String, Shrunk>,
}

impl Folder {
    /// Checks the folder, which need not exist yet. Nothing is written.
    pub fn claim(path: &Path) -> Result<Self, Error> {
        OutDir::claim(path)?;
        if [RESULTS_FILE, JOURNAL_FILE].iter().any(|name| path.join(name).exists()) {
            return Err(Error::HoldsRun { path: path.to_owned() });
        }
        for name in [EXPLORE_FILE, FINDINGS_FILE] {
            refuse_foreign(&path.join(name), RUN_SIGNATURE)?;
        }
        let this = Self(path.to_owned());
        this.earlier_cases()?;
        Ok(this)
    }

    /// Shows that the folder can be written before any time is spent, and removes the graphs that
    /// an earlier exploration kept. Gives the place for this one's.
    pub fn begin(&self) -> Result<PathBuf, Error> {
        let (cases, all) = (self.0.join(CASES), self.0.join(ALL));
        fs::create_dir_all(&cases).map_err(Error::io(&cases))?;
        for entry in fs::read_dir(&all).into_iter().flatten().flatten() {
            remove_kept(&entry.path())?;
        }
        Ok(all)
    }

    /// Writes the outcome of exploring in place of an earlier one's. `report` words a bug report.
    pub fn write(
        &self,
        explored: Explored,
        report: fn(&Shrunk) -> String,
    ) -> Result<Contents, Error> {
        let Explored { plan, record, findings, reproducers } = explored;
        self.clear()?;
        let mut examples = BTreeMap::new();
        for (name, backend, reproducer) in reproducers {
            let output_folder = shrink::claim(&self.case(&name), Path::new(""))?;
            examples.insert(
                name,
                reproducer.write(&plan.backends[backend].target, output_folder, report)?,
            );
        }
        self.close(Contents { record, findings, examples })
    }

    /// Writes what the explorations in `sources` found between them. This folder may be one of them.
    pub fn merge(&self, sources: &[PathBuf]) -> Result<Contents, Error> {
        let (mut records, mut findings) = (Vec::new(), Findings::new(Vec::new()));
        let mut cases = BTreeMap::<String, (Shrunk, Vec<(String, Bytes)>)>::new();
        for source in sources {
            let dir = if source.is_dir() { source } else { file::folder_of(source) };
            let (record, found) = (Exploration::read(dir)?, Findings::read(dir)?);
            if records.contains(&record) {
                continue;
            }
            for name in found.findings.iter().flat_map(|finding| &finding.cases) {
                let case = read_case(&dir.join(CASES), name)?;
                if cases.get(name).is_none_or(|old| case.0.after.elements < old.0.after.elements) {
                    cases.insert(name.clone(), case);
                }
            }
            records.push(record);
            findings.absorb(found);
        }
        self.clear()?;
        let mut examples = BTreeMap::new();
        for name in findings.findings.iter().flat_map(|finding| &finding.cases) {
            let Some((shrunk, files)) = cases.remove(name) else { continue };
            let dir = self.case(name);
            shrink::claim(&dir, Path::new(""))?;
            files.iter().try_for_each(|(path, bytes)| file::write(&dir.join(path), bytes))?;
            examples.insert(name.clone(), shrunk);
        }
        let record =
            records.into_iter().reduce(Exploration::merge).unwrap_or_else(|| Exploration::new(0));
        self.close(Contents { record, findings: findings.sorted(), examples })
    }

    fn case(&self, name: &str) -> PathBuf {
        self.0.join(CASES).join(name)
    }

    /// The cases of the findings that are here now. It is an error if the user has changed one.
    fn earlier_cases(&self) -> Result<Vec<opgauge_model::OutputFolder>, Error> {
        let findings = Findings::read(&self.0).into_iter().flat_map(|it| it.findings);
        let names = findings.flat_map(|it| it.cases).filter(|it| file::stays_inside(Path::new(it)));
        Ok(names
            .map(|name| shrink::claim(&self.case(&name), Path::new("")))
            .collect::<Result<_, _>>()?)
    }

    fn clear(&self) -> Result<(), Error> {
        Ok(self.earlier_cases()?.into_iter().try_for_each(opgauge_model::OutputFolder::remove)?)
    }

    fn close(&self, contents: Contents) -> Result<Contents, Error> {
        contents.findings.write(&self.0)?;
        contents.record.write(&self.0)?;
        Ok(contents)
    }
}

/// A reproducer's record, and all its files.
fn read_case(cases: &Path, name: &str) -> Result<(Shrunk, Vec<(String, Bytes)>), Error> {
    let dir = cases.join(name);
    let outside = || Error::Outside { path: dir.clone() };
    let shrunk = Shrunk::read(
        Some(&dir).filter(|_| file::stays_inside(Path::new(name))).ok_or_else(outside)?,
    )?;
    let read = |path: &str| match file::stays_inside(Path::new(path)) {
        true => Ok((path.to_owned(), file::read(&dir.join(path), MAX_PROTOBUF_BYTES)?)),
        false => Err(outside()),
    };
    let files = shrunk.files.keys().map(String::as_str).chain([SHRINK_FILE]).map(read);
    let files = files.collect::<Result<_, _>>()?;
    Ok((shrunk, files))
}

/// Writes a graph as a test folder, with the reference's outputs if it has any.
pub(crate) fn keep(dir: &Path, sample: &Sample, check: Option<&Check>) -> Result<(), Error> {
    if dir.exists() {
        return Err(opgauge_engine::Error::NotOurs { path: dir.to_owned() }.into());
    }
    let set = |(index, inputs): (usize, &Vec<_>)| {
        let expected = check.iter().flat_map(|check| &check.expected()[index]);
        let outputs = expected.map(|output| (output.name.clone(), output.to_tensor())).collect();
        DataSet { inputs: inputs.clone(), outputs }
    };
    let sets: Vec<_> =
        check.map_or(&sample.sets[..], Check::inputs).iter().enumerate().map(set).collect();
    Ok(write_test_folder(dir, &sample.model, sets)?)
}

/// Removes what [`keep`] wrote there, if it did. Anything else in the folder stays.
fn remove_kept(dir: &Path) -> Result<(), Error> {
    let path = dir.join(MODEL_FILE);
    let is_numbered =
        dir.file_name().is_some_and(|it| it.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    let model = is_numbered.then(|| model::read_without_external_data(&path).ok()).flatten();
    let Some(model) = model.filter(|model| model.graph.name == GRAPH_NAME) else { return Ok(()) };
    for set in (0..).map(|index| folder::data_set_path(dir, index)).take_while(|it| it.is_dir()) {
        for (role, count) in
            [("input", model.graph.input.len()), ("output", model.graph.output.len())]
        {
            (0..count).for_each(|k| drop(fs::remove_file(set.join(format!("{role}_{k}.pb")))));
        }
        drop(fs::remove_dir(set));
    }
    fs::remove_file(&path).map_err(Error::io(&path))?;
    drop(fs::remove_dir(dir));
    Ok(())
}
