//! The kernels, by family. Each family's file opens with its table of operators.

mod activation;
mod arithmetic;
mod attention;
mod bitwise;
mod cast;
mod causal_convolution;
mod constant;
mod contrib;
mod control;
mod convolution;
mod cumulative;
mod determinant;
mod einsum;
mod elementary;
mod filtering;
mod flex_attention;
mod fourier;
mod gather;
mod gemm;
mod gguf;
mod grid;
mod interpolation;
mod layout;
mod linear_attention;
mod logic;
mod loss;
mod matmul;
mod n_grams;
mod normalization;
mod optimizers;
mod optional;
mod packing;
mod padding;
mod pooling;
mod quantization;
mod quantized_matmul;
mod ranking;
mod recurrent;
mod reduction;
mod regions;
mod reshape;
mod resize;
mod rotary;
mod scatter;
mod sequence;
mod slicing;
mod softmax;
mod spectral_weights;
mod suppression;
mod tabular;
mod text;
mod triangle;
mod window;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use foldhash::HashMap;

use crate::arithmetic::{Choice, Num};
use crate::call::Call;
use crate::error::{Result, invalid};
use crate::formula::{Formula, Term};
use crate::value::Value;

const FAMILIES: &[&[Operator]] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    bitwise::OPERATORS,
    cast::OPERATORS,
    causal_convolution::OPERATORS,
    constant::OPERATORS,
    contrib::activation::OPERATORS,
    contrib::attention::OPERATORS,
    contrib::grouped_attention::OPERATORS,
    contrib::linear::OPERATORS,
    contrib::normalization::OPERATORS,
    contrib::packed::OPERATORS,
    contrib::quantized::OPERATORS,
    contrib::quantized_linear::OPERATORS,
    contrib::rotary::OPERATORS,
    control::OPERATORS,
    convolution::OPERATORS,
    cumulative::OPERATORS,
    determinant::OPERATORS,
    einsum::OPERATORS,
    elementary::OPERATORS,
    filtering::OPERATORS,
    flex_attention::OPERATORS,
    fourier::OPERATORS,
    gather::OPERATORS,
    gemm::OPERATORS,
    gguf::OPERATORS,
    grid::OPERATORS,
    layout::OPERATORS,
    linear_attention::OPERATORS,
    logic::OPERATORS,
    loss::OPERATORS,
    matmul::OPERATORS,
    n_grams::OPERATORS,
    normalization::OPERATORS,
    optimizers::OPERATORS,
    optional::OPERATORS,
    packing::OPERATORS,
    padding::OPERATORS,
    pooling::OPERATORS,
    quantization::OPERATORS,
    quantized_matmul::OPERATORS,
    ranking::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    regions::OPERATORS,
    reshape::OPERATORS,
    resize::OPERATORS,
    rotary::OPERATORS,
    scatter::OPERATORS,
    sequence::OPERATORS,
    slicing::OPERATORS,
    softmax::OPERATORS,
    spectral_weights::OPERATORS,
    suppression::OPERATORS,
    tabular::OPERATORS,
    text::OPERATORS,
    triangle::OPERATORS,
];

static TABLE: LazyLock<HashMap<&str, &Operator>> = LazyLock::new(|| {
    FAMILIES.iter().copied().flatten().map(|operator| (operator.name, operator)).collect()
});

/// The names of the operators that the reference has, in order.
pub fn operators() -> impl Iterator<Item = &'static str> {
    TABLE.keys().copied().collect::<BTreeSet<_>>().into_iter()
}

pub(crate) fn find(name: &str) -> Option<&'static Operator> {
    TABLE.get(name).copied()
}

/// Whether each of the operator's results depends only on its operands at the same position.
pub(crate) fn is_elementwise(name: &str) -> bool {
    let families = [
        activation::OPERATORS,
        arithmetic::OPERATORS,
        bitwise::OPERATORS,
        cast::OPERATORS,
        contrib::activation::OPERATORS,
        elementary::OPERATORS,
        logic::OPERATORS,
    ];
    families.into_iter().flatten().any(|operator| operator.name == name)
}

/// How many of its first inputs the operator keeps apart: a result reads one element of each.
pub(crate) fn inputs_kept_apart(name: &str) -> usize {
    let movers = [
        layout::OPERATORS,
        padding::OPERATORS,
        reshape::OPERATORS,
        slicing::OPERATORS,
        triangle::OPERATORS,
    ];
    match name {
        "Concat" => usize::MAX,
        "Gather" | "GatherElements" => 2,
        "DequantizeLinear" | "GatherND" | "QuantizeLinear" => 1,
        _ if is_elementwise(name) => usize::MAX,
        _ => movers.into_iter().flatten().filter(|operator| operator.name == name).count(),
    }
}

/// One kernel serves every version of its operator.
pub(crate) struct Operator {
    name: &'static str,
    kernel: Kernel,
    /// The values that the operator can give, which a strict profile holds it to.
    pub range: Option<RangeInclusive<f64>>,
}

enum Kernel {
    One(fn(&Call) -> Result<Value>),
    Many(fn(&Call) -> Result<Vec<Value>>),
    OneFormula(fn(Formula) -> Result<Term>),
    ManyFormulas(fn(Formula) -> Result<Vec<Term>>),
}

/// An operator with one output.
const fn op(name: &'static str, kernel: fn(&Call) -> Result<Value>) -> Operator {
    Operator { name, kernel: Kernel::One(kernel), range: None }
}

/// An operator with several outputs. It may give more than the node asks for.
const fn multi(name: &'static str, kernel: fn(&Call) -> Result<Vec<Value>>) -> Operator {
    Operator { name, kernel: Kernel::Many(kernel), range: None }
}

/// A fused operator with one output, written over plain ones.
const fn formula(name: &'static str, formula: fn(Formula) -> Result<Term>) -> Operator {
    Operator { name, kernel: Kernel::OneFormula(formula), range: None }
}

/// The same with several outputs.
const fn multi_formula(name: &'static str, formula: fn(Formula) -> Result<Vec<Term>>) -> Operator {
    Operator { name, kernel: Kernel::ManyFormulas(formula), range: None }
}

impl Operator {
    const fn within(mut self, low: f64, high: f64) -> Self {
        self.range = Some(low..=high);
        self
    }

    pub fn run(&self, call: &Call) -> Result<Vec<Value>> {
        match self.kernel {
            Kernel::One(kernel) => Ok(vec![kernel(call)?]),
            Kernel::Many(kernel) => kernel(call),
            Kernel::OneFormula(_) | Kernel::ManyFormulas(_) => {
                self.terms(Formula::new(call))?.iter().map(|term| term.value().cloned()).collect()
            }
        }
    }

    pub fn has_formula(&self) -> bool {
        matches!(self.kernel, Kernel::OneFormula(_) | Kernel::ManyFormulas(_))
    }

    pub fn terms<'a>(&self, fused: Formula<'a>) -> Result<Vec<Term<'a>>> {
        match self.kernel {
            Kernel::OneFormula(formula) => Ok(vec![formula(fused)?]),
            Kernel::ManyFormulas(formula) => formula(fused),
            Kernel::One(_) | Kernel::Many(_) => Err(invalid!("{} has no formula", self.name)),
        }
    }
}

/// A kernel that maps each element of its input to one of the same type.
fn unary<E: Into<Choice>>(call: &Call, element: impl Fn(Num) -> E + Sync) -> Result<Value> {
    let x = call.input(0)?;
    x.map(x.dtype(), element)
}

/// A kernel that combines two broadcast inputs into an output of the first one's type.
fn binary<E: Into<Choice>>(call: &Call, element: impl Fn(Num, Num) -> E + Sync) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    Value::zip(a.dtype(), [a, b], |[a, b]| element(a, b))
}
