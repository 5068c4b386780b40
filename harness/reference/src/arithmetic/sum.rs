//! Sums and dot products, with a bound that holds for every order of addition.

use opgauge_onnx::{DType, FloatFormat, power_of_two};

use super::basic::{may_be_zero, product_error, significant_bits};
use super::{Math, Num, Working};
use crate::{Emulation, SumOrder};

/// The share of a sum that may be lost to a total kept in f16, where that is allowed at all.
const LARGEST_F16_DRIFT: f64 = 1.0 / 16.0;

/// What the bound of a sum depends on. The terms are finite.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub total: f64,
    pub magnitudes: f64,
    /// The square root of the sum of squares.
    pub norm: f64,
    /// The sum of the terms too small to move the total before them. They are lost alike, so
    /// their errors do not cancel.
    pub absorbed: f64,
    /// The error that the terms arrive with.
    pub inherited: f64,
    /// How many roundings the worst-placed term can meet.
    pub roundings: f64,
    /// A power of two that divides every term.
    pub quantum: f64,
    pub rounded: bool,
}

/// The largest power of two that divides `x`.
#[inline]
pub(super) fn quantum(x: f64) -> f64 {
    if x == 0.0 {
        return f64::INFINITY;
    }
    FloatFormat::F64.ulp(x) * power_of_two(53 - significant_bits(x) as i32)
}

impl Math<'_> {
    /// The sum, accumulated in f32 at least and left in that type: the node's output rounds it.
    /// An empty sum is an integer zero, which takes the type of whatever it meets.
    pub fn sum(&self, terms: impl IntoIterator<Item = Num>) -> Num {
        self.accumulate(&mut terms.into_iter().map(|term| (term, None)))
    }

    /// The sum of products, each formed in the accumulator's type as in [`Self::sum`].
    pub fn dot(&self, pairs: impl IntoIterator<Item = (Num, Num)>) -> Num {
        self.accumulate(&mut pairs.into_iter().map(|(a, b)| (a, Some(b))))
    }

    /// The mean, in the accumulator's type. That of nothing is open.
    pub fn mean(&self, terms: impl IntoIterator<Item = Num>) -> Num {
        let mut count = 0usize;
        let sum = self.sum(terms.into_iter().inspect(|_| count += 1));
        sum / sum.constant(count)
    }

    /// The sum of each prefix, as [`Self::sum`] gives it, in linear time.
    pub fn running_sums(&self, terms: &[Num]) -> Vec<Num> {
        self.note_sum();
        let Some(first) = terms.first() else { return Vec::new() };
        let working = first.working.accumulator();
        if !working.dtype.is_float() || working.emulation.is_some() {
            let add = |total: &mut Num, term: &Num| {
                *total = *total + term.to(working);
                Some(*total)
            };
            return terms.iter().scan(Num::new(working, 0), add).collect();
        }
        let mut tally = Tally::new(working, self);
        let add = |&term: &Num| {
            tally.add(term, None);
            tally.total(self)
        };
        terms.iter().map(add).collect()
    }

    fn accumulate(&self, terms: &mut impl Iterator<Item = (Num, Option<Num>)>) -> Num {
        self.note_sum();
        let Some(first) = terms.next() else { return Num::int(0) };
        let working = first.0.working.join(first.1.unwrap_or(first.0).working).accumulator();
        if !working.dtype.is_float() || working.emulation.is_some() {
            return unbounded_sum(working, &mut std::iter::once(first).chain(terms));
        }
        let (mut tally, mut next) = (Tally::new(working, self), Some(first));
        while let Some((a, b)) = next {
            tally.add(a, b);
            next = terms.next();
        }
        tally.total(self)
    }

    /// How much of `error_in_f16`, which a total kept in f16 can make, is allowed in a sum of this
    /// size. A long sum can lose half its value in that way, and that is never allowed.
    pub fn f16_drift(&self, error_in_f16: f64, size: f64) -> f64 {
        if self.model.f16_sums { error_in_f16.min(size * LARGEST_F16_DRIFT) } else { 0.0 }
    }

    /// The error that adding up makes, if the total is kept in `working`.
    #[inline(always)]
    fn error_of_adding(&self, working: Working, sum: &Terms) -> f64 {
        // While every partial sum fits the significand, any order is exact.
        let exact = !sum.rounded
            && sum.magnitudes <= sum.quantum * power_of_two(working.format().precision() as i32);
        let (unit, n) = (working.unit(), sum.roundings);
        let worst = n * unit * sum.magnitudes;
        match (exact, self.model.independent_terms) {
            (true, _) => 0.0,
            (false, false) => worst,
            (false, true) => {
                let random = (n.sqrt() + 1.0) * (unit * sum.total.abs() + 2.0 * unit * sum.norm);
                worst.min(random + sum.absorbed.abs())
            }
        }
    }

    pub(super) fn bounded_sum(&self, working: Working, sum: Terms) -> Num {
        let mut own = self.error_of_adding(working, &sum);
        if self.model.f16_sums {
            let in_f16 = self.error_of_adding(Working::plain(DType::F16), &sum);
            own = own.max(self.f16_drift(in_f16, sum.total.abs().max(sum.norm)));
        }
        let mut result = Num::real(working, sum.total, sum.inherited, own);
        result.rounded |= sum.rounded;
        // With terms of both signs, whether a partial sum overflows depends on the order.
        let one_sign = sum.total.abs() == sum.magnitudes;
        let largest_partial = sum.magnitudes / 2.0 + sum.total.abs() / 2.0;
        result.open_if(sum.total.is_nan() || (!one_sign && working.overflows(largest_partial)))
    }
}

/// A sum of reals, or of their products, as far as it has come.
struct Tally {
    working: Working,
    /// Its smallest normal value and its unit roundoff.
    smallest: f64,
    unit: f64,
    sum: Terms,
    /// The sum of the terms that are not finite.
    special: f64,
    open: bool,
    products: bool,
    /// Only some bounds need the norm, which costs a division a term.
    wants_norm: bool,
    largest: f64,
    scaled_squares: f64,
}

impl Tally {
    fn new(working: Working, math: &Math) -> Self {
        let sum = Terms {
            // The identity that keeps the sign of a lone −0.
            total: -0.0,
            magnitudes: 0.0,
            norm: 0.0,
            absorbed: 0.0,
            inherited: 0.0,
            roundings: 0.0,
            quantum: f64::INFINITY,
            rounded: false,
        };
        Self {
            working,
            smallest: working.format().min_normal(),
            unit: working.unit(),
            sum,
            special: 0.0,
            open: false,
            products: false,
            wants_norm: math.model.independent_terms || math.model.f16_sums,
            largest: 0.0,
            scaled_squares: 0.0,
        }
    }

    #[inline(always)]
    fn add(&mut self, a: Num, b: Option<Num>) {
        self.products |= b.is_some();
        let b = b.unwrap_or(Num::exact(self.working, 1.0));
        if a.working != b.working {
            return self.add_product(a, b);
        }
        a.working.unfolded(
            #[inline(always)]
            |working| self.add_product(Num { working, ..a }, Num { working, ..b }),
        );
    }

    #[inline(always)]
    fn add_product(&mut self, a: Num, b: Num) {
        let (working, sum) = (self.working, &mut self.sum);
        let (a, b) = (a.operand(), b.operand());
        let term = a.value() * b.value();
        self.open |= a.is_open() || b.is_open();
        if !(a.value().is_finite() && b.value().is_finite()) {
            self.open |= may_be_zero(a) || may_be_zero(b);
            self.special += term;
            return;
        }
        let size = term.abs();
        if size <= self.unit * sum.total.abs() {
            sum.absorbed += term;
        }
        sum.total += term;
        sum.inherited += product_error(a, b);
        sum.rounded |= a.rounded || b.rounded;
        if a.value() != 0.0 && b.value() != 0.0 {
            sum.magnitudes += size;
            sum.roundings += 1.0;
            if !sum.rounded {
                sum.quantum = sum.quantum.min(quantum(a.value()) * quantum(b.value()));
            }
            if size < self.smallest {
                sum.inherited += if working.flush { size } else { working.rounding(size) };
            }
            if !self.wants_norm {
                return;
            }
            // Scaled by the largest term so far, so that the squares neither overflow nor vanish.
            if size > self.largest {
                self.scaled_squares =
                    1.0 + self.scaled_squares * (self.largest / size) * (self.largest / size);
                self.largest = size;
            } else if size > 0.0 {
                self.scaled_squares += (size / self.largest) * (size / self.largest);
            }
        }
    }

    fn total(&self, math: &Math) -> Num {
        let Self { working, mut sum, special, open, .. } = *self;
        if special != 0.0 {
            return Num::exact(working, special)
                .open_if(open || (!special.is_nan() && working.overflows(sum.magnitudes)));
        }
        sum.norm = self.largest * self.scaled_squares.sqrt();
        if !self.products {
            sum.roundings = (sum.roundings - 1.0).max(0.0);
        }
        math.bounded_sum(working, sum).open_if(open)
    }
}

/// A sum of integers, or one that is rounded as an emulated backend rounds it.
fn unbounded_sum(working: Working, terms: &mut dyn Iterator<Item = (Num, Option<Num>)>) -> Num {
    let Some(emulation) = working.emulation.filter(|_| working.dtype.is_float()) else {
        return integer_sum(working, terms);
    };
    let term =
        |(a, b): (Num, Option<Num>)| b.map_or(a.to(working), |b| a.to(working) * b.to(working));
    emulated_sum(emulation, &terms.map(term).collect::<Vec<_>>())
}

/// Only the total must fit the type: partial sums that wrap come right again.
fn integer_sum(working: Working, terms: impl Iterator<Item = (Num, Option<Num>)>) -> Num {
    let (mut total, mut bound) = (Some(0i128), 0.0);
    for (a, b) in terms {
        let b = b.unwrap_or(Num::int(1));
        total = total.and_then(|total| total.checked_add(a.integer().checked_mul(b.integer())?));
        bound += if a.is_open() || b.is_open() { f64::INFINITY } else { product_error(a, b) };
    }
    Num::whole(working, total.unwrap_or(0)).open_if(total.is_none()).allowing(bound)
}

/// `terms` is not empty.
fn emulated_sum(emulation: Emulation, terms: &[Num]) -> Num {
    const LANES: usize = 8;
    let in_turn =
        |terms: &mut dyn Iterator<Item = Num>| terms.reduce(|a, b| a + b).unwrap_or(Num::int(0));
    match emulation.order {
        SumOrder::Backward => in_turn(&mut terms.iter().rev().copied()),
        SumOrder::Pairwise if terms.len() > 2 => {
            let (left, right) = terms.split_at(terms.len() / 2);
            emulated_sum(emulation, left) + emulated_sum(emulation, right)
        }
        SumOrder::Lanes => {
            let lane = |start: usize| in_turn(&mut terms[start..].iter().step_by(LANES).copied());
            in_turn(&mut (0..terms.len().min(LANES)).map(lane))
        }
        _ => in_turn(&mut terms.iter().copied()),
    }
}
