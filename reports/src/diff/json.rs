//! A diff for scripts.

use opgauge_results::diff::{ChangeKind, Detail, Diff, FindingChange};
use opgauge_results::findings::Finding;
use opgauge_results::{Metrics, Status};
use serde::Serialize;

#[derive(Serialize)]
struct Document<'a> {
    changes: Vec<Change<'a>>,
    findings: Vec<ChangedFinding>,
    compared: usize,
    complete: bool,
    gaps: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ChangedFinding {
    change: FindingChange,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Change<'a> {
    case: &'a str,
    backend: &'a str,
    change: ChangeKind,
    old: Option<Status>,
    new: Option<Status>,
    detail: Option<Detail>,
    old_backend: Option<&'a str>,
    finding: Option<&'a str>,
    message: Option<&'a str>,
    old_metrics: Option<Metrics>,
    new_metrics: Option<Metrics>,
}

/// What `opgauge diff --json` prints.
pub fn json<'a>(diff: &Diff<'a>) -> impl Serialize + 'a {
    let changes = diff.changes.iter().map(|change| Change {
        case: &change.latest.case,
        backend: &change.latest.backend,
        change: change.kind,
        old: change.old.map(|old| *old.status),
        new: change.new.map(|new| *new.status),
        detail: change.detail,
        old_backend: change.old.map(|old| old.backend.as_str()),
        finding: change
            .latest
            .finding
            .as_deref()
            .or(change.old.and_then(|old| old.finding.as_deref())),
        message: change.latest.message.as_deref(),
        old_metrics: change.old.map(|old| old.metrics),
        new_metrics: change.new.map(|new| new.metrics),
    });
    Document {
        changes: changes.collect(),
        findings: diff
            .findings()
            .into_iter()
            .map(|(change, finding)| ChangedFinding { change, finding })
            .collect(),
        compared: diff.compared,
        complete: diff.gaps.is_empty(),
        gaps: diff.gaps.iter().map(super::describe_gap).collect(),
        warnings: diff.warnings.iter().map(ToString::to_string).collect(),
    }
}
