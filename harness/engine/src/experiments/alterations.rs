//! The mistakes that the reference makes on purpose, as changes to what it is given.
//!
//! Ids are made from the words of a cause, so those must stay as they are.

use opgauge_onnx::proto::{AttributeValue, NodeProto};
use opgauge_onnx::signature::{self, Arity, Signature};
use opgauge_onnx::{DType, FloatFormat, Scalar};
use opgauge_results::{Lead, LeadKind, TraitKind};

use super::relations::{
    AT_11_BITS, AT_32_BITS, F64_AS_F32, FLUSHED, NAN_AS_ZERO, SATURATED, THROUGH_F32, THROUGH_F64,
    to_bits,
};
use super::sample::{Sample, mapped};

pub(super) const IGNORED: &str = "is ignored";
pub(super) const LEFT_OUT: &str = "a part of the input is left out";

/// Other values of attributes are tried only on cases with no more elements than this.
const MOST_GUESSED: usize = 1 << 16;

/// The values of a string attribute that one might be taken for another.
const CHOICES: [&[&str]; 11] = [
    &["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"],
    &["DCR", "CRD"],
    &["LEFT", "RIGHT"],
    &["avg", "max"],
    &["constant", "edge", "reflect", "wrap"],
    &["forward", "reverse"],
    &["nearest", "linear", "cubic", "bilinear", "bicubic"],
    &["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "output_half_pixel"],
    &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
    &["none", "mean", "sum", "add", "mul", "max", "min", "tanh"],
    &["zeros", "border", "reflection", "stretch", "not_larger", "not_smaller", "up", "down"],
];

/// Operators that one might be computed in place of the other, and what that comes to.
const CONFUSED: [(&str, &str, &str); 9] = [
    ("Less", "LessOrEqual", "equal operands compare the wrong way"),
    ("Greater", "GreaterOrEqual", "equal operands compare the wrong way"),
    ("Max", "Min", "the maximum and the minimum are confused"),
    ("ReduceMax", "ReduceMin", "the maximum and the minimum are confused"),
    ("ArgMax", "ArgMin", "the maximum and the minimum are confused"),
    ("Floor", "Ceil", "the floor and the ceiling are confused"),
    ("Mean", "Sum", "the mean and the sum are confused"),
    ("ReduceMean", "ReduceSum", "the mean and the sum are confused"),
    ("ReduceL1", "ReduceSum", "the absolute value is left out"),
];

pub(super) struct Alteration {
    pub lead: Lead,
    pub sample: Sample,
    /// The operator whose nodes were changed, if it was not the data.
    pub op: Option<String>,
    /// The answer has the first type where the altered model gives the second.
    pub retyped: Option<(DType, DType)>,
    /// The outputs are narrowed too, so the altered inputs alone need come no nearer the answer.
    pub is_partial: bool,
}

/// `how` completes "The answer is the reference's ...".
fn alteration(cause: &str, how: &str, sample: Sample) -> Alteration {
    let evidence = format!("The answer is the reference's {how}.");
    let lead = Lead::new(LeadKind::Explanation, cause, evidence);
    Alteration { lead, sample, op: None, retyped: None, is_partial: false }
}

/// The likeliest first.
pub(super) fn all(sample: &Sample) -> Vec<Alteration> {
    let size: usize = sample.operands().map(|(_, tensor)| tensor.len()).sum();
    let mut all = of_data(sample);
    for op in sample.model.graph.ops() {
        let node = sample.nodes().iter().find(|node| node.operator() == op);
        let Some((node, signature)) = node.and_then(|it| Some((it, sample.signature(it)?))) else {
            continue;
        };
        let mut own = ignored(sample, signature);
        own.extend(other_opsets(sample, signature));
        if size <= MOST_GUESSED {
            own.extend(misread(sample, node, signature));
        }
        own.extend(mixed_up(sample, node, signature));
        all.extend(own.into_iter().map(|it| Alteration { op: Some(op.clone()), ..it }));
    }
    all.extend((size <= 4 * MOST_GUESSED).then(|| left_out(sample)).into_iter().flatten());
    all
}

fn of_data(sample: &Sample) -> Vec<Alteration> {
    let mut all = Vec::new();
    let mut reals =
        |cause, how, habit, change: &dyn Fn(DType, &FloatFormat, f64) -> Option<f64>| {
            let altered = sample.with_values(|dtype, _, x| {
                change(dtype, dtype.float_format()?, x.to_f64()).map(Scalar::Float)
            });
            all.extend(altered.map(|it| with_habit(alteration(cause, how, it), habit)));
        };
    reals(NAN_AS_ZERO, "with 0 for each NaN in the inputs", None, &|_, _, x| {
        x.is_nan().then_some(0.0)
    });
    reals(SATURATED, "with the largest finite value for infinity", None, &|_, format, x| {
        x.is_infinite().then(|| format.max().copysign(x))
    });
    let flushes = Some(TraitKind::FlushesSubnormals);
    reals(FLUSHED, "with 0 for each subnormal input", flushes, &|_, format, x| {
        format.is_subnormal(x).then(|| 0f64.copysign(x))
    });
    let at_11_bits = Some(TraitKind::F32At11Bits);
    reals(AT_11_BITS, "with its inputs rounded to 11 bits", at_11_bits, &|dtype, _, x| {
        (dtype == DType::F32).then(|| to_bits(x, 11))
    });

    let mut integers = |cause, how, habit, change: &dyn Fn(DType, i128) -> Option<i128>| {
        let altered = sample.with_values(|dtype, _, x| {
            dtype.is_integer().then(|| change(dtype, x.to_i128())).flatten().map(Scalar::Int)
        });
        let altered = altered.map(|it| with_habit(alteration(cause, how, it), habit));
        all.extend(altered.map(|it| Alteration { is_partial: true, ..it }));
    };
    let narrows = Some(TraitKind::NarrowsI64);
    integers(AT_32_BITS, "with its inputs cut to 32 bits", narrows, &|dtype, n| {
        (dtype.bits() == 64).then_some((n as i32).into())
    });
    integers(AT_32_BITS, "with its inputs clamped to 32 bits", narrows, &|dtype, n| {
        (dtype.bits() == 64).then(|| n.clamp(i32::MIN.into(), i32::MAX.into()))
    });
    for (cause, how, format) in [
        (THROUGH_F32, "with its integer inputs rounded to f32", &FloatFormat::F32),
        (THROUGH_F64, "with its integer inputs rounded to f64", &FloatFormat::F64),
    ] {
        integers(cause, how, None, &|dtype, n| {
            Some((format.round_integer(n) as i128).min(*dtype.integer_range()?.end()))
        });
    }

    let signs = "unsigned integers are read as signed";
    for (from, to, cause, habit) in [
        (DType::F64, DType::F32, F64_AS_F32, Some(TraitKind::NarrowsF64)),
        (DType::F32, DType::F16, AT_11_BITS, at_11_bits),
        (DType::U8, DType::I8, signs, None),
        (DType::U16, DType::I16, signs, None),
        (DType::U32, DType::I32, signs, None),
        (DType::U64, DType::I64, signs, None),
    ] {
        let how = format!("with {to} in place of {from}");
        let altered = sample.retyped(from, to).map(|it| alteration(cause, &how, it));
        let altered = altered.map(|it| Alteration { retyped: Some((from, to)), ..it });
        all.extend(altered.map(|it| with_habit(it, habit)));
    }
    all
}

fn with_habit(mut alteration: Alteration, habit: Option<TraitKind>) -> Alteration {
    alteration.lead.habit = habit;
    alteration
}

fn ignored(sample: &Sample, signature: &Signature) -> Vec<Alteration> {
    let mut all = Vec::new();
    for name in signature.attributes.iter().filter(|it| !it.required).map(|it| &it.name) {
        let edit = |node: &mut NodeProto| node.attribute.retain(|given| given.name != *name);
        let (cause, how) = (format!("`{name}` {IGNORED}"), format!("with `{name}` left out"));
        all.extend(sample.with_nodes(&signature.op, edit).map(|it| alteration(&cause, &how, it)));
    }
    for (at, input) in
        signature.inputs.iter().enumerate().filter(|it| it.1.arity == Arity::Optional)
    {
        let edit =
            |node: &mut NodeProto| node.input.get_mut(at).into_iter().for_each(String::clear);
        // What one opset takes as an attribute, a later one may take as an input of the same name.
        let name = &input.name;
        let (cause, how) = (format!("`{name}` {IGNORED}"), format!("without the input `{name}`"));
        all.extend(sample.with_nodes(&signature.op, edit).map(|it| alteration(&cause, &how, it)));
    }
    all
}

pub(super) fn wrong_default(name: &str) -> String {
    format!("the default of `{name}` is wrong")
}

fn misread(sample: &Sample, node: &NodeProto, signature: &Signature) -> Vec<Alteration> {
    let mut all = Vec::new();
    // The number of a type is no nearer to the next number than to any other.
    for declared in
        signature.attributes.iter().filter(|it| it.name != "to" && !it.name.ends_with("type"))
    {
        let name = &declared.name;
        let value_in = |node: &NodeProto| node.find_attribute(name).and_then(|it| it.value().ok());
        let given = value_in(node);
        let guesses = match given.as_ref().or(declared.default.as_ref()) {
            Some(value) => near(value),
            None if name == "strides" => node
                .find_attribute("kernel_shape")
                .and_then(|it| it.value().ok())
                .into_iter()
                .collect(),
            None => Vec::new(),
        };
        for guess in guesses.into_iter().filter(|it| Some(it) != declared.default.as_ref()) {
            let (cause, how) = match &given {
                Some(given) => (
                    format!("`{name}` is misread"),
                    format!("with `{name}` {} in place of {}", shown(&guess), shown(given)),
                ),
                None => (wrong_default(name), format!("if `{name}` defaults to {}", shown(&guess))),
            };
            let edit = |other: &mut NodeProto| {
                if value_in(other) == given {
                    *other = other.clone().with(name, guess.clone());
                }
            };
            let altered = sample.with_nodes(&signature.op, edit);
            all.extend(altered.map(|it| alteration(&cause, &how, it)));
        }
    }
    all
}

/// The values that this one is easily taken for.
fn near(value: &AttributeValue) -> Vec<AttributeValue> {
    use AttributeValue::{Float, Int, Ints, String};
    let all = match value {
        Int(n) => {
            [0, 1, n.saturating_sub(1), n.saturating_add(1), n.saturating_neg(), -1].map(Int).into()
        }
        Float(x) => [0.0, 1.0, 0.5, x / 2.0, x * 2.0, -x].map(Float).into(),
        Ints(ns) => {
            let (begins, ends) = ns.split_at(ns.len() / 2);
            let reversed = ns.iter().rev().copied().collect();
            let rest = ns.get(1..).unwrap_or_default().to_vec();
            vec![Ints(reversed), Ints([ends, begins].concat()), Ints(begins.repeat(2)), Ints(rest)]
        }
        String(text) => {
            let groups = CHOICES.iter().filter(|group| group.contains(&text.as_str()));
            groups.flat_map(|group| group.iter().map(|&it| String(it.to_owned()))).collect()
        }
        _ => Vec::new(),
    };
    let mut distinct = Vec::new();
    for other in all {
        if other != *value && !distinct.contains(&other) {
            distinct.push(other);
        }
    }
    distinct
}

pub(super) fn shown(value: &AttributeValue) -> String {
    match value {
        AttributeValue::Int(n) => n.to_string(),
        AttributeValue::Float(x) => x.to_string(),
        AttributeValue::String(text) => text.clone(),
        AttributeValue::Ints(ns) => format!("{ns:?}"),
        _ => "…".to_owned(),
    }
}

/// The oldest and the newest meaning of the operator, with its own defaults and with theirs.
fn other_opsets(sample: &Sample, own: &Signature) -> Vec<Alteration> {
    let versions: Vec<_> = signature::versions(&own.op).filter(|it| it.domain.is_empty()).collect();
    let ends = versions.first().into_iter().chain(versions.last());
    let spelt_out = |node: &mut NodeProto| {
        for (name, value) in
            own.attributes.iter().filter_map(|it| Some((&it.name, it.default.clone()?)))
        {
            if node.find_attribute(name).is_none() {
                *node = node.clone().with(name, value);
            }
        }
    };
    let mut all = Vec::new();
    // Versions that differ only in their types mean the same.
    let defaults = |it: &Signature| -> Vec<_> {
        it.attributes.iter().map(|it| (it.name.clone(), it.default.clone())).collect()
    };
    for other in ends.filter(|other| defaults(other) != defaults(own)) {
        let opset = *other.opsets().start();
        let forms = [
            (Some(sample.clone()), ""),
            (sample.with_nodes(&own.op, spelt_out), ", with its own defaults"),
        ];
        for (form, remark) in forms {
            let Some(mut form) = form else { continue };
            let imports = form.model.opset_import.iter_mut();
            imports
                .filter(|it| matches!(&*it.domain, "" | "ai.onnx"))
                .for_each(|it| it.version = opset);
            let how = format!("at opset {opset}{remark}");
            all.push(alteration("it has the meaning of another opset", &how, form));
        }
    }
    all
}

fn mixed_up(sample: &Sample, node: &NodeProto, signature: &Signature) -> Vec<Alteration> {
    let op = signature.op.as_str();
    let first = usize::from(op == "Where");
    let variable = |at| signature.input(at).map(|it| &it.variable);
    let can_swap = node.input.len() > first + 1 && variable(first) == variable(first + 1);
    let swap = |node: &mut NodeProto| {
        if node.input.len() > first + 1 {
            node.input.swap(first, first + 1);
        }
    };
    let swapped = can_swap.then(|| sample.with_nodes(op, swap)).flatten();
    let how = "with its two operands swapped";
    let mut all = Vec::from_iter(swapped.map(|it| alteration("the operands are swapped", how, it)));
    let pairs = CONFUSED.iter().flat_map(|&(a, b, cause)| [(a, b, cause), (b, a, cause)]);
    for (_, other, cause) in pairs.filter(|pair| pair.0 == op && pair.1 != "ReduceL1") {
        let altered = sample.with_nodes(op, |node| other.clone_into(&mut node.op_type));
        let how = format!("with {other} in place of {op}");
        all.extend(altered.map(|mut it| {
            // LessOrEqual and GreaterOrEqual came with opset 12.
            let imports = it.model.opset_import.iter_mut().filter(|_| other.ends_with("Equal"));
            imports
                .filter(|it| it.domain.is_empty())
                .for_each(|it| it.version = it.version.max(12));
            alteration(cause, &how, it)
        }));
    }
    all
}

/// One element of the first operand, or the last along one of its axes, counts as zero.
fn left_out(sample: &Sample) -> Vec<Alteration> {
    let name = sample.nodes().first().and_then(|node| node.input.first());
    let Some((name, first)) = name.and_then(|name| Some((name, sample.operand(name)?))) else {
        return Vec::new();
    };
    let (count, shape) = (first.len(), first.shape());
    if count == 0 || first.dtype() == DType::String {
        return Vec::new();
    }
    let mut all = Vec::new();
    let mut zeroing = |which: &str, is_lost: &dyn Fn(usize) -> bool| {
        let zeroed = mapped(&first, |at, _| is_lost(at).then_some(Scalar::Int(0)));
        let altered = sample.with_operands(|other, _| (other == name).then(|| zeroed.clone()));
        let how = format!("with 0 for {which} of its first input");
        all.extend(altered.map(|it| alteration(LEFT_OUT, &how, it)));
    };
    for (which, lost) in
        [("first", 0), ("middle", count / 2), ("last", count - 1)].into_iter().take(count)
    {
        zeroing(&format!("the {which} element"), &|at| at == lost);
    }
    for (axis, &size) in shape.iter().enumerate().filter(|it| *it.1 > 1 && *it.1 < count) {
        let stride: usize = shape[axis + 1..].iter().product();
        zeroing(&format!("the last slice along axis {axis}"), &|at| at / stride % size == size - 1);
    }
    all
}
