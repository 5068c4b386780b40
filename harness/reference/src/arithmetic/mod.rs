//! Arithmetic that accounts for rounding: each result has a true value and a bound on its error.

mod basic;
mod choice;
mod comparison;
mod elementary;
mod lanes;
mod num;
mod panel;
mod product;
mod sum;
mod working;

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use choice::Choice;
pub use elementary::Function;
pub(crate) use num::Num;
pub(crate) use product::Matrix;
pub(crate) use working::Working;

use crate::ErrorModel;

/// The operations whose bounds depend on the error model: functions, sums and matrix products.
pub(crate) struct Math<'a> {
    pub model: &'a ErrorModel,
    summed: AtomicBool,
}

impl<'a> Math<'a> {
    pub fn new(model: &'a ErrorModel) -> Self {
        Self { model, summed: AtomicBool::new(false) }
    }

    /// Whether any sum was taken, so that an output may be small only through cancellation.
    pub fn has_summed(&self) -> bool {
        self.summed.load(Ordering::Relaxed)
    }

    fn note_sum(&self) {
        if !self.has_summed() {
            self.summed.store(true, Ordering::Relaxed);
        }
    }
}
