//! The public library. Its types wrap the internal crates', which are free to change.

mod case;
mod engine;
mod kernel;
mod suite;
mod tensor;
mod trials;

use std::fmt;

pub use case::{Case, Node};
pub use engine::{Engine, Fault, Graph, Port};
pub use kernel::{Operands, Outputs};
pub use suite::{Suite, Tier};
pub use tensor::{DType, Element, Tensor};

/// A suite that cannot be set up, or a tensor that is not as described.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }

    /// Keeps the source line and the advice of a mistake in a case file or a profile.
    fn diagnosed(cause: impl miette::Diagnostic) -> Self {
        let mut text = String::new();
        let handler = miette::GraphicalReportHandler::new_themed(miette::GraphicalTheme::none());
        match handler.with_wrap_lines(false).render_report(&mut text, &cause) {
            Ok(()) => Self(text),
            Err(_) => Self::new(cause),
        }
    }
}
