//! From the measured elements of one set of outputs to the verdict on it.

use opgauge_onnx::{DType, Tensor};

use crate::{Comparison, Criteria, Expected, Grade, Limit, Measured, Similarity, Verdict};

/// An output is not judged if more than this share of its elements have too wide a bound.
pub(crate) const WIDE_SHARE: f64 = 0.1;
/// Nor if more than this share of them are open.
const OPEN_SHARE: f64 = 0.5;

/// The judgement of one set of outputs.
pub struct Judgement<'a> {
    /// `pass`, `imprecise`, `wrong` or `inconclusive`.
    pub verdict: Verdict,
    /// Why it does not pass, unless missed elements say so.
    pub reason: Option<String>,
    /// Empty if the outputs' number, shapes or types keep them from being compared.
    pub outputs: Vec<Comparison<'a>>,
}

pub fn judge<'a>(
    expected: &'a [Expected],
    got: &'a [Tensor],
    criteria: &Criteria,
) -> Judgement<'a> {
    if let Some(misfit) = misfit(expected, got) {
        return Judgement { verdict: Verdict::WRONG, reason: Some(misfit), outputs: Vec::new() };
    }
    let pairs = expected.iter().zip(got);
    if let Some((want, _)) = pairs.clone().find(|(want, got)| want.shape != got.shape()) {
        let reason = Some(format!("the shape of output {} depends on a rounding", want.name));
        return Judgement { verdict: Verdict::INCONCLUSIVE, reason, outputs: Vec::new() };
    }
    let outputs: Vec<_> = pairs.map(|(want, got)| Comparison::new(want, got, criteria)).collect();
    let (verdict, reason) = conclude(&outputs, criteria);
    Judgement { verdict, reason, outputs }
}

impl Judgement<'_> {
    /// How many elements of all the outputs pass `test`.
    pub fn count(&self, test: impl Fn(&Measured) -> bool) -> u64 {
        self.outputs.iter().map(|output| output.count(&test) as u64).sum()
    }
}

/// What is wrong with the outputs, and keeps them from being compared at all.
fn misfit(expected: &[Expected], got: &[Tensor]) -> Option<String> {
    // What follows a container of another length cannot be paired.
    let mut lengths = expected.iter().zip(got).filter(|(expected, _)| expected.opens.is_some());
    if let Some((expected, got)) = lengths.find(|(expected, got)| expected.to_tensor() != **got)
        && let (Some(got), [], DType::I64) = (got.values().next(), got.shape(), got.dtype())
    {
        return Some(format!("{} is {got}, not {}", expected.name, expected.get(0).value));
    }
    if expected.len() != got.len() {
        return Some(format!("the backend gave {} outputs, not {}", got.len(), expected.len()));
    }
    expected.iter().zip(got).find_map(|(expected, got)| {
        let name = &expected.name;
        if expected.shape != got.shape() && !expected.open_shape {
            Some(format!("output {name} has shape {:?}, not {:?}", got.shape(), expected.shape))
        } else if expected.dtype != got.dtype() {
            Some(format!("output {name} has type {}, not {}", got.dtype(), expected.dtype))
        } else {
            None
        }
    })
}

fn conclude(outputs: &[Comparison], criteria: &Criteria) -> (Verdict, Option<String>) {
    let shortfall = outputs.iter().find_map(|output| shortfall(output, criteria));
    let elements = outputs.iter().flat_map(|output| &output.elements);
    match (elements.map(|element| element.grade).max(), shortfall) {
        (Some(Grade::Wrong), _) | (Some(Grade::Imprecise), Some(_)) => (Verdict::WRONG, None),
        (Some(Grade::Imprecise), None) => (Verdict::IMPRECISE, None),
        (_, Some(shortfall)) if matches!(criteria.limit, Limit::Quantized { .. }) => {
            let reason = format!("{shortfall}, but quantising this data could by itself do that");
            (Verdict::INCONCLUSIVE, Some(reason))
        }
        (_, Some(shortfall)) => (Verdict::WRONG, Some(shortfall)),
        _ if outputs.is_empty() => (Verdict::INCONCLUSIVE, Some("there is no output".to_owned())),
        _ => match outputs.iter().find_map(|output| unjudged(output, criteria)) {
            Some(reason) => (Verdict::INCONCLUSIVE, Some(reason)),
            None => (Verdict::PASS, None),
        },
    }
}

/// Why an output without a miss still proves nothing.
fn unjudged(output: &Comparison, criteria: &Criteria) -> Option<String> {
    let (name, all) = (&output.expected.name, output.elements.len());
    let open = output.count(|element| element.grade == Grade::Open);
    if open as f64 > OPEN_SHARE * all as f64 {
        return Some(format!("{open} of the {all} elements of output {name} are open"));
    }
    let is_wide = matches!(criteria.limit, Limit::Derived { .. })
        && output.count(|element| element.wide) as f64 > WIDE_SHARE * (all - open) as f64;
    is_wide.then(|| format!("the bound on output {name} is too wide to mean anything"))
}

/// How a real output falls short of the limits on it as a whole.
fn shortfall(output: &Comparison, criteria: &Criteria) -> Option<String> {
    let Criteria { min_cosine, min_sqnr_db, .. } = *criteria;
    if min_cosine.or(min_sqnr_db).is_none() || !output.expected.dtype.is_float() {
        return None;
    }
    let Similarity { cosine, sqnr_db } = Similarity::of(std::slice::from_ref(output));
    let below = |what: &str, value: Option<f64>, least: Option<f64>| {
        let (value, least) = value.zip(least).filter(|(value, least)| value < least)?;
        Some(format!("the {what} of output {} is {value:.6}, below {least}", output.expected.name))
    };
    below("cosine", cosine, min_cosine).or_else(|| below("SQNR", sqnr_db, min_sqnr_db))
}
