//! Values that may be absent.

use opgauge_onnx::{Container, DType};

use super::{Operator, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, invalid};
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("Optional", optional),
    op("OptionalGetElement", element),
    op("OptionalHasElement", |call| {
        let has = call.optional_input(0).is_some_and(|input| input.items().is_some());
        Value::new(DType::Bool, &[], vec![Num::bool(has)])
    }),
];

fn optional(call: &Call) -> Result<Value> {
    let around =
        |is_sequence| if is_sequence { Container::OptionalSequence } else { Container::Optional };
    if let Some(held) = call.optional_input(0) {
        let container = around(held.container().is_some());
        return Value::holding(container, held.dtype(), held.items().map(<[_]>::to_vec));
    }
    let declared = call.raw_attribute("type").and_then(|attribute| attribute.tp.as_ref());
    let declared = declared.ok_or_else(|| invalid!("it needs an input or a `type`"))?;
    let item = declared.container().map_or(declared, |(_, item)| item);
    let tensor = item.tensor_type.as_ref().ok_or_else(|| invalid!("`type` holds no tensors"))?;
    let dtype = DType::from_code(tensor.elem_type.into())?;
    Value::holding(around(declared.sequence_type.is_some()), dtype, None)
}

fn element(call: &Call) -> Result<Value> {
    let input = call.input(0)?;
    match (input.container(), input.items()) {
        (None | Some(Container::Optional), Some([tensor])) => Ok(tensor.clone()),
        (Some(Container::Sequence | Container::OptionalSequence), Some(items)) => {
            Value::holding(Container::Sequence, input.dtype(), Some(items.to_vec()))
        }
        _ => Err(invalid!("the optional holds nothing")),
    }
}
