//! Assembles the model of one spec at one opset and choice of types.

mod attribute;
pub(crate) mod data_sets;
mod draft;
mod node;
pub(crate) mod operators;
mod quantize;
mod subgraph;
mod value;

use std::collections::HashSet;

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor, signature};

use self::subgraph::{Function, LOCAL_DOMAIN};
use self::value::Value;
use crate::build_error::BuildError;
use crate::format::line::Node;
use crate::format::source::Mistake;
use crate::format::spec::{Body, Spec};
use crate::format::tree::Item;

/// One expansion of a spec.
#[derive(Clone, Debug)]
pub(crate) struct Expansion {
    pub opset: i64,
    /// The type of the first node's first input.
    pub dtype: DType,
    /// A type for each of the spec's type variables.
    pub types: Vec<DType>,
    pub input_form: InputForm,
    /// Any but 0 draws other random data.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum InputForm {
    Plain,
    /// Tensors that come in both forms are graph inputs.
    Fed,
    /// Wrapped in QuantizeLinear and DequantizeLinear with this type.
    Quantized(DType),
}

/// What is known of an expansion without drawing its data.
#[derive(Default)]
pub(crate) struct Outline {
    pub elements: usize,
    pub has_fed_form: bool,
    /// The descriptions of the tensors that the model holds, as initializers or attributes.
    stored: Vec<Item>,
    /// The name, type and rank of each graph input.
    fed: Vec<(String, DType, usize)>,
}

pub(crate) struct Assembly {
    pub model: ModelProto,
    pub inputs: Vec<(String, Tensor)>,
    pub independent: bool,
}

/// Checks an expansion, drawing no data.
pub(crate) fn outline(spec: &Spec, expansion: &Expansion) -> Result<Outline, BuildError> {
    let mut first = Builder::run(spec, expansion, None)?;
    for later in &spec.later {
        let later = Builder::run(later, expansion, None)?;
        data_sets::check_same_model(&first, &later)?;
        first.outline.elements += later.outline.elements;
    }
    Ok(first.outline)
}

/// Builds an expansion with one of its sets of data.
pub(crate) fn assemble(
    spec: &Spec,
    expansion: &Expansion,
    set: u64,
) -> Result<Assembly, BuildError> {
    let builder = Builder::run(spec, expansion, Some(set))?;
    let mut model = ModelProto::new(builder.graph, expansion.opset);
    if !builder.functions.is_empty() {
        model.opset_import.push(OperatorSetIdProto { domain: LOCAL_DOMAIN.into(), version: 1 });
        model.functions.extend(builder.functions.into_iter().map(|Function { proto, .. }| proto));
        model.import_domains();
        for function in &mut model.functions {
            function.opset_import = model.opset_import.clone();
        }
        model.set_lowest_ir_version();
    }
    let independent = spec.independent.or(builder.independent).unwrap_or(false);
    Ok(Assembly { model, inputs: builder.inputs, independent })
}

struct Builder<'a> {
    spec: &'a Spec,
    expansion: &'a Expansion,
    /// The set of data to draw, if any.
    set: Option<u64>,
    /// The top-level graph, which holds every input and initializer.
    graph: GraphProto,
    inputs: Vec<(String, Tensor)>,
    /// The names of the initializers that the case lists among its inputs.
    weights: Vec<String>,
    functions: Vec<Function>,
    /// The spec's inputs that have been used so far.
    declared: Vec<Value>,
    /// The outputs of nodes, and the inputs of subgraphs, that the current node can see.
    scope: Vec<Value>,
    /// The subgraphs and functions that enclose the current node, outermost first.
    nesting: Vec<subgraph::NestedGraph>,
    taken: HashSet<String>,
    used_types: Vec<bool>,
    node_count: usize,
    /// Whether some graph input is f32, as a quantised form needs.
    has_f32_input: bool,
    /// Whether the float data so far was drawn independently; unknown until there is some.
    independent: Option<bool>,
    outline: Outline,
}

impl<'a> Builder<'a> {
    fn run(spec: &'a Spec, expansion: &'a Expansion, set: Option<u64>) -> Result<Self, BuildError> {
        let mut builder = Self {
            spec,
            expansion,
            set,
            graph: GraphProto { name: spec.group.name.clone(), ..GraphProto::default() },
            inputs: Vec::new(),
            weights: Vec::new(),
            functions: Vec::new(),
            declared: Vec::new(),
            scope: Vec::new(),
            nesting: Vec::new(),
            taken: HashSet::new(),
            used_types: vec![false; spec.types.len()],
            node_count: 0,
            has_f32_input: false,
            independent: None,
            outline: Outline::default(),
        };
        let mut nodes = Vec::new();
        let outputs = match &spec.body {
            Body::Operator { op, attrs } => {
                builder.operator(op, attrs, &mut nodes)?;
                builder.scope.iter().map(|value| value.name.clone()).collect()
            }
            Body::Graph(lines) => {
                builder.lines(lines, &mut nodes)?;
                builder.graph_outputs(&nodes)?
            }
        };
        builder.graph.node = nodes;
        builder.graph.output = outputs.into_iter().map(ValueInfoProto::untyped).collect();
        if let Some((variable, _)) = spec.types.iter().zip(&builder.used_types).find(|v| !v.1) {
            let help = "name it after an input or attribute, or use it as a `dtype`";
            let message = format!("nothing uses the type variable `{}`", variable.name);
            return Err(variable.place.mistake(message).help(help).into());
        }
        if let (InputForm::Quantized(dtype), Some(ranges)) = (expansion.input_form, &spec.quantize)
        {
            builder.quantize(dtype, ranges)?;
        }
        Ok(builder)
    }

    fn lines(&mut self, lines: &[Node], nodes: &mut Vec<NodeProto>) -> Result<(), BuildError> {
        lines.iter().try_for_each(|line| self.line(line, nodes))
    }

    /// The values that the case names, or else those that no node reads.
    fn graph_outputs(&self, nodes: &[NodeProto]) -> Result<Vec<String>, Mistake> {
        let Some(named) = &self.spec.outputs else {
            let read: HashSet<&str> = nodes.iter().flat_map(NodeProto::reads).collect();
            let names = self.scope.iter().map(|value| value.name.clone());
            return Ok(names.filter(|name| !read.contains(name.as_str())).collect());
        };
        let name = |item: &Item| Ok(self.computed(item.text()?, &item.place)?.name.clone());
        let names = named.list()?.iter().map(name).collect::<Result<Vec<_>, Mistake>>()?;
        if names.is_empty() { Err(named.expected("at least one output")) } else { Ok(names) }
    }

    /// The type that a word stands for: `T`, a type variable, or a type.
    fn dtype_named(&mut self, word: &str) -> Option<DType> {
        if let Some(index) = self.spec.types.iter().position(|variable| &*variable.name == word) {
            self.used_types[index] = true;
            return Some(self.expansion.types[index]);
        }
        if word == "T" { Some(self.expansion.dtype) } else { word.parse().ok() }
    }

    fn dtype(&mut self, word: &str, item: &Item) -> Result<DType, Mistake> {
        self.dtype_named(word).ok_or_else(|| {
            let variables = self.spec.types.iter().map(|variable| &*variable.name).chain(["T"]);
            item.place.unknown("type", word, variables.chain(DType::ALL.iter().map(|t| t.name())))
        })
    }

    /// A fault with a type that the case is multiplied by only means that this expansion does not exist.
    fn type_error(&self, dtype: DType, mistake: Mistake) -> BuildError {
        let mut variables = self.spec.types.iter().zip(&self.expansion.types);
        if dtype == self.expansion.dtype
            || variables.any(|(v, &chosen)| v.labelled && chosen == dtype)
        {
            BuildError::Absent(mistake)
        } else {
            BuildError::Invalid(mistake)
        }
    }
}

/// Whether the first node's signature lets an expansion have this type. Assembly has the last word.
pub(crate) fn may_take(spec: &Spec, opset: i64, dtype: DType) -> bool {
    let op = match &spec.body {
        Body::Operator { op, .. } => op,
        Body::Graph(lines) => &lines[0].op,
    };
    signature::in_force(op, opset).is_none_or(|version| {
        let is_optional = |input: &signature::Parameter| input.arity == signature::Arity::Optional;
        version.inputs.first().is_some_and(is_optional)
            || version
                .inputs
                .first()
                .or(version.outputs.first())
                .is_some_and(|first| version.takes(first, None, dtype))
    })
}
