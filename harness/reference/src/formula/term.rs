//! A tensor in a formula, and the plain operators as its methods.

use std::ops::{Add, Div, Mul, Sub};

use opgauge_onnx::DType;
use opgauge_onnx::proto::{AttributeProto, AttributeValue};

use super::{Formula, int};
use crate::error::Result;
use crate::value::Value;

/// A step that fails gives a term that holds the error, as does every term computed from it.
#[derive(Clone)]
pub(crate) struct Term<'a> {
    pub(super) formula: Formula<'a>,
    pub(super) value: Result<Value>,
    /// Its name in a decomposition. A new constant gets one when a node reads it.
    pub(super) name: Option<String>,
    pub(super) is_constant: bool,
}

/// What a term can be combined with: another, or a number, which takes the term's type.
pub(crate) trait Operand<'a> {
    fn beside(self, term: &Term<'a>) -> Term<'a>;
}

impl<'a> Operand<'a> for Term<'a> {
    fn beside(self, _: &Term<'a>) -> Term<'a> {
        self
    }
}

impl<'a> Operand<'a> for &Term<'a> {
    fn beside(self, _: &Term<'a>) -> Term<'a> {
        self.clone()
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, term: &Term<'a>) -> Term<'a> {
        term.formula.scalar(term.dtype(), self)
    }
}

impl<'a> Term<'a> {
    pub fn value(&self) -> Result<&Value> {
        self.value.as_ref().map_err(Clone::clone)
    }

    pub fn dtype(&self) -> DType {
        self.value.as_ref().map_or(DType::F32, Value::dtype)
    }

    pub fn shape(&self) -> Result<&[usize]> {
        Ok(self.value()?.shape())
    }

    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.value()?.dims()
    }

    /// The same tensor with other bounds, for what a fused kernel may do and the plain ones may not.
    pub fn loosened(&self, loosen: impl FnOnce(&Value) -> Result<Value>) -> Self {
        Self { value: self.value().and_then(loosen), ..self.clone() }
    }

    /// Open wherever `unspecified`, which broadcasts to it, is true.
    pub fn open_where(&self, unspecified: &Self) -> Self {
        self.loosened(|x| {
            Value::zip(x.dtype(), [x, unspecified.value()?], |[x, open]| x.open_if(open.is_true()))
        })
    }

    /// A plain operator, of which this is the first input.
    pub fn apply(&self, op: &str, rest: &[&Self], attributes: &[AttributeProto]) -> Self {
        let inputs: Vec<_> = [&self].into_iter().chain(rest).map(|&term| Some(term)).collect();
        let [output] = self.formula.step(op, &inputs, attributes);
        output
    }

    pub fn unary(&self, op: &str) -> Self {
        self.apply(op, &[], &[])
    }

    pub fn binary(&self, op: &str, other: impl Operand<'a>) -> Self {
        self.apply(op, &[&other.beside(self)], &[])
    }

    /// The sum with a term that may be absent.
    pub fn plus(self, other: Option<Self>) -> Self {
        other.into_iter().fold(self, Self::add)
    }

    /// This where `condition` holds, and `otherwise` elsewhere.
    pub fn only_where(&self, condition: &Self, otherwise: impl Operand<'a>) -> Self {
        condition.apply("Where", &[self, &otherwise.beside(self)], &[])
    }

    pub fn cast(&self, dtype: DType) -> Self {
        match dtype == self.dtype() {
            true => self.clone(),
            false => self.apply("Cast", &[], &[int("to", dtype.code().into())]),
        }
    }

    /// The length of an axis, as a scalar that is computed when the model runs.
    pub fn size(&self, axis: i64) -> Self {
        self.unary("Shape").at(0, axis)
    }

    /// 0, 1 and so on, up to this scalar.
    pub fn count(&self) -> Self {
        0.0.beside(self).apply("Range", &[self, &1.0.beside(self)], &[])
    }

    /// As in ONNX, 0 keeps a size and -1 stands for the rest.
    pub fn reshape(&self, shape: &[i64]) -> Self {
        self.binary("Reshape", self.formula.list(shape.iter().copied()))
    }

    pub fn unsqueeze(&self, axes: &[i64]) -> Self {
        self.binary("Unsqueeze", self.formula.list(axes.iter().copied()))
    }

    pub fn transpose(&self, order: &[usize]) -> Self {
        if order.is_sorted() {
            return self.clone();
        }
        let order = AttributeValue::Ints(order.iter().map(|&axis| axis as i64).collect());
        self.apply("Transpose", &[], &[AttributeProto::new("perm", order)])
    }

    pub fn gather(&self, axis: i64, indices: &Self) -> Self {
        self.apply("Gather", &[indices], &[int("axis", axis)])
    }

    /// One slice along an axis, which is dropped.
    pub fn at(&self, axis: i64, index: i64) -> Self {
        self.gather(axis, &self.formula.scalar(DType::I64, index))
    }

    pub fn slice(&self, axis: i64, range: std::ops::Range<usize>) -> Self {
        let [start, end] = [range.start, range.end].map(|limit| self.formula.list([limit]));
        self.apply("Slice", &[&start, &end, &self.formula.list([axis])], &[])
    }

    pub fn concat(&self, axis: i64, next: &Self) -> Self {
        self.apply("Concat", &[next], &[int("axis", axis)])
    }
}

macro_rules! arithmetic {
    ($($op:ident $method:ident)*) => {$(
        impl<'a, R: Operand<'a>> $op<R> for &Term<'a> {
            type Output = Term<'a>;

            fn $method(self, other: R) -> Term<'a> {
                self.binary(stringify!($op), other)
            }
        }

        impl<'a, R: Operand<'a>> $op<R> for Term<'a> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.binary(stringify!($op), other)
            }
        }
    )*};
}
arithmetic!(Add add Sub sub Mul mul Div div);
