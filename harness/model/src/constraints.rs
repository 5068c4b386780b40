//! What the spec asks of a node beyond what the reference and ONNX's checker insist on.
//!
//! The reference is lenient, since it must run the models that users have. A model that opgauge
//! makes up must not be: a backend is free to fail on anything that the spec does not clearly allow.

use std::collections::BTreeSet;

use opgauge_onnx::proto::{AttributeValue, NodeProto};
use opgauge_onnx::signature::{self, Arity, Signature};
use opgauge_onnx::{DType, Tensor};

/// Inputs that hold one value, and must have rank 0.
const SCALARS: &[(&str, &[&str])] = &[
    ("Clip", &["min", "max"]),
    ("CumProd", &["axis"]),
    ("CumSum", &["axis"]),
    ("DFT", &["dft_length", "axis"]),
    ("Dropout", &["ratio", "training_mode"]),
    ("Loop", &["M", "cond"]),
    ("Pad", &["constant_value"]),
    ("Range", &["start", "limit", "delta"]),
    ("STFT", &["frame_step", "frame_length"]),
    ("Trilu", &["k"]),
];

/// Integer inputs that are lists, in whichever operator has them.
const LISTS: &[&str] = &[
    "axes",
    "batch_indices",
    "block_shape",
    "image_shape",
    "output_shape",
    "sequence_lens",
    "ends",
    "K",
    "pads",
    "repeats",
    "shape",
    "sizes",
    "split",
    "starts",
    "steps",
];

/// Operators over a batch of images or sequences, of which only the batch may be empty.
const BATCHED: &[&str] = &["Conv", "Pool", "Normalization", "LRN", "Resize", "Upsample", "Grid"];

/// One node with its operands and its results, each `None` where it is omitted.
pub struct Use<'a> {
    pub node: &'a NodeProto,
    pub opset: i64,
    pub inputs: &'a [Option<&'a Tensor>],
    pub outputs: &'a [Option<&'a Tensor>],
}

type Rule = fn(&Use, &Signature) -> bool;

/// Each rule holds if its function gives true.
const RULES: &[(&str, Rule)] = &[
    ("the operator is not deprecated", |_, signature| !signature.deprecated),
    ("each required output is there, in a type that this version gives", outputs_fit),
    ("nothing is rounded to an integer where the spec does not say how", rounds_clearly),
    ("no integer is divided by zero", divisor_fits),
    ("operands and attributes that go together agree", partners_fit),
    ("a range is taken of something, and corners are apart", has_extent),
    ("both branches give the same types", branches_fit),
    ("a one-sided spectrum has as many bins as its signal's length gives", spectrum_fits),
    ("scalars have rank 0 and lists rank 1", ranks_fit),
    ("axes and indices are negative only from opset 11", signs_fit),
    ("a scale is finite and not zero, for the tensor or along a whole axis", scales_fit),
    ("a window has one kind of padding, and starts within its input", window_fits),
    ("an image has an axis beyond its channels, and only an axis can be padded", has_axes),
    ("an index is within its axis, even if nothing is read there", indices_fit),
    ("what ONNX's shape inference needs is given", is_inferable),
    ("only the batch of an image is empty", only_the_batch_is_empty),
    ("Max, Mean, Min and Sum broadcast only from opset 8", variadic_fits),
    ("a normalisation has lists for its channels, and no negative variance", statistics_fit),
    ("padding has something to copy, and a reflection is shorter than its axis", reflection_fits),
    ("an attention mask covers every key", mask_fits),
    ("the limits of Clip cross only from opset 13", limits_fit),
    ("a cast has only the attributes that bear on its type", rounding_fits),
];

impl Use<'_> {
    /// The rules that the node breaks.
    pub fn breaches(&self) -> impl Iterator<Item = &'static str> {
        let signature = signature::in_force(&self.node.operator(), self.opset);
        let breaks = move |rule: &Rule| signature.is_some_and(|signature| !rule(self, signature));
        RULES.iter().filter(move |(_, rule)| breaks(rule)).map(|(text, _)| *text)
    }

    fn input(&self, position: usize) -> Option<&Tensor> {
        *self.inputs.get(position)?
    }

    fn given(&self) -> impl Iterator<Item = (usize, &Tensor)> {
        self.inputs.iter().enumerate().filter_map(|(position, it)| Some((position, (*it)?)))
    }

    fn ints(&self, name: &str) -> Vec<i64> {
        match self.node.find_attribute(name) {
            Some(given) => given.i.into_iter().chain(given.ints.iter().copied()).collect(),
            None => Vec::new(),
        }
    }
}

fn outputs_fit(it: &Use, signature: &Signature) -> bool {
    let mut formal = signature.outputs.iter().enumerate();
    let is_given = |position: usize| it.outputs.get(position).is_some_and(Option::is_some);
    formal.all(|(position, output)| output.arity == Arity::Optional || is_given(position))
        && it.outputs.iter().enumerate().all(|(position, output)| {
            let allowed = signature.output(position).map(|parameter| signature.dtypes(parameter));
            allowed.is_some_and(|allowed| output.is_none_or(|it| allowed.contains(&it.dtype())))
        })
}

fn rounds_clearly(it: &Use, signature: &Signature) -> bool {
    let result = it.outputs.first().copied().flatten().map(Tensor::dtype);
    // Casts to the wider integers truncate everywhere, but texts differ on these.
    if signature.op.starts_with("Cast") && result.is_some_and(|it| it.is_integer() && it.bits() < 8)
    {
        return it.input(0).is_none_or(|x| x.values().all(|x| x.to_f64().fract() == 0.0));
    }
    let is_real = match &*signature.op {
        "Erf" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "GridSample" => true,
        "Resize" | "Upsample" => {
            it.node.find_attribute("mode").is_some_and(|it| it.s() != b"nearest")
        }
        _ => false,
    };
    !is_real || it.input(0).is_none_or(|x| x.dtype().is_float())
}

fn divisor_fits(it: &Use, signature: &Signature) -> bool {
    let divisor = it.input(1).filter(|_| matches!(&*signature.op, "Div" | "Mod"));
    divisor.is_none_or(|by| by.dtype().is_float() || by.values().all(|n| n.to_i128() != 0))
}

fn partners_fit(it: &Use, signature: &Signature) -> bool {
    let alike = |a: usize, b: usize| {
        it.input(a).zip(it.input(b)).is_none_or(|(a, b)| a.shape() == b.shape())
    };
    match &*signature.op {
        // ONNX's own formula multiplies these without a cast.
        "Attention" => it.input(0).map(Tensor::dtype) == it.input(2).map(Tensor::dtype),
        "LinearAttention" => {
            let rule =
                it.node.find_attribute("update_rule").map_or(&b"gated_delta"[..], |it| it.s());
            it.input(4).is_some() == rule.starts_with(b"gated")
                && it.input(5).is_some() == rule.ends_with(b"delta")
        }
        "GRU" | "LSTM" | "RNN" => {
            let is_both =
                it.node.find_attribute("direction").is_some_and(|it| it.s() == b"bidirectional");
            let each =
                ["RNN", "GRU", "LSTM"].iter().take_while(|op| **op != signature.op).count() + 1;
            let given = it.node.find_attribute("activations").map(|it| it.strings.len());
            given.is_none_or(|count| count == each << usize::from(is_both))
        }
        "RotaryEmbedding" => alike(1, 2),
        "QLinearConv" | "QLinearMatMul" => alike(1, 2) && alike(4, 5) && alike(6, 7),
        "Einsum" => {
            let equation = it.node.find_attribute("equation").map_or(&[][..], |given| given.s());
            let operands = equation.split(|&byte| byte == b'-').take(1);
            let terms = operands.flat_map(|all| all.split(|&byte| byte == b','));
            let covered = |(term, (_, x)): (&[u8], (usize, &Tensor))| {
                let labels = term.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
                term.contains(&b'.').then(|| x.shape().len().saturating_sub(labels))
            };
            terms.zip(it.given()).filter_map(covered).collect::<BTreeSet<_>>().len() < 2
        }
        _ => true,
    }
}

fn has_extent(it: &Use, signature: &Signature) -> bool {
    match (&*signature.op, it.input(0), it.input(1)) {
        ("DynamicQuantizeLinear", Some(x), _) => !x.is_empty(),
        ("AffineGrid", _, Some(size)) if it.ints("align_corners") == [1] => {
            size.values().skip(2).all(|n| n.to_i128() > 1)
        }
        _ => true,
    }
}

fn branches_fit(it: &Use, signature: &Signature) -> bool {
    let branches = it.node.subgraphs().filter(|_| signature.op == "If");
    branches.flat_map(|branch| branch.output.iter().zip(it.outputs)).all(|(declared, output)| {
        let declared = declared.dtype().ok().flatten().filter(|_| declared.container().is_none());
        declared.zip(*output).is_none_or(|(declared, output)| declared == output.dtype())
    })
}

fn spectrum_fits(it: &Use, signature: &Signature) -> bool {
    let is_one = signature.op == "DFT" && it.ints("inverse") == [1] && it.ints("onesided") == [1];
    let Some((x, Some(y))) = it.input(0).zip(it.outputs.first()).filter(|_| is_one) else {
        return true;
    };
    let mut sizes = x.shape().iter().zip(y.shape()).rev().skip(1);
    let is_whole = |(&bins, &length): (&usize, &usize)| bins != length && bins == length / 2 + 1;
    sizes.any(is_whole)
}

fn ranks_fit(it: &Use, signature: &Signature) -> bool {
    let scalars = SCALARS.iter().find(|(op, _)| *op == signature.op).map_or(&[][..], |it| it.1);
    it.given().all(|(position, tensor)| {
        let name = signature.input(position).map_or("", |parameter| &parameter.name);
        match tensor.shape().len() {
            rank if scalars.contains(&name) => rank == 0,
            rank if signature.op == "OneHot" && position > 0 => rank + 1 == position,
            rank if signature.op == "ConstantOfShape" => rank == 1,
            rank if LISTS.contains(&name) && tensor.dtype().is_integer() => rank == 1,
            _ => true,
        }
    })
}

fn signs_fit(it: &Use, signature: &Signature) -> bool {
    if it.opset >= 11 {
        return true;
    }
    let default = signature.attribute("axis").and_then(|axis| axis.default.as_ref());
    let axis = it.ints("axis").into_iter().filter(|&n| default != Some(&AttributeValue::Int(n)));
    let is_position = |position: usize| {
        signature.input(position).is_some_and(|it| matches!(&*it.name, "axes" | "indices"))
    };
    let given = it.given().filter(|(position, _)| is_position(*position));
    axis.chain(it.ints("axes")).all(|n| n >= 0)
        && given.flat_map(|(_, tensor)| tensor.values()).all(|n| n.to_f64() >= 0.0)
}

fn scales_fit(it: &Use, signature: &Signature) -> bool {
    let points = it.given().skip(2).filter(|_| signature.op == "MatMulInteger");
    if points.map(|(_, point)| point.shape().len()).any(|rank| rank > 1) {
        return false;
    }
    let is_scale = |position: usize| {
        signature.input(position).is_some_and(|parameter| parameter.name.ends_with("_scale"))
    };
    let scales = it.given().filter(|(position, _)| is_scale(*position));
    if !scales.flat_map(|(_, scale)| scale.to_f64s()).all(|x| x.is_finite() && x != 0.0) {
        return false;
    }
    let ("QuantizeLinear" | "DequantizeLinear", Some(x), Some(scale)) =
        (&*signature.op, it.input(0), it.input(1))
    else {
        return true;
    };
    let is_blocked = it.ints("block_size").iter().any(|&size| size != 0);
    let (axis, rank) = (it.ints("axis").first().copied().unwrap_or(1), x.shape().len() as i64);
    let along = usize::try_from(if axis < 0 { axis + rank } else { axis }).ok();
    let along = along.and_then(|axis| x.shape().get(axis)).filter(|_| signature.since >= 13);
    let covers = match scale.shape() {
        shape if is_blocked => shape.len() == x.shape().len() && !shape.is_empty(),
        [] => true,
        [size] => along == Some(size),
        _ => false,
    };
    // Codes in i32 have no zero point.
    let is_wide = signature.op == "DequantizeLinear" && x.dtype() == DType::I32;
    covers
        && it.input(2).is_none_or(|point| {
            point.shape() == scale.shape() && !(is_wide && point.values().any(|n| n.to_i128() != 0))
        })
}

fn window_fits(it: &Use, signature: &Signature) -> bool {
    let (pads, kernel) = (it.ints("pads"), it.ints("kernel_shape"));
    let auto_pad = it.node.find_attribute("auto_pad").is_some_and(|given| given.s() != b"NOTSET");
    // The text keeps `output_padding` below the "stride/dilation", which may mean either.
    let strides = it.ints("strides").into_iter().chain(std::iter::repeat(1));
    let mut extra = it.ints("output_padding").into_iter().zip(strides);
    if (auto_pad && !pads.is_empty()) || extra.any(|(extra, stride)| extra >= stride) {
        return false;
    }
    if auto_pad && !signature.op.contains("Transpose") && !pads_by_itself(it, &kernel) {
        return false;
    }
    // The text does not say which pixels a given size adds beyond what the input reaches.
    let is_sized = auto_pad || !it.ints("output_shape").is_empty();
    if is_sized && signature.op.contains("Transpose") && !is_reached(it) {
        return false;
    }
    let is_short = pads.iter().zip(kernel.iter().cycle()).all(|(pad, size)| pad < size);
    if !signature.op.ends_with("Pool") {
        return is_short || signature.op != "MaxUnpool";
    }
    // Taps further apart than the input is long may all lie in the padding.
    let mut gaps = it.ints("dilations").into_iter().zip(windows(it, &kernel));
    if gaps.any(|(gap, [x, _, span, _])| gap > x && span > 1) {
        return false;
    }
    // Before opset 22, the text drops a last window that starts in the padding, and the shape
    // inference keeps it.
    let mut axes = windows(it, &kernel).into_iter().enumerate();
    let is_within = |(axis, [x, y, span, by]): (usize, [i64; 4])| {
        let padded = x + pads.iter().skip(axis).step_by(kernel.len().max(1)).sum::<i64>();
        span <= padded && (it.opset >= 22 || (y - 1) * by + span >= padded)
    };
    is_short && (it.ints("ceil_mode") != [1] || (!auto_pad && axes.all(is_within)))
}

/// Each spatial axis of a windowed node: its length in the input and the output, the window's span
/// and the stride.
fn windows(it: &Use, kernel: &[i64]) -> Vec<[i64; 4]> {
    let image = |tensor: Option<&Tensor>| -> Vec<_> {
        tensor.into_iter().flat_map(|it| it.shape().iter().skip(2)).map(|&n| n as i64).collect()
    };
    let kernel = if kernel.is_empty() { image(it.input(1)) } else { kernel.to_vec() };
    let each = |name: &str| it.ints(name).into_iter().chain(std::iter::repeat(1));
    let spans = kernel.into_iter().zip(each("dilations")).map(|(size, by)| (size - 1) * by + 1);
    let lengths = image(it.input(0)).into_iter().zip(image(it.outputs.first().copied().flatten()));
    lengths.zip(spans.zip(each("strides"))).map(|((x, y), (span, by))| [x, y, span, by]).collect()
}

/// Whether the padding that `auto_pad` asks for is not negative.
fn pads_by_itself(it: &Use, kernel: &[i64]) -> bool {
    it.node.find_attribute("auto_pad").is_some_and(|given| given.s() == b"VALID")
        || windows(it, kernel).iter().all(|[x, y, span, by]| (y - 1) * by + span >= *x)
}

fn is_reached(it: &Use) -> bool {
    let extra = it.ints("output_padding").into_iter().chain(std::iter::repeat(0));
    let mut axes = windows(it, &[]).into_iter().zip(extra);
    axes.all(|([x, y, span, by], extra)| x <= y && y <= (x - 1) * by + span + extra)
}

fn has_axes(it: &Use, signature: &Signature) -> bool {
    let least = match &*signature.op {
        "OneHot" | "Pad" | "Resize" | "Upsample" => 1,
        "InstanceNormalization" | "LRN" => 3,
        op if op.ends_with("Pool") || op.contains("Conv") => 3,
        _ => 0,
    };
    it.input(0).is_none_or(|x| x.shape().len() >= least)
}

fn indices_fit(it: &Use, signature: &Signature) -> bool {
    let (true, Some(x), Some(indices)) = (signature.op == "Gather", it.input(0), it.input(1))
    else {
        return true;
    };
    let (axis, rank) = (it.ints("axis").first().copied().unwrap_or(0), x.shape().len() as i64);
    let size = axis.checked_rem_euclid(rank).map_or(0, |axis| x.shape()[axis as usize] as i128);
    indices.values().all(|index| (-size..size).contains(&index.to_i128()))
}

fn is_inferable(it: &Use, signature: &Signature) -> bool {
    let given = || it.outputs.iter().flatten();
    match &*signature.op {
        "BatchNormalization" if it.ints("training_mode") == [1] => given().count() == 3,
        "BatchNormalization" => it.outputs.len() == 1,
        "CenterCropPad" => it.input(1).is_none_or(|shape| shape.dtype() == DType::I64),
        "GRU" | "LSTM" | "RNN" => !it.ints("hidden_size").is_empty(),
        "Pad" => it.input(3).is_none_or(|axes| axes.dtype() == DType::I64),
        "Resize" if signature.since >= 13 => {
            let policy = it.node.find_attribute("keep_aspect_ratio_policy");
            it.input(2).is_none()
                || (it.input(3).is_none() && policy.is_none_or(|it| it.s() == b"stretch"))
        }
        "MeanVarianceNormalization" => {
            let is_f32 = it.input(0).is_none_or(|x| x.dtype() == DType::F32);
            !it.ints("axes").is_empty() && (is_f32 || it.opset >= 29)
        }
        "Split" if signature.since >= 18 => match it.input(1) {
            Some(_) => it.ints("num_outputs").is_empty(),
            None => !it.ints("num_outputs").is_empty() && given().all(|part| !part.is_empty()),
        },
        "Squeeze" | "Unsqueeze" => it.opset >= 11 || it.ints("axes").is_sorted(),
        "STFT" => it.input(2).or(it.input(3)).is_some(),
        _ => true,
    }
}

fn only_the_batch_is_empty(it: &Use, signature: &Signature) -> bool {
    let tensors = it.input(0).into_iter().chain(it.outputs.first().copied().flatten());
    !BATCHED.iter().any(|part| signature.op.contains(part))
        || (tensors.flat_map(|tensor| tensor.shape().iter().skip(1)).all(|&size| size > 0)
            && (signature.op.contains("Resize") || it.input(1).is_none_or(|w| !w.is_empty())))
}

fn variadic_fits(it: &Use, signature: &Signature) -> bool {
    let is_variadic = matches!(&*signature.op, "Max" | "Mean" | "Min" | "Sum");
    let first = it.input(0).map(Tensor::shape);
    !is_variadic || it.opset >= 8 || it.given().all(|(_, tensor)| Some(tensor.shape()) == first)
}

fn statistics_fit(it: &Use, signature: &Signature) -> bool {
    let kind = signature.op.strip_suffix("Normalization");
    let is_list = |(_, tensor): (usize, &Tensor)| tensor.shape().len() == 1;
    let variance = it.input(4).filter(|_| kind == Some("Batch"));
    (!matches!(kind, Some("Batch" | "Group" | "Instance")) || it.given().skip(1).all(is_list))
        && variance.is_none_or(|variance| variance.values().all(|x| x.to_f64() >= 0.0))
}

fn reflection_fits(it: &Use, signature: &Signature) -> bool {
    let reflects = it.node.find_attribute("mode").is_some_and(|mode| mode.s() == b"reflect");
    let copies = it.node.find_attribute("mode").is_some_and(|mode| mode.s() != b"constant");
    let Some(x) = it.input(0).filter(|_| signature.op == "Pad" && copies) else { return true };
    let list = |position: usize| -> Option<Vec<_>> {
        Some(it.input(position)?.values().map(|n| n.to_i128() as i64).collect())
    };
    let (pads, rank) = (list(1).unwrap_or_else(|| it.ints("pads")), x.shape().len() as i64);
    let axes = list(3).unwrap_or_else(|| (0..rank).collect());
    let (before, after) = pads.split_at(pads.len() / 2);
    axes.iter().zip(before.iter().zip(after)).all(|(axis, (&before, &after))| {
        let size = axis.checked_rem_euclid(rank).map_or(0, |axis| x.shape()[axis as usize] as i64);
        (if reflects { before.max(after) } else { 0 }) < size + before.min(0) + after.min(0)
    })
}

/// A shorter one is padded in some versions, and broadcast in others.
fn mask_fits(it: &Use, signature: &Signature) -> bool {
    let Some(mask) = it.input(3).filter(|_| signature.op == "Attention") else { return true };
    let length = |position: usize| it.input(position)?.shape().iter().rev().nth(1).copied();
    mask.shape().last() == Some(&(length(1).unwrap_or(0) + length(4).unwrap_or(0)))
}

fn limits_fit(it: &Use, signature: &Signature) -> bool {
    let limit = |name: &str, position: usize| match it.node.find_attribute(name) {
        Some(given) => given.f.map(f64::from),
        None => Some(it.input(position)?.values().next()?.to_f64()),
    };
    let is_old = signature.op == "Clip" && signature.since < 13;
    !is_old || limit("min", 1).zip(limit("max", 2)).is_none_or(|(min, max)| min <= max)
}

fn rounding_fits(it: &Use, signature: &Signature) -> bool {
    let result = it.outputs.first().copied().flatten().map(Tensor::dtype);
    let has = |name: &str| it.node.find_attribute(name).is_some();
    !signature.op.starts_with("Cast")
        || ((!has("saturate") || result.is_some_and(|it| it.is_float() && it.bits() == 8))
            && (!has("round_mode") || result == Some(DType::F8E8M0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn breaches(node: &NodeProto, opset: i64, inputs: &[&Tensor], output: &Tensor) -> usize {
        let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
        Use { node, opset, inputs: &inputs, outputs: &[Some(output)] }.breaches().count()
    }

    #[test]
    fn a_scale_of_zero_or_of_one_element_for_a_longer_axis_is_a_breach() {
        let node = NodeProto::new("DequantizeLinear", ["x", "scale"], ["y"]);
        let x = Tensor::from_values(DType::U8, vec![1, 2], [1, 2]).unwrap();
        let y = x.convert(DType::F32);
        let with = |scale: Tensor| breaches(&node, 13, &[&x, &scale], &y);
        assert_eq!(with(Tensor::scalar(DType::F32, 0.5)), 0);
        assert_eq!(with(Tensor::vector(DType::F32, [0.5, 2.0])), 0);
        assert_eq!(with(Tensor::scalar(DType::F32, 0.0)), 1);
        assert_eq!(with(Tensor::vector(DType::F32, [0.5])), 1);
    }

    #[test]
    fn a_negative_axis_is_a_breach_before_opset_11() {
        let node = NodeProto::new("Concat", ["x"], ["y"]).with("axis", AttributeValue::Int(-1));
        let x = Tensor::vector(DType::F32, [1.0]);
        assert_eq!([10, 11].map(|opset| breaches(&node, opset, &[&x], &x)), [1, 0]);
    }

    #[test]
    fn a_required_output_must_be_there() {
        let node = NodeProto::new("DynamicQuantizeLinear", ["x"], ["y"]);
        let x = Tensor::vector(DType::F32, [1.0]);
        assert_eq!(breaches(&node, 11, &[&x], &x.convert(DType::U8)), 1);
    }

    #[test]
    fn integers_may_be_copied_by_resize_but_not_interpolated() {
        let (x, scales) = (Tensor::vector(DType::I32, [1]), Tensor::vector(DType::F32, [1.0]));
        let with = |mode: &str| {
            let node = NodeProto::new("Resize", ["x", "scales"], ["y"]);
            breaches(
                &node.with("mode", AttributeValue::String(mode.into())),
                10,
                &[&x, &scales],
                &x,
            )
        };
        assert_eq!(["nearest", "linear"].map(with), [0, 1]);
    }

    #[test]
    fn a_limit_of_clip_must_have_rank_0() {
        let node = NodeProto::new("Clip", ["x", "min"], ["y"]);
        let x = Tensor::vector(DType::F32, [1.0]);
        assert_eq!(breaches(&node, 13, &[&x, &Tensor::scalar(DType::F32, 0.0)], &x), 0);
        assert_eq!(breaches(&node, 13, &[&x, &x], &x), 1);
    }
}
