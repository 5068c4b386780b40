//! A diff's outline in a terminal, in Markdown and in HTML.

use std::collections::HashMap;

use anstyle::{AnsiColor, Style};
use opgauge_results::diff::{ChangeKind, Diff, FindingChange};
use opgauge_results::findings::Finding;

use super::{Outline, Row, Section};
use crate::excerpt::excerpt;
use crate::finding::label;
use crate::text::{self, count, number, printable};

const ROWS_IN_A_TERMINAL: usize = 25;
/// Keeps a diff within the size of a pull request's comment.
const ROWS_IN_MARKDOWN: usize = 50;
const COLUMNS: [&str; 4] = ["case", "backend", "status", "remark"];

/// Only the page shows more of a message than this.
const LONGEST_MESSAGE: usize = 240;

/// The start and the end of a message would not read as one, so it is cut at a word near its end.
fn shortened(message: &str) -> String {
    let Some((end, _)) = message.char_indices().nth(LONGEST_MESSAGE) else {
        return message.to_owned();
    };
    format!("{} …", message[..end].rsplit_once(' ').map_or(&message[..end], |(words, _)| words))
}

fn finding_line(finding: &Finding) -> String {
    let cases = count(finding.cases.len(), "case");
    format!(
        "{}  {}  ({}, {cases}, on {})",
        finding.id,
        finding.title,
        label(finding),
        finding.backend
    )
}

/// The rows that say the same, together and in the order of the first of each.
fn alike<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<Vec<&'a Row>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<&Row>>::new());
    for row in rows {
        let at = *places.entry((&row.backend, &row.statuses, &row.remark)).or_insert(groups.len());
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(row);
    }
    groups
}

/// Each row's cells, with a remark given only in the first row that has it.
fn without_repeats(rows: Vec<&Row>) -> Vec<[String; 4]> {
    let cells = |(at, row): (usize, &Row)| {
        let remark = if at == 0 || row.remark.is_empty() {
            shortened(&row.remark)
        } else {
            "the same".to_owned()
        };
        [row.case.clone(), row.backend.clone(), row.statuses.clone(), remark]
    };
    alike(rows).into_iter().flat_map(|group| group.into_iter().enumerate().map(cells)).collect()
}

impl Section {
    /// Some rows of each kind, and a sentence on the rest.
    fn excerpt(&self, limit: usize) -> (Vec<&Row>, Option<String>) {
        let shown = excerpt(&self.rows, limit, |row| {
            (&row.backend, &row.statuses, row.case.split('/').next())
        });
        let rest = self.rows.len() - shown.len();
        let more = format!("And {} more; --html and --json list them all.", number(rest));
        (shown, (rest > 0).then_some(more))
    }
}

/// Coloured. Print it through `anstream`, which drops unwanted colour.
pub fn terminal(diff: &Diff) -> String {
    let outline = Outline::of(diff);
    let paint = |style: Style, text: &str| format!("{style}{}{style:#}", printable(text));
    let bold = |colour: AnsiColor| colour.on_default().bold();
    let mut lines = vec![paint(Style::new().bold(), &outline.title), String::new()];
    let several_backends = diff.old.backends.len().max(diff.new.backends.len()) > 1;
    for section in &outline.sections {
        let style = match section.kind {
            ChangeKind::Regressed => bold(AnsiColor::Red),
            ChangeKind::Drifted => bold(AnsiColor::Yellow),
            ChangeKind::Fixed => bold(AnsiColor::Green),
            ChangeKind::Changed | ChangeKind::Added | ChangeKind::Removed => Style::new().bold(),
        };
        lines.push(paint(style, &section.heading));
        let (rows, more) = section.excerpt(ROWS_IN_A_TERMINAL);
        let rerun = rows[0].rerun.as_ref().map(|command| format!("Rerun one: {command}"));
        let rows = without_repeats(rows);
        let width = |i: usize| rows.iter().map(|row| row[i].chars().count()).max();
        for row in &rows {
            let columns = row.iter().enumerate();
            let columns = columns.filter(|(i, _)| COLUMNS[*i] != "backend" || several_backends);
            let line: String = columns
                .map(|(i, cell)| format!("  {cell:0$}", width(i).unwrap_or(0).min(60)))
                .collect();
            lines.push(printable(line.trim_end()));
        }
        let footnotes = more.into_iter().chain(rerun);
        lines.extend(footnotes.map(|text| format!("  {}", paint(Style::new().dimmed(), &text))));
        lines.push(String::new());
    }
    if !outline.findings.is_empty() {
        lines.push(paint(Style::new().bold(), &outline.tally()));
        for change in [FindingChange::New, FindingChange::Fixed] {
            let line =
                |finding| printable(&format!("  {:<7}{}", change.name(), finding_line(finding)));
            lines.extend(outline.with(change).take(ROWS_IN_A_TERMINAL).map(line));
        }
        lines.push(String::new());
    }
    for (label, caution) in &outline.cautions {
        lines.push(format!("{}: {}", paint(bold(AnsiColor::Yellow), label), printable(caution)));
    }
    let colour = if outline.clean { AnsiColor::Green } else { AnsiColor::Red };
    lines.push(paint(bold(colour), &outline.verdict));
    lines.join("\n")
}

pub fn markdown(diff: &Diff) -> String {
    let outline = Outline::of(diff);
    let line =
        |cells: [String; 4]| format!("| {} |", cells.map(|it| text::markdown(&it)).join(" | "));
    let mut blocks = vec![
        format!("## opgauge: {}", text::markdown(&outline.title)),
        format!("**{}**", outline.verdict),
    ];
    let cautions = outline.cautions.iter();
    blocks.extend(
        cautions.map(|(label, caution)| format!("> **{label}:** {}", text::markdown(caution))),
    );
    blocks.extend((!outline.findings.is_empty()).then(|| outline.tally()));
    for change in [FindingChange::New, FindingChange::Fixed, FindingChange::Unchanged] {
        let all = outline.with(change).count();
        let items = outline.with(change).take(ROWS_IN_MARKDOWN);
        let mut items: Vec<_> =
            items.map(|it| format!("- {}", text::markdown(&finding_line(it)))).collect();
        items.extend(
            (all > items.len()).then(|| format!("- and {} more", number(all - ROWS_IN_MARKDOWN))),
        );
        let (heading, items) =
            (count(all, &format!("{} finding", change.name())), items.join("\n"));
        blocks.extend((all > 0).then(|| match change {
            FindingChange::Unchanged => {
                format!("<details><summary>{heading}</summary>\n\n{items}\n\n</details>")
            }
            _ => format!("### {heading}\n\n{items}"),
        }));
    }
    for section in &outline.sections {
        let (rows, more) = section.excerpt(ROWS_IN_MARKDOWN);
        let head = [COLUMNS, ["---"; 4]].map(|cells| cells.map(str::to_owned));
        let table = head.into_iter().chain(without_repeats(rows));
        blocks.push(format!("### {}", section.heading));
        blocks.push(table.map(line).collect::<Vec<_>>().join("\n"));
        blocks.extend(more);
    }
    blocks.join("\n\n")
}

/// One self-contained page with no script, so that it can be read in a mail client.
pub fn html(diff: &Diff) -> String {
    let outline = Outline::of(diff);
    let escape = |text: &str| text::html(&printable(text));
    let mut body = String::new();
    for (label, caution) in &outline.cautions {
        body += &format!("<p class=\"card imprecise\"><b>{label}:</b> {}</p>\n", escape(caution));
    }
    // An address that leads to one finding or case. A fragment may hold any character.
    let anchor = |id: String, text: &str| {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/,=@:.-_&".contains(&byte);
        let encoded = id
            .bytes()
            .map(|it| if plain(it) { char::from(it).into() } else { format!("%{it:02X}") });
        let id = text::html(&encoded.collect::<String>());
        format!("<a id=\"{id}\" href=\"#{id}\">{}</a>", escape(text))
    };
    for (change, tone, open) in [
        (FindingChange::New, "wrong", " open"),
        (FindingChange::Fixed, "pass", " open"),
        (FindingChange::Unchanged, "skipped", ""),
    ] {
        let item = |it: &Finding| {
            let command =
                it.explanation.reproduce.as_ref().filter(|_| change != FindingChange::Fixed);
            format!(
                "<li>{} {} <small>{}, {}, on {}</small>{}</li>\n",
                anchor(format!("finding={}&backend={}", it.id, it.backend), &it.id),
                escape(&it.title),
                label(it),
                count(it.cases.len(), "case"),
                escape(&it.backend),
                command.map(|it| format!("<code>{}</code>", escape(it))).unwrap_or_default()
            )
        };
        let items: Vec<_> = outline.with(change).map(item).collect();
        if !items.is_empty() {
            let heading = count(items.len(), &format!("{} finding", change.name()));
            body += &format!(
                "<details class=\"card {tone}\"{open}><summary><b>{heading}</b></summary>\n<ul class=\"changes\">\n{}</ul></details>\n",
                items.concat()
            );
        }
    }
    for Section { kind, heading, rows } in &outline.sections {
        let (tone, open) = match kind {
            ChangeKind::Regressed => ("wrong", " open"),
            ChangeKind::Drifted => ("imprecise", " open"),
            ChangeKind::Fixed => ("pass", " open"),
            ChangeKind::Changed => ("fallback", " open"),
            ChangeKind::Added | ChangeKind::Removed => ("skipped", ""),
        };
        body += &format!(
            "<details class=\"card {tone}\"{open}><summary><b>{heading}</b></summary>\n<ul class=\"changes\">\n"
        );
        for group in alike(rows) {
            let Row { backend, statuses, remark, rerun, .. } = group[0];
            let link =
                |row: &&Row| anchor(format!("case={}&backend={backend}", row.case), &row.case);
            let remark = Some(remark).filter(|it| !it.is_empty());
            body += &format!(
                "<li><b>{}</b> <small>{} on {}</small><p>{}</p>{}{}</li>\n",
                escape(statuses),
                count(group.len(), "case"),
                escape(backend),
                group.iter().map(link).collect::<Vec<_>>().join(" "),
                remark.map(|it| format!("<pre>{}</pre>", escape(it))).unwrap_or_default(),
                rerun.as_ref().map(|it| format!("<code>{}</code>", escape(it))).unwrap_or_default()
            );
        }
        body += "</ul></details>\n";
    }
    format!(
        include_str!("../../page/diff.html"),
        styles = include_str!("../../page/base.css"),
        title = escape(&outline.title),
        tone = if outline.clean { "pass" } else { "wrong" },
        verdict = outline.verdict,
        body = body,
    )
}
