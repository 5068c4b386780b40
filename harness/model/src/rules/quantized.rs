//! Rules that do the work of quantised operators in f32, which holds every 8-bit and 16-bit code.

use opgauge_onnx::DType::{self, F32};
use opgauge_onnx::proto::{AttributeValue, NodeProto};

use super::{Rule, Site, Term, rule};

pub(super) const RULES: &[Rule] = &[
    rule(&["DequantizeLinear"], "Cast, Sub and Mul", dequantise),
    rule(&["QuantizeLinear"], "Div, Round, Clip and Cast", quantise),
    rule(&["DynamicQuantizeLinear"], "its formula, in f32", quantise_dynamically),
    rule(&["MatMulInteger"], "MatMul in f32", |site| of_integers(site, "MatMul")),
    rule(&["ConvInteger"], "Conv in f32", |site| of_integers(site, "Conv")),
    rule(&["QLinearMatMul"], "MatMul in f32, and QuantizeLinear", |site| {
        between_coders(site, "MatMul")
    }),
    rule(&["QLinearConv"], "Conv in f32, and QuantizeLinear", |site| between_coders(site, "Conv")),
];

/// A scale or zero point in f32, shaped to broadcast along `axis` of a tensor of this rank.
fn parameter<'s>(site: &'s Site, position: usize, axis: i64, rank: i64) -> Option<Term<'s>> {
    let (values, tensor) =
        (site.input(position)?.cast_exactly(F32), &site.step.input(position)?.tensor);
    Some(match tensor.shape() {
        [_] if rank == 0 => values.reshape([0; 0]),
        [(2..)] => values.reshape(
            (axis.checked_rem_euclid(rank)?..rank)
                .map(|at| if at == axis.rem_euclid(rank) { -1 } else { 1 }),
        ),
        _ => values,
    })
}

/// An operand's codes in f32, less its zero point if it has one.
fn centred<'s>(site: &'s Site, position: usize, zero: usize, axis: i64) -> Option<Term<'s>> {
    let codes = site.input(position).filter(|it| it.dtype.is_integer() && it.dtype.bits() >= 8)?;
    let codes = if codes.dtype.bits() <= 16 { codes.cast_exactly(F32) } else { codes.cast(F32) };
    if site.input(zero).is_none()
        || site.fixed(zero).is_some_and(|it| it.values().all(|n| n.to_i128() == 0))
    {
        return Some(codes);
    }
    Some(codes - parameter(site, zero, axis, site.rank(position)?)?)
}

/// The axis of a quantiser's scales, unless they are in blocks.
fn axis(site: &Site) -> Option<i64> {
    (site.integer("block_size").unwrap_or(0) == 0).then(|| site.integer("axis").unwrap_or(1))
}

fn dequantise(site: &Site) -> Option<()> {
    let real = centred(site, 0, 2, axis(site)?)? * parameter(site, 1, axis(site)?, site.rank(0)?)?;
    real.cast(site.step.outputs().ok()?.first()?.dtype()).give(0)
}

fn encoded<'s>(steps: Term<'s>, zero: Option<Term<'s>>, dtype: DType) -> Option<Term<'s>> {
    let range = dtype.integer_range().filter(|_| (8..=16).contains(&dtype.bits()))?;
    let rounded = steps.apply("Round", &[]);
    let shifted = zero.map_or(rounded, |zero| rounded + zero);
    Some(
        shifted
            .apply("Clip", &[*range.start(), *range.end()].map(|n| shifted.number(n)))
            .cast_exactly(dtype),
    )
}

fn quantise(site: &Site) -> Option<()> {
    let (x, dtype) =
        (site.input(0).filter(|x| x.dtype == F32)?, site.step.outputs().ok()?.first()?.dtype());
    let parameter = |position| parameter(site, position, axis(site)?, site.rank(0)?);
    let scale = parameter(1).filter(|_| {
        site.input(1).is_some_and(|it| it.dtype == F32)
            && site.integer("precision").unwrap_or(0) == 0
    })?;
    encoded(x / scale, parameter(2), dtype)?.give(0)
}

fn quantise_dynamically(site: &Site) -> Option<()> {
    let x = site.input(0).filter(|_| !site.step.operands[0].tensor.is_empty())?;
    let axes = Some(Vec::from_iter(0..site.rank(0)?)).filter(|axes| !axes.is_empty())?;
    let extreme = |op: &str| x.along(&format!("Reduce{op}"), &axes).apply(op, &[x.number(0.0)]);
    let (low, high) = (extreme("Min"), extreme("Max"));
    // Nothing but zeros has a scale of one.
    let range = high - low;
    let scale = range.compare("Greater", x.number(0.0)).choose(range / 255.0, x.number(1.0));
    let zero =
        (low * -1.0 / scale).apply("Round", &[]).apply("Clip", &[x.number(0.0), x.number(255.0)]);
    encoded(x / scale, Some(zero), DType::U8)?.give(0)?;
    scale.reshape([0; 0]).give(1)?;
    zero.reshape([0; 0]).cast_exactly(DType::U8).give(2)
}

/// The plain operator, with the attributes of the quantised one.
fn product<'s>(site: &'s Site, op: &str, operands: &[Term<'s>]) -> Term<'s> {
    let result = site.fresh(F32);
    let node = NodeProto::new(op, operands.iter().map(|it| it.name()), [result.name()]);
    site.push(NodeProto { attribute: site.step.node.attribute.clone(), ..node });
    result
}

/// The axes along which the two operands' zero points and scales may vary.
fn axes(op: &str) -> [i64; 2] {
    if op == "Conv" { [1, 0] } else { [-2, -1] }
}

fn of_integers(site: &Site, op: &str) -> Option<()> {
    let (step, [first, second]) = (site.step, axes(op));
    let weights = step.input(1)?.tensor.shape();
    let terms = if op == "Conv" {
        weights.iter().skip(1).product()
    } else {
        *weights.iter().rev().nth(1).or(weights.first())?
    };
    // Exporters cast the sum to a real at once, which rounds a large one too.
    let graph = &step.model.graph;
    let mut readers =
        graph.node.iter().filter(|node| node.input.contains(&step.node.output[0])).peekable();
    let is_cast = readers.peek().is_some() && readers.all(|node| node.op_type == "Cast");
    if terms * 255 * 255 > 1 << 24 && !is_cast {
        site.limit("sums beyond 2^24, which f32 rounds");
    }
    product(site, op, &[centred(site, 0, 2, first)?, centred(site, 1, 3, second)?])
        .cast_exactly(DType::I32)
        .give(0)
}

fn between_coders(site: &Site, op: &str) -> Option<()> {
    let [first, second] = axes(op);
    let scale = |position, axis| parameter(site, position, axis, site.rank(position - 1)?);
    let mut operands = vec![
        centred(site, 0, 2, first)? * scale(1, first)?,
        centred(site, 3, 5, second)? * scale(4, second)?,
    ];
    if let Some(bias) = site.input(8) {
        operands.push(bias.cast(F32) * (site.input(1)? * site.input(4)?));
    }
    let (scale, zero) = (site.input(6).filter(|it| it.dtype == F32)?, site.input(7)?);
    let result = site.fresh(zero.dtype);
    let node = NodeProto::new(
        "QuantizeLinear",
        [product(site, op, &operands), scale, zero].map(Term::name),
        [result.name()],
    );
    site.push(if site.rank(6)? > 0 && site.opset >= 13 {
        node.with("axis", AttributeValue::Int(first))
    } else {
        node
    });
    result.give(0)
}
