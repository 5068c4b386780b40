//! Runs a model as a sound backend might: with a small random error in every result that is rounded.

use opgauge_engine::Profile;
use opgauge_judge::{Criteria, Limit};
use opgauge_onnx::proto::{ModelProto, NodeProto};
use opgauge_onnx::{DType, FloatFormat, Tensor, power_of_two};

use crate::deviation::{largest, mapped, reals};
use crate::edit::all_nodes;
use crate::pass::{self, Halt};
use crate::random::Prng;
use crate::walk::Computed;
use crate::{Dependence, Piece, Step, Walk, Watch};

/// The largest error of a node, in units of roundoff. In f32 it stands for long sums too. In 16
/// bits those are taken in f32, so that it stands for little but rounding.
const WIDE: f64 = 32.0;
const NARROW: f64 = 1.5;
/// The same for a convolution in f32, which Winograd's method computes with some hundreds of units.
const WIDE_CONVOLUTION: f64 = 256.0;
/// The same for a node that kernels approximate, in 16 bits, and the absolute error that it has too.
const NARROW_APPROXIMATED: f64 = 4.0;
pub(super) const FLOOR: f64 = 4.0;
/// The same for a sum whose running total is kept in f16.
const NARROW_SUM: f64 = 16.0;
/// An integer kernel gives the next code for one element in this many.
const CODES_PER_FLIP: u64 = 32;

/// What a profile assumes of a backend's arithmetic, for a whole model.
#[derive(Clone, Copy)]
pub(crate) struct Precision {
    pub criteria: Criteria,
    /// The narrower type, if any, in which f32 is worked on.
    pub working: Option<DType>,
    f16_sums: bool,
}

impl Precision {
    pub fn of(profile: &Profile, model: &ModelProto) -> Self {
        let dtypes = model.graph.output.iter().filter_map(|output| output.dtype().ok().flatten());
        let dtype = dtypes.into_iter().find(|dtype| dtype.is_float()).unwrap_or(DType::F32);
        let rule = profile.rule(&model.graph.ops(), Some(dtype));
        let errors = rule.error_model(false);
        Self { criteria: rule.criteria(), working: errors.working, f16_sums: errors.f16_sums }
    }

    /// That of a device which rounds every result to `dtype`.
    pub fn rounding_to(dtype: DType) -> Self {
        Self { criteria: Criteria::default(), working: Some(dtype), f16_sums: false }
    }

    /// The format in which tensors of `dtype` are held, if they are real.
    pub fn format(&self, dtype: DType) -> Option<&'static FloatFormat> {
        self.working
            .filter(|_| matches!(dtype, DType::F32 | DType::F64))
            .unwrap_or(dtype)
            .float_format()
    }

    /// The largest relative error of a plain node that gives `dtype`.
    pub fn amplitude(&self, dtype: DType) -> f64 {
        let Some(format) = self.format(dtype) else { return 0.0 };
        format.unit_roundoff() * if format.precision() > 16 { WIDE } else { NARROW }
    }

    /// The size of one step of the integers that a quantising toolchain would hold `tensor` in.
    pub fn step(&self, tensor: &Tensor) -> f64 {
        match self.criteria.limit {
            Limit::Quantized { bits, .. } if tensor.len() > 4 => {
                largest(tensor) / (power_of_two(bits as i32 - 1) - 1.0)
            }
            _ => 0.0,
        }
    }
}

/// One run's errors: which draw they are, and what they are multiplied by.
#[derive(Clone, Copy)]
pub(super) struct Noise {
    pub precision: Precision,
    pub seed: u64,
    pub gain: f64,
}

impl Noise {
    pub fn run(self, piece: &Piece, watch: Watch) -> Result<Vec<Tensor>, Halt> {
        let shaken = |(name, tensor): &(String, Tensor)| {
            let is_whole = !tensor.dtype().is_float() || reals(tensor).all(|x| x.fract() == 0.0);
            (name.clone(), if is_whole { tensor.clone() } else { self.shaken(name, tensor, None) })
        };
        let inputs = piece.inputs.iter().map(shaken).collect();
        pass::run(Walk::new(&piece.model, &inputs), watch, &mut |step, it| self.shake(step, it))
    }

    fn shake(self, step: &Step, computed: &mut Computed) {
        if step.dependence != Dependence::Data {
            return;
        }
        // An integer kernel stands behind codes, unless they are those of the model's own input.
        let is_first = step
            .node
            .input
            .first()
            .is_some_and(|it| step.model.graph.input.iter().any(|input| input.name == *it));
        let flips = requantises(step.node) && !(is_first && step.node.op_type == "QuantizeLinear");
        for (name, tensor) in step.output_names().zip(&mut computed.outputs) {
            if flips && tensor.dtype().is_integer() {
                let mut prng = Prng::new(name, self.seed);
                *tensor = mapped(tensor, |_, code| match prng.bits() % (2 * CODES_PER_FLIP) {
                    0 => code + 1.0,
                    1 => code - 1.0,
                    _ => code,
                });
            } else if computed.is_rounded && tensor.dtype().is_float() {
                *tensor = self.shaken(name, tensor, Some(step.node));
            }
        }
    }

    fn shaken(self, name: &str, tensor: &Tensor, node: Option<&NodeProto>) -> Tensor {
        let Some(format) = self.precision.format(tensor.dtype()) else { return tensor.clone() };
        let (unit, op) = (format.unit_roundoff(), node.map_or("", |node| &node.op_type));
        let units = match format.precision() {
            17.. if matches!(op, "Conv" | "FusedConv") => WIDE_CONVOLUTION,
            17.. => WIDE,
            _ if self.precision.f16_sums && is_heavy(op) => NARROW_SUM,
            _ if is_approximated(op) => NARROW_APPROXIMATED,
            _ => NARROW,
        };
        // The nodes of a loop's body and the steps of a recurrence each add their own.
        let inner = node.iter().flat_map(|node| node.subgraphs()).flat_map(all_nodes).count();
        let steps = if matches!(op, "GRU" | "LSTM" | "RNN") { 16 } else { 1 + inner };
        let relative = unit * units * (steps as f64).sqrt();
        let floor = if has_a_floor(op) { FLOOR * unit } else { 0.0 };
        let absolute = floor + self.precision.step(tensor) / 2.0;
        let (mut prng, limit) = (
            Prng::new(name, self.seed),
            tensor.dtype().float_format().map_or(0.0, FloatFormat::max),
        );
        mapped(tensor, |_, x| {
            let moved = x + self.gain * prng.signed() * (relative * x.abs() + absolute);
            // A probability or a variance must not change its sign, nor a mask overflow.
            if x.is_finite() && x != 0.0 { moved.abs().min(limit).copysign(x) } else { x }
        })
    }
}

/// Whether the node rounds to the codes of a quantiser with a fixed scale.
pub(crate) fn requantises(node: &NodeProto) -> bool {
    let op = node.op_type.as_str();
    op.starts_with("QLinear") || matches!(op, "QuantizeLinear" | "QGemm")
}

/// Whether the operator takes sums of products, around which toolchains fuse the others.
pub(crate) fn is_heavy(op: &str) -> bool {
    let words = ["Attention", "Conv", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN"];
    words.iter().any(|word| op.contains(word))
}

/// Whether kernels for the operator have an absolute error, however small the result.
fn has_a_floor(op: &str) -> bool {
    matches!(op, "Cos" | "Erf" | "Sigmoid" | "Sin" | "Softplus" | "Tanh")
}

fn is_approximated(op: &str) -> bool {
    has_a_floor(op)
        || matches!(op, "Exp" | "Log" | "Mish" | "Pow" | "Reciprocal" | "Sqrt" | "Swish" | "Tan")
        || ["Attention", "Gelu", "Normalization", "Softmax"].iter().any(|word| op.contains(word))
}
