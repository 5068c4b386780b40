//! The inputs of a sweep, numbered from the lowest to the highest.

use std::ops::Range;

use opgauge_onnx::{DType, Scalar, Tensor};
use opgauge_reference::with_wide_vectors;
use xxhash_rust::xxh3::xxh3_64;

/// How many bits of a pattern, from the sign down, choose its bin.
const BIN_BITS: u32 = 9;

/// A stretch of a float type's patterns, in numeric order with NaNs at both ends, or a sample of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Domain {
    dtype: DType,
    /// The rank of the first pattern among all of the type's.
    first: u64,
    /// How many patterns the stretch has.
    span: u128,
    count: u64,
}

impl Domain {
    /// At most `limit` inputs, evenly spread over the patterns from `range[0]` to `range[1]`.
    pub fn new(dtype: DType, range: Option<[f64; 2]>, limit: u64) -> Self {
        let sign = 1 << (dtype.bits() - 1);
        let all = sign | (sign - 1);
        let rank = |value: f64| {
            let bits = Scalar::Float(value).to_bits(dtype);
            if bits & sign == 0 { bits | sign } else { !bits & all }
        };
        let [low, high] = range.map_or([0, all], |range| range.map(rank));
        let span = u128::from(high.abs_diff(low)) + 1;
        Self { dtype, first: low.min(high), span, count: span.min(limit.into()) as u64 }
    }

    /// The same stretch, with at most `limit` inputs.
    pub fn thinned(self, limit: u64) -> Self {
        Self { count: self.count.min(limit), ..self }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn is_exhaustive(&self) -> bool {
        u128::from(self.count) == self.span
    }

    /// The inputs at these positions, with the last repeated up to a length of `padded`.
    pub fn tensor(&self, positions: Range<u64>, padded: usize) -> Tensor {
        let (start, last) = (positions.start, positions.end - 1);
        let tensor = if self.is_exhaustive() && self.dtype == DType::F32 {
            // The same as below, in a form that vectorises: this is done 2^32 times.
            let (first, last) = ((self.first + start) as u32, (last - start) as u32);
            let pattern = |rank: u32| !rank ^ (((rank as i32 >> 31) as u32) >> 1);
            let mut words = vec![[0; 4]; padded];
            with_wide_vectors(
                #[inline(always)]
                || {
                    for (i, word) in words.iter_mut().enumerate() {
                        *word = pattern(first + last.min(i as u32)).to_le_bytes();
                    }
                },
            );
            let bytes = words.into_flattened();
            Tensor::from_bytes(self.dtype, vec![padded], bytes.into())
        } else {
            let bits = (0..padded as u64).map(|i| self.pattern(self.rank((start + i).min(last))));
            Tensor::from_bits(self.dtype, vec![padded], bits)
        };
        tensor.expect("the shape is the number of elements")
    }

    pub fn bin(&self, position: u64) -> u16 {
        (self.rank(position) >> (self.dtype.bits() - BIN_BITS)) as u16
    }

    /// The first of `positions` that lies in a later bin than the first does, or their end.
    pub fn end_of_bin(&self, positions: Range<u64>) -> u64 {
        let (bin, Range { mut start, mut end }) = (self.bin(positions.start), positions);
        while end - start > 1 {
            let middle = start + (end - start) / 2;
            *(if self.bin(middle) == bin { &mut start } else { &mut end }) = middle;
        }
        end
    }

    /// A sample takes one pattern from each of equal parts, at a fixed random place within it: a
    /// regular stride would leave the low bits always the same.
    fn rank(&self, position: u64) -> u64 {
        if self.is_exhaustive() {
            return self.first + position;
        }
        let edge = |part: u64| u128::from(part) * self.span / u128::from(self.count);
        let (from, to) = (edge(position), edge(position + 1));
        self.first + (from + u128::from(xxh3_64(&position.to_le_bytes())) % (to - from)) as u64
    }

    fn pattern(&self, rank: u64) -> u64 {
        let sign = 1 << (self.dtype.bits() - 1);
        if rank & sign == 0 { !rank & (sign | (sign - 1)) } else { rank ^ sign }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_whole_type_has_each_pattern_once_in_numeric_order() {
        let domain = Domain::new(DType::F16, None, u64::MAX);
        let tensor = domain.tensor(0..domain.count(), 65_536);
        assert_eq!((0..65_536).map(|i| tensor.bits(i)).collect::<HashSet<_>>().len(), 65_536);
        assert!(tensor.to_f64s().into_iter().filter(|x| !x.is_nan()).is_sorted());
        assert_eq!(Domain::new(DType::F32, None, u64::MAX).count(), 1 << 32);
    }

    #[test]
    fn a_range_includes_both_ends_and_crosses_zero() {
        assert_eq!(Domain::new(DType::F32, Some([1.0, 2.0]), u64::MAX).count(), (1 << 23) + 1);
        let tiny = f64::from(f32::from_bits(1));
        let tensor = Domain::new(DType::F32, Some([-tiny, tiny]), u64::MAX).tensor(0..4, 5);
        let bits: Vec<_> = (0..5).map(|i| tensor.bits(i)).collect();
        assert_eq!(bits, [0x8000_0001, 0x8000_0000, 0, 1, 1]);
    }

    #[test]
    fn a_sample_of_f64_reaches_every_bin_and_varies_its_low_bits() {
        let domain = Domain::new(DType::F64, None, 1024);
        assert!((0..1024).all(|i| u64::from(domain.bin(i)) == i / 2));
        assert_eq!(domain.end_of_bin(4..1024), 6);
        let tensor = domain.tensor(0..1024, 1024);
        assert_eq!((0..1024).map(|i| tensor.bits(i) % 16).collect::<HashSet<_>>().len(), 16);
    }
}
