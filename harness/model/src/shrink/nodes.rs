//! Removes nodes. What the others read from them is then fed, at the value that it had.

use std::collections::{HashMap, HashSet};

use opgauge_onnx::proto::NodeProto;
use opgauge_results::shrink::Size;

use super::symptom::{Search, Sighting};
use crate::{Bench, Error, Operand, Piece, Subject, Walk};

/// The nodes in each of the overlapping stretches of a model that shows no failure as a whole.
const STRETCH: usize = 16;

/// Finds a failure to start from, with a note if it is not that of the whole model.
pub(super) fn start<'a>(
    subject: &Subject,
    whole: Piece,
    bench: Bench<'a>,
    progress: &'a dyn Fn(Size),
) -> Result<(Search<'a>, Option<String>), Error> {
    let path = subject.path.clone();
    let Some(seen) = Sighting::of(&whole, bench, subject.independent)? else {
        let cause = whole.evaluate(&Default::default()).err().map(|error| error.to_string());
        return Err(Error::Invalid { path, cause: cause.unwrap_or_default() });
    };
    let status = *seen.result.status;
    if status.is_deviation() {
        return Ok((Search::new(whole, seen, bench, progress), None));
    }
    // Later nodes can hide a fault, or widen the bound until it covers it.
    let (values, nodes) = (values(&whole), &whole.model.graph.node);
    for first in (0..nodes.len() - usize::from(nodes.len() == 1)).step_by(STRETCH / 2) {
        let stretch = &nodes[first..nodes.len().min(first + STRETCH)];
        let Some(piece) = cut(&whole, stretch.to_vec(), &values) else { continue };
        if let Some(seen) =
            Sighting::of(&piece, bench, false)?.filter(|it| it.result.status.is_failure())
        {
            let note = format!("the whole model gave {status}; this failure is of a part of it");
            return Ok((Search::new(piece, seen, bench, progress), Some(note)));
        }
    }
    let backend = bench.target.backend().id();
    Err(Error::NothingToShrink { path, status, backend: backend.to_owned() })
}

/// Tries without ever smaller runs of nodes, the last first, until no single node can go.
pub(super) fn reduce(search: &mut Search) -> Result<(), Error> {
    let values = values(&search.best);
    let count = |search: &Search| search.best.model.graph.node.len();
    let mut run = count(search).div_ceil(2);
    while !search.is_spent() {
        let (before, mut end) = (count(search), count(search));
        while end > 0 && !search.is_spent() {
            let (start, nodes) = (end.saturating_sub(run), &search.best.model.graph.node);
            let kept = [&nodes[..start], &nodes[end..]].concat();
            if let Some(piece) = cut(&search.best, kept, &values) {
                search.offer(piece)?;
            }
            end = start;
        }
        if run <= 1 && count(search) == before {
            break;
        }
        run = run.min(count(search)).div_ceil(2);
    }
    Ok(())
}

/// Every value that a node of the piece reads.
fn values(piece: &Piece) -> HashMap<String, Operand> {
    let (mut walk, mut values) = (Walk::new(&piece.model, &piece.inputs), HashMap::new());
    while let Some(step) = walk.step() {
        match step.outputs() {
            Ok(outputs) => walk.record(&step, outputs),
            Err(_) => walk.stand_in(&step),
        }
        values.extend(step.operands.into_iter().map(|operand| (operand.name.clone(), operand)));
    }
    values
}

/// Some of a piece's nodes as a piece. `None` if nothing would be fed, or a value is unknown.
fn cut(whole: &Piece, nodes: Vec<NodeProto>, values: &HashMap<String, Operand>) -> Option<Piece> {
    let given: Vec<_> = nodes.iter().flat_map(|node| &node.output).cloned().collect();
    let mut known: HashSet<_> = given.iter().map(String::as_str).collect();
    let read: Vec<_> = nodes.iter().flat_map(NodeProto::reads).collect();
    let outer = read.iter().filter(|&&name| known.insert(name));
    let operands = outer.map(|&name| values.get(name).cloned()).collect::<Option<Vec<_>>>()?;
    // A value between two nodes is no output, since marking it would keep them from being fused.
    let read: HashSet<_> = read.into_iter().collect();
    let outputs: Vec<_> = given.iter().filter(|name| !read.contains(name.as_str())).collect();
    let mut piece = Piece::new(&whole.model, nodes.clone(), &operands, &outputs);
    piece.declare_as_in(&whole.model.graph);
    if piece.inputs.is_empty() {
        piece.feed_first_operand();
    }
    (!piece.inputs.is_empty() && !outputs.is_empty()).then_some(piece)
}
