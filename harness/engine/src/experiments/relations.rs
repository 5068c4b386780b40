//! Ways in which an answer may follow from the true one, element by element.
//!
//! Ids are made from the words of a cause, so those must stay as they are.

use opgauge_onnx::{DType, FloatFormat, Scalar, Tensor, power_of_two};
use opgauge_results::real::Real;
use opgauge_results::{Lead, LeadKind, Status, TraitKind};

use super::misses::{Misses, Point, distance, has_distinct};
use super::positions;
use super::sample::Sample;

pub(super) const AT_11_BITS: &str = "values are narrowed to 11 bits, as in f16";
pub(super) const F64_AS_F32: &str = "f64 is narrowed to f32";
pub(super) const AT_32_BITS: &str = "64-bit integers are narrowed to 32 bits";
pub(super) const THROUGH_F32: &str = "integers pass through f32";
pub(super) const THROUGH_F64: &str = "integers pass through f64";
pub(super) const NAN_AS_ZERO: &str = "NaN is replaced by 0";
pub(super) const SATURATED: &str = "infinity is replaced by the largest finite value";
pub(super) const FLUSHED: &str = "subnormal values are flushed to 0";

/// A claim on every element, those that pass included.
pub(super) struct Relation<'a> {
    pub lead: Lead,
    pub holds: Box<dyn Fn(&Point) -> bool + 'a>,
    /// How many different true values it must account for to be more than chance.
    least: usize,
    /// The answers must be as many, since one constant is near enough to a few that are alike.
    is_graded: bool,
}

fn relation<'a>(
    kind: LeadKind,
    cause: &str,
    evidence: &str,
    least: usize,
    holds: impl Fn(&Point) -> bool + 'a,
) -> Relation<'a> {
    Relation {
        lead: Lead::new(kind, cause, evidence),
        holds: Box::new(holds),
        least,
        is_graded: false,
    }
}

/// The relations that hold for the whole answer, or for all but its tail.
pub(super) fn leads(sample: &Sample, misses: &Misses) -> Vec<Lead> {
    if misses.is_misshapen {
        return reshaped(misses).into_iter().collect();
    }
    let fitted = fitted(misses).into_iter().chain(rearranged(sample, misses));
    let mut leads = Vec::new();
    for Relation { lead, holds, least, is_graded } in fixed(sample).into_iter().chain(fitted) {
        // Most relations fail at once.
        if misses.missed().take(8).all(|point| !holds(point)) {
            continue;
        }
        let left = misses.points.iter().map(|it| Point { missed: !holds(it), ..*it });
        let left = Misses { points: left.collect(), ..*misses };
        let tail = positions::tail(&left);
        let explained = || misses.missed().filter(|point| holds(point));
        let strays = left.missed().count();
        if strays == 0 || (tail.is_some() && explained().count() > strays) {
            let weak = !has_distinct(explained().map(|point| point.want), least)
                || (is_graded && !has_distinct(explained().map(|point| point.got), least));
            let besides = tail.map(|tail| format!(" Besides that, {}.", tail.cause));
            leads.push(Lead {
                weak,
                partial: besides.is_some(),
                evidence: lead.evidence + &besides.unwrap_or_default(),
                ..lead
            });
        }
    }
    leads
}

/// `x` with so many significant bits, at any exponent.
pub(super) fn to_bits(x: f64, bits: u32) -> f64 {
    let step = FloatFormat::F64.ulp(x) * power_of_two(53 - bits as i32);
    if x.is_finite() { (x / step).round_ties_even() * step } else { x }
}

/// Whether the answer is a neighbour of the true value among those with so many bits.
fn is_rounded(point: &Point, bits: u32) -> bool {
    let (want, got) = (point.want.to_f64(), point.got.to_f64());
    let format = match bits {
        11 => &FloatFormat::F16,
        _ => &FloatFormat::F32,
    };
    let reach = point.bound + FloatFormat::F64.ulp(want) * power_of_two(53 - bits as i32);
    let error = distance(point.want, point.got);
    match point.dtype.float_format().filter(|own| own.precision() > bits) {
        Some(_) if distance(format.round(want).into(), point.got) == 0.0 && bits != 8 => true,
        Some(_) if got.is_finite() => {
            to_bits(got, bits) == got && (!point.missed || error <= reach)
        }
        _ => !point.missed,
    }
}

/// The relations that can be stated before the answer is seen.
pub(super) fn fixed(sample: &Sample) -> Vec<Relation<'static>> {
    let predicting = |cause, how: &str, habit, predict: fn(&Point) -> Option<Scalar>| {
        let evidence = format!("The answer is the true one with {how}.");
        let holds = move |it: &Point| predict(it).map_or(!it.missed, |value| it.is(value));
        let mut relation = relation(LeadKind::Explanation, cause, &evidence, 1, holds);
        relation.lead.habit = habit;
        relation
    };
    let narrows = Some(TraitKind::NarrowsI64);
    let mut all = vec![
        predicting(NAN_AS_ZERO, "0 for each NaN", None, |it| {
            it.want.to_f64().is_nan().then_some(Scalar::Int(0))
        }),
        predicting(SATURATED, "the largest finite value for each infinity", None, |it| {
            let (format, want) = (it.dtype.float_format()?, it.want.to_f64());
            format.round(want).is_infinite().then(|| format.max().copysign(want).into())
        }),
        predicting(FLUSHED, "0 for each subnormal", Some(TraitKind::FlushesSubnormals), |it| {
            it.dtype.float_format()?.is_subnormal(it.want.to_f64()).then_some(Scalar::Int(0))
        }),
        predicting(AT_32_BITS, "each integer cut to 32 bits", narrows, |it| {
            is_wide(it).then(|| (it.want.to_i128() as i32).into())
        }),
        predicting(AT_32_BITS, "each integer clamped to 32 bits", narrows, |it| {
            is_wide(it).then(|| it.want.to_i128().clamp(i32::MIN.into(), i32::MAX.into()).into())
        }),
        predicting(THROUGH_F64, "each integer rounded to f64", None, |it| {
            through(it, &FloatFormat::F64)
        }),
        predicting(THROUGH_F32, "each integer rounded to f32", None, |it| {
            through(it, &FloatFormat::F32)
        }),
    ];
    for (bits, cause, habit) in [
        (8, "values are narrowed to 8 bits, as in bf16", None),
        (11, AT_11_BITS, Some(TraitKind::F32At11Bits)),
        (24, F64_AS_F32, Some(TraitKind::NarrowsF64)),
    ] {
        let evidence = format!("The answer is the true one, rounded to {bits} significant bits.");
        let mut rounded =
            relation(LeadKind::Explanation, cause, &evidence, 2, move |it| is_rounded(it, bits));
        rounded.lead.habit = habit;
        all.push(rounded);
    }
    all.extend(rounding_rules(sample));
    all
}

fn is_wide(point: &Point) -> bool {
    point.dtype.is_integer() && point.dtype.bits() == 64
}

/// A value that rounds past the type's range comes back as either end, by the machine.
fn through(point: &Point, format: &FloatFormat) -> Option<Scalar> {
    let range = point.dtype.integer_range().filter(|_| point.dtype.is_integer())?;
    let rounded = format.round_integer(point.want.to_i128()) as i128;
    let is_an_end = [range.start(), range.end()].contains(&&point.got.to_i128());
    Some(if !range.contains(&rounded) && is_an_end { point.got } else { rounded.into() })
}

/// For a lone node that rounds a quotient to a whole number: each other way to round it.
fn rounding_rules(sample: &Sample) -> Vec<Relation<'static>> {
    type Rule = fn(f64) -> f64;
    let rules: [(&str, Rule); 6] = [
        ("ties are rounded away from zero", f64::round),
        ("ties are rounded up", |x| if x - x.floor() == 0.5 { x.ceil() } else { x.round() }),
        ("ties are rounded towards zero", |x| {
            if x.fract().abs() == 0.5 { x.trunc() } else { x.round() }
        }),
        ("fractions are cut off, not rounded", f64::trunc),
        ("fractions are rounded down", f64::floor),
        ("fractions are rounded to the nearest, not cut off", f64::round_ties_even),
    ];
    let [node] = sample.nodes() else { return Vec::new() };
    let operand = |at: usize| sample.operand(node.input.get(at)?);
    let Some(first) = operand(0) else { return Vec::new() };
    let (usual, divisor): (Rule, _) = match &*node.op_type {
        "Round" => (f64::round_ties_even, None),
        "QuantizeLinear" => (f64::round_ties_even, operand(1)),
        "Cast" | "CastLike" if first.dtype().is_float() => (f64::trunc, None),
        "Div" if first.dtype().is_integer() => (f64::trunc, operand(1)),
        _ => return Vec::new(),
    };
    let is_round = node.op_type == "Round";
    let axis = node.find_attribute("axis").map_or(1, |it| it.i());
    let rank = first.shape().len() as i64;
    let stride: usize = match divisor.as_ref().map(Tensor::shape) {
        Some([_]) if node.op_type != "Div" && rank > 0 => {
            first.shape()[axis.rem_euclid(rank) as usize + 1..].iter().product()
        }
        _ => 1,
    };
    let relation = |(cause, rule): (&str, Rule)| {
        let (first, divisor) = (first.clone(), divisor.clone().filter(|it| !it.is_empty()));
        let holds = move |it: &Point| {
            if it.offset >= first.len() || !(is_round || it.dtype.is_integer()) {
                return !it.missed;
            }
            let by =
                divisor.as_ref().map_or(1.0, |by| by.get(it.offset / stride % by.len()).to_f64());
            let quotient = first.get(it.offset).to_f64() / by;
            let step = rule(quotient) - usual(quotient);
            let moved = it.want.to_f64() + step;
            let saturates = it
                .dtype
                .integer_range()
                .is_some_and(|range| [range.start(), range.end()].contains(&&it.want.to_i128()));
            (!it.missed && (step == 0.0 || step.is_nan() || saturates || it.bound > 0.0))
                || (step != 0.0 && it.got.to_f64() == moved)
        };
        let evidence = format!("The answer is the reference's if {cause}.");
        relation(LeadKind::Explanation, cause, &evidence, 2, holds)
    };
    rules.into_iter().map(relation).collect()
}

/// The relations whose constant is taken from the answer.
fn fitted(misses: &Misses) -> Vec<Relation<'static>> {
    let pattern = LeadKind::Pattern;
    let is_finite = |it: &&Point| distance(it.want, it.got).is_finite();
    let finite = || misses.missed().filter(is_finite);
    let mut all = vec![
        relation(
            pattern,
            "a number in place of NaN",
            "Only the elements that should be NaN miss.",
            1,
            |it| !it.missed || it.want.to_f64().is_nan(),
        ),
        relation(
            pattern,
            "results lose their sign",
            "The answer is the true one's absolute value.",
            3,
            |it| {
                it.is(match it.want {
                    Scalar::Int(n) => n.abs().into(),
                    Scalar::Float(x) => x.abs().into(),
                })
            },
        ),
        relation(
            pattern,
            "negative results become 0",
            "Every negative element is 0, and the rest are right.",
            3,
            |it| {
                if it.want.to_f64() < 0.0 { it.got.to_f64() == 0.0 } else { !it.missed }
            },
        ),
    ];
    // Zeros throughout are no sign of that.
    if misses.points.iter().all(|it| it.got.to_f64() == 0.0) {
        all.truncate(1);
    }

    let ratios = finite().filter(|it| it.want.to_f64() != 0.0).map(|it| {
        let want = it.want.to_f64();
        (it.got.to_f64() / want, (it.bound + it.ulp) / want.abs())
    });
    if let Some((factor, doubt)) =
        estimate(ratios).filter(|it| it.0 != 0.0 && (it.0 - 1.0).abs() > 2.0 * it.1)
    {
        let is_near = (factor - 1.0).abs() < 0.25;
        let cause = match is_near {
            true => format!(
                "results are too {} by a share of about {}",
                if factor > 1.0 { "large" } else { "small" },
                digits((factor - 1.0).abs(), 1)
            ),
            false => format!("results are {} times the true ones", digits(factor, 2)),
        };
        let evidence = format!("Each element is {} times its true value.", digits(factor, 6));
        let holds = move |it: &Point| {
            let want = it.want.to_f64();
            let bound = (it.bound + it.ulp) * factor.abs().max(1.0) + doubt * (want * factor).abs();
            Point { bound, ..*it }.is((want * factor).into())
        };
        all.push(Relation { is_graded: true, ..relation(pattern, &cause, &evidence, 3, holds) });
        // If the factor differs from case to case, this fits more of them.
        let mut any =
            relation(pattern, "results are a multiple of the true ones", &evidence, 3, holds);
        (any.lead.local, any.is_graded) = (true, true);
        all.extend((!is_near).then_some(any));
    }

    let gaps = finite().map(|it| {
        let rounding = it.dtype.float_format().map_or(0.0, |format| format.ulp(it.got.to_f64()));
        (it.got.to_f64() - it.want.to_f64(), it.bound + rounding)
    });
    if let Some((gap, doubt)) = estimate(gaps).filter(|it| it.0.abs() > 2.0 * it.1) {
        let cause = format!("results are off by about {}", digits(gap, 1));
        let evidence = format!("Each element is {} from its true value.", digits(gap, 6));
        let holds = move |it: &Point| {
            let moved = match it.want {
                Scalar::Int(n) => (n + gap.round() as i128).into(),
                Scalar::Float(x) => Scalar::Float(x + gap),
            };
            Point { bound: it.bound + doubt, ..*it }.is(moved)
        };
        all.push(Relation { is_graded: true, ..relation(pattern, &cause, &evidence, 3, holds) });
    }

    let edge = misses.missed().next().map(|it| it.got.to_f64().abs());
    if let Some(edge) = edge.filter(|edge| edge.is_finite() && *edge > 0.0) {
        let is_inside = |it: &Point| !it.missed && it.want.to_f64().abs() < edge;
        let cause = format!("results are clamped at {}", Real(edge));
        let evidence =
            format!("Only the elements beyond ±{} miss, and they stop there.", digits(edge, 7));
        let sides: Vec<_> = [1.0, -1.0]
            .into_iter()
            .filter(|side| misses.missed().any(|it| it.got.to_f64() == side * edge))
            .collect();
        let least = if misses.points.iter().any(is_inside) { 3 } else { usize::MAX };
        all.push(relation(pattern, &cause, &evidence, least.min(1 << 10), move |it| {
            match sides.iter().find(|&side| side * it.want.to_f64() > edge + it.bound.min(edge)) {
                Some(side) => it.got.to_f64() == side * edge,
                None => {
                    !it.missed || it.got.to_f64().abs() == edge && it.want.to_f64().abs() > edge
                }
            }
        }));
    }

    let bits = |it: &Point| (1..53).find(|&bits| to_bits(it.got.to_f64(), bits) == it.got.to_f64());
    let bits = finite().take(256).filter(|it| it.dtype.is_float()).filter_map(bits).max();
    if let Some(bits) = bits.filter(|bits| ![8, 11, 24].contains(bits) && *bits > 2) {
        let cause = format!("values are narrowed to {bits} bits");
        let evidence = format!("The answer is the true one, rounded to {bits} significant bits.");
        all.push(relation(pattern, &cause, &evidence, 12, move |it| is_rounded(it, bits)));
    }
    all
}

/// The mean of the surest of some measurements, each with its doubt, and the doubt of that.
fn estimate(measurements: impl Iterator<Item = (f64, f64)>) -> Option<(f64, f64)> {
    let mut all: Vec<_> = measurements.filter(|it| it.0.is_finite()).take(1 << 12).collect();
    // The last may be a tail that is wrong for another reason.
    all.truncate(all.len().saturating_sub(1).max(1));
    all.sort_by(|a, b| a.1.total_cmp(&b.1));
    all.truncate(all.len().div_ceil(4));
    let mean = all.iter().map(|it| it.0 / all.len() as f64).sum();
    Some((mean, all.last()?.1))
}

/// So many significant digits.
fn digits(value: f64, count: usize) -> String {
    let short: f64 = format!("{value:.*e}", count - 1).parse().unwrap_or(value);
    if (1e-4..1e6).contains(&short.abs()) { short.to_string() } else { format!("{short:e}") }
}

/// The true values in other places, or the input in place of the output.
fn rearranged<'a>(sample: &Sample, misses: &'a Misses) -> Vec<Relation<'a>> {
    type Order = fn(&[usize], usize) -> Option<usize>;
    fn count(shape: &[usize]) -> usize {
        shape.iter().product()
    }
    let orders: [(&str, Order); 6] = [
        ("in reverse order", |shape, at| Some(count(shape) - 1 - at)),
        ("with the last axis reversed", |shape, at| {
            shape.last().map(|width| at - at % width + width - 1 - at % width)
        }),
        ("moved along by one", |shape, at| Some((at + 1) % count(shape))),
        ("moved along by one", |shape, at| Some((at + count(shape) - 1) % count(shape))),
        ("with the last two axes transposed", |shape, at| {
            let [.., rows, columns] = *shape else { return None };
            let within = at % (rows * columns);
            Some(at - within + within % rows * columns + within / rows)
        }),
        ("with the channels last", |shape, at| {
            let (channels, pixels) = (*shape.get(1)?, count(&shape[2..]));
            let within = at % (channels * pixels);
            Some(at - within + within % channels * pixels + within / channels)
        }),
    ];
    let expected = &misses.check.expected()[misses.set];
    let moved = |(how, order): (&str, Order)| {
        let (cause, evidence) =
            (format!("the right values, {how}"), format!("The answer is the true one, {how}."));
        relation(LeadKind::Pattern, &cause, &evidence, 4, move |it| {
            let output = &expected[it.output];
            let source = order(&output.shape, it.offset).filter(|&at| at < output.len());
            source.map_or(!it.missed, |at| {
                let source = output.get(at);
                source.is_open() || Point { bound: source.bound, ..*it }.is(source.value)
            })
        })
    };
    let mut all: Vec<_> = orders.into_iter().map(moved).collect();
    let input = sample.nodes().first().and_then(|node| sample.operand(node.input.first()?));
    let input = input.filter(|it| expected.len() == 1 && it.len() == expected[0].len());
    all.extend(input.filter(|it| it.dtype() != DType::String).map(|input| {
        let (cause, evidence) =
            ("the input comes out unchanged", "The answer equals the first input.");
        let mut unchanged = relation(LeadKind::Pattern, cause, evidence, 3, move |it| {
            Point { bound: it.bound.min(it.ulp), ..*it }.is(input.get(it.offset))
        });
        // These start from a copy of their input, which is what nearly any fault in them leaves.
        let copies = |op: &str| op.starts_with("Cast") || op.contains("Scatter");
        unchanged.lead.local = sample.nodes().iter().any(|node| copies(&node.op_type));
        unchanged
    }));
    all
}

/// The right values in another shape or type.
fn reshaped(misses: &Misses) -> Option<Lead> {
    let expected = &misses.check.expected()[misses.set];
    let pairs = || expected.iter().zip(misses.got);
    let mended = pairs().map(|(want, got)| {
        let is_text = [want.dtype, got.dtype()].contains(&DType::String);
        (if is_text { got.clone() } else { got.convert(want.dtype) })
            .reshape(want.shape.clone())
            .ok()
    });
    let mended: Vec<_> = mended.collect::<Option<_>>()?;
    let (want, got) =
        pairs().find(|(want, got)| (&want.shape[..], want.dtype) != (got.shape(), got.dtype()))?;
    let long =
        |shape: &[usize]| -> Vec<_> { shape.iter().copied().filter(|&it| it != 1).collect() };
    let cause = match (want.shape.len(), got.shape().len()) {
        _ if want.shape == got.shape() => "the output has another type",
        (was, is) if long(&want.shape) == long(got.shape()) && is < was => {
            "axes of size 1 are lost"
        }
        (was, is) if long(&want.shape) == long(got.shape()) && is > was => {
            "axes of size 1 are added"
        }
        (_, 1) => "the output is flattened",
        _ => "the right values in another shape",
    };
    let weak = misses.check.verdict(misses.set, &mended) != Status::Pass;
    let values = if weak { "" } else { "The values are right. " };
    let evidence = format!(
        "{values}The output is {}{:?}, not {}{:?}.",
        got.dtype(),
        got.shape(),
        want.dtype,
        want.shape
    );
    Some(Lead { weak, ..Lead::new(LeadKind::Pattern, cause, evidence) })
}
