//! Internal to opgauge: the reference interpreter, which gives true values and their bounds.
//!
//! Each operator is written once, in `ops`, as the spec's formula over `Num`: a number that carries
//! its true value in f64 (or as an integer) and a bound on what a sound backend may give instead.
//! The bounds therefore follow from the formulas.
//!
//! To add an operator, write a kernel in its family's file and add a line to that file's table.

mod arithmetic;
mod boundary;
mod call;
mod choices;
mod error;
mod error_model;
mod formula;
mod interpreter;
pub mod memory;
mod ops;
mod output;
mod propagation;
mod readings;
mod shape;
mod value;
mod vectors;

pub use arithmetic::Function;
pub use error::Error;
pub use error_model::{Allowance, Allowances, Emulation, ErrorModel, SumOrder};
pub use formula::{Decomposition, Detail, Request, decompose, is_decomposable};
pub use opgauge_judge::{Element, Expected};
pub use ops::operators;
pub use readings::{Reading, Readings, evaluate};
pub use vectors::with_wide_vectors;
