//! Layer and RMS normalisations, fused with the sum or the lookups before them.

use opgauge_onnx::DType;

use super::quantized::dequantized;
use super::{reordered, shaped};
use crate::arithmetic::Num;
use crate::error::{Result, invalid, require};
use crate::formula::{Formula, Term, int};
use crate::ops::{Operator, multi_formula};
use crate::shape;

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    multi_formula("EmbedLayerNormalization", embed),
    multi_formula("QEmbedLayerNormalization", quantized_embed),
    multi_formula("SimplifiedLayerNormalization", simplified),
    multi_formula("SkipLayerNormalization", skip),
    multi_formula("SkipSimplifiedLayerNormalization", skip_simplified),
];

fn simplified(f: Formula) -> Result<Vec<Term>> {
    let (x, attributes) = (f.operand(0)?, f.passed(&["axis", "epsilon", "stash_type"])?);
    let mut outputs = vec![x.apply("RMSNormalization", &[&f.operand(1)?], &attributes)];
    if f.wants(1) {
        let rank = x.shape()?.len();
        let axes = shape::axis(f.attribute("axis")?, rank)?..rank;
        outputs.push(inverse_rms(f, &x.cast(f.attribute("stash_type")?), f.list(axes))?);
    }
    Ok(outputs)
}

fn inverse_rms<'a>(f: Formula<'a>, x: &Term<'a>, axes: Term<'a>) -> Result<Term<'a>> {
    let mean_square = (x * x).binary("ReduceMean", axes);
    Ok((mean_square + f.attribute::<f64>("epsilon")?).unary("Sqrt").unary("Reciprocal"))
}

/// The input, the skip connection and the bias at position `bias`.
fn skip_sum(f: Formula, bias: usize) -> Result<Term> {
    let (x, skip) = (f.operand(0)?, f.operand(1)?);
    let (shape, given) = (x.shape()?, skip.shape()?);
    require!(matches!(shape.len(), 2 | 3), "the input must have rank 2 or 3");
    let rows = &shape[shape.len() - 2..];
    let is_shared = given == rows || (shape.len() == 3 && given == [1, rows[0], rows[1]]);
    require!(given == shape || is_shared, "a skip of shape {given:?} does not suit {shape:?}");
    shaped(f, &[2, 3, 4], &rows[1..])?;
    Ok(sum_of(f, &x, &skip, f.optional(bias)))
}

/// The sum of two terms, or of three in any order.
fn sum_of<'a>(f: Formula<'a>, a: &Term<'a>, b: &Term<'a>, c: Option<Term<'a>>) -> Term<'a> {
    let Some(c) = c else { return a + b };
    let size = || a.unary("Abs") + b.unary("Abs") + c.unary("Abs");
    reordered(f, a + b + &c, 2.0 * f.working(a.dtype()).unit(), size)
}

/// The result, the mean and the inverse deviation, over the last axis.
fn normalized<'a>(
    f: Formula<'a>,
    x: &Term<'a>,
    gamma: &Term<'a>,
    beta: Option<&Term<'a>>,
) -> Result<[Term<'a>; 3]> {
    Ok(f.step("LayerNormalization", &[Some(x), Some(gamma), beta], &f.passed(&["epsilon"])?))
}

fn skip(f: Formula) -> Result<Vec<Term>> {
    let sum = skip_sum(f, 4)?;
    let [y, mean, inverse] = normalized(f, &sum, &f.operand(2)?, f.optional(3).as_ref())?;
    Ok(vec![y, mean, inverse, sum])
}

fn skip_simplified(f: Formula) -> Result<Vec<Term>> {
    let sum = skip_sum(f, 3)?;
    let y = sum.apply("RMSNormalization", &[&f.operand(2)?], &f.passed(&["epsilon"])?);
    let inverse = inverse_rms(f, &sum.cast(DType::F32), f.list([-1]))?;
    // No mean is taken off, and the CPU kernel saves zero for it.
    let mean = match f.wants(1) && f.reads("the mean is saved though it is not used") {
        true => sum.cast(DType::F32).binary("ReduceMean", f.list([-1])),
        false => inverse.unary("Shape").unary("ConstantOfShape"),
    };
    Ok(vec![y, mean, inverse, sum])
}

fn embed(f: Formula) -> Result<Vec<Term>> {
    let look_up = |table, ids: &_| Ok(f.operand(table)?.gather(0, ids));
    embedded(f, f.optional(8), &look_up, [f.operand(5)?, f.operand(6)?])
}

fn quantized_embed(f: Formula) -> Result<Vec<Term>> {
    let has_segments = f.optional_input(4).is_some();
    let is_whole = [10, 15].iter().all(|&at| f.optional_input(at).is_some() == has_segments);
    require!(is_whole, "segment_embedding, its scale and its zero point must be given together");
    // The scales follow the five quantised inputs and the mask, and the zero points follow those.
    let real = |codes, position: usize| dequantized(f, codes, position + 6, position + 11);
    let look_up = |table, ids: &_| real(f.operand(table)?.gather(0, ids), table);
    embedded(f, None, &look_up, [real(f.operand(5)?, 5)?, real(f.operand(6)?, 6)?])
}

/// `look_up` gives rows of the table at an input's position.
fn embedded<'a>(
    f: Formula<'a>,
    positions: Option<Term<'a>>,
    look_up: &dyn Fn(usize, &Term<'a>) -> Result<Term<'a>>,
    [gamma, beta]: [Term<'a>; 2],
) -> Result<Vec<Term<'a>>> {
    let rows = |table, ids: &Term<'a>| {
        require!(ids.value()?.iter().all(|id| id.integer() >= 0), "an id is negative");
        look_up(table, ids)
    };
    let words = f.operand(0)?;
    let [batch, length] = words.dims()?;
    let [_, hidden] = f.input(2)?.dims()?;
    for table in [3, 4].into_iter().filter_map(|position| f.optional_input(position)) {
        require!(table.dims::<2>()?[1] == hidden, "each table must have {hidden} columns");
    }
    shaped(f, &[1], &[batch, length])?;
    shaped(f, &[5, 6], &[hidden])?;
    if let Some(ids) = &positions {
        require!(ids.dims::<2>()?[1] == length, "each of {length} words must have a position");
    }
    let segments = match (f.optional(1), f.optional_input(4)) {
        (Some(ids), Some(_)) => Some(rows(4, &ids)?),
        (None, None) => None,
        _ => return Err(invalid!("segment_ids and segment_embedding must be given together")),
    };
    let positions = positions.unwrap_or_else(|| words.size(1).count());
    let sum = sum_of(f, &rows(2, &words)?, &rows(3, &positions)?, segments);
    require!(sum.dims::<3>()?[..2] == [batch, length], "the ids must have the same shape");
    let [y, ..] = normalized(f, &sum, &gamma, Some(&beta))?;
    Ok(vec![y, mask_index(f, &words)?, sum])
}

/// How many words each row has, or zero without a mask.
fn mask_index<'a>(f: Formula<'a>, words: &Term<'a>) -> Result<Term<'a>> {
    let count = |mask: Term<'a>| mask.apply("ReduceSum", &[&f.list([1])], &[int("keepdims", 0)]);
    let Some(mask) = f.optional(7) else { return Ok(count(words * 0.0)) };
    require!(mask.shape()? == words.shape()?, "the mask must have the shape of the ids");
    // The schema gives both the count and the place of the first zero, which a gap sets apart.
    let leading = mask.value()?.reduce(DType::I64, &[1], |row| {
        Num::int(row.iter().take_while(|word| word.is_true()).count())
    })?;
    let words = count(mask.binary("Equal", 1.0).cast(DType::I32));
    let agree = words.binary("Equal", f.constant(leading.reshape(words.shape()?)).cast(DType::I32));
    Ok(words.open_where(&agree.unary("Not")))
}
