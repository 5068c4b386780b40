//! Attributes as typed values.

use bytes::Bytes;
use serde::Deserialize;

use super::{AttributeProto, GraphProto, SparseTensorProto, TensorProto};
use crate::Error;
use crate::error::malformed;

/// The kinds of attribute that operators declare, numbered as in `AttributeProto.type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttributeKind {
    Float = 1,
    Int = 2,
    String = 3,
    Tensor = 4,
    Graph = 5,
    Floats = 6,
    Ints = 7,
    Strings = 8,
    SparseTensor = 11,
    TypeProto = 13,
}

/// What an attribute holds.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttributeValue {
    Float(f32),
    Int(i64),
    String(String),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Strings(Vec<String>),
    #[serde(skip)]
    Tensor(Box<TensorProto>),
    #[serde(skip)]
    SparseTensor(Box<SparseTensorProto>),
    #[serde(skip)]
    Graph(Box<GraphProto>),
}

impl AttributeValue {
    pub fn kind(&self) -> AttributeKind {
        match self {
            Self::Float(_) => AttributeKind::Float,
            Self::Int(_) => AttributeKind::Int,
            Self::String(_) => AttributeKind::String,
            Self::Floats(_) => AttributeKind::Floats,
            Self::Ints(_) => AttributeKind::Ints,
            Self::Strings(_) => AttributeKind::Strings,
            Self::Tensor(_) => AttributeKind::Tensor,
            Self::SparseTensor(_) => AttributeKind::SparseTensor,
            Self::Graph(_) => AttributeKind::Graph,
        }
    }
}

impl AttributeProto {
    pub fn new(name: impl Into<String>, value: AttributeValue) -> Self {
        let mut proto = Self { name: name.into(), r#type: value.kind() as i32, ..Self::default() };
        match value {
            AttributeValue::Float(x) => proto.f = Some(x),
            AttributeValue::Int(n) => proto.i = Some(n),
            AttributeValue::String(text) => proto.s = Some(text.into()),
            AttributeValue::Floats(xs) => proto.floats = xs,
            AttributeValue::Ints(ns) => proto.ints = ns,
            AttributeValue::Strings(all) => {
                proto.strings = all.into_iter().map(Bytes::from).collect()
            }
            AttributeValue::Tensor(tensor) => proto.t = Some(*tensor),
            AttributeValue::SparseTensor(tensor) => proto.sparse_tensor = Some(*tensor),
            AttributeValue::Graph(graph) => proto.g = Some(*graph),
        }
        proto
    }

    /// The first IR version had no `type`, and the field that is set says the kind.
    fn kind_code(&self) -> i32 {
        let is_set = [
            self.f.is_some(),
            self.i.is_some(),
            self.s.is_some(),
            self.t.is_some(),
            self.g.is_some(),
            !self.floats.is_empty(),
            !self.ints.is_empty(),
            !self.strings.is_empty(),
        ];
        match self.r#type {
            0 => (1..).zip(is_set).find(|kind| kind.1).map_or(0, |kind| kind.0),
            stated => stated,
        }
    }

    pub fn value(&self) -> Result<AttributeValue, Error> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(match self.kind_code() {
            1 => AttributeValue::Float(self.f()),
            2 => AttributeValue::Int(self.i()),
            3 => AttributeValue::String(text(self.s())),
            4 => AttributeValue::Tensor(self.t.clone().unwrap_or_default().into()),
            5 => AttributeValue::Graph(self.g.clone().unwrap_or_default().into()),
            6 => AttributeValue::Floats(self.floats.clone()),
            7 => AttributeValue::Ints(self.ints.clone()),
            8 => AttributeValue::Strings(self.strings.iter().map(|bytes| text(bytes)).collect()),
            11 => {
                AttributeValue::SparseTensor(self.sparse_tensor.clone().unwrap_or_default().into())
            }
            9 | 10 | 12..=14 => {
                return Err(Error::NotCovered(format!(
                    "the kind of attribute `{}` is not covered",
                    self.name
                )));
            }
            _ => return Err(malformed!("attribute `{}` has no valid kind", self.name)),
        })
    }
}
