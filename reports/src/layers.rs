//! The summary of `model layers` for the terminal, and its page.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use opgauge_onnx::file;
use opgauge_results::Status;
use opgauge_results::layers::{Deviation, Layer, Layers};

use crate::Error;
use crate::html::page::{Packed, Page};
use crate::text::{self, clipped, count, list, number};

const CULPRITS_SHOWN: usize = 8;
const MESSAGE_LENGTH: usize = 300;

pub fn summary(layers: &Layers) -> String {
    let mut lines = vec![title(layers), tally(layers), String::new()];
    let culprits: Vec<_> = layers.culprits().collect();
    match culprits.split_first() {
        None => lines.push(acquittal(layers).to_owned()),
        Some((first, rest)) => {
            lines.push(format!("First culprit: {}", headline(first)));
            lines.extend(
                first.message.iter().map(|it| format!("  {}", clipped(it, MESSAGE_LENGTH))),
            );
            lines.extend(first.isolated.map(|it| format!("  by itself: {}", figures(it))));
            lines.extend((!rest.is_empty()).then(|| format!("{} more:", number(rest.len()))));
            lines.extend(rest.iter().take(CULPRITS_SHOWN).map(|it| format!("  {}", headline(it))));
            lines.extend((rest.len() > CULPRITS_SHOWN).then(|| "  …".to_owned()));
        }
    }
    lines.extend(remarks(layers));
    text::lines(&lines)
}

/// Writes `dir/layers.html`, and returns its path.
pub fn write_page(layers: &Layers, dir: &Path) -> Result<PathBuf, Error> {
    let words = serde_json::json!({
        "title": title(layers),
        "tally": tally(layers),
        "acquittal": acquittal(layers),
        "remarks": remarks(layers),
    });
    let page = Page {
        title: &format!("opgauge: {}", title(layers)),
        plain_text: &summary(layers),
        styles: &[include_str!("../page/layers/layers.css")],
        scripts: &[include_str!("../page/layers/layers.js")],
        data: vec![Packed::new("nodes", &layers.nodes), Packed::new("words", &words)],
    };
    let path = dir.join("layers.html");
    file::write(&path, page.render())?;
    Ok(path)
}

fn title(layers: &Layers) -> String {
    let model = &layers.model;
    match (&layers.backend, layers.rounded_to) {
        (Some(backend), _) => {
            format!("{model} on {}, under the {} profile", backend.id, backend.profile)
        }
        (None, Some(dtype)) => format!("{model}, rounded to {dtype} after every node"),
        (None, None) => model.clone(),
    }
}

fn tally(layers: &Layers) -> String {
    let mut counts = BTreeMap::<Status, usize>::new();
    layers.nodes.iter().for_each(|node| *counts.entry(*node.status).or_default() += 1);
    let counts = counts.iter().map(|(status, &count)| format!(", {} {status}", number(count)));
    let folded = match layers.folded {
        0 => String::new(),
        folded => format!("; {} more hold only constants and sizes", number(folded)),
    };
    format!("{}{}{folded}", count(layers.nodes.len(), "node"), counts.collect::<String>())
}

/// What can be said when no node is a culprit.
fn acquittal(layers: &Layers) -> &'static str {
    let judged = |node: &Layer| matches!(*node.status, Status::Pass | Status::Fallback);
    match layers.nodes.iter().filter(|node| judged(node)).count() {
        0 => "No node could be judged.",
        count if count == layers.nodes.len() => "No node is at fault.",
        _ => "No node that could be judged is at fault.",
    }
}

fn remarks(layers: &Layers) -> Vec<String> {
    let mut lines = Vec::new();
    let spoilt = |node: &&Layer| node.accumulated.is_some_and(|it| it.non_finite > 0);
    if let Some(node) = layers.nodes.iter().find(spoilt) {
        lines.push(format!("NaN or infinity first appears at {} ({})", node.name, node.op));
    }
    lines.extend(layers.outputs.map(|it| format!("Outputs, accumulated: {}", figures(it))));
    lines.extend(layers.unchanged.map(|it| format!("Outputs, model unchanged: {}", figures(it))));
    for (status, heading) in [
        (Status::Unsupported, "Refused, so not measured"),
        (Status::Skipped, "Skipped"),
        (Status::Fallback, "Not on the device"),
    ] {
        let mut by_op = BTreeMap::<&str, Vec<&str>>::new();
        for node in layers.nodes.iter().filter(|node| node.status == status) {
            by_op.entry(&node.op).or_default().push(&node.name);
        }
        lines.extend(
            by_op.iter().map(|(op, names)| format!("{heading}: {op} at {}", list(names, 2))),
        );
    }
    // The inputs that were made up are announced when they are.
    let notes = layers.notes.iter().filter(|note| !note.starts_with("made up"));
    lines.extend(notes.map(|note| format!("Note: {}", clipped(note, MESSAGE_LENGTH))));
    lines
}

fn headline(node: &Layer) -> String {
    format!("{} ({}, node {}): {}", node.name, node.op, node.index, node.status)
}

fn figures(Deviation { relative, max_abs, cosine, non_finite }: Deviation) -> String {
    if non_finite > 0 {
        return format!("NaN or infinity differs in {}", count(non_finite as usize, "element"));
    }
    let cosine = cosine.map_or(String::new(), |cosine| format!(", cosine {cosine:.8}"));
    format!("relative error {relative}, largest {max_abs}{cosine}")
}
