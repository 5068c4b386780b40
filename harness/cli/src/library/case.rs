//! Cases that code builds, with no file behind them.

use std::collections::HashSet;

use opgauge_onnx::model;
use opgauge_onnx::proto::{
    AttributeValue, GraphProto, Message, ModelProto, NodeProto, TensorProto, ValueInfoProto,
};

use super::{Error, Tensor};

/// A graph with one or more sets of inputs. The reference works out what it should give.
#[derive(Clone, Debug)]
#[must_use]
pub struct Case {
    id: String,
    model: ModelProto,
    data_sets: Vec<Vec<(String, opgauge_onnx::Tensor)>>,
}

impl Case {
    /// An empty graph at this opset. Its outputs will be the values that no node reads.
    pub fn new(id: impl Into<String>, opset: i64) -> Self {
        let graph = GraphProto { name: "case".into(), ..GraphProto::default() };
        Self { id: id.into(), model: ModelProto::new(graph, opset), data_sets: Vec::new() }
    }

    /// A whole model, from the content of its `.onnx` file.
    pub fn from_onnx(id: impl Into<String>, bytes: Vec<u8>) -> Result<Self, Error> {
        let model = model::decode(bytes.into()).map_err(Error::new)?;
        Ok(Self { id: id.into(), model, data_sets: Vec::new() })
    }

    /// Adds a node.
    pub fn node(mut self, node: Node) -> Self {
        let name = format!("{}_{}", node.0.op_type, self.model.graph.node.len());
        self.model.graph.node.push(NodeProto { name, ..node.0 });
        self
    }

    /// Adds a constant that nodes can read by this name.
    pub fn initializer(mut self, name: &str, tensor: Tensor) -> Self {
        self.model.graph.initializer.push(TensorProto::new(name, &tensor.0));
        self
    }

    /// Adds a set of inputs, by name. All the sets go to one loaded model, and the sizes in which
    /// they differ are declared as dynamic.
    pub fn data_set<'a>(mut self, inputs: impl IntoIterator<Item = (&'a str, Tensor)>) -> Self {
        let inputs = inputs.into_iter().map(|(name, tensor)| (name.to_owned(), tensor.0));
        self.data_sets.push(inputs.collect());
        self
    }

    pub(super) fn finish(&self) -> Result<opgauge_cases::Case, Error> {
        self.checked().map_err(|cause| Error::new(format!("case `{}`: {cause}", self.id)))
    }

    fn checked(&self) -> Result<opgauge_cases::Case, Box<dyn std::error::Error>> {
        let mut model = self.model.clone();
        if model.graph.output.is_empty() {
            self.declare(&mut model)?;
        }
        let no_inputs = [Vec::new()];
        let given = if self.data_sets.is_empty() { &no_inputs[..] } else { &self.data_sets };
        let (mut sets, needed) = (Vec::new(), model.graph.fed_inputs());
        for (index, given) in given.iter().enumerate() {
            let mut set = Vec::new();
            for input in &model.graph.input {
                match given.iter().find(|(name, _)| *name == input.name) {
                    Some(fed) => input.admit(&fed.1).map(|()| set.push(fed.clone()))?,
                    None if needed.contains(&input) => {
                        return Err(format!("data set {index} lacks `{}`", input.name).into());
                    }
                    None => {}
                }
            }
            if set.len() < given.len() {
                return Err(format!("data set {index} has an input that the graph lacks").into());
            }
            sets.push(set);
        }
        Ok(opgauge_cases::Case::new(&self.id, model, sets))
    }

    /// Declares the inputs from the data sets and the outputs from the nodes, and checks the graph.
    fn declare(&self, model: &mut ModelProto) -> Result<(), Box<dyn std::error::Error>> {
        let graph = &mut model.graph;
        for (name, first) in self.data_sets.iter().take(1).flatten() {
            let same = self.data_sets.iter().flatten().filter(|(other, _)| other == name);
            let shapes: Vec<_> = same.map(|(_, tensor)| tensor.shape()).collect();
            graph.input.push(ValueInfoProto::covering(name, first.dtype(), &shapes));
        }
        let read: HashSet<_> = graph.node.iter().flat_map(NodeProto::reads).collect();
        let given = graph.node.iter().flat_map(|node| &node.output);
        let unread = given.filter(|name| !name.is_empty() && !read.contains(name.as_str()));
        graph.output = unread.map(ValueInfoProto::untyped).collect();
        if graph.output.is_empty() {
            return Err("it has no node that gives an output".into());
        }
        model.import_domains();
        model.set_lowest_ir_version();
        *model = model::decode(model.encode_to_vec().into())?;
        Ok(())
    }
}

/// One operator in a [`Case`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Node(NodeProto);

impl Node {
    /// An empty name leaves out an optional input or output.
    pub fn new<'a>(
        op: &str,
        inputs: impl IntoIterator<Item = &'a str>,
        outputs: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self(NodeProto::new(op, inputs, outputs))
    }

    /// Sets an attribute that is an integer.
    pub fn int(self, name: &str, value: i64) -> Self {
        Self(self.0.with(name, AttributeValue::Int(value)))
    }

    /// Sets an attribute that is a list of integers.
    pub fn ints(self, name: &str, values: impl IntoIterator<Item = i64>) -> Self {
        Self(self.0.with(name, AttributeValue::Ints(values.into_iter().collect())))
    }

    /// Sets an attribute that is a number.
    pub fn float(self, name: &str, value: f32) -> Self {
        Self(self.0.with(name, AttributeValue::Float(value)))
    }

    /// Sets an attribute that is a list of numbers.
    pub fn floats(self, name: &str, values: impl IntoIterator<Item = f32>) -> Self {
        Self(self.0.with(name, AttributeValue::Floats(values.into_iter().collect())))
    }

    /// Sets an attribute that is a string.
    pub fn text(self, name: &str, value: &str) -> Self {
        Self(self.0.with(name, AttributeValue::String(value.to_owned())))
    }

    /// Sets an attribute that is a tensor.
    pub fn tensor(self, name: &str, value: Tensor) -> Self {
        Self(self.0.with(name, AttributeValue::Tensor(TensorProto::new("", &value.0).into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_names_the_case_and_the_cause() {
        let x = || Tensor::new(&[1], [1.0_f32]).unwrap();
        let add = || Case::new("mine", 13).node(Node::new("Add", ["a", "b"], ["y"]));
        let whole = || add().data_set([("a", x()), ("b", x())]);
        assert!(whole().data_set([("b", x()), ("a", x())]).finish().is_ok());
        for (case, cause) in [
            (Case::new("mine", 13), "no node"),
            (add().data_set([("a", x())]), "`b` is used"),
            (whole().data_set([("a", x())]), "data set 1 lacks `b`"),
            (whole().data_set([("a", x()), ("b", x()), ("c", x())]), "the graph lacks"),
            (whole().data_set([("a", x()), ("b", Tensor::new(&[1], [1]).unwrap())]), "is i32"),
        ] {
            let message = case.finish().unwrap_err().to_string();
            assert!(message.contains("`mine`") && message.contains(cause), "{message}");
        }
    }
}
