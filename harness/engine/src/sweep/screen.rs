//! Clears, cheaply, the f32 answers that certainly pass and certainly set no record.
//!
//! Adjacent inputs are evenly spaced, so a block of them can be approximated from a few exact
//! values. The screen only chooses which inputs the reference and the judge need not see; it uses
//! plain IEEE arithmetic, and no figure of its own is ever reported.

use std::array;

use opgauge_onnx::power_of_two;
use opgauge_reference::with_wide_vectors;

/// How many adjacent inputs share one approximation.
pub(super) const BLOCK: usize = 1024;
/// Where in a block a polynomial is fitted: near the Chebyshev points, and at both ends.
pub(super) const NODES: [usize; 6] = [0, 98, 353, 670, 925, BLOCK - 1];

/// The share of a nearby input's bound that we rely on. A bound halves where the value enters a
/// lower binade.
const BOUND_MARGIN: f64 = 0.45;
/// Covers the reference's own error and our rounding: 2^-21 of an f32 ULP.
const NOISE: f64 = power_of_two(-45);
/// How many times larger than the terms left out we take the polynomial's error to be.
const TRUNCATION_MARGIN: f64 = 16.0;

/// An approximation to a block's true values.
pub(super) struct Estimate {
    values: [f64; BLOCK],
    /// How far each may be from the reference's value.
    errors: [f64; BLOCK],
    /// An answer passes if it is within `ulps` ULPs, or within `floor`, of the true value.
    ulps: f64,
    floor: f64,
}

/// The functions that an addition theorem carries along a block, however far apart its inputs are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Periodic {
    Sin,
    Cos,
    Tan,
}

/// The sine and cosine of each multiple of one spacing.
pub(super) struct Rotations {
    sin: [f64; BLOCK],
    cos: [f64; BLOCK],
}

impl Rotations {
    /// The spacing is a power of two, so its multiples are exact.
    pub fn new(spacing: f64) -> Self {
        Self {
            sin: array::from_fn(|i| pxfm::f_sin(i as f64 * spacing)),
            cos: array::from_fn(|i| pxfm::f_cos(i as f64 * spacing)),
        }
    }
}

impl Estimate {
    pub fn new() -> Self {
        Self { values: [0.0; BLOCK], errors: [0.0; BLOCK], ulps: 0.0, floor: 0.0 }
    }

    /// The block that starts at `first`. `tightest` is the function's least bound, in ULPs.
    pub fn rotate(&mut self, function: Periodic, first: f64, by: &Rotations, tightest: f64) {
        let (sin, cos) = (pxfm::f_sin(first), pxfm::f_cos(first));
        let turn = move |a: f64, b: f64, i: usize| {
            let (along, across) = (a * by.cos[i], b * by.sin[i]);
            (along + across, NOISE * (along.abs() + across.abs()))
        };
        match function {
            Periodic::Sin => self.fill(move |i| turn(sin, cos, i)),
            Periodic::Cos => self.fill(move |i| turn(cos, -sin, i)),
            Periodic::Tan => self.fill(move |i| {
                let ((sin, sin_error), (cos, cos_error)) = (turn(sin, cos, i), turn(cos, -sin, i));
                let tan = sin / cos;
                let error = 2.0 * (sin_error + tan.abs() * cos_error) / cos.abs();
                // `tightest` was not seen any nearer to a pole than this.
                (tan, if tan.abs() < power_of_two(24) { error } else { f64::INFINITY })
            }),
        }
        (self.ulps, self.floor) = (BOUND_MARGIN * tightest, 0.0);
    }

    /// The cubic through a smooth function's `values` at four of the [`NODES`]. Its error is taken
    /// from how far it is from the other two, so a block near a singularity clears nothing.
    pub fn interpolate(&mut self, values: [f64; 6], bounds: [f64; 6]) {
        const FITTED: [usize; 4] = [0, 2, 3, 5];
        let at = FITTED.map(|node| NODES[node] as f64);
        let mut newton = FITTED.map(|node| values[node]);
        for order in 1..4 {
            for k in (order..4).rev() {
                newton[k] = (newton[k] - newton[k - 1]) / (at[k] - at[k - order]);
            }
        }
        let cubic = move |i: usize| {
            let t = f64::from(i as i32);
            newton[0] + t * (newton[1] + (t - at[1]) * (newton[2] + (t - at[2]) * newton[3]))
        };
        // Sums, since `max` would hide a NaN.
        let residual: f64 =
            [1, 4].map(|node| (cubic(NODES[node]) - values[node]).abs()).iter().sum();
        let size: f64 = values.iter().map(|value| value.abs()).sum();
        let error = TRUNCATION_MARGIN * residual + NOISE * size;
        self.fill(move |i| (cubic(i), error));
        (self.ulps, self.floor) = (0.0, BOUND_MARGIN * bounds.into_iter().fold(f64::MAX, f64::min));
    }

    /// The offsets whose answer may miss, or may be `record` ULPs or more from the true value.
    pub fn suspects(&self, got: &[[u8; 4]; BLOCK], record: f64) -> impl Iterator<Item = usize> {
        const GROUP: usize = 128;
        // Counting the clear ones vectorises, and few groups need a closer look.
        let mut cleared = [0; BLOCK / GROUP];
        with_wide_vectors(
            #[inline(always)]
            || {
                for (index, count) in cleared.iter_mut().enumerate() {
                    let mut clear = 0;
                    for i in 0..GROUP {
                        clear += usize::from(self.clears(got, index * GROUP + i, record));
                    }
                    *count = clear;
                }
            },
        );
        let doubtful = (0..BLOCK / GROUP).filter(move |&index| cleared[index] < GROUP);
        let offsets = doubtful.flat_map(|index| index * GROUP..(index + 1) * GROUP);
        offsets.filter(move |&i| !self.clears(got, i, record))
    }

    #[inline(always)]
    fn clears(&self, got: &[[u8; 4]; BLOCK], i: usize, record: f64) -> bool {
        const EXPONENT: u64 = 0x7ff << 52;
        const LEAST: f64 = f32::MIN_POSITIVE as f64;
        const MOST: f64 = f32::MAX as f64 / 2.0;
        let (value, error) = (self.values[i], self.errors[i]);
        let distance = (f64::from(f32::from_le_bytes(got[i])) - value).abs() + error;
        let least = value.abs() - error;
        let least = if least > LEAST { least } else { LEAST };
        let ulp = f64::from_bits(least.to_bits() & EXPONENT) * power_of_two(-23);
        // Every comparison is false of a NaN.
        (distance < record * ulp)
            & ((distance < self.ulps * ulp) | (distance < self.floor))
            & (least < MOST)
    }

    #[inline]
    fn fill(&mut self, at: impl Fn(usize) -> (f64, f64)) {
        with_wide_vectors(
            #[inline(always)]
            move || {
                for i in 0..BLOCK {
                    (self.values[i], self.errors[i]) = at(i);
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first input and the spacing of blocks spread over every positive binade.
    fn blocks() -> impl Iterator<Item = (f64, f64)> {
        let spread = (0..0x7f80_0000u32).step_by(BLOCK * 2741);
        let near_one = (0..4).map(|k| 0x3f7f_f800 + k * BLOCK as u32);
        spread.chain(near_one).map(|bits| {
            let [first, second] = [bits, bits + 1].map(|bits| f64::from(f32::from_bits(bits)));
            (first, second - first)
        })
    }

    fn assert_holds(estimate: &Estimate, truth: impl Fn(usize) -> f64) {
        for i in (0..BLOCK).filter(|&i| estimate.errors[i].is_finite()) {
            let (value, error) = (estimate.values[i], estimate.errors[i]);
            let slack = f64::MIN_POSITIVE;
            assert!(
                (value - truth(i)).abs() <= error + slack,
                "{value} ± {error} is not {}",
                truth(i)
            );
        }
    }

    #[test]
    fn rotation_is_within_its_stated_error_at_every_magnitude() {
        let functions = [
            (Periodic::Sin, pxfm::f_sin as fn(f64) -> f64),
            (Periodic::Cos, pxfm::f_cos),
            (Periodic::Tan, pxfm::f_tan),
        ];
        let mut estimate = Estimate::new();
        for (first, spacing) in blocks() {
            let rotations = Rotations::new(spacing);
            for (function, truth) in functions {
                estimate.rotate(function, first, &rotations, 4.0);
                assert_holds(&estimate, |i| truth(first + i as f64 * spacing));
            }
        }
    }

    #[test]
    fn interpolation_is_within_its_stated_error_even_near_singularities() {
        let functions: [fn(f64) -> f64; 6] =
            [pxfm::f_exp, pxfm::f_log, pxfm::f_acos, pxfm::f_atanh, pxfm::f_acosh, |x| 1.0 / x];
        let mut estimate = Estimate::new();
        for (first, spacing) in blocks() {
            for function in functions {
                let truth = |i: usize| function(first + i as f64 * spacing);
                estimate.interpolate(NODES.map(truth), [1.0; 6]);
                assert_holds(&estimate, truth);
            }
        }
    }

    #[test]
    fn only_answers_that_may_miss_or_set_a_record_are_suspects() {
        let mut estimate = Estimate::new();
        estimate.interpolate([1.0; 6], [10.0 * f64::from(f32::EPSILON); 6]);
        let mut got = [1f32.to_le_bytes(); BLOCK];
        got[3] = (1.0 + 2.0 * f32::EPSILON).to_le_bytes();
        got[5] = (1.0 + 20.0 * f32::EPSILON).to_le_bytes();
        got[7] = f32::NAN.to_le_bytes();
        assert_eq!(estimate.suspects(&got, 2.0).collect::<Vec<_>>(), [3, 5, 7]);
        assert_eq!(estimate.suspects(&got, 100.0).collect::<Vec<_>>(), [5, 7]);
    }
}
