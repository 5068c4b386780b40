//! Rules for fused operators, which are the reference's own formulas for them.

use opgauge_reference::{Decomposition, Detail, Request, decompose};

use super::{Rule, Site, rule};
use crate::Dependence;

/// Stands for every operator that has a formula.
const FUSED: &[&str] = &["*"];

pub(super) const RULES: &[Rule] = &[
    rule(FUSED, "its formula, in ONNX's own operators", |site| write(site, Detail::Coarse)),
    rule(FUSED, "its formula, with normalisations and Gelu spelt out", |site| {
        write(site, Detail::Fine)
    }),
];

fn write(site: &Site, detail: Detail) -> Option<()> {
    let operand = |name: &str| {
        let operand = site.step.operands.iter().find(|operand| operand.name == name)?;
        Some((
            operand.tensor.clone(),
            operand.dependence == Dependence::Constant && !operand.guessed,
        ))
    };
    let request = Request { opset: site.opset, detail, stem: &site.stem };
    let Decomposition { nodes, constants } = decompose(site.step.node, operand, request).ok()?;
    site.extend(nodes, constants);
    Some(())
}
