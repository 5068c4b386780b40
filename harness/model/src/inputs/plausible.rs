//! Makes up an input from its name, its type and what the graph does with it.

use opgauge_onnx::proto::{GraphProto, ValueInfoProto};
use opgauge_onnx::{DType, Scalar, Tensor, element_count};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use super::Sizes;

/// A slip in `--shape` must not fill the memory.
const MAX_ELEMENTS: usize = 1 << 28;
/// Operators that hand on their first input's values.
const CARRIERS: [&str; 8] =
    ["Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"];

/// The data, and what it is in words.
pub(super) fn input(
    graph: &GraphProto,
    input: &ValueInfoProto,
    sizes: &Sizes,
) -> Result<(Tensor, String), String> {
    let dtype = input.dtype().map_err(|e| e.to_string())?.ok_or("the model gives it no type")?;
    if dtype == DType::String {
        return Err("strings cannot be made up".into());
    }
    let shape = sizes.shape(input).ok_or("the model gives it no shape")?;
    let count = checked_count(&shape)?;
    let name = input.name.to_lowercase();
    let named = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let last = shape.last().copied().unwrap_or(1);
    let mut random = SplitMix64::seed_from_u64(xxh3_64(input.name.as_bytes()));
    let fill = |value: &mut dyn FnMut(usize) -> u64, how: String| {
        let values = (0..count).map(value).map(Scalar::from);
        Ok((Tensor::from_values(dtype, shape.clone(), values).map_err(|e| e.to_string())?, how))
    };
    if named(&["mask"]) || dtype == DType::Bool {
        fill(&mut |_| 1, "all ones".into())
    } else if dtype.is_float() {
        Ok((noise(&input.name, dtype, &shape)?, "random, from -1 to 1".into()))
    } else if named(&["position"]) {
        fill(&mut |at| (at % last) as u64, "counting from 0".into())
    } else if named(&["type_id", "segment"]) {
        fill(&mut |_| 0, "all zeros".into())
    } else if let Some(rows) = rows_indexed(graph, &input.name) {
        let largest = dtype.integer_range().map_or(1, |range| *range.end() as u64);
        let rows = rows.min(largest);
        fill(&mut |_| random.next_u64() % rows, format!("random ids below {rows}"))
    } else if dtype.bits() <= 8 {
        fill(&mut |_| random.next_u64(), "random".into())
    } else {
        fill(&mut |_| 1, "all ones".into())
    }
}

/// Values from −1 to 1 that depend on `name` alone; zeros for types that are not real.
pub(crate) fn noise(name: &str, dtype: DType, shape: &[usize]) -> Result<Tensor, String> {
    let mut random = SplitMix64::seed_from_u64(xxh3_64(name.as_bytes()));
    let scale = if dtype.is_float() { 1.0 / i64::MAX as f64 } else { 0.0 };
    let values = (0..checked_count(shape)?).map(|_| random.next_u64() as i64 as f64 * scale);
    Tensor::from_values(dtype, shape.to_vec(), values).map_err(|error| error.to_string())
}

fn checked_count(shape: &[usize]) -> Result<usize, String> {
    let count = element_count(shape).ok().filter(|&count| count <= MAX_ELEMENTS);
    count.ok_or_else(|| format!("{shape:?} is over the limit of {MAX_ELEMENTS} elements"))
}

/// The length of the shortest stored table that the input indexes.
fn rows_indexed(graph: &GraphProto, input: &str) -> Option<u64> {
    let (mut ids, mut rows) = (vec![input], Vec::new());
    for node in &graph.node {
        let reads =
            |position: usize| node.input.get(position).is_some_and(|it| ids.contains(&&**it));
        if node.op_type.starts_with("Gather") && reads(1) {
            let axis = node.find_attribute("axis").map_or(0, |axis| axis.i());
            let dims = stored_dims(graph, &node.input[0]).unwrap_or_default();
            rows.extend(dims.get(axis.rem_euclid(dims.len().max(1) as i64) as usize));
        } else if node.op_type.ends_with("EmbedLayerNormalization") && reads(0) {
            let words = node.input.get(2).and_then(|table| stored_dims(graph, table));
            rows.extend(words.and_then(<[i64]>::first));
        } else if CARRIERS.contains(&node.op_type.as_str()) && reads(0) {
            ids.extend(node.output.iter().map(String::as_str));
        }
    }
    rows.into_iter().filter(|&rows: &i64| rows > 0).min().map(|rows| rows as u64)
}

/// The dimensions of a weight, which may be cast or dequantised on its way.
fn stored_dims<'a>(graph: &'a GraphProto, mut name: &'a str) -> Option<&'a [i64]> {
    for node in graph.node.iter().rev() {
        if node.output.first().is_none_or(|output| output != name) {
            continue;
        }
        match node.op_type.as_str() {
            "Constant" => return Some(&node.find_attribute("value")?.t.as_ref()?.dims),
            "Cast" | "DequantizeLinear" | "Identity" => name = node.input.first()?,
            _ => return None,
        }
    }
    Some(&graph.initializer.iter().find(|tensor| tensor.name == name)?.dims)
}
