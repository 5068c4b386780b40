//! An answer beside what was expected of it, element by element.

use opgauge_judge::{Grade, Judgement};
use opgauge_onnx::{DType, Scalar, Tensor};

use crate::Check;

pub(super) struct Misses<'a> {
    pub check: &'a Check,
    pub set: usize,
    pub got: &'a [Tensor],
    /// Every judged element. There are none if the answer has the wrong shape or type.
    pub points: Vec<Point>,
    pub is_misshapen: bool,
}

/// One judged element.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub output: usize,
    pub offset: usize,
    pub dtype: DType,
    pub want: Scalar,
    pub got: Scalar,
    pub bound: f64,
    /// One ULP of the true value; 1 for integers.
    pub ulp: f64,
    pub missed: bool,
}

impl<'a> Misses<'a> {
    pub fn of(check: &'a Check, set: usize, got: &'a [Tensor]) -> Self {
        let (points, is_misshapen) =
            check.judgement(set, got, |it| (points(&it), it.outputs.is_empty()));
        Self { check, set, got, points, is_misshapen }
    }

    pub fn missed(&self) -> impl Iterator<Item = &Point> + Clone {
        self.points.iter().filter(|point| point.missed)
    }

    /// Whether every miss is small beside its own value and the output's others, although the judge
    /// may call it wrong, as it does any error in an exact operator.
    pub fn are_slight(&self) -> bool {
        let sizes = self.points.iter().map(|it| it.want.to_f64().abs()).filter(|it| it.is_finite());
        let usual = sizes.clone().map(|size| size.min(1.0)).sum::<f64>() / sizes.count() as f64;
        let is_slight = |it: &Point| {
            let (want, error) = (it.want.to_f64(), distance(it.want, it.got));
            it.dtype.is_float() && error.is_finite() && error <= (want.abs() + usual) / 64.0
        };
        self.missed().next().is_some() && self.missed().all(is_slight)
    }
}

fn points(judgement: &Judgement) -> Vec<Point> {
    let mut points = Vec::new();
    for (output, comparison) in judgement.outputs.iter().enumerate() {
        let judged = comparison.elements.iter().enumerate().filter(|it| it.1.grade != Grade::Open);
        points.extend(judged.map(|(offset, measured)| Point {
            output,
            offset,
            dtype: comparison.got.dtype(),
            want: comparison.expected.get(offset).value,
            got: comparison.got.get(offset),
            bound: measured.bound,
            ulp: measured.ulp,
            missed: measured.is_miss(),
        }));
    }
    points
}

impl Point {
    /// Whether the answer is `value`, as nearly as it had to be the true one.
    pub fn is(&self, value: Scalar) -> bool {
        let rounding = match self.dtype.float_format() {
            Some(format) => format.ulp(value.to_f64()).min(f64::MAX),
            None => 0.0,
        };
        let distance = distance(value.stored_as(self.dtype), self.got);
        distance == 0.0 || (distance.is_finite() && distance <= self.bound + rounding)
    }
}

/// Zero between two NaNs, and infinite between a NaN and a number.
pub(super) fn distance(a: Scalar, b: Scalar) -> f64 {
    if let (Scalar::Int(a), Scalar::Int(b)) = (a, b) {
        return a.abs_diff(b) as f64;
    }
    match (a.to_f64(), b.to_f64()) {
        (a, b) if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        (a, b) if a.is_finite() && b.is_finite() => (a - b).abs(),
        _ => f64::INFINITY,
    }
}

/// Whether there are at least this many different values.
pub(super) fn has_distinct(values: impl Iterator<Item = Scalar>, least: usize) -> bool {
    let mut seen = Vec::new();
    for value in values {
        if seen.len() < least && seen.iter().all(|&known| distance(known, value) > 0.0) {
            seen.push(value);
        }
    }
    seen.len() >= least
}
