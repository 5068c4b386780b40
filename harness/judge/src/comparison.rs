//! Measures each element of one output against its bound.

#[cfg(test)]
mod tests;

use opgauge_onnx::{FloatFormat, Scalar, Tensor, power_of_two};

use crate::{Criteria, Element, Expected, Limit};

/// The share of its scale within which a requantised element is right, however wide its bound.
const CLOSE: f64 = 1.0 / 32.0;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Open,
    Pass,
    Imprecise,
    Wrong,
}

/// Something that one profile fails and another only notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    Flushed,
    SignOfZero,
    OutOfRange,
}

#[derive(Clone, Copy, Debug)]
pub struct Measured {
    pub grade: Grade,
    pub quirk: Option<Quirk>,
    /// The bound is over a tenth of the scale.
    pub wide: bool,
    /// The unrounded true value.
    pub expected: f64,
    pub got: f64,
    /// Zero for a right NaN or infinity, and infinite for a wrong one.
    pub error: f64,
    /// The largest error that passes.
    pub bound: f64,
    /// The size of one ULP at the true value; 1 for integers.
    pub ulp: f64,
    /// What the error is small or large against.
    pub scale: f64,
}

impl Measured {
    pub fn is_miss(&self) -> bool {
        self.grade > Grade::Pass
    }

    /// Whether the error is a number that the metrics should count.
    pub fn is_measurable(&self) -> bool {
        self.grade != Grade::Open
            && self.expected.is_finite()
            && self.got.is_finite()
            && (self.is_miss() || self.quirk != Some(Quirk::Flushed))
    }

    pub fn ulps(&self) -> f64 {
        self.error / self.ulp
    }

    /// The error as a share of the bound: above 1 exactly when the element missed.
    pub fn bound_used(&self) -> f64 {
        let share = if self.error == 0.0 { 0.0 } else { self.error / self.bound };
        match self.grade {
            Grade::Open => 0.0,
            Grade::Pass if share > 1.0 => 0.0,
            Grade::Pass => share,
            _ => share.max(1.0 + f64::EPSILON),
        }
    }
}

/// One output, element by element.
pub struct Comparison<'a> {
    pub expected: &'a Expected,
    pub got: &'a Tensor,
    pub elements: Vec<Measured>,
}

impl<'a> Comparison<'a> {
    /// `got` has the expected shape and type.
    pub(crate) fn new(expected: &'a Expected, got: &'a Tensor, criteria: &Criteria) -> Self {
        let format = expected.working.float_format();
        let real = format.map(|format| RealOutput::new(expected, format, criteria));
        let measure = |element, got: Scalar| match &real {
            Some(real) => real.measure(element, got.to_f64()),
            None => measure_integer(element, got, expected.requantized),
        };
        let pairs = expected.elements().zip(got.values());
        let mut elements: Vec<_> = pairs.map(|(element, got)| measure(element, got)).collect();
        let rank = |it: &Measured| (it.grade != Grade::Pass, it.grade, it.error);
        for &(offset, alternative) in &expected.alternatives {
            let other = measure(alternative, got.get(offset));
            if rank(&other) < rank(&elements[offset]) {
                elements[offset] = other;
            }
        }
        Self { expected, got, elements }
    }

    /// How many elements pass `test`.
    pub fn count(&self, test: impl Fn(&Measured) -> bool) -> usize {
        self.elements.iter().filter(|element| test(element)).count()
    }
}

fn measure_integer(expected: Element, got: Scalar, requantized: bool) -> Measured {
    let error = expected.value.to_i128().abs_diff(got.to_i128()) as f64;
    let (value, bound) = (expected.value.to_f64(), expected.bound);
    let grade = match expected.is_open() {
        true => Grade::Open,
        false if error <= bound => Grade::Pass,
        false => Grade::Wrong,
    };
    // One step either way is what a quantiser is allowed, and still means something.
    let doubt = if requantized { error } else { bound };
    let wide = grade == Grade::Pass && doubt > 1.0f64.max(value.abs() / 10.0);
    Measured {
        grade,
        quirk: None,
        wide,
        expected: value,
        got: got.to_f64(),
        error,
        bound,
        ulp: 1.0,
        scale: value.abs(),
    }
}

/// What the elements of one real output are measured with.
struct RealOutput<'a> {
    output: &'a Expected,
    criteria: &'a Criteria,
    /// Of the working type.
    format: &'static FloatFormat,
    /// Of the declared type.
    stored: &'static FloatFormat,
    /// What cancellation adds to every element's scale.
    rms: f64,
    largest: f64,
}

impl<'a> RealOutput<'a> {
    fn new(output: &'a Expected, format: &'static FloatFormat, criteria: &'a Criteria) -> Self {
        let stored = output.dtype.float_format().unwrap_or(format);
        let mut real = Self { output, criteria, format, stored, rms: 0.0, largest: 0.0 };
        if output.compound || matches!(criteria.limit, Limit::Quantized { .. }) {
            let judged = output.elements().filter(|element| !element.is_open());
            let sizes = judged
                .map(|element| element.value.to_f64().abs())
                .filter(|&size| size <= format.max());
            let largest = sizes.clone().fold(f64::MIN_POSITIVE, f64::max);
            let (count, squares) = sizes.fold((0.0, 0.0), |(count, squares), size| {
                (count + 1.0, squares + (size / largest) * (size / largest))
            });
            real.largest = largest;
            real.rms = if count > 0.0 { largest * f64::sqrt(squares / count) } else { 0.0 };
        }
        real
    }

    fn measure(&self, element: Element, got: f64) -> Measured {
        let expected = element.value.to_f64();
        let finite = if expected.is_finite() { expected.abs() } else { 0.0 };
        let bound = match self.criteria.limit {
            _ if element.is_open() => f64::INFINITY,
            Limit::Derived { scale } => scale * element.bound,
            Limit::Tolerance { rtol, atol } => atol + rtol * finite,
            Limit::Quantized { .. } if !expected.is_finite() => f64::INFINITY,
            Limit::Quantized { bits, steps } => {
                element.bound + steps * self.largest / (power_of_two(bits as i32 - 1) - 1.0)
            }
        };
        let scale = finite + self.rms;
        let mut measured = Measured {
            grade: Grade::Open,
            quirk: None,
            wide: false,
            expected,
            got,
            error: 0.0,
            bound,
            ulp: self.format.ulp(finite),
            scale,
        };
        if bound != f64::INFINITY {
            measured.error = self.error(expected, got, bound);
            // A step is a thirtieth of a typical 8-bit value, so after a few quantisers every bound
            // is wide. An answer that makes no use of that width has still been shown to be right.
            let close = self.output.requantized && measured.error <= scale * CLOSE;
            measured.wide = self.output.compound && scale > 0.0 && bound > scale / 10.0 && !close;
            measured.quirk = self.quirk(expected, got);
            measured.grade = self.grade(&measured);
        }
        measured
    }

    fn error(&self, expected: f64, got: f64, bound: f64) -> f64 {
        if expected.is_finite() && got.is_finite() {
            return (got - expected).abs();
        }
        let overflowed = got.is_infinite()
            && expected.signum() == got.signum()
            && self.format.round(expected.abs() + bound).is_infinite();
        if overflowed || (expected.is_nan() && got.is_nan()) { 0.0 } else { f64::INFINITY }
    }

    fn quirk(&self, expected: f64, got: f64) -> Option<Quirk> {
        if got == 0.0 && self.format.is_subnormal(expected) && self.format.round(expected) != 0.0 {
            Some(Quirk::Flushed)
        } else if got == 0.0 && expected == 0.0 && got.signum() != expected.signum() {
            // The sign of a sum that cancels depends on how it was taken.
            (!self.output.compound).then_some(Quirk::SignOfZero)
        } else {
            let range =
                self.output.range.as_ref().filter(|range| !got.is_nan() && !range.contains(&got));
            range.map(|_| Quirk::OutOfRange)
        }
    }

    fn grade(&self, element: &Measured) -> Grade {
        let &Measured { expected, got, error, bound, scale, quirk, .. } = element;
        let stops_at_the_edge = || {
            got == self.format.max().copysign(expected)
                && expected.abs() > got.abs()
                && self.format.round(expected.abs() - bound).is_finite()
        };
        let flushed = quirk == Some(Quirk::Flushed) && self.criteria.flush_subnormals;
        // Under a narrower working type, the bits below its precision mean nothing.
        let rounds_alike = || {
            got == self.stored.round(expected)
                || (self.format.round(got) == self.format.round(expected)
                    && self.format.round(got).is_finite())
        };
        if error <= bound || flushed || rounds_alike() || stops_at_the_edge() {
            return match quirk {
                Some(Quirk::SignOfZero) if self.criteria.signed_zero => Grade::Imprecise,
                Some(Quirk::OutOfRange) if self.criteria.function_range => Grade::Imprecise,
                _ => Grade::Pass,
            };
        }
        let slack = match self.criteria.limit {
            Limit::Quantized { .. } => bound,
            // Among rounded elements, one that is exact by luck can still be nearly right.
            Limit::Derived { .. } if self.output.exact || (bound == 0.0 && expected == 0.0) => 0.0,
            _ => scale * power_of_two(if self.output.working.bits() < 32 { -5 } else { -8 }),
        };
        let should_overflow = self.stored.round(expected.abs() - bound) == f64::INFINITY;
        if error <= bound + slack && !should_overflow { Grade::Imprecise } else { Grade::Wrong }
    }
}
