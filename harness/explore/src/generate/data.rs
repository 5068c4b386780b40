//! Shapes and values that keep a graph quick to evaluate, and judgeable.

use opgauge_onnx::{DType, Scalar, Tensor};

use super::prng::Prng;

/// No tensor is made with more elements than this.
pub(super) const MOST_ELEMENTS: usize = 1 << 13;

/// Mostly tiny, with a few around the widths of vectors.
pub(super) fn size(prng: &mut Prng) -> usize {
    match prng.below(10) {
        0 => prng.of([7, 8, 8, 9, 12, 16, 16, 17, 32, 33]),
        _ => prng.of([1, 2, 2, 3, 3, 4, 4, 5, 6]),
    }
}

/// Unit axes let rewrites apply that otherwise would not, and equal ones hide a wrong axis from
/// the backend's own checks.
pub(super) fn shape(prng: &mut Prng, rank: usize) -> Vec<usize> {
    let (common, units, equal) = (prng.of([2, 3, 4]), prng.of([0, 20, 40]), prng.of([0, 50, 100]));
    let mut axis = || match () {
        _ if prng.chance(units) => 1,
        _ if prng.chance(equal) => common,
        _ => size(prng),
    };
    let mut shape: Vec<_> = (0..rank).map(|_| axis()).collect();
    while shape.iter().product::<usize>() > 400 {
        shape.iter_mut().max().into_iter().for_each(|largest| *largest = largest.div_ceil(2));
    }
    shape
}

pub(super) fn rank(prng: &mut Prng) -> usize {
    *prng.weighted(&[(1, 0), (4, 1), (12, 2), (18, 3), (26, 4), (4, 5)])
}

/// Values from `low` to `high`. Half of the tensors of reals are on a grid, where sums are exact.
pub(super) fn between(
    prng: &mut Prng,
    dtype: DType,
    shape: &[usize],
    (low, high): (f64, f64),
) -> Option<Tensor> {
    let count = Some(shape.iter().product()).filter(|&count| count <= MOST_ELEMENTS)?;
    let (low, high) = match dtype.integer_range() {
        Some(range) => (low.max(*range.start() as f64), high.min(*range.end() as f64)),
        None => (low, high),
    };
    let on_grid = high - low >= 1.0 && prng.chance(50);
    let value = |_| match low + (high - low) * prng.fraction() {
        _ if !dtype.is_float() => Scalar::from(prng.between(low as i64, high as i64)),
        x if on_grid => ((x * 32.0).round() / 32.0).clamp(low, high).into(),
        x => x.into(),
    };
    Tensor::from_values(dtype, shape.to_vec(), (0..count).map(value)).ok()
}

pub(super) fn plain(prng: &mut Prng, dtype: DType, shape: &[usize]) -> Option<Tensor> {
    between(prng, dtype, shape, if dtype.is_float() { (-3.0, 3.0) } else { (-9.0, 9.0) })
}

pub(super) fn filled(dtype: DType, shape: &[usize], value: f64) -> Option<Tensor> {
    let count = Some(shape.iter().product()).filter(|&count| count <= MOST_ELEMENTS)?;
    Tensor::from_values(dtype, shape.to_vec(), std::iter::repeat_n(value, count)).ok()
}

/// The least and the greatest of the finite values.
pub(super) fn range(tensor: &Tensor) -> Option<(f64, f64)> {
    let finite = tensor.values().map(Scalar::to_f64).filter(|x| x.is_finite());
    finite.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// New values from the range of the `old` ones, so that a divisor, a variance or an index stays one.
pub(super) fn like(prng: &mut Prng, old: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let (dtype, count) = (old.dtype(), shape.iter().product::<usize>());
    if old.is_empty() || count > MOST_ELEMENTS {
        return plain(prng, dtype, shape);
    }
    let is_finite = old.values().all(|x| x.to_f64().is_finite());
    match range(old).filter(|_| dtype.is_float() && is_finite) {
        _ if count == 1 && old.len() == 1 => old.reshape(shape.to_vec()).ok(),
        Some((low, high)) if low < high => between(prng, dtype, shape, (low, high)),
        Some((x, _)) if prng.chance(60) => {
            between(prng, dtype, shape, (x.min(2.0 * x), x.max(2.0 * x)))
        }
        _ => {
            let bits = (0..count).map(|_| old.bits(prng.below(old.len())));
            Tensor::from_bits(dtype, shape.to_vec(), bits).ok()
        }
    }
}

/// The same kind of values in another type.
pub(super) fn retyped(old: &Tensor, dtype: DType) -> Tensor {
    let Some(range) = dtype.integer_range().filter(|_| old.dtype() != dtype) else {
        return old.convert(dtype);
    };
    let whole = |x: Scalar| match x.to_f64() {
        x if dtype == DType::Bool => i128::from(x > 0.0),
        x => {
            let n = (x.abs().ceil().min(1e6) * x.signum()) as i128;
            (if *range.start() == 0 { n.abs() } else { n }).clamp(*range.start(), *range.end())
        }
    };
    let values = Tensor::vector(dtype, old.values().map(whole));
    values.reshape(old.shape().to_vec()).expect("the count is the same")
}

/// The largest size that a value of this type may have. Past it, a backend may fairly overflow in a
/// square or a sum; the built-in cases cover that ground.
pub(super) fn limit(dtype: DType) -> f64 {
    match dtype {
        DType::F16 | DType::BF16 => 200.0,
        DType::I32 | DType::U32 | DType::I64 | DType::U64 => 1e7,
        _ => 1e6,
    }
}
