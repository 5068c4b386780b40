//! The ONNX protobuf messages, with what is needed to build and inspect them.

mod attribute;
mod edit;
mod graph;
mod messages;
mod tensor;
pub(crate) mod text;

pub use attribute::{AttributeKind, AttributeValue};
pub use messages::*;
pub use prost::Message;
