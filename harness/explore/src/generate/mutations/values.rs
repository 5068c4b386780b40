//! Steps that change the types and values of inputs and weights.

use opgauge_onnx::{DType, Tensor};

use super::{data_leaf, data_slot};
use crate::generate::prng::Prng;
use crate::generate::seeds::Seeds;
use crate::generate::settings::TYPES;
use crate::generate::sketch::{Sketch, Source};
use crate::generate::{data, graft};

pub fn dtype(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let name =
        if prng.chance(80) { graft::main_input(sketch)? } else { data_leaf(sketch, prng)?.0 };
    let (from, to) = (sketch.tensor(&name)?.dtype(), *prng.weighted(TYPES));
    graft::retype(sketch, from, to);
    (from != to).then_some(())
}

/// Computes a run of nodes in another type, between two casts.
pub fn casts(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let (first, slot) = data_slot(sketch, prng, |_| true)?;
    let last = prng.pick(first..sketch.len())?;
    let (operand, result) =
        (sketch.node(first).input[slot].clone(), sketch.node(last).output[0].clone());
    let (back, inner) = (sketch.tensor(&result)?.dtype(), sketch.name());
    sketch.node_mut(last).output[0].clone_from(&inner);
    sketch.add(last + 1, "Cast", &[&inner])?.set_int("to", back.code().into());
    sketch.node_mut(last + 1).output[0] = result;
    let mut cast = sketch.add(first, "Cast", &[&operand])?;
    cast.set_int("to", prng.weighted(TYPES).code().into());
    let converted = cast.output();
    sketch.rewire(first + 1, &operand, &converted);
    Some(())
}

/// Optimisers look for constants such as 0, 1 and 2, and for tensors that hold one value throughout.
pub fn constant(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let takes_fed = prng.chance(20);
    let is_stored = |name: &str| sketch.value(name).is_some_and(|it| it.source == Source::Stored);
    let is_wanted = |name: &str| is_stored(name) || (takes_fed && sketch.is_leaf(name));
    let (at, slot) = data_slot(sketch, prng, is_wanted)?;
    let mut site = sketch.site(at)?;
    let old = site.operand(slot).filter(|old| !old.is_empty())?;
    let (mut values, dtype) = (old.to_f64s(), old.dtype());
    let special = prng.of([0.0, 0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 3.0, 6.0, -2.0]);
    match prng.below(8) {
        0 => values.iter_mut().for_each(|x| *x = -*x),
        1 => {
            let factor = prng.of([0.5, 0.99, 1.001, 1.05, 2.0, 1.0 + 1e-9]);
            values.iter_mut().for_each(|x| *x *= factor);
        }
        2 => values[prng.below(old.len())] = special,
        3 => values[..old.len() - usize::from(old.len() > 1)].fill(special),
        _ => values.fill(special),
    }
    let new = Tensor::from_values(DType::F64, old.shape().to_vec(), values).ok()?;
    let name = site.sketch.leaf(data::retyped(&new, dtype), Source::Stored);
    site.wire(slot, &name);
    Some(())
}

pub fn fed_or_stored(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let leaves = if prng.chance(75) { sketch.data_leaves() } else { sketch.leaves() };
    let name = prng.pick(leaves)?;
    let old = sketch.value(&name)?.clone();
    let source = if old.source == Source::Fed { Source::Stored } else { Source::Fed };
    sketch.set(&name, old.tensor, source);
    Some(())
}

/// Stretches or shifts the main input, so that limits, padding and rounding come into play.
pub fn range(sketch: &mut Sketch, prng: &mut Prng, _: &Seeds) -> Option<()> {
    let name = graft::main_input(sketch)?;
    let old = sketch.tensor(&name)?;
    let range = prng.of([(-40.0, 40.0), (-9.0, -1.0), (1.0, 9.0), (-0.1, 0.1), (0.0, 127.0)]);
    sketch.replace(&name, data::between(prng, old.dtype(), old.shape(), range)?);
    Some(())
}
