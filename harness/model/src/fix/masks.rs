//! Brings a mask's constant within f16.

use std::collections::HashSet;

use opgauge_onnx::proto::{AttributeValue, ModelProto, TensorProto};
use opgauge_onnx::{FloatFormat, Tensor};
use opgauge_runners::Inputs;

use super::rescale::LIMIT;
use super::rewrite::{Rewrite, changes_nothing};
use crate::deviation::{largest, mapped};
use crate::edit::{Edits, Replacement};
use crate::layers::masks::has_few_levels;
use crate::pass::{Visited, visit};
use crate::rules::Context;
use crate::{Dependence, Error, Walk, Watch};

/// What a mask becomes. Three of them can be added, and nothing that they hide is near their size.
pub(super) const MASK: f64 = 16_384.0;

/// Brings the constants that stand for "leave this out" into range, unless that changes the outputs.
pub(super) fn masks(
    model: &ModelProto,
    samples: &[Inputs],
    context: &Context,
    watch: Watch,
) -> Result<Rewrite, Error> {
    let summary = "its mask's constant brought within f16";
    for with_positive in [true, false] {
        let clamped = |tensor: &Tensor| {
            let low = |x: f64| if x.is_finite() && x < -LIMIT { -MASK } else { x };
            let high = |x: f64| if x.is_finite() && x > LIMIT && with_positive { LIMIT } else { x };
            let is_large =
                tensor.dtype().is_float() && has_few_levels(tensor) && largest(tensor) > LIMIT;
            is_large.then(|| mapped(tensor, |_, x| high(low(x)))).filter(|new| new != tensor)
        };
        let mut found = Rewrite { summary, edits: Edits::default(), values: HashSet::new() };
        visit(Walk::new(model, &samples[0]), watch, &mut |Visited { step, .. }| {
            let mut new = Replacement::of(step.node);
            for operand in step.operands.iter().filter(|it| {
                it.dependence == Dependence::Constant && step.node.input.contains(&it.name)
            }) {
                let Some(value) = clamped(&operand.tensor) else { continue };
                let name = format!("{}_{}_mask", operand.name, context.mark);
                new.nodes[0]
                    .input
                    .iter_mut()
                    .filter(|it| **it == operand.name)
                    .for_each(|it| it.clone_from(&name));
                new.constants.push(TensorProto::new(name, &value));
            }
            let filling =
                step.node.find_attribute("value").and_then(|it| it.t.as_ref()?.to_tensor().ok());
            if let Some(value) = filling
                .filter(|_| step.node.op_type == "ConstantOfShape")
                .and_then(|it| clamped(&it))
            {
                new.nodes[0] = step
                    .node
                    .clone()
                    .with("value", AttributeValue::Tensor(TensorProto::new("", &value).into()));
            }
            if new.nodes[0] != *step.node
                || step.node.input.iter().any(|it| found.values.contains(it))
                    && matches!(&*step.node.op_type, "Expand" | "Cast" | "Where" | "Mul")
            {
                found.values.extend(step.node.output.iter().cloned());
            }
            if new.nodes[0] != *step.node {
                found.edits.insert(step.node, new);
            }
            Ok(())
        })?;
        if found.edits.is_empty()
            || changes_nothing(
                model,
                &found.edits.applied(model),
                samples,
                FloatFormat::F16.unit_roundoff(),
                watch,
            )?
        {
            return Ok(found);
        }
    }
    Ok(Rewrite { summary, edits: Edits::default(), values: HashSet::new() })
}
