//! Comparisons, choices and steps. Where an uncertain value feeds one, both sides are right.

use std::cmp::Ordering;

use super::Num;

impl Num {
    /// The order of the true values; `None` if either is NaN. Use the methods below where the
    /// answer becomes an output, since they also track doubt.
    #[inline]
    pub fn order(self, other: Self) -> Option<Ordering> {
        if self.is_float() || other.is_float() {
            self.value().partial_cmp(&other.value())
        } else {
            Some(self.integer().cmp(&other.integer()))
        }
    }

    /// Whether a backend might find the two in another order.
    #[inline]
    pub fn is_near(self, other: Self) -> bool {
        let (a, b) = (self.operand(), other.operand());
        let slack = a.bound + b.bound;
        slack == f64::INFINITY || (slack > 0.0 && (a.value() - b.value()).abs() <= slack)
    }

    /// Whether the two differ, but a backend might find them equal.
    #[inline]
    pub fn may_meet(self, other: Self) -> bool {
        self.order(other).is_some_and(Ordering::is_ne) && self.is_near(other)
    }

    /// A bool: whether the order of the two passes `test`, as in `a.compare(b, Ordering::is_lt)`.
    /// It is false if either is NaN, and has a bound of 1 if it could go either way.
    #[inline]
    pub fn compare(self, other: Self, test: fn(Ordering) -> bool) -> Self {
        let truth = Self::bool(self.order(other).is_some_and(test));
        let bound = if self.is_near(other) { 1.0 } else { 0.0 };
        Self { bound, ..truth }.open_if(self.operand().is_open() || other.operand().is_open())
    }

    /// `then` if this is true, else `otherwise`. If it is in doubt, the bound covers both.
    #[inline]
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        let (chosen, other) = if self.is_true() { (then, otherwise) } else { (otherwise, then) };
        if self.bound == 0.0 {
            return chosen;
        }
        let gap = if chosen.order(other) == Some(Ordering::Equal) {
            0.0
        } else {
            (chosen.value() - other.value()).abs()
        };
        Self { bound: chosen.bound.max(gap + other.bound), ..chosen }
            .open_if(self.is_open() || gap.is_nan())
    }

    /// The larger. NaN wins; where the spec is silent on NaN, the caller opens the result.
    #[inline]
    pub fn max(self, other: Self) -> Self {
        self.extreme(other, Ordering::Greater)
    }

    /// The smaller. NaN wins, as in [`Self::max`].
    #[inline]
    pub fn min(self, other: Self) -> Self {
        self.extreme(other, Ordering::Less)
    }

    #[inline]
    fn extreme(self, other: Self, side: Ordering) -> Self {
        let first = self.is_nan() || self.order(other).is_some_and(|order| order != side.reverse());
        let (chosen, rival) = if first { (self, other) } else { (other, self) };
        let reach = rival.bound - (chosen.value() - rival.value()).abs();
        Self { bound: chosen.bound.max(reach), ..chosen }.open_if(rival.is_open())
    }

    /// Applies a non-decreasing function whose results are exact, such as floor, to a real.
    #[inline]
    pub fn step(self, function: impl Fn(f64) -> f64) -> Self {
        let x = self.operand();
        let y = function(x.value());
        let mut result = Self::exact(x.working, y).open_if(x.is_open());
        if x.bound > 0.0 && x.value().is_finite() && !x.is_open() {
            let jump = |end: f64| if function(end) == y { 0.0 } else { (function(end) - y).abs() };
            let jumps = [jump(x.value() - x.bound), jump(x.value() + x.bound)];
            result.bound = jumps[0].max(jumps[1]);
            result = result.open_if(jumps.iter().any(|jump| jump.is_nan()));
        }
        result
    }
}
