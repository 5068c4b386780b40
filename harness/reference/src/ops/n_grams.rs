//! Counts of runs of words or numbers.

use foldhash::HashMap;
use opgauge_onnx::{DType, strings};

use super::{Operator, op};
use crate::call::Call;
use crate::error::{Result, covers, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[op("TfIdfVectorizer", vectorize)];

/// Each n-gram of the pool, with its number there.
fn pool(call: &Call) -> Result<HashMap<Vec<i128>, usize>> {
    let tokens: Vec<i128> = match call.raw_attribute("pool_strings") {
        Some(pool) => pool.strings.iter().map(|text| strings::handle(text).into()).collect(),
        None => call.attribute::<Vec<i64>>("pool_int64s")?.into_iter().map(i128::from).collect(),
    };
    let starts: Vec<usize> = call.attribute("ngram_counts")?;
    let ends = starts.iter().copied().skip(1).chain([tokens.len()]);
    let mut grams = Vec::new();
    for ((&start, end), length) in starts.iter().zip(ends).zip(1..) {
        let section = tokens.get(start..end).filter(|section| section.len() % length == 0);
        let section = section.ok_or_else(|| invalid!("ngram_counts do not divide the pool"))?;
        grams.extend(section.chunks(length).map(<[_]>::to_vec));
    }
    Ok(grams.into_iter().zip(0..).collect())
}

fn vectorize(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    require!(matches!(x.rank(), 1 | 2), "shape {:?} must have rank 1 or 2", x.shape());
    covers!(x.iter().all(|it| !it.is_open()), "it counts a value that the spec leaves open");
    let (pool, columns) = (pool(call)?, call.attribute::<Vec<usize>>("ngram_indexes")?);
    require!(pool.values().all(|&gram| gram < columns.len()), "ngram_indexes is too short");
    let weights: Vec<f64> = call.optional_attribute("weights")?.unwrap_or(vec![1.0; columns.len()]);
    require!(weights.len() == columns.len(), "there must be a weight for each of ngram_indexes");
    let longest = pool.keys().map(Vec::len).max().unwrap_or(0);
    let lengths = call.attribute::<usize>("min_gram_length")?.max(1)
        ..=call.attribute::<usize>("max_gram_length")?.min(longest);
    let skips: usize = call.attribute("max_skip_count")?;
    let mode: String = call.attribute("mode")?;
    require!(["TF", "IDF", "TFIDF"].contains(&&*mode), "mode cannot be `{mode}`");

    let (rows, count) = x.shape().split_at(x.rank() - 1);
    let (count, width) = (count[0], columns.iter().max().map_or(0, |last| last + 1));
    let shape = [rows, &[width]].concat();
    let mut found = vec![0usize; shape::checked_count(&shape)?];
    for (row, found) in found.chunks_mut(width.max(1)).enumerate() {
        for length in lengths.clone() {
            // A single token is the same whatever is skipped, and counts once.
            for step in 1..=1 + if length == 1 { 0 } else { skips.min(count) } {
                for start in 0..count.saturating_sub((length - 1) * step) {
                    let token = |i| x.get(row * count + start + i * step).integer();
                    if let Some(&gram) = pool.get(&(0..length).map(token).collect::<Vec<_>>()) {
                        found[columns[gram]] += 1;
                    }
                }
            }
        }
    }

    let mut by_column = vec![1.0; width];
    columns.iter().zip(&weights).for_each(|(&column, &weight)| by_column[column] = weight);
    // The weights are said to follow the pool, but also to scale the output element by element.
    if mode != "TF"
        && width == weights.len()
        && by_column != weights
        && call.reads("the weights are in the order of the output")
    {
        by_column = weights;
    }
    let weighted = found.iter().zip(by_column.iter().cycle()).map(|(&times, &weight)| {
        let (times, weight) = match &*mode {
            "TF" => (times, 1.0),
            "IDF" => (times.min(1), weight),
            _ => (times, weight),
        };
        // A backend may add the weight once for each occurrence.
        call.math.sum(
            std::iter::repeat_n(call.number(DType::F32, weight), times)
                .chain([call.number(DType::F32, 0)]),
        )
    });
    Value::new(DType::F32, &shape, weighted.collect())
}
