//! Gets a backend to show the marked values of the real graph.

use std::collections::{HashMap, HashSet};

use opgauge_engine::Checked;
use opgauge_onnx::Tensor;
use opgauge_results::audit::Finding;

use super::marks::Marks;
use super::survey::Source;
use crate::trace::{Nodes, Trace};
use crate::{Error, Lab, Piece, Step, Walk};

/// A model whose marked values take more bytes than this is run a stretch at a time.
pub(super) const STRETCH_BYTES: usize = 1 << 27;

pub(crate) struct OnBackend<'t, 'a> {
    trace: &'t Trace<'a>,
    marks: Marks<'a>,
    lab: Lab<'t>,
    /// The values of the present stretch.
    values: HashMap<&'a str, Tensor>,
    /// The first node after it.
    end: usize,
    /// Operators that have spoilt a stretch, and so are run by themselves.
    suspects: HashSet<&'a str>,
    /// The nodes that gave no answer even by themselves.
    pub failures: HashMap<usize, Finding>,
}

impl<'t, 'a> OnBackend<'t, 'a> {
    pub fn new(trace: &'t Trace<'a>, marks: Marks<'a>, lab: Lab<'t>) -> Self {
        let (values, suspects, failures) = Default::default();
        Self { trace, marks, lab, values, end: 0, suspects, failures }
    }

    fn stretch(&self, start: usize) -> Vec<usize> {
        let (trace, mut bytes) = (self.trace, 0);
        let is_suspect = |index: usize| self.suspects.contains(&*trace.node(index).op_type);
        let fits = |&index: &usize| {
            let marked =
                trace.node(index).output.iter().filter(|it| self.marks.contains(it.as_str()));
            bytes += marked.filter_map(|name| trace.form(name)).map(|it| it.bytes()).sum::<usize>();
            index == start || !(bytes > STRETCH_BYTES || is_suspect(index) || is_suspect(start))
        };
        trace.data_nodes().skip_while(|&index| index < start).take_while(fits).collect()
    }

    /// The stretch as a model, whose outputs are its marked values and all that later nodes read.
    fn piece(&self, nodes: &[usize], walk: &Walk) -> Piece {
        let (trace, kept) = (self.trace, Nodes::from_iter(nodes.iter().copied()));
        if kept.len() == trace.data_nodes().count() {
            return marked(trace, &self.marks);
        }
        let is_wanted = |name: &&str| {
            self.marks.contains(name)
                || trace.is_output(name)
                || trace.readers(name).iter().any(|it| !kept.contains(it))
        };
        let outputs = nodes.iter().flat_map(|&index| &trace.node(index).output).map(String::as_str);
        let outputs: Vec<_> =
            outputs.filter(|name| trace.form(name).is_some()).filter(is_wanted).collect();
        trace.part(&kept, &outputs, |name| Some(walk.value(name)?.tensor.clone()))
    }
}

/// The whole model, with the marked values after its own outputs.
pub(super) fn marked(trace: &Trace, marks: &Marks) -> Piece {
    let mut piece = trace.piece.clone();
    let names = trace.graph().node.iter().flat_map(|node| &node.output);
    let added = names.filter(|name| marks.contains(name.as_str()) && !trace.is_output(name));
    piece.model.graph.output.extend(added.map(|name| trace.declaration(name)));
    piece.model.graph.value_info.retain(|value| !marks.contains(value.name.as_str()));
    piece
}

impl<'a> Source<'a> for OnBackend<'_, 'a> {
    /// A stretch that fails is halved, until it runs or is a single node.
    fn prepare(&mut self, index: usize, walk: &Walk<'a>) -> Result<(), Error> {
        if index < self.end || !self.trace.is_data(index) {
            return Ok(());
        }
        let mut nodes = self.stretch(index);
        self.values.clear();
        loop {
            self.end = nodes.last().map_or(index, |&last| last) + 1;
            let piece = self.piece(&nodes, walk);
            let declared = &piece.model.graph.output;
            if declared.is_empty() {
                return Ok(());
            }
            let Checked { result, outcome } = self.lab.try_piece(&piece)?;
            if let Some(got) = outcome.answer(0).filter(|got| got.len() == declared.len()) {
                let mut got: HashMap<_, _> =
                    declared.iter().map(|it| it.name.as_str()).zip(got).collect();
                let names = nodes.iter().flat_map(|&index| &self.trace.node(index).output);
                self.values.extend(
                    names.filter_map(|name| {
                        Some((name.as_str(), got.remove(name.as_str())?.clone()))
                    }),
                );
                return Ok(());
            }
            let message = result.message.clone().unwrap_or_default();
            let words: HashSet<_> = message.split(|c: char| !c.is_alphanumeric()).collect();
            let named = nodes.iter().position(|&it| words.contains(&*self.trace.node(it).op_type));
            if nodes.len() == 1 {
                self.suspects.insert(&self.trace.node(index).op_type);
                self.failures.insert(index, result.into());
                return Ok(());
            }
            nodes.truncate(named.map_or(nodes.len() / 2, |at| at.max(1)));
        }
    }

    fn give(&mut self, step: &Step<'a>) -> Result<Vec<Option<Tensor>>, Error> {
        Ok(step.output_names().map(|name| self.values.remove(name)).collect())
    }
}
