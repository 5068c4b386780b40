//! Multi-head attention, with or without the projection before it.

use opgauge_onnx::DType;

use super::quantized_linear::{Codes, product};
use super::{no_larger, not_covered, shaped};
use crate::error::{Result, invalid, require};
use crate::formula::{Formula, Term};
use crate::ops::{Operator, multi_formula};

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    multi_formula("MultiHeadAttention", multi_head),
    multi_formula("QAttention", |f| {
        let product = product(Codes::at(f, [0, 3, 6])?, Codes::at(f, [1, 4, 7])?);
        let projected = product.cast(f.input(2)?.dtype()) + f.operand(2)?;
        self_attention(f, projected, [f.optional(5), None], f.optional(8))
    }),
    multi_formula("com.microsoft.Attention", |f| {
        let projected = f.operand(0)?.binary("MatMul", f.operand(1)?).plus(f.optional(2));
        self_attention(f, projected, [f.optional(3), f.optional(5)], f.optional(4))
    }),
];

/// From (batch, sequence, hidden) to (batch, head, sequence, feature).
pub(super) fn by_head<'a>(x: &Term<'a>, heads: usize) -> Result<Term<'a>> {
    let [_, _, hidden] = x.dims()?;
    require!(
        hidden > 0 && heads > 0 && hidden % heads == 0,
        "{heads} heads do not divide a hidden size of {hidden}"
    );
    Ok(x.reshape(&[0, 0, heads as i64, (hidden / heads) as i64]).transpose(&[0, 2, 1, 3]))
}

/// The reverse of [`by_head`].
pub(super) fn by_token<'a>(x: &Term<'a>) -> Result<Term<'a>> {
    let [_, heads, _, width] = x.dims()?;
    Ok(x.transpose(&[0, 2, 1, 3]).reshape(&[0, 0, (heads * width) as i64]))
}

/// Three runs of the last axis, which they must fill.
pub(super) fn split<'a>(x: &Term<'a>, sizes: [usize; 3]) -> Result<[Term<'a>; 3]> {
    let [q, k, v] = sizes;
    let total = q.saturating_add(k).saturating_add(v);
    require!(x.shape()?.last() == Some(&total), "Q, K and V must have {total} features in all");
    Ok([0..q, q..q + k, q + k..total].map(|range| x.slice(-1, range)))
}

/// Q·Kᵀ, scaled. The scale comes first, so that the product stays within f16.
pub(super) fn scores<'a>(f: Formula<'a>, q: &Term<'a>, k: &Term<'a>) -> Result<Term<'a>> {
    let ([batch, heads, _, width], keys) = (q.dims()?, k.dims::<4>()?);
    require!(keys[..2] == [batch, heads], "by head, K {keys:?} does not fit Q {:?}", q.shape()?);
    let scale = f.optional_attribute::<f64>("scale")?.filter(|&scale| scale != 0.0);
    let scaled = q * scale.unwrap_or(1.0 / (width as f64).sqrt());
    Ok(scaled.binary("MatMul", k.transpose(&[0, 1, 3, 2])))
}

/// Adds a bias, which may serve every batch entry or every head.
pub(super) fn biased<'a>(scores: Term<'a>, bias: Option<Term<'a>>) -> Result<Term<'a>> {
    let Some(bias) = bias else { return Ok(scores) };
    let fits = bias.dims::<4>()?[2..] == scores.dims::<4>()?[2..];
    require!(fits, "the attention bias must have a value for each query and key");
    Ok(no_larger(&scores + bias, &scores))
}

fn self_attention<'a>(
    f: Formula<'a>,
    projected: Term<'a>,
    masks: [Option<Term<'a>>; 2],
    past: Option<Term<'a>>,
) -> Result<Vec<Term<'a>>> {
    for feature in ["do_rotary", "past_present_share_buffer"] {
        not_covered(f.optional_attribute(feature)?.unwrap_or(false), &format!("`{feature}`"))?;
    }
    shaped(f, &[2], &f.input(1)?.dims::<2>()?[1..])?;
    let sizes = match f.optional_attribute::<Vec<usize>>("qkv_hidden_sizes")? {
        Some(sizes) => sizes.try_into().map_err(|_| invalid!("it needs three hidden sizes"))?,
        None => [projected.dims::<3>()?[2] / 3; 3],
    };
    let heads = f.attribute("num_heads")?;
    let [q, k, v] = split(&projected, sizes)?.map(|part| by_head(&part, heads));
    let (q, mut k, mut v) = (q?, k?, v?);
    if let Some(past) = past {
        require!(past.dims::<5>()?[0] == 2, "`past` must hold the keys and then the values");
        (k, v) = (past.at(0, 0).concat(2, &k), past.at(0, 1).concat(2, &v));
    }
    let [y, _] = attend(f, [&q, &k, &v], masks)?;
    let present = f.wants(1).then(|| k.unsqueeze(&[0]).concat(0, &v.unsqueeze(&[0])));
    Ok([y].into_iter().chain(present).collect())
}

fn multi_head(f: Formula) -> Result<Vec<Term>> {
    let shares = f.optional_input(8).or(f.optional_input(9)).is_some();
    not_covered(shares, "a cache that the past and the present share")?;
    let (query, heads) = (f.operand(0)?, f.attribute::<usize>("num_heads")?);
    let given = match (f.optional(1), f.optional(2)) {
        (Some(key), Some(value)) => [query, key, value],
        (Some(packed), None) => [query, unpacked(&packed, 0)?, unpacked(&packed, 1)?],
        _ => [unpacked(&query, 0)?, unpacked(&query, 1)?, unpacked(&query, 2)?],
    };
    let hidden = |x: &Term| match *x.shape()? {
        [_, heads, _, width] => Ok(heads * width),
        _ => x.dims::<3>().map(|[.., hidden]| hidden),
    };
    let sizes = [hidden(&given[0])?, hidden(&given[1])?, hidden(&given[2])?];
    shaped(f, &[3], &[sizes.iter().sum()])?;
    if given[1].shape()?.len() == 4 {
        shaped(f, &[2], given[1].shape()?)?;
    }
    let batch = given[0].dims::<3>()?[0];
    let has_starts = f.optional_input(4).is_some_and(|mask| mask.shape() == [2 * batch]);
    require!(!has_starts, "its mask cannot give the starts of the entries");
    let biases = f.optional(3).map(|bias| split(&bias, sizes)).transpose()?;
    // Keys and values that come by head are a cache, which has had its bias.
    let [q, k, v] = [0, 1, 2].map(|index| match given[index].shape()?.len() {
        4 => Ok(given[index].clone()),
        _ => {
            by_head(&given[index].clone().plus(biases.as_ref().map(|it| it[index].clone())), heads)
        }
    });
    let (q, mut k, mut v) = (q?, k?, v?);
    let is_crossed = q.dims::<4>()?[2] != k.dims::<4>()?[2];
    let is_causal = f.attribute("unidirectional")?;
    not_covered(is_causal && is_crossed, "`unidirectional` with more or fewer keys than queries")?;
    match (f.optional(6), f.optional(7)) {
        (Some(keys), Some(values)) => (k, v) = (keys.concat(2, &k), values.concat(2, &v)),
        (None, None) => {}
        _ => return Err(invalid!("past_key and past_value must be given together")),
    }
    let [y, scores] = attend(f, [&q, &k, &v], [f.optional(4), f.optional(5)])?;
    Ok(vec![y, k, v, scores])
}

/// One of Q, K and V, from (batch, sequence, head, which, feature).
fn unpacked<'a>(packed: &Term<'a>, which: i64) -> Result<Term<'a>> {
    let [_, _, heads, _, width] = packed.dims()?;
    Ok(packed.at(3, which).reshape(&[0, 0, (heads * width) as i64]))
}

/// The result by token, and the scores before the softmax.
fn attend<'a>(
    f: Formula<'a>,
    [q, k, v]: [&Term<'a>; 3],
    [mask, bias]: [Option<Term<'a>>; 2],
) -> Result<[Term<'a>; 2]> {
    require!(k.shape()?.starts_with(&v.dims::<4>()?[..3]), "K and V must have the same length");
    let keys = k.size(2).count();
    let mut scores = biased(scores(f, q, k)?, bias)?;
    if let Some(mask) = mask {
        let [batch, _, queries, length] = scores.dims()?;
        let broadcasts = match *mask.shape()? {
            [entries, keys] => [entries, keys] != [batch, length],
            [entries, rows, keys] => [entries, rows, keys] != [batch, queries, length],
            _ => false,
        };
        not_covered(broadcasts, "a mask that lacks a flag for some entry, query or key")?;
        // A masked key is not excluded: its score is lowered by this much.
        let filter = f.optional_attribute("mask_filter_value")?.unwrap_or(-10_000.0);
        let lowering = f.scalar(q.dtype(), 0).only_where(&unmasked(&mask, q, &keys)?, filter);
        scores = scores + lowering;
    }
    if f.attribute("unidirectional")? {
        let positions = q.size(2).count() + (k.size(2) - q.size(2));
        let visible = keys.binary("Less", (positions + 1.0).unsqueeze(&[1]));
        scores = scores.only_where(&visible, f64::from(f32::MIN));
    }
    Ok([by_token(&scores.unary("Softmax").binary("MatMul", v))?, scores])
}

/// Which keys a mask keeps, in a shape that broadcasts to the scores.
fn unmasked<'a>(mask: &Term<'a>, q: &Term<'a>, keys: &Term<'a>) -> Result<Term<'a>> {
    let [batch, ..] = q.dims::<4>()?;
    let entries = q.size(0).count();
    let limit = |places: &Term<'a>| mask.gather(0, places).cast(DType::I64).unsqueeze(&[1, 2, 3]);
    let is_before_end = || keys.binary("Less", limit(&entries));
    match *mask.shape()? {
        // Each entry's end, and in the longest form some sums that only speed a kernel up.
        [length] if length == batch || length == 3 * batch + 2 => Ok(is_before_end()),
        [length] if length == 2 * batch => {
            let is_after_start = keys.binary("Less", limit(&(&entries + q.size(0)))).unary("Not");
            Ok(is_before_end().binary("And", is_after_start))
        }
        [_, _] => Ok(mask.binary("Greater", 0.0).unsqueeze(&[1, 2])),
        [_, _, _] => Ok(mask.binary("Greater", 0.0).unsqueeze(&[1])),
        ref shape => {
            not_covered(shape.len() == 4, "a mask of rank 4")?;
            Err(invalid!("a mask of shape {shape:?} does not suit a batch of {batch}"))
        }
    }
}
