//! Rules for elementary functions.
//!
//! The textbook (eˣ ∓ e⁻ˣ) / 2 overflows early, and Sinh's cancels near 0.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

use opgauge_onnx::DType;

use super::site::Term;
use super::{Rule, Site, rule};

pub(super) const RULES: &[Rule] = &[
    rule(&["Cosh"], "Exp of half the argument, squared", |site| cosh(site, own_exp)),
    rule(&["Cosh"], "a series, scaled by Pow", |site| cosh(site, series_exp)),
    rule(&["Sinh"], "a series near 0, and Exp beyond", |site| sinh(site, own_exp)),
    rule(&["Sinh"], "a series near 0, and one scaled by Pow beyond", |site| sinh(site, series_exp)),
    rule(&["Sinh"], "Tanh times Cosh, from Exp", sinh_from_tanh),
    rule(&["Sin"], "a series, after taking off multiples of π", |site| sine(site, 0.0)),
    rule(&["Cos"], "a series, after taking off multiples of π", |site| sine(site, 0.5)),
];

type Exp = fn(Term) -> Term;

/// Applies `formula` in f32 at least.
fn widened(site: &Site, formula: impl Fn(Term) -> Term) -> Option<()> {
    let x = site.input(0)?;
    formula(if x.dtype == DType::F64 { x } else { x.cast(DType::F32) }).cast(x.dtype).give(0)
}

fn cosh(site: &Site, exp: Exp) -> Option<()> {
    // Some kernels for Exp swallow NaN, so the input has the last word on that.
    widened(site, |x| {
        let (rising, falling) = halves(x, exp);
        let size = x.apply("Abs", &[]);
        size.compare("Greater", x.number(-1.0)).choose(rising + falling, x)
    })
}

fn sinh(site: &Site, exp: Exp) -> Option<()> {
    widened(site, |x| {
        let (rising, falling) = halves(x, exp);
        let large = rising - falling;
        let square = x * x;
        let odd_terms = (1..=if x.dtype == DType::F64 { 9 } else { 5 }).map(|k| 2 * k + 1);
        let near_zero = x + x * square * series(square, odd_terms);
        // NaN is on neither side, and the series hands it on.
        let upwards = x.compare("Greater", x.number(1.0)).choose(large, near_zero);
        x.compare("Less", x.number(-1.0)).choose(large * -1.0, upwards)
    })
}

fn sinh_from_tanh(site: &Site) -> Option<()> {
    widened(site, |x| {
        let (rising, falling) = halves(x, own_exp);
        x.apply("Tanh", &[]) * (rising + falling)
    })
}

/// e^|x| / 2 and e^−|x| / 2. The first is finite wherever the true result is.
fn halves(x: Term, exp: Exp) -> (Term, Term) {
    let root = exp(x.apply("Abs", &[]) * 0.5);
    let rising = (root * 0.5) * root;
    (rising, x.number(0.25) / rising)
}

fn own_exp(x: Term) -> Term {
    x.apply("Exp", &[])
}

/// eˣ = 2ⁿ·eʳ, for backends whose Exp is rough. `x` is not negative.
fn series_exp(x: Term) -> Term {
    /// The leading bits of ln 2, so that its product with n is exact, and the rest.
    const HIGH: f64 = 355.0 / 512.0;
    const LOW: f64 = -2.121_944_400_546_905_8e-4;
    const _: () = assert!((HIGH + LOW - LN_2).abs() < 1e-15);
    // Its square has long overflowed by then.
    let limit = x.number(if x.dtype == DType::F64 { 400.0 } else { 60.0 });
    let x = x.compare("Less", limit).choose(x, limit);
    let n = (x * LOG2_E + 0.5).apply("Floor", &[]);
    let r = x - n * HIGH - n * LOW;
    let terms = 1..=if x.dtype == DType::F64 { 13 } else { 7 };
    // Some toolchains take the shape of a power from its base alone.
    let two = n * 0.0 + 2.0;
    (r * series(r, terms) + 1.0) * two.apply("Pow", &[n])
}

/// sin(x + `turn` × π), which is ±sin r for an r within π/2 of zero.
fn sine(site: &Site, turn: f64) -> Option<()> {
    /// π in parts so short that their products with the first few thousand multiples are exact.
    const PARTS: [f64; 2] = [201.0 / 64.0, 2029.0 / 2_097_152.0];
    site.limit("inputs beyond a few thousand, where the multiples of π stop being exact");
    widened(site, |x| {
        let n = (x * FRAC_1_PI + (0.5 + turn)).apply("Floor", &[]);
        let multiples = if turn == 0.0 { n } else { n - turn };
        let parts = [PARTS[0], PARTS[1], PI - PARTS[0] - PARTS[1]];
        let r = parts.into_iter().fold(x, |r, part| r - multiples * part);
        let square = r * r * -1.0;
        let odd_terms = (1..=if x.dtype == DType::F64 { 10 } else { 6 }).map(|k| 2 * k + 1);
        let sign = (n * 0.5).apply("Floor", &[]) * 4.0 - n * 2.0 + 1.0;
        (r + r * square * series(square, odd_terms)) * sign
    })
}

/// Σ xⁱ / kᵢ!, by Horner's scheme.
fn series(x: Term, factorials: impl DoubleEndedIterator<Item = u32>) -> Term {
    let inverse = |k: u32| 1.0 / (1..=k).map(f64::from).product::<f64>();
    let coefficients = factorials.rev().map(|k| x.number(inverse(k)));
    coefficients.reduce(|sum, coefficient| x * sum + coefficient).unwrap_or(x)
}
