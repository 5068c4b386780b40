//! Chooses the values that a backend is asked to show. A marked value cannot be fused away.

use std::collections::{BTreeMap, HashSet};

use crate::check::is_heavy;
use crate::trace::Trace;

pub(crate) type Marks<'a> = HashSet<&'a str>;

/// A longer run of light nodes is cut, so that two faults in it stay apart.
const LONGEST_UNIT: usize = 24;

/// Every value that is read, if only for its size, but for those inside a group of dequantisers, an
/// operator and its quantiser.
pub(crate) fn fine<'a>(trace: &Trace<'a>) -> Marks<'a> {
    let read: HashSet<_> = trace.graph().node.iter().flat_map(|node| node.reads()).collect();
    results(trace)
        .filter(|&(index, name)| read.contains(name) && !is_inside_a_group(trace, index, name))
        .map(|it| it.1)
        .collect()
}

/// The values between the units that toolchains fuse: a sum of products with what follows it, a
/// normalisation, an activation that is spelt out.
pub(super) fn coarse<'a>(trace: &Trace<'a>) -> Marks<'a> {
    let is_boundary = |index: usize| {
        let node = trace.node(index);
        is_heavy(&node.op_type) || node.subgraphs().next().is_some()
    };
    let boundaries: Vec<_> = trace.data_nodes().filter(|&index| is_boundary(index)).collect();
    let mut marks = Marks::new();
    for (index, name) in
        values(trace).filter(|&(index, name)| !is_inside_a_group(trace, index, name))
    {
        let (node, readers) = (trace.node(index), trace.readers(name));
        let Some(form) = trace.form(name).filter(|form| !form.shape.is_empty() && form.bytes() > 0)
        else {
            continue;
        };
        let is_folded_in = matches!(&*node.op_type, "Pad" | "Transpose");
        let starts_a_unit = |&reader: &usize| {
            (is_boundary(reader) && !is_folded_in)
                || trace.node(reader).op_type == "DynamicQuantizeLinear"
        };
        let before = |at: Option<&usize>| boundaries.partition_point(|it| Some(it) < at);
        let is_cut = readers.iter().any(starts_a_unit)
            || before(readers.first()) != before(readers.last())
            || node.subgraphs().next().is_some()
            || trace.cone(name, |it| marks.contains(it)).len() >= LONGEST_UNIT;
        if node.op_type == "QuantizeLinear"
            || (form.dtype.is_float() && is_cut && node.op_type != "DynamicQuantizeLinear")
        {
            marks.insert(name);
        }
    }
    marks
}

/// The marks by the operators on their two sides, since a fusion that one spoils the others do too.
pub(super) fn by_kind<'a>(trace: &Trace<'a>, marks: &Marks<'a>) -> Vec<Vec<&'a str>> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    let op = |index: Option<usize>| index.map(|index| &trace.node(index).op_type);
    for (index, name) in values(trace).filter(|(_, name)| marks.contains(name)) {
        kinds
            .entry((op(Some(index)), op(trace.readers(name).first().copied())))
            .or_default()
            .push(name);
    }
    kinds.into_values().collect()
}

/// The results whose elements some node reads.
fn values<'a>(trace: &Trace<'a>) -> impl Iterator<Item = (usize, &'a str)> {
    results(trace).filter(|(_, name)| !trace.readers(name).is_empty())
}

fn results<'a>(trace: &Trace<'a>) -> impl Iterator<Item = (usize, &'a str)> {
    let outputs = |index| trace.node(index).output.iter().map(move |name| (index, name.as_str()));
    trace.data_nodes().flat_map(outputs).filter(|(_, name)| trace.form(name).is_some())
}

fn is_inside_a_group(trace: &Trace, index: usize, name: &str) -> bool {
    let is = |index: usize, op: &str| trace.node(index).op_type == op;
    let is_coded = |index: usize| trace.with_coders([index]).len() > 1;
    let is_grouped =
        |&reader: &usize| trace.with_coders([reader]).iter().any(|&it| is(it, "QuantizeLinear"));
    (is(index, "DequantizeLinear") && trace.readers(name).iter().any(is_grouped))
        || (is_coded(index) && trace.readers(name).iter().any(|&it| is(it, "QuantizeLinear")))
}
