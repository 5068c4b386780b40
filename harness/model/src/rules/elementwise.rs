//! Rules for tests, comparisons, rounding and casts.

use opgauge_onnx::{DType, power_of_two};

use super::site::Term;
use super::{Rule, Site, rule};

pub(super) const RULES: &[Rule] = &[
    rule(&["IsNaN"], "Not(Equal(x, x))", |site| unordered_with_itself(site, "Equal")),
    rule(&["IsNaN"], "Not(LessOrEqual(x, x))", |site| unordered_with_itself(site, "LessOrEqual")),
    rule(&["IsNaN"], "Not(Or(Less(x, 1), Greater(x, 0)))", neither_side),
    rule(&["IsNaN"], "Less(x, 1) and Greater(x, 0), counted", neither_side_counted),
    rule(&["IsInf"], "a comparison with the largest finite value", beyond_the_largest),
    rule(&["IsInf"], "Equal to infinity", equal_to_infinity),
    rule(&["Round"], "Floor, plus one past the half or at an odd one", round_from_floor),
    rule(&["Round"], "adding and subtracting a large number", round_by_absorption),
    rule(&["LessOrEqual"], "Or(Less, Equal)", |site| strictly_or_equal(site, "Less")),
    rule(&["GreaterOrEqual"], "Or(Greater, Equal)", |site| strictly_or_equal(site, "Greater")),
    rule(&["Cast"], "two Casts, through f32", |site| cast_through(site, DType::F32)),
    rule(&["Cast"], "two Casts, through i32", |site| cast_through(site, DType::I32)),
    rule(&["Cast"], "Not(Equal(x, 0)), in f32", cast_to_bool),
    rule(&["Neg"], "Mul by -1", |site| (site.input(0)? * -1.0).give(0)),
    rule(&["Reciprocal"], "Div of 1", reciprocal),
];

fn unordered_with_itself(site: &Site, comparison: &str) -> Option<()> {
    let x = site.input(0)?;
    x.compare(comparison, x).apply("Not", &[]).give(0)
}

/// Every number passes at least one of these, and NaN neither.
fn sides(x: Term) -> [Term; 2] {
    [x.compare("Less", x.number(1.0)), x.compare("Greater", x.number(0.0))]
}

fn neither_side(site: &Site) -> Option<()> {
    let [below, above] = sides(site.input(0)?);
    below.apply("Or", &[above]).apply("Not", &[]).give(0)
}

fn neither_side_counted(site: &Site) -> Option<()> {
    let x = site.input(0)?;
    let [below, above] = sides(x).map(|side| side.cast(x.dtype));
    (below + above).compare("Less", x.number(0.5)).give(0)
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

fn strictly_or_equal(site: &Site, strictly: &str) -> Option<()> {
    let (a, b) = (site.input(0)?, site.input(1)?);
    a.compare(strictly, b).apply("Or", &[a.compare("Equal", b)]).give(0)
}

fn reciprocal(site: &Site) -> Option<()> {
    let x = site.input(0)?;
    (x.number(1.0) / x).give(0)
}

fn cast_through(site: &Site, middle: DType) -> Option<()> {
    let (x, to) = (site.input(0)?, DType::from_code(site.integer("to")?).ok()?);
    // The 8-bit floats have attributes of their own, which two plain casts would lose.
    let is_plain = (to.bits() >= 16 || !to.is_float()) && ![x.dtype, to].contains(&DType::String);
    (is_plain && x.dtype != middle && to != middle).then(|| x.cast(middle).cast(to))?.give(0)
}

fn cast_to_bool(site: &Site) -> Option<()> {
    let x = site.input(0).filter(|_| site.integer("to") == Some(DType::Bool.code().into()))?;
    let real = x.cast(DType::F32);
    real.compare("Equal", real.number(0.0)).apply("Not", &[]).give(0)
}
