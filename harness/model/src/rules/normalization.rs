//! Rules for the normalisations that the reference has no formula for.

use opgauge_onnx::DType;

use super::{Rule, Site, Term, rule};

pub(super) const RULES: &[Rule] = &[
    rule(&["BatchNormalization"], "Sub, Mul and Add", batch),
    rule(&["GroupNormalization"], "ReduceMean, Sqrt and Div, between two Reshapes", group),
    rule(&["InstanceNormalization"], "ReduceMean, Sqrt and Div", instance),
];

fn wide(x: Term) -> Term {
    x.cast(if x.dtype == DType::F64 { DType::F64 } else { DType::F32 })
}

/// An input with a value for each channel, shaped to broadcast along the second of `rank` axes.
fn by_channel<'s>(site: &'s Site, position: usize, like: Term, rank: i64) -> Option<Term<'s>> {
    let values = site.input(position).filter(|_| site.rank(position) == Some(1) && rank >= 2)?;
    Some(values.cast(like.dtype).reshape((1..rank).map(|axis| if axis == 1 { -1 } else { 1 })))
}

/// The variance is folded with the scale, so it need not fit the backend's type.
fn batch(site: &Site) -> Option<()> {
    let is_inference = site.integer("training_mode") != Some(1) && site.step.node.output.len() == 1;
    let (given, rank) = (site.input(0).filter(|_| is_inference)?, site.rank(0)?);
    let x = wide(given);
    let [scale, bias, mean, variance] =
        [1, 2, 3, 4].map(|position| by_channel(site, position, x, rank));
    let gain = scale? / (variance? + site.real("epsilon")?).apply("Sqrt", &[]);
    ((x - mean?) * gain + bias?).cast(given.dtype).give(0)
}

fn standardised<'s>(site: &Site, x: Term<'s>, axes: &[i64]) -> Option<Term<'s>> {
    let centred = x - x.along("ReduceMean", axes);
    let variance = (centred * centred).along("ReduceMean", axes);
    Some(centred / (variance + site.real("epsilon")?).apply("Sqrt", &[]))
}

fn instance(site: &Site) -> Option<()> {
    let (given, rank) = (site.input(0)?, site.rank(0).filter(|&rank| rank > 2)?);
    let x = standardised(site, wide(given), &Vec::from_iter(2..rank))?;
    (x * by_channel(site, 1, x, rank)? + by_channel(site, 2, x, rank)?).cast(given.dtype).give(0)
}

fn group(site: &Site) -> Option<()> {
    let given =
        site.input(0).filter(|_| site.step.operands.iter().all(|it| !it.tensor.is_empty()))?;
    let x = standardised(site, wide(given).reshape([0, site.integer("num_groups")?, -1]), &[2])?;
    let scaled = |x: Term<'_>, rank| {
        Some(
            site.term(x.name(), x.dtype) * by_channel(site, 1, x, rank)?
                + by_channel(site, 2, x, rank)?,
        )
    };
    // The first version has a scale for each group, and the second one for each channel.
    match site.signature.since {
        ..21 => scaled(x, 3)?.apply("Reshape", &[given.shape()]),
        _ => scaled(x.apply("Reshape", &[given.shape()]), site.rank(0)?)?,
    }
    .cast(given.dtype)
    .give(0)
}
