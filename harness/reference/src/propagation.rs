//! Evaluates a model, and finds how far its nodes' errors carry by rerunning it with them drawn at
//! random. Worst-case propagation would be useless after a few steps of a recurrence.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use opgauge_onnx::proto::ModelProto;
use opgauge_onnx::{Tensor, power_of_two};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use crate::arithmetic::{Choice, Math, Num};
use crate::boundary::Output;
use crate::error::Result;
use crate::readings::Reader;
use crate::value::Value;
use crate::{ErrorModel, Expected, interpreter, memory, ops, output};

/// Reruns in each of the two groups.
const RERUNS: usize = 8;
/// The propagated bound, in RMS deviations of the larger group.
const DEVIATIONS: f64 = 8.0;
/// The same in mean deviations, of which a normal distribution's RMS is 1.25.
const MEAN_DEVIATIONS: f64 = 10.0;
/// For each element of an output: its spread in two groups, or that and its true value and bound.
const OUTPUT_BYTES: usize = 24;

/// The outputs of `model` under one reading, in the graph's order.
pub(crate) fn outputs(
    model: &ModelProto,
    inputs: &[(String, Tensor)],
    errors: &ErrorModel,
    reader: &Reader,
) -> Result<Vec<Expected>> {
    let math = Math::new(errors);
    let shared = Shared::default();
    let nominal = Evaluation::nominal(&shared, reader);
    let flat = interpreter::run(model, inputs, &math, &nominal)?;
    let values: Vec<_> = flat.iter().map(|output| output.value.clone()).collect();
    let _memory = memory::reserve(values.iter().map(Value::len).sum::<usize>() * OUTPUT_BYTES)?;
    let propagated = nominal.carried_error.into_inner();
    let requantized = nominal.carried_steps.into_inner();
    let mut spreads = vec![Vec::new(); values.len()];
    let mut open_shapes = vec![false; values.len()];
    if propagated {
        for draws in [Draws::PerElement, Draws::PerStep] {
            let rerun = |index| {
                let evaluation = Evaluation::new(draws, index, &shared, reader);
                let flat = interpreter::run(model, inputs, &math, &evaluation)?;
                Ok(flat.into_iter().map(|output| output.value).collect())
            };
            let group = group_spreads(&values, requantized, &mut open_shapes, rerun)?;
            for (spread, group) in spreads.iter_mut().zip(group) {
                spread.resize(group.len(), 0.0f64);
                spread.iter_mut().zip(group).for_each(|(spread, new)| *spread = spread.max(new));
            }
        }
    }
    let elementwise = model.graph.node.iter().all(|node| ops::is_elementwise(&node.operator()))
        && model.graph.initializer.iter().flat_map(|weights| &weights.dims).all(|&dim| dim == 1);
    let outputs =
        flat.into_iter().zip(spreads).zip(open_shapes).map(|((output, spread), open_shape)| {
            let Output { declared, name, value, opens } = output;
            let producer =
                model.graph.node.iter().find(|node| node.output.contains(&declared.name));
            let range = producer.and_then(|node| ops::find(&node.operator())?.range.clone());
            let mut expected = output::expected(&name, &value, errors, &spread);
            (expected.opens, expected.open_shape) = (opens, open_shape);
            expected.requantized = requantized;
            expected.compound = propagated || math.has_summed();
            expected.elementwise = elementwise;
            expected.range = range;
            Ok(expected)
        });
    outputs.collect()
}

/// For each output and element, the bound that one group of reruns gives. It is infinite where a
/// rerun gives another kind of answer, or none. `open_shapes` marks those whose shape changed.
///
/// Rounding to codes turns a small deviation into a rare jump of a whole step. That inflates the
/// RMS but keeps the mean, so the mean is taken of a graph that is `requantized`.
fn group_spreads(
    nominal: &[Value],
    requantized: bool,
    open_shapes: &mut [bool],
    rerun: impl Fn(usize) -> Result<Vec<Value>>,
) -> Result<Vec<Vec<f64>>> {
    let add = |spread: &mut f64, distance: f64| match requantized {
        true => *spread += MEAN_DEVIATIONS * distance / RERUNS as f64,
        false => *spread = norm(*spread, DEVIATIONS * distance / (RERUNS as f64).sqrt()),
    };
    let mut spreads: Vec<_> = nominal.iter().map(|value| vec![0.0; value.len()]).collect();
    for index in 0..RERUNS {
        let outputs = match rerun(index) {
            Err(error) if memory::is_over_the_limit(&error) => return Err(error),
            outputs => outputs.unwrap_or_default(),
        };
        for (position, (value, spreads)) in nominal.iter().zip(&mut spreads).enumerate() {
            let Some(other) = outputs.get(position).filter(|other| other.shape() == value.shape())
            else {
                open_shapes[position] = true;
                spreads.fill(f64::INFINITY);
                continue;
            };
            for (offset, spread) in spreads.iter_mut().enumerate() {
                match (value.get(offset), other.get(offset)) {
                    (a, b) if !a.is_open() && !b.is_open() => add(spread, distance(a, b)),
                    _ => add(spread, farthest(&value.choice(offset), &other.choice(offset))),
                }
            }
        }
    }
    Ok(spreads)
}

/// How far a rerun's candidates for an element are from the true ones.
fn farthest(nominal: &Choice, other: &Choice) -> f64 {
    if nominal.count() == other.count() {
        let pairs = nominal.candidates().zip(other.candidates());
        return pairs.map(|(a, b)| distance(a, b)).fold(0.0, f64::max);
    }
    let nearest = |b| nominal.candidates().map(|a| distance(a, b)).fold(f64::INFINITY, f64::min);
    other.candidates().map(nearest).fold(0.0, f64::max)
}

/// √(a² + b²) of non-negative values, without overflow or underflow in the squares.
fn norm(a: f64, b: f64) -> f64 {
    let (large, small) = (a.max(b), a.min(b));
    if small == 0.0 || large == f64::INFINITY {
        large
    } else {
        large * (1.0 + (small / large) * (small / large)).sqrt()
    }
}

fn distance(nominal: Num, other: Num) -> f64 {
    let gap = (nominal.value() - other.value()).abs();
    if other.is_open() {
        f64::INFINITY
    } else if nominal.value() == other.value() || (nominal.is_nan() && other.is_nan()) {
        0.0
    } else if gap.is_nan() {
        f64::INFINITY
    } else {
        gap
    }
}

/// Allows each element half a step of the scale that fits the tensor into `bits`. No scale fits one
/// that is not finite. A handful of values are taken for parameters, which stay as they are.
pub(crate) fn quantized(value: Value, bits: u32) -> Result<Value> {
    if !value.dtype().is_float() || value.len() <= 4 {
        return Ok(value);
    }
    let size = |x: Num| if x.is_nan() { f64::INFINITY } else { x.value().abs() };
    let step = value.iter().map(size).fold(0.0, f64::max) / (power_of_two(bits as i32 - 1) - 1.0);
    value.map(value.dtype(), |x| x.allowing(step / 2.0).open_if(step == f64::INFINITY))
}

/// Where within its bound each intermediate value is put.
#[derive(Clone, Copy)]
enum Draws {
    /// At the true value.
    None,
    /// Anywhere, each element by itself: noise.
    PerElement,
    /// All of a step's elements at one place: bias.
    PerStep,
}

/// What the nominal run leaves for the reruns.
#[derive(Default)]
pub(crate) struct Shared {
    /// The outputs of the nodes that no draw reaches, by index.
    steady: Mutex<HashMap<usize, Vec<Value>>>,
    /// The inexact operands of tests for equality, by step and by the node's output.
    tested: Mutex<HashMap<(u64, String), Vec<Value>>>,
}

/// One run of the model. Its draws depend only on its index and on the order of its steps.
pub(crate) struct Evaluation<'a> {
    draws: Draws,
    index: usize,
    steps: AtomicU64,
    subgraph_runs: AtomicU64,
    carried_error: AtomicBool,
    carried_steps: AtomicBool,
    pub reader: &'a Reader<'a>,
    shared: &'a Shared,
}

impl<'a> Evaluation<'a> {
    /// The run that keeps every value true.
    pub fn nominal(shared: &'a Shared, reader: &'a Reader<'a>) -> Self {
        Self::new(Draws::None, 0, shared, reader)
    }

    fn new(draws: Draws, index: usize, shared: &'a Shared, reader: &'a Reader<'a>) -> Self {
        Self {
            draws,
            index,
            steps: AtomicU64::new(0),
            subgraph_runs: AtomicU64::new(0),
            carried_error: AtomicBool::new(false),
            carried_steps: AtomicBool::new(false),
            reader,
            shared,
        }
    }

    /// Runs the main graph's node at `index`, but only in the first run if its operands are steady
    /// and it draws nothing itself. Also says whether that is so.
    pub fn once_if(
        &self,
        has_steady_operands: bool,
        index: usize,
        run: impl FnOnce() -> Result<Vec<Value>>,
    ) -> Result<(Vec<Value>, bool)> {
        let steady = || self.shared.steady.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outputs) = has_steady_operands.then(|| steady().get(&index).cloned()).flatten()
        {
            return Ok((outputs, true));
        }
        let steps = self.steps.load(Ordering::Relaxed);
        let outputs = run()?;
        let is_steady = has_steady_operands && self.steps.load(Ordering::Relaxed) == steps;
        if is_steady {
            steady().insert(index, outputs.clone());
        }
        Ok((outputs, is_steady))
    }

    /// In a rerun, the true values of a node's inexact operands, each bounded by how far this run's
    /// is from it. A draw all but never lands on a given number, as a backend's rounding does, so a
    /// test for equality must ask what lies within this reach.
    pub fn reaches(&self, output: &str, operands: &[&Value]) -> Result<Option<Vec<Value>>> {
        let is_inexact = |it: &&Value| it.dtype().is_float() && it.iter().any(Num::is_rounded);
        if !operands.iter().any(is_inexact) {
            return Ok(None);
        }
        let key = (self.steps.load(Ordering::Relaxed), output.to_owned());
        let mut tested = self.shared.tested.lock().unwrap_or_else(PoisonError::into_inner);
        if let Draws::None = self.draws {
            tested.entry(key).or_insert_with(|| operands.iter().copied().cloned().collect());
            return Ok(None);
        }
        let is_alike = |all: &&Vec<Value>| {
            all.iter().map(Value::shape).eq(operands.iter().map(|it| it.shape()))
        };
        let Some(nominal) = tested.get(&key).filter(is_alike) else { return Ok(None) };
        let reach = |[nominal, drawn]: [Num; 2]| match distance(nominal, drawn) {
            drift if drift.is_finite() && !nominal.is_open() => nominal.allowing(drift),
            _ => drawn,
        };
        let pairs = nominal.iter().zip(operands);
        pairs.map(|(a, b)| Value::zip(b.dtype(), [a, b], reach).map(Some)).collect()
    }

    /// Counts one more run of a subgraph, and gives the count.
    pub fn count_subgraph_run(&self) -> u64 {
        self.subgraph_runs.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Replaces an intermediate value by one that a backend might hold.
    pub fn carry(&self, value: Value) -> Result<Value> {
        let step = self.steps.fetch_add(1, Ordering::Relaxed);
        if !value.is_uncertain() {
            return Ok(value);
        }
        self.carried_error.store(true, Ordering::Relaxed);
        let in_steps = value.is_in_steps();
        self.carried_steps.fetch_or(in_steps, Ordering::Relaxed);
        // An integer kernel gets most codes right, so most draws of those stay near the true value.
        let sample = |element: Num, fraction: f64| match in_steps {
            true => element.sample(fraction * fraction * fraction),
            false => element.sample(fraction),
        };
        let mut random = SplitMix64::seed_from_u64(step);
        let shared = match self.draws {
            Draws::None => 0.0,
            // Over the group, each step visits evenly spaced places in an order of its own. Both
            // ends are among them, so a step within reach of its operand's bound is always crossed.
            Draws::PerStep => {
                let mut places: [usize; RERUNS] = std::array::from_fn(|place| place);
                (1..RERUNS).for_each(|i| places.swap(i, random.next_u64() as usize % (i + 1)));
                2.0 * places[self.index] as f64 / (RERUNS - 1) as f64 - 1.0
            }
            Draws::PerElement => {
                let mut random = SplitMix64::seed_from_u64(random.next_u64() ^ self.index as u64);
                let mut fraction = || random.next_u64() as i64 as f64 / i64::MAX as f64;
                let samples = value.iter().map(|element| sample(element, fraction()));
                let samples = Value::new(value.dtype(), value.shape(), samples.collect())?;
                return Ok(value.choices_among(samples));
            }
        };
        Ok(value.choices_among(value.map(value.dtype(), |element| sample(element, shared))?))
    }
}
