//! Tensors of strings. Each element is a 64-bit handle to its text, and equal texts have equal
//! handles, so code that moves or compares elements needs to know nothing of strings.
//!
//! A handle is its text's hash, which keeps digests the same from run to run. The empty string's is
//! zero, as the default padding is. The texts are kept for as long as the process lives.

use std::sync::{LazyLock, PoisonError, RwLock};

use bytes::Bytes;
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::malformed;
use crate::{DType, Error, Tensor};

static TEXTS: LazyLock<RwLock<HashMap<u64, Bytes>>> =
    LazyLock::new(|| RwLock::new([(0, Bytes::new())].into_iter().collect()));

/// The handle of a text, which need not be UTF-8.
pub fn handle(text: &[u8]) -> u64 {
    let mut texts = TEXTS.write().unwrap_or_else(PoisonError::into_inner);
    let mut handle = if text.is_empty() { 0 } else { xxh3_64(text) };
    while *texts.entry(handle).or_insert_with(|| Bytes::copy_from_slice(text)) != text {
        handle = handle.wrapping_add(1);
    }
    handle
}

/// The text of a handle. A number that is no handle gives the empty string.
pub fn text(handle: u64) -> Bytes {
    TEXTS.read().unwrap_or_else(PoisonError::into_inner).get(&handle).cloned().unwrap_or_default()
}

/// The start of a handle's text, in quotes, for messages.
pub fn quoted(handle: u64) -> String {
    const SHOWN: usize = 60;
    let bytes = text(handle);
    let text = String::from_utf8_lossy(&bytes);
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

impl Tensor {
    pub fn from_strings(
        shape: Vec<usize>,
        texts: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Self, Error> {
        let handles: Vec<_> = texts.into_iter().map(|text| handle(text.as_ref())).collect();
        if crate::element_count(&shape)? != handles.len() {
            return Err(malformed!("{} strings do not make the shape {shape:?}", handles.len()));
        }
        Self::from_bits(DType::String, shape, handles)
    }

    /// The elements of a tensor of strings.
    pub fn strings(&self) -> impl Iterator<Item = Bytes> + '_ {
        (0..self.len()).map(|offset| text(self.bits(offset)))
    }

    /// The bytes that another process can read: those of [`Self::bytes`], except that each string
    /// is its length, as four little-endian bytes, and then its text.
    pub fn portable(&self) -> Bytes {
        if self.dtype() != DType::String {
            return self.bytes().clone();
        }
        let parts =
            self.strings().map(|text| [&(text.len() as u32).to_le_bytes(), &text[..]].concat());
        parts.flatten().collect()
    }

    /// The inverse of [`Self::portable`].
    pub fn from_portable(dtype: DType, shape: Vec<usize>, data: Bytes) -> Result<Self, Error> {
        if dtype != DType::String {
            return Self::from_bytes(dtype, shape, data);
        }
        let (mut rest, mut texts) = (&data[..], Vec::new());
        while !rest.is_empty() {
            let parts = rest.split_first_chunk().and_then(|(length, rest)| {
                rest.split_at_checked(u32::from_le_bytes(*length) as usize)
            });
            let (text, after) = parts.ok_or_else(|| malformed!("a string is truncated"))?;
            texts.push(text);
            rest = after;
        }
        Self::from_strings(shape, texts)
    }
}
