//! The support matrix as Markdown: one table for each backend.

use std::collections::BTreeSet;

use opgauge_results::{BackendRecord, Run};

use super::{Group, Matrix, type_name};
use crate::text::{count, markdown};

/// How the file starts.
pub const OPENING: &str = "# Operator support, as measured by opgauge";

pub fn render(run: &Run, matrices: &[Matrix]) -> String {
    let mut lines = vec![
        OPENING.to_owned(),
        String::new(),
        "A cell holds the worst status of its cases, and `2/8` says that 2 of 8 cases have it. \
         An empty cell was not tested."
            .to_owned(),
    ];
    for gap in run.gaps() {
        lines.extend([String::new(), format!("**Incomplete:** {}", markdown(&gap.to_string()))]);
    }
    for (backend, matrix) in run.backends.iter().zip(matrices).filter(|(_, m)| !m.is_empty()) {
        lines.extend([String::new(), format!("## {}", markdown(&backend.id)), String::new()]);
        lines.extend([conditions(run, backend), String::new()]);
        lines.extend(table(matrix));
    }
    lines.join("\n") + "\n"
}

fn conditions(run: &Run, backend: &BackendRecord) -> String {
    let device = backend.device.as_deref().map(|device| format!(" Device: {}.", markdown(device)));
    let simulated = if backend.simulated { " Simulated." } else { "" };
    let unplaced = match run.results_of(&backend.id).filter(|r| r.is_unplaced_pass()).count() {
        0 => String::new(),
        n => format!(" It does not say where {} ran.", count(n, "passing result")),
    };
    let (profile, device) = (markdown(&backend.profile), device.unwrap_or_default());
    format!("Profile: {profile}.{device}{simulated}{unplaced}")
}

fn table(matrix: &Matrix) -> Vec<String> {
    let dtypes: BTreeSet<_> = matrix.values().flat_map(|line| line.keys().copied()).collect();
    let row = |first: &str, second: &str, cells: Vec<String>| {
        format!("| {first} | {second} | {} |", cells.join(" | "))
    };
    let mut rows = vec![
        row("operator", "opset", dtypes.iter().map(|dtype| type_name(*dtype).to_owned()).collect()),
        row("---", "---:", vec!["---".to_owned(); dtypes.len()]),
    ];
    rows.extend(matrix.iter().map(|((subject, opset), line)| {
        let cells = dtypes.iter().map(|dtype| line.get(dtype).map(verdict).unwrap_or_default());
        row(&markdown(subject.name()), &opset.to_string(), cells.collect())
    }));
    rows
}

fn verdict(cell: &Group) -> String {
    let status = cell.status();
    let strong = if status.is_failure() { "**" } else { "" };
    let share = cell.share().map(|(affected, of)| format!(" {affected}/{of}"));
    format!("{strong}{status}{strong}{}", share.unwrap_or_default())
}
