//! Sequences of tensors.

use opgauge_onnx::{Container, DType};

use super::slicing::{join, parts};
use super::{Operator, multi, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, covers, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[
    op("ConcatFromSequence", concat),
    op("SequenceAt", at),
    op("SequenceConstruct", |call| {
        sequence(call.input(0)?.dtype(), call.inputs_from(0)?.into_iter().cloned().collect())
    }),
    op("SequenceEmpty", |call| {
        sequence(call.optional_attribute("dtype")?.unwrap_or(DType::F32), Vec::new())
    }),
    op("SequenceErase", erase),
    op("SequenceInsert", insert),
    op("SequenceLength", |call| Value::new(DType::I64, &[], vec![Num::int(items(call, 0)?.len())])),
    multi("SequenceMap", map),
    op("SplitToSequence", split),
];

/// Tensors in one sequence. Each costs about 200 bytes beside its elements.
const MAX_LENGTH: usize = 1 << 20;

fn sequence(dtype: DType, items: Vec<Value>) -> Result<Value> {
    Value::holding(Container::Sequence, dtype, Some(items))
}

fn items<'c>(call: &'c Call, position: usize) -> Result<&'c [Value]> {
    call.input(position)?.items().ok_or_else(|| invalid!("input {position} holds nothing"))
}

/// The position that an input gives, if it is there.
fn position(call: &Call, input: usize) -> Result<Option<i64>> {
    let given = call.optional_input(input).map(Value::single).transpose()?;
    covers!(
        given.is_none_or(|it| !it.is_open()),
        "its position is a value that the spec leaves open"
    );
    Ok(given.map(|it| it.integer() as i64))
}

fn at(call: &Call) -> Result<Value> {
    let (items, position) = (items(call, 0)?, position(call, 1)?.unwrap_or(0));
    Ok(items[shape::position(position, items.len(), "position")?].clone())
}

fn erase(call: &Call) -> Result<Value> {
    let mut items = items(call, 0)?.to_vec();
    items.remove(shape::position(position(call, 1)?.unwrap_or(-1), items.len(), "position")?);
    sequence(call.input(0)?.dtype(), items)
}

fn insert(call: &Call) -> Result<Value> {
    let mut items = items(call, 0)?.to_vec();
    let index = match position(call, 2)?.filter(|&given| given != items.len() as i64) {
        Some(given) => shape::position(given, items.len(), "position")?,
        None => items.len(),
    };
    items.insert(index, call.input(1)?.clone());
    sequence(call.input(0)?.dtype(), items)
}

fn concat(call: &Call) -> Result<Value> {
    let (items, stacks) = (items(call, 0)?, call.attribute::<bool>("new_axis")?);
    covers!(!items.is_empty(), "the spec gives no shape to the join of an empty sequence");
    let rank = items[0].rank();
    require!(items.iter().all(|item| item.rank() == rank), "its tensors must have one rank");
    let axis = shape::axis(call.attribute("axis")?, rank + usize::from(stacks))?;
    let widened = |item: &Value| match stacks {
        true => item.reshape(&[&item.shape()[..axis], &[1], &item.shape()[axis..]].concat()),
        false => Ok(item.clone()),
    };
    let items = items.iter().map(widened).collect::<Result<Vec<_>>>()?;
    join(&items.iter().collect::<Vec<_>>(), axis)
}

fn split(call: &Call) -> Result<Value> {
    let (x, given) = (call.input(0)?, call.optional_input(1));
    let axis = shape::axis(call.attribute("axis")?, x.rank())?;
    let length = x.shape()[axis];
    let mut sizes = shape::sizes(&given.map_or(vec![1], Value::integers), "split")?;
    if given.is_none_or(|given| given.rank() == 0) {
        let chunk = sizes[0];
        require!(chunk > 0, "a scalar `split` must be above zero");
        covers!(length / chunk <= MAX_LENGTH, "a sequence is limited to {MAX_LENGTH} tensors");
        sizes = (0..length).step_by(chunk).map(|start| chunk.min(length - start)).collect();
    }
    let total = sizes.iter().fold(0, |total: usize, &size| total.saturating_add(size));
    require!(total == length, "sizes {sizes:?} do not split {length} elements");
    let mut items = parts(x, axis, sizes)?;
    if given.is_none() && !call.attribute::<bool>("keepdims")? {
        let shape = shape::without(x.shape(), &[axis]);
        items = items.iter().map(|item| item.reshape(&shape)).collect::<Result<_>>()?;
    }
    sequence(x.dtype(), items)
}

/// Runs the body on each position's tensors. An input that is a tensor goes to every run whole.
fn map(call: &Call) -> Result<Vec<Value>> {
    let (body, inputs, length) = (call.graph("body")?, call.inputs_from(0)?, items(call, 0)?.len());
    let mut columns = vec![Vec::new(); body.output.len()];
    for index in 0..length {
        let operand = |input: &&Value| match (input.container(), input.items()) {
            (None, _) => Ok(Value::clone(input)),
            (_, Some(items)) if items.len() == length => Ok(items[index].clone()),
            _ => Err(invalid!("its sequences must have one length")),
        };
        let outputs = call.run_graph(body, inputs.iter().map(operand).collect::<Result<_>>()?)?;
        for (column, output) in columns.iter_mut().zip(outputs) {
            // Errors are sampled when a tensor is passed on, which a sequence's never are by themselves.
            column.push(call.carry(output)?);
        }
    }
    let outputs = columns.into_iter().zip(&body.output).map(|(items, declared)| {
        let dtype = items.first().map(Value::dtype).or(declared.dtype()?);
        sequence(dtype.ok_or_else(|| invalid!("`{}` has no type", declared.name))?, items)
    });
    outputs.collect()
}
