//! Turns a model's flat inputs into values, and its output values into flat ones.

use opgauge_onnx::proto::{GraphProto, ValueInfoProto};
use opgauge_onnx::{Container, DType, Tensor, container};

use crate::ErrorModel;
use crate::error::{Result, invalid, require};
use crate::value::Value;

/// The value of each input that is given, once it has been checked against the graph.
pub(crate) fn inputs<'a>(
    graph: &'a GraphProto,
    flat: &'a [(String, Tensor)],
    errors: &ErrorModel,
) -> Result<Vec<(&'a str, Value)>> {
    let stored = |tensor: &Tensor| Value::stored(tensor.clone(), errors);
    let mut values: Vec<_> = flat.iter().map(|(name, it)| (name.as_str(), stored(it))).collect();
    for declared in graph.fed_inputs() {
        let name = declared.name.as_str();
        if let Some((kind, item)) = declared.container() {
            let dtype = item.dtype()?.ok_or_else(|| invalid!("`{name}` has no element type"))?;
            let items = container::items(flat, name)?.map(|it| it.iter().map(stored).collect());
            values.push((name, Value::holding(kind, dtype, items)?));
        } else {
            let given = flat.iter().find(|(known, _)| known == name);
            declared.admit(&given.ok_or_else(|| invalid!("input `{name}` has no data"))?.1)?;
        }
    }
    Ok(values)
}

/// A loop's body may take an optional and give what it holds, which the next trip gets as an optional.
pub(crate) fn as_declared(declared: &ValueInfoProto, value: Value) -> Result<Value> {
    match (declared.container(), value.container()) {
        (Some((kind @ Container::Optional, _)), None)
        | (Some((kind @ Container::OptionalSequence, _)), Some(Container::Sequence)) => {
            Value::holding(kind, value.dtype(), value.items().map(<[_]>::to_vec))
        }
        _ => Ok(value),
    }
}

/// One tensor among a model's flat outputs.
pub(crate) struct Output<'a> {
    pub declared: &'a ValueInfoProto,
    pub name: String,
    pub value: Value,
    /// What it is the length of, if it is one.
    pub opens: Option<(Container, DType)>,
}

pub(crate) fn outputs<'a>(
    graph: &'a GraphProto,
    values: Vec<Value>,
    errors: &ErrorModel,
) -> Result<Vec<Output<'a>>> {
    let mut flat = Vec::new();
    for (declared, value) in graph.output.iter().zip(values) {
        let (name, dtype) = (&declared.name, value.dtype());
        let declared_dtype = declared.element_type()?.unwrap_or(dtype);
        require!(
            declared_dtype == dtype,
            "output `{name}` is declared {declared_dtype}, but its node gives {dtype}"
        );
        let output = |name, value, opens| Output { declared, name, value, opens };
        let Some(kind) = container_of(declared, &value)? else {
            flat.push(output(name.clone(), value, None));
            continue;
        };
        let length = Value::stored(container::length(value.items().map(<[_]>::len)), errors);
        flat.push(output(container::length_name(name), length, Some((kind, dtype))));
        for (index, item) in value.items().unwrap_or_default().iter().enumerate() {
            flat.push(output(container::item_name(name, index), item.clone(), None));
        }
    }
    Ok(flat)
}

/// Engines make no difference between an optional and what it holds, so neither is one made here.
fn container_of(declared: &ValueInfoProto, value: &Value) -> Result<Option<Container>> {
    if declared.element_type()?.is_none() {
        return Ok(value.container());
    }
    let kind = declared.container().map(|(kind, _)| kind);
    let is_sequence =
        |kind| matches!(kind, Some(Container::Sequence | Container::OptionalSequence));
    let fits = match kind {
        None => value.container().is_none(),
        Some(Container::Sequence) if value.items().is_none() => false,
        Some(_) => is_sequence(kind) == is_sequence(value.container()),
    };
    require!(fits, "output `{}` is not the kind of value that it is declared as", declared.name);
    Ok(kind)
}
