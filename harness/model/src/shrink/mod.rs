//! `shrink`: the fewest nodes and elements that fail as a case or a model does.

mod disguise;
mod elements;
mod nodes;
mod script;
mod symptom;

use std::path::Path;

use opgauge_engine::log_tail;
use opgauge_onnx::file;
use opgauge_onnx::folder::{self, MODEL_FILE};
use opgauge_onnx::proto::Message;
use opgauge_results::audit::Finding;
use opgauge_results::shrink::{REPORT_FILE, SCRIPT_FILE, SHRINK_FILE, Shrunk, Size};
use opgauge_results::{FORMAT, Host, Input, Node};

use crate::inline::inlined;
use crate::ledger::Ledger;
use crate::{Bench, Error, Piece, Subject};
use symptom::{Search, Sighting};

/// Fails if writing to `dir` would replace the original, or anything that `shrink` did not write.
pub fn claim(subject: &Subject, dir: &Path) -> Result<Ledger, Error> {
    Ledger::claim(dir, SHRINK_FILE, &[MODEL_FILE, SCRIPT_FILE, REPORT_FILE], &subject.path)
}

/// Writes the reproducer, with the bug report that `report` words. `progress` is told the size of
/// each smaller model that still fails.
pub fn shrink(
    subject: &Subject,
    bench: Bench,
    mut ledger: Ledger,
    progress: &dyn Fn(Size),
    report: impl FnOnce(&Shrunk) -> String,
) -> Result<Shrunk, Error> {
    let original = Piece { model: subject.with_fixed_inputs(), inputs: subject.inputs.clone() };
    let before = size(&original);
    let (mut search, note) = nodes::start(subject, original, bench, progress)?;
    if !search.best.model.functions.is_empty() {
        search.offer(Piece { model: inlined(&search.best.model), ..search.best.clone() })?;
    }
    // Smaller tensors can free a node, and the reverse.
    loop {
        let known = size(&search.best);
        nodes::reduce(&mut search)?;
        elements::reduce(&mut search)?;
        if size(&search.best) == known {
            break;
        }
    }
    let remains = disguise::disguise(&mut search)?;

    let Search { best, seen: Sighting { result, task, log, .. }, attempts, .. } = search;
    let piece = &task.as_ref().map_or(best, Piece::of_check);
    let expected = task.iter().flat_map(|task| &task.expected()[0]);
    let outputs = expected.map(|output| (output.name.clone(), output.to_tensor())).collect();
    let set = folder::DataSet { inputs: piece.inputs.clone(), outputs };
    for (role, count) in [("input", set.inputs.len()), ("output", set.outputs.len())] {
        (0..count).try_for_each(|k| ledger.extend(&format!("test_data_set_0/{role}_{k}.pb")))?;
    }
    let script = script::write(piece, task.as_ref(), bench.target.backend());
    let input = |(name, tensor): &(String, opgauge_onnx::Tensor)| Input {
        name: name.clone(),
        dtype: tensor.dtype(),
        shape: tensor.shape().to_vec(),
    };
    let mut shrunk = Shrunk {
        format: FORMAT,
        tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        files: Default::default(),
        host: Some(Host::detect()),
        backend: bench.target.record(),
        worst: result.worst.iter().take(result.missed as usize).cloned().collect(),
        finding: Finding::from(result),
        log: log_tail(&log),
        opset: piece.model.opset().unwrap_or(0),
        inputs: piece.inputs.iter().map(input).collect(),
        nodes: piece
            .model
            .graph
            .node
            .iter()
            .map(opgauge_engine::describe_node)
            .collect::<Vec<Node>>(),
        before,
        after: size(piece),
        attempts,
        remains,
        notes: note.into_iter().chain(script.as_ref().err().cloned()).collect(),
        has_script: script.is_ok(),
    };
    ledger.clear()?;
    folder::write(ledger.dir(), &piece.model, &[set])?;
    script.iter().try_for_each(|script| file::write(&ledger.dir().join(SCRIPT_FILE), script))?;
    file::write(&ledger.dir().join(REPORT_FILE), report(&shrunk))?;
    shrunk.files = ledger.digests()?;
    ledger.close(&shrunk)?;
    Ok(shrunk)
}

fn size(piece: &Piece) -> Size {
    let elements = piece.operands().iter().map(|operand| operand.tensor.len()).sum();
    Size { nodes: piece.model.graph.node.len(), elements, bytes: piece.model.encoded_len() }
}
