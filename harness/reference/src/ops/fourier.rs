//! Fourier transforms. A fast transform's error in any bin follows the size of the whole signal, so
//! the bound is worked out for each line and not term by term.

use opgauge_onnx::DType;

use super::{Operator, op};
use crate::arithmetic::{Math, Num};
use crate::call::Call;
use crate::error::{Result, require};
use crate::value::Value;
use crate::{Error, memory, shape};

pub(super) const OPERATORS: &[Operator] = &[op("DFT", dft), op("STFT", stft)];

/// Roundings in one stage of a fast transform, with room for the three transforms that Bluestein's
/// algorithm takes.
const STAGE_ROUNDINGS: f64 = 8.0;
/// Complex products in one node. Only lengths with a large prime factor come near it.
const MAX_PRODUCTS: usize = 1 << 33;
/// For each sample of a line that is being transformed: its root, and the copies of both its parts.
const SAMPLE_BYTES: usize = 200;
/// Lines that threads are assumed to work on at once.
const LINES_AT_ONCE: usize = 16;

fn dft(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let parts = parts(x)?;
    let axis = match call.optional_input(2) {
        Some(axis) => axis.single()?.integer() as i64,
        None => call.optional_attribute("axis")?.unwrap_or(-2),
    };
    let (axis, last) = (shape::axis(axis, x.rank())?, x.rank() - 1);
    require!(axis != last, "the last axis holds the parts of a number, and cannot be transformed");
    let (inverse, onesided): (bool, bool) =
        (call.attribute("inverse")?, call.attribute("onesided")?);
    let kind = match (inverse, onesided) {
        (false, false) => Kind::Forward,
        (false, true) => Kind::FromReal,
        (true, false) => Kind::Inverse,
        (true, true) => Kind::ToReal,
    };
    let given = x.shape()[axis];
    let natural =
        if kind == Kind::ToReal { given.saturating_sub(1).saturating_mul(2) } else { given };
    let length = size(call, 1, "dft_length")?.unwrap_or(natural);

    let mut order: Vec<_> = (0..last).filter(|&other| other != axis).collect();
    order.extend([axis, last]);
    let lines = x.transpose(&order)?;
    let back: Vec<_> = (0..=last).filter_map(|a| order.iter().position(|&b| a == b)).collect();
    transform(call, &lines, parts, length, kind)?.transpose(&back)
}

fn stft(call: &Call) -> Result<Value> {
    let (signal, window) = (call.input(0)?, call.optional_input(2));
    // PyTorch exports a real signal without its last axis, and ONNX Runtime takes that.
    let signal = &match *signal.shape() {
        [batch, samples] => signal.reshape(&[batch, samples, 1])?,
        _ => signal.clone(),
    };
    let ([batch, samples, _], parts) = (signal.dims()?, parts(signal)?);
    let hop = size(call, 1, "frame_step")?.unwrap_or(0);
    require!(hop > 0, "frame_step must be at least 1");
    let length = size(call, 3, "frame_length")?.or(window.map(Value::len)).unwrap_or(samples);
    require!(window.is_none_or(|w| w.shape() == [length]), "window must have shape [{length}]");
    require!(length <= samples, "a frame of {length} does not fit {samples} samples");
    let shape = [batch, (samples - length) / hop + 1, length, parts];
    let frames = Value::from_fn(signal.dtype(), &shape, |index| {
        let sample = signal.at(&[index[0], index[1] * hop + index[2], index[3]]);
        window.map_or(sample, |window| sample * window.get(index[2]))
    })?;
    let kind = if call.attribute("onesided")? { Kind::FromReal } else { Kind::Forward };
    transform(call, &frames, parts, length, kind)
}

/// 1 for a real signal and 2 for a complex one.
fn parts(x: &Value) -> Result<usize> {
    let parts = x.shape().last().copied().unwrap_or(0);
    require!(matches!(parts, 1 | 2), "shape {:?} must end in 1 or 2", x.shape());
    Ok(parts)
}

/// A scalar input that counts something.
pub(super) fn size(call: &Call, position: usize, name: &str) -> Result<Option<usize>> {
    let read = |given: &Value| Ok(shape::sizes(&[given.single()?.integer() as i64], name)?[0]);
    call.optional_input(position).map(read).transpose()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Forward,
    Inverse,
    /// Forward, keeping the bins that symmetry does not give.
    FromReal,
    /// Inverse, from those bins.
    ToReal,
}

/// Transforms the last axis but one, cut or padded to `length`.
fn transform(call: &Call, x: &Value, parts: usize, length: usize, kind: Kind) -> Result<Value> {
    require!(length > 0, "the transform's length must be at least 1");
    require!(kind != Kind::FromReal || parts == 1, "a one-sided transform needs a real signal");
    require!(kind != Kind::ToReal || parts == 2, "a one-sided inverse needs a complex spectrum");
    let (outer, line) = x.shape().split_at(x.rank() - 2);
    let result = match kind {
        Kind::Forward | Kind::Inverse => [length, 2],
        Kind::FromReal => [length / 2 + 1, 2],
        Kind::ToReal => [length, 1],
    };
    let shape = [outer, &result].concat();
    shape::checked_count(&result)?;
    let count = shape::checked_count(&shape)?;
    let width = result[0] * result[1];
    let _memory = memory::reserve((count / width).clamp(1, LINES_AT_ONCE) * length * SAMPLE_BYTES)?;
    let fourier = Fourier::new(length, kind);
    if count.saturating_mul(fourier.factors.iter().sum()) > MAX_PRODUCTS {
        return Err(Error::Unsupported(format!(
            "with a length of {length}, it has over the limit of {MAX_PRODUCTS} products"
        )));
    }
    x.reshape(&[count / width, line[0] * parts])?
        .map_lines(x.dtype(), 1, width, |line| fourier.bounded(call, x.dtype(), line, parts))?
        .reshape(&shape)
}

struct Fourier {
    kind: Kind,
    /// The length's roots of unity, in the transform's direction.
    roots: Vec<[f64; 2]>,
    /// The length's prime factors.
    factors: Vec<usize>,
}

impl Fourier {
    fn new(length: usize, kind: Kind) -> Self {
        let sign = if matches!(kind, Kind::Inverse | Kind::ToReal) { 1.0 } else { -1.0 };
        let root = |k| {
            let half_turns = 2.0 * k as f64 / length as f64;
            [pxfm::f_cospi(half_turns), sign * pxfm::f_sinpi(half_turns)]
        };
        let (mut factors, mut rest) = (Vec::new(), length);
        while rest > 1 {
            let factor = (2..=rest.isqrt()).find(|factor| rest % factor == 0).unwrap_or(rest);
            factors.push(factor);
            rest /= factor;
        }
        Self { kind, roots: (0..length).map(root).collect(), factors }
    }

    /// One line's transform, with the parts of each number side by side.
    fn bounded(&self, call: &Call, dtype: DType, line: &[Num], parts: usize) -> Vec<Num> {
        let (length, zero) = (self.roots.len(), call.number(dtype, 0).widened());
        let part = |n: usize, part: usize| match line.get(n * parts + part) {
            Some(x) if part < parts => x.widened(),
            _ => zero,
        };
        let sample = |n| match self.kind {
            Kind::ToReal if n > length / 2 => [part(length - n, 0), -part(length - n, 1)],
            _ => [part(n, 0), part(n, 1)],
        };
        let signal: Vec<_> = (0..length).map(sample).collect();
        let plain: Vec<_> = signal.iter().map(|number| number.map(Num::value)).collect();
        let error = error_bound(call.math, signal.as_flattened());
        let (divisor, bins, parts) = match self.kind {
            Kind::Forward => (1, length, 2),
            Kind::Inverse => (length, length, 2),
            Kind::FromReal => (1, length / 2 + 1, 2),
            Kind::ToReal => (length, length, 1),
        };
        let number = |x: f64| {
            let sum = zero.constant(x).allowing(error(x)).open_if(!error(x).is_finite());
            // The sum may be stored before it is divided.
            sum.to(call.working(dtype)) / call.number(dtype, divisor)
        };
        let spectrum = self.sums(&plain, 1, &self.factors);
        spectrum[..bins].iter().flat_map(|bin| &bin[..parts]).map(|&x| number(x)).collect()
    }

    /// The transform of every `stride`th sample, from those of its interleaved subsequences.
    fn sums(&self, signal: &[[f64; 2]], stride: usize, factors: &[usize]) -> Vec<[f64; 2]> {
        let Some((&factor, rest)) = factors.split_first() else { return vec![signal[0]] };
        let length = self.roots.len() / stride;
        let mut sums = vec![[0.0; 2]; length];
        for start in 0..factor {
            let inner = self.sums(&signal[start * stride..], stride * factor, rest);
            for (k, (sum, [re, im])) in sums.iter_mut().zip(inner.iter().cycle()).enumerate() {
                let [cos, sin] = self.roots[k * start % length * stride];
                *sum = [sum[0] + (re * cos - im * sin), sum[1] + (re * sin + im * cos)];
            }
        }
        sums
    }
}

/// From a result's value to its bound, which admits both the plain sum and a fast transform. It is
/// not finite if the signal is not: which parts of which bins that reaches depends on the algorithm.
fn error_bound(math: &Math, parts: &[Num]) -> impl Fn(f64) -> f64 + use<> {
    let magnitudes = math.sum(parts.iter().map(|x| x.abs())).operand();
    let (total, working) = (magnitudes.value(), magnitudes.working());
    let share = |x: &Num| if total == 0.0 { 0.0 } else { x.value() / total };
    let norm = total * parts.iter().map(|x| share(x) * share(x)).sum::<f64>().sqrt();
    let terms = parts.iter().filter(|x| x.is_true()).count() as f64;
    let fast = STAGE_ROUNDINGS * f64::from(parts.len().ilog2());
    let underflow = if total == 0.0 { 0.0 } else { terms * working.format().min_normal() };
    let inherited = match magnitudes.is_open() {
        true => f64::INFINITY,
        false => parts.iter().map(|x| x.operand().bound()).sum::<f64>() + underflow,
    };
    let (independent, unit) = (math.model.independent_terms, working.unit());
    move |value| {
        let worst = (terms + fast) * unit * total;
        let likely = (terms.sqrt() + 1.0 + fast) * unit * (value.abs() + 2.0 * norm);
        inherited + if independent { worst.min(likely) } else { worst }
    }
}
