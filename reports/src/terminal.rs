//! The summary that ends a run: totals, traits and the worst findings, in about a screen a backend.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anstyle::{AnsiColor, Style};
use opgauge_results::findings::Kind;
use opgauge_results::{BackendRecord, Run, Status};

use crate::accuracy::Totals;
use crate::finding::{self, Listed};
use crate::table::{StatusCounts, Table};
use crate::text::{clipped, count, list, number, printable};

/// Findings that are spelled out, shared among the backends, each of which gets at least a few.
const FINDINGS_SHOWN: usize = 12;
const FINDINGS_SHOWN_EACH: usize = 4;
const SKIP_REASONS_SHOWN: usize = 3;
const OPERATORS_NAMED: usize = 6;
const LONGEST_LINE: usize = 200;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

/// The summary of a run, coloured. Print it through `anstream`, which drops unwanted colour.
pub fn summary(run: &Run) -> String {
    let table = Table::new(run);
    render(&table, &finding::listed(&table))
}

pub(crate) fn render(table: &Table, findings: &[Listed]) -> String {
    let backends = &table.run.backends;
    let shown = (FINDINGS_SHOWN / backends.len().max(1)).max(FINDINGS_SHOWN_EACH);
    let mut lines = Vec::new();
    for (backend, record) in backends.iter().enumerate() {
        let own: Vec<&Listed> = findings.iter().filter(|f| f.backend == backend).collect();
        let section = section(record, &own, shown);
        if !section.is_empty() {
            lines.push(format!("{BOLD}{}{BOLD:#}", line(&record.id)));
            lines.extend(section);
            lines.push(String::new());
        }
    }
    lines.extend(totals(table));
    let warning = style(Status::Error);
    let gaps = table.run.gaps();
    lines.extend(
        gaps.iter()
            .map(|gap| format!("{warning}Incomplete:{warning:#} {}", printable(&gap.to_string()))),
    );
    lines.join("\n") + "\n"
}

/// What there is to say about one backend beyond its totals.
fn section(record: &BackendRecord, own: &[&Listed], shown: usize) -> Vec<String> {
    let mut lines = Vec::new();
    if !["", "standard"].contains(&record.profile.as_str()) {
        lines.push(format!("  {:<12}{}", "profile", line(&record.profile)));
    }
    for known in &record.traits {
        let explains = (known.explains > 0)
            .then(|| format!(", which explains {}", count(known.explains as usize, "failure")));
        let profile = known.profile.as_ref().filter(|_| known.explains > 0);
        let profile = profile.map(|name| format!("; --profile {} allows for this", line(name)));
        let (explains, profile) = (explains.unwrap_or_default(), profile.unwrap_or_default());
        lines.push(format!("  {:<12}{}{explains}{profile}", "trait", known.kind.describe()));
    }
    for finding in own.iter().take(shown) {
        lines.extend(spelled_out(finding));
    }
    let rest = own.get(shown..).unwrap_or_default();
    let statuses = crate::table::WORST_FIRST.map(|status| (status.name(), style(status)));
    for (name, style) in statuses.into_iter().chain([("limit", Style::new())]) {
        let alike: Vec<_> = rest.iter().filter(|it| finding::label(it) == name).collect();
        let ops: BTreeSet<_> = alike.iter().flat_map(|finding| &finding.ops).collect();
        if !alike.is_empty() {
            let (more, ops) =
                (count(alike.len(), "more finding"), line(&list(ops, OPERATORS_NAMED)));
            lines.push(format!("  {style}{name:<12}{style:#}{more}: {ops}"));
        }
    }
    lines
}

fn spelled_out(finding: &Listed) -> Vec<String> {
    let indent = " ".repeat(14);
    let style = if finding.kind == Kind::Limit { Style::new() } else { style(finding.status) };
    let (label, title) = (finding::label(finding), line(&finding.title));
    let scope = line(&format!("{} · {}", finding.id, finding.scope()));
    let mut lines = vec![format!("  {style}{label:<12}{style:#}{title}  {DIM}{scope}{DIM:#}")];
    let evidence = Some(finding.explanation.evidence.join(" ")).filter(|text| !text.is_empty());
    let remarks = [finding.observation(), evidence];
    lines.extend(remarks.iter().flatten().map(|remark| format!("{indent}{}", line(remark))));
    // A clipped command would run something else.
    let command = finding.explanation.reproduce.as_deref().map(printable);
    lines.extend(command.map(|command| format!("{indent}{DIM}{command}{DIM:#}")));
    lines
}

/// A row for each backend that has results, with a column for each status that occurred.
fn totals(table: &Table) -> Vec<String> {
    let overall = Totals::of(table);
    let measured: Vec<(usize, StatusCounts)> = (0..table.run.backends.len())
        .map(|backend| (backend, table.tally(backend)))
        .filter(|(_, tally)| tally.total() > 0)
        .collect();
    if measured.is_empty() {
        return vec!["No results.".to_owned()];
    }
    let occurred = |status: &Status| measured.iter().any(|(_, tally)| tally.of(*status) > 0);
    let statuses: Vec<Status> = Status::ALL.into_iter().filter(occurred).collect();
    let name = |backend: usize| {
        let record = &table.run.backends[backend];
        format!("{}{}", line(&record.id), if record.simulated { " (simulated)" } else { "" })
    };
    let names = measured.iter().map(|(backend, _)| name(*backend).chars().count());
    let first = names.max().unwrap_or_default().max("backend".len());
    let width = |status: Status| status.name().len().max(7);
    let compared = measured.len() > 1 && overall.cases > 0;

    let heads = statuses.iter().map(|&status| format!("  {status:>0$}", width(status)));
    let score = if compared { "   right" } else { "" };
    let mut lines = vec![format!(
        "{BOLD}{:<first$}    cases{}{score}{BOLD:#}",
        "backend",
        heads.collect::<String>()
    )];
    for (backend, tally) in &measured {
        let cells = statuses.iter().map(|&status| {
            let style = if tally.of(status) > 0 { style(status) } else { DIM };
            format!("  {style}{:>1$}{style:#}", number(tally.of(status)), width(status))
        });
        let score = overall.scores[*backend].as_ref().filter(|_| compared).map(|score| {
            // Rounded down, so that only a perfect score reads 100.0%.
            format!("  {:>5.1}%", (score.right * 1000 / overall.cases) as f64 / 10.0)
        });
        let (name, total) = (name(*backend), number(tally.total()));
        let cells: String = cells.chain(score).collect();
        lines.push(format!("{name:<first$}  {total:>7}{cells}"));
    }
    for (backend, _) in &measured {
        let results = table.column(*backend).map(|(_, result)| result);
        let unplaced = results.filter(|result| result.is_unplaced_pass()).count();
        if unplaced > 0 {
            let (id, results) = (name(*backend), count(unplaced, "passing result"));
            lines.push(format!("{DIM}{id} does not say where {results} ran{DIM:#}"));
        }
        for (reason, cases) in skip_reasons(table, *backend).into_iter().take(SKIP_REASONS_SHOWN) {
            let (id, cases) = (name(*backend), count(cases, "case"));
            lines.push(format!("{DIM}{cases} skipped on {id}: {}{DIM:#}", line(reason)));
        }
    }
    if compared {
        let cases = count(overall.cases, "case");
        lines.push(format!(
            "{DIM}right: pass, without fallbacks, of the {cases} measured on every backend{DIM:#}"
        ));
    }
    lines
}

/// Each reason with its number of cases, the commonest first.
fn skip_reasons<'a>(table: &'a Table, backend: usize) -> Vec<(&'a str, usize)> {
    let mut counts = BTreeMap::new();
    let skipped = table.column(backend).filter(|(_, result)| result.status == Status::Skipped);
    for reason in skipped.filter_map(|(_, result)| result.message.as_deref()) {
        *counts.entry(reason).or_default() += 1;
    }
    let mut reasons: Vec<_> = counts.into_iter().collect();
    reasons.sort_by_key(|&(_, cases)| Reverse(cases));
    reasons
}

fn style(status: Status) -> Style {
    match status {
        Status::Pass => AnsiColor::Green.on_default(),
        Status::Fallback => AnsiColor::Cyan.on_default(),
        Status::Imprecise => AnsiColor::Yellow.on_default(),
        Status::Wrong | Status::Error | Status::Crash | Status::Timeout => {
            AnsiColor::Red.on_default().bold()
        }
        Status::Unsupported | Status::Inconclusive | Status::Skipped => Style::new(),
    }
}

fn line(text: &str) -> String {
    clipped(&printable(text), LONGEST_LINE)
}
