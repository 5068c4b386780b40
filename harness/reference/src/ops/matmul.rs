//! Matrix products.

use super::{Operator, op};
use crate::arithmetic::{Math, Matrix};
use crate::error::{Result, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] =
    &[op("MatMul", |call| matmul(call.math, call.input(0)?, call.input(1)?))];

/// NumPy's `matmul`. The elements are left in the accumulator's type.
pub(super) fn matmul(math: &Math, a: &Value, b: &Value) -> Result<Value> {
    require!(a.rank() > 0 && b.rank() > 0, "a scalar cannot be multiplied as a matrix");
    // A vector is one row on the left and one column on the right; that axis is then dropped.
    let (a_batch, rows, depth) = match a.shape() {
        [batch @ .., rows, depth] => (batch, Some(*rows), *depth),
        vector => (&[][..], None, vector[0]),
    };
    let (b_batch, b_depth, columns) = match b.shape() {
        [batch @ .., depth, columns] => (batch, *depth, Some(*columns)),
        vector => (&[][..], vector[0], None),
    };
    require!(depth == b_depth, "shapes {:?} and {:?} cannot be multiplied", a.shape(), b.shape());
    let batch = shape::broadcast(&[a_batch, b_batch])?;
    let shape: Vec<_> = batch.iter().copied().chain(rows).chain(columns).collect();
    let (rows, columns) = (rows.unwrap_or(1), columns.unwrap_or(1));

    let count = shape::checked_count(&shape)?;
    let mut elements = Vec::new();
    for index in shape::indices(&batch).take(count) {
        let a_start = shape::broadcast_offset(a_batch, &index) * rows * depth;
        let b_start = shape::broadcast_offset(b_batch, &index) * depth * columns;
        let product = math.matrix_product(
            Matrix { rows, columns: depth, at: &|row, k| a.get(a_start + row * depth + k) },
            Matrix { rows: depth, columns, at: &|k, column| b.get(b_start + k * columns + column) },
        );
        if elements.is_empty() {
            elements = product;
            elements.reserve_exact(count - elements.len());
        } else {
            elements.extend(product);
        }
    }
    Value::new(a.dtype(), &shape, elements)
}
