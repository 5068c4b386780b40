//! Sequences and optionals among a model's inputs and outputs.
//!
//! Outside the reference they are flat: a container `s` is an i64 scalar `s.length`, followed by
//! that many tensors `s[0]`, `s[1]` and so on. An optional that holds nothing has the length −1. So
//! what sends, rounds, judges and shows tensors does the same for containers, unchanged.

use serde::{Deserialize, Serialize};

use crate::error::malformed;
use crate::proto::{ElementTypeProto, TensorTypeProto, TypeProto, ValueInfoProto};
use crate::{DType, Error, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Container {
    Sequence,
    /// It holds one tensor, or nothing.
    Optional,
    OptionalSequence,
}

/// Tensors with their names, containers among them being flat.
type Flat = [(String, Tensor)];

impl Container {
    /// The type of this container of tensors, whose shapes are left open.
    pub fn of(self, dtype: DType) -> TypeProto {
        let tensor_type = Some(TensorTypeProto { elem_type: dtype.code(), shape: None });
        let holding = |inner| Some(Box::new(ElementTypeProto { elem_type: Some(Box::new(inner)) }));
        let mut declared = TypeProto { tensor_type, ..TypeProto::default() };
        if self != Self::Optional {
            declared = TypeProto { sequence_type: holding(declared), ..TypeProto::default() };
        }
        if self != Self::Sequence {
            declared = TypeProto { optional_type: holding(declared), ..TypeProto::default() };
        }
        declared
    }
}

impl TypeProto {
    /// The container that it is, if it is one of tensors, and the type of those.
    pub fn container(&self) -> Option<(Container, &Self)> {
        fn inner(outer: &Option<Box<ElementTypeProto>>) -> Option<&TypeProto> {
            outer.as_ref()?.elem_type.as_deref()
        }
        let found = match (inner(&self.sequence_type), inner(&self.optional_type)) {
            (Some(item), _) => (Container::Sequence, item),
            (None, held) => match inner(&held?.sequence_type) {
                Some(item) => (Container::OptionalSequence, item),
                None => (Container::Optional, held?),
            },
        };
        found.1.tensor_type.is_some().then_some(found)
    }
}

impl ValueInfoProto {
    /// The container that it is declared as, and the declaration of each tensor in that.
    pub fn container(&self) -> Option<(Container, Self)> {
        let (container, item) = self.r#type.as_ref()?.container()?;
        Some((container, Self { r#type: Some(item.clone()), ..Self::untyped(&self.name) }))
    }

    /// The declared type of its elements, or of those of the tensors that it holds.
    pub fn element_type(&self) -> Result<Option<DType>, Error> {
        self.container().map_or_else(|| self.dtype(), |(_, item)| item.dtype())
    }
}

pub fn length_name(container: &str) -> String {
    format!("{container}.length")
}

pub fn item_name(container: &str, index: usize) -> String {
    format!("{container}[{index}]")
}

/// The tensor that opens a flat container of this many tensors, or of nothing.
pub fn length(count: Option<usize>) -> Tensor {
    Tensor::scalar(DType::I64, count.map_or(-1, |count| count as i64))
}

/// `items` is `None` for an optional that holds nothing.
pub fn flatten(name: &str, items: Option<Vec<Tensor>>) -> Vec<(String, Tensor)> {
    let first = (length_name(name), length(items.as_ref().map(Vec::len)));
    let items = items.into_iter().flatten().enumerate();
    [first].into_iter().chain(items.map(|(index, item)| (item_name(name, index), item))).collect()
}

/// The items of the container `name`: the inverse of [`flatten`].
pub fn items(flat: &Flat, name: &str) -> Result<Option<Vec<Tensor>>, Error> {
    let length_name = length_name(name);
    let start = flat.iter().position(|(known, _)| *known == length_name);
    let rest = &flat[start.ok_or_else(|| malformed!("`{name}` has no data"))?..];
    let Some(count) = count(&rest[0].1) else { return Ok(None) };
    let items = rest[1..].get(..count).ok_or_else(|| malformed!("`{name}` lacks some tensors"))?;
    Ok(Some(items.iter().map(|(_, tensor)| tensor.clone()).collect()))
}

/// The name of each of `tensors`, which are the flat values of `declared`.
pub fn names(declared: &[ValueInfoProto], tensors: &[Tensor]) -> Vec<String> {
    let mut names = Vec::new();
    for value in declared {
        let Some(first) = tensors.get(names.len()) else { break };
        if value.container().is_none() {
            names.push(value.name.clone());
            continue;
        }
        names.push(length_name(&value.name));
        let count = count(first).unwrap_or(0).min(tensors.len() - names.len());
        names.extend((0..count).map(|index| item_name(&value.name, index)));
    }
    names
}

fn count(length: &Tensor) -> Option<usize> {
    length.values().next()?.to_i128().try_into().ok()
}
