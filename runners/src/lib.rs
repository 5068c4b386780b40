//! Internal to opgauge: the supervisor, the runner protocol and the backends.
//!
//! [`Backend::resolve`] turns a user's text into a backend, [`Backend::start`] starts a supervised
//! [`Runner`] process, and [`Runner::run`] takes a [`Job`] to an [`Outcome`]. A Rust engine becomes
//! a runner through [`Engine`] and [`serve_if_asked`]; a Python toolchain through a folder in
//! `backends/`.

#[cfg(not(unix))]
compile_error!("opgauge supervises backends through Unix process groups; on Windows, use WSL");

mod backend;
mod board;
mod catalogue;
mod command;
mod error;
mod files;
mod install;
mod job;
mod location;
mod manifest;
mod os;
mod patterns;
mod probe;
mod protocol;
mod python;
mod serve;
mod spec;
mod supervisor;
mod tensor_format;

pub use backend::Backend;
pub use catalogue::{Entry, Implementation, catalogue};
pub use error::{Error, Unavailable};
pub use files::{ExportLabel, write_exported_output};
pub use install::{InstallError, Toolchain};
pub use job::{Failure, FailureKind, Info, Inputs, Job, Machine, NodePlacement, Outcome, Report};
pub use manifest::{Manifest, OptionRule};
pub use opgauge_onnx::{Placement, Stage};
#[cfg(fuzzing)]
pub use protocol::read_reply;
pub use serve::{
    Context, Engine, Fault, Load, Model, Value, decline_if_asked, serve_if_asked,
    serve_own_if_asked,
};
pub use spec::Spec;
pub use supervisor::Runner;
