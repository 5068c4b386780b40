//! Ways of writing an operator with others.
//!
//! To add one, give its formula in `formulas.toml`. One that needs ranks or sizes is a function over
//! [`Site`] in its family's file, with a line in that file's table. A test holds every rule to its
//! operator's cases on the reference, and `model fix` tries it on the backend before it is used.

pub(crate) mod cases;
mod elementary;
mod elementwise;
mod formula;
pub(crate) mod general;
mod layout;
mod limits;
mod normalization;
mod quantized;
mod site;
mod structural;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub(crate) use formula::reduced_axes;
pub(crate) use site::{Context, Draft, Site, Term, inner_steps};

use crate::Step;

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    /// The operators that it is for. Empty for a rule that keeps the operator, and suits any.
    ops: &'static [&'static str],
    /// What it puts in the node's place.
    pub summary: &'static str,
    how: How,
}

#[derive(Clone, Copy)]
enum How {
    /// Gives `None` where it does not apply.
    Code(fn(&Site) -> Option<()>),
    Formula(&'static formula::Declared),
}

const fn rule(
    ops: &'static [&'static str],
    summary: &'static str,
    write: fn(&Site) -> Option<()>,
) -> Rule {
    Rule { ops, summary, how: How::Code(write) }
}

impl Rule {
    /// `None` if the rule does not apply, or needs operators or types that the model's opset lacks.
    pub fn draft(&self, step: &Step, context: &Context) -> Option<Draft> {
        let site = Site::new(step, context)?;
        match self.how {
            How::Code(write) => write(&site),
            How::Formula(declared) => declared.write(&site),
        }?;
        site.finish().folded(step)
    }

    pub fn keeps_the_operator(&self) -> bool {
        self.ops.is_empty()
    }
}

/// The rules that are for particular operators.
fn own_rules() -> &'static [Rule] {
    static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        let coded = [
            elementwise::RULES,
            elementary::RULES,
            layout::RULES,
            normalization::RULES,
            quantized::RULES,
            structural::RULES,
        ];
        formula::rules().chain(coded.into_iter().flatten().copied()).collect()
    });
    &RULES
}

/// The rules that may replace a node of `op`, in order of preference.
pub(crate) fn candidates(op: &str) -> impl Iterator<Item = &'static Rule> {
    let own = own_rules().iter().filter(move |rule| rule.ops.contains(&op));
    let formulas = if opgauge_reference::is_decomposable(op) { general::FUSED } else { &[] };
    general::EXACT.iter().chain(own).chain(formulas).chain(general::AROUND)
}
