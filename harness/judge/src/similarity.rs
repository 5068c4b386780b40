//! How alike an answer and the true values are as a whole.

use crate::{Comparison, Measured};

/// `None` is undefined.
pub struct Similarity {
    pub cosine: Option<f64>,
    pub sqnr_db: Option<f64>,
}

impl Similarity {
    /// Over the elements whose errors are numbers.
    pub fn of(outputs: &[Comparison]) -> Self {
        let all = outputs.iter().flat_map(|output| &output.elements);
        let (cosine, sqnr_db) = similarity(all.filter(|element| element.is_measurable()));
        Self { cosine, sqnr_db }
    }
}

/// The cosine and the SQNR in decibels. Each vector is scaled first, so no square overflows.
fn similarity<'a>(
    elements: impl Iterator<Item = &'a Measured> + Clone,
) -> (Option<f64>, Option<f64>) {
    let mut largest = [f64::MIN_POSITIVE; 3];
    let parts = |element: &Measured| [element.expected, element.got, element.error.min(f64::MAX)];
    for element in elements.clone() {
        largest
            .iter_mut()
            .zip(parts(element))
            .for_each(|(largest, part)| *largest = largest.max(part.abs()));
    }
    let (mut product, mut signal, mut answer, mut noise) = (0.0, 0.0, 0.0, 0.0);
    for [expected, got, error] in elements.map(parts) {
        let (expected, got, error) = (expected / largest[0], got / largest[1], error / largest[2]);
        product += expected * got;
        signal += expected * expected;
        answer += got * got;
        noise += error * error;
    }
    if signal == 0.0 {
        return (None, None);
    }
    let cosine = (answer > 0.0).then(|| (product / f64::sqrt(signal * answer)).clamp(-1.0, 1.0));
    let scales = pxfm::f_log10(largest[0]) - pxfm::f_log10(largest[2]);
    (cosine, Some(10.0 * pxfm::f_log10(signal / noise) + 20.0 * scales))
}
