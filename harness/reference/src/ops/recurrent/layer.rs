//! What the recurrent operators share: operands, layouts, directions, lengths and the time loop.

use super::activation::Activation;
use crate::arithmetic::{Choice, Matrix, Num, Working};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::ops::arithmetic::{larger, smaller};
use crate::shape;
use crate::value::Value;

/// What sets one operator's operands apart.
pub(super) struct CellKind {
    pub gates: usize,
    /// The hidden state, and for LSTM the cell's.
    pub states: usize,
    pub activations: &'static [&'static str],
}

/// One node's operands, checked, with the sequence as the first axis.
struct Layer<'a> {
    call: &'a Call<'a>,
    working: Working,
    x: Value,
    w: &'a Value,
    r: &'a Value,
    bias: Option<&'a Value>,
    peepholes: Option<&'a Value>,
    clip: Option<f64>,
    batch: usize,
    hidden: usize,
}

/// One time step in one direction. Its vectors hold `hidden` units for each batch entry.
pub(super) struct Step<'a> {
    layer: &'a Layer<'a>,
    direction: usize,
    activations: &'a [Activation],
    /// X·Wᵀ for each batch entry, gate and unit.
    projected: Vec<Num>,
}

/// Gives Y and then each state's last value. `advance` takes the states one step on.
pub(super) fn run(
    call: &Call,
    kind: &CellKind,
    advance: impl Fn(&Step, &[Vec<Num>]) -> Vec<Vec<Num>>,
) -> Result<Vec<Value>> {
    let reversed: &[bool] = match call.attribute::<String>("direction")?.as_str() {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => return Err(invalid!("`{other}` is not a direction")),
    };
    let directions = reversed.len();
    let batch_first = call.optional_attribute("layout")?.unwrap_or(false);
    let swap = |x: &Value| x.dims::<3>().and(Ok(if batch_first { [1, 0, 2] } else { [0, 1, 2] }));
    let swapped = |x: &Value| x.transpose(&swap(x)?);
    let layer = Layer::of(call, kind, swapped(call.input(0)?)?, directions)?;
    let (dtype, steps, batch, hidden) =
        (layer.x.dtype(), layer.x.shape()[0], layer.batch, layer.hidden);
    let activations = Activation::all(call, kind.activations, directions)?;

    let (y_shape, state_shape) = ([steps, directions, batch, hidden], [directions, batch, hidden]);
    let zero = call.number(dtype, 0);
    let mut y = vec![zero; shape::checked_count(&y_shape)?];
    let mut last = vec![vec![zero; shape::checked_count(&state_shape)?]; kind.states];
    let lengths = lengths(call, batch, steps)?;
    let initial = |state: usize| match call.optional_input(5 + state) {
        Some(given) => swapped(given),
        None => Value::from_fn(dtype, &state_shape, |_| call.number(dtype, 0)),
    };
    let initial = (0..kind.states).map(initial).collect::<Result<Vec<_>>>()?;
    require!(
        initial.iter().all(|state| state.shape() == state_shape),
        "an initial state does not fit {directions} directions, a batch of {batch} and {hidden} units"
    );

    let size = batch * hidden;
    for (direction, activations) in activations.chunks(kind.activations.len()).enumerate() {
        let start = |state: &Value| state.iter().skip(direction * size).take(size).collect();
        let mut states: Vec<Vec<Num>> = initial.iter().map(start).collect();
        for count in 0..if batch == 0 { 0 } else { steps } {
            let time = |b: usize| match reversed[direction] {
                true => lengths[b].saturating_sub(count + 1),
                false => count,
            };
            let step = Step {
                layer: &layer,
                direction,
                activations,
                projected: layer.project(direction, time),
            };
            let new = advance(&step, &states);
            for b in (0..batch).filter(|&b| count < lengths[b] || !reversed[direction]) {
                let units = b * hidden..(b + 1) * hidden;
                let at = shape::offset(&y_shape, &[time(b), direction, b, 0]);
                y[at..at + hidden].copy_from_slice(&new[0][units.clone()]);
                for (last, new) in last.iter_mut().zip(&new).filter(|_| count < lengths[b]) {
                    last[direction * size..][units.clone()].copy_from_slice(&new[units.clone()]);
                }
            }
            let carry =
                |state| Ok(call.carry(Value::new(dtype, &[size], state)?)?.iter().collect());
            states = new.into_iter().map(carry).collect::<Result<_>>()?;
        }
    }

    // The spec does not say what Y holds past a sequence's end: zeros, a state that is held, or the
    // recurrence run on. Nor does it say whether a sequence with no steps keeps its first state.
    let length = |unit: usize| lengths[unit / hidden % batch];
    let y = Value::from_offsets(dtype, &y_shape, |offset| {
        let (time, unit) = (offset / (directions * size), offset % (directions * size));
        match time < length(unit) {
            true => Choice::from(y[offset]),
            false => zero.or([initial[0].get(unit), last[0][unit], y[offset]]),
        }
    })?;
    let last = last.iter().zip(&initial).map(|(last, initial)| {
        let state = |unit: usize| last[unit].or((length(unit) == 0).then(|| initial.get(unit)));
        swapped(&Value::from_offsets(dtype, &state_shape, state)?)
    });
    let order = if batch_first { [2, 0, 1, 3] } else { [0, 1, 2, 3] };
    std::iter::once(y.transpose(&order)).chain(last).collect()
}

fn lengths(call: &Call, batch: usize, steps: usize) -> Result<Vec<usize>> {
    let Some(given) = call.optional_input(4) else { return Ok(vec![steps; batch]) };
    let lengths = shape::sizes(&given.integers(), "sequence_lens")?;
    require!(
        given.shape() == [batch] && lengths.iter().all(|&length| length <= steps),
        "sequence_lens must hold {batch} lengths of at most {steps}"
    );
    Ok(lengths)
}

impl<'a> Layer<'a> {
    fn of(call: &'a Call<'a>, kind: &CellKind, x: Value, directions: usize) -> Result<Self> {
        let (w, r) = (call.input(1)?, call.input(2)?);
        let (bias, peepholes) = (call.optional_input(3), call.optional_input(7));
        let [_, batch, features] = x.dims()?;
        let hidden = call.optional_attribute("hidden_size")?.unwrap_or(r.dims::<3>()?[2]);
        require!(hidden > 0, "hidden_size must be at least 1");
        let rows = hidden.saturating_mul(kind.gates);
        for (name, given, shape) in [
            ("W", Some(w), &[directions, rows, features][..]),
            ("R", Some(r), &[directions, rows, hidden]),
            ("B", bias, &[directions, rows.saturating_mul(2)]),
            ("P", peepholes, &[directions, hidden.saturating_mul(3)]),
        ] {
            let given = given.map_or(shape, Value::shape);
            require!(given == shape, "{name} has shape {given:?}, but must have {shape:?}");
        }
        let clip = call.optional_attribute::<f64>("clip")?;
        require!(clip.is_none_or(|clip| clip > 0.0), "clip must be positive");
        let working = call.working(x.dtype());
        Ok(Self { call, working, x, w, r, bias, peepholes, clip, batch, hidden })
    }

    /// X·Wᵀ, where each batch entry is at the step that `time` gives it.
    fn project(&self, direction: usize, time: impl Fn(usize) -> usize + Sync) -> Vec<Num> {
        let (rows, features) = (self.w.shape()[1], self.w.shape()[2]);
        let weight = |k, row| self.w.get((direction * rows + row) * features + k);
        self.call.math.matrix_product(
            Matrix { rows: self.batch, columns: features, at: &|b, k| self.x.at(&[time(b), b, k]) },
            Matrix { rows: features, columns: rows, at: &weight },
        )
    }
}

impl Step<'_> {
    /// A vector from each unit's position in it.
    pub fn each(&self, unit: impl Fn(usize) -> Num) -> Vec<Num> {
        (0..self.layer.batch * self.layer.hidden).map(unit).collect()
    }

    /// X·Wᵀ + H·Rᵀ + Wb + Rb for one gate.
    pub fn gate(&self, gate: usize, state: &[Num]) -> Vec<Num> {
        let recurrent = self.recurrent_part(gate, state);
        self.each(|n| self.input_part(gate, n) + recurrent[n])
    }

    /// X·Wᵀ + Wb for one gate and unit.
    pub fn input_part(&self, gate: usize, n: usize) -> Num {
        let (b, row) = (n / self.layer.hidden, self.row(gate, n));
        self.biased(self.projected[b * self.layer.w.shape()[1] + row], row)
    }

    /// H·Rᵀ + Rb for one gate.
    pub fn recurrent_part(&self, gate: usize, state: &[Num]) -> Vec<Num> {
        let Layer { call, r, batch, hidden, .. } = *self.layer;
        let first = self.direction * r.shape()[1] + gate * hidden;
        let weight = |k, unit| r.get((first + unit) * hidden + k);
        let products = call.math.matrix_product(
            Matrix { rows: batch, columns: hidden, at: &|b, k| state[b * hidden + k] },
            Matrix { rows: hidden, columns: hidden, at: &weight },
        );
        self.each(|n| self.biased(products[n], r.shape()[1] + self.row(gate, n)))
    }

    /// `x` + P ⊙ C for one gate and unit.
    pub fn with_peephole(&self, gate: usize, n: usize, x: Num, cell: Num) -> Num {
        self.layer.peepholes.map_or(x, |p| x + p.at(&[self.direction, self.row(gate, n)]) * cell)
    }

    /// The spec's f, g or h, by position, of `x` clipped.
    pub fn activate(&self, function: usize, x: Num) -> Num {
        let limit = self.layer.clip.map(|clip| x.constant(clip).saturated());
        let clipped = |c: Num| larger(smaller(x, c).or_open(), -c).or_open();
        self.activate_unclipped(function, limit.map_or(x, clipped))
    }

    pub fn activate_unclipped(&self, function: usize, x: Num) -> Num {
        self.activations[function].apply(self.layer.call.math, x)
    }

    fn row(&self, gate: usize, n: usize) -> usize {
        gate * self.layer.hidden + n % self.layer.hidden
    }

    fn biased(&self, product: Num, column: usize) -> Num {
        let product = product.to(self.layer.working);
        self.layer.bias.map_or(product, |bias| product + bias.at(&[self.direction, column]))
    }
}
