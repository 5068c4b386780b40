//! Builds and inspects models, graphs and nodes.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use super::{
    AttributeProto, AttributeValue, FunctionProto, GraphProto, ModelProto, NodeProto,
    OperatorSetIdProto, TensorProto, ValueInfoProto,
};
use crate::{DType, signature};

fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl OperatorSetIdProto {
    /// The version of the default domain among `imports`.
    pub fn default_version(imports: &[Self]) -> Option<i64> {
        Self::version_of(imports, "")
    }

    /// The version of `domain` among `imports`. Of several, ONNX takes the highest.
    pub fn version_of(imports: &[Self], domain: &str) -> Option<i64> {
        let is_it = |import: &&Self| match is_default_domain(domain) {
            true => is_default_domain(&import.domain),
            false => import.domain == domain,
        };
        imports.iter().filter(is_it).map(|import| import.version).max()
    }
}

impl ModelProto {
    /// A model at `opset`, with the other imports and the lowest IR version that are valid for it.
    pub fn new(graph: GraphProto, opset: i64) -> Self {
        let mut model = Self {
            producer_name: "opgauge".into(),
            opset_import: vec![OperatorSetIdProto { domain: String::new(), version: opset }],
            graph,
            ..Self::default()
        };
        model.import_domains();
        model.set_lowest_ir_version();
        model
    }

    /// Imports the domain of each known operator that lacks it. Call again after adding nodes.
    pub fn import_domains(&mut self) {
        let functions = self.functions.iter().flat_map(|function| &function.node);
        let mut nodes: Vec<_> = self.graph.node.iter().chain(functions).collect();
        while let Some(node) = nodes.pop() {
            nodes.extend(node.subgraphs().flat_map(|graph| &graph.node));
            if !node.in_default_domain()
                && self.opset_import.iter().all(|import| import.domain != node.domain)
                && let Some(known) = signature::history(&node.operator()).last()
            {
                let import =
                    OperatorSetIdProto { domain: node.domain.clone(), version: known.since };
                self.opset_import.push(import);
            }
        }
    }

    /// The version of a domain other than the default one, in the model or else in a function.
    pub fn opset_of(&self, domain: &str) -> Option<i64> {
        let functions = self.functions.iter().map(|function| &function.opset_import);
        let mut imports = std::iter::once(&self.opset_import).chain(functions);
        imports.find_map(|imports| OperatorSetIdProto::version_of(imports, domain))
    }

    /// The version of the default domain.
    pub fn opset(&self) -> Option<i64> {
        OperatorSetIdProto::default_version(&self.opset_import)
    }

    /// The model's own function that a node calls, if it calls one.
    pub fn function_of(&self, node: &NodeProto) -> Option<&FunctionProto> {
        let called = (&node.domain, &node.op_type, &node.overload);
        self.functions.iter().find(|f| (&f.domain, &f.name, &f.overload) == called)
    }

    /// Call again after adding functions or declaring types.
    pub fn set_lowest_ir_version(&mut self) {
        let mut lowest = signature::lowest_ir_version(self.opset().unwrap_or(1));
        for function in &self.functions {
            lowest = lowest.max(if function.attribute_proto.is_empty() { 8 } else { 9 });
        }
        let mut graphs = vec![&self.graph];
        while let Some(graph) = graphs.pop() {
            // IR 3 demands that every initializer be an input as well.
            lowest = lowest.max(if graph.initializer.is_empty() { 3 } else { 4 });
            let declared = graph
                .input
                .iter()
                .chain(&graph.output)
                .filter_map(|value| value.element_type().ok()?);
            let stored =
                graph.initializer.iter().filter_map(|t| DType::from_code(t.data_type.into()).ok());
            lowest = declared.chain(stored).map(DType::since_ir).fold(lowest, i64::max);
            graphs.extend(graph.node.iter().flat_map(NodeProto::subgraphs));
        }
        self.ir_version = lowest;
    }

    /// Every stored tensor: initializers, attributes and the parts of sparse ones, in subgraphs and
    /// functions too.
    pub fn tensors_mut(&mut self) -> Vec<&mut TensorProto> {
        let (mut tensors, mut sparse, mut attributes) = (Vec::new(), Vec::new(), Vec::new());
        for function in &mut self.functions {
            attributes.extend(&mut function.attribute_proto);
            attributes.extend(function.node.iter_mut().flat_map(|node| &mut node.attribute));
        }
        let mut graphs = vec![&mut self.graph];
        loop {
            if let Some(graph) = graphs.pop() {
                tensors.extend(&mut graph.initializer);
                sparse.extend(&mut graph.sparse_initializer);
                attributes.extend(graph.node.iter_mut().flat_map(|node| &mut node.attribute));
            } else if let Some(attribute) = attributes.pop() {
                tensors.extend(attribute.t.iter_mut().chain(&mut attribute.tensors));
                sparse.extend(
                    attribute.sparse_tensor.iter_mut().chain(&mut attribute.sparse_tensors),
                );
                graphs.extend(attribute.g.iter_mut().chain(&mut attribute.graphs));
            } else if let Some(parts) = sparse.pop() {
                let has_indices = parts.has_indices();
                tensors.push(&mut parts.values);
                tensors.extend(has_indices.then_some(&mut parts.indices));
            } else {
                return tensors;
            }
        }
    }
}

impl GraphProto {
    /// The names of the initializers, dense and sparse.
    pub fn stored_names(&self) -> impl Iterator<Item = &str> {
        let sparse = self.sparse_initializer.iter().map(|sparse| &sparse.values);
        self.initializer.iter().chain(sparse).map(|tensor| tensor.name.as_str())
    }

    /// The inputs that a caller must feed: those with no initializer.
    pub fn fed_inputs(&self) -> Vec<&ValueInfoProto> {
        let stored: HashSet<_> = self.stored_names().collect();
        self.input.iter().filter(|input| !stored.contains(input.name.as_str())).collect()
    }

    /// The distinct operators of this graph's own nodes, in order of first use.
    pub fn ops(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let ops = self.node.iter().map(NodeProto::operator);
        ops.filter(|op| seen.insert(op.clone())).map(Cow::into_owned).collect()
    }

    /// The names that the graph reads from an enclosing one.
    pub fn captures(&self) -> BTreeSet<&str> {
        let mut own: HashSet<_> = self.stored_names().collect();
        own.extend(self.input.iter().map(|input| input.name.as_str()));
        own.extend(self.node.iter().flat_map(|node| &node.output).map(String::as_str));
        let outputs = self.output.iter().map(|output| output.name.as_str());
        let read = self.node.iter().flat_map(NodeProto::reads).chain(outputs);
        read.filter(|name| !own.contains(name)).collect()
    }
}

impl NodeProto {
    /// A node of the operator that [`signature`] calls `op`, in that operator's domain.
    pub fn new(
        op: impl Into<String>,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        outputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let op = op.into();
        let known = signature::history(&op).first();
        Self {
            domain: known.map(|known| known.domain.clone()).unwrap_or_default(),
            op_type: known.map_or(op, |known| known.op_type().to_owned()),
            input: inputs.into_iter().map(Into::into).collect(),
            output: outputs.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Sets an attribute, replacing any of that name.
    pub fn with(mut self, name: &str, value: AttributeValue) -> Self {
        self.attribute.retain(|attribute| attribute.name != name);
        self.attribute.push(AttributeProto::new(name, value));
        self
    }

    pub fn find_attribute(&self, name: &str) -> Option<&AttributeProto> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    /// The operator's name in tables and reports, which tells domains apart as `op_type` does not.
    pub fn operator(&self) -> Cow<'_, str> {
        signature::name(if self.in_default_domain() { "" } else { &self.domain }, &self.op_type)
    }

    pub fn in_default_domain(&self) -> bool {
        is_default_domain(&self.domain)
    }

    /// What to call the node: its name, or failing that its first output's.
    pub fn label(&self) -> &str {
        let mut names = std::iter::once(&self.name).chain(&self.output);
        names.find(|name| !name.is_empty()).unwrap_or(&self.op_type)
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &GraphProto> {
        self.attribute.iter().flat_map(|attribute| attribute.g.iter().chain(&attribute.graphs))
    }

    /// Every name that the node reads: its inputs, and what its subgraphs capture.
    pub fn reads(&self) -> Vec<&str> {
        let inputs = self.input.iter().map(String::as_str).filter(|name| !name.is_empty());
        inputs.chain(self.subgraphs().flat_map(GraphProto::captures)).collect()
    }
}
