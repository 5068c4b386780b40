//! What a kernel is given: one node's inputs and attributes, checked against its signature.

use opgauge_onnx::proto::{AttributeProto, AttributeValue, GraphProto, NodeProto};
use opgauge_onnx::signature::{Arity, Signature};
use opgauge_onnx::{DType, Scalar, Tensor, did_you_mean};

use crate::arithmetic::{Math, Num, Working};
use crate::error::{Result, invalid, require};
use crate::interpreter::{Scope, named};
use crate::value::Value;

pub(crate) struct Call<'a> {
    pub math: &'a Math<'a>,
    node: &'a NodeProto,
    signature: &'static Signature,
    inputs: Vec<Option<Value>>,
    scope: &'a Scope<'a>,
}

/// A type that an attribute can be read as.
pub(crate) trait FromAttribute: Sized {
    fn from_attribute(value: AttributeValue) -> Result<Self>;
}

macro_rules! from_attribute {
    ($($type:ty: $($pattern:pat => $value:expr),+;)*) => {$(
        impl FromAttribute for $type {
            fn from_attribute(value: AttributeValue) -> Result<Self> {
                use AttributeValue::*;
                match value {
                    $($pattern => Ok($value),)+
                    other => Err(invalid!("it cannot be of kind {:?}", other.kind())),
                }
            }
        }
    )*};
}

from_attribute! {
    i64: Int(n) => n;
    usize: Int(n) => n.try_into().map_err(|_| invalid!("{n} must not be negative"))?;
    bool: Int(n) => n != 0;
    DType: Int(code) => DType::from_code(code)?;
    f64: Float(x) => x.into();
    std::string::String: String(text) => text;
    Vec<i64>: Ints(ns) => ns;
    Vec<usize>: Ints(ns) => crate::shape::sizes(&ns, "the list")?;
    Vec<f64>: Floats(xs) => xs.into_iter().map(f64::from).collect();
    Vec<std::string::String>: Strings(texts) => texts;
    opgauge_onnx::Tensor: Tensor(proto) => proto.to_tensor()?, SparseTensor(proto) => proto.to_tensor()?;
}

impl<'a> Call<'a> {
    pub fn new(
        node: &'a NodeProto,
        signature: &'static Signature,
        inputs: Vec<Option<Value>>,
        scope: &'a Scope<'a>,
    ) -> Result<Self> {
        let call = Self { math: scope.math(), node, signature, inputs, scope };
        call.check_inputs()?;
        call.check_attributes()?;
        Ok(call)
    }

    pub fn node(&self) -> &'a NodeProto {
        self.node
    }

    pub fn scope(&self) -> &'a Scope<'a> {
        self.scope
    }

    /// The opset that introduced the operator version in force.
    pub fn version(&self) -> i64 {
        self.signature.since
    }

    pub fn input(&self, position: usize) -> Result<&Value> {
        self.optional_input(position).ok_or_else(|| invalid!("input {position} is missing"))
    }

    pub fn optional_input(&self, position: usize) -> Option<&Value> {
        self.inputs.get(position)?.as_ref()
    }

    /// The values of a variadic parameter that starts at `position`.
    pub fn inputs_from(&self, position: usize) -> Result<Vec<&Value>> {
        (position..self.inputs.len()).map(|position| self.input(position)).collect()
    }

    /// How many outputs the node lists, up to the last that is not omitted.
    pub fn output_count(&self) -> usize {
        match self.signature.outputs.iter().any(|output| output.arity == Arity::Variadic) {
            true => self.node.output.len(),
            false => named(&self.node.output).len(),
        }
    }

    /// Whether the spec is to be read in this other `way`, which is worded for a result's note.
    /// Asking makes an answer right under either reading, so ask only where they can differ.
    pub fn reads(&self, way: &'static str) -> bool {
        self.scope.reads(&self.signature.op, way)
    }

    /// The backend's answer for an output, if that is also one of the model's. A kernel may follow
    /// it under a reading in which the spec leaves an order to the backend.
    pub fn answer(&self, position: usize) -> Option<&'a Tensor> {
        self.scope.answer(self.node.output.get(position)?)
    }

    /// The attribute as given, or else this version's default.
    pub fn attribute<T: FromAttribute>(&self, name: &str) -> Result<T> {
        self.optional_attribute(name)?.ok_or_else(|| invalid!("attribute `{name}` is missing"))
    }

    /// `None` if the attribute is not given and has no default, or this version lacks it.
    pub fn optional_attribute<T: FromAttribute>(&self, name: &str) -> Result<Option<T>> {
        let value = match self.node.find_attribute(name) {
            Some(given) => Some(given.value()?),
            None => self.signature.attribute(name).and_then(|declared| declared.default.clone()),
        };
        value
            .map(T::from_attribute)
            .transpose()
            .map_err(|error| error.within(&format!("attribute `{name}`")))
    }

    /// A list such as `axes`, which is an attribute in some versions and an input in others.
    pub fn integers(&self, name: &str) -> Result<Option<Vec<i64>>> {
        match self.signature.inputs.iter().position(|parameter| parameter.name == name) {
            Some(position) => Ok(self.optional_input(position).map(Value::integers)),
            None => self.optional_attribute(name),
        }
    }

    pub fn required_integers(&self, name: &str) -> Result<Vec<i64>> {
        self.integers(name)?.ok_or_else(|| invalid!("`{name}` is missing"))
    }

    /// An attribute as the model has it, for kinds and bytes that [`Self::attribute`] cannot give.
    pub fn raw_attribute(&self, name: &str) -> Option<&'a AttributeProto> {
        self.node.find_attribute(name)
    }

    pub fn graph(&self, name: &str) -> Result<&'a GraphProto> {
        let graph = self.node.find_attribute(name).and_then(|attribute| attribute.g.as_ref());
        graph.ok_or_else(|| invalid!("attribute `{name}` is missing"))
    }

    /// Runs a subgraph, which can read every value that this node could.
    pub fn run_graph(&self, graph: &GraphProto, inputs: Vec<Value>) -> Result<Vec<Value>> {
        self.scope.run_subgraph(graph, inputs)
    }

    /// Passes a recurrence's state on to its next step. Worst-case bounds would grow without limit,
    /// so the error is propagated as it is between nodes: by sampling.
    pub fn carry(&self, state: Value) -> Result<Value> {
        self.scope.carry(state)
    }

    /// As [`Self::carry`], for integers made from `codes` that are about to be summed. In the worst
    /// case every code is a step off, which would leave no bound worth having.
    pub fn carry_codes(&self, integers: Value, codes: &Value) -> Result<Value> {
        let integers = integers.in_steps_of(codes);
        if integers.is_in_steps() { self.carry(integers) } else { Ok(integers) }
    }

    /// For a test of equality: the inputs, bounded by how far earlier errors have carried them.
    /// `None` where the inputs themselves are to be tested.
    pub fn reaches(&self) -> Result<Option<Vec<Value>>> {
        let output = self.node.output.first().map_or("", String::as_str);
        self.scope.reaches(output, &self.inputs_from(0)?)
    }

    /// The first input, with an element moved to one of `points` if earlier errors reach it.
    pub fn input_drawn_to(&self, points: &[Num]) -> Result<Value> {
        let x = self.input(0)?;
        let Some(reaches) = self.reaches()? else { return Ok(x.clone()) };
        Value::zip(x.dtype(), [x, &reaches[0]], |[x, reach]| {
            points.iter().find(|&&point| reach.may_meet(point)).map_or(x, |point| point.after(x))
        })
    }

    /// The type in which tensors of `dtype` are worked on.
    pub fn working(&self, dtype: DType) -> Working {
        Working::of(dtype, self.math.model)
    }

    /// A constant for a tensor of `dtype`.
    pub fn number(&self, dtype: DType, value: impl Into<Scalar>) -> Num {
        Num::new(self.working(dtype), value)
    }

    pub fn stored(&self, tensor: Tensor) -> Value {
        Value::stored(tensor, self.math.model)
    }

    fn check_inputs(&self) -> Result<()> {
        let signature = self.signature;
        for (position, parameter) in signature.inputs.iter().enumerate() {
            let present =
                parameter.arity != Arity::Single || self.optional_input(position).is_some();
            require!(present, "input `{}` is missing", parameter.name);
        }
        let mut bound = Vec::new();
        for (position, value) in self.inputs.iter().enumerate() {
            let Some(value) = value else { continue };
            let (container, dtype) = (value.container(), value.dtype());
            let parameter =
                signature.input(position).ok_or_else(|| invalid!("it has too many inputs"))?;
            let name = &parameter.name;
            require!(
                signature.takes(parameter, container, dtype),
                "input `{name}` cannot be {}{dtype} in this opset",
                if container.is_some() { "a sequence or an optional of " } else { "" }
            );
            bound.push((&parameter.variable, dtype));
            let first =
                bound.iter().find(|it| *it.0 == parameter.variable).map_or(dtype, |it| it.1);
            require!(
                parameter.mixed || first == dtype,
                "input `{name}` is {dtype}, but must be {first} too"
            );
        }
        Ok(())
    }

    fn check_attributes(&self) -> Result<()> {
        // Two underscores mark an attribute as a tool's own, which the spec allows anywhere.
        for given in self.node.attribute.iter().filter(|given| !given.name.starts_with("__")) {
            let known = self.signature.attributes.iter().map(|declared| declared.name.as_str());
            require!(
                self.signature.attribute(&given.name).is_some(),
                "it has no attribute `{}` in this opset{}",
                given.name,
                did_you_mean(&given.name, known)
            );
        }
        Ok(())
    }
}
