//! Operators that run subgraphs.

use opgauge_onnx::DType;
use opgauge_onnx::proto::{Dimension, GraphProto, ValueInfoProto};

use super::slicing::join;
use super::{Operator, multi};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, covers, invalid, require};
use crate::interpreter::MAX_SUBGRAPH_RUNS;
use crate::value::Value;
use crate::{Error, shape};

pub(super) const OPERATORS: &[Operator] = &[
    multi("If", branch),
    multi("Loop", repeat),
    multi("Scan", |call| if call.version() < 9 { batched_scan(call) } else { scan(call) }),
];

fn holds(condition: &Value) -> Result<bool> {
    require!(condition.dtype() == DType::Bool, "a condition cannot be {}", condition.dtype());
    let truth = condition.single()?;
    if truth.is_open() {
        let cause = "its condition is a value that the spec leaves open";
        return Err(Error::Unsupported(cause.into()));
    }
    Ok(truth.is_true())
}

fn branch(call: &Call) -> Result<Vec<Value>> {
    let taken = if holds(call.input(0)?)? { "then_branch" } else { "else_branch" };
    call.run_graph(call.graph(taken)?, Vec::new())
}

fn repeat(call: &Call) -> Result<Vec<Value>> {
    let body = call.graph("body")?;
    let limit = call.optional_input(0).map(Value::single).transpose()?;
    let limit = limit.map_or(i128::MAX, Num::integer);
    // With no initial condition, the one that the body gives is ignored.
    let conditional = call.optional_input(1).is_some();
    let mut state = vec![match call.optional_input(1) {
        Some(condition) => condition.clone(),
        None => Value::new(DType::Bool, &[], vec![Num::bool(true)])?,
    }];
    state.extend(call.inputs_from(2)?.into_iter().cloned());
    let can_stop = !holds(&state[0])? || (conditional && !keeps_condition(body));
    covers!(
        can_stop || limit <= MAX_SUBGRAPH_RUNS.into(),
        "it would run past the limit of {MAX_SUBGRAPH_RUNS} loop trips"
    );
    let mut trips = Trips::new(body, state)?;
    let mut trip = 0;
    while trip < limit && (!conditional || holds(&trips.state[0])?) {
        let number = Value::new(DType::I64, &[], vec![Num::int(trip)])?;
        trips.run(call, [&[number], &trips.state[..]].concat())?;
        trip += 1;
    }
    Ok(trips.outputs()?.split_off(1))
}

/// Whether a loop's body hands its condition back untouched.
fn keeps_condition(body: &GraphProto) -> bool {
    let (Some(given), Some(returned)) = (body.input.get(1), body.output.first()) else {
        return false;
    };
    let source = body.node.iter().rev().fold(&returned.name, |name, node| {
        let copies = node.op_type == "Identity" && node.output.first() == Some(name);
        node.input.first().filter(|_| copies).unwrap_or(name)
    });
    *source == given.name
}

fn scan(call: &Call) -> Result<Vec<Value>> {
    let inputs = call.inputs_from(0)?;
    let (state, sequences) = inputs.split_at(state_count(call, inputs.len())?);
    let axes = per_item(call, "scan_input_axes", sequences.len())?;
    let directions = per_item(call, "scan_input_directions", sequences.len())?;
    let mut ordered = Vec::new();
    for ((sequence, axis), direction) in sequences.iter().zip(axes).zip(directions) {
        let axis = shape::axis(axis, sequence.rank())?;
        let mut order: Vec<_> = (0..sequence.rank()).collect();
        order[..=axis].rotate_right(1);
        ordered.push(directed(&sequence.transpose(&order)?, direction)?);
    }
    let mut outputs = fold(call, state.iter().copied().cloned().collect(), &ordered)?;
    let stacks = &mut outputs[state.len()..];
    let axes = per_item(call, "scan_output_axes", stacks.len())?;
    let directions = per_item(call, "scan_output_directions", stacks.len())?;
    for ((stack, axis), direction) in stacks.iter_mut().zip(axes).zip(directions) {
        let mut order: Vec<_> = (0..stack.rank()).collect();
        order[..=shape::axis(axis, stack.rank())?].rotate_left(1);
        *stack = directed(stack, direction)?.transpose(&order)?;
    }
    Ok(outputs)
}

/// Opset 8 scans each sample of a batch by itself, and leaves open what follows a short sequence.
fn batched_scan(call: &Call) -> Result<Vec<Value>> {
    let inputs = call.inputs_from(1)?;
    let (state, sequences) = inputs.split_at(state_count(call, inputs.len())?);
    let directions = per_item(call, "directions", sequences.len())?;
    let &[batch, longest, ..] = sequences[0].shape() else {
        return Err(invalid!("a scanned input must have a batch axis and a sequence axis"));
    };
    require!(
        batch > 0
            && state.iter().all(|value| value.shape().starts_with(&[batch]))
            && sequences.iter().all(|value| value.shape().starts_with(&[batch, longest])),
        "its inputs must share one batch size, above zero, and one sequence length"
    );
    let lengths = match call.optional_input(0) {
        Some(given) => shape::sizes(&given.integers(), "sequence_lens")?,
        None => vec![longest; shape::checked_count(&[batch])?],
    };
    require!(
        lengths.len() == batch && lengths.iter().all(|&length| length <= longest),
        "sequence_lens {lengths:?} do not fit {batch} sequences of {longest}"
    );
    let mut samples = Vec::new();
    for (sample, &length) in lengths.iter().enumerate() {
        let own = |(sequence, &direction): (&&Value, _)| {
            directed(&item(sequence, sample)?.take(0, length, |t| t)?, direction)
        };
        let ordered: Vec<_> = sequences.iter().zip(&directions).map(own).collect::<Result<_>>()?;
        let initial = state.iter().map(|value| item(value, sample)).collect::<Result<_>>()?;
        let mut outputs = fold(call, initial, &ordered)?;
        for stack in &mut outputs[state.len()..] {
            let open = call.number(stack.dtype(), 0).open_if(true);
            let shape = [&[longest], &stack.shape()[1..]].concat();
            *stack = Value::from_fn(stack.dtype(), &shape, |index| {
                if index[0] < length { stack.at(index) } else { open }
            })?;
        }
        samples.push(outputs);
    }
    (0..samples[0].len()).map(|n| stacked(samples.iter().map(|outputs| &outputs[n]))).collect()
}

fn state_count(call: &Call, inputs: usize) -> Result<usize> {
    let scanned: usize = call.attribute("num_scan_inputs")?;
    require!((1..=inputs).contains(&scanned), "it cannot scan {scanned} of {inputs} inputs");
    Ok(inputs - scanned)
}

/// An attribute with one entry for each scanned input or output; zeros if it is omitted.
fn per_item(call: &Call, name: &str, count: usize) -> Result<Vec<i64>> {
    let list = call.optional_attribute(name)?.unwrap_or_else(|| vec![0; count]);
    require!(list.len() == count, "`{name}` must have {count} entries, not {}", list.len());
    Ok(list)
}

fn directed(sequence: &Value, direction: i64) -> Result<Value> {
    let length = sequence.shape()[0];
    match direction {
        0 => Ok(sequence.clone()),
        1 => sequence.take(0, length, |t| length - 1 - t),
        other => Err(invalid!("direction {other} must be 0 or 1")),
    }
}

fn item(sequence: &Value, position: usize) -> Result<Value> {
    sequence.take(0, 1, |_| position)?.reshape(&sequence.shape()[1..])
}

/// Joins one item or more along a new first axis.
fn stacked<'a>(items: impl Iterator<Item = &'a Value>) -> Result<Value> {
    let rows = items.map(|item| item.reshape(&[&[1], item.shape()].concat()));
    join(&rows.collect::<Result<Vec<_>>>()?.iter().collect::<Vec<_>>(), 0)
}

/// Runs a scan's body along the first axis of `sequences`.
fn fold(call: &Call, state: Vec<Value>, sequences: &[Value]) -> Result<Vec<Value>> {
    let length = sequences[0].shape()[0];
    require!(
        sequences.iter().all(|sequence| sequence.shape()[0] == length),
        "the scanned inputs must have one length"
    );
    let mut trips = Trips::new(call.graph("body")?, state)?;
    for t in 0..length {
        let items = sequences.iter().map(|sequence| item(sequence, t));
        trips
            .run(call, trips.state.iter().cloned().map(Ok).chain(items).collect::<Result<_>>()?)?;
    }
    trips.outputs()
}

/// What a body has given so far: its latest state, and every trip's scan outputs.
struct Trips<'a> {
    body: &'a GraphProto,
    state: Vec<Value>,
    scanned: Vec<Vec<Value>>,
    scanned_elements: usize,
}

impl<'a> Trips<'a> {
    fn new(body: &'a GraphProto, state: Vec<Value>) -> Result<Self> {
        let (given, carried) = (body.output.len(), state.len());
        require!(given >= carried, "its body gives {given} outputs, but must carry {carried}");
        Ok(Self { body, state, scanned: vec![Vec::new(); given - carried], scanned_elements: 0 })
    }

    fn run(&mut self, call: &Call, inputs: Vec<Value>) -> Result<()> {
        let mut outputs = call.run_graph(self.body, inputs)?;
        for (items, item) in self.scanned.iter_mut().zip(outputs.split_off(self.state.len())) {
            require!(item.container().is_none(), "a scan output must be a tensor");
            self.scanned_elements = shape::checked_count(&[self.scanned_elements + item.len()])?;
            items.push(item);
        }
        self.state = outputs;
        Ok(())
    }

    /// The state, then each scan output with the trips along its first axis.
    fn outputs(self) -> Result<Vec<Value>> {
        let declared = &self.body.output[self.state.len()..];
        let stacks = self.scanned.iter().zip(declared).map(|(items, declared)| {
            if items.is_empty() { empty_stack(declared) } else { stacked(items.iter()) }
        });
        self.state.into_iter().map(Ok).chain(stacks).collect()
    }
}

/// With no trip to show it, a scan output has the type that the body declares.
fn empty_stack(declared: &ValueInfoProto) -> Result<Value> {
    let sizes = |dims: &[Dimension]| dims.iter().map(Dimension::size).collect::<Option<Vec<_>>>();
    match (declared.dtype()?, declared.dims().and_then(sizes)) {
        (Some(dtype), Some(shape)) => Value::new(dtype, &[&[0], &shape[..]].concat(), Vec::new()),
        _ => Err(Error::Unsupported(format!(
            "it makes no trip, and its body does not declare the type and shape of `{}`",
            declared.name
        ))),
    }
}
