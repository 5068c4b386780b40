//! Several dot products at once. Each has every bit of the value and the bound that [`Math::dot`]
//! gives it, since each lane takes the same steps in the same order.

use super::panel::PANEL;
use super::sum::Terms;
use super::{Math, Num, Working};
use crate::with_wide_vectors;

type Lanes = [f64; PANEL];

/// The operands of `N` dot products on one side, as plain floats.
pub(super) struct Operands<const N: usize> {
    values: Vec<[f64; N]>,
    bounds: Vec<[f64; N]>,
    rounded: [bool; N],
    /// Whether no number needs the care of [`Math::dot`].
    pub is_ordinary: [bool; N],
}

impl<const N: usize> Operands<N> {
    pub fn new(depth: usize) -> Self {
        let zeros = vec![[0.0; N]; depth];
        Self { values: zeros.clone(), bounds: zeros, rounded: [false; N], is_ordinary: [true; N] }
    }

    #[inline]
    pub fn fill(&mut self, lane: usize, at: impl Fn(usize) -> Num) {
        let (mut rounded, mut is_ordinary) = (false, true);
        for (k, (values, bounds)) in self.values.iter_mut().zip(&mut self.bounds).enumerate() {
            let number = at(k).operand();
            (values[lane], bounds[lane]) = (number.value(), number.bound);
            rounded |= number.rounded;
            is_ordinary &= number.is_ordinary();
        }
        (self.rounded[lane], self.is_ordinary[lane]) = (rounded, is_ordinary);
    }
}

impl Num {
    /// Neither open nor so large or small that a product or its square could leave f64's range.
    #[inline]
    pub(super) fn is_ordinary(self) -> bool {
        let x = self.value();
        !self.is_open() && (x == 0.0 || (1e-70..1e70).contains(&x.abs()))
    }
}

#[derive(Default)]
struct Tallies {
    total: Lanes,
    magnitudes: Lanes,
    absorbed: Lanes,
    inherited: Lanes,
    roundings: Lanes,
    quantum: Lanes,
    largest: Lanes,
    scaled_squares: Lanes,
}

impl Math<'_> {
    /// Fills `line` with the dot products of `row` and the first columns of `panel`. Those of
    /// operands that are not ordinary mean nothing.
    pub(super) fn dots(
        &self,
        working: Working,
        row: &Operands<1>,
        panel: &Operands<PANEL>,
        line: &mut [Num],
    ) {
        let all = with_wide_vectors(
            #[inline(always)]
            || tally(working, row, panel),
        );
        for (lane, element) in line.iter_mut().enumerate() {
            let norm = all.largest[lane] * all.scaled_squares[lane].sqrt();
            let terms = Terms {
                total: all.total[lane],
                magnitudes: all.magnitudes[lane],
                norm,
                absorbed: all.absorbed[lane],
                inherited: all.inherited[lane],
                roundings: all.roundings[lane],
                quantum: all.quantum[lane],
                rounded: row.rounded[0] || panel.rounded[lane],
            };
            *element = self.bounded_sum(working, terms);
        }
    }
}

/// Every branch is a choice between two values, so that the inner loop becomes vector instructions.
#[inline(always)]
fn tally(working: Working, row: &Operands<1>, panel: &Operands<PANEL>) -> Tallies {
    let pick = |condition: bool, yes: f64, no: f64| if condition { yes } else { no };
    let (unit, format) = (working.unit(), working.format());
    let (smallest, least) = (format.min_normal(), format.min_positive());
    let mut all =
        Tallies { total: [-0.0; PANEL], quantum: [f64::INFINITY; PANEL], ..Tallies::default() };
    let lefts = row.values.iter().zip(&row.bounds);
    for ((&[a], &[a_bound]), (b, b_bound)) in lefts.zip(panel.values.iter().zip(&panel.bounds)) {
        for i in 0..PANEL {
            let term = a * b[i];
            let size = term.abs();
            let counts = size > 0.0;
            all.absorbed[i] += pick(size <= unit * all.total[i].abs(), term, -0.0);
            all.total[i] += term;
            all.inherited[i] += a_bound * b[i].abs() + b_bound[i] * a.abs() + a_bound * b_bound[i];
            all.inherited[i] +=
                pick(counts & (size < smallest), pick(working.flush, size, least), 0.0);
            all.magnitudes[i] += size;
            all.roundings[i] += pick(counts, 1.0, 0.0);
            let quantum = lowest_bit(a) * lowest_bit(b[i]);
            all.quantum[i] = pick(counts & (quantum < all.quantum[i]), quantum, all.quantum[i]);

            let (largest, squares) = (all.largest[i], all.scaled_squares[i]);
            let grows = size > largest;
            all.largest[i] = pick(grows, size, largest);
            let ratio = pick(grows, largest, size) / pick(counts, all.largest[i], 1.0);
            all.scaled_squares[i] =
                pick(grows, 1.0 + squares * ratio * ratio, squares + ratio * ratio);
        }
    }
    all
}

/// The value of the lowest set bit of a normal number.
#[inline(always)]
fn lowest_bit(x: f64) -> f64 {
    let bits = x.abs().to_bits();
    let rest = if bits << 12 == 0 { 0 } else { bits & bits.wrapping_sub(1) };
    x.abs() - f64::from_bits(rest)
}

#[cfg(test)]
mod tests {
    use opgauge_onnx::DType;
    use rand_xoshiro::SplitMix64;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;
    use crate::ErrorModel;
    use crate::arithmetic::Matrix;

    #[test]
    fn a_small_product_has_the_bits_of_its_dot_products() {
        let mut random = SplitMix64::seed_from_u64(1);
        let mut below = |limit: usize| random.next_u64() as usize % limit;
        let odd = [0.0, -0.0, 1e-5, 1e-7, 1e-25, 1e-41, 6e4, 1e30, 1e80, f64::INFINITY, f64::NAN];
        for round in 0..3000 {
            let [bounds, flush_subnormals, independent_terms, f16_sums] =
                [0; 4].map(|_| below(3) > 0);
            let model = ErrorModel {
                bounds,
                flush_subnormals,
                independent_terms,
                f16_sums,
                ..ErrorModel::default()
            };
            let working = Working::of([DType::F16, DType::F32, DType::F64][below(3)], &model);
            let [rows, depth, columns] = [3, 20, 19].map(|most| 1 + below(most));
            let [a, b] = [rows, columns].map(|count| {
                let divisor = [1.0, 64.0, 997.0][below(3)];
                let number = |_| match below(10 + round % 7 * 100) {
                    0 => Num::new(working, odd[below(odd.len())]),
                    _ => Num::new(working, (below(201) as f64 - 100.0) / divisor),
                };
                (0..count * depth).map(number).collect::<Vec<_>>()
            });
            let math = Math::new(&model);
            let product = math.matrix_product(
                Matrix { rows, columns: depth, at: &|row, k| a[row * depth + k] },
                Matrix { rows: depth, columns, at: &|k, column| b[column * depth + k] },
            );
            let dots =
                a.chunks(depth).flat_map(|row| b.chunks(depth).map(move |column| (row, column)));
            let dots =
                dots.map(|(row, column)| math.dot(row.iter().copied().zip(column.iter().copied())));
            let shown =
                |x: Num| format!("{:?}", (x.value(), x.bound, x.working, x.rounded, x.overflowed));
            assert!(product.into_iter().map(shown).eq(dots.map(shown)), "round {round}");
        }
    }
}
