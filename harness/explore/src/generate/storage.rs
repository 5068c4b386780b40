//! The ways in which a file can hold one constant. Passes that read constants must know them all.

use opgauge_onnx::proto::{AttributeValue, NodeProto, TensorProto};
use opgauge_onnx::{DType, Tensor};

/// With `typed`, the values are in the field for their type, and not in `raw_data`.
pub(super) fn initializer(name: &str, tensor: &Tensor, typed: bool) -> TensorProto {
    let mut proto = TensorProto::new(name, tensor);
    let ints = || tensor.values().map(|n| n.to_i128() as i64);
    match tensor.dtype() {
        _ if !typed => return proto,
        DType::F32 => proto.float_data = tensor.values().map(|x| x.to_f64() as f32).collect(),
        DType::F64 => proto.double_data = tensor.to_f64s(),
        DType::I64 => proto.int64_data = ints().collect(),
        DType::I32 | DType::I16 | DType::U16 | DType::I8 | DType::U8 | DType::Bool => {
            proto.int32_data = ints().map(|n| n as i32).collect();
        }
        DType::F16 => {
            proto.int32_data = (0..tensor.len()).map(|at| tensor.bits(at) as i32).collect()
        }
        _ => return proto,
    }
    TensorProto { raw_data: None, ..proto }
}

/// With `plain`, a number or a list is in the attribute that opset 12 added for it.
pub(super) fn constant_node(name: &str, tensor: &Tensor, plain: bool) -> NodeProto {
    let ints = || tensor.values().map(|n| n.to_i128() as i64).collect();
    let floats = || tensor.values().map(|x| x.to_f64() as f32).collect();
    let (attribute, value) = match (plain && !tensor.is_empty(), tensor.dtype(), tensor.shape()) {
        (true, DType::I64, []) => {
            ("value_int", AttributeValue::Int(tensor.get(0).to_i128() as i64))
        }
        (true, DType::I64, [_]) => ("value_ints", AttributeValue::Ints(ints())),
        (true, DType::F32, []) => {
            ("value_float", AttributeValue::Float(tensor.get(0).to_f64() as f32))
        }
        (true, DType::F32, [_]) => ("value_floats", AttributeValue::Floats(floats())),
        _ => ("value", AttributeValue::Tensor(Box::new(TensorProto::new("", tensor)))),
    };
    NodeProto::new("Constant", [""; 0], [name]).with(attribute, value)
}
