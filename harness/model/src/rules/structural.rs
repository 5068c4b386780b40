//! Rules for operators that work across a tensor's axes.

use opgauge_onnx::proto::AttributeValue;
use opgauge_onnx::{DType, Tensor};

use super::{Rule, Site, Term, rule};

const FLATTENING: &[&str] = &["Softmax", "LogSoftmax", "Hardmax"];
/// A replacement's constants must not swell the model.
const LARGEST_TABLE: usize = 1 << 22;

pub(super) const RULES: &[Rule] = &[
    rule(&["Trilu"], "Where, with a constant mask", trilu_by_stored_mask),
    rule(&["Trilu"], "Where, with a mask made by Range", trilu_by_computed_mask),
    rule(&["Trilu"], "Gather, from the matrix and a zero", trilu_by_gather),
    rule(&["Trilu"], "Mul, by a constant mask", trilu_by_product),
    rule(FLATTENING, "the same on a matrix, between two Reshapes", softmax_of_matrix),
    rule(FLATTENING, "the same on the last axis, between two Transposes", softmax_on_last_axis),
    rule(&["Softmax"], "ReduceMax, Exp, ReduceSum and Div", softmax_spelt_out),
    rule(&["RotaryEmbedding"], "Slice, Mul and Concat", rotary_embedding),
    rule(
        &["Conv", "ConvTranspose", "AveragePool", "MaxPool"],
        "the same in two dimensions",
        in_two_dimensions,
    ),
    rule(&["Conv"], "Pad, and the same without padding", padded_first),
    rule(&["Einsum"], "Transpose and MatMul", einsum),
    rule(&["Gemm"], "MatMul and Add", gemm),
    rule(&["GlobalAveragePool"], "ReduceMean", |site| over_the_image(site, "ReduceMean")),
    rule(&["GlobalMaxPool"], "ReduceMax", |site| over_the_image(site, "ReduceMax")),
    rule(
        &["GlobalAveragePool", "ReduceMean"],
        "the mean of smaller values, scaled up again",
        smaller_mean,
    ),
];

/// Which elements of one matrix Trilu keeps.
fn kept(site: &Site) -> Option<Tensor> {
    let &[.., rows, columns] = site.fixed_shape(site.step.input(0)?)? else { return None };
    let k = match site.step.input(1) {
        Some(_) => site.fixed(1)?.values().next()?.to_i128(),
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
    site.limit("NaN and infinity, which zero does not cancel");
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

fn softmax_on_last_axis(site: &Site) -> Option<()> {
    let (last, &[axis]) = (site.rank(0)? - 1, &normalised_axes(site)?[..]) else { return None };
    let swapped = || {
        (0..=last).map(|at| {
            if at == axis {
                last
            } else if at == last {
                axis
            } else {
                at
            }
        })
    };
    let x = site.input(0).filter(|_| axis != last)?.transpose(swapped());
    x.apply_with(&site.step.node.op_type, &[], &[("axis", AttributeValue::Int(last))])
        .transpose(swapped())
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

    let span = |start: i64, end: i64| x.slice(3, start, end);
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

fn in_two_dimensions(site: &Site) -> Option<()> {
    let (given, x) = (site.step.node, site.input(0).filter(|_| site.rank(0) == Some(3))?);
    let mut node = Some(given).filter(|node| node.output.len() == 1)?.clone();
    for attribute in &mut node.attribute {
        match (attribute.name.as_str(), &attribute.ints[..]) {
            ("pads", &[before, after]) => attribute.ints = vec![0, before, 0, after],
            ("output_padding", &[n]) => attribute.ints = vec![0, n],
            (_, &[n]) => attribute.ints = vec![1, n],
            _ => {}
        }
    }
    for (position, name) in node.input.iter_mut().enumerate().take(2) {
        *name = site.input(position)?.along("Unsqueeze", &[2]).name();
    }
    let result = site.fresh(x.dtype);
    site.push(opgauge_onnx::proto::NodeProto { output: vec![result.name()], ..node });
    result.along("Squeeze", &[2]).give(0)
}

fn padded_first(site: &Site) -> Option<()> {
    let pads = site.integers("pads").filter(|pads| pads.iter().any(|&size| size != 0))?;
    let (before, after) = pads.split_at(pads.len() / 2);
    let sizes = site.list([&[0, 0], before, &[0, 0], after].concat());
    let mut node = site.step.node.clone().with("pads", AttributeValue::Ints(vec![0; pads.len()]));
    node.input[0] = site.input(0)?.apply("Pad", &[sizes]).name();
    site.push(node);
    Some(())
}

fn gemm(site: &Site) -> Option<()> {
    let turned = |position, flag| {
        Some(match site.integer(flag)? {
            0 => site.input(position)?,
            _ => site.input(position)?.transpose([1, 0]),
        })
    };
    let scaled = |term: Term<'_>, name| {
        let term = site.term(term.name(), term.dtype);
        Some(if site.real(name)? == 1.0 { term } else { term * site.real(name)? })
    };
    let (a, b) = (turned(0, "transA").filter(|a| a.dtype.is_float())?, turned(1, "transB")?);
    let product = scaled(a.apply("MatMul", &[b]), "alpha")?;
    match site.input(2).filter(|_| site.real("beta") != Some(0.0)) {
        Some(c) => product + scaled(c, "beta")?,
        None => product,
    }
    .give(0)
}

/// For two operands, each of whose labels is in the other or in the result, and occurs once.
fn einsum(site: &Site) -> Option<()> {
    let equation = site.text("equation")?.replace(' ', "");
    let (operands, result) = equation.split_once("->").filter(|_| !equation.contains('.'))?;
    let (left, right) = operands.split_once(',').filter(|_| site.step.node.input.len() == 2)?;
    let labels = |of: &str, in_other: &str, is_shared: bool, is_kept: bool| -> String {
        of.chars()
            .filter(|&it| in_other.contains(it) == is_shared && result.contains(it) == is_kept)
            .collect()
    };
    let (batch, summed) = (labels(left, right, true, true), labels(left, right, true, false));
    let (rows, columns) = (labels(left, right, false, true), labels(right, left, false, true));
    let order = |from: &str, to: String| -> Option<Vec<i64>> {
        let order = to.chars().map(|it| Some(from.find(it)? as i64)).collect::<Option<Vec<_>>>()?;
        (order.len() == from.len() && (0..order.len() as i64).all(|axis| order.contains(&axis)))
            .then_some(order)
    };
    // The rows of one operand broadcast against the columns of the other, so no size is needed.
    let [own_rows, own_columns] = [&rows, &columns].map(|it| it.len().max(1) as i64 - 1);
    let start = Some(batch.len() as i64)
        .filter(|_| summed.len() == 1 && !rows.is_empty() && !columns.is_empty())?;
    let (outer_columns, last_column) = columns.split_at(own_columns as usize);
    let mut a = site.input(0)?.transpose(order(left, format!("{batch}{rows}{summed}"))?);
    let mut b = site
        .input(1)?
        .transpose(order(right, format!("{batch}{outer_columns}{summed}{last_column}"))?);
    if own_columns > 0 {
        a = a.along("Unsqueeze", &Vec::from_iter(start..start + own_columns));
    }
    if own_rows > 0 {
        b = b.along(
            "Unsqueeze",
            &Vec::from_iter(start + own_columns..start + own_columns + own_rows),
        );
    }
    let product = format!("{batch}{outer_columns}{rows}{last_column}");
    a.apply("MatMul", &[b]).transpose(order(&product, result.to_owned())?).give(0)
}

fn over_the_image(site: &Site, op: &str) -> Option<()> {
    site.input(0)
        .filter(|_| site.rank(0) > Some(2))?
        .along(op, &Vec::from_iter(2..site.rank(0)?))
        .give(0)
}

/// For hardware that keeps a mean's sum in f16.
fn smaller_mean(site: &Site) -> Option<()> {
    const SCALE: f64 = 256.0;
    let x = site.input(0).filter(|x| x.dtype.is_float())?;
    let (mut node, mean) = (site.step.node.clone(), site.fresh(x.dtype));
    (node.input[0], node.output[0]) = ((x / SCALE).name(), mean.name());
    site.push(node);
    (mean * SCALE).give(0)
}
