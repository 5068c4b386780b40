//! The findings of `explore`, for the terminal and as a page.

use std::collections::{BTreeMap, BTreeSet};

use opgauge_results::explore::{CASES, Exploration};
use opgauge_results::findings::{Finding, Kind};
use opgauge_results::shrink::{SCRIPT_FILE, Shrunk};
use opgauge_results::{Status, shell_word};

use crate::private::hider;
use crate::shrink::{graph_lines, what_happens};
use crate::text::{self, count, lines, list, number, printable};

const FINDINGS_SHOWN: usize = 40;
const OPS_SHOWN: usize = 8;
const MOST_UNFOLDED: usize = 8;

pub fn summary(record: &Exploration, findings: &[Finding]) -> String {
    let mut text = vec![extent(record), statuses(record)];
    text.extend(cautions(record));
    for backend in &record.backends {
        let own = || findings.iter().filter(|finding| finding.backend == backend.id);
        let defects: Vec<_> = own().filter(|finding| finding.kind == Kind::Defect).collect();
        let others = match own().count() - defects.len() {
            0 => String::new(),
            others => format!(", and {} of refusals or fallbacks", count(others, "finding")),
        };
        text.extend([
            String::new(),
            format!("{}: {}{others}", backend.id, count(defects.len(), "defect")),
        ]);
        let (shown, folded) = fold(defects);
        text.extend(listed(&shown));
        text.extend(
            folded
                .chunk_by(|a, b| a.status == b.status)
                .map(|all| format!("  {}", of_operators(all))),
        );
    }
    lines(&text)
}

/// Sets apart the defects of single operators, if there are so many that they would bury the rest.
fn fold(findings: Vec<&Finding>) -> (Vec<&Finding>, Vec<&Finding>) {
    let is_alone = |it: &&Finding| it.kind == Kind::Defect && !it.title.contains(" → ");
    match findings.iter().copied().filter(is_alone).count() > MOST_UNFOLDED {
        true => findings.into_iter().partition(|it| !is_alone(it)),
        false => (findings, Vec::new()),
    }
}

/// One line for findings of single operators that have one status.
fn of_operators(findings: &[&Finding]) -> String {
    let ops: BTreeSet<_> = findings.iter().flat_map(|finding| &finding.ops).collect();
    let (status, number) = (findings[0].status, count(findings.len(), "finding"));
    format!("{status} in one operator ({number}): {}", list(ops, OPS_SHOWN))
}

/// What a gate has against an exploration.
pub fn gate_failures(new: &[&Finding]) -> String {
    let heading = format!("The gate failed on {}:", count(new.len(), "finding"));
    lines(&[heading].into_iter().chain(listed(new)).collect::<Vec<_>>())
}

fn listed(findings: &[&Finding]) -> impl Iterator<Item = String> {
    let line = |it: &&Finding| format!("  {}  {}  ({})", it.id, heading(it), remarks(it));
    let more = findings.len().checked_sub(FINDINGS_SHOWN).filter(|&more| more > 0);
    let more = more.map(|more| format!("  and {more} more, in the report"));
    findings.iter().take(FINDINGS_SHOWN).map(line).chain(more)
}

fn extent(record: &Exploration) -> String {
    let seeds = if record.seeds.len() == 1 { "seed" } else { "seeds" };
    format!(
        "{} of {}, from {seeds} {}",
        count(record.graphs as usize, "graph"),
        count(record.operators.len(), "operator"),
        list(&record.seeds, 8)
    )
}

fn statuses(record: &Exploration) -> String {
    let seen = record.statuses.iter().filter(|(_, count)| **count > 0);
    list(seen.map(|(status, &count)| format!("{} {status}", number(count as usize))), usize::MAX)
}

fn cautions(record: &Exploration) -> impl Iterator<Item = String> {
    let gone = record.backends.iter().filter(|backend| !backend.is_available());
    let gone =
        gone.map(|it| format!("{} is unavailable: {}", it.id, it.message.as_deref().unwrap_or("")));
    gone.chain((!record.complete).then(|| "Exploring was stopped early.".to_owned()))
}

/// The title, with the operators where it does not name them.
fn heading(finding: &Finding) -> String {
    match finding.ops.iter().all(|op| finding.title.contains(op.as_str())) {
        true => finding.title.clone(),
        false => format!("{}: {}", finding.title, list(&finding.ops, OPS_SHOWN)),
    }
}

fn remarks(finding: &Finding) -> String {
    let remarks = [
        finding.explanation.cause.clone(),
        finding.graphs.map(|graphs| count(graphs as usize, "graph")),
        (finding.status == Status::Imprecise).then(|| "imprecise".to_owned()),
        finding.optimiser.map(|it| if it { "in the optimiser" } else { "in a kernel" }.to_owned()),
        finding.unfinished.then(|| "not fully shrunk".to_owned()),
    ];
    list(remarks.into_iter().flatten(), usize::MAX)
}

/// One self-contained page with no script. `examples` are the findings' cases, by id.
pub fn html(
    record: &Exploration,
    findings: &[Finding],
    examples: &BTreeMap<String, Shrunk>,
) -> String {
    let hide = hider(&record.backends);
    let escape = |line: &str| text::html(&printable(&hide(line)));
    let mut body = format!("<p>{}: {}.</p>\n", escape(&extent(record)), escape(&statuses(record)));
    body.extend(
        cautions(record).map(|it| format!("<p class=\"card imprecise\">{}</p>\n", escape(&it))),
    );
    for backend in &record.backends {
        body += &format!("<h2>{}</h2>\n", escape(&backend.id));
        let (shown, folded) = fold(findings.iter().filter(|it| it.backend == backend.id).collect());
        let (defects, others) = shown.split_at(shown.partition_point(|it| it.kind == Kind::Defect));
        let cards = |all: &[&Finding]| -> String {
            all.iter().map(|finding| card(finding, examples, &escape)).collect()
        };
        body += &cards(defects);
        for all in folded.chunk_by(|a, b| a.status == b.status) {
            let (status, line) = (all[0].status, escape(&of_operators(all)));
            body += &format!("<details class=\"card {status}\"><summary>{line}</summary>\n");
            body += &(cards(all) + "</details>\n");
        }
        body += &cards(others);
    }
    let defects = findings.iter().filter(|finding| finding.kind == Kind::Defect).count();
    format!(
        include_str!("../page/diff.html"),
        styles = [
            include_str!("../page/base.css"),
            "pre { white-space: pre-wrap; overflow-wrap: anywhere; }"
        ]
        .join("\n"),
        title = "Explored graphs",
        tone = if defects == 0 { "pass" } else { "wrong" },
        verdict = count(defects, "defect"),
        body = body,
    )
}

fn card(
    finding: &Finding,
    examples: &BTreeMap<String, Shrunk>,
    escape: &dyn Fn(&str) -> String,
) -> String {
    let mut body = format!(
        "<details class=\"card {status}\" id=\"{}\"><summary><b>{status}</b> {} <small>{}</small></summary>\n",
        escape(&finding.id),
        escape(&heading(finding)),
        escape(&remarks(finding)),
        status = finding.status,
    );
    let facts = [
        ("Id", vec![finding.id.clone()]),
        ("Operators", finding.ops.clone()),
        ("It needs", finding.conditions.clone()),
        ("Cause", Vec::from_iter(finding.explanation.cause.clone())),
        ("Evidence", finding.explanation.evidence.clone()),
        ("Id of this cause in a run", Vec::from_iter(finding.explanation.same_as.clone())),
    ];
    for (label, items) in facts.into_iter().filter(|fact| !fact.1.is_empty()) {
        body += &format!("<p>{label}: {}</p>\n", escape(&items.join(", ")));
    }
    let cases = finding.cases.iter().filter_map(|case| Some((case, examples.get(case)?)));
    body.extend(cases.map(|(case, shrunk)| example(case, shrunk, escape)));
    body + "</details>\n"
}

fn example(case: &str, shrunk: &Shrunk, escape: &dyn Fn(&str) -> String) -> String {
    let block = |lines: Vec<String>| {
        let lines: Vec<_> = lines.iter().map(|line| escape(line)).collect();
        format!("<pre>{}</pre>\n", lines.join("\n"))
    };
    let folder = format!("{CASES}/{case}");
    let replay = format!(
        "opgauge run --cases {} --backend {}",
        shell_word(&folder),
        shell_word(shrunk.backend.spec())
    );
    let script = shrunk
        .has_script
        .then(|| format!("python {}", shell_word(&format!("{folder}/{SCRIPT_FILE}"))));
    format!(
        "<h3>{}, at opset {}</h3>\n{}{}{}",
        escape(case),
        shrunk.opset,
        block(graph_lines(shrunk).collect()),
        block(what_happens(shrunk).take(3).collect()),
        block([replay].into_iter().chain(script).collect())
    )
}
