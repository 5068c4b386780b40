//! A node that is being replaced, and the means of writing its replacement as a formula.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Sub};

use opgauge_onnx::proto::{AttributeValue, NodeProto, TensorProto};
use opgauge_onnx::signature::{self, Signature};
use opgauge_onnx::{DType, Scalar, Tensor};

use crate::{Dependence, Operand, Step};

/// What takes a node's place. It reads the node's inputs and gives its outputs.
#[derive(Clone, Default)]
pub(crate) struct Replacement {
    pub nodes: Vec<NodeProto>,
    pub constants: Vec<TensorProto>,
    /// It holds only at the sizes that the symbolic dimensions have now.
    pub pins_sizes: bool,
}

pub(super) struct Site<'a> {
    pub step: &'a Step<'a>,
    pub signature: &'static Signature,
    /// That of the default domain.
    pub opset: i64,
    /// Every new name starts with this.
    pub stem: String,
    names: RefCell<Vec<String>>,
    draft: RefCell<Replacement>,
}

/// A tensor in a replacement. Arithmetic on it adds nodes.
#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    site: &'a Site<'a>,
    name: usize,
    pub dtype: DType,
}

impl<'a> Site<'a> {
    /// `mark` goes into every new name, and occurs in none of the model's.
    pub fn new(step: &'a Step<'a>, mark: &str) -> Option<Self> {
        let opset = step.model.opset()?;
        let signature = signature::meant(&step.node.operator(), opset)?;
        let stem = format!("{}_{mark}", step.output_names().next()?);
        let (names, draft) = Default::default();
        Some(Self { step, signature, opset, stem, names, draft })
    }

    pub fn finish(self) -> Replacement {
        self.draft.into_inner()
    }

    pub fn input(&self, position: usize) -> Option<Term<'_>> {
        let operand = self.step.input(position)?;
        Some(self.term(operand.name.clone(), operand.tensor.dtype()))
    }

    /// The attribute as given, or else this version's default.
    pub fn integer(&self, name: &str) -> Option<i64> {
        match self.step.node.find_attribute(name) {
            Some(given) => Some(given.i()),
            None => match self.signature.attribute(name)?.default {
                Some(AttributeValue::Int(default)) => Some(default),
                _ => None,
            },
        }
    }

    /// Lets the replacement rest on something of this dependence, unless that varies with the data.
    pub fn rely_on(&self, dependence: Dependence) -> Option<()> {
        self.draft.borrow_mut().pins_sizes |= dependence == Dependence::Shape;
        (dependence != Dependence::Data).then_some(())
    }

    /// An operand's shape, to be written into the replacement.
    pub fn fixed_shape(&self, operand: &'a Operand) -> Option<&'a [usize]> {
        self.rely_on(operand.extent).map(|()| operand.tensor.shape())
    }

    pub fn constant(&self, tensor: &Tensor) -> Term<'_> {
        let term = self.fresh(tensor.dtype());
        self.store(&term.name(), tensor);
        term
    }

    pub fn store(&self, name: &str, tensor: &Tensor) {
        self.draft.borrow_mut().constants.push(TensorProto::new(name, tensor));
    }

    /// A list of sizes, axes or indices.
    pub fn list(&self, values: impl IntoIterator<Item = impl Into<Scalar>>) -> Term<'_> {
        self.constant(&Tensor::vector(DType::I64, values))
    }

    /// A name that no node gives yet.
    pub fn fresh(&self, dtype: DType) -> Term<'_> {
        let name = format!("{}_{}", self.stem, self.names.borrow().len());
        self.term(name, dtype)
    }

    pub fn push(&self, node: NodeProto) {
        let nodes = &mut self.draft.borrow_mut().nodes;
        let name = format!("{}_{}_{}", self.stem, node.op_type, nodes.len());
        nodes.push(NodeProto { name, ..node });
    }

    /// Adds nodes and constants that have their names already.
    pub fn extend(&self, nodes: Vec<NodeProto>, constants: Vec<TensorProto>) {
        let mut draft = self.draft.borrow_mut();
        draft.nodes.extend(nodes);
        draft.constants.extend(constants);
    }

    fn term(&self, name: String, dtype: DType) -> Term<'_> {
        let mut names = self.names.borrow_mut();
        names.push(name);
        Term { site: self, name: names.len() - 1, dtype }
    }
}

impl<'a> Term<'a> {
    pub fn name(self) -> String {
        self.site.names.borrow()[self.name].clone()
    }

    /// A scalar of this tensor's type.
    pub fn number(self, value: impl Into<Scalar>) -> Self {
        self.site.constant(&Tensor::scalar(self.dtype, value))
    }

    /// A node of `op` whose first input this is, and whose output has the same type.
    pub fn apply(self, op: &str, rest: &[Self]) -> Self {
        self.apply_with(op, rest, &[])
    }

    pub fn apply_with(
        self,
        op: &str,
        rest: &[Self],
        attributes: &[(&str, AttributeValue)],
    ) -> Self {
        let output = self.site.fresh(self.dtype);
        let inputs = std::iter::once(&self).chain(rest).map(|term| term.name());
        let mut node = NodeProto::new(op, inputs, [output.name()]);
        for (name, value) in attributes {
            node = node.with(name, value.clone());
        }
        self.site.push(node);
        output
    }

    /// As [`Self::apply_with`], for an operator whose `axes` is an attribute in some versions.
    pub fn along(self, op: &str, axes: &[i64]) -> Self {
        match signature::in_force(op, self.site.opset).and_then(|it| it.attribute("axes")) {
            Some(_) => self.apply_with(op, &[], &[("axes", AttributeValue::Ints(axes.to_vec()))]),
            None => self.apply(op, &[self.site.list(axes.iter().copied())]),
        }
    }

    pub fn compare(self, op: &str, other: Self) -> Self {
        Self { dtype: DType::Bool, ..self.apply(op, &[other]) }
    }

    /// `Where`, with this as the condition.
    pub fn choose(self, then: Self, otherwise: Self) -> Self {
        Self { dtype: then.dtype, ..self.apply("Where", &[then, otherwise]) }
    }

    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype {
            return self;
        }
        let to = [("to", AttributeValue::Int(dtype.code().into()))];
        Self { dtype, ..self.apply_with("Cast", &[], &to) }
    }

    pub fn shape(self) -> Self {
        Self { dtype: DType::I64, ..self.apply("Shape", &[]) }
    }

    pub fn reshape(self, shape: impl IntoIterator<Item = impl Into<Scalar>>) -> Self {
        self.apply("Reshape", &[self.site.list(shape)])
    }

    pub fn gather(self, axis: i64, indices: Self) -> Self {
        self.apply_with("Gather", &[indices], &[("axis", AttributeValue::Int(axis))])
    }

    pub fn concat(self, axis: i64, rest: &[Self]) -> Self {
        self.apply_with("Concat", rest, &[("axis", AttributeValue::Int(axis))])
    }

    /// Makes this the output at `position` of the node that is replaced. It comes last in a rule.
    pub fn give(self, position: usize) -> Option<()> {
        let (name, wanted) = (self.name(), self.site.step.node.output.get(position)?);
        let mut draft = self.site.draft.borrow_mut();
        let mut outputs = draft.nodes.iter_mut().flat_map(|node| &mut node.output);
        wanted.clone_into(outputs.find(|output| **output == name)?);
        Some(())
    }
}

macro_rules! arithmetic {
    ($($op:ident $method:ident)*) => {$(
        impl $op for Term<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.apply(stringify!($op), &[other])
            }
        }

        impl $op<f64> for Term<'_> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.$method(self.number(other))
            }
        }
    )*};
}
arithmetic!(Add add Sub sub Mul mul Div div);
