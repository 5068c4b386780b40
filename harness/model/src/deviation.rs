//! Sums up how far tensors are from the true ones, in one pass.

use opgauge_onnx::{DType, Tensor};
use opgauge_results::layers::Deviation;
use opgauge_results::real::Real;

use crate::layers::masks::is_masked;

/// A tensor's elements. Nearly all that a real model holds are f32, which the processor decodes.
pub(crate) fn reals(tensor: &Tensor) -> impl Iterator<Item = f64> + Clone + '_ {
    let (words, is_f32) = (tensor.bytes().as_chunks().0, tensor.dtype() == DType::F32);
    (0..tensor.len()).map(move |at| match is_f32 {
        true => f32::from_le_bytes(words[at]).into(),
        false => tensor.get(at).to_f64(),
    })
}

/// A tensor of the same type and shape, with what `change` makes of each element and its offset.
pub(crate) fn mapped(tensor: &Tensor, mut change: impl FnMut(usize, f64) -> f64) -> Tensor {
    let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
    let values = reals(tensor).enumerate().map(|(at, x)| change(at, x));
    match (dtype, dtype.integer_range()) {
        (DType::F32, _) => {
            Tensor::from_bits(dtype, shape, values.map(|x| (x as f32).to_bits().into()))
        }
        (_, Some(range)) => {
            let held = |x: f64| (x.round() as i128).clamp(*range.start(), *range.end());
            Tensor::from_values(dtype, shape, values.map(held))
        }
        _ => Tensor::from_values(dtype, shape, values),
    }
    .expect("the shape is unchanged")
}

/// The size of the largest finite element.
pub(crate) fn largest(tensor: &Tensor) -> f64 {
    reals(tensor).filter(|x| x.is_finite()).fold(0.0, |largest, x| x.abs().max(largest))
}

/// The greatest power of two that is no more than a positive, normal `x`.
pub(crate) fn power_below(x: f64) -> f64 {
    f64::from_bits(x.to_bits() >> 52 << 52)
}

#[derive(Default)]
struct Sums {
    signal: f64,
    answer: f64,
    product: f64,
    noise: f64,
    max_abs: f64,
    non_finite: u64,
    misshapen: bool,
}

impl Sums {
    fn add(&mut self, truth: &Tensor, got: &Tensor, carries_mask: bool) {
        self.misshapen |= truth.shape() != got.shape();
        for (truth, got) in reals(truth).zip(reals(got)) {
            if carries_mask && is_masked(truth) && is_masked(got) {
                continue;
            }
            if truth.is_finite() && got.is_finite() {
                let error = (got - truth).abs();
                self.signal += truth * truth;
                self.answer += got * got;
                self.product += truth * got;
                self.noise += error * error;
                if error > self.max_abs {
                    self.max_abs = error;
                }
            } else if truth != got && !(truth.is_nan() && got.is_nan()) {
                self.non_finite += 1;
            }
        }
    }

    /// `None` if the tensors could not be compared.
    fn finish(self) -> Option<Deviation> {
        let Self { signal, answer, product, noise, max_abs, non_finite, misshapen } = self;
        let relative = match (non_finite, noise, signal) {
            (1.., _, _) => f64::INFINITY,
            (_, 0.0, _) => 0.0,
            // Against nothing but zeros, the answer is all error.
            (_, _, 0.0) => 1.0,
            _ => (noise / signal).sqrt(),
        };
        let cosine = Some(product / (signal.sqrt() * answer.sqrt())).filter(|it| it.is_finite());
        (!misshapen).then_some(Deviation {
            relative: Real(relative),
            max_abs: Real(max_abs),
            cosine: cosine.map(|cosine| cosine.clamp(-1.0, 1.0)),
            non_finite,
        })
    }
}

/// The deviation of one node's outputs.
pub(crate) fn between(truth: &[Tensor], got: &[Tensor], carries_mask: bool) -> Option<Deviation> {
    let mut sums = Sums { misshapen: truth.len() != got.len(), ..Sums::default() };
    truth.iter().zip(got).for_each(|(truth, got)| sums.add(truth, got, carries_mask));
    sums.finish()
}

/// The deviation of the output that is furthest off. Pooling them would let a large one hide another.
pub(crate) fn of_worst(truth: &[Tensor], got: &[Tensor]) -> Option<Deviation> {
    let pairs = truth.chunks(1).zip(got.chunks(1)).map(|(truth, got)| between(truth, got, false));
    let all = pairs.collect::<Option<Vec<_>>>().filter(|_| truth.len() == got.len())?;
    all.into_iter().max_by(|a, b| a.relative.0.total_cmp(&b.relative.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(truth: &[f64], got: &[f64], carries_mask: bool) -> Deviation {
        let tensor = |values: &[f64]| [Tensor::vector(DType::F32, values.iter().copied())];
        between(&tensor(truth), &tensor(got), carries_mask).unwrap()
    }

    #[test]
    fn a_mask_neither_hides_an_error_nor_counts_as_one() {
        let (truth, got) = ([3.0, 4.0, -3e38], [3.0, 5.0, f64::NEG_INFINITY]);
        let masked = of(&truth, &got, true);
        assert_eq!((masked.relative.0, masked.max_abs.0, masked.non_finite), (0.2, 1.0, 0));
        assert_eq!(of(&truth, &got, false).non_finite, 1);
    }

    #[test]
    fn a_mask_that_is_lost_counts() {
        assert_eq!(of(&[1.0, -1e4], &[1.0, 0.0], true).max_abs.0, 1e4);
    }
}
