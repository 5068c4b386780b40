//! Rescues a file whose names or comments are not UTF-8, as tools write them under a GBK or Latin-1
//! locale. Engines in C++ never look, so such files are in use.

use prost::encoding::{
    DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field,
};

/// Protobuf's own limit on messages inside one another.
const MAX_DEPTH: usize = 100;

/// What a length-delimited field holds: text, or one of the messages that have text in them.
#[derive(Clone, Copy)]
pub(crate) enum Layout {
    Text,
    Model,
    Import,
    Entry,
    Graph,
    Function,
    Node,
    Attribute,
    Tensor,
    Sparse,
    ValueInfo,
    Type,
    ElementType,
    Container,
    TensorType,
    Shape,
    Dimension,
}

impl Layout {
    /// The numbers are those of `messages`.
    fn field(self, tag: u32) -> Option<Self> {
        use Layout::*;
        Some(match (self, tag) {
            (Model, 2..=4 | 6) | (Import, 1) | (Entry, 1 | 2) | (Graph, 2 | 10) => Text,
            (Function, 1 | 4..=6 | 8 | 10 | 13) | (Node, 1..=4 | 6..=8) => Text,
            (Attribute, 1 | 13 | 21) | (Tensor, 8 | 12) | (ValueInfo, 1 | 3) => Text,
            (Type, 6) | (Dimension, 2 | 3) => Text,
            (Model, 8) | (Function, 9) => Import,
            (Model | Function, 14) | (Graph, 16) | (Node, 9) => Entry,
            (Tensor, 13 | 16) | (ValueInfo, 4) => Entry,
            (Model, 7) | (Attribute, 6 | 11) => Graph,
            (Model, 25) => Function,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph, 5) | (Attribute, 5 | 10) | (Sparse, 1 | 2) => Tensor,
            (Graph, 15) | (Attribute, 22 | 23) => Sparse,
            (Graph, 11..=13) | (Function, 12) => ValueInfo,
            (ValueInfo, 2) | (Attribute, 14 | 15) => Type,
            (Type, 4 | 9) => ElementType,
            (ElementType, 1) => Type,
            (Container, 1) => Text,
            (Container, 3) => Tensor,
            (Container, 5) => Container,
            (Type, 1) => TensorType,
            (TensorType, 2) => Shape,
            (Shape, 1) => Dimension,
            _ => return None,
        })
    }
}

/// The same message with each stray byte of its text spelt `\xNN`, so that names that differed
/// still do. `None` if it is not a whole message.
pub(crate) fn escaped(message: &[u8], layout: Layout) -> Option<Vec<u8>> {
    rewrite(message, layout, 0)
}

fn rewrite(mut rest: &[u8], layout: Layout, depth: usize) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(rest.len());
    if let Layout::Text = layout {
        for chunk in rest.utf8_chunks() {
            out.extend(chunk.valid().as_bytes());
            out.extend(chunk.invalid().escape_ascii());
        }
        return Some(out);
    }
    while !rest.is_empty() {
        let start = rest;
        let (tag, wire) = decode_key(&mut rest).ok()?;
        let inner = layout.field(tag).filter(|_| wire == WireType::LengthDelimited);
        if let Some(inner) = inner.filter(|_| depth <= MAX_DEPTH) {
            let length = decode_varint(&mut rest).ok()?.try_into().ok()?;
            let field = rewrite(rest.split_off(..length)?, inner, depth + 1)?;
            encode_key(tag, wire, &mut out);
            encode_varint(field.len() as u64, &mut out);
            out.extend(field);
        } else {
            skip_field(wire, tag, &mut rest, DecodeContext::default()).ok()?;
            out.extend(&start[..start.len() - rest.len()]);
        }
    }
    Some(out)
}
