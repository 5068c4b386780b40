//! Turns what a case file says into an attribute of the kind that the signature asks for.

use opgauge_onnx::proto::{
    AttributeKind, AttributeProto, AttributeValue, SparseTensorProto, TensorProto,
};
use opgauge_onnx::{DType, Tensor};

use super::Builder;
use super::value::Description;
use crate::build_error::BuildError;
use crate::format::source::Mistake;
use crate::format::tree::{Item, Value};

impl Builder<'_> {
    /// `key` keys the data, should the value be a drawn tensor.
    pub(super) fn attribute(
        &mut self,
        name: &str,
        kind: AttributeKind,
        item: &Item,
        key: String,
    ) -> Result<AttributeProto, BuildError> {
        if let Some(outer) = item.text().ok().and_then(|text| text.strip_prefix('@')) {
            return Ok(self.forward(name, kind, outer, &item.place)?);
        }
        self.store_description(item);
        let described = Description { item, key, is_input: false };
        let floats =
            |tensor: Tensor| tensor.values().map(|x| x.to_f64() as f32).collect::<Vec<_>>();
        let ints = |tensor: Tensor| tensor.values().map(|x| x.to_i128() as i64).collect::<Vec<_>>();
        let named_type = match &item.value {
            Value::Text(word) if kind == AttributeKind::Int => self.dtype_named(word),
            _ => None,
        };
        let value = match kind {
            AttributeKind::Int => AttributeValue::Int(match named_type {
                Some(dtype) => dtype.code().into(),
                None => single(ints(self.numbers(&described, DType::I64)?), item)?,
            }),
            AttributeKind::Float => {
                AttributeValue::Float(single(floats(self.numbers(&described, DType::F32)?), item)?)
            }
            AttributeKind::Ints => {
                AttributeValue::Ints(ints(self.numbers(&described, DType::I64)?))
            }
            AttributeKind::Floats => {
                AttributeValue::Floats(floats(self.numbers(&described, DType::F32)?))
            }
            AttributeKind::String => AttributeValue::String(item.text()?.to_owned()),
            AttributeKind::Strings => {
                let texts = item.one_or_many().iter().map(|item| item.text().map(str::to_owned));
                AttributeValue::Strings(texts.collect::<Result<_, _>>()?)
            }
            AttributeKind::Tensor | AttributeKind::SparseTensor => {
                let dtype = self.dtype_key(item)?.unwrap_or(self.expansion.dtype);
                let tensor = self.tensor(&described, dtype)?.1;
                let tensor = tensor.unwrap_or_else(|| Tensor::scalar(dtype, 0));
                if kind == AttributeKind::Tensor {
                    AttributeValue::Tensor(Box::new(TensorProto::new("", &tensor)))
                } else {
                    AttributeValue::SparseTensor(Box::new(sparse(&tensor)))
                }
            }
            AttributeKind::Graph => AttributeValue::Graph(Box::new(self.subgraph(item)?)),
            AttributeKind::TypeProto => {
                let tp = self.declared(&format!("type: {}", item.text()?), item)?.r#type;
                return Ok(AttributeProto {
                    name: name.into(),
                    r#type: kind as i32,
                    tp,
                    ..Default::default()
                });
            }
        };
        Ok(AttributeProto::new(name, value))
    }

    /// The numbers of an attribute. Without data, zeros stand in for up to two of them.
    fn numbers(&mut self, described: &Description, dtype: DType) -> Result<Tensor, BuildError> {
        let independent = self.independent;
        let (recipe, tensor) = self.tensor(described, dtype).map_err(|fault| match fault {
            BuildError::Absent(mistake) | BuildError::Invalid(mistake) => mistake,
        })?;
        self.independent = independent;
        Ok(tensor.unwrap_or_else(|| Tensor::vector(dtype, vec![0; recipe.elements().min(2)])))
    }
}

fn single<T: Copy>(values: Vec<T>, item: &Item) -> Result<T, Mistake> {
    if let [value] = values[..] { Ok(value) } else { Err(item.expected("one number")) }
}

/// The elements that are not zero, with their row-major offsets.
fn sparse(tensor: &Tensor) -> SparseTensorProto {
    let offsets = || (0..tensor.len()).filter(|&offset| tensor.bits(offset) != 0);
    let values = Tensor::vector(tensor.dtype(), offsets().map(|offset| tensor.get(offset)));
    SparseTensorProto {
        values: TensorProto::new("values", &values),
        indices: TensorProto::new("indices", &Tensor::vector(DType::I64, offsets())),
        dims: tensor.shape().iter().map(|&dim| dim as i64).collect(),
    }
}
