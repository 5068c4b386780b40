//! Makes up an input from its name, its type and what the graph does with it.

use opgauge_onnx::proto::{GraphProto, ValueInfoProto};
use opgauge_onnx::{DType, Scalar, Tensor, element_count};
use opgauge_runners::Inputs;

use super::Sizes;
use crate::deviation::mapped;
use crate::random::Prng;

/// A slip in `--shape` must not fill the memory.
const MAX_ELEMENTS: usize = 1 << 28;
/// Operators that hand on their first input's values.
const CARRIERS: [&str; 8] =
    ["Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"];

/// An input with no more elements than this holds settings, and not data.
const MOST_SETTINGS: usize = 4;

/// The data for one of the samples, and what it is in words.
pub(super) fn input(
    graph: &GraphProto,
    input: &ValueInfoProto,
    sizes: &Sizes,
    sample: usize,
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
    let mut random = Prng::new(&input.name, sample as u64);
    let fill = |value: &mut dyn FnMut(usize) -> u64, how: String| {
        let values = (0..count).map(value).map(Scalar::from);
        Ok((Tensor::from_values(dtype, shape.clone(), values).map_err(|e| e.to_string())?, how))
    };
    if named(&["mask"]) && sample == 1 && shape.len() > 1 {
        fill(&mut |at| u64::from(at % last < last - last / 4), "ones, and then padding".into())
    } else if named(&["mask"]) || dtype == DType::Bool {
        fill(&mut |_| 1, "all ones".into())
    } else if dtype.is_float() {
        let zeros = Tensor::from_bits(dtype, shape.clone(), (0..count).map(|_| 0));
        let zeros = zeros.map_err(|error| error.to_string())?;
        Ok(match shape[..] {
            _ if count <= MOST_SETTINGS && named(&["scale", "speed", "temperature"]) => (
                mapped(&zeros, |_, _| 0.75 + random.signed() / 4.0),
                "random, from 0.5 to 1".into(),
            ),
            [_, 1 | 3, height @ (32..), width @ (32..)] if sample == 1 => {
                (mapped(&zeros, |at, _| ink(at / width % height, at % width)), "a pattern".into())
            }
            _ => (mapped(&zeros, |_, _| random.signed()), "random, from -1 to 1".into()),
        })
    } else if name == "sr" || named(&["sample_rate", "sampling_rate"]) {
        fill(&mut |_| 16_000, "16000".into())
    } else if let Some(length) = sequence_length(graph, sizes).filter(|_| named(&["length"])) {
        fill(&mut |_| length, format!("the whole length, {length}"))
    } else if named(&["position"]) {
        fill(&mut |at| (at % last) as u64, "counting from 0".into())
    } else if named(&["type_id", "segment"]) {
        fill(&mut |_| 0, "all zeros".into())
    } else if let Some(rows) = rows_indexed(graph, &input.name) {
        let largest = dtype.integer_range().map_or(1, |range| *range.end() as u64);
        let rows = rows.min(largest);
        fill(&mut |_| random.bits() % rows, format!("random ids below {rows}"))
    } else if dtype.bits() <= 8 {
        fill(&mut |_| random.bits(), "random".into())
    } else {
        fill(&mut |_| 1, "all ones".into())
    }
}

/// Lines of dark strokes on a light ground. A detector finds nothing in noise, and its output then
/// says little.
fn ink(row: usize, column: usize) -> f64 {
    let is_in_letter = (10..22).contains(&(row % 32)) && column % 10 < 7 && column >= 10;
    let (stroke, letter) =
        ((row % 32 / 2 * 5 + column % 10 / 2) as u64, column / 10 + row / 32 * 99);
    let is_edge = matches!(column % 10, 0 | 1 | 6) || matches!(row % 32, 10 | 11 | 16 | 20 | 21);
    let is_dark =
        is_in_letter && is_edge && Prng::new("", (letter as u64) << 8 | stroke).bits() & 3 != 0;
    if is_dark { -1.0 } else { 1.0 }
}

/// The second dimension of the model's first input.
fn sequence_length(graph: &GraphProto, sizes: &Sizes) -> Option<u64> {
    Some(*sizes.shape(graph.fed_inputs().first()?)?.get(1)? as u64)
}

/// Other inputs of the same kind and sizes: reals and ids are drawn anew from among each one's own.
pub(crate) fn fresh(graph: &GraphProto, inputs: &Inputs) -> Inputs {
    let redrawn = |(name, tensor): &(String, Tensor)| {
        let is_data = tensor.dtype().is_float() || rows_indexed(graph, name).is_some();
        let is_structure = ["mask", "position"].iter().any(|it| name.to_lowercase().contains(it));
        if !is_data || is_structure || tensor.len() <= MOST_SETTINGS {
            return (name.clone(), tensor.clone());
        }
        let mut prng = Prng::new(name, u64::MAX);
        let bits = (0..tensor.len()).map(|_| tensor.bits(prng.bits() as usize % tensor.len()));
        let redrawn = Tensor::from_bits(tensor.dtype(), tensor.shape().to_vec(), bits);
        (name.clone(), redrawn.expect("the shape is unchanged"))
    };
    inputs.iter().map(redrawn).collect()
}

/// Values from −1 to 1 that depend on `name` alone; zeros for types that are not real.
pub(crate) fn noise(name: &str, dtype: DType, shape: &[usize]) -> Result<Tensor, String> {
    let mut random = Prng::new(name, 0);
    let scale = f64::from(dtype.is_float());
    let values = (0..checked_count(shape)?).map(|_| random.signed() * scale);
    Tensor::from_values(dtype, shape.to_vec(), values).map_err(|error| error.to_string())
}

fn checked_count(shape: &[usize]) -> Result<usize, String> {
    let count = element_count(shape).ok().filter(|&count| count <= MAX_ELEMENTS);
    count.ok_or_else(|| format!("{shape:?} is over the limit of {MAX_ELEMENTS} elements"))
}

/// How many channels the first convolution of the input has weights for.
pub(super) fn channels_convolved(graph: &GraphProto, input: &str) -> Option<usize> {
    let mut images = vec![input];
    for node in &graph.node {
        if node.input.first().is_none_or(|first| !images.contains(&first.as_str())) {
            continue;
        }
        match node.op_type.as_str() {
            "Conv" => {
                let groups = node.find_attribute("group").map_or(1, |it| it.i());
                let each = stored_dims(graph, node.input.get(1)?)?.get(1)?;
                return each.checked_mul(groups)?.try_into().ok();
            }
            "Add" | "Cast" | "DequantizeLinear" | "Div" | "Identity" | "Mul" | "Pad"
            | "QuantizeLinear" | "Sub" => images.extend(node.output.iter().map(String::as_str)),
            _ => {}
        }
    }
    None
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

#[test]
fn an_input_is_made_up_to_the_limit_and_no_further() {
    assert_eq!(checked_count(&[1 << 28]), Ok(1 << 28));
    assert!(checked_count(&[(1 << 28) + 1]).unwrap_err().contains("over the limit"));
}
