//! Internal to opgauge: makes up graphs, and turns the failures among them into findings.
//!
//! A [`Generator`] makes the graph that has a given number, steered by the [`Experience`] so far.
//! [`explore`] checks graph after graph, shrinks each failure, and groups the failures by what is
//! left of them. A [`Folder`] holds the outcome. `docs/explore.md` describes all this for users.

mod campaign;
mod cause;
mod error;
mod experience;
mod finding_log;
mod folder;
mod generate;
mod reordering;
mod screening;
mod triage;

pub use campaign::{Backend, Explored, Extent, Plan, Progress, explore};
pub use error::Error;
pub use experience::Experience;
pub use folder::{Contents, Folder};
pub use generate::{Generator, Graph};
