//! The sizes past which a file is refused before anything large is allocated.

/// Dimensions of one tensor.
pub const MAX_RANK: usize = 32;
/// Elements of one stored tensor.
pub const MAX_ELEMENTS: usize = 1 << 33;
/// Bytes of one protobuf file. The format allows no more; larger models use external data.
pub const MAX_PROTOBUF_BYTES: u64 = i32::MAX as u64;
/// Bytes of one .npy or .npz file, and of one array unpacked from it.
pub const MAX_ARRAY_BYTES: u64 = 4 << 30;
/// Bytes of one baseline, backend file or profile.
pub const MAX_TEXT_BYTES: u64 = 64 << 20;
/// Subgraphs and function calls inside one another.
pub const MAX_NESTING: usize = 32;
/// Nodes of a model that has functions, once each call is replaced by the function's body.
pub const MAX_EXPANDED_NODES: usize = 1 << 18;
