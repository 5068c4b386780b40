//! The summary that ends a run.

use opgauge_results::Status::{Error, Pass, Skipped, Unsupported, Wrong};
use opgauge_results::{BackendRecord, BackendStatus, Run};

use super::{result, run, saying};
use crate::terminal::summary;
use crate::text::without_colours;

fn plain(run: &Run) -> String {
    without_colours(&summary(run))
}

#[test]
fn a_finding_comes_with_its_evidence_and_the_command_for_its_reproducer() {
    let text = plain(&run([
        result("Round/11/f32/ties", "mnn@3.6.1", Wrong),
        result("Sin/11/f32/x", "mnn@3.6.1", Pass),
    ]));
    let lines: Vec<String> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let heading = "wrong Round: wrong values (cause unknown) ";
    assert!(
        lines[1].starts_with(heading) && lines[1].ends_with("1 case · f32 · opset 11"),
        "{text}"
    );
    assert_eq!(lines[2], "2.5 gives 3, not 2");
    let id = &lines[1][heading.len()..][..8];
    let command = format!("opgauge shrink Round/11/f32/ties --backend mnn@3.6.1 --finding {id}");
    assert!(lines[3].starts_with(&command), "{text}");
    assert_eq!(lines[5..], ["backend cases pass wrong", "mnn@3.6.1 2 1 1"]);
}

#[test]
fn twenty_thousand_failures_fit_on_a_screen_or_two() {
    let statuses = [Wrong, Error, Unsupported];
    let results = (0..20_000).map(|i| {
        let failure = result(&format!("Op{}/11/f32/{i}", i % 185), "a", statuses[i % 3]);
        saying(&"long ".repeat(100), failure)
    });
    let text = plain(&run(results));
    assert!(text.lines().count() <= 60, "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 250), "{text}");
    assert!(text.contains("20,000") && text.contains("173 more findings"), "{text}");
}

#[test]
fn no_text_from_outside_reaches_the_terminal_as_an_escape() {
    let hostile = "\x1b]0;title\x07\x1b[2J\r\nforged\u{9b}";
    let failure = result(&format!("{hostile}/11/f32/{hostile}"), hostile, Error);
    let mut run = run([saying(hostile, failure)]);
    run.backends.push(BackendRecord {
        status: BackendStatus::Unavailable,
        message: Some(hostile.to_owned()),
        ..BackendRecord::new("b", "standard")
    });
    let text = plain(&run);
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    assert!(!text.lines().any(|line| line.starts_with("forged")), "{text}");
    assert!(text.contains("Incomplete: b is unavailable"), "{text}");
}

#[test]
fn the_commonest_reasons_for_skipping_are_named() {
    let reasons = ["a", "too large", "b", "too large", "c", "d"].into_iter().enumerate();
    let skipped = |(i, why)| saying(why, result(&format!("Abs/11/f32/{i}"), "npu", Skipped));
    let text = plain(&run(reasons.map(skipped)));
    let named: Vec<_> = text.lines().filter(|line| line.contains("skipped on")).collect();
    assert_eq!((named.len(), named[0]), (3, "2 cases skipped on npu: too large"), "{text}");
}
