//! `model layers`: each node's error by itself, and the error that has built up by then.
//!
//! Only the first is judged. A node is never blamed for what it inherits or amplifies.

mod batch;
pub(crate) mod deviation;
mod masks;
mod on_backend;
mod rounded;
mod survey;

use std::path::Path;

use opgauge_engine::{RUN_SIGNATURE, refuse_foreign};
use opgauge_results::layers::{LAYERS_FILE, Layer, Layers};
use opgauge_results::{FORMAT, Host, Verdict};

use crate::{Error, Gap, Step, Subject};
pub use on_backend::on_backend;
pub use rounded::rounded;

/// Fails if `dir` holds someone else's files under the names that `model layers` writes.
pub fn claim(dir: &Path) -> Result<(), Error> {
    refuse_foreign(&dir.join(LAYERS_FILE), RUN_SIGNATURE)?;
    Ok(refuse_foreign(&dir.join("layers.html"), &["content=\"opgauge\""])?)
}

/// The part of the record that is the same with and without a backend.
fn record(subject: &Subject, nodes: Vec<Layer>) -> Layers {
    let culprit = nodes.iter().find(|node| node.status.is_failure());
    Layers {
        format: FORMAT,
        tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        host: Some(Host::detect()),
        model: subject.path.display().to_string(),
        backend: None,
        rounded_to: None,
        first_culprit: culprit.map(|node| node.name.clone()),
        outputs: None,
        unchanged: None,
        notes: subject.notes.clone(),
        folded: subject.model.graph.node.len() - nodes.len(),
        nodes,
    }
}

/// A node's row, with no error measured yet.
fn layer(step: &Step, status: Verdict, message: Option<String>) -> Layer {
    let (name, op) = (step.node.label().to_owned(), step.node.operator().into_owned());
    Layer { index: step.index, name, op, status, message, isolated: None, accumulated: None }
}

/// The row of a node that the reference cannot compute.
fn skipped(step: &Step, gap: &Gap) -> Layer {
    layer(step, Verdict::SKIPPED, Some(format!("{gap}; later nodes are fed a stand-in")))
}
