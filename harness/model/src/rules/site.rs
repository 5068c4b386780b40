//! A node that is being replaced, and the means of writing its replacement as a formula.

use std::cell::{Cell, RefCell};
use std::ops::{Add, Div, Mul, Sub};

use opgauge_onnx::proto::{AttributeValue, NodeProto, TensorProto};
use opgauge_onnx::signature::{self, Signature};
use opgauge_onnx::{DType, Scalar, Tensor};

use crate::edit::{EXACT_CAST, Replacement};
use crate::{Dependence, Operand, Piece, Step, Walk};

/// Folding must not swell a model by more bytes than this, beyond four times those that it reads.
const MOST_SWELLING: usize = 1 << 24;

/// What rules need to know beyond the node.
#[derive(Clone, Default)]
pub(crate) struct Context {
    /// Goes into every new name, and occurs in none of the model's.
    pub mark: String,
    /// The backend holds 64-bit values in 32 bits anyway.
    pub narrows: bool,
}

/// A replacement, as a rule wrote it.
#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub replacement: Replacement,
    /// The inputs for which it is no equivalent, if there are any.
    pub limit: Option<&'static str>,
}

pub(crate) struct Site<'a> {
    pub step: &'a Step<'a>,
    pub context: &'a Context,
    pub signature: &'static Signature,
    /// That of the default domain, in which the replacement is written.
    pub opset: i64,
    /// Every new name starts with this.
    pub stem: String,
    names: RefCell<Vec<String>>,
    draft: RefCell<Replacement>,
    limit: Cell<Option<&'static str>>,
}

/// Shows `each` the nodes of a replacement, with their operands and outputs. `None` if one is not valid.
pub(crate) fn inner_steps(
    step: &Step,
    replacement: &Replacement,
    each: &mut dyn FnMut(&Step, &[Tensor]) -> Option<()>,
) -> Option<()> {
    let outputs: Vec<_> = step.output_names().collect();
    let mut model = Piece::new(step.model, replacement.nodes.clone(), &[], &outputs).model;
    model.graph.initializer.clone_from(&replacement.constants);
    let mut walk = Walk::within(&model, &model.graph, step.operands.iter().cloned());
    while let Some(inner) = walk.step() {
        let outputs = inner.outputs().ok()?;
        each(&inner, &outputs)?;
        walk.record(&inner, outputs);
    }
    Some(())
}

impl Draft {
    /// Stores what its nodes compute from constants alone, so that a backend sees plain weights.
    pub(super) fn folded(self, step: &Step) -> Option<Self> {
        let (mut nodes, mut constants) = (Vec::new(), self.replacement.constants.clone());
        inner_steps(step, &self.replacement, &mut |inner, outputs| {
            match is_foldable(inner, outputs) {
                true => constants.extend(
                    inner.output_names().zip(outputs).map(|(name, it)| TensorProto::new(name, it)),
                ),
                false => nodes.push(inner.node.clone()),
            }
            Some(())
        })?;
        let is_read = |name: &String| {
            step.node.output.contains(name) || nodes.iter().any(|it| it.input.contains(name))
        };
        constants.retain(|constant| is_read(&constant.name));
        Some(Self { replacement: Replacement { nodes, constants }, ..self })
    }
}

pub(super) fn is_foldable(step: &Step, outputs: &[Tensor]) -> bool {
    let read: usize = step.operands.iter().map(|operand| operand.tensor.bytes().len()).sum();
    step.dependence == Dependence::Constant
        && !step.has_containers()
        && step.operands.iter().all(|operand| !operand.guessed)
        && outputs.iter().all(|output| output.bytes().len() <= MOST_SWELLING + 4 * read)
}

/// A tensor in a replacement. Arithmetic on it adds nodes.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a> {
    site: &'a Site<'a>,
    name: usize,
    pub dtype: DType,
}

impl<'a> Site<'a> {
    pub fn new(step: &'a Step<'a>, context: &'a Context) -> Option<Self> {
        let opset = step.model.opset()?;
        let signature = signature::meant(&step.node.operator(), opset)?;
        let stem =
            format!("{}_{}", step.node.output.iter().find(|it| !it.is_empty())?, context.mark);
        let (names, draft, limit) = Default::default();
        Some(Self { step, context, signature, opset, stem, names, draft, limit })
    }

    /// The same site, for a replacement in another opset.
    pub fn at(self, opset: i64) -> Self {
        Self { opset, ..self }
    }

    pub fn finish(self) -> Draft {
        Draft { replacement: self.draft.into_inner(), limit: self.limit.get() }
    }

    /// Says for which inputs the replacement is no equivalent. It is then used only if the user asks.
    pub fn limit(&self, limit: &'static str) {
        self.limit.set(Some(limit));
    }

    /// The value of an input that no caller can change.
    pub fn fixed(&self, position: usize) -> Option<&'a Tensor> {
        let operand = self.step.input(position)?;
        (operand.dependence == Dependence::Constant && !operand.guessed).then_some(&operand.tensor)
    }

    pub fn rank(&self, position: usize) -> Option<i64> {
        Some(self.step.input(position)?.tensor.shape().len() as i64)
    }

    pub fn input(&self, position: usize) -> Option<Term<'_>> {
        let operand = self.step.input(position)?;
        Some(self.term(operand.name.clone(), operand.tensor.dtype()))
    }

    /// The attribute as given, or else this version's default.
    pub fn attribute(&self, name: &str) -> Option<AttributeValue> {
        match self.step.node.find_attribute(name) {
            Some(given) => given.value().ok(),
            None => self.signature.attribute(name)?.default.clone(),
        }
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        if let AttributeValue::Int(n) = self.attribute(name)? { Some(n) } else { None }
    }

    pub fn real(&self, name: &str) -> Option<f64> {
        if let AttributeValue::Float(x) = self.attribute(name)? { Some(x.into()) } else { None }
    }

    pub fn text(&self, name: &str) -> Option<String> {
        if let AttributeValue::String(text) = self.attribute(name)? { Some(text) } else { None }
    }

    /// A list such as `axes`, as an attribute or a fixed input. It is empty if it is not given.
    pub fn integers(&self, name: &str) -> Option<Vec<i64>> {
        let position = self.signature.inputs.iter().position(|input| input.name == name);
        match position.filter(|&at| self.step.node.input.get(at).is_some_and(|it| !it.is_empty())) {
            Some(position) => {
                Some(self.fixed(position)?.values().map(|it| it.to_i128() as i64).collect())
            }
            None => Some(
                self.step.node.find_attribute(name).map(|it| it.ints.clone()).unwrap_or_default(),
            ),
        }
    }

    /// An operand's shape, if that is the same whatever the model is fed.
    pub fn fixed_shape(&self, operand: &'a Operand) -> Option<&'a [usize]> {
        (operand.extent == Dependence::Constant).then(|| operand.tensor.shape())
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

    /// A value that has a name already.
    pub fn term(&self, name: String, dtype: DType) -> Term<'_> {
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
        self.reduce(op, axes, true)
    }

    pub fn reduce(self, op: &str, axes: &[i64], keeps_dims: bool) -> Self {
        let mut attributes =
            Vec::from_iter((!keeps_dims).then_some(("keepdims", AttributeValue::Int(0))));
        if signature::in_force(op, self.site.opset).is_some_and(|it| it.attribute("axes").is_none())
        {
            return self.apply_with(op, &[self.site.list(axes.iter().copied())], &attributes);
        }
        attributes.push(("axes", AttributeValue::Ints(axes.to_vec())));
        self.apply_with(op, &[], &attributes)
    }

    pub fn transpose(self, order: impl IntoIterator<Item = i64>) -> Self {
        self.apply_with(
            "Transpose",
            &[],
            &[("perm", AttributeValue::Ints(order.into_iter().collect()))],
        )
    }

    /// The elements from `start` up to `end` along one axis.
    pub fn slice(self, axis: i64, start: i64, end: i64) -> Self {
        self.apply("Slice", &[start, end, axis].map(|n| self.site.list([n])))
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
        // Weights are converted at once, under a name that all their readers will give them.
        let (site, name) = (self.site, self.name());
        let is_it =
            |it: &&Operand| it.name == name && it.dependence == Dependence::Constant && !it.guessed;
        if let Some(weights) =
            site.step.operands.iter().find(is_it).filter(|_| dtype.is_float() && dtype.bits() >= 16)
        {
            let name = format!("{name}_{}_{dtype}", site.context.mark);
            site.store(&name, &weights.tensor.convert(dtype));
            return site.term(name, dtype);
        }
        let to = [("to", AttributeValue::Int(dtype.code().into()))];
        Self { dtype, ..self.apply_with("Cast", &[], &to) }
    }

    /// A cast that is known to lose nothing, so that one back can be dropped with it.
    pub fn cast_exactly(self, dtype: DType) -> Self {
        let cast = self.cast(dtype);
        let (name, nodes) = (cast.name(), &mut self.site.draft.borrow_mut().nodes);
        if let Some(node) =
            nodes.last_mut().filter(|node| dtype != self.dtype && node.output[0] == name)
        {
            node.doc_string = format!("{EXACT_CAST}{}", self.dtype.code());
        }
        cast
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

    /// Makes this the output at `position` of the node that is replaced, unless the node omits that.
    /// Nothing may be computed from it afterwards.
    pub fn give(self, position: usize) -> Option<()> {
        let Some(wanted) = self.site.step.node.output.get(position).filter(|it| !it.is_empty())
        else {
            return Some(());
        };
        let (name, mut draft) = (self.name(), self.site.draft.borrow_mut());
        if !draft.nodes.iter().any(|node| node.output.contains(&name)) {
            drop(draft);
            return self.apply("Identity", &[]).give(position);
        }
        let names =
            draft.nodes.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
        names.filter(|it| **it == name).for_each(|it| wanted.clone_into(it));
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
