//! Values put at chosen positions of a drawn tensor.

use std::ops::Range;

use opgauge_onnx::DType;
use opgauge_onnx::shape::advance;

use super::limits;
use crate::build_error::BuildError;
use crate::format::input::PUT_KEYS;
use crate::format::number;
use crate::format::source::Mistake;
use crate::format::tree::{Item, Value};

pub(super) struct Put {
    /// Ranges of the leading axes.
    at: Vec<Range<usize>>,
    /// Only where the last index exceeds the one before it by more than this.
    above: Option<i64>,
    bits: u64,
}

impl Put {
    pub fn read(item: &Item, dtype: DType, shape: &[usize]) -> Result<Self, BuildError> {
        let table = item.fields(&[PUT_KEYS])?;
        let value =
            table.get("value").ok_or_else(|| item.place.mistake("`put` needs a `value`"))?;
        let at = table.get("at").map_or(&[][..], Item::one_or_many);
        let above = table.read("above", number::integer)?;
        if at.len() > shape.len() || (above.is_some() && shape.len() < 2) {
            return Err(item
                .place
                .mistake(format!("this does not fit the shape {shape:?}"))
                .into());
        }
        let at = at.iter().zip(shape).map(|(index, &size)| range(index, size));
        let at = at.collect::<Result<_, _>>()?;
        let scalar = number::evaluate(value, dtype)?;
        if !limits::holds(dtype, scalar) {
            return Err(BuildError::Absent(
                value.place.mistake(format!("{dtype} cannot hold {value}")),
            ));
        }
        Ok(Self { at, above, bits: scalar.to_bits(dtype) })
    }

    pub fn apply(&self, bits: &mut [u64], shape: &[usize]) {
        let mut index = vec![0; shape.len()];
        for element in bits {
            let is_above = match (self.above, &index[..]) {
                (Some(diagonal), &[.., row, column]) => column as i64 - row as i64 > diagonal,
                _ => true,
            };
            if is_above && self.at.iter().zip(&index).all(|(range, at)| range.contains(at)) {
                *element = self.bits;
            }
            advance(shape, &mut index);
        }
    }
}

/// An index, `"*"`, or a slice such as `"2:"` or `"1:-1"`.
fn range(item: &Item, size: usize) -> Result<Range<usize>, Mistake> {
    let from_end = |index: i64| if index < 0 { index.saturating_add(size as i64) } else { index };
    if item.is("*") {
        return Ok(0..size);
    }
    if let Value::Text(text) = &item.value
        && let Some((start, stop)) = text.split_once(':')
    {
        let end = |text: &str, open| match text.trim() {
            "" => Some(open),
            text => Some(from_end(text.parse().ok()?).clamp(0, size as i64) as usize),
        };
        let range = end(start, 0).zip(end(stop, size)).map(|(start, stop)| start..stop);
        return range.ok_or_else(|| item.expected("a slice like \"2:5\""));
    }
    match usize::try_from(from_end(number::integer(item)?)) {
        Ok(index) if index < size => Ok(index..index + 1),
        _ => Err(item.place.mistake(format!("index {item} is outside an axis of {size}"))),
    }
}
