//! Einstein summation.

use std::collections::BTreeMap;

use super::{Operator, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, covers, invalid, require};
use crate::shape;
use crate::value::Value;

pub(super) const OPERATORS: &[Operator] = &[op("Einsum", einsum)];

/// Products in one Einsum, which is evaluated term by term.
const MAX_TERMS: usize = 1 << 32;

/// In this order an implicit output lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the axes that an ellipsis stands for, counted back from the last, which is −1.
    Ellipsis(isize),
    Letter(char),
}

/// A term's labels. `ellipsis` gives the axes that one stands for, from the number of letters.
fn labels(term: &str, ellipsis: impl Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) =
        term.split_once("...").map_or((term, None), |(before, after)| (before, Some(after)));
    let letters = [before, after.unwrap_or_default()].concat();
    require!(
        letters.chars().all(|c| c.is_ascii_alphabetic()),
        "`{term}` is not a term of an equation"
    );
    let hidden = after.map_or(0, |_| ellipsis(letters.len())) as isize;
    let letters = |text: &str| text.chars().map(Label::Letter).collect::<Vec<_>>();
    Ok([
        letters(before),
        (-hidden..0).map(Label::Ellipsis).collect(),
        letters(after.unwrap_or_default()),
    ]
    .concat())
}

fn einsum(call: &Call) -> Result<Value> {
    let operands = call.inputs_from(0)?;
    let equation = call.attribute::<String>("equation")?.replace(' ', "");
    let (left, right) = equation
        .split_once("->")
        .map_or((&equation[..], None), |(left, right)| (left, Some(right)));
    require!(
        left.split(',').count() == operands.len(),
        "`{equation}` does not have {} operands",
        operands.len()
    );

    let mut terms = Vec::new();
    let mut sizes = BTreeMap::new();
    for (term, operand) in left.split(',').zip(&operands) {
        let labels = labels(term, |letters| operand.rank().saturating_sub(letters))?;
        require!(
            labels.len() == operand.rank(),
            "`{term}` does not suit shape {:?}",
            operand.shape()
        );
        for (&label, &dim) in labels.iter().zip(operand.shape()) {
            let size = sizes.entry(label).or_insert(dim);
            *size = shape::broadcast(&[&[*size], &[dim]])
                .map_err(|_| invalid!("the sizes in `{equation}` disagree"))?[0];
        }
        terms.push(labels);
    }
    let is_hidden = |label: &Label| matches!(label, Label::Ellipsis(_));
    let kept = match right {
        Some(right) => labels(right, |_| sizes.keys().filter(|label| is_hidden(label)).count())?,
        None => {
            let once =
                |label: &Label| terms.iter().flatten().filter(|&other| other == label).count() == 1;
            sizes.keys().copied().filter(|label| is_hidden(label) || once(label)).collect()
        }
    };
    let sound =
        (0..kept.len()).all(|i| sizes.contains_key(&kept[i]) && !kept[..i].contains(&kept[i]));
    require!(sound, "the output of `{equation}` repeats a label or has a new one");
    let summed: Vec<_> = sizes.keys().copied().filter(|label| !kept.contains(label)).collect();
    let extents = |labels: &[Label]| labels.iter().map(|label| sizes[label]).collect::<Vec<_>>();
    let count = shape::checked_count(&extents(&summed))?;
    covers!(
        count * shape::checked_count(&extents(&kept))? <= MAX_TERMS,
        "it has over the limit of {MAX_TERMS} terms"
    );

    // For each operand, how far one step along each of `labels` moves in it.
    let strides = |labels: &[Label]| -> Vec<Vec<usize>> {
        let of_operand = |(term, operand): (&Vec<Label>, &&Value)| {
            let axes = || term.iter().zip(operand.shape()).zip(shape::strides(operand.shape()));
            let stride = |label| {
                axes()
                    .filter(|&((of, &dim), _)| of == label && dim > 1)
                    .map(|(_, stride)| stride)
                    .sum()
            };
            labels.iter().map(stride).collect()
        };
        terms.iter().zip(&operands).map(of_operand).collect()
    };
    let (kept_strides, summed_strides, summed_extents) =
        (strides(&kept), strides(&summed), extents(&summed));
    let offset = |strides: &[usize], index: &[usize]| {
        strides.iter().zip(index).map(|(s, i)| s * i).sum::<usize>()
    };
    Value::from_fn(operands[0].dtype(), &extents(&kept), |index| {
        let mut inner = vec![0; summed.len()];
        let pairs = (0..count).map(|_| {
            let factor = |i: usize| {
                operands[i]
                    .get(offset(&kept_strides[i], index) + offset(&summed_strides[i], &inner))
            };
            // Backends contract two operands at a time, and store what lies between in their type.
            let rest = (1..operands.len()).map(factor).reduce(|a, b| a * b);
            let pair = (factor(0), rest.unwrap_or(Num::int(1)));
            shape::advance(&summed_extents, &mut inner);
            pair
        });
        call.math.dot(pairs)
    })
}
