//! The rewrites to try for a group of nodes, in order.

use crate::Step;
use crate::rules::{self, Rule, general};

/// A replacement may hold nodes that need one too, to this depth.
const DEEPEST: usize = 2;
/// In a group of more nodes than this, only the rules for particular operators are tried.
const SMALL_GROUP: usize = 8;

/// A rule for one node of a group, and what is done to the nodes that it writes.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub position: usize,
    pub rule: &'static Rule,
    pub then: Then,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Then {
    Nothing,
    /// Those that the backend fails on are replaced in their turn.
    Mend,
    Rescale,
}

/// What to try for a group, the plainest first.
pub(super) fn plans(group: &[Step], is_miss: bool, is_misshapen: bool, depth: usize) -> Vec<Plan> {
    let mut plans = Vec::new();
    let is_fit = |rule: &&Rule| group.len() <= SMALL_GROUP || !rule.keeps_the_operator();
    let thens = [
        Some(Then::Nothing),
        is_miss.then_some(Then::Rescale),
        (depth < DEEPEST && group.len() <= 2).then_some(Then::Mend),
    ];
    for then in thens.into_iter().flatten() {
        for (position, step) in group.iter().enumerate() {
            plans.extend(
                rules::candidates(&step.node.operator()).filter(is_fit).map(|rule| Plan {
                    position,
                    rule,
                    then,
                }),
            );
        }
    }
    let (last, then) = (group.len() - 1, Then::Nothing);
    let parting = (0..last.min(SMALL_GROUP)).flat_map(|position| {
        general::PARTING.iter().map(move |rule| Plan { position, rule, then })
    });
    // Parting a fusion changes less than rewriting its nodes.
    let reshaping =
        is_misshapen.then_some(Plan { position: last, rule: &general::RESHAPING, then });
    reshaping.into_iter().chain(parting).chain(plans).collect()
}
