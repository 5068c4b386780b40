//! Fused operators, written once as formulas over plain ones.
//!
//! A formula is computed step by step with the plain operators' kernels, so its bound is theirs,
//! carried in the worst case. [`decompose`] also writes the steps down, as nodes that can take the
//! fused one's place in a model. A formula may therefore rely on ranks, types, attributes and the
//! sizes that weights fix, but must compute a batch size or a sequence length with [`Term::size`].

mod decomposition;
mod spelling;
mod term;

use std::cell::RefCell;
use std::ops::Deref;

use opgauge_onnx::proto::{AttributeProto, AttributeValue, NodeProto};
use opgauge_onnx::{DType, Scalar, Tensor, signature};

use self::decomposition::Draft;
pub use self::decomposition::{Decomposition, Detail, Request, decompose, is_decomposable};
pub(crate) use self::term::Term;
use crate::arithmetic::Num;
use crate::call::{Call, FromAttribute};
use crate::error::{Result, invalid};
use crate::value::Value;
use crate::{Error, shape};

/// The opset that formulas are written in. A decomposition is in that of its model.
const OPSET: i64 = 23;

/// A fused node, whose attributes are read as in any kernel.
#[derive(Clone, Copy)]
pub(crate) struct Formula<'a> {
    call: &'a Call<'a>,
    /// Where the steps are written down, if they are.
    draft: Option<&'a RefCell<Draft>>,
}

impl<'a> Deref for Formula<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        self.call
    }
}

impl FromAttribute for AttributeValue {
    fn from_attribute(value: AttributeValue) -> Result<Self> {
        Ok(value)
    }
}

/// Packed weights, as the tensor that they stand for.
pub(crate) struct Weights<'w> {
    pub dtype: DType,
    pub shape: &'w [usize],
    pub at: &'w dyn Fn(&[usize]) -> Num,
}

/// An integer attribute.
pub(crate) fn int(name: &str, value: i64) -> AttributeProto {
    AttributeProto::new(name, AttributeValue::Int(value))
}

impl<'a> Formula<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self { call, draft: None }
    }

    pub fn operand(self, position: usize) -> Result<Term<'a>> {
        self.optional(position).ok_or_else(|| invalid!("input {position} is missing"))
    }

    pub fn optional(self, position: usize) -> Option<Term<'a>> {
        let value = Ok(self.call.optional_input(position)?.clone());
        let name = self.draft.map(|_| self.call.node().input[position].clone());
        Some(Term { formula: self, value, name, is_constant: self.is_constant(position) })
    }

    /// Whether the node asks for an output.
    pub fn wants(self, position: usize) -> bool {
        self.call.node().output.get(position).is_some_and(|name| !name.is_empty())
    }

    /// Attributes to hand on to a plain operator, with the fused one's defaults.
    pub fn passed(self, names: &[&str]) -> Result<Vec<AttributeProto>> {
        let mut passed = Vec::new();
        for &name in names {
            passed.extend(self.optional_attribute(name)?.map(|it| AttributeProto::new(name, it)));
        }
        Ok(passed)
    }

    /// A value that does not depend on the node's inputs.
    pub fn constant(self, value: Result<Value>) -> Term<'a> {
        Term { formula: self, value, name: None, is_constant: true }
    }

    /// One beyond the type's range is an infinity.
    pub fn scalar(self, dtype: DType, value: impl Into<Scalar>) -> Term<'a> {
        self.constant(Value::new(dtype, &[], vec![self.number(dtype, value).saturated()]))
    }

    /// A list of sizes, axes or indices.
    pub fn list(self, values: impl IntoIterator<Item = impl Into<Scalar>>) -> Term<'a> {
        self.constant(Ok(self.stored(Tensor::vector(DType::I64, values))))
    }

    /// A step that reads packed weights, which are all the node's inputs from `packed`.
    ///
    /// The reference takes the `direct` way, and unpacks only what it needs, as it goes. A
    /// decomposition holds the unpacked `weights`, and takes the `plain` way with them.
    pub fn with_weights(
        self,
        packed: &[usize],
        Weights { dtype, shape, at: weight }: Weights,
        direct: impl FnOnce() -> Result<Value>,
        plain: impl FnOnce(Term<'a>) -> Term<'a>,
    ) -> Result<Term<'a>> {
        if self.draft.is_none() {
            return Ok(self.constant(Ok(direct()?.settled(self.math.model))));
        }
        if packed.iter().any(|&at| self.optional_input(at).is_some() && !self.is_constant(at)) {
            return Err(Error::Unsupported("its packed weights are not constant".into()));
        }
        let mut index = vec![0; shape.len()];
        let values = (0..opgauge_onnx::element_count(shape)?).map(|_| {
            let value = weight(&index).scalar();
            shape::advance(shape, &mut index);
            value
        });
        let weights = Tensor::from_values(dtype, shape.to_vec(), values)?;
        Ok(plain(self.constant(Ok(self.stored(weights)))))
    }

    /// The first `N` outputs of a plain operator. A fault in it, or in an input, stays in them.
    pub fn step<const N: usize>(
        self,
        op: &str,
        inputs: &[Option<&Term<'a>>],
        attributes: &[AttributeProto],
    ) -> [Term<'a>; N] {
        let node = NodeProto::new(op, [""; 0], ["output"; N]);
        let mut node = NodeProto { attribute: attributes.to_vec(), ..node };
        let is_constant = inputs.iter().flatten().all(|input| input.is_constant);
        let (mut inputs, mut opset) = (inputs, Ok(OPSET));
        let draft = self.draft.filter(|_| !is_constant);
        if let Some(draft) = draft {
            let is_kept = draft.borrow().keeps(op);
            if let Some(spell) = spelling::of(op).filter(|_| !is_kept) {
                let terms = spell(self, &node, inputs);
                return std::array::from_fn(|position| match &terms {
                    Ok(terms) => terms[position].clone(),
                    Err(error) => self.constant(Err(error.clone())),
                });
            }
            let wanted = draft.borrow().opset;
            opset = spelling::adapt(&mut node, &mut inputs, wanted).map(|()| wanted);
        }
        let values = opset.and_then(|opset| self.compute(&node, inputs, opset));
        let names = draft.filter(|_| values.is_ok()).map(|it| it.borrow_mut().add(node, inputs));
        std::array::from_fn(|position| Term {
            formula: self,
            value: values.as_ref().map(|values| values[position].clone()).map_err(Error::clone),
            name: names.as_ref().map(|names| names[position].clone()),
            is_constant,
        })
    }

    fn compute(self, node: &NodeProto, inputs: &[Option<&Term>], opset: i64) -> Result<Vec<Value>> {
        let values = inputs.iter().map(|input| input.map(|term| term.value.clone()).transpose());
        let (op, values) = (&node.op_type, values.collect::<Result<_>>()?);
        let signature = signature::in_force(op, opset)
            .ok_or_else(|| Error::Unsupported(format!("opset {opset} has no {op}")))?;
        let outputs = self.call.scope().run_kernel(node, signature, values);
        outputs.map_err(|error| error.within(&format!("the {op} in its formula")))
    }

    fn is_constant(self, position: usize) -> bool {
        self.draft.is_some_and(|draft| draft.borrow().is_constant[position])
    }
}
