//! Graphs inside a model: the bodies of control flow, and model-local functions.

use std::sync::Arc;

use opgauge_onnx::proto::{
    AttributeKind, AttributeProto, Dimension, FunctionProto, GraphProto, NodeProto, ValueInfoProto,
};
use opgauge_onnx::{Container, DType};

use super::Builder;
use crate::build_error::BuildError;
use crate::format::line::{self, Node};
use crate::format::number;
use crate::format::source::{Mistake, Place};
use crate::format::spec::Subgraph;
use crate::format::tree::{Item, OMIT, Value};

pub(super) const LOCAL_DOMAIN: &str = "local";
const MAX_NESTING: usize = 8;

/// A subgraph or function that is being built.
pub(super) struct NestedGraph {
    pub name: Arc<str>,
    /// Where its own values start in the builder's scope.
    pub scope_start: usize,
    /// For a function, the attributes that its nodes refer to.
    attributes: Option<Vec<(String, AttributeKind)>>,
}

/// A function, built for the types of its first call.
pub(super) struct Function {
    pub proto: FunctionProto,
    attributes: Vec<(String, AttributeKind)>,
    outputs: Vec<Option<DType>>,
}

impl Builder<'_> {
    /// The function that the current node is in.
    pub(super) fn function(&self) -> Option<&NestedGraph> {
        self.nesting.iter().rfind(|nest| nest.attributes.is_some())
    }

    /// An attribute that takes its value from the enclosing function's attribute `outer`.
    pub(super) fn forward(
        &mut self,
        name: &str,
        kind: AttributeKind,
        outer: &str,
        place: &Place,
    ) -> Result<AttributeProto, Mistake> {
        let known = self.nesting.iter_mut().rev().find_map(|nest| nest.attributes.as_mut());
        let known = known.ok_or_else(|| place.mistake("`@` has a meaning only in a function"))?;
        if known.iter().all(|(name, _)| name != outer) {
            known.push((outer.to_owned(), kind));
        }
        let (name, ref_attr_name) = (name.to_owned(), outer.to_owned());
        Ok(AttributeProto { name, ref_attr_name, r#type: kind as i32, ..AttributeProto::default() })
    }

    /// The graph that an attribute names.
    pub(super) fn subgraph(&mut self, item: &Item) -> Result<GraphProto, BuildError> {
        let (name, graphs) = (item.text()?, &self.spec.graphs);
        let found = graphs.iter().find(|graph| &*graph.name == name);
        let graph = found
            .ok_or_else(|| item.place.unknown("graph", name, graphs.iter().map(|g| &*g.name)))?;
        self.enter(graph, None)?;
        let proto = self.body(graph, &[])?;
        self.leave();
        Ok(proto)
    }

    pub(super) fn call(
        &mut self,
        function: &Subgraph,
        line: &Node,
        nodes: &mut Vec<NodeProto>,
    ) -> Result<(), BuildError> {
        let (inputs, outputs) = (function.inputs.len(), function.outputs.len());
        if line.operands.len() != inputs || line.outputs.len() != outputs {
            let message = format!("{} takes {inputs} inputs and gives {outputs} outputs", line.op);
            return Err(line.place.mistake(message).into());
        }
        let (stem, mut values) = (self.stem(line), Vec::new());
        for (position, item) in line.operands.iter().enumerate() {
            let key = format!("{stem}{position}");
            let operand =
                self.operand(item, key.clone())?.ok_or_else(|| item.expected("a value"))?;
            let dtype = self.stated_dtype(&operand)?.unwrap_or(self.expansion.dtype);
            let is_first = position == 0 && nodes.is_empty() && self.nesting.is_empty();
            self.check_case_dtype(is_first.then_some(dtype), &line.place)?;
            values.push(self.realize(operand, dtype, key, nodes)?);
        }
        let index = match self.functions.iter().position(|built| built.proto.name == line.op) {
            Some(index) => index,
            None => {
                let dtypes: Vec<_> = values.iter().map(|value| value.dtype).collect();
                self.define_function(function, &dtypes)?
            }
        };
        let Function { attributes, outputs, .. } = &self.functions[index];
        let (kinds, dtypes) = (attributes.clone(), outputs.clone());
        let mut node = NodeProto::new(&line.op, values.into_iter().map(|v| v.name), [""; 0]);
        node.domain = LOCAL_DOMAIN.into();
        for entry in line.named.iter().filter(|entry| !entry.item.is(OMIT)) {
            let Some((name, kind)) = kinds.iter().find(|(name, _)| **name == *entry.key) else {
                let known = kinds.iter().map(|(name, _)| name.as_str());
                return Err(entry.place.unknown("attribute", &entry.key, known).into());
            };
            node.attribute.push(self.attribute(
                name,
                *kind,
                &entry.item,
                format!("{stem}{name}"),
            )?);
        }
        for (written, dtype) in line.outputs.iter().zip(dtypes) {
            let is_wanted = !written.is_empty();
            node.output.push(if is_wanted {
                self.define(written, dtype, &line.place)?
            } else {
                String::new()
            });
        }
        nodes.push(self.named(node));
        Ok(())
    }

    fn define_function(
        &mut self,
        function: &Subgraph,
        dtypes: &[Option<DType>],
    ) -> Result<usize, BuildError> {
        self.enter(function, Some(Vec::new()))?;
        let body = self.body(function, dtypes)?;
        let attributes = self.leave().unwrap_or_default();
        let names = |values: &[ValueInfoProto]| values.iter().map(|v| v.name.clone()).collect();
        let outputs = body.output.iter().map(|value| value.dtype().ok().flatten()).collect();
        let proto = FunctionProto {
            name: body.name,
            domain: LOCAL_DOMAIN.into(),
            input: names(&body.input),
            output: names(&body.output),
            attribute: attributes.iter().map(|(name, _)| name.clone()).collect(),
            node: body.node,
            ..FunctionProto::default()
        };
        self.functions.push(Function { proto, attributes, outputs });
        Ok(self.functions.len() - 1)
    }

    fn enter(
        &mut self,
        graph: &Subgraph,
        attributes: Option<Vec<(String, AttributeKind)>>,
    ) -> Result<(), Mistake> {
        if self.nesting.len() == MAX_NESTING {
            let message = format!(
                "`{}` contains itself, or is nested beyond the limit of {MAX_NESTING}",
                graph.name
            );
            return Err(graph.place.mistake(message));
        }
        self.nesting.push(NestedGraph {
            name: graph.name.clone(),
            scope_start: self.scope.len(),
            attributes,
        });
        Ok(())
    }

    fn leave(&mut self) -> Option<Vec<(String, AttributeKind)>> {
        let nest = self.nesting.pop()?;
        self.scope.truncate(nest.scope_start);
        nest.attributes
    }

    /// `passed` has the types of a function's arguments.
    fn body(
        &mut self,
        graph: &Subgraph,
        passed: &[Option<DType>],
    ) -> Result<GraphProto, BuildError> {
        let mut proto = GraphProto { name: graph.name.to_string(), ..GraphProto::default() };
        for (position, item) in graph.inputs.iter().enumerate() {
            let mut declared = self.declared(item.text()?, item)?;
            if let (None, Some(Some(dtype))) = (&declared.r#type, passed.get(position)) {
                declared = ValueInfoProto::with_dims(declared.name, *dtype, None);
            }
            let dtype = declared.dtype().ok().flatten();
            declared.name = self.define(&declared.name, dtype, &item.place)?;
            proto.input.push(declared);
        }
        self.lines(&graph.nodes, &mut proto.node)?;
        for item in &graph.outputs {
            let declared = self.declared(item.text()?, item)?;
            let written = &declared.name;
            let value = self.computed(written, &item.place)?;
            if proto.node.iter().all(|node| !node.output.contains(&value.name)) {
                let message = format!("no node of `{}` computes `{written}`", graph.name);
                return Err(item.place.mistake(message).help("pass it through Identity").into());
            }
            let name = value.name.clone();
            proto.output.push(match (&declared.r#type, value.dtype) {
                (None, Some(dtype)) => ValueInfoProto::with_dims(name, dtype, None),
                _ => ValueInfoProto { name, ..declared },
            });
        }
        Ok(proto)
    }

    /// Reads `name`, `name: type` or `name: type[2, 3]`, where a size may be `?`. A type may also be
    /// `seq(T)`, `optional(T)` or `optional(seq(T))`.
    pub(super) fn declared(&mut self, text: &str, item: &Item) -> Result<ValueInfoProto, Mistake> {
        let (name, rest) = text.split_once(':').unwrap_or((text, ""));
        let (name, (dtype, dims)) =
            (name.trim(), rest.split_once('[').map_or((rest, None), |(a, b)| (a, Some(b))));
        let dims = dims.map(|dims| dims.trim().strip_suffix(']'));
        let malformed = || item.expected("a declaration like \"x: T[2, 3]\" or \"s: seq(T)\"");
        if !line::is_name(name) || dims == Some(None) {
            return Err(malformed());
        }
        if let Some((outer, inner)) = dtype.trim().rsplit_once('(') {
            let container = match (outer, dims) {
                ("seq", None) => Container::Sequence,
                ("optional", None) => Container::Optional,
                ("optional(seq", None) => Container::OptionalSequence,
                _ => return Err(malformed()),
            };
            let r#type = Some(container.of(self.dtype(inner.trim_end_matches(')'), item)?));
            return Ok(ValueInfoProto { r#type, ..ValueInfoProto::untyped(name) });
        }
        let size = |dim: &str| match dim.trim() {
            "?" => Ok(Dimension::default()),
            _ => number::count(&Item { value: Value::Text(dim.into()), ..item.clone() })
                .map(Dimension::fixed),
        };
        let dims = dims.flatten().map(|dims| dims.split_terminator(',').map(size).collect());
        match (dtype.trim(), dims.transpose()?) {
            ("", None) => Ok(ValueInfoProto::untyped(name)),
            (word, dims) => Ok(ValueInfoProto::with_dims(name, self.dtype(word, item)?, dims)),
        }
    }
}
