//! Runs a graph once, node by node, with its subgraphs and the model's own functions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use opgauge_onnx::limits::MAX_NESTING;
use opgauge_onnx::proto::{FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto};
use opgauge_onnx::signature::{self, MIN_OPSET, Signature};
use opgauge_onnx::{Tensor, container, did_you_mean};

use crate::arithmetic::Math;
use crate::boundary::{self, Output};
use crate::call::Call;
use crate::error::{Result, covers, invalid, require};
use crate::propagation::{Evaluation, quantized};
use crate::value::Value;
use crate::{Error, ErrorModel, choices, ops};

/// Loop trips and branches in one run of a model. Counting them together also limits nested loops.
pub(crate) const MAX_SUBGRAPH_RUNS: u64 = 1 << 15;

/// The values that the nodes of one graph or function body can read.
pub(crate) struct Scope<'a> {
    model: &'a ModelProto,
    math: &'a Math<'a>,
    evaluation: &'a Evaluation<'a>,
    opset: Option<i64>,
    depth: usize,
    outer: Option<&'a Scope<'a>>,
    values: HashMap<&'a str, Value>,
}

/// The graph's outputs, each with the bound of the node that gave it.
pub(crate) fn run<'m>(
    model: &'m ModelProto,
    inputs: &[(String, Tensor)],
    math: &Math,
    evaluation: &Evaluation,
) -> Result<Vec<Output<'m>>> {
    let inputs = boundary::inputs(&model.graph, inputs, math.model)?;
    let scope = Scope {
        model,
        math,
        evaluation,
        opset: model.opset(),
        depth: 0,
        outer: None,
        values: HashMap::new(),
    };
    boundary::outputs(&model.graph, scope.run_graph(&model.graph, inputs)?, math.model)
}

/// Gives `work` a node by itself, as its kernel would get it when true values alone are wanted.
pub(crate) fn with_call(
    node: &NodeProto,
    signature: &'static Signature,
    inputs: Vec<Option<Tensor>>,
    work: impl FnOnce(&Call) -> Result<()>,
) -> Result<()> {
    let (model, errors, shared, reader) = Default::default();
    let (math, evaluation) = (&Math::new(&errors), &Evaluation::nominal(&shared, &reader));
    let (model, values) = (&model, HashMap::new());
    let scope = Scope { model, math, evaluation, opset: None, depth: 0, outer: None, values };
    let inputs = inputs.into_iter().map(|input| Some(Value::stored(input?, &errors)));
    work(&Call::new(node, signature, inputs.collect(), &scope)?)
}

/// A node's inputs or outputs without the empty names at the end, which stand for omitted ones.
pub(crate) fn named(names: &[String]) -> &[String] {
    &names[..names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)]
}

impl<'a> Scope<'a> {
    pub fn math(&self) -> &'a Math<'a> {
        self.math
    }

    pub fn reads(&self, operator: &'static str, way: &'static str) -> bool {
        self.evaluation.reader.reads((operator, way))
    }

    /// What the backend gave for a value, if that is one of the model's outputs.
    pub fn answer(&self, name: &str) -> Option<&'a Tensor> {
        let answer = self.evaluation.reader.answer;
        let names = container::names(&self.model.graph.output, answer);
        answer.get(names.iter().position(|known| known == name).filter(|_| self.depth == 0)?)
    }

    pub fn carry(&self, value: Value) -> Result<Value> {
        match self.math.model {
            ErrorModel { bounds: false, .. } => Ok(value),
            ErrorModel { quantized_bits: Some(bits), .. } => {
                self.evaluation.carry(quantized(value, *bits)?)
            }
            _ => self.evaluation.carry(value),
        }
    }

    pub fn reaches(&self, output: &str, operands: &[&Value]) -> Result<Option<Vec<Value>>> {
        if self.math.model.bounds { self.evaluation.reaches(output, operands) } else { Ok(None) }
    }

    /// Whether [`Self::carry`] may change a value.
    fn is_sampled(&self, value: &Value) -> bool {
        self.math.model.quantized_bits.is_some() || value.is_uncertain()
    }

    pub fn run_subgraph(&self, graph: &GraphProto, inputs: Vec<Value>) -> Result<Vec<Value>> {
        covers!(
            self.evaluation.count_subgraph_run() <= MAX_SUBGRAPH_RUNS,
            "the model runs past the limit of {MAX_SUBGRAPH_RUNS} loop trips"
        );
        let declared = graph.fed_inputs();
        let (needed, given) = (declared.len(), inputs.len());
        require!(needed == given, "its subgraph takes {needed} inputs, not {given}");
        let inputs = declared.iter().zip(inputs).map(|(declared, value)| {
            Ok((declared.name.as_str(), boundary::as_declared(declared, value)?))
        });
        self.nested(self.opset, Some(self))?.run_graph(graph, inputs.collect::<Result<_>>()?)
    }

    fn nested<'b>(&'b self, opset: Option<i64>, outer: Option<&'b Scope<'b>>) -> Result<Scope<'b>> {
        covers!(
            self.depth < MAX_NESTING,
            "subgraphs and functions nest beyond the limit of {MAX_NESTING}"
        );
        let Self { model, math, evaluation, .. } = *self;
        Ok(Scope {
            model,
            math,
            evaluation,
            opset,
            depth: self.depth + 1,
            outer,
            values: HashMap::new(),
        })
    }

    fn run_graph(
        mut self,
        graph: &'a GraphProto,
        inputs: Vec<(&'a str, Value)>,
    ) -> Result<Vec<Value>> {
        let dense = graph.initializer.iter().map(|proto| proto.to_tensor());
        let sparse = graph.sparse_initializer.iter().map(|proto| proto.to_tensor());
        for (name, tensor) in graph.stored_names().zip(dense.chain(sparse)) {
            self.values.insert(name, Value::stored(tensor?, self.math.model));
        }
        let outputs: Vec<_> = graph.output.iter().map(|output| output.name.as_str()).collect();
        self.run_nodes(&graph.node, inputs, &outputs)
    }

    fn run_nodes(
        mut self,
        nodes: &'a [NodeProto],
        inputs: Vec<(&'a str, Value)>,
        outputs: &[&str],
    ) -> Result<Vec<Value>> {
        let reads: Vec<_> = nodes.iter().map(NodeProto::reads).collect();
        let last_reader: HashMap<&str, usize> = reads
            .iter()
            .enumerate()
            .flat_map(|(index, names)| names.iter().map(move |&name| (name, index)))
            .collect();
        // An output keeps its bound; what later nodes read is one sample from within it.
        let mut results = HashMap::new();
        let mut bind = |scope: &mut Self, name: &'a str, value: Value| -> Result<()> {
            if outputs.contains(&name) {
                results.insert(name, value.clone());
            }
            if last_reader.contains_key(name) {
                scope.values.insert(name, scope.carry(value)?);
            }
            Ok(())
        };
        // The values that differ from rerun to rerun.
        let mut drawn = HashSet::new();
        for (name, value) in inputs {
            drawn.extend(self.is_sampled(&value).then_some(name));
            bind(&mut self, name, value)?;
        }
        for (index, node) in nodes.iter().enumerate() {
            let within =
                |error: Error| error.within(&format!("node `{}` ({})", node.label(), node.op_type));
            let is_rerun = self.depth == 0 && self.math.model.bounds;
            let is_steady = is_rerun && reads[index].iter().all(|name| !drawn.contains(name));
            let (values, is_steady) = self
                .evaluation
                .once_if(is_steady, index, || self.run_node(node))
                .map_err(within)?;
            for (name, value) in node.output.iter().zip(values) {
                if is_rerun && (!is_steady || self.is_sampled(&value)) {
                    drawn.insert(name.as_str());
                }
                bind(&mut self, name, value)?;
            }
            for name in reads[index]
                .iter()
                .filter(|&name| last_reader[name] == index && !outputs.contains(name))
            {
                self.values.remove(name);
            }
        }
        outputs
            .iter()
            .map(|&name| {
                results.get(name).map_or_else(|| self.read(name), |value| Ok(value.clone()))
            })
            .collect()
    }

    fn read(&self, name: &str) -> Result<Value> {
        match (self.values.get(name), self.outer) {
            (Some(value), _) => Ok(value.clone()),
            (None, Some(outer)) => outer.read(name),
            (None, None) => Err(invalid!(
                "`{name}` is used, but no earlier node, input or initializer gives it"
            )),
        }
    }

    fn run_node(&self, node: &NodeProto) -> Result<Vec<Value>> {
        let read = |name: &String| (!name.is_empty()).then(|| self.read(name)).transpose();
        let inputs = named(&node.input).iter().map(read).collect::<Result<Vec<_>>>()?;
        let outputs = match self.model.function_of(node) {
            Some(function) => self.run_function(function, node, inputs)?,
            None => self.run_operator(node, inputs)?,
        };
        let wanted = named(&node.output).len();
        require!(outputs.len() >= wanted, "it gives {} outputs, not {wanted}", outputs.len());
        Ok(outputs)
    }

    fn run_operator(&self, node: &NodeProto, inputs: Vec<Option<Value>>) -> Result<Vec<Value>> {
        let (op, domain) = (&*node.operator(), &node.domain);
        let opset = if node.in_default_domain() {
            self.opset.ok_or_else(|| invalid!("the model imports no opset of the default domain"))
        } else if signature::history(op).is_empty() {
            Err(Error::Unsupported(format!("this operator of domain `{domain}` is not covered")))
        } else {
            let opset = self.model.opset_of(domain);
            opset.ok_or_else(|| invalid!("the model imports no opset of domain `{domain}`"))
        }?;
        let Some(signature) = signature::meant(op, opset) else {
            require!(signature::history(op).is_empty(), "it does not exist at opset {opset}");
            let hint = did_you_mean(op, signature::operators());
            return Err(Error::Unsupported(format!("it is not an ONNX operator{hint}")));
        };
        if node.in_default_domain() && signature.until < MIN_OPSET {
            return Err(Error::Unsupported(format!(
                "versions retired before opset {MIN_OPSET} are not covered"
            )));
        }
        self.run_kernel(node, signature, inputs)
    }

    pub fn run_kernel(
        &self,
        node: &NodeProto,
        signature: &'static Signature,
        inputs: Vec<Option<Value>>,
    ) -> Result<Vec<Value>> {
        let op = &signature.op;
        let operator = ops::find(op)
            .ok_or_else(|| Error::Unsupported("the operator is not covered".into()))?;
        choices::followed(inputs, op, |inputs| {
            let call = Call::new(node, signature, inputs, self)?;
            // Kernels check their operands. Should one miss something, it costs this case alone.
            let outputs =
                catch_unwind(AssertUnwindSafe(|| operator.run(&call))).map_err(|_| {
                    Error::Panicked("the reference failed on it; please report this".into())
                })??;
            Ok(outputs.into_iter().map(|output| output.settled(self.math.model)).collect())
        })
    }

    fn run_function(
        &self,
        function: &FunctionProto,
        caller: &NodeProto,
        inputs: Vec<Option<Value>>,
    ) -> Result<Vec<Value>> {
        require!(inputs.len() <= function.input.len(), "it has too many inputs");
        let names = function.input.iter().map(String::as_str);
        let given: Vec<_> =
            names.zip(inputs).filter_map(|(name, value)| Some((name, value?))).collect();
        let body = function.body_for(caller);
        let opset = OperatorSetIdProto::default_version(&function.opset_import).or(self.opset);
        let outputs: Vec<_> = function.output.iter().map(String::as_str).collect();
        self.nested(opset, None)?.run_nodes(&body, given, &outputs)
    }
}
