//! Internal to opgauge: examines and repairs a user's own model.
//!
//! A [`Subject`] is the model with its samples of inputs, and [`check`] gives the verdict on it as a
//! whole. Everything else starts from that verdict. A walk takes a model node by node; a piece is a
//! few nodes as a model of their own, for the reference or for a [`Bench`] with a backend.

pub mod audit;
mod bench;
mod blame;
pub mod check;
pub mod constraints;
mod deviation;
mod edit;
mod error;
pub mod fix;
mod inline;
mod inputs;
pub mod layers;
mod output_folder;
mod pass;
mod piece;
mod random;
mod rules;
pub mod shrink;
mod slice;
mod subject;
mod trace;
mod walk;

pub use bench::{Bench, Lab, Watch};
pub use error::Error;
pub use inputs::{Frozen, ShapeArg};
pub use output_folder::OutputFolder;
use piece::Piece;
pub use subject::Subject;
pub use walk::Dependence;
use walk::{Gap, Operand, Step, Walk};
