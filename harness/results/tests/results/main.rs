//! Tests of what a run records, and of what is derived from it.

mod baselines;
mod blessing;
mod diffs;
mod erratic;
mod merging;
mod runs;
mod storage;
mod worsening;
