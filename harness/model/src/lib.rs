//! Internal to opgauge: examines and repairs a user's own model.
//!
//! A [`Subject`] is the model with one set of inputs. A walk takes it node by node, and gives each
//! as a piece: a model of its own, for the reference or for a [`Bench`] with a backend.

pub mod audit;
mod bench;
pub mod constraints;
mod error;
pub mod fix;
mod inline;
mod inputs;
pub mod layers;
mod ledger;
mod piece;
mod rules;
pub mod shrink;
mod slice;
mod subject;
mod walk;

pub use bench::Bench;
pub use error::Error;
pub use inputs::ShapeArg;
pub use ledger::Ledger;
use piece::Piece;
pub use subject::Subject;
pub use walk::Dependence;
use walk::{Gap, Operand, Step, Walk};
