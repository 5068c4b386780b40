//! Follows elements that may be one of several numbers through the operators that keep elements
//! apart, by running such an operator once for each candidate.

use crate::arithmetic::{Choice, Num};
use crate::error::Result;
use crate::value::Value;
use crate::{memory, ops, shape};

/// Runs of one node. With more candidates than this, its results stay open.
const MAX_RUNS: usize = 32;

type Inputs = Vec<Option<Value>>;

/// The outputs of `run`, which runs one node of the operator `op`.
pub(crate) fn followed(
    inputs: Inputs,
    op: &str,
    run: impl Fn(Inputs) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let chooses = |input: &Option<Value>| input.iter().any(|input| !input.choices().is_empty());
    if !inputs.iter().any(chooses) || inputs.iter().skip(ops::inputs_kept_apart(op)).any(chooses) {
        return run(inputs);
    }
    let outputs = run(inputs.clone())?;
    let widest = |input: &Option<Value>| {
        let choices = input.iter().flat_map(Value::choices);
        choices.map(|(_, choice)| choice.count()).max().unwrap_or(1)
    };
    let counts: Vec<_> = inputs.iter().map(widest).collect();
    let runs = counts.iter().fold(1, |runs, &count| count.saturating_mul(runs));
    if runs > MAX_RUNS {
        return Ok(outputs);
    }
    let open_elements = outputs.iter().flat_map(Value::iter).filter(|it| it.is_open()).count();
    let _memory = memory::reserve(open_elements * Choice::bytes(runs))?;

    let open = |output: &Value| -> Vec<(usize, Vec<Num>)> {
        let offsets = (0..output.len()).filter(|&offset| output.get(offset).is_open());
        offsets.map(|offset| (offset, Vec::new())).collect()
    };
    let mut found: Vec<_> = outputs.iter().map(open).collect();
    for positions in shape::indices(&counts) {
        let decide = |(input, position): (&Option<Value>, usize)| {
            input.as_ref().map(|input| decided(input, position)).transpose()
        };
        // A candidate that the operator refuses, such as an index, leaves nothing to follow.
        let results = match run(inputs.iter().zip(positions).map(decide).collect::<Result<_>>()?) {
            Ok(results) => results,
            Err(error) if memory::is_over_the_limit(&error) => return Err(error),
            Err(_) => return Ok(outputs),
        };
        for (found, result) in found.iter_mut().zip(&results) {
            for (offset, candidates) in found {
                candidates.extend(result.choice(*offset).candidates());
            }
        }
    }
    let merged = outputs.into_iter().zip(found).map(|(output, found)| {
        let choices = found.into_iter().map(|(offset, all)| (offset, Choice::among(all)));
        output.replacing(&choices.collect::<Vec<_>>())
    });
    merged.collect()
}

/// The tensor with each choice's candidate at `position`.
fn decided(value: &Value, position: usize) -> Result<Value> {
    let taken = value.choices().iter().map(|(at, choice)| (*at, choice.candidate(position).into()));
    value.clone().replacing(&taken.collect::<Vec<_>>())
}
