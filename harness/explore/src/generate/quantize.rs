//! Wraps nodes in QuantizeLinear and DequantizeLinear as a quantiser would, and then as none would.

use std::collections::BTreeMap;

use opgauge_onnx::{DType, Tensor};

use super::data;
use super::prng::Prng;
use super::seeds::Seeds;
use super::site::Site;
use super::sketch::{Sketch, Source};

pub(super) const WEIGHTED: &[&str] = &["Conv", "ConvTranspose", "Gemm", "MatMul"];
/// Their other operands are settings to a quantiser, and stay real.
const ONE_OPERAND: &[&str] = &["BatchNormalization", "Clip", "Dropout", "Pad", "Pow"];

/// The choices that hold for a whole graph.
struct Scheme {
    activations: DType,
    weights: DType,
    symmetric: bool,
    /// Scales that are powers of two make every product exact, and so every bound tight.
    exact: bool,
    per_channel: bool,
}

/// How one tensor is stored.
#[derive(Clone)]
struct Coding {
    dtype: DType,
    scales: Vec<f64>,
    point: i64,
    axis: Option<usize>,
}

impl Scheme {
    fn draw(prng: &mut Prng, opset: i64) -> Self {
        use DType::{I4, I8, I16, U4, U8, U16};
        let is_new = opset >= 21 && prng.chance(30);
        Self {
            activations: if is_new { prng.of([U16, I16, U8]) } else { prng.of([U8, U8, I8]) },
            weights: if is_new { prng.of([I8, U8, I4, U4, I16]) } else { prng.of([I8, I8, U8]) },
            symmetric: prng.chance(25),
            exact: prng.chance(50),
            per_channel: opset >= 13 && prng.chance(50),
        }
    }

    fn scale(&self, span: f64, levels: f64) -> f64 {
        let scale = span.clamp(0.05, 1e4) / levels;
        match self.exact {
            true => f64::from_bits((2.0 * scale).to_bits() & (0x7ff << 52)),
            false => scale,
        }
    }

    fn activation(&self, prng: &mut Prng, tensor: &Tensor) -> Coding {
        let (low, high) = data::range(tensor).unwrap_or((-1.0, 1.0));
        let slack = prng.of([1.0, 1.0, 1.0, 1.0, 1.0, 1.1, 1.3, 1.3, 0.6, 0.6, 3.0, 12.0]);
        let (low, high) = (low.min(0.0) * slack, high.max(0.0) * slack);
        let (least, most) = limits(self.activations);
        let span = if self.symmetric { 2.0 * high.max(-low) } else { high - low };
        let scale = self.scale(span, most - least);
        let point = if self.symmetric { (least + most + 1.0) / 2.0 } else { least - low / scale };
        let point = point.round().clamp(least, most) as i64;
        Coding { dtype: self.activations, scales: vec![scale], point, axis: None }
    }

    /// Signed bytes use seven bits, which no processor's pairwise sums can overflow.
    fn weight(&self, prng: &mut Prng, tensor: &Tensor, axis: Option<usize>) -> Coding {
        let (low, high) = data::range(tensor).unwrap_or((-1.0, 1.0));
        let (least, most) = limits(self.weights);
        let levels = if self.weights == DType::I8 { 126.0 } else { most - least - 1.0 };
        let scale = self.scale(2.0 * high.max(-low), levels);
        let scales = match axis {
            Some(axis) => {
                (0..tensor.shape()[axis]).map(|_| scale * prng.of([1.0, 2.0, 4.0])).collect()
            }
            None => vec![scale],
        };
        Coding { dtype: self.weights, scales, point: ((least + most + 1.0) / 2.0) as i64, axis }
    }
}

fn limits(dtype: DType) -> (f64, f64) {
    dtype.integer_range().map_or((0.0, 1.0), |range| (*range.start() as f64, *range.end() as f64))
}

impl Coding {
    fn encode(&self, tensor: &Tensor) -> Option<Tensor> {
        let inner: usize = self.axis.map_or(1, |axis| tensor.shape()[axis + 1..].iter().product());
        let (least, most) = limits(self.dtype);
        let code = |(at, x): (usize, f64)| {
            let scale = self.scales[at / inner % self.scales.len()];
            ((x / scale).round() + self.point as f64).clamp(least, most)
        };
        let codes = tensor.to_f64s().into_iter().enumerate().map(code);
        Tensor::from_values(self.dtype, tensor.shape().to_vec(), codes).ok()
    }

    /// Stores the scale and the zero point, and gives their names.
    fn store(&self, sketch: &mut Sketch, prng: &mut Prng, real: DType) -> Option<Vec<String>> {
        let shape = self.axis.map_or(Vec::new(), |_| vec![self.scales.len()]);
        let scale = Tensor::from_values(real, shape.clone(), self.scales.iter().copied()).ok()?;
        let point = data::filled(self.dtype, &shape, self.point as f64)?;
        let is_implied = self.point == 0 && matches!(self.dtype, DType::U8 | DType::I32);
        let point = Some(point).filter(|_| !is_implied || prng.chance(60));
        Some([scale].into_iter().chain(point).map(|it| sketch.leaf(it, Source::Stored)).collect())
    }

    /// Adds one quantiser at position `at`, and gives its output.
    fn apply(
        &self,
        sketch: &mut Sketch,
        at: usize,
        op: &str,
        x: &str,
        stored: &[String],
    ) -> Option<String> {
        let inputs: Vec<_> = [x].into_iter().chain(stored.iter().map(String::as_str)).collect();
        let mut site = sketch.add(at, op, &inputs)?;
        self.axis.map(|axis| site.set_int("axis", axis as i64));
        Some(site.output())
    }
}

/// Quantises the operands and results of all the nodes on reals, or of a run of them.
pub(super) fn quantize(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let (scheme, settings) = (Scheme::draw(prng, sketch.opset), sketch.settings());
    let first = if prng.chance(75) { 0 } else { prng.below(sketch.len()) };
    let count = if prng.chance(75) { 6 } else { prng.of([1, 2]) };
    let is_real = |sketch: &Sketch, name: &str| {
        let dtype = sketch.tensor(name).filter(|_| !settings.contains(name)).map(Tensor::dtype);
        dtype == Some(DType::F32) || (dtype == Some(DType::F16) && sketch.opset >= 19)
    };
    if sketch.opset < 10 || sketch.nodes().any(|node| node.op_type.contains("uantize")) {
        return None;
    }
    // For each real value that has been quantised, how, and the name of its dequantised form.
    let mut done = BTreeMap::<String, (Coding, String)>::new();
    let (mut at, before) = (first, sketch.len());
    for _ in first..before.min(first + count) {
        let node = sketch.node(at).clone();
        let op = node.op_type.as_str();
        let operands = if ONE_OPERAND.contains(&op) { 1 } else { usize::MAX };
        let mut codings = Vec::<Coding>::new();
        for (slot, name) in node.input.iter().enumerate().take(operands) {
            let is_fused =
                sketch.producer(name).is_some_and(|it| it >= first) && !done.contains_key(name);
            if !is_real(sketch, name) || is_fused || prng.chance(3) {
                continue;
            }
            let (coding, real) = match done.get(name) {
                Some(known) => known.clone(),
                None => {
                    let (length, value) = (sketch.len(), sketch.value(name)?.clone());
                    let coding = match (value.source, &codings[..]) {
                        (Source::Stored, [x, w]) if WEIGHTED.contains(&op) => {
                            bias(prng, x, w, &value.tensor)
                        }
                        (Source::Stored, _) if WEIGHTED.contains(&op) => {
                            let axis = channel_axis(&sketch.site(at)?, prng, slot)
                                .filter(|_| scheme.per_channel);
                            scheme.weight(prng, &value.tensor, axis)
                        }
                        _ => scheme.activation(prng, &value.tensor),
                    };
                    let real = requantized(sketch, prng, at, name, &coding)?;
                    at += sketch.len() - length;
                    done.entry(name.clone()).or_insert((coding, real)).clone()
                }
            };
            sketch.site(at)?.wire(slot, &real);
            codings.push(coding);
        }
        at += 1;
        // A quantiser leaves no pair between a node and the activation that it fuses with.
        let next = sketch.nodes().nth(at).map_or("", |next| next.op_type.as_str());
        let fuses = matches!(next, "Relu" | "Clip") && prng.chance(70);
        for name in node.output.iter().filter(|_| !fuses) {
            let Some(tensor) = sketch.tensor(name).filter(|_| is_real(sketch, name)) else {
                continue;
            };
            let (range, own) = (data::range(tensor), scheme.activation(prng, tensor));
            let operand = node.input.first().and_then(|it| data::range(sketch.tensor(it)?));
            let is_within = range.zip(operand).is_some_and(|(y, x)| x.0 <= y.0 && y.1 <= x.1);
            let same =
                codings.first().filter(|it| it.axis.is_none() && is_within && prng.chance(70));
            let coding = same.cloned().unwrap_or(own);
            let is_last = sketch.outputs().contains(name) && !sketch.exposed.contains(name);
            let real = requantized(sketch, prng, at, name, &coding)?;
            if is_last && prng.chance(40) {
                sketch.remove(at + 1);
                at += 1;
                continue;
            }
            at += 2;
            if sketch.exposed.contains(name) && prng.chance(50) {
                sketch.exposed.remove(name);
                sketch.exposed.insert(real.clone());
            }
            sketch.rewire(at, name, &real);
            sketch.set(&real, sketch.tensor(name)?.clone(), Source::Computed);
            done.insert(real.clone(), (coding, real));
        }
    }
    (sketch.len() > before).then_some(())
}

/// Adds the nodes that give `name` back through its codes. A leaf is mostly stored as codes.
fn requantized(
    sketch: &mut Sketch,
    prng: &mut Prng,
    mut at: usize,
    name: &str,
    coding: &Coding,
) -> Option<String> {
    let value = sketch.value(name)?.clone();
    let stored = coding.store(sketch, prng, value.tensor.dtype())?;
    let codes = match value.source {
        Source::Stored if coding.dtype == DType::I32 || prng.chance(85) => None,
        Source::Fed if prng.chance(50) => None,
        _ => {
            at += 1;
            Some(coding.apply(sketch, at - 1, "QuantizeLinear", name, &stored)?)
        }
    };
    let codes = codes.or_else(|| Some(sketch.leaf(coding.encode(&value.tensor)?, value.source)))?;
    coding.apply(sketch, at, "DequantizeLinear", &codes, &stored)
}

/// The axis of the output's channels in a weight, or at times any other.
fn channel_axis(site: &Site, prng: &mut Prng, slot: usize) -> Option<usize> {
    let rank = site.shape(slot).filter(|shape| !shape.contains(&0))?.len();
    let usual = match site.op() {
        "Conv" => 0,
        "Gemm" if site.int("transB") == Some(1) => 0,
        "MatMul" => rank.saturating_sub(1),
        _ => 1,
    };
    Some(if prng.chance(60) { usual } else { any_axis(prng, rank) }).filter(|&axis| axis < rank)
}

/// Mostly one of the first two, which are the channels of a weight.
fn any_axis(prng: &mut Prng, rank: usize) -> usize {
    let among = if prng.chance(60) { rank.min(2) } else { rank };
    prng.below(among)
}

/// Integer kernels want a bias whose scale is the product of the other two, but the spec does not.
fn bias(prng: &mut Prng, x: &Coding, w: &Coding, bias: &Tensor) -> Coding {
    let factor = prng.of([1.0, 1.0, 1.0, 1.0, 1.0, 0.2, 5.0]) * x.scales[0];
    let axis = w.axis.filter(|_| bias.shape() == [w.scales.len()]).map(|_| 0);
    let scales = w.scales.iter().take(axis.map_or(1, |_| usize::MAX)).map(|scale| scale * factor);
    Coding { dtype: DType::I32, scales: scales.collect(), point: 0, axis }
}

/// Changes one choice in one quantiser, or in both of a pair.
pub(super) fn vary(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let is_one =
        |&at: &usize| matches!(&*sketch.node(at).op_type, "QuantizeLinear" | "DequantizeLinear");
    let at = prng.pick((0..sketch.len()).filter(is_one))?;
    let node = sketch.node(at).clone();
    let mut site = sketch.site(at).filter(|site| site.is_leaf(1))?;
    let (x, scale) = (site.shape(0)?, site.operand(1)?.clone());
    let codes = if site.op() == "QuantizeLinear" { &node.output[0] } else { &node.input[0] };
    let dtype = site.sketch.tensor(codes)?.dtype();
    let point = site.operand(2).cloned().or_else(|| data::filled(dtype, scale.shape(), 0.0))?;
    let (least, most) = limits(dtype);
    match prng.below(10) {
        0 | 1 => {
            let factor = prng.of([0.25, 0.5, 1.01, 2.0, 3.0, -1.0]);
            let values = scale.to_f64s().into_iter().map(|x| x * factor);
            site.put(1, Tensor::from_values(scale.dtype(), scale.shape().to_vec(), values).ok()?);
        }
        2 | 9 => {
            let (low, high) = prng.of([(least, least), (most, most), (0.0, 0.0), (least, most)]);
            site.put(2, data::between(prng, dtype, scale.shape(), (low, high))?);
        }
        3 => {
            let other =
                prng.of([DType::U8, DType::I8, DType::U8, DType::I8, DType::U16, DType::I16]);
            if site.op() == "DequantizeLinear" && site.is_leaf(0) {
                site.put(0, data::retyped(site.operand(0)?, other));
            }
            site.put(2, data::retyped(&point, other));
        }
        4 => {
            site.set_int("output_dtype", dtype.code().into()).filter(|()| *codes == node.output[0]);
            site.node_mut()
                .attribute
                .retain(|it| it.name != "output_dtype" || *codes == node.output[0]);
            site.wire(2, "");
        }
        choice => {
            let axis = Some(any_axis(prng, x.len())).filter(|&axis| axis < x.len())?;
            let mut shape = vec![x[axis]];
            site.omit("block_size");
            if choice == 5 && site.takes("block_size") {
                let block = prng.of([2, 4, 16, 32]);
                shape = x.clone();
                shape[axis] = x[axis].div_ceil(block);
                site.set_int("block_size", block as i64);
            }
            site.set_int("axis", axis as i64 - if prng.chance(25) { x.len() as i64 } else { 0 })?;
            site.put(1, data::like(prng, &scale, &shape)?);
            site.put(2, data::like(prng, &point, &shape)?);
        }
    }
    let changed = site.node().clone();
    let is_partner = |&other: &usize| {
        let other = sketch.node(other);
        other.op_type == "DequantizeLinear" && other.input[0] == node.output[0]
    };
    if let Some(partner) = (at..sketch.len()).find(is_partner).filter(|_| prng.chance(70)) {
        let partner = sketch.node_mut(partner);
        partner.input.splice(1.., changed.input.into_iter().skip(1));
        partner.attribute = changed.attribute;
        partner.attribute.retain(|it| matches!(&*it.name, "axis" | "block_size"));
    }
    Some(())
}
