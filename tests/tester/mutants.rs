//! Which faults make sense for which operator. This comes from the signatures and the spec, never
//! from the cases, so a case that is missing shows as a fault that is missed.

use std::collections::BTreeMap;

use opgauge_onnx::DType;
use opgauge_onnx::proto::AttributeValue::{self, Float, Int, Ints};
use opgauge_onnx::signature::{self, Arity, Signature};

use crate::faults::SeededFault;

/// Operators that read their first input's shape, and not its values.
const SHAPE_ONLY: &[&str] = &["EyeLike", "Shape", "Size"];
/// Operators whose first input holds sizes or counts, which no real tensor makes large.
const SIZES_FIRST: &[&str] = &[
    "BlackmanWindow",
    "ConstantOfShape",
    "HammingWindow",
    "HannWindow",
    "Loop",
    "MelWeightMatrix",
];
/// Operators whose results need few bits.
const COARSE: &[&str] = &["Binarizer", "EyeLike", "Hardmax", "Sign"];
/// Operators for which the spec gives NaN no one right result.
const NAN_IS_OPEN: &[&str] = &[
    "ArgMax",
    "ArgMin",
    "Celu",
    "Clip",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeLinear",
    "DynamicQuantizeMatMul",
    "GlobalMaxPool",
    "HardSigmoid",
    "Hardmax",
    "Max",
    "MaxPool",
    "MaxRoiPool",
    "Min",
    "NonMaxSuppression",
    "OneHot",
    "QLinearConcat",
    "Range",
    "ReduceMax",
    "ReduceMin",
    "Relu",
    "Sign",
    "TopK",
    "Unique",
    "com.microsoft.QuantizeLinear",
];
/// Operators that give NaN and zero the same result.
const NAN_LIKE_ZERO: &[&str] = &["Acosh", "Binarizer", "IsInf", "Shrink", "ThresholdedRelu"];
/// Operators whose outputs are always a whole number of vectors.
const NO_TAIL: &[&str] = &["DequantizePacked"];
/// Operators whose result for a large integer is a fraction, which the spec does not say how to round.
const FRACTIONAL: &[&str] = &["Erf"];
/// Operators that sum over their first input, besides the Reduce, Pool, Conv and Norm families.
const SUMS: &[&str] = &[
    "Attention",
    "Col2Im",
    "CumSum",
    "DFT",
    "Det",
    "DynamicQuantizeLSTM",
    "Einsum",
    "FusedGemm",
    "GRU",
    "Gemm",
    "GroupQueryAttention",
    "LRN",
    "LSTM",
    "LinearAttention",
    "LogCumSumExp",
    "LogSoftmax",
    "Mean",
    "MultiHeadAttention",
    "QAttention",
    "QGemm",
    "QLinearSoftmax",
    "RNN",
    "RoiAlign",
    "STFT",
    "Softmax",
    "SoftmaxCrossEntropyLoss",
    "Sum",
    "com.microsoft.Attention",
];
/// Attributes and inputs that the spec lets a backend ignore, since no result depends on them.
const WITHOUT_EFFECT: &[(&str, &str)] = &[
    // Its value must agree with the weights' shape.
    ("*", "kernel_shape"),
    ("DynamicQuantizeLSTM", "hidden_size"),
    // These choose a precision, and more precision is always allowed.
    ("*", "stash_type"),
    ("*", "softmax_precision"),
    ("QuantizeLinear", "precision"),
    ("MatMulNBits", "accuracy_level"),
    // ONNX Runtime's CPU kernels, which give the meaning, compute nothing from these.
    ("EmbedLayerNormalization", "mask_index_type"),
    ("MatMulBnb4", "training_mode"),
    ("com.microsoft.RotaryEmbedding", "scale"),
    // They shift a whole row, which its softmax or its normalisation undoes.
    ("QEmbedLayerNormalization", "segment_embedding_zero_point"),
    ("QLinearSoftmax", "x_zero_point"),
    // Only inference is covered, in which nothing is dropped.
    ("Dropout", "*"),
    // It is a hint for speed.
    ("TreeEnsemble", "nodes_hitrates"),
    // Which locales exist, and what each changes, is left to the platform.
    ("StringNormalizer", "locale"),
    // It frees the order, and the sorted one stays right.
    ("TopK", "sorted"),
];
/// Attributes whose mistaken default changes no result: 0 turns smoothing off as −1 does, and the
/// scores are shown only by a node that says which.
const HARMLESS_DEFAULTS: &[&str] = &["qk_output", "smooth_softmax"];
/// Attributes and inputs for features that the reference refuses, so that nothing is judged.
const NOT_COVERED: &[(&str, &str)] = &[
    ("*", "cache_indirection"),
    ("*", "past_present_share_buffer"),
    ("*", "past_sequence_length"),
    ("GroupQueryAttention", "k_quant_type"),
    ("GroupQueryAttention", "k_scale"),
    ("GroupQueryAttention", "kv_cache_bit_width"),
    ("GroupQueryAttention", "sliding_window_cache"),
    ("GroupQueryAttention", "v_quant_type"),
    ("GroupQueryAttention", "v_scale"),
    ("MatMulNBits", "weight_prepacked"),
    ("QAttention", "do_rotary"),
    ("com.microsoft.Attention", "do_rotary"),
    ("com.microsoft.Attention", "rotary_embedding_dim"),
    ("com.microsoft.RotaryEmbedding", "is_packed_batching"),
];

pub fn of(op: &'static str) -> Vec<SeededFault> {
    let versions: Vec<_> = signature::versions(op).collect();
    let takes = |dtype| {
        versions
            .iter()
            .any(|version| !version.inputs.is_empty() && version.primary_dtypes().contains(&dtype))
    };
    let gives = |dtype| {
        versions.iter().any(|version| {
            version.outputs.iter().any(|output| version.dtypes(output).contains(&dtype))
        })
    };
    let reads_values = !SHAPE_ONLY.contains(&op);
    let sums = SUMS.contains(&op)
        || (["Reduce", "Pool", "Conv", "Normalization", "MatMul"]
            .iter()
            .any(|family| op.contains(family))
            && !["Max", "Min"].iter().any(|choice| op.contains(choice)));
    let by_kind = [
        (!NO_TAIL.contains(&op), SeededFault::BadTail),
        (gives(DType::F32) && !COARSE.contains(&op), SeededFault::LostPrecision),
        (
            takes(DType::F32)
                && reads_values
                && !NAN_IS_OPEN.contains(&op)
                && !NAN_LIKE_ZERO.contains(&op),
            SeededFault::SwallowedNan,
        ),
        (
            takes(DType::I64)
                && reads_values
                && !SIZES_FIRST.contains(&op)
                && !FRACTIONAL.contains(&op),
            SeededFault::NarrowedInteger,
        ),
        (sums, SeededFault::DroppedTerm),
    ];
    let mut faults: Vec<_> =
        by_kind.into_iter().filter(|(applies, _)| *applies).map(|(_, fault)| fault).collect();
    faults.extend(by_parameter(op, &versions));
    faults
}

fn by_parameter(op: &str, versions: &[&'static Signature]) -> Vec<SeededFault> {
    let matters = |name: &str| {
        !WITHOUT_EFFECT
            .iter()
            .chain(NOT_COVERED)
            .any(|&(of, part)| (of == "*" || of == op) && (part == "*" || part == name))
    };
    let attributes = versions
        .iter()
        .flat_map(|version| &version.attributes)
        .filter(|attribute| !attribute.required);
    let attributes: BTreeMap<_, _> =
        attributes.map(|attribute| (attribute.name.as_str(), attribute)).collect();
    let inputs = versions
        .iter()
        .flat_map(|version| &version.inputs)
        .filter(|input| input.arity == Arity::Optional);
    let inputs: BTreeMap<_, _> = inputs.map(|input| (input.name.as_str(), input)).collect();

    let mut faults = Vec::new();
    for (name, attribute) in attributes.into_iter().filter(|(name, _)| matters(name)) {
        faults.push(SeededFault::AttributeIgnored(name));
        faults.extend(
            attribute
                .default
                .as_ref()
                .filter(|_| !HARMLESS_DEFAULTS.contains(&name))
                .and_then(plausible_mistake)
                .map(|value| SeededFault::WrongDefault(name, value)),
        );
    }
    faults.extend(
        inputs.into_keys().filter(|name| matters(name)).map(SeededFault::OptionalInputIgnored),
    );
    faults
}

/// A default that an implementer might choose in place of the right one.
fn plausible_mistake(default: &AttributeValue) -> Option<AttributeValue> {
    const CONFUSED: &[(&str, &str)] = &[
        ("NOTSET", "SAME_UPPER"),
        ("DCR", "CRD"),
        ("avg", "max"),
        ("bilinear", "nearest"),
        ("constant", "edge"),
        ("forward", "reverse"),
        ("half_pixel", "asymmetric"),
        ("mean", "sum"),
        ("nearest", "linear"),
        ("round_prefer_floor", "floor"),
        ("stretch", "not_larger"),
        ("up", "down"),
        ("zeros", "border"),
    ];
    Some(match default {
        Int(n) => Int(if *n == 0 { 1 } else { n - n.signum() }),
        Float(x) => Float(if *x == 0.0 { 0.5 } else { x * 0.5 }),
        Ints(ns) => Ints(ns[1..].to_vec()),
        AttributeValue::String(text) => {
            AttributeValue::String(CONFUSED.iter().find(|pair| pair.0 == text)?.1.into())
        }
        _ => return None,
    })
}
