//! One node of a sketch, whose parameters are known by name whether they are attributes or inputs.

use opgauge_onnx::proto::{AttributeKind, AttributeProto, AttributeValue, NodeProto};
use opgauge_onnx::signature::{Arity, Signature};
use opgauge_onnx::{DType, Tensor};

use super::data;
use super::prng::Prng;
use super::sketch::{Sketch, Source};

pub(super) struct Site<'a> {
    pub sketch: &'a mut Sketch,
    pub at: usize,
    pub signature: &'static Signature,
}

impl Site<'_> {
    pub fn op(&self) -> &'static str {
        &self.signature.op
    }

    pub fn node(&self) -> &NodeProto {
        self.sketch.node(self.at)
    }

    pub fn node_mut(&mut self) -> &mut NodeProto {
        self.sketch.node_mut(self.at)
    }

    pub fn output(&self) -> String {
        self.node().output[0].clone()
    }

    pub fn operand(&self, slot: usize) -> Option<&Tensor> {
        self.sketch.tensor(self.node().input.get(slot)?)
    }

    pub fn shape(&self, slot: usize) -> Option<Vec<usize>> {
        Some(self.operand(slot)?.shape().to_vec())
    }

    pub fn is_leaf(&self, slot: usize) -> bool {
        self.node().input.get(slot).is_some_and(|name| self.sketch.is_leaf(name))
    }

    pub fn slot(&self, name: &str) -> Option<usize> {
        self.signature.inputs.iter().position(|input| input.name.eq_ignore_ascii_case(name))
    }

    /// Whether this version of the operator has such a parameter.
    pub fn takes(&self, name: &str) -> bool {
        self.signature.attribute(name).is_some() || self.slot(name).is_some()
    }

    /// The parameter as it is given, or else its default.
    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        if let Some(slot) = self.slot(name) {
            return Some(self.operand(slot)?.values().map(|n| n.to_i128() as i64).collect());
        }
        let given = self.node().find_attribute(name).and_then(|given| given.value().ok());
        match given.or_else(|| self.signature.attribute(name)?.default.clone())? {
            AttributeValue::Int(n) => Some(vec![n]),
            AttributeValue::Ints(list) => Some(list),
            _ => None,
        }
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.ints(name)?.first().copied()
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.node().find_attribute(name).is_some()
            || self.slot(name).is_some_and(|slot| self.operand(slot).is_some())
    }

    /// `axis`, counted from the front of the first operand.
    pub fn axis(&self) -> Option<usize> {
        let (axis, rank) = (self.int("axis")?, self.shape(0)?.len() as i64);
        (-rank..rank).contains(&axis).then(|| axis.rem_euclid(rank) as usize)
    }

    /// Sets a parameter from a tensor, as whatever this version makes it. `None` if it has none such.
    pub fn set(&mut self, name: &str, tensor: Tensor) -> Option<()> {
        if let Some(slot) = self.slot(name) {
            self.put(slot, tensor);
            return Some(());
        }
        let ints = || tensor.values().map(|n| n.to_i128() as i64);
        let floats = || tensor.values().map(|x| x.to_f64() as f32);
        let value = match self.signature.attribute(name)?.kind {
            AttributeKind::Int => AttributeValue::Int(ints().next()?),
            AttributeKind::Ints => AttributeValue::Ints(ints().collect()),
            AttributeKind::Float => AttributeValue::Float(floats().next()?),
            AttributeKind::Floats => AttributeValue::Floats(floats().collect()),
            _ => return None,
        };
        self.set_attribute(AttributeProto::new(name, value));
        Some(())
    }

    pub fn set_attribute(&mut self, attribute: AttributeProto) {
        let attributes = &mut self.node_mut().attribute;
        attributes.retain(|old| old.name != attribute.name);
        attributes.push(attribute);
    }

    pub fn set_int(&mut self, name: &str, value: i64) -> Option<()> {
        self.set(name, Tensor::scalar(DType::I64, value))
    }

    pub fn set_ints(&mut self, name: &str, values: impl IntoIterator<Item = i64>) -> Option<()> {
        self.set(name, Tensor::vector(DType::I64, values))
    }

    /// Leaves a parameter out, if it is optional.
    pub fn omit(&mut self, name: &str) -> Option<()> {
        match self.slot(name) {
            Some(slot) if self.signature.inputs[slot].arity == Arity::Optional => {
                self.wire(slot, "")
            }
            None if !self.signature.attribute(name)?.required => {
                self.node_mut().attribute.retain(|attribute| attribute.name != name);
            }
            _ => return None,
        }
        Some(())
    }

    pub fn wire(&mut self, slot: usize, name: &str) {
        let inputs = &mut self.node_mut().input;
        inputs.resize(inputs.len().max(slot + 1), String::new());
        name.clone_into(&mut inputs[slot]);
        while inputs.pop_if(|name| name.is_empty()).is_some() {}
    }

    /// Gives this node alone a new operand, which is fed if the old one was.
    pub fn put(&mut self, slot: usize, tensor: Tensor) {
        let old = self.node().input.get(slot).and_then(|name| self.sketch.value(name));
        let is_fed = old.is_some_and(|old| old.source == Source::Fed);
        let name = self.sketch.leaf(tensor, if is_fed { Source::Fed } else { Source::Stored });
        self.wire(slot, &name);
    }

    /// Draws an operand again in another shape, if it is there and has not got that shape.
    pub fn resize(&mut self, prng: &mut Prng, slot: usize, shape: &[usize]) {
        let old = self.operand(slot).filter(|old| old.shape() != shape);
        if let Some(tensor) = old.and_then(|old| data::like(prng, old, shape)) {
            self.put(slot, tensor);
        }
    }
}
