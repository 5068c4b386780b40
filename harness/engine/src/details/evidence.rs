//! What one result says about a backend's traits.

use std::collections::HashMap;

use opgauge_judge::{Grade, Measured, Quirk};
use opgauge_onnx::{DType, FloatFormat};
use opgauge_results::{Evidence, TraitKind, Weight};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Aligned, metrics};

/// Fewer telling elements than this could fit a narrower type by chance.
const FEWEST: usize = 6;
/// Equal inputs are looked for among this many elements at each end of an output.
const SEARCHED: usize = 1024;

type Test = fn(&Aligned) -> Option<Weight>;

pub(super) fn of(outputs: &[Aligned]) -> Vec<Evidence> {
    let tests: [(TraitKind, Test); 5] = [
        (TraitKind::FlushesSubnormals, flushes),
        (TraitKind::F32At11Bits, |output| narrows(output, DType::F32, &FloatFormat::F16)),
        (TraitKind::NarrowsF64, |output| narrows(output, DType::F64, &FloatFormat::F32)),
        (TraitKind::NarrowsI64, narrows_i64),
        (TraitKind::PositionDependent, depends_on_position),
    ];
    let weigh = |(kind, test): (TraitKind, Test)| {
        Some(Evidence { kind, weight: outputs.iter().filter_map(test).max()? })
    };
    tests.into_iter().filter_map(weigh).collect()
}

/// Weighs a trait that shows element by element, among the elements that could show it.
fn by_element(
    output: &Aligned,
    telling: impl Fn(&Measured) -> bool,
    shows: impl Fn(&Measured) -> bool,
) -> Option<Weight> {
    let telling: Vec<_> = output
        .elements
        .iter()
        .filter(|element| element.grade != Grade::Open && telling(element))
        .collect();
    if telling.is_empty() {
        return None;
    }
    if !telling.iter().all(|element| shows(element)) {
        return Some(Weight::Refutes);
    }
    let misses = output.elements.iter().filter(|element| element.is_miss()).count();
    let explained = telling.iter().filter(|element| element.is_miss()).count();
    Some(if misses > 0 && explained == misses { Weight::Explains } else { Weight::Shows })
}

fn flushes(output: &Aligned) -> Option<Weight> {
    let format = output.expected.working.float_format()?;
    // Under an absolute floor, zero may be a rough answer and no flush.
    let telling = |element: &Measured| {
        format.is_subnormal(element.expected)
            && element.bound <= 8.0 * format.min_normal()
            && format.is_subnormal(format.round(element.expected))
    };
    by_element(output, telling, |element| element.quirk == Some(Quirk::Flushed))
}

fn narrows_i64(output: &Aligned) -> Option<Weight> {
    let fits = |x: f64| (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&x);
    let weight =
        || by_element(output, |element| !fits(element.expected), |element| fits(element.got));
    (output.expected.dtype == DType::I64).then(weight)?
}

/// Whether `dtype` is computed with no more precision than `narrow` has.
fn narrows(output: &Aligned, dtype: DType, narrow: &FloatFormat) -> Option<Weight> {
    if output.expected.dtype != dtype {
        return None;
    }
    let needs_more = |element: &&Measured| {
        element.is_measurable()
            && (narrow.min_normal()..narrow.max()).contains(&element.expected.abs())
            && (narrow.round(element.expected) - element.expected).abs()
                > narrow.ulp(element.expected) / 64.0
    };
    let telling: Vec<_> = output.elements.iter().filter(needs_more).take(SEARCHED).collect();
    if telling.len() < FEWEST {
        return None;
    }
    let (bits, precision) = (metrics::effective_bits(output)?, f64::from(narrow.precision()));
    let missed = output.elements.iter().any(Measured::is_miss);
    // A sum of narrowed terms need not fit. An elementwise answer that does not is just a rough one.
    let about_as_precise = (precision - 3.0..=precision + 3.0).contains(&bits);
    let all_fit = telling.iter().all(|element| narrow.round(element.got) == element.got);
    if missed
        && ((about_as_precise && output.expected.compound) || (all_fit && bits >= precision - 3.0))
    {
        Some(Weight::Explains)
    } else if all_fit && telling.iter().any(|element| element.got != telling[0].got) {
        Some(Weight::Shows)
    } else {
        (!missed).then_some(Weight::Refutes)
    }
}

fn depends_on_position(output: &Aligned) -> Option<Weight> {
    if output.inputs.is_empty() || !output.expected.elementwise {
        return None;
    }
    let count = output.elements.len();
    let mut answers = HashMap::with_capacity(count.min(2 * SEARCHED));
    let mut weight = None;
    for offset in
        (0..count.min(SEARCHED)).chain(count.saturating_sub(SEARCHED).max(SEARCHED)..count)
    {
        let element = &output.elements[offset];
        if element.grade == Grade::Open || element.got.is_nan() {
            continue;
        }
        let inputs =
            output.inputs.iter().map(|input| input.bits(output.input_offset(input, offset)));
        let key = inputs.fold(0, |key, bits| xxh3_64_with_seed(&bits.to_le_bytes(), key));
        if let Some(earlier) = answers.insert(key, element) {
            weight = weight.max(Some(
                match (earlier.got == element.got, earlier.is_miss() == element.is_miss()) {
                    (true, _) => Weight::Refutes,
                    (false, true) => Weight::Shows,
                    (false, false) => Weight::Explains,
                },
            ));
        }
    }
    weight
}
