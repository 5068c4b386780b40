//! The fewest nodes and elements that fail as a case or a model does, for `shrink` and `explore`.

mod anonymiser;
mod elements;
mod nodes;
mod plainer;
mod sample;
mod script;
mod search;
mod start;
mod symptom;

use std::path::Path;

use opgauge_engine::{Target, describe_node, log_tail};
use opgauge_onnx::folder::{self, MODEL_FILE};
use opgauge_onnx::{Tensor, file};
use opgauge_results::audit::Finding;
use opgauge_results::shrink::{REPORT_FILE, SCRIPT_FILE, SHRINK_FILE, Shrunk, Size};
use opgauge_results::{FORMAT, Host, Input};

use crate::output_folder::OutputFolder;
use crate::{Error, Lab, Subject};
pub use plainer::{BYSTANDER, Condition};
pub use sample::Sample;
pub use search::{Limit, Search, Seen};
pub use start::{Start, start};

/// How many attempts a user's own model gets.
const MOST_ATTEMPTS: usize = 1500;
/// A culprit's error may get this many times smaller.
const LEAST_PART: f64 = 16.0;

/// Fails if writing to `dir` would replace the `original`, or anything that is no reproducer's.
pub fn claim(dir: &Path, original: &Path) -> Result<OutputFolder, Error> {
    OutputFolder::claim(dir, SHRINK_FILE, &[MODEL_FILE, SCRIPT_FILE, REPORT_FILE], original)
}

/// Shrinks the failure that `start` found, and disguises what is left. Once the lab's watch says stop, it
/// settles for the best so far. Unless it `keeps_weights`, it fails rather than give away the user's.
pub fn shrink(
    subject: &Subject,
    start: Start,
    lab: Lab,
    keeps_weights: bool,
) -> Result<Reproducer, Error> {
    let (path, backend) = (subject.path.clone(), lab.bench.target.backend().id().to_owned());
    let Some((sample, seen)) = start.failure else {
        return Err(match start.status.is_deviation() {
            true => Error::Invalid {
                path,
                cause:
                    "no part of it shows the failure by itself. `opgauge model layers` says more"
                        .into(),
            },
            false => Error::NothingToShrink { path, status: start.status, backend },
        });
    };
    let (stop, progress) = (
        || lab.watch.is_stopped(),
        |size: Size| {
            (lab.watch.say)(&format!(
                "{} nodes and {} elements still fail",
                size.nodes, size.elements
            ))
        },
    );
    let keeps_the_culprit = |sample: &Sample, seen: &Seen| {
        start.ops.iter().all(|op| sample.nodes().iter().any(|node| node.op_type == *op))
            && (start.error == 0.0 || seen.error() * LEAST_PART >= start.error)
    };
    let mut search =
        Search::new(sample, seen, lab.bench, Limit { attempts: MOST_ATTEMPTS, stop: &stop });
    (search.progress, search.counts, search.before) = (&progress, &keeps_the_culprit, start.before);
    search.reduce_nodes()?;
    let mut anonymiser = anonymiser::Anonymiser::new(start.check.is_some());
    // Weights are replaced before they are cut, or the search may end where only the real ones fail.
    anonymiser.redraw_weights(&mut search)?;
    // Smaller tensors can free a node, and the reverse.
    search.repeat(|search| {
        search.reduce_nodes()?;
        search.reduce_elements()
    })?;
    let early =
        search.is_spent().then(|| "the search was cut short, so this may shrink further".into());
    let (remains, weights) = anonymiser.finish(&mut search)?;
    if !(weights.is_empty() || keeps_weights) {
        return Err(Error::NeedsWeights { path, weights: weights.join(", ") });
    }
    Ok(Reproducer { remains, notes: early.into_iter().collect(), ..search.reproducer() })
}

/// What a search ended with.
#[derive(Clone)]
pub struct Reproducer {
    pub sample: Sample,
    pub seen: Seen,
    before: Size,
    attempts: usize,
    remains: Vec<String>,
    notes: Vec<String>,
}

impl Search<'_> {
    /// The best so far.
    pub fn reproducer(&self) -> Reproducer {
        let Self { best, seen, before, attempts, .. } = self;
        Reproducer {
            sample: seen.check.as_ref().map_or_else(|| best.clone(), Sample::of_check),
            seen: seen.clone(),
            before: *before,
            attempts: *attempts,
            remains: Vec::new(),
            notes: Vec::new(),
        }
    }
}

impl Reproducer {
    /// Writes the test folder and its script, with the bug report that `report` words.
    pub fn write(
        &self,
        target: &Target,
        mut output_folder: OutputFolder,
        report: impl FnOnce(&Shrunk) -> String,
    ) -> Result<Shrunk, Error> {
        let Self { sample, seen: Seen { result, check, outcome, .. }, .. } = self;
        let mut sets = Vec::new();
        for (index, inputs) in sample.sets.iter().enumerate() {
            let expected = check.iter().flat_map(|check| &check.expected()[index]);
            let outputs =
                expected.map(|output| (output.name.clone(), output.to_tensor())).collect();
            let set = folder::DataSet { inputs: inputs.clone(), outputs };
            for (role, count) in [("input", set.inputs.len()), ("output", set.outputs.len())] {
                let name = |k| format!("test_data_set_{index}/{role}_{k}.pb");
                (0..count).try_for_each(|k| output_folder.extend(&name(k)))?;
            }
            sets.push(set);
        }
        let script = match sets.len() {
            1 => script::write(&sample.piece(), check.as_ref(), target.backend()),
            _ => Err("there is no script, since the failure needs several data sets".to_owned()),
        };
        let input = |(name, tensor): &(String, Tensor)| Input {
            name: name.clone(),
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
        };
        let mut shrunk = Shrunk {
            format: FORMAT,
            tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            files: Default::default(),
            host: Some(Host::detect()),
            backend: target.record(),
            worst: result.worst.iter().take(result.missed as usize).cloned().collect(),
            finding: Finding::from(result.clone()),
            log: log_tail(&outcome.log),
            opset: sample.model.opset().unwrap_or(0),
            inputs: sample.sets[0].iter().map(input).collect(),
            nodes: sample.model.graph.node.iter().map(describe_node).collect(),
            before: self.before,
            after: sample.size(),
            attempts: self.attempts,
            remains: self.remains.clone(),
            notes: self.notes.iter().chain(script.as_ref().err()).cloned().collect(),
            has_script: script.is_ok(),
        };
        output_folder.clear()?;
        opgauge_engine::write_test_folder(output_folder.dir(), &sample.model, sets)?;
        script
            .iter()
            .try_for_each(|script| file::write(&output_folder.dir().join(SCRIPT_FILE), script))?;
        file::write(&output_folder.dir().join(REPORT_FILE), report(&shrunk))?;
        shrunk.files = output_folder.digests()?;
        output_folder.close(&shrunk)?;
        Ok(shrunk)
    }
}
