//! Internal to opgauge: plans, runs and judges cases.
//!
//! A [`Target`] is a backend with the profile that judges it. A [`Check`] takes one case to one
//! result on a target, and a [`Session`] does that for many cases in parallel, with a journal.
//! Each failure is put to `experiments`, and [`diagnose`] then reads the results as a whole.

mod bisect;
mod bless;
mod check;
pub mod coverage;
mod details;
mod diagnosis;
mod error;
mod experiments;
mod export;
mod header;
mod log_tail;
mod out_dir;
mod profile;
mod resume;
mod semaphore;
mod session;
mod shard;
mod sweep;
mod target;
mod traits;

pub use bisect::{Bisection, Observation, bisect};
pub use bless::{BlessError, bless};
pub use check::describe::node as describe_node;
pub use check::{Check, Checked, Expect, Obstacle, Reruns, Settings, check};
pub use details::Aligned;
pub use diagnosis::diagnose;
pub use error::{CaseError, Error};
pub use experiments::{add_controls, explain};
pub use export::{Exported, export, write_test_folder};
pub use header::{cases_of, start_run};
pub use log_tail::log_tail;
pub use out_dir::{OutDir, RUN_SIGNATURE, refuse_foreign};
pub use profile::{Profile, ProfileError, Rule};
pub use resume::Earlier;
pub use session::{Finished, Plan, Progress, Session};
pub use shard::Shard;
pub use sweep::{Operator, SweepError, SweepPlan, Sweeper};
pub use target::Target;
