//! Removes nodes. What the others read from them is then fed, at the value that it had.

use std::collections::HashSet;
use std::ops::Range;

use opgauge_onnx::proto::{NodeProto, TensorProto, ValueInfoProto};

use super::search::Reply;
use super::{Sample, Search};
use crate::{Dependence, Error};

/// With more nodes than this, trying each one's removal in a second way would take too long.
const MOST_BYPASSED: usize = 32;

/// Tries without ever smaller runs of nodes, the last first, down to single nodes.
pub(super) fn reduce(search: &mut Search) -> Result<(), Error> {
    let count = |search: &Search| search.best.model.graph.node.len();
    if let Some(alone) = suspect(search).and_then(|only| cut(&search.best, |at| at == only)) {
        search.offer(alone)?;
    }
    let mut run = count(search);
    while run > 1 {
        run = run.min(count(search)).div_ceil(2);
        let mut end = count(search);
        while end > 0 && !search.is_spent() {
            let gone: Range<_> = end.saturating_sub(run)..end;
            if let Some(smaller) = cut(&search.best, |at| !gone.contains(&at)) {
                search.offer(smaller)?;
            }
            end = gone.start;
        }
    }
    // Without the reference, nothing says whether the readers can take the operand instead.
    let is_worthwhile = count(search) <= MOST_BYPASSED && search.seen.check.is_some();
    for at in (0..count(search)).rev().filter(|_| is_worthwhile) {
        if let Some(shorter) = bypassed(&search.best, at)
            && search.offer(shorter)? == Reply::Taken
        {
            break;
        }
    }
    Ok(())
}

/// The one node that the backend's message or the worst element points to, in a graph of several.
fn suspect(search: &Search) -> Option<usize> {
    let (nodes, result) = (&search.best.model.graph.node, &search.seen.result);
    let message = result.message.as_deref().unwrap_or_default();
    let words: HashSet<_> = message.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let worst = result.worst.first().map(|element| &element.output);
    let by_name = nodes.iter().position(|node| match worst {
        Some(output) => node.output.contains(output),
        None => !node.name.is_empty() && words.contains(node.name.as_str()),
    });
    let by_op = || nodes.iter().position(|node| words.contains(node.op_type.as_str()));
    by_name.or_else(by_op).filter(|_| nodes.len() > 1)
}

/// The nodes that are `kept`, by position. `None` if that leaves no model, or a value is unknown.
pub(super) fn cut(whole: &Sample, kept: impl Fn(usize) -> bool) -> Option<Sample> {
    let old = &whole.model.graph;
    let part = |side: bool| -> Vec<&NodeProto> {
        let nodes = old.node.iter().enumerate();
        nodes.filter(|(at, _)| kept(*at) == side).map(|(_, node)| node).collect()
    };
    let (nodes, gone) = (part(true), part(false));
    let read: HashSet<_> = nodes.iter().flat_map(|node| node.reads()).collect();
    let lost =
        gone.iter().flat_map(|node| &node.output).filter(|name| read.contains(name.as_str()));
    let lost: Vec<_> = lost.map(String::as_str).collect();

    let is_dequantiser = |node: &&NodeProto| node.op_type == "DequantizeLinear";
    let mut sample = whole.clone();
    let graph = &mut sample.model.graph;
    let wanted = lost.iter().copied().collect();
    let values: Vec<_> = (0..whole.sets.len()).map(|set| whole.values(set, &wanted)).collect();
    for &name in &lost {
        let first = values[0].get(name)?;
        let is_constant = |set: &std::collections::HashMap<_, crate::Operand>| {
            set.get(name).is_some_and(|it| it.tensor == first.tensor)
        };
        if first.dependence != Dependence::Data && values.iter().all(is_constant) {
            // A backend may quantise real weights by itself, which is another fault than the first.
            let gives_it = |node: &&NodeProto| node.output.iter().any(|output| output == name);
            if gone.iter().any(|it| is_dequantiser(it) && gives_it(it))
                && nodes.iter().any(is_dequantiser)
            {
                return None;
            }
            graph.initializer.push(TensorProto::new(name, &first.tensor));
            continue;
        }
        let mut input = ValueInfoProto::new(name, first.tensor.dtype(), first.tensor.shape());
        if first.extent != Dependence::Constant && whole.is_symbolic() {
            input.dims_mut().fill(Default::default());
        }
        graph.input.push(input);
        for (set, values) in sample.sets.iter_mut().zip(&values) {
            set.push((name.to_owned(), values.get(name)?.tensor.clone()));
        }
    }

    // A value between two nodes is no output unless it was one, since that keeps them from fusing.
    let was_read: HashSet<_> = gone.iter().flat_map(|node| node.reads()).collect();
    let given = nodes.iter().flat_map(|node| &node.output);
    let ends =
        given.clone().filter(|it| was_read.contains(it.as_str()) && !read.contains(it.as_str()));
    let given: HashSet<_> = given.collect();
    graph.output.retain(|output| given.contains(&output.name));
    for name in ends.filter(|&name| old.output.iter().all(|output| output.name != *name)) {
        let declared = old.value_info.iter().find(|declared| declared.name == *name);
        graph.output.push(declared.cloned().unwrap_or_else(|| ValueInfoProto::untyped(name)));
    }
    graph.node = nodes.into_iter().cloned().collect();
    sample.tidied()
}

/// The sample without the node `at`, whose readers take its first computed operand instead, or else
/// its first.
fn bypassed(whole: &Sample, at: usize) -> Option<Sample> {
    let graph = &whole.model.graph;
    let node = &graph.node[at];
    let is_computed = |name: &&String| graph.node.iter().any(|node| node.output.contains(name));
    let is_output = |name: &String| graph.output.iter().any(|output| output.name == *name);
    let operand = node.input.iter().find(is_computed).or(node.input.first())?;
    let [result] = &node.output[..] else { return None };
    if is_output(result) && (is_output(operand) || !is_computed(&operand)) {
        return None;
    }
    let mut sample = whole.clone().undeclared();
    sample.model.graph.node.remove(at);
    let mut rename = |name: &String| if name == result { operand } else { name }.clone();
    sample.model.graph.rename_values(&mut rename);
    sample.model.graph.prune();
    sample.tidied()
}
