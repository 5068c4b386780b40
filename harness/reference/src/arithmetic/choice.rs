//! An element that the spec allows to be one of several numbers.

use super::{Num, Working};

/// The numbers that one element may be, each with its own bound. A choice has no arithmetic, so it
/// is the last thing that a kernel says of an element.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    /// The one that the reference itself answers with.
    first: Num,
    others: Vec<Num>,
}

impl From<Num> for Choice {
    #[inline(always)]
    fn from(first: Num) -> Self {
        Self { first, others: Vec::new() }
    }
}

impl Num {
    /// This number or any of `others`. If one of them is open, so is the element.
    pub fn or(self, others: impl IntoIterator<Item = Num>) -> Choice {
        let mut others: Vec<_> = others.into_iter().collect();
        if self.is_open() || others.iter().any(|other| other.is_open()) {
            return self.open_if(true).into();
        }
        let same = |a: Num, b: Num| {
            (a.is_nan() && b.is_nan()) || (a.payload == b.payload && a.bound == b.bound)
        };
        others.retain(|&other| !same(self, other));
        others.sort_by(|a, b| a.value().total_cmp(&b.value()));
        others.dedup_by(|a, b| same(*a, *b));
        others.shrink_to_fit();
        Choice { first: self, others }
    }

    /// This number, or if `condition` holds any of these constants too.
    #[inline]
    pub fn or_if<const N: usize>(self, condition: bool, constants: [f64; N]) -> Choice {
        if condition { self.or(constants.map(|x| self.constant(x))) } else { self.into() }
    }

    /// `function` of this number. A subnormal may be taken as zero, and where no bound covers both
    /// results, as at a pole, either is right.
    #[inline(always)]
    pub fn flushed_or_not(self, function: impl Fn(Num) -> Num) -> Choice {
        let result = function(self);
        if !(result.is_open()
            && self.working.flush
            && self.working.format().is_subnormal(self.value()))
        {
            return result.into();
        }
        let kept = Self { working: Working { flush: false, ..self.working }, ..self };
        let back = |result: Num| Self { working: self.working, ..result };
        back(function(kept)).or([0.0, -0.0].map(|zero| function(self.constant(zero))))
    }
}

impl Choice {
    /// Any of `candidates`, of which there is at least one.
    pub fn among(candidates: impl IntoIterator<Item = Num>) -> Self {
        let mut candidates = candidates.into_iter();
        candidates.next().expect("there is a candidate").or(candidates)
    }

    /// The memory for an element with `count` candidates: in a list that may have doubled, and then
    /// as the judge's alternatives.
    pub fn bytes(count: usize) -> usize {
        let alternative = size_of::<(usize, opgauge_judge::Element)>();
        2 * size_of::<(usize, Self)>() + (count - 1) * (size_of::<Num>() + alternative)
    }

    pub fn first(&self) -> Num {
        self.first
    }

    #[inline(always)]
    pub fn is_single(&self) -> bool {
        self.others.is_empty()
    }

    pub fn candidates(&self) -> impl Iterator<Item = Num> + '_ {
        std::iter::once(self.first).chain(self.others.iter().copied())
    }

    pub fn count(&self) -> usize {
        1 + self.others.len()
    }

    /// The candidate at `position`, or the first if there are not that many.
    pub fn candidate(&self, position: usize) -> Num {
        self.candidates().nth(position).unwrap_or(self.first)
    }

    /// Everything that `next` allows for any candidate.
    #[inline]
    pub fn then<E: Into<Self>>(self, next: impl Fn(Num) -> E) -> Self {
        if self.is_single() {
            return next(self.first).into();
        }
        let each = self.candidates().map(|candidate| next(candidate).into());
        Self::among(each.flat_map(|Self { first, others }| std::iter::once(first).chain(others)))
    }

    pub fn open_if(self, open: bool) -> Self {
        if open { self.first.open_if(true).into() } else { self }
    }

    /// The number for work that cannot follow each candidate: open, unless there is only one.
    #[inline(always)]
    pub fn or_open(&self) -> Num {
        self.first.open_if(!self.is_single())
    }
}
