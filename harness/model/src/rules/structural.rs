//! Rules for operators that work across a tensor's axes.

use opgauge_onnx::proto::AttributeValue;
use opgauge_onnx::{DType, Tensor};

use super::site::Term;
use super::{Rule, Site, rule};

const FLATTENING: &[&str] = &["Softmax", "LogSoftmax", "Hardmax"];
/// A replacement's constants must not swell the model.
const LARGEST_TABLE: usize = 1 << 22;

pub(super) const RULES: &[Rule] = &[
    rule(&["Trilu"], "Where, with a constant mask", trilu_by_stored_mask),
    rule(&["Trilu"], "Where, with a mask made by Range", trilu_by_computed_mask),
    rule(&["Trilu"], "Gather, from the matrix and a zero", trilu_by_gather),
    rule(&["Trilu"], "Mul, by a constant mask", trilu_by_product),
    rule(FLATTENING, "the same on a matrix, between two Reshapes", softmax_of_matrix),
    rule(&["Softmax"], "ReduceMax, Exp, ReduceSum and Div", softmax_spelt_out),
    rule(&["RotaryEmbedding"], "Slice, Mul and Concat", rotary_embedding),
    rule(&["Flatten"], "Reshape", flatten),
    rule(&["ConstantOfShape"], "Expand of a scalar", constant_of_shape),
];

/// Which elements of one matrix Trilu keeps.
fn kept(site: &Site) -> Option<Tensor> {
    let &[.., rows, columns] = site.fixed_shape(site.step.input(0)?)? else { return None };
    let k = match site.step.input(1) {
        Some(k) => site.rely_on(k.dependence).and(k.tensor.values().next())?.to_i128(),
        None => 0,
    };
    let upper = site.integer("upper")? != 0;
    let keeps = |at: usize| {
        let diagonal = (at % columns) as i128 - (at / columns) as i128;
        if upper { diagonal >= k } else { diagonal <= k }
    };
    let count = Some(rows * columns).filter(|&count| count <= LARGEST_TABLE)?;
    Tensor::from_values(DType::Bool, vec![rows, columns], (0..count).map(keeps)).ok()
}

fn trilu_by_stored_mask(site: &Site) -> Option<()> {
    let x = site.input(0)?;
    site.constant(&kept(site)?).choose(x, x.number(0)).give(0)
}

fn trilu_by_product(site: &Site) -> Option<()> {
    let x = site.input(0)?;
    (x * site.constant(&kept(site)?.convert(x.dtype))).give(0)
}

fn trilu_by_computed_mask(site: &Site) -> Option<()> {
    let (x, rank) = (site.input(0)?, site.step.input(0)?.tensor.shape().len() as i64);
    let shape = x.shape();
    let count = |axis| {
        shape.number(0).apply("Range", &[shape.gather(0, shape.number(axis)), shape.number(1)])
    };
    let diagonal = count(rank - 1) - count(rank - 2).along("Unsqueeze", &[1]);
    let k = site.input(1).unwrap_or_else(|| shape.number(0));
    let outside = if site.integer("upper")? != 0 { "Less" } else { "Greater" };
    diagonal.compare(outside, k).choose(x.number(0), x).give(0)
}

fn trilu_by_gather(site: &Site) -> Option<()> {
    let (x, mask) = (site.input(0)?, kept(site)?);
    let shape = site.fixed_shape(site.step.input(0)?)?;
    let (matrices, size) = (shape[..shape.len() - 2].iter().product(), mask.len());
    let zeros = Tensor::from_values(x.dtype, vec![matrices, 1], vec![0; matrices]).ok()?;
    let sources = (0..size).map(|at| if mask.bits(at) != 0 { at } else { size });
    let padded = x.reshape([matrices, size]).concat(1, &[site.constant(&zeros)]);
    padded.gather(1, site.list(sources)).reshape(shape.iter().copied()).give(0)
}

/// The axes that a node of the Softmax family normalises over: before opset 13, all from `axis`.
fn normalised_axes(site: &Site) -> Option<Vec<i64>> {
    let rank = site.step.input(0)?.tensor.shape().len() as i64;
    let axis = site.integer("axis")?.checked_rem_euclid(rank)?;
    Some((axis..if site.signature.since < 13 { rank } else { axis + 1 }).collect())
}

fn softmax_of_matrix(site: &Site) -> Option<()> {
    let (x, operand) = (site.input(0).filter(|_| site.signature.since < 13)?, site.step.input(0)?);
    let axis = |axis| [("axis", AttributeValue::Int(axis))];
    let matrix = x.apply_with("Flatten", &[], &axis(*normalised_axes(site)?.first()?));
    let normalised = matrix.apply_with(&site.step.node.op_type, &[], &axis(1));
    match operand.extent {
        crate::Dependence::Constant => normalised.reshape(operand.tensor.shape().iter().copied()),
        _ => normalised.apply("Reshape", &[x.shape()]),
    }
    .give(0)
}

fn softmax_spelt_out(site: &Site) -> Option<()> {
    let (x, axes) = (site.input(0)?, normalised_axes(site)?);
    let weights = (x - x.along("ReduceMax", &axes)).apply("Exp", &[]);
    (weights / weights.along("ReduceSum", &axes)).give(0)
}

fn rotary_embedding(site: &Site) -> Option<()> {
    let (input, shape) = (site.input(0)?, site.step.input(0)?.tensor.shape());
    // The size of a head belongs to the architecture, even where the model leaves it symbolic.
    let (x, heads_axis, size) = match *shape {
        [_, _, hidden] => {
            let heads = site.integer("num_heads")?;
            let size = (hidden as i64).checked_div(heads)?;
            (input.reshape([0, 0, heads, size]), 2, size)
        }
        _ => (input, 1, *shape.last()? as i64),
    };
    let rotated = site.integer("rotary_embedding_dim").filter(|&dim| dim > 0).unwrap_or(size);
    let (half, interleaved) = (rotated / 2, site.integer("interleaved")? != 0);
    let [cos, sin] = [site.input(1)?, site.input(2)?].map(|cache| {
        let looked_up = site.input(3).map_or(cache, |positions| cache.gather(0, positions));
        looked_up.along("Unsqueeze", &[heads_axis])
    });

    let span = |start: i64, end: i64| x.apply("Slice", &[start, end, 3].map(|n| site.list([n])));
    let [x1, x2] = [0, 1].map(|member| match interleaved {
        true => x.gather(3, site.list((0..half).map(|pair| 2 * pair + member))),
        false => span(member * half, (member + 1) * half),
    });
    let mut rest: Vec<Term> = vec![sin * x1 + cos * x2];
    rest.extend((rotated < size).then(|| span(rotated, size)));
    let mut output = (cos * x1 - sin * x2).concat(3, &rest);
    if interleaved {
        let source = |at: i64| if at < rotated { at / 2 + at % 2 * half } else { at };
        output = output.gather(3, site.list((0..size).map(source)));
    }
    if shape.len() == 3 { output.reshape([0, 0, -1]) } else { output }.give(0)
}

fn constant_of_shape(site: &Site) -> Option<()> {
    let value = match site.step.node.find_attribute("value") {
        Some(value) => value.t.as_ref()?.to_tensor().ok()?.reshape(Vec::new()).ok()?,
        None => Tensor::scalar(DType::F32, 0.0),
    };
    site.constant(&value).apply("Expand", &[site.input(0)?]).give(0)
}

fn flatten(site: &Site) -> Option<()> {
    let (x, operand) = (site.input(0)?, site.step.input(0)?);
    let (rank, axis) = (operand.tensor.shape().len() as i64, site.integer("axis")?);
    x.reshape(match if axis < 0 { axis + rank } else { axis } {
        0 => [1, -1],
        axis if axis == rank => [-1, 1],
        1 => [0, -1],
        axis => {
            let inner = site.fixed_shape(operand)?.get(axis as usize..)?;
            [-1, inner.iter().product::<usize>() as i64]
        }
    })
    .give(0)
}
