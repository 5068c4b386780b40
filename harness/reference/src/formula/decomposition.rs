//! Writes a formula's steps down as nodes.

use std::cell::RefCell;
use std::collections::HashSet;

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{NodeProto, TensorProto};
use opgauge_onnx::signature::{self, Arity};

use super::{Formula, Term, spelling};
use crate::error::{Result, require};
use crate::value::Value;
use crate::{Error, interpreter, ops};

/// Nodes of the default domain that read a fused node's inputs and give its outputs.
///
/// They hold at every batch size and sequence length. What depends only on constants, such as
/// dequantised weights, is computed already.
#[derive(Clone, Debug, Default)]
pub struct Decomposition {
    pub nodes: Vec<NodeProto>,
    /// New initializers.
    pub constants: Vec<TensorProto>,
}

/// What becomes of Gelu, LayerNormalization and RMSNormalization, which are fused operators too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// They stay, if the opset has them.
    Coarse,
    /// They are spelt out.
    Fine,
}

/// How to write a decomposition.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// That of the default domain, in the node's model.
    pub opset: i64,
    pub detail: Detail,
    /// Every new name starts with this.
    pub stem: &'a str,
}

/// A decomposition as far as it has come.
pub(super) struct Draft {
    pub opset: i64,
    detail: Detail,
    stem: String,
    /// For each input of the fused node.
    pub is_constant: Vec<bool>,
    written: Decomposition,
}

/// Whether [`decompose`] knows the operator.
pub fn is_decomposable(op: &str) -> bool {
    spelling::of(op).is_some() || ops::find(op).is_some_and(|operator| operator.has_formula())
}

/// Writes a fused node with plain operators, or says why the opset's operators cannot do that.
///
/// `operand` gives, by name, an example of each input, and whether the input is a constant of the
/// model.
pub fn decompose(
    node: &NodeProto,
    operand: impl Fn(&str) -> Option<(Tensor, bool)>,
    Request { opset, detail, stem }: Request,
) -> Result<Decomposition> {
    let op = node.operator();
    let (operator, signature) = ops::find(&op)
        .filter(|_| is_decomposable(&op))
        .zip(signature::meant(&op, opset))
        .ok_or_else(|| Error::Unsupported(format!("{op} has no formula")))?;
    let (mut inputs, mut is_constant) = (Vec::new(), Vec::new());
    for name in &node.input {
        let given = (!name.is_empty()).then(|| operand(name)).flatten();
        require!(name.is_empty() || given.is_some(), "input `{name}` has no data");
        is_constant.push(given.as_ref().is_some_and(|given| given.1));
        inputs.push(given.map(|given| given.0));
    }
    let (stem, written) = (stem.to_owned(), Decomposition::default());
    let draft = RefCell::new(Draft { opset, detail, stem, is_constant, written });
    interpreter::with_call(node, signature, inputs, |call| {
        let fused = Formula { call, draft: Some(&draft) };
        let outputs = match spelling::of(&op) {
            Some(spell) => {
                let inputs: Vec<_> = (0..node.input.len()).map(|at| fused.optional(at)).collect();
                spell(fused, node, &inputs.iter().map(Option::as_ref).collect::<Vec<_>>())?
            }
            None => operator.terms(fused)?,
        };
        for (position, name) in node.output.iter().enumerate().filter(|it| !it.1.is_empty()) {
            require!(position < outputs.len(), "it gives only {} outputs", outputs.len());
            outputs[position].value()?;
            draft.borrow_mut().give(&outputs[position], name);
        }
        Ok(())
    })?;
    Ok(draft.into_inner().finish(&node.output))
}

impl Draft {
    /// Whether a node of `op` may be written as it is, though it could be spelt out.
    pub fn keeps(&self, op: &str) -> bool {
        self.detail == Detail::Coarse && signature::in_force(op, self.opset).is_some()
    }

    /// Adds a node that has been computed, and gives the names of its outputs.
    pub fn add(&mut self, node: NodeProto, inputs: &[Option<&Term>]) -> Vec<String> {
        let given = inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let name_of = |input: &Option<&Term>| input.map(|it| self.name(it)).unwrap_or_default();
        let input = inputs[..given].iter().map(name_of).collect();
        let name = format!("{}_{}_{}", self.stem, node.op_type, self.written.nodes.len());
        let output: Vec<_> = (0..node.output.len()).map(|at| format!("{name}_{at}")).collect();
        self.written.nodes.push(NodeProto { name, input, output: output.clone(), ..node });
        output
    }

    fn name(&mut self, term: &Term) -> String {
        term.name.clone().unwrap_or_else(|| {
            let name = format!("{}_constant_{}", self.stem, self.written.constants.len());
            let stored = term.value.iter().map(|value| TensorProto::new(&name, &tensor(value)));
            self.written.constants.extend(stored);
            name
        })
    }

    /// Makes `term` the output called `wanted`: by renaming it if a node gives it, or else by a copy.
    fn give(&mut self, term: &Term, wanted: &str) {
        let name = self.name(term);
        let nodes = &mut self.written.nodes;
        if nodes.iter().any(|node| node.output.contains(&name)) {
            let names =
                nodes.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
            names.filter(|it| **it == name).for_each(|it| wanted.clone_into(it));
        } else {
            let copy = NodeProto::new("Identity", [name], [wanted]);
            nodes.push(NodeProto {
                name: format!("{}_Identity_{}", self.stem, nodes.len()),
                ..copy
            });
        }
    }

    /// Drops what `outputs` do not need.
    fn finish(self, outputs: &[String]) -> Decomposition {
        let (opset, Decomposition { nodes: all, mut constants }) = (self.opset, self.written);
        let mut needed: HashSet<_> = outputs.iter().cloned().collect();
        let mut nodes = Vec::new();
        for mut node in all.into_iter().rev() {
            if let Some(last) = node.output.iter().rposition(|name| needed.contains(name)) {
                let next =
                    signature::in_force(&node.op_type, opset).and_then(|it| it.output(last + 1));
                if next.is_some_and(|next| next.arity == Arity::Optional) {
                    node.output.truncate(last + 1);
                }
                needed.extend(node.input.iter().cloned());
                nodes.push(node);
            }
        }
        nodes.reverse();
        constants.retain(|constant| needed.contains(&constant.name));
        Decomposition { nodes, constants }
    }
}

fn tensor(value: &Value) -> Tensor {
    let shape = value.shape().to_vec();
    let tensor = match value.as_stored() {
        Some(stored) => stored.reshape(shape),
        None => Tensor::from_values(value.dtype(), shape, value.iter().map(|x| x.scalar())),
    };
    tensor.expect("a value has as many elements as its shape")
}
