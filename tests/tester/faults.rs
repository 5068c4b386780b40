//! The faults that are seeded, as changes to what the reference is given or gives.

use opgauge_onnx::proto::{AttributeValue, ModelProto, TensorProto};
use opgauge_onnx::{DType, FloatFormat, Scalar, Tensor, signature};

#[derive(Debug)]
pub enum SeededFault {
    AttributeIgnored(&'static str),
    /// An omitted attribute is taken to have this value.
    WrongDefault(&'static str, AttributeValue),
    OptionalInputIgnored(&'static str),
    /// f32 results keep 11 significant bits, as in f16 or TF32.
    LostPrecision,
    /// The last element is a little off, unless the length is a whole number of vectors.
    BadTail,
    /// NaN in an input is read as zero.
    SwallowedNan,
    /// i64 inputs and outputs pass through i32.
    NarrowedInteger,
    /// One element of the first input is left out of the sums that it belongs to.
    DroppedTerm,
}

impl SeededFault {
    /// Alters the model or its inputs, and says whether anything changed.
    pub fn spoil_case(&self, model: &mut ModelProto, inputs: &mut [(String, Tensor)]) -> bool {
        let before = (model.clone(), inputs.to_vec());
        let opset = model.opset().unwrap();
        let node = &mut model.graph.node[0];
        let signature = signature::in_force(&node.operator(), opset).unwrap();
        let first = node.input.first().cloned().unwrap_or_default();
        match self {
            Self::AttributeIgnored(name) => {
                node.attribute.retain(|attribute| attribute.name != *name)
            }
            Self::WrongDefault(name, value) => {
                if signature.attribute(name).is_some() && node.find_attribute(name).is_none() {
                    *node = node.clone().with(name, value.clone());
                }
            }
            Self::OptionalInputIgnored(name) => {
                let given = signature.inputs.iter().zip(&mut node.input);
                given
                    .filter(|(parameter, _)| parameter.name == *name)
                    .for_each(|(_, input)| input.clear());
            }
            Self::SwallowedNan => alter_data(model, inputs, |_, tensor| {
                map(tensor, |_, x| if x.to_f64().is_nan() { Scalar::Int(0) } else { x })
            }),
            Self::NarrowedInteger => alter_data(model, inputs, |_, tensor| narrowed(tensor)),
            Self::DroppedTerm => alter_data(model, inputs, |name, tensor| {
                map(tensor, |offset, x| {
                    if name == first && offset == tensor.len() / 2 { Scalar::Int(0) } else { x }
                })
            }),
            Self::LostPrecision | Self::BadTail => {}
        }
        before.0 != *model || before.1 != inputs
    }

    pub fn spoil_outputs(&self, outputs: &mut [Tensor]) {
        for output in outputs {
            let (dtype, count) = (output.dtype(), output.len());
            *output = match self {
                Self::LostPrecision if dtype == DType::F32 => {
                    map(output, |_, x| to_11_bits(x.to_f64()).into())
                }
                Self::BadTail if count % 8 != 0 => {
                    map(output, |offset, x| if offset + 1 == count { nudged(dtype, x) } else { x })
                }
                Self::NarrowedInteger => narrowed(output),
                _ => continue,
            };
        }
    }
}

/// Alters the inputs and the weights alike.
fn alter_data(
    model: &mut ModelProto,
    inputs: &mut [(String, Tensor)],
    alter: impl Fn(&str, &Tensor) -> Tensor,
) {
    for (name, tensor) in inputs {
        *tensor = alter(name, tensor);
    }
    for proto in &mut model.graph.initializer {
        *proto = TensorProto::new(&proto.name, &alter(&proto.name, &proto.to_tensor().unwrap()));
    }
}

fn map(tensor: &Tensor, element: impl Fn(usize, Scalar) -> Scalar) -> Tensor {
    let values = tensor.values().enumerate().map(|(offset, x)| element(offset, x));
    Tensor::from_values(tensor.dtype(), tensor.shape().to_vec(), values).unwrap()
}

fn narrowed(tensor: &Tensor) -> Tensor {
    if tensor.dtype() == DType::I64 {
        tensor.convert(DType::I32).convert(DType::I64)
    } else {
        tensor.clone()
    }
}

fn to_11_bits(x: f64) -> f64 {
    let step = FloatFormat::F32.ulp(x) * 8192.0;
    if x.is_finite() { (x / step).round_ties_even() * step } else { x }
}

/// Off by one for integers, by about 500 ULP in f32 and f64, and by an eighth in narrower types.
fn nudged(dtype: DType, x: Scalar) -> Scalar {
    match (x, dtype.float_format()) {
        (Scalar::Float(x), Some(format)) => {
            let ulps = if dtype.bits() >= 32 {
                512.0
            } else {
                f64::from(1 << format.precision().saturating_sub(4))
            };
            Scalar::Float(x - (ulps * format.ulp(x)).copysign(x))
        }
        _ => Scalar::Int(x.to_i128() ^ 1),
    }
}
