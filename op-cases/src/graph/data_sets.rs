//! Several data sets for one model, whose inputs have symbolic sizes where the sets differ.

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{Dimension, GraphProto, ValueInfoProto};

use super::Builder;
use crate::build_error::BuildError;
use crate::format::number;
use crate::format::spec::{Owner, Spec};
use crate::format::tree::{Entry, Item};

impl Builder<'_> {
    /// Records something that the model holds, and that must so be the same for every data set.
    pub(super) fn store_description(&mut self, item: &Item) {
        if !self.spec.changing.0.is_empty() {
            self.outline.stored.push(item.clone());
        }
    }
}

/// Only the sizes and values of graph inputs may change from one data set to the next.
pub(super) fn check_same_model(first: &Builder, later: &Builder) -> Result<(), BuildError> {
    let (ours, theirs) = (&first.outline, &later.outline);
    let changed = ours.stored.iter().zip(&theirs.stored).find(|(ours, theirs)| ours != theirs);
    let same_functions =
        first.functions.iter().map(|f| &f.proto).eq(later.functions.iter().map(|f| &f.proto));
    let mistake = match changed {
        Some((item, _)) => item
            .place
            .mistake("this is stored in the model, so it cannot change between data sets")
            .help("feed it, with `form = \"input\"` or `params = \"input\"`"),
        None if ours.fed != theirs.fed || first.graph != later.graph || !same_functions => {
            first.spec.place.mistake("the data sets need different models").help(
                "keep the nodes, types and ranks; in a subgraph, declare a changing size as `?`",
            )
        }
        None => return Ok(()),
    };
    Err(match first.spec.owner {
        Owner::File => BuildError::Invalid(mistake),
        Owner::Class => BuildError::Absent(mistake),
    })
}

/// Names each size that changes: after the key of `data_sets` that it follows, or else after the
/// first axis that has it. Axes whose sizes change alike share a name.
pub(crate) fn declare_inputs(graph: &mut GraphProto, spec: &Spec, sets: &[Vec<(String, Tensor)>]) {
    let named = |entry: &Entry| {
        let sizes = entry.item.list().ok()?.iter().map(|size| number::count(size).ok());
        Some((sizes.collect::<Option<Vec<_>>>()?, entry.key.to_string()))
    };
    let mut symbols: Vec<_> = spec.changing.0.iter().filter_map(named).collect();
    for (index, input) in graph.input.iter_mut().enumerate() {
        let first = &sets[0][index].1;
        let dims = (0..first.shape().len()).map(|axis| {
            let sizes: Vec<_> = sets.iter().map(|set| set[index].1.shape()[axis]).collect();
            if sizes.iter().all(|&size| size == sizes[0]) {
                return Dimension::fixed(sizes[0]);
            }
            let known =
                symbols.iter().position(|(known, _)| *known == sizes).unwrap_or_else(|| {
                    symbols.push((sizes, format!("{}_axis{axis}", input.name)));
                    symbols.len() - 1
                });
            Dimension::symbolic(&symbols[known].1)
        });
        *input = ValueInfoProto::with_dims(&input.name, first.dtype(), Some(dims.collect()));
    }
}
