//! Turns a value that the graph gave into what the judge is to expect.

use opgauge_judge::{Element, Expected};
use opgauge_onnx::{DType, Tensor};

use crate::ErrorModel;
use crate::arithmetic::{Num, Working};
use crate::value::Value;

/// `propagated` is added to the elements' own bounds, unless it is empty.
pub(crate) fn expected(
    name: &str,
    value: &Value,
    errors: &ErrorModel,
    propagated: &[f64],
) -> Expected {
    let dtype = value.dtype();
    let (values, mut bounds, mut exact) = match value.as_stored() {
        Some(tensor) => (tensor.clone(), Vec::new(), true),
        None => match value.as_computed() {
            Some(elements) => parts(dtype, elements.iter().copied()),
            None => parts(dtype, value.iter()),
        },
    };
    let others = value.choices().iter().map(|(_, choice)| choice.count() - 1);
    let mut alternatives = Vec::with_capacity(others.sum());
    for (offset, choice) in value.choices() {
        let propagated = propagated.get(*offset).unwrap_or(&0.0);
        let element = |x: Num| Element { value: x.scalar(), bound: x.bound() + propagated };
        alternatives.extend(choice.candidates().skip(1).map(|other| (*offset, element(other))));
        bounds[*offset] = choice.first().bound();
        exact &= !choice.candidates().any(Num::is_rounded);
    }
    bounds.resize(bounds.len().max(propagated.len()), 0.0);
    bounds.iter_mut().zip(propagated).for_each(|(bound, propagated)| *bound += propagated);
    let mut expected = Expected::new(name, dtype, value.shape(), values, bounds);
    (expected.working, expected.exact) = (Working::of(dtype, errors).dtype, exact);
    expected.alternatives = alternatives;
    expected
}

/// The unrounded values, their bounds unless all are zero, and whether no rounding lies behind them.
fn parts(dtype: DType, elements: impl Iterator<Item = Num> + Clone) -> (Tensor, Vec<f64>, bool) {
    let values = match dtype.is_float() {
        true => Tensor::vector(DType::F64, elements.clone().map(Num::value)),
        false => Tensor::vector(dtype, elements.clone().map(Num::scalar)),
    };
    let exact = elements.clone().all(|element| element.is_open() || !element.is_rounded());
    let bounds = elements.map(Num::bound);
    let has_bounds = bounds.clone().any(|bound| bound != 0.0);
    (values, if has_bounds { bounds.collect() } else { Vec::new() }, exact)
}
