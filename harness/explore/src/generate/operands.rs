//! Gives a node's weights and other inputs the types and shapes that go with its computed operands.

use super::data;
use super::prng::Prng;
use super::site::Site;

const BROADCASTING: &[&str] = &[
    "Add",
    "And",
    "BitShift",
    "BitwiseAnd",
    "BitwiseOr",
    "BitwiseXor",
    "Div",
    "Equal",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
    "Max",
    "Mean",
    "Min",
    "Mod",
    "Mul",
    "Or",
    "PRelu",
    "Pow",
    "Sub",
    "Sum",
    "Where",
    "Xor",
];

pub(super) fn broadcasts(op: &str) -> bool {
    BROADCASTING.contains(&op)
}

/// Fits the operands that are fed or stored. With `force`, computed ones after the first are
/// replaced too.
pub(super) fn fit(site: &mut Site, prng: &mut Prng, force: bool) {
    fit_types(site);
    let wanted = shapes(site, prng).unwrap_or_default();
    for (slot, shape) in wanted {
        if site.is_leaf(slot) || (force && slot > 0) {
            site.resize(prng, slot, &shape);
        }
    }
}

/// The slots that hold something, computed ones first.
fn by_precedence(site: &Site) -> Vec<usize> {
    let slots = (0..site.node().input.len()).filter(|&slot| site.operand(slot).is_some());
    let (leaves, computed): (Vec<_>, Vec<_>) = slots.partition(|&slot| site.is_leaf(slot));
    [computed, leaves].concat()
}

fn fit_types(site: &mut Site) -> Option<()> {
    let (slots, signature) = (by_precedence(site), site.signature);
    for &slot in &slots {
        let parameter = signature.input(slot).filter(|parameter| !parameter.mixed)?;
        let is_tied = |&&other: &&usize| {
            signature.input(other).is_some_and(|it| it.variable == parameter.variable)
        };
        let mut dtype = site.operand(*slots.iter().find(is_tied)?)?.dtype();
        let allowed = signature.dtypes(parameter);
        if !allowed.contains(&dtype) && slot > 0 {
            let first = site.operand(0)?.dtype();
            let choices =
                [first, opgauge_onnx::DType::F32].into_iter().chain(allowed.first().copied());
            dtype = choices.into_iter().find(|dtype| allowed.contains(dtype))?;
        }
        let old = site.operand(slot)?;
        if site.is_leaf(slot) && old.dtype() != dtype {
            site.put(slot, data::retyped(old, dtype));
        }
    }
    Some(())
}

/// The shape that each operand should have.
fn shapes(site: &mut Site, prng: &mut Prng) -> Option<Vec<(usize, Vec<usize>)>> {
    let (x, slots) = (site.shape(0)?, by_precedence(site));
    let after_first = |shape: &[usize]| (1..=4).map(|slot| (slot, shape.to_vec())).collect();
    Some(match site.op() {
        op if broadcasts(op) => {
            let lead = site.shape(if op == "PRelu" { 0 } else { slots[0] })?;
            let fitted = |&slot: &usize| Some((slot, conforming(&site.shape(slot)?, &lead)));
            slots.iter().filter_map(fitted).collect()
        }
        "Concat" => {
            let (lead, axis) = (site.shape(slots[0])?, site.int("axis")?);
            let axis = usize::try_from(axis.checked_rem_euclid(lead.len() as i64)?).ok()?;
            let fitted = |&slot: &usize| {
                let mut shape = lead.clone();
                shape[axis] = site.shape(slot)?.get(axis).map_or(2, |&size| size.min(5));
                Some((slot, shape))
            };
            slots[1..].iter().filter_map(fitted).collect()
        }
        "Conv" | "ConvInteger" | "ConvTranspose" => convolution(site, prng, &x)?,
        "MatMul" | "MatMulInteger" => product(site, &x)?,
        "Gemm" => {
            let (flip_a, flip_b) = (site.int("transA")? != 0, site.int("transB")? != 0);
            let pair = |shape: &[usize], flip: bool| match *shape {
                [.., rows, columns] if flip => [columns, rows],
                [.., rows, columns] => [rows, columns],
                _ => [2, 3],
            };
            let ([m, k], [inner, n]) = (pair(&x, flip_a), pair(&site.shape(1)?, flip_b));
            let k = if site.is_leaf(1) { k } else { inner };
            let c = conforming(&site.shape(2).unwrap_or_default(), &[m, n]);
            vec![(0, pair(&[m, k], flip_a).into()), (1, pair(&[k, n], flip_b).into()), (2, c)]
        }
        "BatchNormalization" | "GroupNormalization" | "InstanceNormalization" => {
            after_first(x.get(1..2)?)
        }
        op if op.ends_with("Normalization") => after_first(&x[site.axis()?..]),
        "QuantizeLinear" | "DequantizeLinear" => {
            let axis = site.axis().filter(|_| site.shape(1).is_some_and(|it| it.len() == 1));
            site.omit("block_size");
            after_first(axis.map_or(&[], |axis| &x[axis..=axis]))
        }
        _ => return None,
    })
}

/// `shape`, changed as little as it takes to broadcast to `target`.
fn conforming(shape: &[usize], target: &[usize]) -> Vec<usize> {
    let pairs = shape.iter().rev().zip(target.iter().rev()).rev();
    pairs.map(|(&size, &wanted)| if size == 1 { 1 } else { wanted }).collect()
}

/// A shape that broadcasts with `other`: narrower, of another rank, or such that the result widens.
pub(super) fn broadcasting(prng: &mut Prng, other: &[usize]) -> Vec<usize> {
    let only = prng.pick(0..other.len()).filter(|_| prng.chance(45));
    let (units, widens) = (prng.of([0, 50, 50, 100]), prng.of([0, 60]));
    let mut axis = |(axis, &size): (usize, &usize)| match size {
        1 if prng.chance(widens) => prng.of([2, 3, 4]),
        _ if only.map_or_else(|| prng.chance(units), |only| only != axis) => 1,
        _ => size,
    };
    let mut shape: Vec<_> = other.iter().enumerate().map(&mut axis).collect();
    match prng.below(10) {
        0..3 => drop(shape.drain(..shape.iter().take_while(|&&size| size == 1).count())),
        3 | 4 => drop(shape.drain(..prng.below(shape.len() + 1))),
        7 => drop(shape.drain(..shape.len().saturating_sub(1))),
        5 | 6 => shape.insert(0, prng.of([1, 1, 2, 3])),
        _ => {}
    }
    shape
}

fn convolution(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<Vec<(usize, Vec<usize>)>> {
    let (old, [_, channels, image @ ..]) = (site.shape(1)?, x) else { return None };
    let mut group = site.int("group")?.max(1) as usize;
    let is_transposed = site.op() == "ConvTranspose";
    let each = if is_transposed { *old.get(1)? } else { old.first()?.div_ceil(group) };
    if !channels.is_multiple_of(group) {
        group = prng.of([1, *channels]).max(1);
        site.set_int("group", group as i64);
    }
    let given = site.ints("kernel_shape").map(|it| it.iter().map(|&n| n as usize).collect());
    let kernel: Vec<_> = given.unwrap_or_else(|| old.iter().skip(2).copied().collect());
    let sizes = kernel.iter().chain(std::iter::repeat(&1)).zip(image);
    let kernel: Vec<_> = sizes.map(|(&size, &most)| size.min(most).max(1)).collect();
    if site.is_given("kernel_shape") {
        site.set_ints("kernel_shape", kernel.iter().map(|&size| size as i64));
    }
    let lead = if is_transposed { [*channels, each] } else { [each * group, channels / group] };
    let bias = (site.op() != "ConvInteger").then(|| (2, vec![each * group]));
    Some([(1, [&lead[..], &kernel].concat())].into_iter().chain(bias).collect())
}

fn product(site: &Site, a: &[usize]) -> Option<Vec<(usize, Vec<usize>)>> {
    let b = site.shape(1)?;
    let (a_batch, b_batch) = (&a[..a.len().saturating_sub(2)], &b[..b.len().saturating_sub(2)]);
    if !site.is_leaf(1) && site.is_leaf(0) {
        let rows = &a[a_batch.len()..a.len().checked_sub(1)?];
        let inner = *b.get(b_batch.len())?;
        return Some(vec![(0, [&conforming(a_batch, b_batch), rows, &[inner]].concat())]);
    }
    let columns = b.get(b_batch.len() + 1..)?;
    Some(vec![(1, [&conforming(b_batch, a_batch)[..], &[*a.last()?], columns].concat())])
}
