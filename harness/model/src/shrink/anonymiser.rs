//! Replaces the user's values and names wherever the failure survives that.

use std::collections::HashMap;

use opgauge_onnx::proto::{GraphProto, ModelProto, TensorProto};
use opgauge_onnx::{DType, Scalar, Tensor};

use super::elements::is_setting;
use super::search::Reply;
use super::{Sample, Search};
use crate::deviation::{largest, mapped, power_below, reals};
use crate::random::Prng;
use crate::{Dependence, Error, Operand};

/// How many random draws are tried in a tensor's place.
const DRAWS: u64 = 3;

/// Ways of filling a tensor, by each element's offset. All are exact in every type but the narrowest.
const FILLINGS: [fn(usize) -> i64; 6] = [
    |_| 1,
    |_| 0,
    |at| at as i64 % 7 + 1,
    |at| -(at as i64 % 7) - 1,
    |at| (at as i64 * 5 + 2) % 11 - 5,
    |at| (at as i64 * 37 + 11) % 127 - 63,
];

/// Keeps track of which stored tensors are still the user's.
pub(super) struct Anonymiser {
    /// The model is a user's, and not a generated case.
    is_private: bool,
    /// The names of the user's weights that could not be replaced.
    real: Vec<String>,
}

impl Anonymiser {
    pub fn new(is_private: bool) -> Self {
        Self { is_private, real: Vec::new() }
    }

    /// Puts random values of the same size in the place of each weight, wherever the model holds it.
    pub fn redraw_weights(&mut self, search: &mut Search) -> Result<(), Error> {
        if !self.is_private {
            return Ok(());
        }
        let mut all = search.best.clone();
        all.model.tensors_mut().into_iter().enumerate().for_each(|(at, it)| redraw(it, at as u64));
        if search.insist(all)? == Reply::Taken {
            return Ok(());
        }
        for at in 0..search.best.clone().model.tensors_mut().len() {
            let mut is_replaced = false;
            for seed in 0..DRAWS {
                let mut sample = search.best.clone();
                let mut tensors = sample.model.tensors_mut();
                is_replaced = !tensors[at].to_tensor().is_ok_and(|it| is_weight(&it));
                redraw(tensors[at], seed << 32 | at as u64);
                is_replaced = is_replaced || search.insist(sample)? == Reply::Taken;
                if is_replaced {
                    break;
                }
            }
            self.real.extend(
                (!is_replaced).then(|| search.best.clone().model.tensors_mut()[at].name.clone()),
            );
        }
        Ok(())
    }

    /// Puts plain patterns and names in the model. Gives one line for each thing of the original that is
    /// left, and one for each of its weights among those.
    pub fn finish(mut self, search: &mut Search) -> Result<(Vec<String>, Vec<String>), Error> {
        // A pattern is no random draw, and is judged as such. Names alone change nothing of that.
        let (mut kept, was_random) = (Vec::new(), std::mem::take(&mut search.seen.independent));
        for index in 0..search.best.operands().len() {
            let operand = &search.best.operands()[index];
            if is_setting(operand) {
                continue;
            }
            if !is_scale_or_zero_point(&search.best, operand) && refill(search, index)? {
                self.real.retain(|name| *name != operand.name);
            } else if !self.is_private
                || operand.dependence == Dependence::Data
                || operand.tensor.len() == 1
                || self.real.contains(&operand.name)
            {
                kept.push(index);
            }
        }
        let left: Vec<_> =
            search.best.clone().model.tensors_mut().into_iter().map(|it| it.name.clone()).collect();
        self.real.retain(|name| {
            left.contains(name) || search.best.sets[0].iter().any(|input| input.0 == *name)
        });
        let data = search.best.operands().iter().filter(|operand| !is_setting(operand)).count();
        search.seen.independent = was_random && kept.len() == data;
        let renamed = search.insist(renamed(&search.best))? == Reply::Taken;

        let (operands, model) = (search.best.operands(), &search.best.model);
        let mut remains = vec!["its operators, with their attributes, axes and sizes".to_owned()];
        remains.extend(kept.into_iter().map(|index| {
            let Operand { name, tensor, dependence, .. } = &operands[index];
            let role = if *dependence == Dependence::Data { "input" } else { "constant" };
            format!("the values of {role} `{name}`, {}{:?}", tensor.dtype(), tensor.shape())
        }));
        let lines = [
            (!renamed, "the names of its nodes and values"),
            (!self.real.is_empty(), "some of its weights"),
            (
                model.graph.node.iter().any(|node| node.subgraphs().next().is_some()),
                "the nodes of its subgraphs",
            ),
            (!model.functions.is_empty(), "the nodes of its functions"),
        ];
        remains.extend(lines.into_iter().filter(|line| line.0).map(|line| line.1.to_owned()));
        Ok((remains, self.real.iter().map(|name| format!("`{name}`")).collect()))
    }
}

/// Single numbers and lists of sizes belong to the operators, as attributes do. So does a tensor that
/// holds one number throughout.
fn is_weight(tensor: &Tensor) -> bool {
    let is_sizes =
        matches!(tensor.dtype(), DType::I64 | DType::Bool | DType::String) && tensor.len() <= 16;
    !is_sizes && (1..tensor.len()).any(|at| tensor.bits(at) != tensor.bits(0))
}

/// Draws a weight anew, keeping only its signs and, to within a factor of two, its size.
fn redraw(stored: &mut TensorProto, seed: u64) {
    let Some(tensor) = stored.to_tensor().ok().filter(is_weight) else { return };
    let (mut prng, is_signed) = (Prng::new("weights", seed), reals(&tensor).any(|x| x < 0.0));
    let size = power_below(largest(&tensor));
    let draw =
        |_, _| if is_signed { size * prng.signed() } else { size * (0.75 + prng.signed() / 4.0) };
    *stored = TensorProto::new(&stored.name, &mapped(&tensor, draw));
}

/// Other scales or zero points make another kernel of a quantised node, with faults of its own.
fn is_scale_or_zero_point(sample: &Sample, operand: &Operand) -> bool {
    let nodes = sample.model.graph.node.iter();
    let mut quantisers = nodes.filter(|it| it.op_type.to_lowercase().ends_with("quantizelinear"));
    quantisers.any(|node| node.input.iter().skip(1).any(|name| *name == operand.name))
}

/// Whether the operand could be given values that owe nothing to the original's.
fn refill(search: &mut Search, index: usize) -> Result<bool, Error> {
    let mut operands = search.best.operands();
    let original = operands[index].tensor.clone();
    let (dtype, shape) = (original.dtype(), original.shape());
    if dtype == DType::String {
        return Ok(false);
    }
    let whole = FILLINGS.map(|fill| (0..original.len()).map(fill).map(Scalar::from).collect());
    // Rounding faults need fractions.
    let fractions = [0.5, 1.0 / 30.0].map(|scale| {
        (0..original.len()).map(|at| (FILLINGS[5](at) as f64 * scale).into()).collect::<Vec<_>>()
    });
    for values in whole.into_iter().chain(fractions.into_iter().filter(|_| dtype.is_float())) {
        let Ok(tensor) = Tensor::from_values(dtype, shape.to_vec(), values) else { continue };
        operands[index].tensor = tensor;
        if search.insist(search.best.with_operands(&operands))? == Reply::Taken {
            return Ok(true);
        }
    }
    Ok(false)
}

fn renamed(sample: &Sample) -> Sample {
    let Sample { mut model, mut sets } = sample.clone();
    let graph = &model.graph;
    let fed = graph.input.iter().enumerate().map(|(k, it)| (it.name.clone(), format!("x{k}")));
    let stored = graph.stored_names().enumerate().map(|(k, it)| (it.to_owned(), format!("w{k}")));
    let given = graph.output.iter().enumerate().map(|(k, it)| (it.name.clone(), format!("y{k}")));
    let mut names: HashMap<_, _> = fed.chain(stored).chain(given).collect();
    let mut rename = |name: &String| {
        let next = format!("t{}", names.len());
        names.entry(name.clone()).or_insert(next).clone()
    };
    model.graph.rename_values(&mut rename);
    sets.iter_mut().flatten().for_each(|(name, _)| *name = rename(name));
    strip(&mut model.graph, &mut 0);
    let ModelProto { ir_version, opset_import, graph, functions, .. } = model;
    let producer_name = "opgauge".into();
    let model = ModelProto {
        ir_version,
        opset_import,
        graph,
        functions,
        producer_name,
        ..Default::default()
    };
    Sample { model, sets }
}

/// Numbers the nodes, and drops all prose and metadata.
fn strip(graph: &mut GraphProto, count: &mut usize) {
    let strip_tensor = |tensor: &mut TensorProto| {
        (tensor.doc_string, tensor.metadata_props) = Default::default();
    };
    graph.name = "graph".into();
    (graph.doc_string, graph.metadata_props, graph.value_info) = Default::default();
    graph.quantization_annotation.clear();
    graph.initializer.iter_mut().for_each(strip_tensor);
    for value in graph.input.iter_mut().chain(&mut graph.output) {
        (value.doc_string, value.metadata_props) = Default::default();
        value.dims_mut().iter_mut().for_each(|dim| dim.dim_param = None);
    }
    for node in &mut graph.node {
        node.name = format!("n{count}");
        *count += 1;
        (node.doc_string, node.metadata_props) = Default::default();
        for attribute in &mut node.attribute {
            attribute.doc_string.clear();
            if let Some(tensor) = &mut attribute.t {
                tensor.name.clear();
                strip_tensor(tensor);
            }
            attribute.g.iter_mut().for_each(|body| strip(body, count));
        }
    }
}
