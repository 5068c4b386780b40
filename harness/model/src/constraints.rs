//! What the spec asks of a node beyond what the reference and ONNX's checker insist on.
//!
//! The reference is lenient, since it must run the models that users have. A model that opgauge
//! makes up must not be: a backend is free to fail on anything that the spec does not clearly allow.

use opgauge_onnx::proto::{AttributeValue, NodeProto};
use opgauge_onnx::signature::{self, Signature};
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
const LISTS: &[&str] =
    &["axes", "ends", "K", "pads", "repeats", "shape", "sizes", "split", "starts", "steps"];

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
    ("each output has a type that this version gives", outputs_fit),
    ("scalars have rank 0 and lists rank 1", ranks_fit),
    ("axes and indices are negative only from opset 11", signs_fit),
    ("a scale is finite and not zero, for the tensor or along a whole axis", scales_fit),
    ("padding is smaller than a pool's window", window_fits),
    ("only the batch of an image is empty", only_the_batch_is_empty),
    ("Max, Mean, Min and Sum broadcast only from opset 8", variadic_fits),
    ("a variance is not negative", variance_fits),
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
    it.outputs.iter().enumerate().all(|(position, output)| {
        let allowed = signature.output(position).map(|parameter| signature.dtypes(parameter));
        allowed.is_some_and(|allowed| output.is_none_or(|it| allowed.contains(&it.dtype())))
    })
}

fn ranks_fit(it: &Use, signature: &Signature) -> bool {
    let scalars = SCALARS.iter().find(|(op, _)| *op == signature.op).map_or(&[][..], |it| it.1);
    it.given().all(|(position, tensor)| {
        let name = signature.input(position).map_or("", |parameter| &parameter.name);
        match tensor.shape().len() {
            rank if scalars.contains(&name) => rank == 0,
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
    !signature.op.ends_with("Pool") || pads.iter().zip(kernel.iter().cycle()).all(|(p, k)| p < k)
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

fn variance_fits(it: &Use, signature: &Signature) -> bool {
    let variance = it.input(4).filter(|_| signature.op == "BatchNormalization");
    variance.is_none_or(|variance| variance.values().all(|x| x.to_f64() >= 0.0))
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
    fn a_limit_of_clip_must_have_rank_0() {
        let node = NodeProto::new("Clip", ["x", "min"], ["y"]);
        let x = Tensor::vector(DType::F32, [1.0]);
        assert_eq!(breaches(&node, 13, &[&x, &Tensor::scalar(DType::F32, 0.0)], &x), 0);
        assert_eq!(breaches(&node, 13, &[&x, &x], &x), 1);
    }
}
