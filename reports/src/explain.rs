//! Says why a gate failed, in the same words in a terminal, in JUnit XML and in `cargo test`.

use opgauge_results::{CaseResult, Gate, GateOutcome, Run, Status};

use crate::excerpt::excerpt;
use crate::text::{clipped, count, number, printable};

const RESULTS_LISTED: usize = 20;
const LONGEST_MESSAGE: usize = 160;

/// A status, with what the gate makes of it and the backend's message, on one line.
pub(crate) fn headline(result: &CaseResult, outcome: &GateOutcome) -> String {
    let statuses: Vec<_> = result.statuses().map(|status| status.name()).collect();
    let mut line = statuses.join(", then ");
    if !matches!(outcome, GateOutcome::Accepted | GateOutcome::New) {
        line += &format!(" ({outcome})");
    }
    if let Some(message) = &result.message {
        line += &format!(": {}", clipped(message, LONGEST_MESSAGE));
    }
    printable(&line)
}

/// All that is known of one result that failed a gate.
pub fn explain(result: &CaseResult, outcome: &GateOutcome, rerun: &str) -> String {
    let mut lines = vec![headline(result, outcome)];
    let cut =
        |message: &&String| result.worst.is_empty() && message.chars().count() > LONGEST_MESSAGE;
    lines.extend(result.message.as_ref().filter(cut).map(|message| format!("message: {message}")));
    lines.extend(result.why.iter().map(|why| format!("purpose: {why}")));
    lines.extend(result.miss_span.iter().map(|span| format!("{} missed, {span}", result.missed)));
    lines.extend(result.worst.iter().take(3).map(ToString::to_string));
    lines.extend(result.finding.iter().map(|id| format!("finding: {id}")));
    lines.extend(result.hint.iter().map(|hint| format!("hint: {hint}")));
    lines.extend(
        result.log.iter().flat_map(|log| log.tail.lines()).map(|line| format!("log: {line}")),
    );
    let is_mute = result.status == Status::Crash && result.log.is_none();
    lines.extend(is_mute.then(|| "log: the backend printed nothing".to_owned()));
    lines.push(format!("rerun: {rerun}"));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

/// The results that fail a gate, and a line of totals. `None` if there are none.
pub fn gate_failures(run: &Run, gate: &Gate) -> Option<String> {
    let outcomes = run.results.iter().map(|result| (result, gate.rule(run, result)));
    let mut failed: Vec<_> = outcomes.filter(|(_, outcome)| outcome.fails()).collect();
    let is_fixed = |outcome: &GateOutcome| matches!(outcome, GateOutcome::Fixed(_));
    failed.sort_by_key(|(_, outcome)| is_fixed(outcome));
    let fixed = failed.iter().filter(|(_, outcome)| is_fixed(outcome)).count();
    let flaky = failed.iter().filter(|(result, _)| result.is_flaky()).count();
    let totals = format!("{} of {}", number(failed.len()), count(run.results.len(), "result"));

    // A run's summary has already shown what `--check` fails on, but not which results are flaky.
    let some_failed = !failed.is_empty();
    let is_named =
        |outcome: &GateOutcome| matches!(outcome, GateOutcome::Named | GateOutcome::Unplaced);
    let only_named = failed.iter().all(|(_, outcome)| is_named(outcome));
    failed.retain(|(r, outcome)| gate.baseline.is_some() || r.is_flaky() || is_named(outcome));
    let listed = excerpt(&failed, RESULTS_LISTED, |(r, _)| (&r.backend, &r.ops, *r.status));
    let line = |(r, outcome): &(&CaseResult, GateOutcome)| {
        printable(&format!("  {} on {}: {}", r.case, r.backend, headline(r, outcome)))
    };
    let mut lines: Vec<String> = listed.into_iter().map(line).collect();
    let unlisted = failed.len() - lines.len();
    lines.extend((unlisted > 0).then(|| format!("  and {} more, in junit.xml", number(unlisted))));
    lines.extend(some_failed.then(|| match gate.baseline {
        _ if only_named => format!("--fail-on failed on {totals}."),
        None => format!("--check failed on {totals} ({flaky} flaky)."),
        Some(_) => format!(
            "The baseline does not match {totals} ({fixed} fixed, {flaky} flaky). \
             To accept them, add --bless."
        ),
    }));
    let unjudged = nothing_judged(run, gate).into_iter();
    lines.extend(unjudged.map(|cause| format!("The gate failed: {cause}.")));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// A clause for each backend that fails the gate because nothing was judged on it.
pub(crate) fn nothing_judged(run: &Run, gate: &Gate) -> Vec<String> {
    let backends = gate.unjudged(run).into_iter().map(|backend| printable(&backend.id));
    let backends = backends.chain(run.backends.is_empty().then(|| "any backend".to_owned()));
    backends.map(|backend| format!("no answer was judged on {backend}")).collect()
}
