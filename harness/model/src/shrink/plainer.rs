//! Takes one peculiarity after another away from a failing model, to learn which the failure needs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use opgauge_onnx::proto::{GraphProto, NodeProto, TensorProto, ValueInfoProto};
use opgauge_onnx::signature::{self, Arity};
use opgauge_onnx::{DType, Tensor};

use super::elements::is_setting;
use super::nodes::cut;
use super::search::Reply;
use super::{Sample, Search};
use crate::inline::inlined;
use crate::{Dependence, Error, Operand};

/// The output of a node that is there only so that a model of constants has an input.
pub const BYSTANDER: &str = "bystander";

/// Something about a model, besides its operators, without which a failure went away.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Empty,
    Constants,
    SeveralSets,
    Symbolic,
    Function,
    ExposedValue,
    DeclaredShapes,
    DefaultInput,
    EmptyName,
    ScaleForEachChannel,
    Type(DType),
    /// An attribute, or an optional input or output.
    Option {
        op: String,
        name: String,
    },
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "an empty tensor",
            Self::Constants => "only constant operands",
            Self::SeveralSets => "a second run on other sizes",
            Self::Symbolic => "a symbolic size",
            Self::Function => "a local function",
            Self::ExposedValue => "an inner value that is also an output",
            Self::DeclaredShapes => "declared shapes of inner values",
            Self::DefaultInput => "an initializer that is also an input",
            Self::EmptyName => "an empty name for a last input",
            Self::ScaleForEachChannel => "a scale for each channel",
            Self::Type(dtype) => return write!(f, "type {dtype}"),
            Self::Option { op, name } => return write!(f, "`{name}` of {op}"),
        })
    }
}

/// Plainer forms of a sample, each with what it lacks, if that is worth saying.
type Forms = Vec<(Option<Condition>, Sample)>;
type Step = fn(&Sample) -> Forms;

/// These leave every node computing what it did.
const UNWRAPPING: &[Step] = &[one_set, inline, out_of_subgraphs, fewer_outputs];
const SIMPLIFYING: &[Step] =
    &[constants_alone, fixed_sizes, undeclared, no_empty_names, not_empty, in_f32, one_scale];

pub(super) fn unwrap(search: &mut Search) -> Result<(), Error> {
    take(search, UNWRAPPING).map(drop)
}

pub(super) fn simplify(search: &mut Search, options: bool) -> Result<BTreeSet<Condition>, Error> {
    let last: &[Step] =
        if options { &[fewer_options, plain_operators] } else { &[plain_operators] };
    let mut conditions = take(search, &[UNWRAPPING, SIMPLIFYING, last].concat())?;
    // No valid model may be left without its empty tensor, so this one is seen, not tried.
    search.best.survey(|node, _| {
        let is_empty = |it: &Option<&Tensor>| it.is_some_and(Tensor::is_empty);
        if node.inputs.iter().take(1).chain(node.outputs).any(is_empty) {
            conditions.insert(Condition::Empty);
        }
        if node.node.output == [BYSTANDER] {
            conditions.insert(Condition::Constants);
        }
    });
    Ok(conditions)
}

fn take(search: &mut Search, steps: &[Step]) -> Result<BTreeSet<Condition>, Error> {
    let mut conditions = BTreeSet::new();
    for step in steps {
        let mut needed = Vec::new();
        search.repeat(|search| {
            needed.clear();
            for (condition, sample) in step(&search.best) {
                let Some(sample) = sample.tidied() else { continue };
                match search.offer(sample)? {
                    Reply::Taken => break,
                    Reply::Differs => needed.extend(condition),
                    Reply::Untried => {}
                }
            }
            Ok(())
        })?;
        conditions.extend(needed);
    }
    Ok(conditions)
}

impl Sample {
    /// The same computation in one graph, as far as functions, branches and one-trip loops allow.
    pub fn flattened(&self) -> Self {
        let outputs = |sample: &Self| {
            let outputs = sample.piece().evaluate(&Default::default()).ok()?;
            Some(outputs.iter().map(|output| output.to_tensor()).collect::<Vec<_>>())
        };
        let mut flat = Self { model: inlined(&self.model), sets: self.sets.clone() };
        let is_same = |form: &Self| outputs(form).is_some_and(|it| Some(it) == outputs(self));
        while let Some(form) = out_of_subgraphs(&flat).into_iter().map(|it| it.1).find(is_same) {
            flat = form;
        }
        flat
    }
}

fn edited(sample: &Sample, edit: impl FnOnce(&mut GraphProto)) -> Sample {
    let mut sample = sample.clone();
    edit(&mut sample.model.graph);
    sample
}

fn one_set(sample: &Sample) -> Forms {
    let alone = |set: &Vec<_>| Sample { model: sample.model.clone(), sets: vec![set.clone()] };
    let sets = sample.sets.iter().filter(|_| sample.sets.len() > 1);
    sets.map(|set| (Some(Condition::SeveralSets), alone(set))).collect()
}

fn inline(sample: &Sample) -> Forms {
    let model = inlined(&sample.model);
    let is_plainer = model.functions.len() < sample.model.functions.len();
    let plainer = (Some(Condition::Function), Sample { model, sets: sample.sets.clone() });
    is_plainer.then_some(plainer).into_iter().collect()
}

/// A branch in place of its If, a loop's first trip in place of the Loop, or else a subgraph's
/// first node moved in front of it.
fn out_of_subgraphs(sample: &Sample) -> Forms {
    let mut forms = Vec::new();
    for (at, node) in sample.model.graph.node.iter().enumerate() {
        for body in node.subgraphs() {
            let Some(flat) = flattened(node, body) else { continue };
            let form = edited(&sample.clone().undeclared(), |graph| {
                graph.node.splice(at..=at, flat.node);
                graph.initializer.extend(flat.initializer);
                graph.prune();
            });
            forms.push((None, form));
        }
        for index in 0..node.attribute.len() {
            forms.extend(hoisted(sample, at, index).map(|form| (None, form)));
        }
    }
    forms
}

fn flattened(node: &NodeProto, body: &GraphProto) -> Option<GraphProto> {
    let (mut flat, mut results) = (body.clone(), &body.output[..]);
    let mut names: HashMap<_, _> = body.captures().into_iter().map(|it| (it, it)).collect();
    match (&*node.op_type, &body.input[..]) {
        ("If", _) => {}
        ("Loop", [trip, go, carried @ ..]) if carried.len() == node.output.len() => {
            flat.initializer.push(TensorProto::new(&trip.name, &Tensor::scalar(DType::I64, 0)));
            flat.initializer.push(TensorProto::new(&go.name, &Tensor::scalar(DType::Bool, true)));
            let given = node.input.iter().skip(2).map(String::as_str);
            names.extend(carried.iter().map(|input| input.name.as_str()).zip(given));
            results = results.get(1..)?;
        }
        _ => return None,
    }
    let mut copies = Vec::new();
    for (result, outer) in results.iter().zip(&node.output).filter(|it| !it.1.is_empty()) {
        let is_computed = body.node.iter().any(|node| node.output.contains(&result.name));
        if is_computed && !names.contains_key(result.name.as_str()) {
            names.insert(&result.name, outer);
        } else {
            copies.push((&result.name, outer));
        }
    }
    let stem = node.label();
    let mut rename = |name: &String| {
        names.get(name.as_str()).map_or_else(|| format!("{stem}_{name}"), |&it| it.to_owned())
    };
    flat.rename_values(&mut rename);
    flat.node.iter_mut().for_each(|inner| inner.name = format!("{stem}_{}", inner.label()));
    let copy = |(from, to): (&String, &String)| NodeProto::new("Identity", [rename(from)], [to]);
    flat.node.extend(copies.into_iter().map(copy));
    Some(flat)
}

fn hoisted(sample: &Sample, at: usize, attribute: usize) -> Option<Sample> {
    let body = sample.model.graph.node[at].attribute[attribute].g.as_ref()?;
    let first = body.node.first()?;
    let reads = first.reads();
    let given = |name: &str| first.output.iter().any(|output| output == name);
    let namesakes = sample.nodes().into_iter().flat_map(|node| &node.output).filter(|it| given(it));
    if body.input.iter().any(|input| reads.contains(&input.name.as_str()))
        || body.output.iter().any(|output| given(&output.name))
        || namesakes.count() > first.output.len()
    {
        return None;
    }
    Some(edited(sample, |graph| {
        let Some(body) = &mut graph.node[at].attribute[attribute].g else { return };
        let first = body.node.remove(0);
        graph.initializer.extend(body.initializer.extract_if(.., |it| reads.contains(&&*it.name)));
        graph.node.insert(at, first);
    }))
}

fn fewer_outputs(sample: &Sample) -> Forms {
    /// Past this many, removing nodes is the quicker way to lose outputs.
    const MOST: usize = 8;
    let graph = &sample.model.graph;
    let read: HashSet<_> = graph.node.iter().flat_map(NodeProto::reads).collect();
    let outputs = graph.output.iter().enumerate();
    let without = |(at, output): (usize, &ValueInfoProto)| {
        let form = edited(sample, |graph| {
            graph.output.remove(at);
            graph.prune();
        });
        (read.contains(output.name.as_str()).then_some(Condition::ExposedValue), form)
    };
    outputs.filter(|_| (2..=MOST).contains(&graph.output.len())).map(without).collect()
}

/// A model needs an input, so a node that fails when it is folded keeps some other node beside it.
fn constants_alone(sample: &Sample) -> Forms {
    let mut are_constant = Vec::new();
    sample.survey(|it, origins| {
        let is_constant = origins.iter().flatten().all(|origin| *origin == Dependence::Constant);
        are_constant.push(is_constant && it.node.subgraphs().next().is_none());
    });
    let nodes = &sample.model.graph.node;
    let is_done = nodes.iter().any(|node| node.output == [BYSTANDER]);
    if is_done || are_constant.len() != nodes.len() || !are_constant.contains(&true) {
        return Vec::new();
    }
    let (name, tensor) = ("bystanders_input", Tensor::vector(DType::F32, [1.0]));
    let mut whole = edited(sample, |graph| {
        graph.input.push(ValueInfoProto::new(name, tensor.dtype(), tensor.shape()));
        graph.node.push(NodeProto::new("Neg", [name], [BYSTANDER]));
        graph.output.push(ValueInfoProto::untyped(BYSTANDER));
    });
    whole.sets[0].push((name.to_owned(), tensor));
    let form = cut(&whole, |at| are_constant.get(at).is_none_or(|&it| it));
    form.map(|form| (None, form)).into_iter().collect()
}

fn fixed_sizes(sample: &Sample) -> Forms {
    let fixed = edited(&sample.clone().undeclared(), |graph| {
        for (name, tensor) in &sample.sets[0] {
            let declared = graph.input.iter_mut().filter(|input| input.name == *name);
            declared.for_each(|it| *it = ValueInfoProto::new(name, tensor.dtype(), tensor.shape()));
        }
    });
    let applies = sample.is_symbolic() && sample.sets.len() == 1;
    applies.then_some((Some(Condition::Symbolic), fixed)).into_iter().collect()
}

fn undeclared(sample: &Sample) -> Forms {
    let (graph, mut forms) = (&sample.model.graph, Vec::new());
    if !graph.value_info.is_empty() {
        forms.push((Some(Condition::DeclaredShapes), edited(sample, |it| it.value_info.clear())));
    }
    let fed: Vec<_> = graph.fed_inputs().into_iter().cloned().collect();
    if fed.len() < graph.input.len() {
        forms.push((Some(Condition::DefaultInput), edited(sample, |graph| graph.input = fed)));
    }
    forms
}

fn no_empty_names(sample: &Sample) -> Forms {
    let trim = |node: &mut NodeProto| while node.input.pop_if(|it| it.is_empty()).is_some() {};
    let form = edited(sample, |graph| graph.node.iter_mut().for_each(trim));
    let is_plainer = form.model.graph.node != sample.model.graph.node;
    is_plainer.then_some((Some(Condition::EmptyName), form)).into_iter().collect()
}

/// The sample with each operand that `change` gives another tensor for, if there is one.
fn with_changed(sample: &Sample, change: impl Fn(&Operand) -> Option<Tensor>) -> Option<Sample> {
    let (mut operands, mut changed) = (sample.operands(), false);
    for operand in &mut operands {
        if let Some(tensor) = change(operand).filter(|_| operand.tensor.dtype() != DType::String) {
            (operand.tensor, changed) = (tensor, true);
        }
    }
    (changed && sample.sets.len() == 1).then(|| sample.with_operands(&operands))
}

fn not_empty(sample: &Sample) -> Forms {
    let filled = with_changed(sample, |operand| {
        let tensor = Some(&operand.tensor).filter(|it| it.is_empty() && !is_setting(operand))?;
        let shape: Vec<_> = tensor.shape().iter().map(|&size| size.max(1)).collect();
        let values = (0..shape.iter().product()).map(|at: usize| at % 5 + 1);
        Tensor::from_values(tensor.dtype(), shape, values).ok()
    });
    filled.map(|form| (None, form)).into_iter().collect()
}

fn in_f32(sample: &Sample) -> Forms {
    let has_subgraph = sample.model.graph.node.iter().any(|it| it.subgraphs().next().is_some());
    let operands = sample.operands();
    let data = operands.iter().filter(|it| !is_setting(it) && !has_subgraph);
    let dtypes: BTreeSet<_> = data.map(|operand| operand.tensor.dtype()).collect();
    let converted = |dtype: DType| {
        let form = with_changed(sample, |operand| {
            let is_data = operand.tensor.dtype() == dtype && !is_setting(operand);
            is_data.then(|| operand.tensor.convert(DType::F32))
        });
        Some((Some(Condition::Type(dtype)), form?))
    };
    dtypes.into_iter().filter(|&dtype| dtype != DType::F32).filter_map(converted).collect()
}

fn one_scale(sample: &Sample) -> Forms {
    let is_quantiser = |op: &str| matches!(op, "QuantizeLinear" | "DequantizeLinear");
    let nodes = sample.model.graph.node.iter().filter(|node| is_quantiser(&node.op_type));
    let parameters: Vec<_> = nodes.flat_map(|node| node.input.iter().skip(1)).collect();
    let form = with_changed(sample, |Operand { name, tensor, .. }| {
        let is_list = parameters.contains(&name) && !tensor.shape().is_empty();
        (is_list && !tensor.is_empty()).then(|| Tensor::scalar(tensor.dtype(), tensor.get(0)))
    });
    let unblocked = |form: Sample| {
        edited(&form, |graph| {
            let nodes = graph.node.iter_mut().filter(|node| is_quantiser(&node.op_type));
            nodes.for_each(|node| node.attribute.retain(|it| it.name != "block_size"));
        })
    };
    form.map(|form| (Some(Condition::ScaleForEachChannel), unblocked(form))).into_iter().collect()
}

fn fewer_options(sample: &Sample) -> Forms {
    let (bare, mut forms) = (sample.clone().undeclared(), Vec::new());
    let opset = sample.model.opset().unwrap_or(0);
    for (at, node) in sample.model.graph.node.iter().enumerate() {
        let Some(signature) = signature::in_force(&node.operator(), opset) else { continue };
        let mut add = |name: &str, edit: &dyn Fn(&mut NodeProto)| {
            let form = edited(&bare, |graph| {
                let node = &mut graph.node[at];
                edit(node);
                while node.input.pop_if(|name| name.is_empty()).is_some() {}
                graph.prune();
            });
            let condition = Condition::Option { op: signature.op.clone(), name: name.to_owned() };
            forms.push((Some(condition), form));
        };
        // An attribute at its default says nothing, so its loss would only cost an attempt.
        let is_optional = |given: &&opgauge_onnx::proto::AttributeProto| {
            let declared = signature.attribute(&given.name);
            declared.is_some_and(|it| !it.required && it.default != given.value().ok())
        };
        for given in node.attribute.iter().filter(is_optional) {
            add(&given.name, &|node| node.attribute.retain(|it| it.name != given.name));
        }
        for (position, parameter) in signature.inputs.iter().enumerate() {
            let is_given = node.input.get(position).is_some_and(|name| !name.is_empty());
            if is_given && parameter.arity == Arity::Optional {
                add(&parameter.name, &|node| node.input[position].clear());
            }
        }
    }
    forms
}

/// Some nodes are needed only so that the ones beside them have a neighbour.
fn plain_operators(sample: &Sample) -> Forms {
    let (bare, nodes) = (sample.clone().undeclared(), &sample.model.graph.node);
    let mut forms = Vec::new();
    for (at, node) in nodes.iter().enumerate().filter(|_| nodes.len() > 1) {
        let ([first, ..], [output]) = (&node.input[..], &node.output[..]) else { continue };
        // These are often there only to be removed.
        let is_idle = matches!(&*node.op_type, "Cast" | "Dropout" | "Expand" | "Slice");
        let plain = ["Neg"].into_iter().chain(is_idle.then_some("Identity"));
        for op in plain.filter(|op| *op != node.op_type) {
            let form = edited(&bare, |graph| {
                let name = node.name.clone();
                graph.node[at] = NodeProto { name, ..NodeProto::new(op, [first], [output]) };
                graph.prune();
            });
            forms.push((None, form));
        }
    }
    forms
}
