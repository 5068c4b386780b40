//! Numerical conformance tests for ONNX operators, in any crate's `cargo test`.
//!
//! A [`Suite`] turns a backend, a selection of cases and a baseline into tests. Give it a test
//! target of its own, with `harness = false`:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     opgauge::Suite::backend("ort@1.32.0").ops(["Softmax"]).baseline("tests/ort.toml").run()
//! }
//! ```
//!
//! `OPGAUGE_BLESS=1 cargo test` writes the baseline. From then on a test fails when its case
//! breaks, gets worse or is fixed. To measure an engine written in Rust, implement [`Engine`] and
//! start from [`Suite::engine`]. For one operator, give [`Suite::kernel`] a closure over arrays.

#![warn(missing_docs)]

mod embedded;
mod library;

pub use embedded::serve_builtin;
pub use library::{
    Case, DType, Element, Engine, Error, Fault, Graph, Node, Operands, Outputs, Port, Suite,
    Tensor, Tier,
};
pub use {half, libtest_mimic, ndarray};
