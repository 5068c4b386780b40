//! Products with, and lookups in, weights that are packed in blocks of 2, 4 or 8 bits.

use std::borrow::Cow;

use opgauge_onnx::{DType, FloatFormat};

use super::{accumulated, not_covered, reordered, shaped};
use crate::arithmetic::{Matrix, Num, Working};
use crate::error::{Result, require};
use crate::formula::{Formula, Term, Weights};
use crate::ops::{Operator, formula};
use crate::shape;
use crate::value::Value;

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    formula("GatherBlockQuantized", gather),
    formula("MatMulBnb4", matmul_bnb4),
    formula("MatMulNBits", matmul_nbits),
];

/// The magnitudes of bitsandbytes' FP4 codes, whose fourth bit is the sign.
const FP4: [f32; 8] = [0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25];
/// The levels of NF4, from the QLoRA paper.
const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

/// Rows of codes in bytes, the lowest bits first. Each row starts at a new byte.
struct Packed<'a> {
    bytes: Cow<'a, [u8]>,
    bits: usize,
    row_bytes: usize,
}

impl<'a> Packed<'a> {
    fn new(name: &str, data: &'a Value, bits: usize, [rows, codes]: [usize; 2]) -> Result<Self> {
        let row_bytes = codes.div_ceil(8 / bits);
        require!(
            rows.checked_mul(row_bytes) == Some(data.len()),
            "`{name}` of shape {:?} does not hold {rows} rows of {codes} codes",
            data.shape()
        );
        let bytes = match data.as_stored() {
            Some(tensor) => Cow::Borrowed(&tensor.bytes()[..]),
            None => data.iter().map(|byte| byte.integer() as u8).collect(),
        };
        Ok(Self { bytes, bits, row_bytes })
    }

    #[inline]
    fn code(&self, row: usize, position: usize) -> u8 {
        let bit = position * self.bits;
        (self.bytes[row * self.row_bytes + bit / 8] >> (bit % 8)) & (u8::MAX >> (8 - self.bits))
    }
}

fn bits(f: Formula) -> Result<usize> {
    let bits = f.attribute("bits")?;
    require!((2..=8).contains(&bits), "`bits` must be from 2 to 8");
    not_covered(!usize::is_power_of_two(bits), "a width of 3, 5, 6 or 7 bits")?;
    Ok(bits)
}

fn block_size(f: Formula) -> Result<usize> {
    let size: usize = f.attribute("block_size")?;
    require!(size >= 16 && size.is_power_of_two(), "`block_size` must be a power of 2, from 16");
    Ok(size)
}

/// `(code − zero_point) × scale`. Kernels also take the two products apart, and those cancel.
#[inline]
fn dequantized(code: Num, zero_point: Num, scale: Num) -> Num {
    let weight = (code - zero_point) * scale;
    if !weight.working().bounded {
        return weight;
    }
    let folded = code.widened() * scale - zero_point.widened() * scale;
    weight.allowing(if folded.is_open() { 0.0 } else { folded.bound() })
}

fn small(working: Working, code: u8) -> Num {
    Num::exact(working, code.into())
}

fn matmul_nbits(f: Formula) -> Result<Term> {
    not_covered(f.attribute::<i64>("weight_prepacked")? != 0, "a layout for one GPU")?;
    let (depth, columns): (usize, usize) = (f.attribute("K")?, f.attribute("N")?);
    let (bits, block, scales) = (bits(f)?, block_size(f)?, f.input(2)?);
    let (blocks, working) = (depth.div_ceil(block), f.working(scales.dtype()));
    shaped(f, &[5], &[columns])?;
    // No weights at all stand for a projection that is left out.
    if f.input(1)?.len() == 0 {
        let zero = |_, _| small(working, 0);
        return Ok(times_weights(f, &[1], [depth, columns], zero)?.plus(f.optional(5)));
    }

    let codes = Packed::new("B", f.input(1)?, bits, [columns, blocks * block])?;
    let each = columns * blocks;
    require!(scales.len() == each, "`scales` must have {each} values, one for each block");
    let (mut packed_zeros, mut real_zeros) = (None, None);
    match f.optional_input(3) {
        Some(zeros) if zeros.dtype() == DType::U8 => {
            packed_zeros = Some(Packed::new("zero_points", zeros, bits, [columns, blocks])?);
        }
        Some(zeros) => {
            let fits = (zeros.dtype(), zeros.len()) == (scales.dtype(), each);
            require!(fits, "unpacked zero points must have the type and the size of `scales`");
            real_zeros = Some(zeros);
        }
        None => {}
    }
    let groups = f.optional_input(4).map(|it| shape::sizes(&it.integers(), "g_idx")).transpose()?;
    require!(
        groups.as_ref().is_none_or(|it| it.len() >= depth && it.iter().all(|&g| g < blocks)),
        "`g_idx` must name one of {blocks} blocks for each of {depth} rows"
    );

    let weight = |k: usize, n: usize| {
        let group = groups.as_ref().map_or(k / block, |groups| groups[k]);
        let zero_point = match (real_zeros, &packed_zeros) {
            (Some(zeros), _) => zeros.get(n * blocks + group),
            (_, Some(zeros)) => small(working, zeros.code(n, group)),
            _ => small(working, 1 << (bits - 1)),
        };
        dequantized(small(working, codes.code(n, k)), zero_point, scales.get(n * blocks + group))
    };
    let product = times_weights(f, &[1, 2, 3, 4], [depth, columns], weight)?;
    let y = product.loosened(|y| with_lower_accuracy(f, y, block, &weight));
    let Some(bias) = f.optional(5) else { return Ok(y) };
    // A kernel may start its sums from the bias.
    Ok(reordered(f, y + &bias, accumulated(f, &bias, depth), || bias.clone()))
}

/// The first input times a matrix of weights, which come from the inputs at `packed`.
fn times_weights<'a>(
    f: Formula<'a>,
    packed: &[usize],
    [depth, columns]: [usize; 2],
    weight: impl Fn(usize, usize) -> Num + Sync,
) -> Result<Term<'a>> {
    let (term, a) = (f.operand(0)?, f.input(0)?);
    let batch = a.shape().strip_suffix(&[depth]);
    require!(batch.is_some() && depth > 0, "A of shape {:?} must end in {depth}", a.shape());
    let shape = [batch.unwrap_or_default(), &[columns]].concat();
    shape::checked_count(&shape)?;
    let direct = || {
        let product = f.math.matrix_product(
            Matrix { rows: a.len() / depth, columns: depth, at: &|row, k| a.get(row * depth + k) },
            Matrix { rows: depth, columns, at: &weight },
        );
        Value::new(a.dtype(), &shape, product)
    };
    let weights =
        Weights { dtype: a.dtype(), shape: &[depth, columns], at: &|at| weight(at[0], at[1]) };
    f.with_weights(packed, weights, direct, |weights| term.binary("MatMul", weights))
}

/// Allows for what `accuracy_level` lets a kernel do to A: hold it and the weights in 16 bits, or
/// quantise each of its blocks to int8.
fn with_lower_accuracy(
    f: Formula,
    y: &Value,
    block: usize,
    weight: &(dyn Fn(usize, usize) -> Num + Sync),
) -> Result<Value> {
    let (a, level) = (f.input(0)?, f.attribute::<usize>("accuracy_level")?);
    require!(level <= 4, "`accuracy_level` must be from 0 to 4");
    if level < 2 || !f.math.model.bounds || y.len() == 0 {
        return Ok(y.clone());
    }
    let (depth, columns) = (a.shape()[a.rank() - 1], y.shape()[y.rank() - 1]);
    let sizes: Vec<_> = a.iter().map(|x| x.value().abs()).collect();
    let error = |block: &[f64], x: f64| match level {
        2 => 2.0 * FloatFormat::F16.ulp(x),
        3 => 2.0 * FloatFormat::BF16.ulp(x),
        _ => block.iter().fold(0.0, |largest, &x| x.max(largest)) / 127.0 / 2.0,
    };
    let blocks = sizes.chunks(depth).flat_map(|row| row.chunks(block));
    let errors: Vec<_> = blocks.flat_map(|it| it.iter().map(move |&x| error(it, x))).collect();
    // The errors of independent terms are uniform and mostly cancel: this is 6.9 deviations.
    let do_cancel = f.math.model.independent_terms && depth >= 32;
    let exact =
        |x: f64| Num::exact(Working::plain(DType::F64), if do_cancel { x * x } else { x.abs() });
    let spread = f.math.matrix_product(
        Matrix { rows: a.len() / depth, columns: depth, at: &|i, k| exact(errors[i * depth + k]) },
        Matrix { rows: depth, columns, at: &|k, n| exact(weight(k, n).value()) },
    );
    let allowed = |(y, spread): (Num, Num)| {
        let error = if do_cancel { 4.0 * spread.value().sqrt() } else { spread.value() };
        // NaN and infinity have no form in int8.
        y.allowing(error).open_if(level == 4 && !error.is_finite())
    };
    Value::new(y.dtype(), y.shape(), y.iter().zip(spread).map(allowed).collect())
}

fn matmul_bnb4(f: Formula) -> Result<Term> {
    let (inputs, outputs): (usize, usize) = (f.attribute("K")?, f.attribute("N")?);
    let (block, count, scales) = (block_size(f)?, inputs.saturating_mul(outputs), f.input(2)?);
    let codes = Packed::new("B", f.input(1)?, 4, [1, count])?;
    require!(scales.len() == count.div_ceil(block), "`absmax` must have a value for each block");
    let levels: [f32; 16] = match f.attribute::<i64>("quant_type")? {
        0 => std::array::from_fn(|code| if code < 8 { FP4[code] } else { -FP4[code - 8] }),
        kind => {
            require!(kind == 1, "`quant_type` must be 0 or 1");
            NF4
        }
    };
    let levels = levels.map(|level| f.number(scales.dtype(), f64::from(level)));
    // Here the first code of a byte is its high half.
    let stored = |n: usize, k: usize| {
        let offset = n * inputs + k;
        levels[usize::from(codes.code(0, offset ^ 1))] * scales.get(offset / block)
    };
    match f.attribute("transB")? {
        true => times_weights(f, &[1, 2], [inputs, outputs], |k, n| stored(n, k)),
        false => times_weights(f, &[1, 2], [outputs, inputs], stored),
    }
}

/// The data or the zero points of GatherBlockQuantized, as reals.
enum Table<'a> {
    /// With the length of the last axis, along which the codes are packed.
    Bytes(Packed<'a>, usize),
    Typed(&'a Value),
}

impl<'a> Table<'a> {
    fn new(name: &str, data: &'a Value, bits: usize, shape: &[usize]) -> Result<Self> {
        if data.dtype() != DType::U8 {
            require!(data.shape() == shape, "`{name}` must have shape {shape:?}");
            return Ok(Self::Typed(data));
        }
        let (rows, last) = shape.split_at(shape.len() - 1);
        Ok(Self::Bytes(Packed::new(name, data, bits, [rows.iter().product(), last[0]])?, last[0]))
    }

    fn get(&self, offset: usize, working: Working) -> Num {
        match self {
            Self::Bytes(codes, row) => small(working, codes.code(offset / row, offset % row)),
            Self::Typed(data) => data.get(offset).to(working),
        }
    }
}

fn gather(f: Formula) -> Result<Term> {
    let (data, indices, scales) = (f.input(0)?, f.input(1)?, f.input(2)?);
    let (dtype, working, rank) = (scales.dtype(), f.working(scales.dtype()), data.rank());
    let axis = shape::axis(f.attribute("gather_axis")?, rank)?;
    let along = shape::axis(f.attribute("quantize_axis")?, rank)?;
    let (is_bytes, is_float) = (data.dtype() == DType::U8, data.dtype().is_float());
    let bits = if is_bytes { bits(f)? } else { 8 };
    let mut full = data.shape().to_vec();
    full[rank - 1] *= 8 / bits;
    let is_whole = is_float && f.attribute::<i64>("block_size")? == 0;
    let block = if is_whole { full[along].max(1) } else { block_size(f)? };
    let mut blocks = full.clone();
    blocks[along] = full[along].div_ceil(block);
    let suits = |(&given, &needed): (&usize, &usize)| given == needed || (is_float && given == 1);
    let fits = scales.rank() == rank && scales.shape().iter().zip(&blocks).all(suits);
    require!(fits, "`scales` must have shape {blocks:?}");
    let codes = Table::new("data", data, bits, &full)?;
    let zeros = f.optional_input(3).map(|it| Table::new("zero_points", it, bits, &blocks));
    let (zeros, middle) = (zeros.transpose()?, if is_bytes { 1 << (bits - 1) } else { 0 });

    // One more slice, of zeros, is what an index out of range selects.
    let (length, mut padded) = (full[axis], full.clone());
    padded[axis] += 1;
    let weight = |index: &[usize]| {
        if index[axis] == length {
            return small(working, 0);
        }
        let mut place = index.to_vec();
        place[along] /= block;
        let zero_point = zeros.as_ref().map(|it| it.get(shape::offset(&blocks, &place), working));
        let code = codes.get(shape::offset(&full, index), working);
        dequantized(code, zero_point.unwrap_or(small(working, middle)), scales.broadcast_at(&place))
    };
    let limit = |limit: f64| f.scalar(indices.dtype(), limit);
    let (below, above) = (limit(-1.0 - length as f64), limit(length as f64));
    let clipped = f.operand(1)?.apply("Clip", &[&below, &above], &[]);
    let slices = (&clipped + &above).only_where(&clipped.binary("Less", 0.0), &clipped);
    let direct = || {
        let (slices, end) = (slices.value()?, axis + indices.rank());
        let shape = [&full[..axis], indices.shape(), &full[axis + 1..]].concat();
        Value::from_fn(dtype, &shape, |index| {
            let chosen = slices.at(&index[axis..end]);
            let slice = usize::try_from(chosen.integer()).map_or(length, |it| it.min(length));
            weight(&[&index[..axis], &[slice], &index[end..]].concat())
                .open_if(chosen.bound() > 0.0)
        })
    };
    f.with_weights(&[0, 2, 3], Weights { dtype, shape: &padded, at: &weight }, direct, |weights| {
        weights.gather(axis as i64, &slices)
    })
}
