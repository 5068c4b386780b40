//! A quick way to a plain pass, for callers that have millions of elements and need only a status.

use opgauge_onnx::{DType, Tensor};

use crate::conclusion::WIDE_SHARE;
use crate::{Criteria, Expected, Limit, Verdict};

/// A pass, only if [`judge`](crate::judge) would give one. `None` says nothing.
pub fn plain_pass(expected: &[Expected], got: &[Tensor], criteria: &Criteria) -> Option<Verdict> {
    let Limit::Derived { scale } = criteria.limit else { return None };
    let asks_more = criteria.signed_zero
        || criteria.function_range
        || criteria.min_cosine.or(criteria.min_sqnr_db).is_some();
    let passes = !asks_more
        && !expected.is_empty()
        && expected.len() == got.len()
        && expected.iter().zip(got).all(|(expected, got)| is_inside(expected, got, scale));
    passes.then_some(Verdict::PASS)
}

fn is_inside(expected: &Expected, got: &Tensor, scale: f64) -> bool {
    if (expected.dtype, got.dtype()) != (DType::F32, DType::F32) || expected.shape != got.shape() {
        return false;
    }
    let mut wide = 0usize;
    let inside = expected.elements().zip(got.bytes().as_chunks().0).all(|(element, &got)| {
        let (value, bound) = (element.value.to_f64(), scale * element.bound);
        wide += usize::from(expected.compound && bound > value.abs() / 10.0);
        bound.is_finite() && (f64::from(f32::from_le_bytes(got)) - value).abs() <= bound
    });
    inside && wide as f64 <= WIDE_SHARE * got.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_outputs_inside_their_bounds_pass_the_screen() {
        let tensor = |values: [f64; 2]| [Tensor::vector(DType::F32, values)];
        let expected = [Expected::from_tensor("y", &tensor([1.0, 2.0])[0])];
        let passes = |got| plain_pass(&expected, &tensor(got), &Criteria::default()).is_some();
        assert!(passes([1.0, 2.0]));
        assert!(!passes([1.0, 2.000001]) && !passes([f64::NAN, 2.0]));
        assert!(plain_pass(&expected, &[], &Criteria::default()).is_none());
    }
}
