//! The experiment behind the trait `SumsInF16`: the reference computes a case again with its
//! running totals in f16, and a backend's errors are compared with those that this makes.

use opgauge_judge::{Judgement, Measured, judge};
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::{Emulation, ErrorModel, SumOrder, evaluate};
use opgauge_results::{Evidence, TraitKind, Weight};

use super::Check;

/// The operators in which nothing but a sum can lose accuracy.
const SUMS: [&str; 12] = [
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "CumSum",
    "Einsum",
    "Gemm",
    "GlobalAveragePool",
    "MatMul",
    "ReduceL1",
    "ReduceMean",
    "ReduceSum",
    "ReduceSumSquare",
];
/// Rounding at every step is slow, so cases with more elements than this are left out.
const LARGEST: usize = 1 << 18;
/// Another order of addition gives other errors, which may be this many times as large.
const MARGIN: f64 = 4.0;
/// Once errors are a sizeable part of the answer, that margin would explain any answer at all.
const MARGIN_WHEN_GROSS: f64 = 1.25;

impl Check {
    /// What one data set's answer says of the trait. It changes no verdict.
    pub(super) fn narrow_sums(&self, set: usize, got: &[Tensor]) -> Option<Evidence> {
        let (expected, inputs) = (&self.expected()[set], &self.inputs()[set]);
        let weights = self.model().graph.initializer.iter();
        let weights = weights.map(|it| it.dims.iter().product::<i64>() as usize);
        let size: usize = inputs.iter().map(|(_, it)| it.len()).chain(weights).sum();
        let only_sums = self.described.ops.iter().all(|op| SUMS.contains(&op.as_str()));
        if !only_sums || size > LARGEST || expected.iter().any(|it| it.working != DType::F16) {
            return None;
        }
        let emulation = Emulation { order: SumOrder::Narrow, fused: true, reciprocal: false };
        let (rule, working) = (self.rule(), self.rule().errors.working);
        let errors = ErrorModel { emulation: Some(emulation), working, ..ErrorModel::default() };
        let imitated = evaluate(self.model(), inputs, &errors).ok()?;
        let imitated: Vec<_> = imitated.iter().map(|output| output.to_tensor()).collect();

        // A profile that allows for the trait would hide it.
        let wide = || {
            evaluate(
                self.model(),
                inputs,
                &ErrorModel { f16_sums: false, ..rule.error_model(true) },
            )
        };
        let wide = rule.errors.f16_sums.then(wide).transpose().ok()?;
        let expected = wide.as_ref().unwrap_or(expected);
        let errors = |answer| Errors::of(judge(expected, answer, &rule.criteria));
        let (narrow, backend) = (errors(&imitated), errors(got));
        let (narrow, backend) = (narrow.filter(|it| it.missed)?, backend?);
        let weight = match backend.missed {
            false => Weight::Refutes,
            true if backend.is_within(&narrow) => Weight::Explains,
            true => return None,
        };
        Some(Evidence { kind: TraitKind::SumsInF16, weight })
    }
}

/// How far an answer is from the truth.
struct Errors {
    missed: bool,
    largest: f64,
    /// The root of the sum of squares, of the errors and of the true values.
    norm: f64,
    true_norm: f64,
    /// Which elements missed with no error that can be measured, as an overflow does.
    unmeasured: Vec<bool>,
}

impl Errors {
    /// None if the answer has the wrong form.
    fn of(judgement: Judgement) -> Option<Self> {
        let elements = || judgement.outputs.iter().flat_map(|output| &output.elements);
        elements().next()?;
        let measured = || elements().filter(|it| it.is_measurable());
        let norm =
            |part: fn(&Measured) -> f64| measured().map(part).map(|x| x * x).sum::<f64>().sqrt();
        Some(Self {
            missed: elements().any(Measured::is_miss),
            largest: measured().map(|it| it.error).fold(0.0, f64::max),
            norm: norm(|it| it.error),
            true_norm: norm(|it| it.expected),
            unmeasured: elements().map(|it| it.is_miss() && !it.is_measurable()).collect(),
        })
    }

    fn is_within(&self, other: &Self) -> bool {
        let mut pairs = self.unmeasured.iter().zip(&other.unmeasured);
        self.largest <= MARGIN * other.largest
            && self.norm <= MARGIN * other.norm
            && self.norm <= (MARGIN_WHEN_GROSS * other.norm).max(other.true_norm / 16.0)
            && pairs.all(|(&ours, &theirs)| theirs || !ours)
    }
}
