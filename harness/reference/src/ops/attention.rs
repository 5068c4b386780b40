//! Scaled dot-product attention, with its caches, masks and windows.

use opgauge_onnx::{DType, FloatFormat};

use super::slicing::join;
use super::softmax::softmax;
use super::{Operator, multi};
use crate::arithmetic::{Math, Matrix, Num, Working};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::value::Value;
use crate::{Error, Function, shape};

pub(super) const OPERATORS: &[Operator] = &[multi("Attention", attention)];

fn attention(call: &Call) -> Result<Vec<Value>> {
    let (math, dtype, packed) = (call.math, call.input(0)?.dtype(), call.input(0)?.rank() == 3);
    let q = by_head(call, 0, "q_num_heads")?;
    let (k, v) = (by_head(call, 1, "kv_num_heads")?, by_head(call, 2, "kv_num_heads")?);
    let (k, v) = match (call.optional_input(4), call.optional_input(5)) {
        (None, None) => (k, v),
        (Some(keys), Some(values)) => (join(&[keys, &k], 2)?, join(&[values, &v], 2)?),
        _ => return Err(invalid!("past_key and past_value must be given together")),
    };
    let [batch, heads, queries, width] = q.dims()?;
    let [_, kv_heads, keys, v_width] = v.dims()?;
    require!(
        k.shape() == [batch, kv_heads, keys, width] && v.shape()[0] == batch,
        "by head, K {:?} and V {:?} do not fit Q {:?}",
        k.shape(),
        v.shape(),
        q.shape()
    );
    require!(
        kv_heads > 0 && heads % kv_heads == 0,
        "{heads} query heads cannot share {kv_heads} key heads"
    );
    let (score_shape, y_shape) = ([batch, heads, queries, keys], [batch, heads, queries, v_width]);
    let work = shape::checked_count(&score_shape)? + shape::checked_count(&y_shape)?;
    let mask = Mask::of(call, score_shape)?;

    let working = call.working(dtype);
    let (scaled_q, scaled_k) = scaled(call, &q, &k)?;
    let softcap: f64 = call.attribute("softcap")?;
    let precision = call.optional_attribute("softmax_precision")?.unwrap_or(dtype);
    require!(precision.is_float(), "softmax_precision cannot be {precision}");
    let stage: usize = call.attribute("qk_matmul_output_mode")?;
    require!(stage <= 3, "qk_matmul_output_mode {stage} must be 0 to 3");

    let (mut y, mut staged, mut poisoned) = (Vec::new(), Vec::new(), Vec::new());
    for pair in 0..if work == 0 { 0 } else { batch * heads } {
        let (b, h) = (pair / heads, pair % heads);
        let shared = h / (heads / kv_heads);
        let products = math.matrix_product(
            Matrix { rows: queries, columns: width, at: &|i, d| scaled_q.at(&[b, h, i, d]) },
            Matrix { rows: width, columns: keys, at: &|d, j| scaled_k.at(&[b, shared, j, d]) },
        );
        let mut weights = Vec::with_capacity(products.len());
        let mut attended = Vec::with_capacity(products.len());
        for (i, row) in products.chunks(keys.max(1)).enumerate() {
            let scores: Vec<_> = row.iter().map(|score| score.to(working)).collect();
            let capped: Vec<_> = scores.iter().map(|&x| soft_capped(math, x, softcap)).collect();
            let biases: Vec<_> = (0..keys).map(|j| mask.bias([b, h, i, j], working)).collect();
            let biased: Vec<_> = capped.iter().zip(&biases).map(|(&x, &y)| masked(x, y)).collect();
            let row = probabilities(math, &biased, &biases, call.working(precision));
            weights.extend(row.iter().map(|p| p.to(working).to(call.working(v.dtype()))));
            attended.extend(biases.into_iter().map(|bias| !excludes(bias)));
            if call.output_count() > 3 {
                staged.extend([&scores, &capped, &biased, &row][stage]);
            }
        }
        let sums = math.matrix_product(
            Matrix { rows: queries, columns: keys, at: &|i, j| weights[i * keys + j] },
            Matrix { rows: keys, columns: v_width, at: &|j, d| v.at(&[b, shared, j, d]) },
        );
        // An excluded value that is not finite is either skipped or multiplied by zero.
        for (offset, &sum) in sums.iter().enumerate().filter(|(_, sum)| sum.is_nan()) {
            let (i, d) = (offset / v_width, offset % v_width);
            let kept = (0..keys).filter(|j| attended[i * keys + j]);
            let skipping =
                math.dot(kept.map(|j| (weights[i * keys + j], v.at(&[b, shared, j, d]))));
            poisoned.push((y.len() + offset, sum.or([skipping])));
        }
        y.extend(sums);
    }

    let mut y = Value::new(dtype, &y_shape, y)?.replacing(&poisoned)?;
    if packed {
        y = y.transpose(&[0, 2, 1, 3])?.reshape(&[batch, queries, heads * v_width])?;
    }
    let mut outputs = vec![y, k, v];
    if call.output_count() > 3 {
        outputs.push(Value::new(dtype, &score_shape, staged)?);
    }
    Ok(outputs)
}

/// An input as (batch, head, sequence, feature).
fn by_head(call: &Call, position: usize, attribute: &str) -> Result<Value> {
    let x = call.input(position)?;
    let [batch, sequence, hidden] = *x.shape() else {
        x.dims::<4>()?;
        return Ok(x.clone());
    };
    let heads: usize = call.attribute(attribute)?;
    require!(
        heads > 0 && hidden % heads == 0,
        "{heads} heads do not divide a hidden size of {hidden}"
    );
    x.reshape(&[batch, sequence, heads, hidden / heads])?.transpose(&[0, 2, 1, 3])
}

/// Q and K, each times the root of the scale, as the spec asks so that their product stays in range.
fn scaled(call: &Call, q: &Value, k: &Value) -> Result<(Value, Value)> {
    let scale = call.optional_attribute("scale")?.unwrap_or(1.0 / (q.shape()[3] as f64).sqrt());
    let root = scale.abs().sqrt();
    // The spec's function body finds the root in f32, even for f64 data.
    let roundings = if FloatFormat::F32.round(root) == root { 0.0 } else { 2.0 };
    let error = roundings * FloatFormat::F32.unit_roundoff() * root;
    let root = call.number(q.dtype(), root).allowing(error);
    let signed = if scale < 0.0 { -root } else { root };
    Ok((q.map(q.dtype(), |x| x * signed)?, k.map(k.dtype(), |x| x * root)?))
}

fn soft_capped(math: &Math, score: Num, cap: f64) -> Num {
    if cap == 0.0 { score } else { cap * math.apply(Function::Tanh, score / cap) }
}

fn excludes(bias: Num) -> bool {
    bias.value() == f64::NEG_INFINITY
}

/// An excluded score that is not finite is either replaced by −∞ or added to it.
fn masked(score: Num, bias: Num) -> Num {
    let sum = score + bias;
    sum.open_if(excludes(bias) && sum.is_nan())
}

/// The softmax over the keys that are not excluded. A row with none is zero.
fn probabilities(math: &Math, scores: &[Num], biases: &[Num], working: Working) -> Vec<Num> {
    let open = scores.iter().any(|score| score.is_open());
    let kept = scores.iter().zip(biases).filter(|(_, bias)| !excludes(**bias));
    let kept: Vec<_> = kept.map(|(score, _)| score.saturated().to(working)).collect();
    let mut weights = softmax(math, &kept).into_iter().peekable();
    let undefined = weights.peek().is_some_and(|weight| weight.is_nan());
    let zero = Num::new(working, 0).open_if(undefined);
    let mut weight = |bias: Num| if excludes(bias) { zero } else { weights.next().unwrap_or(zero) };
    biases.iter().map(|&bias| weight(bias).open_if(open)).collect()
}

/// Everything that limits which keys a query attends.
struct Mask<'a> {
    given: Option<&'a Value>,
    /// The keys that `given` covers; the rest are excluded.
    covered: usize,
    /// For each batch entry, how many keys are not padding.
    lengths: Option<Vec<i64>>,
    past: i64,
    queries: i64,
    /// How far before and after its own position a query sees.
    reach: [i64; 2],
}

impl<'a> Mask<'a> {
    fn of(call: &'a Call, scores: [usize; 4]) -> Result<Self> {
        let [batch, heads, queries, keys] = scores;
        let given = call.optional_input(3);
        let columns = given.and_then(|mask| mask.shape().last().copied()).unwrap_or(keys);
        let short = call.version() >= 24 && columns < keys;
        // A mask of one column is both one that broadcasts and one that is too short.
        let padded = short && (columns != 1 || call.reads("a mask of one column is padded"));
        let covered = if padded { columns } else { keys };
        if let Some(mask) = given {
            let full = [batch, heads, queries, covered];
            require!(
                shape::broadcast(&[mask.shape(), &full])? == full,
                "a mask of shape {:?} does not broadcast to {scores:?}",
                mask.shape()
            );
            if mask.dtype() != DType::Bool && !mask.dtype().is_float() {
                return Err(Error::Unsupported("the spec gives integer masks no meaning".into()));
            }
        }
        let lengths = call.optional_input(6).map(Value::integers);
        if let Some(lengths) = &lengths {
            require!(call.optional_input(4).is_none(), "nonpad_kv_seqlen excludes past_key");
            require!(
                lengths.len() == batch && lengths.iter().all(|n| (0..=keys as i64).contains(n)),
                "nonpad_kv_seqlen must hold {batch} lengths from 0 to {keys}"
            );
        }
        let window = |name| match call.optional_attribute::<i64>(name)?.unwrap_or(-1) {
            -1 => Ok(i64::MAX),
            size if size >= 0 => Ok(size),
            size => Err(invalid!("{name} {size} must be -1 or more")),
        };
        let (before, after) = (window("left_window_size")?, window("right_window_size")?);
        Ok(Self {
            given,
            covered,
            lengths,
            past: call.optional_input(4).map_or(0, |past| past.shape()[2] as i64),
            queries: queries as i64,
            reach: [before, if call.attribute("is_causal")? { 0 } else { after }],
        })
    }

    /// What is added to one score: −∞ where the key is excluded.
    fn bias(&self, index: [usize; 4], working: Working) -> Num {
        let [b, _, i, j] = index;
        let length = self.lengths.as_ref().map(|lengths| lengths[b]);
        let position = i as i64 + length.map_or(self.past, |length| length - self.queries);
        let ahead = j as i64 - position;
        let visible = j < self.covered
            && length.is_none_or(|length| (j as i64) < length)
            && (-self.reach[0]..=self.reach[1]).contains(&ahead);
        let [nothing, exclusion] = [0.0, f64::NEG_INFINITY].map(|x| Num::exact(working, x));
        if !visible {
            return exclusion;
        }
        match self.given.map(|mask| mask.broadcast_at(&index)) {
            None => nothing,
            Some(bias) if bias.is_float() => bias.saturated().to(working).saturated(),
            Some(allowed) => allowed.select(nothing, exclusion),
        }
    }
}
