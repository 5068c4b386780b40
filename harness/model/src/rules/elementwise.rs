//! Rules for tests, rounding, casts and broadcasting.

use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{DType, power_of_two};

use super::general::{can_carry, holds};
use super::{Rule, Site, Term, rule};
use crate::Operand;

pub(super) const RULES: &[Rule] = &[
    rule(&["IsInf"], "a comparison with the largest finite value", beyond_the_largest),
    rule(&["IsInf"], "Equal to infinity", equal_to_infinity),
    rule(&["Round"], "Floor, plus one past the half or at an odd one", round_from_floor),
    rule(&["Round"], "adding and subtracting a large number", round_by_absorption),
    rule(&["Cast"], "two Casts, through f32", |site| cast_through(site, DType::F32)),
    rule(&["Cast"], "two Casts, through i32", |site| cast_through(site, DType::I32)),
    rule(&["Cast"], "Not(Equal(x, 0)), in f32", cast_to_bool),
    rule(&["Cast"], "Where(x, 1, 0)", cast_from_bool),
    rule(&["CastLike"], "Cast", |site| site.input(0)?.cast(plain(site.input(1)?.dtype)?).give(0)),
    rule(&["Max", "Mean", "Min", "Sum"], "one operand at a time", in_pairs),
    rule(&["Pow"], "Mul or Div", power_spelt_out),
    rule(&["Pow"], "the same, with an exponent of its own type", power_in_one_type),
    rule(BROADCASTING, "the same, with each operand at the result's rank", |site| {
        aligned(site, false)
    }),
    rule(BROADCASTING, "the same, with each operand expanded to the result's shape", |site| {
        aligned(site, true)
    }),
];

const BROADCASTING: &[&str] = &[
    "Add",
    "And",
    "Div",
    "Equal",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
    "Max",
    "Min",
    "Mul",
    "Or",
    "Pow",
    "Sub",
    "Where",
];

/// The 8-bit floats have attributes of their own, which a plain Cast would lose.
fn plain(dtype: DType) -> Option<DType> {
    ((dtype.bits() >= 16 || !dtype.is_float()) && dtype != DType::String).then_some(dtype)
}

fn in_pairs(site: &Site) -> Option<()> {
    let (op, count) = (site.step.node.op_type.as_str(), site.step.node.input.len());
    let terms = (0..count).map(|position| site.input(position)).collect::<Option<Vec<_>>>()?;
    let pairwise =
        if matches!(op, "Max" | "Min") { Some(op).filter(|_| count != 2)? } else { "Add" };
    // Dividing first keeps the sum in range.
    let terms = terms.into_iter().map(|term| if op == "Mean" { term / count as f64 } else { term });
    terms.reduce(|a, b| a.apply(pairwise, &[b]))?.give(0)
}

fn power_spelt_out(site: &Site) -> Option<()> {
    let (x, exponent) = (site.input(0).filter(|x| x.dtype.is_float())?, site.fixed(1)?);
    let is_single = exponent.len() == 1 && exponent.shape().len() as i64 <= site.rank(0)?;
    match exponent.values().next().filter(|_| is_single)?.to_f64() {
        1.0 => x,
        2.0 => x * x,
        3.0 => x * x * x,
        -1.0 => x.number(1.0) / x,
        _ => return None,
    }
    .give(0)
}

fn power_in_one_type(site: &Site) -> Option<()> {
    let (x, y) = (site.input(0).filter(|x| x.dtype.is_float())?, site.input(1)?);
    let is_held = |it: &opgauge_onnx::Tensor| it.convert(x.dtype).convert(y.dtype) == *it;
    let is_exact =
        x.dtype != y.dtype && (site.fixed(1).is_some_and(is_held) || holds(x.dtype, y.dtype));
    is_exact.then(|| x.apply("Pow", &[y.cast(x.dtype)]))?.give(0)
}

/// Makes the broadcasting explicit, for a backend that does too little of it.
fn aligned(site: &Site, expands: bool) -> Option<()> {
    let positions = 0..site.step.node.input.len();
    let operands =
        positions.clone().map(|position| site.step.input(position)).collect::<Option<Vec<_>>>()?;
    let terms = positions.map(|position| site.input(position)).collect::<Option<Vec<_>>>()?;
    let result = site.step.outputs().ok()?.remove(0);
    let is_fixed = operands.iter().all(|operand| site.fixed_shape(operand).is_some());
    let raised = |(term, operand): (&Term<'_>, &&Operand)| {
        let missing: Vec<_> =
            (0..(result.shape().len() - operand.tensor.shape().len()) as i64).collect();
        let term = site.term(term.name(), term.dtype);
        if missing.is_empty() { term } else { term.along("Unsqueeze", &missing) }
    };
    let mut new: Vec<_> = terms.iter().zip(&operands).map(raised).collect();
    for (at, operand) in operands.iter().enumerate().filter(|_| expands) {
        if !is_fixed {
            // Expand broadcasts both ways, so each other operand's shape widens this one in turn.
            let others = (0..terms.len())
                .filter(|&other| other != at && !operands[other].tensor.shape().is_empty());
            new[at] =
                others.fold(new[at], |term, other| term.apply("Expand", &[terms[other].shape()]));
        } else if operand.tensor.len() != result.len() {
            new[at] = new[at].apply("Expand", &[site.list(result.shape().iter().copied())]);
        }
    }
    let input: Vec<_> = new.iter().map(|term| term.name()).collect();
    (input != site.step.node.input)
        .then(|| site.push(NodeProto { input, ..site.step.node.clone() }))
}

/// The input, turned so that the infinities to detect are positive.
fn turned<'a>(site: &'a Site) -> Option<Term<'a>> {
    let x = site.input(0)?;
    match ["detect_negative", "detect_positive"].map(|name| site.integer(name) != Some(0)) {
        [true, true] => Some(x.apply("Abs", &[])),
        [true, false] => Some(x * -1.0),
        [false, true] => Some(x),
        // Zero or NaN, whatever x is.
        [false, false] => Some(x * 0.0),
    }
}

fn beyond_the_largest(site: &Site) -> Option<()> {
    let x = turned(site)?;
    x.compare("Greater", x.number(x.dtype.float_format()?.max())).give(0)
}

fn equal_to_infinity(site: &Site) -> Option<()> {
    let x = turned(site)?;
    x.compare("Equal", x.number(f64::INFINITY)).give(0)
}

fn round_from_floor(site: &Site) -> Option<()> {
    let x = site.input(0)?;
    let floor = x.apply("Floor", &[]);
    let odd = floor - (floor * 0.5).apply("Floor", &[]) * 2.0;
    // A tie goes up from an odd number, so there the threshold is the value just below a half.
    let threshold = x.number(0.5) - odd * (x.dtype.float_format()?.unit_roundoff() / 2.0);
    (floor + (x - floor).compare("Greater", threshold).cast(x.dtype)).give(0)
}

/// From this size on a type has no fractions, so an addition that reaches it rounds to even.
fn round_by_absorption(site: &Site) -> Option<()> {
    let x = site.input(0)?;
    let large = power_of_two(x.dtype.float_format()?.precision() as i32 - 1);
    let size = x.apply("Abs", &[]);
    let rounded = (size + large - large) * x.apply("Sign", &[]);
    size.compare("Less", x.number(large)).choose(rounded, x).give(0)
}

fn cast_through(site: &Site, middle: DType) -> Option<()> {
    let (x, to) = (site.input(0)?, plain(DType::from_code(site.integer("to")?).ok()?)?);
    // To a narrower integer, or to a real no wider, the middle type loses nothing that the last keeps.
    let is_enough = if middle.is_float() {
        to == DType::Bool && !x.dtype.is_float()
    } else {
        x.dtype.is_integer() && to.is_integer() && to.bits() < 32
    };
    if !(is_enough || can_carry(site, 0, middle)) {
        site.limit("large inputs, and fractions");
    }
    (plain(x.dtype)? != middle && to != middle).then(|| x.cast(middle).cast(to))?.give(0)
}

fn cast_from_bool(site: &Site) -> Option<()> {
    let (x, to) = (
        site.input(0).filter(|x| x.dtype == DType::Bool)?,
        DType::from_code(site.integer("to")?).ok()?,
    );
    let [one, zero] = [1, 0].map(|n| site.constant(&opgauge_onnx::Tensor::scalar(to, n)));
    plain(to).and_then(|_| x.choose(one, zero).give(0))
}

fn cast_to_bool(site: &Site) -> Option<()> {
    let x = site.input(0).filter(|_| site.integer("to") == Some(DType::Bool.code().into()))?;
    let real =
        Some(x).filter(|x| ![DType::F64, DType::String].contains(&x.dtype))?.cast(DType::F32);
    real.compare("Equal", real.number(0.0)).apply("Not", &[]).give(0)
}
