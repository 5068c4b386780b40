//! Internal to opgauge: the built-in cases and the generator that expands them.
//!
//! A TOML file is read into specs (`format`). `expand` multiplies each by opsets and types into
//! expansions, which `graph` checks without data, and later assembles with tensors from `data`.
//! `docs/cases.md` describes the format.

mod build_error;
mod case;
mod catalog;
mod data;
mod error;
mod expand;
mod folders;
mod format;
mod graph;
mod selection;

pub use case::{Built, Case, DataSet};
pub use error::{Error, FileError};
pub use format::schema::schema;
pub use selection::{Opsets, Selection, Tier, patterns, select};
