//! Renders what changed between two runs. Every format but JSON shows the same outline.

mod formats;
mod json;

use opgauge_results::diff::{Change, ChangeKind, Detail, Diff, FindingChange, Side};
use opgauge_results::findings::Finding;
use opgauge_results::real::Real;
use opgauge_results::{CaseResult, Gap, Run, Status};

pub use formats::{html, markdown, terminal};
pub use json::json;

use crate::text::{count, number};

/// A diff as people read it. Its text is not escaped yet.
struct Outline {
    title: String,
    verdict: String,
    /// Whether the verdict is good news.
    clean: bool,
    /// Each with its label: gaps first, then warnings.
    cautions: Vec<(&'static str, String)>,
    /// The new, the fixed and then the unchanged.
    findings: Vec<(FindingChange, Finding)>,
    sections: Vec<Section>,
}

struct Section {
    kind: ChangeKind,
    heading: String,
    rows: Vec<Row>,
}

struct Row {
    case: String,
    backend: String,
    /// `pass -> wrong`.
    statuses: String,
    remark: String,
    /// For changes for the worse.
    rerun: Option<String>,
}

impl Outline {
    fn of(diff: &Diff) -> Self {
        let gaps = diff.gaps.iter().map(|gap| ("Incomplete", describe_gap(gap)));
        let warnings = diff.warnings.iter().map(|warning| ("Warning", warning.to_string()));
        let sections = diff.changes.chunk_by(|a, b| (a.kind, a.detail) == (b.kind, b.detail));
        Self {
            title: format!("{} -> {}", backends(diff.old), backends(diff.new)),
            verdict: verdict(diff),
            clean: diff.count(ChangeKind::Regressed) == 0 && diff.gaps.is_empty(),
            cautions: gaps.chain(warnings).collect(),
            findings: diff.findings(),
            sections: sections.map(|changes| section(diff, changes)).collect(),
        }
    }

    /// `Findings: 1 new, 0 fixed, 12 unchanged.`
    fn tally(&self) -> String {
        let part = |change| format!("{} {}", number(self.with(change).count()), change.name());
        format!(
            "Findings: {}.",
            [FindingChange::New, FindingChange::Fixed, FindingChange::Unchanged]
                .map(part)
                .join(", ")
        )
    }

    fn with(&self, change: FindingChange) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |it| it.0 == change).map(|it| &it.1)
    }
}

fn backends(run: &Run) -> String {
    run.backends.iter().map(|backend| backend.id.as_str()).collect::<Vec<_>>().join(", ")
}

fn describe_gap((side, gap): &(Side, Gap)) -> String {
    format!("in the {} run, {gap}", if *side == Side::Old { "old" } else { "new" })
}

fn verdict(diff: &Diff) -> String {
    let kinds = diff.changes.chunk_by(|a, b| a.kind == b.kind);
    let counts: Vec<_> =
        kinds.map(|k| format!("{} {}", number(k.len()), k[0].kind.name())).collect();
    let opening = match diff.count(ChangeKind::Regressed) {
        0 if !diff.gaps.is_empty() => "The comparison is incomplete",
        0 if counts.is_empty() => "No changes",
        0 => "No regressions",
        _ => "Regressions found",
    };
    let compared = format!("{} compared", count(diff.compared, "result"));
    format!("{opening}: {}.", [counts, vec![compared]].concat().join(", "))
}

fn section(diff: &Diff, changes: &[Change]) -> Section {
    let Change { kind, detail, .. } = changes[0];
    let detail = match detail {
        None => "",
        Some(Detail::MovedToCpu) => ", moved to the CPU",
        Some(Detail::NewlySupported) => ", newly supported",
        Some(Detail::ErrorGrew) => ", error grew",
        Some(Detail::Flaky) => ", flaky",
        Some(Detail::NoLongerJudged) => ", no longer judged",
        Some(Detail::PlacementUnknown) => ", placement unknown",
    };
    // A wrong answer is silent in production and a refusal is not, so refusals come last.
    let mut changes = changes.to_vec();
    changes.sort_by_key(|change| change.latest.status == Status::Unsupported);
    let (initial, rest) = kind.name().split_at(1);
    Section {
        kind,
        heading: format!("{}{rest}{detail} ({})", initial.to_uppercase(), number(changes.len())),
        rows: changes.iter().map(|change| row(diff, change)).collect(),
    }
}

fn row(diff: &Diff, change: &Change) -> Row {
    let statuses: Vec<_> = change.old.iter().chain(&change.new).map(|r| r.status.name()).collect();
    let same_status = change.old.zip(change.new).filter(|(old, new)| old.status == new.status);
    let message =
        change.latest.message.as_ref().or(change.old.and_then(|old| old.message.as_ref()));
    let worse = matches!(change.kind, ChangeKind::Regressed | ChangeKind::Drifted);
    Row {
        case: change.latest.case.clone(),
        backend: change.latest.backend.clone(),
        statuses: statuses.join(" -> "),
        remark: (same_status.and_then(|(old, new)| error_change(old, new)))
            .or(message.cloned())
            .unwrap_or_default(),
        rerun: worse.then(|| diff.new.rerun_command(change.latest)),
    }
}

fn error_change(old: &CaseResult, new: &CaseResult) -> Option<String> {
    // Where the kind of miss differs, the figures of the finite elements say nothing of it.
    let missed = (old.missed != new.missed && old.miss() == new.miss())
        .then(|| format!("{} -> {} elements missed", old.missed, new.missed));
    if old.miss() != new.miss() || missed.is_some() {
        return missed;
    }
    let (old, new) = (old.metrics, new.metrics);
    let moved = |old: Option<f64>, new: Option<f64>, unit| {
        let (old, new) = old.zip(new).filter(|(old, new)| old != new)?;
        Some(format!("{} -> {} {unit}", Real(old), Real(new)))
    };
    moved(old.max_ulp, new.max_ulp, "ULP").or(moved(old.sqnr_db, new.sqnr_db, "dB"))
}
