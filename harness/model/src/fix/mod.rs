//! `model fix`: a copy of the model with its blockers replaced, checked against the original.

mod half;
mod masks;
mod mend;
pub(crate) mod opset;
mod plan;
mod rescale;
mod respell;
mod rewrite;
mod roots;
mod rounds;
mod search;
mod selections;
mod specialise;

use std::fs;
use std::path::{Path, PathBuf};

use opgauge_onnx::folder::MODEL_FILE;
use opgauge_onnx::model;
use opgauge_results::audit::{Audit, AuditedNode, Blocker, FIX_FILE, Fix, Repair};
use opgauge_results::check::ModelCheck;
use opgauge_results::{FORMAT, Status};

use crate::error::was_stopped;
use crate::inputs::fresh;
use crate::output_folder::OutputFolder;
use crate::{Error, Lab, Subject, audit, check};
pub(crate) use mend::{Mender, Mending};
use rounds::{State, Work, standing};

const WEIGHTS_FILE: &str = "model.onnx.data";
/// The folder for what the toolchain made of the fixed model.
pub const CONVERTED: &str = "converted";

/// What the user asks for, beyond the subject's sizes and frozen inputs.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub opset: Option<i64>,
    pub as_f16: bool,
    /// Also use the rewrites that are wrong for some inputs.
    pub allows_limits: bool,
    pub min_cosine: Option<f64>,
}

/// Fails if writing to `dir` would replace the original, or anything that an earlier fix did not write.
pub fn claim(subject: &Subject, dir: &Path) -> Result<OutputFolder, Error> {
    OutputFolder::claim(dir, FIX_FILE, &[MODEL_FILE, WEIGHTS_FILE], &subject.path)
}

/// Writes the record, and the fixed model unless that is no better than the original.
pub fn fix(
    subject: &Subject,
    lab: Lab,
    request: Request,
    mut output_folder: OutputFolder,
) -> Result<Fix, Error> {
    // A repair must also hold on inputs that the user did not choose.
    let mut subject = subject.clone();
    if subject.samples.len() == subject.required {
        let other = fresh(&subject.model.graph, &subject.samples[0]);
        let other = other
            .into_iter()
            .zip(&subject.samples[0])
            .map(|(new, old)| if subject.frozen.contains(old) { old.clone() } else { new });
        subject
            .samples
            .extend(Some(other.collect()).filter(|other| !subject.samples.contains(other)));
    }
    let path = output_folder.dir().join(MODEL_FILE);
    let mut work = Work {
        subject: &subject,
        lab,
        request,
        before: check::stopped(&subject, Some(lab)),
        best: None,
        is_asked: false,
    };
    let stopped = was_stopped(work.run())?;
    let Work { before, best, is_asked, .. } = work;
    let State { model, record, kept, changes, repairs, difference, diagnosis, mendings } =
        best.unwrap_or_else(|| State::new(subject.model.clone(), before.clone(), None));
    let is_right = |check: &ModelCheck| check.finding.status == Status::Pass;
    let outcome = match (is_right(&before), is_right(&record)) {
        (true, true) if repairs.is_empty() => Repair::NothingToRepair,
        (_, true) => Repair::Repaired,
        _ if repairs.is_empty() && standing(&record) >= standing(&before) => Repair::NotRepaired,
        _ => Repair::PartlyRepaired,
    };
    let record = ModelCheck { model: path.display().to_string(), ..record };
    let resized =
        model.graph.input.iter().filter(|input| !subject.model.graph.input.contains(input));
    let sizes = |input: &opgauge_onnx::proto::ValueInfoProto| {
        Some((
            input.name.clone(),
            input.dims()?.iter().map(|dim| dim.size()).collect::<Option<_>>()?,
        ))
    };
    let mut fix = Fix {
        format: FORMAT,
        tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        files: Default::default(),
        original: subject.path.display().to_string(),
        outcome,
        before,
        changes,
        fixed_sizes: resized.filter_map(sizes).collect(),
        difference: difference.deviation,
        difference_top1: difference.top1,
        replaced: repairs.iter().flat_map(by_node).collect(),
        repairs,
        after: Audit { stopped, ..audit::record(&subject, &model, record, &diagnosis, &mendings) },
    };
    let converted =
        kept.as_ref().map(|dir| files_under(dir.path())).transpose()?.unwrap_or_default();
    let is_written = outcome != Repair::NotRepaired || is_asked;
    let names = converted.iter().map(|file| Path::new(CONVERTED).join(file).display().to_string());
    names.filter(|_| is_written).try_for_each(|name| output_folder.extend(&name))?;
    output_folder.clear()?;
    if is_written {
        model::write(&path, &model)?;
        for (file, kept) in converted.iter().zip(kept.iter().cycle()) {
            let (from, to) =
                (kept.path().join(file), output_folder.dir().join(CONVERTED).join(file));
            opgauge_onnx::file::write_with(&to, |out| {
                std::io::copy(&mut fs::File::open(from)?, out).map(drop)
            })?;
        }
    }
    fix.files = output_folder.digests()?;
    output_folder.close(&fix)?;
    Ok(fix)
}

fn by_node(repair: &Blocker) -> impl Iterator<Item = AuditedNode> {
    repair.nodes.iter().map(|name| AuditedNode {
        name: name.clone(),
        op: repair.ops.join("+"),
        within: None,
        finding: repair.finding.clone(),
        instead: repair.instead.clone(),
        rejected: repair.rejected.clone(),
    })
}

/// The files in a folder and in those below it, relative to it.
fn files_under(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = walkdir::WalkDir::new(dir).into_iter().collect::<Result<Vec<_>, _>>();
    let entries = entries.map_err(|error| Error::io(dir)(error.into()))?;
    let files = entries.iter().filter(|entry| entry.file_type().is_file());
    Ok(files.filter_map(|entry| Some(entry.path().strip_prefix(dir).ok()?.to_owned())).collect())
}
