//! Turns a few noisy runs into a bound for each element of an output.

use opgauge_onnx::Tensor;

use crate::deviation::reals;

/// The smallest elements are pooled until there are this many, or a quarter of them all.
const POOL: usize = 32;

/// For each element, how far the runs put it or its like from the truth.
///
/// A few runs say little of one element, so it also gets the spread of its neighbours, and the RMS
/// spread of the elements that are no larger. Larger ones do not count: the scores beside a
/// detector's boxes are held to their own size.
pub(super) fn spread(truth: &Tensor, runs: &[&Tensor]) -> Vec<f64> {
    // Sizes within a factor of four are one class.
    let class = |x: f64| (x.abs().to_bits() >> 53) as u16;
    let mut own = vec![0.0f64; truth.len()];
    let mut sums = vec![(0.0, 0); 1 << 10];
    for run in runs {
        for ((own, truth), got) in own.iter_mut().zip(reals(truth)).zip(reals(run)) {
            let distance = (got - truth).abs();
            if distance.is_finite() {
                *own = own.max(distance);
                let (squares, count) = &mut sums[usize::from(class(truth))];
                (*squares, *count) = (*squares + distance * distance, *count + 1);
            }
        }
    }
    let least = POOL.min(truth.len() / 4).max(1) * runs.len();
    let (mut pool, mut floor) = ((0.0, 0), 0.0f64);
    let mut pooled = vec![0.0; 1 << 10];
    for (class, (squares, count)) in sums.into_iter().enumerate().filter(|it| it.1.1 > 0) {
        let is_filling = pool.1 < least;
        pool = (pool.0 + squares, pool.1 + count);
        if is_filling {
            floor = (pool.0 / pool.1 as f64).sqrt();
            pooled[..class].fill(floor);
        } else {
            floor = floor.max((squares / count as f64).sqrt());
        }
        pooled[class] = floor;
    }
    let alike = |a: usize, b: usize| {
        b < own.len() && class(truth.get(b).to_f64()) <= class(truth.get(a).to_f64()) + 1
    };
    let bound = |(at, x): (usize, f64)| {
        let near = [at.wrapping_sub(1), at + 1].into_iter().filter(|&other| alike(at, other));
        near.map(|other| own[other]).fold(own[at].max(pooled[usize::from(class(x))]), f64::max)
    };
    reals(truth).enumerate().map(bound).collect()
}

#[cfg(test)]
mod tests {
    use opgauge_onnx::DType;

    use super::*;

    #[test]
    fn large_elements_do_not_widen_the_bounds_of_small_ones() {
        let values =
            |gain: f64| (0..200).map(move |at| gain * if at % 2 == 0 { 600.0 } else { 0.5 });
        let [truth, run] = [1.0, 1.001].map(|gain| Tensor::vector(DType::F64, values(gain)));
        let spread = spread(&truth, &[&run]);
        assert!((spread[100] - 0.6).abs() < 1e-9 && (spread[101] - 5e-4).abs() < 1e-9);
    }
}
