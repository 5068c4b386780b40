//! Internal to opgauge: the judge, which alone can say that an answer passes.
//!
//! [`judge`] compares a backend's outputs with what is [`Expected`] of them. Every record holds
//! its status as a [`Verdict`], and no other crate can make one that passes:
//!
//! ```compile_fail
//! opgauge_judge::Verdict(opgauge_judge::Status::Pass);
//! ```

mod comparison;
mod conclusion;
mod criteria;
mod expected;
mod screen;
mod similarity;
mod status;
mod verdict;

pub use comparison::{Comparison, Grade, Measured, Quirk};
pub use conclusion::{Judgement, judge};
pub use criteria::{Criteria, Limit};
pub use expected::{Element, Expected};
pub use screen::plain_pass;
pub use similarity::Similarity;
pub use status::Status;
pub use verdict::Verdict;
