//! The summaries of `model audit` and `model fix` for the terminal.

use opgauge_results::Status;
use opgauge_results::audit::{Audit, AuditedNode, Finding, Fix, Remedy};

use crate::table::rank;
use crate::text::{clipped, count, lines, list, number};

const NAMES_SHOWN: usize = 3;
const MESSAGE_LENGTH: usize = 240;

pub fn summary(audit: &Audit) -> String {
    let backend = &audit.backend;
    let mut text = vec![
        format!("{} on {}, under the {} profile", audit.model, backend.id, backend.profile),
        format!("{}, in {}", count(audit.nodes.len(), "node"), count(audit.probes, "kind")),
    ];
    text.extend(blockers(audit, "No node is refused, moved off the device or wrong."));
    text.extend(whole(audit));
    lines(&text)
}

pub fn fix_summary(fix: &Fix) -> String {
    let mut text = vec![format!("{} for {}", fix.original, fix.after.backend.id)];
    for group in groups(fix.replaced.iter()) {
        text.extend([String::new(), format!("Replaced, as {}", heading(&group))]);
        text.extend(verdicts(group[0], "by"));
    }
    if fix.replaced.is_empty() {
        text.push("Nothing was replaced.".into());
    }
    text.extend(blockers(&fix.after, "No blocker is left."));
    if !fix.fixed_sizes.is_empty() {
        let sizes = fix.fixed_sizes.iter().map(|(name, shape)| format!("{name} {shape:?}"));
        text.push(format!("The fixed model takes only these sizes: {}", list(sizes, NAMES_SHOWN)));
    }
    if let Some(difference) = fix.difference.filter(|_| !fix.replaced.is_empty()) {
        let error = difference.relative;
        text.push(format!("On the reference, it differs from the original by a relative {error}."));
    }
    text.extend(whole(&fix.after));
    lines(&text)
}

fn blockers(audit: &Audit, otherwise: &str) -> Vec<String> {
    let is_shown =
        |node: &&AuditedNode| node.is_blocker() || node.finding.status == Status::Skipped;
    let mut text = Vec::new();
    for group in groups(audit.nodes.iter().filter(is_shown)) {
        text.extend([String::new(), heading(&group)]);
        text.extend(group[0].finding.message.iter().map(|it| format!("  {}", clip(it))));
        text.extend(verdicts(group[0], "instead"));
    }
    let (all, fixable) =
        (audit.nodes.iter().filter(|node| node.is_blocker()), |node: &&AuditedNode| {
            node.instead.is_some()
        });
    text.extend([
        String::new(),
        match (all.clone().count(), all.filter(fixable).count()) {
            (0, _) => otherwise.to_owned(),
            (all, 0) => format!("{}, with no known equivalent.", count(all, "blocker")),
            (all, some) => {
                format!("{}; `opgauge model fix` replaces {}.", count(all, "blocker"), number(some))
            }
        },
    ]);
    text
}

/// Nodes that have the same story, the worst first.
fn groups<'a>(nodes: impl Iterator<Item = &'a AuditedNode>) -> Vec<Vec<&'a AuditedNode>> {
    let mut groups: Vec<Vec<&AuditedNode>> = Vec::new();
    let story = |node: &'a AuditedNode| {
        let remedy = node.instead.as_ref().map(|it| (&it.rule, &it.limits));
        (&node.op, *node.finding.status, node.finding.stage, remedy)
    };
    for node in nodes {
        match groups.iter_mut().find(|group| story(group[0]) == story(node)) {
            Some(group) => group.push(node),
            None => groups.push(vec![node]),
        }
    }
    groups.sort_by_key(|group| rank(*group[0].finding.status));
    groups
}

fn heading(group: &[&AuditedNode]) -> String {
    let names = list(group.iter().map(|node| &node.name), NAMES_SHOWN);
    let nodes = count(group.len(), &format!("{} node", group[0].op));
    format!("{}: {nodes}: {names}", status(&group[0].finding))
}

fn verdicts(node: &AuditedNode, lead: &str) -> Vec<String> {
    let rejected = node.rejected.iter().map(|it| format!("  not {}: {}", it.rule, clip(&it.why)));
    let mut text: Vec<_> = rejected.collect();
    if let Some(Remedy { rule, status, limits, cases, pins }) = &node.instead {
        let checked = (*cases > 0).then(|| format!(", checked on {}", count(*cases, "case")));
        text.insert(0, format!("  {lead}: {rule}{}", checked.unwrap_or_default()));
        let limits = limits.iter().map(|limit| format!("    but it is {limit}"));
        let still = (*status == Status::Fallback).then(|| "    but it leaves the device".into());
        let pinned = pins.then(|| "    but it holds only at the sizes chosen".into());
        text.splice(1..1, limits.chain(still).chain(pinned));
    }
    text
}

fn whole(audit: &Audit) -> Vec<String> {
    let line = |what: &str, finding: &Finding| {
        let message = finding.message.as_deref().map(|message| format!(": {}", clip(message)));
        format!("{what}: {}{}", status(finding), message.unwrap_or_default())
    };
    let mut text = vec![line("The whole model", &audit.whole)];
    text.extend(audit.with_fixed_sizes.iter().map(|it| line("With its sizes fixed", it)));
    text.extend(
        audit.disagreement.iter().map(|how| format!("That disagrees with the nodes: {how}.")),
    );
    text
}

pub(crate) fn status(Finding { status, stage, .. }: &Finding) -> String {
    stage.map_or_else(|| status.to_string(), |stage| format!("{status} at {stage}"))
}

fn clip(message: &str) -> String {
    clipped(message, MESSAGE_LENGTH)
}
