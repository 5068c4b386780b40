//! Internal to opgauge: ONNX types, rounding, tensors, files and operator signatures.

pub mod calls;
pub mod container;
mod dtype;
mod error;
mod execution;
mod external;
pub mod file;
mod float;
pub mod folder;
pub mod limits;
pub mod model;
pub mod npy;
mod packing;
pub mod proto;
mod scalar;
pub mod shape;
pub mod signature;
pub mod strings;
mod suggest;
mod tensor;

pub use bytes::Bytes;
pub use container::Container;
pub use dtype::DType;
pub use error::{Error, FileError};
pub use execution::{Placement, Stage};
pub use float::{FloatFormat, power_of_two};
pub use scalar::Scalar;
pub use suggest::{did_you_mean, suggest};
pub use tensor::{Tensor, element_count};
