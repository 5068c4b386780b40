//! Records where a graph's nodes ran, and turns a right answer from the wrong place into `fallback`.

use opgauge_results::{CaseResult, Node, Placement, Status};
use opgauge_runners::{NodePlacement, Outcome};

pub(crate) fn record(result: &mut CaseResult, outcome: &Outcome) {
    result.placement = outcome.placement;
    for node in &mut result.nodes {
        node.placement = match result.placement {
            Placement::Mixed => of_node(node, &outcome.nodes),
            whole if outcome.nodes.is_empty() => whole,
            whole => {
                Some(of_node(node, &outcome.nodes)).filter(|&own| own == whole).unwrap_or_default()
            }
        };
    }
    if result.status == Status::Pass && result.placement.left_the_device() {
        result.status = result.status.off_the_device();
        result.message = Some(strays(&outcome.nodes));
    }
}

/// Toolchains rename and fuse nodes, so one that is not found by name is looked for by operator.
fn of_node(node: &Node, reported: &[NodePlacement]) -> Placement {
    let mut matches: Vec<_> = reported.iter().filter(|placed| placed.node == node.name).collect();
    if matches.is_empty() {
        matches.extend(reported.iter().filter(|placed| placed.op == node.op));
    }
    match matches.iter().filter(|placed| placed.on_device).count() {
        _ if matches.is_empty() => Placement::Unknown,
        0 => Placement::Cpu,
        count if count == matches.len() => Placement::Device,
        _ => Placement::Unknown,
    }
}

/// Such as `Trilu ran on CPU`.
fn strays(reported: &[NodePlacement]) -> String {
    let (mut ops, mut targets) = (Vec::new(), Vec::new());
    for placed in reported.iter().filter(|placed| !placed.on_device) {
        for (list, word) in [(&mut ops, &*placed.op), (&mut targets, &*placed.target)] {
            if !list.contains(&word) {
                list.push(word);
            }
        }
    }
    format!("{} ran on {}", ops.join(", "), targets.join(", "))
}
