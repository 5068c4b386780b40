//! The summary of `model layers` for the terminal, and its page.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use opgauge_onnx::file;
use opgauge_results::Status;
use opgauge_results::layers::{Culprit, Deviation, Layer, Layers};

use crate::html::page::{Packed, Page};
use crate::text::{self, clipped, count, list, number};
use crate::{Error, check};

const CULPRITS_SHOWN: usize = 6;
const MESSAGE_LENGTH: usize = 300;

pub fn summary(layers: &Layers) -> String {
    let mut lines = [vec![sentence(layers)], context(layers), vec![String::new()]].concat();
    lines.extend(without_culprits(layers).map(str::to_owned));
    for (rank, culprit) in layers.culprits.iter().take(CULPRITS_SHOWN).enumerate() {
        lines.push(format!("{}. {}: {}", rank + 1, headline(culprit), list(&culprit.nodes, 3)));
        lines.push(format!("   {}", clipped(&effect(culprit), MESSAGE_LENGTH)));
    }
    if let Some(more @ 1..) = layers.culprits.len().checked_sub(CULPRITS_SHOWN) {
        lines.push(format!("And {} more.", number(more)));
    }
    lines.push(String::new());
    lines.extend(remarks(layers));
    text::lines(&lines)
}

/// Writes `dir/layers.html`, and returns its path.
pub fn write_page(layers: &Layers, dir: &Path) -> Result<PathBuf, Error> {
    let culprit = |it: &Culprit| serde_json::json!({ "headline": headline(it), "effect": effect(it), "nodes": it.nodes });
    let words = serde_json::json!({
        "title": layers.model,
        "status": layers.check.as_ref().filter(|_| layers.against.is_none()).map(|it| it.finding.status),
        "sentence": sentence(layers),
        "context": context(layers),
        "withoutCulprits": without_culprits(layers),
        "culprits": layers.culprits.iter().map(culprit).collect::<Vec<_>>(),
        "remarks": remarks(layers),
    });
    let page = Page {
        title: &format!("opgauge: the layers of {}", layers.model),
        plain_text: &summary(layers),
        styles: &[include_str!("../page/layers/layers.css")],
        scripts: &[include_str!("../page/layers/layers.js")],
        data: vec![Packed::new("nodes", &layers.nodes), Packed::new("words", &words)],
    };
    let path = dir.join("layers.html");
    file::write(&path, page.render())?;
    Ok(path)
}

fn sentence(layers: &Layers) -> String {
    layers
        .check
        .as_ref()
        .map(check::sentence)
        .or_else(|| against(layers))
        .unwrap_or_else(|| layers.model.clone())
}

fn against(layers: &Layers) -> Option<String> {
    Some(format!(
        "Against {}, quantising costs {} a {}.",
        layers.against.as_ref()?,
        layers.model,
        figures(layers.outputs?)
    ))
}

/// What a reader must know to trust the sentence.
fn context(layers: &Layers) -> Vec<String> {
    match &layers.check {
        Some(check) => check::remarks(check).into_iter().chain(against(layers)).collect(),
        None => {
            let is_made_up = layers.notes.iter().any(|note| note.starts_with("made up"));
            Vec::from_iter(
                is_made_up
                    .then(|| "Some inputs were made up: give real ones with --inputs.".to_owned()),
            )
        }
    }
}

/// What can be said when there is no culprit.
fn without_culprits(layers: &Layers) -> Option<&'static str> {
    layers.culprits.is_empty().then(|| match layers.check.as_ref().map(|it| *it.finding.status) {
        _ if layers.stopped => "No culprit had been found when the work was stopped.",
        _ if layers.against.is_some() => "No layer adds more than a rounding.",
        Some(Status::Pass | Status::Fallback) => "Nothing is at fault.",
        Some(Status::Wrong | Status::Imprecise) => "The error could not be traced to any nodes.",
        Some(Status::Inconclusive | Status::Skipped) | None => "Nothing can be blamed or cleared.",
        Some(_) => {
            "With no answer there is no error to trace. `opgauge model audit` finds what blocks it."
        }
    })
}

fn headline(culprit: &Culprit) -> String {
    format!("{}% of the error: {}", (culprit.share * 100.0).round(), list(&culprit.ops, 8))
}

fn effect(culprit: &Culprit) -> String {
    match culprit.alone.0.is_finite() {
        true => format!(
            "{}; that alone gives the outputs an error of {}",
            culprit.message, culprit.alone
        ),
        false => format!("{}; that alone ruins the outputs", culprit.message),
    }
}

fn remarks(layers: &Layers) -> Vec<String> {
    let mut lines = vec![tally(layers)];
    let spoilt = |node: &&Layer| node.accumulated.is_some_and(|it| it.non_finite > 0);
    if let Some(node) = layers.nodes.iter().find(spoilt).filter(|_| !layers.culprits.is_empty()) {
        lines.push(format!("NaN or infinity first appears at {} ({}).", node.name, node.op));
    }
    let holds_one =
        |node: &Layer| matches!(&*node.op, "If" | "Loop" | "Scan") && !layers.culprits.is_empty();
    let is_blamed = |node: &Layer| {
        holds_one(node) || layers.culprits.iter().any(|it| it.nodes.contains(&node.name))
    };
    let first =
        layers.nodes.iter().find(|node| node.status.is_failure() && layers.rounded_to.is_some());
    lines.extend(first.map(|it| {
        format!(
            "The first node that the type does not hold is {}: {}.",
            it.name,
            it.message.as_deref().unwrap_or_default()
        )
    }));
    type Test = fn(Status) -> bool;
    let headings: [(Test, &str); 4] = [
        (
            |it| matches!(it, Status::Wrong | Status::Imprecise),
            "Off when taken by itself, but not shown to harm the outputs",
        ),
        (|it| it.is_deviation() && !it.has_answer(), "Gives no answer by itself"),
        (|it| it == Status::Skipped, "Not judged"),
        (|it| it == Status::Fallback, "Not on the device"),
    ];
    for (test, heading) in headings {
        let mut by_op = BTreeMap::<&str, usize>::new();
        layers
            .nodes
            .iter()
            .filter(|node| test(*node.status) && !is_blamed(node))
            .for_each(|node| *by_op.entry(&node.op).or_default() += 1);
        let ops = by_op.iter().map(|(op, nodes)| format!("{} {op}", number(*nodes)));
        lines.extend((!by_op.is_empty()).then(|| format!("{heading}: {}.", list(ops, 6))));
    }
    let notes = layers.notes.iter().filter(|note| !note.starts_with("made up"));
    lines.extend(notes.map(|note| format!("Note: {}", clipped(note, MESSAGE_LENGTH))));
    lines.extend(
        layers.stopped.then(|| "The work was stopped early, so there may be more.".to_owned()),
    );
    lines
}

fn tally(layers: &Layers) -> String {
    let folded = match layers.folded {
        0 => String::new(),
        folded => format!(" Another {} hold only constants and sizes.", number(folded)),
    };
    format!("{} measured.{folded}", count(layers.nodes.len(), "node"))
}

fn figures(Deviation { relative, max_abs, cosine, non_finite }: Deviation) -> String {
    if non_finite > 0 {
        return format!("NaN or infinity differs in {}", count(non_finite as usize, "element"));
    }
    let cosine = cosine.map_or(String::new(), |cosine| format!(", cosine {cosine:.8}"));
    format!("relative error {relative}, largest {max_abs}{cosine}")
}
