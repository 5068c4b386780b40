//! Operators that keep the elements in their order and change only the shape.

use super::{Operator, op};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("Flatten", flatten),
    op("Identity", |call| call.input(0).cloned()),
    op("Reshape", reshape),
    op("Squeeze", squeeze),
    op("Unsqueeze", unsqueeze),
];

fn flatten(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let axis = match call.attribute("axis")? {
        axis if axis == x.rank() as i64 => x.rank(),
        axis => shape::axis(axis, x.rank())?,
    };
    let (outer, inner) = x.shape().split_at(axis);
    x.reshape(&[outer.iter().product(), inner.iter().product()])
}

fn reshape(call: &Call) -> Result<Value> {
    let (x, given) = (call.input(0)?, call.input(1)?.integers());
    let allow_zero = call.optional_attribute("allowzero")?.unwrap_or(false);
    let misfit = || invalid!("shape {:?} cannot become {given:?}", x.shape());
    let inferred = given.iter().position(|&size| size == -1);
    let size = |(axis, &size): (usize, &i64)| match size {
        _ if Some(axis) == inferred => Some(1),
        0 if !allow_zero => x.shape().get(axis).copied(),
        _ => usize::try_from(size).ok(),
    };
    let mut shape: Vec<_> =
        given.iter().enumerate().map(size).collect::<Option<_>>().ok_or_else(misfit)?;
    if let Some(axis) = inferred {
        let rest = opgauge_onnx::element_count(&shape)?;
        shape[axis] = x.len().checked_div(rest).ok_or_else(misfit)?;
    }
    x.reshape(&shape).map_err(|_| misfit())
}

fn squeeze(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let axes = match call.integers("axes")? {
        Some(given) => shape::axis_set(&given, x.rank())?,
        None => (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect(),
    };
    for &axis in &axes {
        require!(x.shape()[axis] == 1, "axis {axis} of shape {:?} must have size 1", x.shape());
    }
    x.reshape(&shape::without(x.shape(), &axes))
}

fn unsqueeze(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let given = call.required_integers("axes")?;
    let rank = x.rank() + given.len();
    // Checks the rank first, since the work below grows with its square.
    opgauge_onnx::element_count(&vec![1; rank])?;
    let mut axes = shape::axes(&given, rank)?;
    axes.sort_unstable();
    let mut shape = x.shape().to_vec();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    x.reshape(&shape)
}
