//! The summary of `shrink` for the terminal, and its bug report.

use opgauge_results::shrink::{SCRIPT_FILE, Shrunk, Size};
use opgauge_results::{Node, shell_word};

use crate::audit::status;
use crate::text::{count, lines, list, markdown, printable};

const NODES_SHOWN: usize = 20;

pub fn summary(shrunk: &Shrunk) -> String {
    let size = |Size { nodes, elements, bytes }| {
        format!(
            "{}, {}, {}",
            count(nodes, "node"),
            count(elements, "element"),
            count(bytes, "byte")
        )
    };
    let mut text = vec![title(shrunk)];
    text.extend(shrunk.finding.message.iter().map(|message| format!("  {message}")));
    text.push(format!("From {}", size(shrunk.before)));
    text.push(format!("to   {}, in {}", size(shrunk.after), count(shrunk.attempts, "attempt")));
    text.push("What remains of the original:".into());
    text.extend(shrunk.remains.iter().map(|line| format!("  {line}")));
    text.extend(shrunk.notes.iter().map(|note| format!("Note: {note}")));
    lines(&text)
}

/// Markdown, to paste into a vendor's tracker.
pub fn bug_report(shrunk: &Shrunk) -> String {
    let backend = &shrunk.backend;
    let settings = backend.options.iter().filter(|(key, _)| *key != "exe");
    let settings = settings.chain(&backend.components).map(|(key, value)| format!("{key}={value}"));
    let mut facts = vec![format!("Version: {}", backend.version.as_deref().unwrap_or("unknown"))];
    facts.extend(
        Some(list(settings, usize::MAX))
            .filter(|it| !it.is_empty())
            .map(|it| format!("Settings: {it}")),
    );
    let simulated = if backend.simulated { " (simulated)" } else { "" };
    facts.extend(backend.device.iter().map(|device| format!("Device: {device}{simulated}")));
    facts.extend(shrunk.host.iter().map(|host| format!("Host: {host}")));

    let command = match shrunk.has_script {
        true => format!("python {SCRIPT_FILE}"),
        false => format!("opgauge run --cases . --backend {}", shell_word(backend.spec())),
    };
    let mut parts = vec![
        format!("# {}\n", markdown(&title(shrunk))),
        facts.iter().map(|fact| format!("- {}\n", markdown(fact))).collect(),
        format!("`model.onnx`, at opset {}:\n", shrunk.opset),
        block(graph_lines(shrunk)),
        "To reproduce, in this folder:\n".into(),
        block([command]),
        "What happens:\n".into(),
        block(what_happens(shrunk)),
        "`test_data_set_0` holds the inputs, and the outputs that the ONNX specification gives, \
         computed in f64.\n"
            .into(),
    ];
    if !shrunk.log.is_empty() {
        parts
            .extend(["The end of the log:\n".into(), block(shrunk.log.lines().map(str::to_owned))]);
    }
    parts.join("\n")
}

/// The inputs, and then each node as a formula.
pub(crate) fn graph_lines(shrunk: &Shrunk) -> impl Iterator<Item = String> {
    let inputs = shrunk.inputs.iter().map(|it| format!("{}: {}{:?}", it.name, it.dtype, it.shape));
    let graph = inputs.chain(shrunk.nodes.iter().take(NODES_SHOWN).map(formula));
    graph.chain((shrunk.nodes.len() > NODES_SHOWN).then(|| "…".to_owned()))
}

pub(crate) fn what_happens(shrunk: &Shrunk) -> impl Iterator<Item = String> {
    let message = shrunk.finding.message.iter().filter(|_| shrunk.worst.is_empty()).cloned();
    message.chain(shrunk.worst.iter().map(ToString::to_string))
}

fn title(shrunk: &Shrunk) -> String {
    let ops = list(shrunk.nodes.iter().map(|node| &node.op), 6).replace(", ", " → ");
    format!("{ops} on {}: {}", shrunk.backend.name, status(&shrunk.finding))
}

fn formula(node: &Node) -> String {
    let arguments = list(node.inputs.iter().chain(&node.attributes), usize::MAX);
    format!("{} = {}({arguments})", node.outputs.join(", "), node.op)
}

/// An indented block, which no content can end.
fn block(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("    {}\n", printable(&line))).collect()
}
