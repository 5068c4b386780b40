//! The QLinear operators: each dequantises its operands, works on reals, and quantises the result.

use opgauge_onnx::DType;

use crate::error::{Result, require};
use crate::formula::{Formula, Term, int};
use crate::ops::{Operator, formula};
use crate::shape;

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    formula("NhwcMaxPool", max_pool),
    formula("QLinearAdd", |f| requantized(f, real(f, 0)? + real(f, 3)?, 6)),
    formula("QLinearAveragePool", average_pool),
    formula("QLinearConcat", concat),
    formula("QLinearGlobalAveragePool", |f| pooled(f, "GlobalAveragePool", &[])),
    formula("QLinearLeakyRelu", |f| {
        requantized(f, real(f, 0)?.apply("LeakyRelu", &[], &f.passed(&["alpha"])?), 3)
    }),
    formula("QLinearMul", |f| requantized(f, real(f, 0)? * real(f, 3)?, 6)),
    formula("QLinearSigmoid", |f| requantized(f, real(f, 0)?.unary("Sigmoid"), 3)),
    formula("QLinearSoftmax", softmax),
    formula("QLinearWhere", |f| {
        requantized(f, real(f, 1)?.only_where(&f.operand(0)?, real(f, 4)?), 7)
    }),
    formula("com.microsoft.DequantizeLinear", |f| as_in_onnx(f, "DequantizeLinear")),
    formula("com.microsoft.QLinearConv", convolution),
    formula("com.microsoft.QuantizeLinear", |f| as_in_onnx(f, "QuantizeLinear")),
];

fn as_in_onnx<'a>(f: Formula<'a>, op: &str) -> Result<Term<'a>> {
    let (x, scale, zero_point) = (f.operand(0)?, f.operand(1)?, f.optional(2));
    let [y] = f.step(op, &[Some(&x), Some(&scale), zero_point.as_ref()], &f.passed(&["axis"])?);
    Ok(y)
}

/// The single value of an input, as a scalar.
fn single(f: Formula, position: usize) -> Result<Term> {
    let given = f.operand(position)?;
    given.value()?.single()?;
    Ok(if given.shape()?.is_empty() { given } else { given.reshape(&[]) })
}

/// The scale and the zero point at these positions, for a whole tensor of `codes`.
fn levels(f: Formula, scale: usize, zero_point: usize, codes: DType) -> Result<[Term; 2]> {
    let zero_point = f.optional_input(zero_point).map(|_| single(f, zero_point)).transpose()?;
    Ok([single(f, scale)?, zero_point.unwrap_or_else(|| f.scalar(codes, 0))])
}

pub(super) fn dequantized<'a>(
    f: Formula<'a>,
    codes: Term<'a>,
    scale: usize,
    zero_point: usize,
) -> Result<Term<'a>> {
    let [scale, zero_point] = levels(f, scale, zero_point, codes.dtype())?;
    Ok(codes.apply("DequantizeLinear", &[&scale, &zero_point], &[]))
}

/// An operand that its scale and zero point follow.
fn real(f: Formula, position: usize) -> Result<Term> {
    dequantized(f, f.operand(position)?, position + 1, position + 2)
}

/// Quantises with the scale at position `scale`, and the zero point after it.
pub(super) fn requantized<'a>(f: Formula<'a>, y: Term<'a>, scale: usize) -> Result<Term<'a>> {
    let [scale, zero_point] = levels(f, scale, scale + 1, f.input(0)?.dtype())?;
    // No schema says which way a tie goes, and kernels round both before and after the zero point.
    let step = scale.value()?.single()?.value();
    let y = y.loosened(|y| {
        y.map(y.dtype(), |y| match (y.value() / step).fract().abs() == 0.5 {
            true => y.allowing(4.0 * y.working().rounding(y.value().abs())),
            false => y,
        })
    });
    Ok(y.apply("QuantizeLinear", &[&scale, &zero_point], &[]))
}

fn average_pool(f: Formula) -> Result<Term> {
    let window = ["auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides"];
    pooled(f, "AveragePool", &window)
}

fn pooled<'a>(f: Formula<'a>, op: &str, attributes: &[&str]) -> Result<Term<'a>> {
    let attributes = f.passed(attributes)?;
    let pool = |x: Term<'a>| x.apply(op, &[], &attributes);
    requantized(f, channels_first(real(f, 0)?, f.attribute("channels_last")?, pool)?, 3)
}

fn max_pool(f: Formula) -> Result<Term> {
    let window =
        f.passed(&["auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides"])?;
    channels_first(f.operand(0)?, true, |x| x.apply("MaxPool", &[], &window))
}

fn convolution(f: Formula) -> Result<Term> {
    let window =
        f.passed(&["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"])?;
    let rest: Vec<_> = (1..9).filter_map(|position| f.optional(position)).collect();
    let is_last = f.optional_attribute("channels_last")?.unwrap_or(false);
    channels_first(f.operand(0)?, is_last, |x| {
        x.apply("QLinearConv", &rest.iter().collect::<Vec<_>>(), &window)
    })
}

/// Gives `work` the image `x` with its channels on axis 1, and lays the result out as `x` was.
fn channels_first<'a>(
    x: Term<'a>,
    is_last: bool,
    work: impl FnOnce(Term<'a>) -> Term<'a>,
) -> Result<Term<'a>> {
    let rank = x.shape()?.len();
    require!(rank >= 3, "the input must have rank 3 or more");
    let mut there: Vec<_> = (0..rank).collect();
    let mut back = there.clone();
    if is_last {
        there[1..].rotate_right(1);
        back[1..].rotate_left(1);
    }
    Ok(work(x.transpose(&there)).transpose(&back))
}

fn concat(f: Formula) -> Result<Term> {
    let count = f.inputs_from(2)?.len();
    require!(count > 0 && count % 3 == 0, "each input needs a scale and a zero point");
    let parts = (2..2 + count).step_by(3).map(|at| real(f, at)).collect::<Result<Vec<_>>>()?;
    let [y] = f.step("Concat", &parts.iter().map(Some).collect::<Vec<_>>(), &f.passed(&["axis"])?);
    requantized(f, y, 0)
}

/// `opset` is that of the Softmax which it replaced. Before 13, that took in all the later axes.
fn softmax(f: Formula) -> Result<Term> {
    let x = real(f, 0)?;
    let rank = x.shape()?.len();
    let axis = shape::axis(f.attribute("axis")?, rank)?;
    let y = if f.attribute::<i64>("opset")? >= 13 || axis + 1 == rank {
        x.apply("Softmax", &[], &[int("axis", axis as i64)])
    } else {
        let rows = x.apply("Flatten", &[], &[int("axis", axis as i64)]);
        rows.unary("Softmax").binary("Reshape", x.unary("Shape"))
    };
    requantized(f, y, 3)
}
