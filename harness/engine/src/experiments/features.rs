//! What sets a case apart from the plainest one of its operator, and how to take each thing away.
//!
//! Ids are made from a feature's words, so those must stay as they are.

use opgauge_onnx::proto::{AttributeValue, NodeProto, TensorProto};
use opgauge_onnx::shape::broadcast_source;
use opgauge_onnx::signature::Arity;
use opgauge_onnx::{DType, Scalar, Tensor};

use super::alterations::shown;
use super::misses::{Misses, Point};
use super::sample::Sample;
use crate::Check;

/// Beyond these, a real value is no longer ordinary, and then extreme.
const LARGE: f64 = 16.0;
const EXTREME: f64 = 1e4;
const LARGE_INTEGER: i128 = 1 << 15;
/// Rows of a multiple of this many elements leave no kernel a remainder.
const WHOLE_VECTORS: usize = 64;
const LARGE_TENSOR: usize = 512;

pub(super) struct Feature {
    /// Completes "wrong values ...".
    pub words: String,
    /// Completes "It passes ...".
    pub without: String,
    pub sort: Sort,
    pub remove: Box<Removal>,
}

/// Gives nothing if the sample lacks the feature.
type Removal = dyn Fn(&Sample) -> Option<Sample>;

#[derive(Clone, PartialEq)]
pub(super) enum Sort {
    /// Many operators fail on such values, each for a reason of its own.
    Values,
    Structure,
    /// An attribute that means something else in each operator.
    Own,
    /// An attribute that says how a window meets the edge of its input.
    Edge,
    Type,
    /// This attribute is left to its default.
    Omitted(String),
}

fn feature(
    sort: Sort,
    words: impl Into<String>,
    without: impl Into<String>,
    remove: impl Fn(&Sample) -> Option<Sample> + 'static,
) -> Feature {
    Feature { words: words.into(), without: without.into(), sort, remove: Box::new(remove) }
}

/// Those that the case may have, the most particular first. `focus` is an offset that missed.
pub(super) fn all(sample: &Sample, check: &Check, focus: usize) -> Vec<Feature> {
    let mut all = Vec::new();
    // A sample has one data set at fixed sizes already.
    let is_fixed = check.model().graph.input == sample.model.graph.input;
    if check.inputs().len() > 1 || !is_fixed {
        let without = "when it is run once, with every size declared";
        all.push(feature(Sort::Structure, "with sizes that change", without, |it| {
            Some(it.clone())
        }));
    }
    all.extend(of_values());
    if sample.nodes().iter().all(|node| node.subgraphs().next().is_none()) {
        all.extend(of_structure(check, focus));
        all.extend(of_options(sample));
        all.extend(of_type(check.case().dtype()));
    }
    all
}

/// A modest value for the element at an offset.
fn modest(at: usize) -> f64 {
    0.25 + (at % 7) as f64 / 8.0
}

fn is_tiny(dtype: DType, x: f64) -> bool {
    x != 0.0 && x.abs() < if dtype == DType::F16 { 1e-3 } else { 1e-6 }
}

/// Ordinary data has a few values near zero too.
fn has_tiny_values(tensor: &Tensor) -> bool {
    let tiny = tensor.values().filter(|x| is_tiny(tensor.dtype(), x.to_f64())).count();
    tensor.dtype().is_float() && tiny > 0 && tiny * 8 >= tensor.len()
}

pub(super) fn has_special_data(sample: &Sample) -> bool {
    sample.operands().filter(|(name, tensor)| sample.is_data(name, tensor)).any(|(_, tensor)| {
        let is_extreme = |x: Scalar| match x {
            Scalar::Float(x) => x.is_nan() || x.abs() > EXTREME,
            Scalar::Int(n) => n.abs() > 1 << 24,
        };
        tensor.is_empty() || has_tiny_values(&tensor) || tensor.values().any(is_extreme)
    })
}

/// Such values may come from an attribute or a setting, or from an overflow.
pub(super) fn misses_only_extremes(misses: &Misses) -> bool {
    let is_ordinary = |it: &Point| !it.dtype.is_float() || it.want.to_f64().abs() <= EXTREME;
    !misses.is_misshapen && !misses.missed().any(is_ordinary)
}

fn of_values() -> Vec<Feature> {
    let reals = |sort, what: &str, is_one: fn(f64) -> bool| {
        let without = format!("with ordinary values in place of {what}");
        feature(sort, format!("with {what}"), without, move |sample| {
            sample.with_values(|dtype, at, x| {
                (dtype.is_float() && is_one(x.to_f64()))
                    .then(|| modest(at).copysign(x.to_f64()).into())
            })
        })
    };
    let tiny = |sample: &Sample| {
        let has_any =
            sample.operands().any(|(name, it)| sample.is_data(name, &it) && has_tiny_values(&it));
        sample.with_values(|dtype, at, x| {
            let is_one = has_any && dtype.is_float() && is_tiny(dtype, x.to_f64());
            is_one.then(|| modest(at).copysign(x.to_f64()).into())
        })
    };
    let integers = |sample: &Sample| {
        sample.with_values(|dtype, _, x| {
            let n = Some(x.to_i128()).filter(|n| dtype.is_integer() && n.abs() >= LARGE_INTEGER)?;
            Some((n % 7 + n.signum()).into())
        })
    };
    vec![
        feature(Sort::Structure, "with an empty tensor", "if no tensor is empty", filled),
        reals(Sort::Values, "NaN", f64::is_nan),
        reals(Sort::Values, "infinity", f64::is_infinite),
        feature(
            Sort::Values,
            "with tiny values",
            "with ordinary values in place of the tiny ones",
            tiny,
        ),
        reals(Sort::Values, "large values", |x| x.is_finite() && x.abs() > LARGE),
        feature(Sort::Values, "with large integers", "with small integers", integers),
    ]
}

fn filled(sample: &Sample) -> Option<Sample> {
    sample.with_operands(|name, tensor| {
        let is_empty = tensor.is_empty()
            && tensor.shape().len() > usize::from(name != sample.inputs.first()?.0);
        let shape: Vec<_> =
            tensor.shape().iter().map(|&size| if size == 0 { 2 } else { size }).collect();
        let count =
            opgauge_onnx::element_count(&shape).ok().filter(|&it| is_empty && it < 1 << 16)?;
        let values = (0..count).map(|at| if tensor.dtype().is_float() { modest(at) } else { 1.0 });
        Tensor::from_values(tensor.dtype(), shape, values)
            .ok()
            .filter(|it| it.dtype() != DType::String)
    })
}

/// The shape of the one output, if each of its elements depends only on the inputs' at its place.
fn elementwise_shape(check: &Check) -> Option<Vec<usize>> {
    let [output] = &check.expected().first()?[..] else { return None };
    let is_lone = check.model().graph.node.len() == 1 && check.inputs().len() == 1;
    (is_lone && output.elementwise && !output.is_empty()).then(|| output.shape.clone())
}

/// The operands of an elementwise node that was `from` and is to be `to`, where `source` says which
/// old element each new one is. Scalars stay, unless all are scalars.
fn laid_out(
    sample: &Sample,
    from: &[usize],
    to: &[usize],
    source: impl Fn(usize) -> usize,
) -> Option<Sample> {
    let first = sample.nodes().first()?.input.first()?;
    sample.with_operands(|name, tensor| {
        let shape = tensor.shape();
        let is_setting = shape.is_empty() && name != first && sample.nodes()[0].op_type == "Clip";
        if is_setting || shape.len() > from.len() || tensor.is_empty() {
            return None;
        }
        let broadcast = |at| tensor.bits(broadcast_source(shape, from, at));
        let bits = (0..to.iter().product()).map(|at| broadcast(source(at)));
        Tensor::from_bits(tensor.dtype(), to.to_vec(), bits).ok()
    })
}

/// An elementwise case with each row repeated to a whole number of vectors, and past its old end.
pub(super) fn padded(sample: &Sample, check: &Check) -> Option<Sample> {
    let from = elementwise_shape(check)?;
    let (&width, rows) = from.split_last().unwrap_or((&1, &[]));
    let wider = (width + 16).next_multiple_of(WHOLE_VECTORS);
    laid_out(sample, &from, &[rows, &[wider]].concat(), |at| {
        at / wider * width + at % wider % width
    })
}

fn of_structure(check: &Check, focus: usize) -> Vec<Feature> {
    let structure = Sort::Structure;
    let mut all = vec![
        feature(
            structure.clone(),
            "with a negative axis",
            "with the same axis counted from the front",
            forward_axes,
        ),
        feature(
            structure.clone(),
            "with settings that are inputs",
            "with those as constants",
            stored_settings,
        ),
    ];
    let Some(shape) = elementwise_shape(check) else { return all };
    let count: usize = shape.iter().product();
    // Each of these starts from the shape that the earlier ones left.
    let mut add = |words: &str, without: &str, to: Vec<usize>, start: usize| {
        all.push(feature(structure.clone(), words, without, move |sample| {
            let from = sample.values()?.pop()?.shape;
            let count = from.iter().product::<usize>().max(1);
            laid_out(sample, &from, &to, |at| (start + at) % count)
        }));
    };
    add("with broadcasting", "with every operand at the full shape", shape.clone(), 0);
    match shape.len() {
        0 => add("with scalars", "with vectors of one element", vec![1], 0),
        5.. => add("with five axes or more", "as a vector", vec![count], 0),
        _ => {}
    }
    if count > LARGE_TENSOR {
        let without = format!("on {WHOLE_VECTORS} of its elements, from one that missed");
        add("with large tensors", &without, vec![WHOLE_VECTORS], focus);
    } else if shape.last().is_some_and(|width| width % 8 != 0) {
        let to = vec![count.next_multiple_of(WHOLE_VECTORS)];
        add("with an odd size", &format!("as a vector of {} elements", to[0]), to, 0);
    }
    all
}

fn forward_axes(sample: &Sample) -> Option<Sample> {
    let [node] = sample.nodes() else { return None };
    let rank = sample.operand(node.input.first()?)?.shape().len() as i64;
    let forward = |axis: i64| if axis < 0 { axis + rank } else { axis };
    let attributes = sample.with_nodes(&node.operator(), |node| {
        for attribute in node.attribute.iter_mut().filter(|it| matches!(&*it.name, "axis" | "axes"))
        {
            attribute.i = attribute.i.map(forward);
            attribute.ints.iter_mut().for_each(|axis| *axis = forward(*axis));
        }
    });
    let signature = sample.signature(node)?;
    let at = signature.inputs.iter().position(|input| matches!(&*input.name, "axis" | "axes"));
    let name = at.and_then(|at| node.input.get(at));
    let inputs = || {
        sample.with_operands(|other, tensor| {
            let forward = |_, axis: Scalar| Some(forward(axis.to_i128() as i64).into());
            (other == name?).then(|| super::sample::mapped(tensor, forward))
        })
    };
    // Unsqueeze counts in its output, so the same sum would give another model.
    let outputs =
        |it: &Sample| Some(it.values()?.iter().map(|it| it.to_tensor()).collect::<Vec<_>>());
    attributes.or_else(inputs).filter(|form| outputs(form) == outputs(sample))
}

fn stored_settings(sample: &Sample) -> Option<Sample> {
    let mut form = sample.clone();
    let is_setting = |(name, tensor): &mut (String, Tensor)| {
        tensor.len() <= 16
            && !sample.is_data(name, tensor)
            && tensor.dtype() != DType::String
            && sample.model.graph.input.iter().skip(1).any(|input| input.name == *name)
    };
    let graph = &mut form.model.graph;
    for (name, tensor) in form.inputs.extract_if(.., is_setting) {
        graph.input.retain(|input| input.name != name);
        graph.initializer.push(TensorProto::new(&name, &tensor));
    }
    form.model.ir_version = form.model.ir_version.max(4);
    (form.inputs.len() < sample.inputs.len()).then_some(form)
}

/// The attributes and optional inputs of a lone node.
fn of_options(sample: &Sample) -> Vec<Feature> {
    let [node] = sample.nodes() else { return Vec::new() };
    let Some(signature) = sample.signature(node) else { return Vec::new() };
    let (op, mut all) = (signature.op.as_str(), Vec::new());
    for declared in signature.attributes.iter().filter(|it| !it.required) {
        let (name, default) = (declared.name.as_str(), &declared.default);
        let plain = move |node: &mut NodeProto| match default {
            Some(default) => *node = node.clone().with(name, default.clone()),
            None => node.attribute.retain(|given| given.name != name),
        };
        let remove = move |sample: &Sample| sample.with_nodes(op, plain);
        let given = node.find_attribute(name).and_then(|it| it.value().ok());
        let without = format!("with `{name}` at its default");
        let sort = match name {
            "axis" | "axes" | "alpha" | "beta" => Sort::Own,
            "pads" | "auto_pad" | "ceil_mode" | "output_padding" | "output_shape" => Sort::Edge,
            _ => Sort::Structure,
        };
        match given {
            // Its value must agree with the weights' shape.
            _ if matches!(name, "kernel_shape" | "hidden_size") => {}
            None if default.is_some() => {
                let without = format!("once the default of `{name}` is written out");
                all.insert(0, feature(Sort::Omitted(name.to_owned()), "", without, remove));
            }
            _ if given == *default => {}
            Some(value @ AttributeValue::String(_)) => {
                let words = format!("with `{name}` = {}", shown(&value));
                all.push(feature(sort, words, without, remove));
            }
            _ => all.push(feature(sort, format!("with `{name}`"), without, remove)),
        }
    }
    for (at, input) in
        signature.inputs.iter().enumerate().filter(|it| it.1.arity == Arity::Optional)
    {
        let clear =
            move |node: &mut NodeProto| node.input.get_mut(at).into_iter().for_each(String::clear);
        let sort =
            if input.name == "axes" || input.name.len() == 1 { Sort::Own } else { Sort::Structure };
        let (words, without) =
            (format!("with `{}`", input.name), format!("without `{}`", input.name));
        all.push(feature(sort, words, without, move |sample| sample.with_nodes(op, clear)));
    }
    all
}

fn of_type(dtype: Option<DType>) -> Option<Feature> {
    let from = dtype.filter(|dtype| ![DType::F32, DType::String].contains(dtype))?;
    let (words, sort) = match from {
        DType::F16 | DType::BF16 | DType::F64 | DType::Bool => (format!("in {from}"), Sort::Type),
        _ if from.is_float() => ("in floats of 8 bits or fewer".to_owned(), Sort::Type),
        _ if from.bits() <= 16 => ("in integers of 16 bits or fewer".to_owned(), Sort::Type),
        _ => ("in integers of 32 bits or more".to_owned(), Sort::Own),
    };
    let without = if from == DType::I32 { "in f32" } else { "in f32 or i32" };
    Some(feature(sort, words, without, move |sample| {
        let others = [DType::F32, DType::I32].into_iter();
        others.filter_map(|to| sample.retyped(from, to)).find(|form| form.values().is_some())
    }))
}
