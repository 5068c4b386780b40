//! Picks the elements that a verdict names, and writes them out in decimal and bits.

use std::cmp::Ordering;

use opgauge_judge::{Grade, Measured};
use opgauge_onnx::{DType, Scalar, Tensor, strings};
use opgauge_results::{Element, MissSpan, Value};

use super::Aligned;

const MISSES_NAMED: usize = 5;

fn badness(a: &Measured, b: &Measured) -> Ordering {
    let by_share = || a.bound_used().total_cmp(&b.bound_used());
    a.grade.cmp(&b.grade).then_with(by_share).then_with(|| a.ulps().total_cmp(&b.ulps()))
}

/// The output that holds the worst element; the first, among equals.
pub(super) fn output<'a, 'b>(outputs: &'a [Aligned<'b>]) -> Option<&'a Aligned<'b>> {
    if let [only] = outputs {
        return Some(only);
    }
    let worst = |output: &'a Aligned<'b>| {
        Some((output, output.elements.iter().max_by(|a, b| badness(a, b))?))
    };
    outputs
        .iter()
        .rev()
        .filter_map(worst)
        .max_by(|a, b| badness(a.1, b.1))
        .map(|(output, _)| output)
}

/// The worst few misses or, if there are none, the element that came nearest to its bound.
pub(super) fn elements(output: &Aligned) -> Vec<Element> {
    let elements = &output.elements;
    let worse_first = |&a: &usize, &b: &usize| badness(&elements[b], &elements[a]).then(a.cmp(&b));
    let worst_few = |mut offsets: Vec<usize>, count: usize| {
        if offsets.len() > count {
            offsets.select_nth_unstable_by(count, worse_first);
            offsets.truncate(count);
        }
        offsets
    };
    let misses = (0..elements.len()).filter(|&offset| elements[offset].is_miss());
    let (finite, special): (Vec<_>, Vec<_>) =
        misses.partition(|&offset| elements[offset].error.is_finite());
    // Wrong NaNs and infinities come first, but must not crowd out the misses on ordinary values.
    let mut offsets = worst_few(special, MISSES_NAMED - finite.len().min(MISSES_NAMED.div_ceil(2)));
    offsets.extend(worst_few(finite, MISSES_NAMED - offsets.len()));
    offsets.sort_unstable_by(worse_first);
    if offsets.is_empty() {
        let inexact =
            |&offset: &usize| elements[offset].grade == Grade::Pass && elements[offset].error > 0.0;
        offsets.extend((0..elements.len()).filter(inexact).min_by(worse_first));
    }
    offsets.into_iter().map(|offset| describe(output, offset)).collect()
}

pub(super) fn miss_span(output: &Aligned) -> Option<MissSpan> {
    let first = output.elements.iter().position(Measured::is_miss)? as u64;
    let last = output.elements.iter().rposition(Measured::is_miss)? as u64;
    Some(MissSpan { first, last, len: output.elements.len() as u64 })
}

pub(crate) fn describe(output: &Aligned, offset: usize) -> Element {
    let index = opgauge_onnx::shape::unravel(output.got.shape(), offset);
    let (dtype, expected) = (output.got.dtype(), output.expected.get(offset).value);
    Element {
        output: output.expected.name.clone(),
        data_set: 0,
        index,
        inputs: output
            .inputs
            .iter()
            .map(|input| stored(input, output.input_offset(input, offset)))
            .collect(),
        expected: value(dtype, expected, expected.to_bits(dtype)),
        got: stored(output.got, offset),
        bound: output.elements[offset].bound.into(),
    }
}

fn stored(tensor: &Tensor, offset: usize) -> Value {
    value(tensor.dtype(), tensor.get(offset), tensor.bits(offset))
}

/// Nine digits tell any two values of f32 apart, and show where a true value lies between them.
fn value(dtype: DType, scalar: Scalar, bits: u64) -> Value {
    if dtype == DType::String {
        return Value { decimal: strings::quoted(bits), bits: String::new() };
    }
    let shown = match scalar {
        Scalar::Float(x) if dtype != DType::F64 => {
            Scalar::Float(format!("{x:.8e}").parse().unwrap_or(x))
        }
        other => other,
    };
    Value {
        decimal: shown.to_string(),
        bits: format!("0x{bits:0width$x}", width = 2 * dtype.size()),
    }
}
