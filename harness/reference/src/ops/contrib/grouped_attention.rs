//! GroupQueryAttention: a decoder's attention, with its cache, its rotation and its window.

use opgauge_onnx::DType;
use opgauge_onnx::proto::{AttributeProto, AttributeValue};

use super::attention::{biased, by_head, by_token, scores, split};
use super::not_covered;
use super::rotary::Rotation;
use crate::error::{Result, invalid, require};
use crate::formula::{Formula, Term};
use crate::ops::{Operator, multi_formula};

pub(in crate::ops) const OPERATORS: &[Operator] =
    &[multi_formula("GroupQueryAttention", grouped_attention)];

/// Where the new tokens stand in each batch entry's sequence. All are i64, and those of an entry
/// have the shape (batch, 1).
struct Lengths<'a> {
    /// The position of each entry's last token.
    last: Term<'a>,
    /// How many tokens each entry had before.
    past: Term<'a>,
    /// The position of each new token, padding included: (batch, sequence).
    positions: Term<'a>,
    /// The longest entry's length, or a limit on it.
    total: Term<'a>,
}

impl<'a> Lengths<'a> {
    fn of(f: Formula<'a>, q: &Term<'a>) -> Result<Self> {
        let [batch, _, tokens, _] = q.dims()?;
        let column = |given: Term<'a>| {
            require!(given.value()?.len() == batch, "each of {batch} entries must have a length");
            Ok(given.cast(DType::I64).reshape(&[-1, 1]))
        };
        let (last, total) = (column(f.operand(5)?)?, f.operand(6)?.cast(DType::I64).reshape(&[]));
        let length = &last + 1.0;
        let new = match f.optional(16) {
            Some(given) => column(given)?,
            None => length.binary("Min", q.size(2)),
        };
        let past = length - &new;
        let room = f.optional_input(3).map_or(Ok([0; 4]), |cache| cache.dims())?[2];
        let limit = total.value()?.single()?.integer();
        let is_first = limit == tokens as i128;
        let may_batch = is_first || tokens == 1 || f.optional_input(16).is_some();
        require!(may_batch || batch == 1, "a further prompt for a batch needs `query_seqlens`");
        for (past, new) in past.value()?.iter().zip(new.value()?.iter()) {
            let (past, new) = (past.integer(), new.integer());
            require!(
                (0..=room as i128).contains(&past)
                    && (0..=tokens as i128).contains(&new)
                    && (1..=limit).contains(&(past + new)),
                "`seqlens_k` gives a length of {}, which {room} cached tokens, {tokens} new ones \
                 and a total of {limit} do not allow",
                past + new
            );
        }
        Ok(Self { positions: &past + q.size(2).count(), last, past, total })
    }

    /// Each entry's cached rows and then its new ones, for the given `rows` of the present. Rows
    /// past an entry's end repeat its last, so that nothing from an unused row reaches a sum.
    fn joined(&self, cache: Option<Term<'a>>, new: &Term<'a>, rows: &Term<'a>) -> Result<Term<'a>> {
        let all = cache.iter().fold(new.clone(), |new, cache| cache.concat(2, &new));
        let [_, heads, _, width] = all.dims()?;
        let row = rows.binary("Min", &self.last);
        let first_new = all.size(2) - new.size(2);
        let source = row.only_where(&row.binary("Less", &self.past), &row - &self.past + first_new);
        let entry_start = (all.size(0).count() * all.size(2)).unsqueeze(&[1]);
        let flat = all.transpose(&[0, 2, 1, 3]).reshape(&[-1, heads as i64, width as i64]);
        Ok(flat.gather(0, &(source + entry_start)).transpose(&[0, 2, 1, 3]))
    }
}

fn grouped_attention(f: Formula) -> Result<Vec<Term>> {
    let is_quantized = f.optional_input(3).is_some_and(|cache| cache.dtype().bits() == 8)
        || f.attribute::<String>("k_quant_type")? != "NONE"
        || f.attribute::<String>("v_quant_type")? != "NONE";
    not_covered(is_quantized, "a quantised cache")?;
    not_covered(f.attribute("sliding_window_cache")?, "`sliding_window_cache`")?;
    let (heads, shared): (usize, usize) = (f.attribute("num_heads")?, f.attribute("kv_num_heads")?);
    require!(
        (1..=heads).contains(&shared) && heads % shared == 0,
        "{heads} query heads cannot share {shared} key heads"
    );
    let [mut q, mut k, v] = projections(f, heads, shared)?;
    let has_both = f.optional_input(7).is_some() == f.optional_input(8).is_some();
    require!(has_both, "cos_cache and sin_cache must be given together");
    let lengths = Lengths::of(f, &q)?;
    if f.optional_attribute("do_rotary")?.unwrap_or(false) {
        let rotation = rotation(f, &q, &lengths)?;
        (q, k) = (rotation.turn(&q)?, rotation.turn(&k)?);
    }

    let (keys, values) = (f.optional(3), f.optional(4));
    let [key_shape, value_shape] = [3, 4].map(|at| f.optional_input(at).map(|it| it.shape()));
    require!(key_shape == value_shape, "past_key and past_value must have the same shape");
    let capacity =
        keys.iter().fold(lengths.total.clone(), |it, keys| it.binary("Max", keys.size(2)));
    let rows = capacity.count();
    let (k, v) = (lengths.joined(keys, &k, &rows)?, lengths.joined(values, &v, &rows)?);
    // The cache may have more rows than any entry uses.
    let (columns, owners) =
        (lengths.total.count(), f.list((0..heads).map(|h| h / (heads / shared))));
    let [used_k, used_v] = [&k, &v].map(|cache| cache.gather(2, &columns).gather(1, &owners));

    let mut scores = scores(f, &q, &used_k)?;
    if let Some(cap) = f.optional_attribute::<f64>("softcap")?.filter(|&cap| cap > 0.0) {
        scores = (scores / cap).unary("Tanh") * cap;
    }
    let scores = biased(scores, f.optional(10))?;
    let visible = visible(f, &lengths, &columns)?;
    let weights = softmax(f, &scores.only_where(&visible, f64::NEG_INFINITY), heads)?;
    let y = by_token(&weights.binary("MatMul", used_v))?;

    let is_padding = lengths.positions.binary("Greater", &lengths.last);
    let is_unused = rows.binary("Greater", &lengths.last).unsqueeze(&[1, 3]);
    let mut outputs = vec![
        y.open_where(&is_padding.unsqueeze(&[2])),
        k.open_where(&is_unused),
        v.open_where(&is_unused),
    ];
    let shown = match f.attribute::<i64>("qk_output")? {
        1 => Some(scores.only_where(&visible, 0.0)),
        2 => Some(weights),
        _ => None,
    };
    outputs.extend(shown.map(|shown| shown.open_where(&is_padding.unsqueeze(&[1, 3]))));
    Ok(outputs)
}

/// Q, K and V by head, with Q and K normalised if the node has weights for that.
fn projections(f: Formula, heads: usize, shared: usize) -> Result<[Term; 3]> {
    let query = f.operand(0)?;
    let [q, k, v] = match (f.optional(1), f.optional(2)) {
        (Some(key), Some(value)) => [query, key, value],
        (None, None) => {
            let width = query.dims::<3>()?[2] / heads.saturating_add(shared.saturating_mul(2));
            split(&query, [heads * width, shared * width, shared * width])?
        }
        _ => return Err(invalid!("key and value must be given together")),
    };
    require!(k.shape()? == v.shape()?, "key and value must have the same shape");
    not_covered(q.dims::<3>()?[1] != k.dims::<3>()?[1], "more or fewer new keys than queries")?;
    Ok([
        normalized(f, by_head(&q, heads)?, 14, "q_norm_epsilon")?,
        normalized(f, by_head(&k, shared)?, 15, "k_norm_epsilon")?,
        by_head(&v, shared)?,
    ])
}

fn normalized<'a>(f: Formula<'a>, x: Term<'a>, weight: usize, epsilon: &str) -> Result<Term<'a>> {
    let Some(weight) = f.optional(weight) else { return Ok(x) };
    let epsilon: AttributeValue =
        f.optional_attribute(epsilon)?.unwrap_or(f.attribute("qk_norm_epsilon")?);
    Ok(x.apply("RMSNormalization", &[&weight], &[AttributeProto::new("epsilon", epsilon)]))
}

fn rotation<'a>(f: Formula<'a>, q: &Term<'a>, lengths: &Lengths<'a>) -> Result<Rotation<'a>> {
    let positions = match f.optional(9) {
        // In a first prompt, only the first of the given positions counts.
        Some(given) if f.optional_input(16).is_none() => {
            let counted = given.at(0, 0).at(0, 0) + q.size(2).count();
            counted.only_where(&lengths.total.binary("Equal", q.size(2)), given)
        }
        Some(given) => given,
        None => lengths.positions.binary("Min", &lengths.last),
    };
    Rotation::new(f, 7, &positions, f.optional_attribute("rotary_interleaved")?.unwrap_or(false))
}

/// Which keys each query attends: (batch, 1, sequence, key). Padding sees what the last token sees.
fn visible<'a>(f: Formula<'a>, lengths: &Lengths<'a>, keys: &Term<'a>) -> Result<Term<'a>> {
    let (window, is_causal): (i64, bool) =
        (f.attribute("local_window_size")?, f.attribute("causal")?);
    require!(window == -1 || (window > 0 && is_causal), "a window must be causal, and not empty");
    let newest = match is_causal {
        true => lengths.positions.binary("Min", &lengths.last),
        false => lengths.last.clone(),
    };
    let age = newest.unsqueeze(&[1, 3]) - keys;
    let is_before = age.binary("Greater", -1.0);
    Ok(if window > 0 {
        is_before.binary("And", age.binary("Less", window as f64))
    } else {
        is_before
    })
}

/// A sink is one more score in each row, for a key that has no value. A smooth softmax has one of 0.
fn softmax<'a>(f: Formula<'a>, scores: &Term<'a>, heads: usize) -> Result<Term<'a>> {
    let sink = match f.optional(11) {
        Some(sink) => sink.reshape(&[heads as i64, 1, 1]),
        None if f.attribute::<i64>("smooth_softmax")? == 1 => f.scalar(scores.dtype(), 0),
        None => return Ok(scores.unary("Softmax")),
    };
    let column = sink.binary("Expand", scores.slice(3, 0..1).unary("Shape"));
    let weights = column.concat(3, scores).unary("Softmax");
    Ok(weights.slice(3, 1..i64::MAX as usize))
}
