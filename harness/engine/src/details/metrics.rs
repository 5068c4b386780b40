//! Sums up the errors of measured elements.

use opgauge_judge::{Comparison, Grade, Measured, Similarity};
use opgauge_results::Metrics;

/// The metrics over all outputs. A wrong NaN or infinity has no size, so it shows only in
/// `bound_used` and `effective_bits`.
pub(super) fn of(outputs: &[Comparison]) -> Metrics {
    let all = outputs.iter().flat_map(|output| &output.elements);
    let sized = outputs.iter().filter(|output| super::has_sizes(output));
    let measurable =
        sized.flat_map(|output| &output.elements).filter(|element| element.is_measurable());
    let relative = measurable.clone().filter(|element| element.expected != 0.0);
    let Similarity { cosine, sqnr_db } = Similarity::of(outputs);
    let (count, bits) =
        outputs.iter().filter_map(right_bits).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
    Metrics {
        max_abs: measurable.clone().map(|element| element.error).reduce(f64::max),
        max_rel: relative.map(|element| element.error / element.expected.abs()).reduce(f64::max),
        max_ulp: measurable.map(Measured::ulps).reduce(f64::max),
        cosine,
        sqnr_db,
        effective_bits: (count > 0.0).then(|| bits / count),
        bound_used: all
            .filter(|element| element.grade != Grade::Open)
            .map(Measured::bound_used)
            .reduce(f64::max),
    }
}

/// The mean number of leading bits that are right, for a real output with something to measure.
pub(super) fn effective_bits(output: &Comparison) -> Option<f64> {
    right_bits(output).filter(|&(count, _)| count > 0.0).map(|(count, bits)| bits / count)
}

/// How many elements count, and the total of their right bits.
fn right_bits(output: &Comparison) -> Option<(f64, f64)> {
    let precision = f64::from(output.expected.working.float_format()?.precision());
    let bits = |element: &Measured| match element.error {
        0.0 => precision,
        // The bits of a float, read as an integer, are its logarithm to within 0.09.
        error => (1023.0 - (error / element.scale).to_bits() as f64 / (1u64 << 52) as f64)
            .clamp(0.0, precision),
    };
    let counted =
        output.elements.iter().filter(|element| element.is_measurable() || element.is_miss());
    Some(counted.fold((0.0, 0.0), |(count, total), element| (count + 1.0, total + bits(element))))
}
