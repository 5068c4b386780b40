//! Tensors from their descriptions: the same bits on every platform.

mod draw;
pub(crate) mod limits;
mod put;
mod random;
mod recipe;
mod words;

pub(crate) use random::Random;
pub(crate) use recipe::{MAX_ELEMENTS, Recipe};
