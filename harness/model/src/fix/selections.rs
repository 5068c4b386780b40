//! Gives a fixed size to PyTorch's `y[mask] = f(x[mask])`, whose size otherwise depends on the data.
//!
//! Each row that the mask leaves out is replaced by one that it selects, so `f` sees only values that it
//! saw before. A Where then drops those results again.

use std::collections::{HashMap, HashSet};

use opgauge_onnx::proto::AttributeValue::Int;
use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};

use super::rewrite::{Rewrite, changes_nothing};
use crate::edit::{Edits, feed_instead};
use crate::pass::{Visited, visit};
use crate::rules::{Context, Site};
use crate::{Error, Piece, Walk, Watch};

/// The same arithmetic on more rows may round otherwise, by no more than this.
const TOLERANCE: f64 = 1e-6;

/// The rewrite, unless the model selects nothing or its rows affect one another.
pub(super) fn at_fixed_sizes(
    piece: &Piece,
    context: &Context,
    watch: Watch,
) -> Result<Option<Rewrite>, Error> {
    let graph = &piece.model.graph;
    let lists = index_lists(graph);
    if lists.is_empty() {
        return Ok(None);
    }
    (watch.say)("giving selections by a mask a fixed size");
    let sources: HashSet<_> = lists.values().map(|it| source(graph, &it.input[0])).collect();
    let (mut edits, mut values, mut ranks) = (Edits::default(), HashSet::new(), HashMap::new());
    let (mut results, mut masks) = (Vec::new(), Vec::new());
    visit(
        Walk::new(&piece.model, &piece.inputs),
        watch,
        &mut |Visited { step, outputs, .. }| {
            let node = step.node;
            let given = step.output_names().zip(outputs.iter().flatten());
            masks.extend(given.filter(|it| sources.contains(it.0)).map(|it| (it.0, thinned(it.1))));
            let is_list = lists.values().any(|it| it.output == node.output);
            let filled = node.input.get(1).and_then(|it| lists.get(it.as_str()));
            let Some(site) = Site::new(step, context) else { return Ok(()) };
            if let Some(list) = filled.filter(|_| node.op_type == "ScatterND") {
                let mask = &list.input[0];
                if ranks.get(mask).and_then(|&rank| choose(&site, mask, rank)).is_some() {
                    edits.insert(node, site.finish().replacement);
                    results.extend(node.output.iter().map(ValueInfoProto::untyped));
                }
            } else if is_list && list_every_row(&site).is_some() {
                ranks.extend(site.rank(0).map(|rank| (node.input[0].clone(), rank)));
                edits.insert(node, site.finish().replacement);
                values.extend(node.output.iter().cloned());
            } else if node.input.iter().any(|name| values.contains(name)) {
                values.extend(node.output.iter().cloned());
            }
            Ok(())
        },
    )?;
    // Rows that affect one another show it once the masks leave some of them out.
    let (mut old, mut inputs) = (piece.model.clone(), piece.inputs.clone());
    old.graph.output.extend(results);
    let mut new = edits.applied(&old);
    for (name, mask) in masks {
        let fed = |model: &mut ModelProto| {
            feed_instead(&mut model.graph, name, std::slice::from_ref(&mask))
        };
        inputs.extend(fed(&mut old).and(fed(&mut new)).map(|input| (input, mask.clone())));
    }
    let is_sound = !edits.is_empty() && changes_nothing(&old, &new, &[inputs], TOLERANCE, watch)?;
    let summary = "every row computed, and the mask applied afterwards by Where";
    Ok(is_sound.then_some(Rewrite { summary, edits, values }))
}

/// The NonZero nodes that only select rows of a mask, each by the name of its transposed result.
fn index_lists(graph: &GraphProto) -> HashMap<&str, &NodeProto> {
    let readers = |name: &'_ String| -> Vec<&NodeProto> {
        graph.node.iter().filter(|node| node.reads().contains(&name.as_str())).collect()
    };
    let list = |node: &'_ NodeProto| {
        let [turned] = readers(node.output.first()?)[..] else { return None };
        let rows = turned.output.first().filter(|_| turned.op_type == "Transpose")?;
        let selects = |reader: &&NodeProto| match reader.op_type.as_str() {
            "GatherND" | "ScatterND" => reader.input.get(1) == Some(rows),
            op => op == "Shape",
        };
        readers(rows).iter().all(selects).then_some(rows.as_str())
    };
    let candidates = graph.node.iter().filter(|it| it.op_type == "NonZero" && it.input.len() == 1);
    candidates.filter_map(|node| Some((list(node)?, node))).collect()
}

/// The mask that this one is a copy or the opposite of.
fn source<'a>(graph: &'a GraphProto, mut name: &'a str) -> &'a str {
    for node in graph.node.iter().rev() {
        let hands_on = matches!(node.op_type.as_str(), "Expand" | "Identity" | "Not" | "Reshape");
        if hands_on && node.output.iter().any(|output| output == name) {
            name = node.input.first().map_or(name, String::as_str);
        }
    }
    name
}

/// The mask with every other row left out, of those that it selects if those are enough.
fn thinned(mask: &Tensor) -> Tensor {
    let selected = (0..mask.len()).filter(|&at| mask.bits(at) != 0).count();
    let mut seen = 0;
    let kept = (0..mask.len()).map(|at| {
        let counts = selected < 4 || mask.bits(at) != 0;
        seen += usize::from(counts);
        counts && seen % 2 == 0
    });
    Tensor::from_values(mask.dtype(), mask.shape().to_vec(), kept).unwrap_or_else(|_| mask.clone())
}

/// In a NonZero's place: every position of the mask, but the first selected one for each that is not.
fn list_every_row(site: &Site) -> Option<()> {
    let mask = site.input(0).filter(|it| it.dtype == DType::Bool && site.rank(0) > Some(0))?;
    let (flat, one) = (mask.reshape([-1]), site.constant(&Tensor::scalar(DType::F32, 1.0)));
    let whole = |term: crate::rules::Term| site.term(term.name(), DType::I64);
    let every = whole(one.apply("Expand", &[mask.shape()]).apply("NonZero", &[]));
    let first = whole(flat.cast(DType::F32).apply_with("ArgMax", &[], &[("axis", Int(0))]));
    let count = flat.shape().gather(0, first.number(0));
    let own = count.number(0).apply("Range", &[count, count.number(1)]);
    every.gather(1, flat.choose(own, first)).give(0)
}

/// In a ScatterND's place: the new rows where the mask selects them, and else the old.
fn choose(site: &Site, mask: &str, rank: i64) -> Option<()> {
    let old = site.input(0).filter(|_| site.text("reduction").is_none_or(|it| it == "none"))?;
    let mut mask = site.term(mask.to_owned(), DType::Bool);
    if rank < site.rank(0)? {
        mask = mask.along("Unsqueeze", &Vec::from_iter(rank..site.rank(0)?));
    }
    mask.choose(site.input(2)?.apply("Reshape", &[old.shape()]), old).give(0)
}
