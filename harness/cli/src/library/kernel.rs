//! A closure over arrays as the backend for one operator.

use std::marker::PhantomData;
use std::ops::Deref;

use ndarray::{Array, ArrayD, Dimension};
use opgauge_onnx::proto::{AttributeValue, ModelProto};
use opgauge_onnx::{model, signature};

use super::{Element, Engine, Fault, Graph, Tensor};

/// What a kernel is called with: a slice of the node's inputs of type `T`, in order, constants
/// included. Its methods give the node's other parameters.
///
/// A parameter is found by its name in the ONNX specification, whether this opset makes it an
/// attribute or an input. One that is left out has its default, or else is `None`.
#[derive(Debug)]
pub struct Operands<T> {
    arrays: Vec<ArrayD<T>>,
    named: Vec<(String, Tensor)>,
    texts: Vec<(String, String)>,
    opset: i64,
}

impl<T> Deref for Operands<T> {
    type Target = [ArrayD<T>];

    fn deref(&self) -> &[ArrayD<T>] {
        &self.arrays
    }
}

impl<T> Operands<T> {
    /// The opset of the model.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// A numeric parameter of any type and shape.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.named.iter().find(|(known, _)| known == name).map(|(_, tensor)| tensor)
    }

    /// A parameter that is a list of integers, such as `axes`.
    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        Some(self.tensor(name)?.0.values().map(|value| value.to_i128() as i64).collect())
    }

    /// A parameter that is one integer, such as `axis`.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.ints(name)?.first().copied()
    }

    /// A parameter that is one number, such as `alpha`.
    pub fn float(&self, name: &str) -> Option<f64> {
        Some(self.tensor(name)?.0.values().next()?.to_f64())
    }

    /// A parameter that is a string, such as `mode`.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.texts.iter().find(|(known, _)| known == name).map(|(_, text)| text.as_str())
    }

    fn add_attribute(&mut self, name: &str, value: AttributeValue) {
        use opgauge_onnx::DType::{F32, I64};
        use opgauge_onnx::Tensor as Raw;
        let tensor = match value {
            AttributeValue::Int(int) => Some(Raw::scalar(I64, int)),
            AttributeValue::Ints(ints) => Some(Raw::vector(I64, ints)),
            AttributeValue::Float(float) => Some(Raw::scalar(F32, f64::from(float))),
            AttributeValue::Floats(all) => Some(Raw::vector(F32, all.into_iter().map(f64::from))),
            AttributeValue::Tensor(tensor) => tensor.to_tensor().ok(),
            AttributeValue::String(text) => return self.texts.push((name.to_owned(), text)),
            _ => None,
        };
        self.named.extend(tensor.map(|tensor| (name.to_owned(), Tensor(tensor))));
    }
}

/// What a kernel may return: an array, a tensor for each output, or a `Result` of either.
pub trait Outputs {
    /// A tensor for each of the node's outputs.
    fn into_tensors(self) -> Result<Vec<Tensor>, Fault>;
}

impl<T: Element, D: Dimension> Outputs for Array<T, D> {
    fn into_tensors(self) -> Result<Vec<Tensor>, Fault> {
        Ok(vec![self.try_into()?])
    }
}

impl Outputs for Vec<Tensor> {
    fn into_tensors(self) -> Result<Vec<Tensor>, Fault> {
        Ok(self)
    }
}

impl<O: Outputs> Outputs for Result<O, Fault> {
    fn into_tensors(self) -> Result<Vec<Tensor>, Fault> {
        self?.into_tensors()
    }
}

pub(super) struct Kernel<F, T>(pub(super) F, pub(super) PhantomData<T>);

impl<T: Element, O: Outputs, F: FnMut(&Operands<T>) -> O + 'static> Engine for Kernel<F, T> {
    /// The model, and the names of the inputs that are fed.
    type Model = (ModelProto, Vec<String>);

    fn load(&mut self, graph: &Graph) -> Result<Self::Model, Fault> {
        let fed = graph.inputs().map(|input| input.name().to_owned()).collect();
        Ok((model::decode(graph.bytes().to_vec().into())?, fed))
    }

    fn run(&mut self, model: &mut Self::Model, inputs: &[Tensor]) -> Result<Vec<Tensor>, Fault> {
        let (model, fed) = model;
        let (opset, graph) = (model.opset().unwrap_or(1), &model.graph);
        let [node] = &graph.node[..] else { return Err(Fault::unsupported("several nodes")) };
        let version = signature::meant(&node.operator(), opset);
        let mut operands =
            Operands { arrays: Vec::new(), named: Vec::new(), texts: Vec::new(), opset };
        for (position, name) in node.input.iter().enumerate() {
            let stored = graph.initializer.iter().find(|stored| stored.name == *name);
            let tensor = match (fed.iter().zip(inputs).find(|input| input.0 == name), stored) {
                (Some((_, tensor)), _) => tensor.clone(),
                (None, Some(stored)) => Tensor(stored.to_tensor()?),
                (None, None) => continue,
            };
            operands.arrays.extend(tensor.to_array().ok());
            let formal = version.and_then(|version| version.input(position));
            operands.named.extend(formal.map(|formal| (formal.name.clone(), tensor)));
        }
        for attribute in &node.attribute {
            operands.add_attribute(&attribute.name, attribute.value()?);
        }
        // A lookup takes the first of a name, so these serve only where the node gives none.
        for formal in version.into_iter().flat_map(|version| &version.attributes) {
            if let Some(default) = &formal.default {
                operands.add_attribute(&formal.name, default.clone());
            }
        }
        (self.0)(&operands).into_tensors()
    }
}
