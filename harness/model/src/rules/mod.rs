//! Ways of writing an operator with others. None is trusted until `check` has tried it.
//!
//! To add one, write a function over [`Site`] in its family's file, and a line in that file's table.

mod check;
mod elementary;
mod elementwise;
mod fused;
mod general;
mod limits;
mod site;
mod structural;
#[cfg(test)]
mod tests;

use opgauge_results::audit::Rejection;

pub(crate) use check::{Checker, Choice};
pub(crate) use site::Replacement;
use site::Site;

use crate::Step;

pub(crate) struct Rule {
    /// The operators that it is for. Empty for a rule that keeps the operator, and suits any.
    ops: &'static [&'static str],
    /// What it puts in the node's place.
    pub summary: &'static str,
    /// `None` where it does not apply.
    write: fn(&Site) -> Option<()>,
}

const fn rule(
    ops: &'static [&'static str],
    summary: &'static str,
    write: fn(&Site) -> Option<()>,
) -> Rule {
    Rule { ops, summary, write }
}

impl Rule {
    /// `mark` goes into every new name, and occurs in none of the model's.
    pub fn draft(&self, step: &Step, mark: &str) -> Option<Replacement> {
        let site = Site::new(step, mark)?;
        (self.write)(&site)?;
        Some(site.finish())
    }

    pub fn rejection(&self, why: String) -> Rejection {
        Rejection { rule: self.summary.to_owned(), why }
    }
}

/// The rules that may replace a node of `op`, in order of preference.
fn candidates(op: &str) -> impl Iterator<Item = &'static Rule> {
    let own = [elementwise::RULES, elementary::RULES, structural::RULES].into_iter().flatten();
    let own = own.filter(move |rule| rule.ops.contains(&op));
    let formulas = if opgauge_reference::is_decomposable(op) { fused::RULES } else { &[] };
    general::EXACT.iter().chain(own).chain(formulas).chain(general::CASTS)
}
