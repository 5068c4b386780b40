//! results.json and the journal, on disk.

use std::fs;
use std::path::Path;

use opgauge_results::Status::*;
use opgauge_results::real::Real;
use opgauge_results::{Element, JOURNAL_FILE, Journal, RESULTS_FILE, Run};

use crate::runs::run;

fn sample(name: &str) -> Run {
    Run::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)).unwrap()
}

#[test]
fn a_file_with_only_the_contracts_fields_is_a_complete_run() {
    let run = sample("contract-1.json");
    assert_eq!((&*run.backends[0].name, run.gaps()), ("ort", vec![]));
    assert_eq!(run.results[0].metrics.sqnr_db, Some(74.9));
}

#[test]
fn a_stored_run_and_its_journal_still_open_with_their_detail() {
    let run = sample("results-1.json");
    let wrong = run.results.iter().find(|result| result.status == Wrong).unwrap();
    assert_eq!((wrong.missed, &*wrong.worst[0].got.bits), (56, "0x407f0000"));
    assert!(wrong.plot.is_some() && wrong.nodes[0].op == "Trilu");

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/journal-1.jsonl");
    let outcomes = |run: Run| Vec::from_iter(run.results.into_iter().map(|r| (r.case, r.metrics)));
    assert_eq!(outcomes(Journal::read(&path).unwrap()), outcomes(run));
}

#[test]
fn non_finite_numbers_survive_while_metrics_stay_numbers_or_null() {
    let mut run = run("npu", &[("a", Wrong)]);
    run.results[0].metrics.max_ulp = Some(f64::INFINITY);
    run.results[0].metrics.sqnr_db = Some(f64::NEG_INFINITY);
    run.results[0].worst = vec![Element { bound: Real(f64::NAN), ..Element::default() }];
    let dir = tempfile::tempdir().unwrap();
    run.write(dir.path()).unwrap();
    assert_eq!(Run::read(dir.path()).unwrap(), run);
    assert!(run.to_json().contains(r#""max_ulp":null"#));
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    let json = run("npu", &[("a", Pass), ("b", Pass)]).to_json();
    let dir = tempfile::tempdir().unwrap();
    assert!(Run::read(dir.path()).unwrap_err().to_string().contains("no results.json"));
    for (text, cause) in [
        ("", "truncated"),
        (&json[..json.len() / 2], "truncated"),
        (r#"{"format": 2, "results": 0}"#, "newer opgauge"),
        (&json.replace(r#""format": 1"#, r#""format": 2"#), "newer opgauge"),
        (r#"{"name": "mine"}"#, "missing field `format`"),
        (&json.replace(r#""case":"b""#, r#""case":"a""#), "two results"),
        (&json.replace(r#""id": "npu""#, r#""id": "gpu""#), "not listed"),
    ] {
        fs::write(dir.path().join(RESULTS_FILE), text).unwrap();
        let error = Run::read(dir.path()).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(RESULTS_FILE), "{error}");
    }
}

#[test]
fn a_journal_cut_at_any_byte_resumes_to_the_same_run() {
    let whole = Run { complete: false, ..run("npu", &[("甲", Pass), ("乙", Wrong)]) };
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(JOURNAL_FILE);
    drop(Journal::create(dir.path(), &whole).unwrap());
    let bytes = fs::read(&path).unwrap();
    for length in 0..=bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        let lines = bytes[..length].iter().filter(|&&byte| byte == b'\n').count();
        let Some((mut journal, kept)) = Journal::resume(dir.path()).unwrap() else {
            assert_eq!(lines, 0);
            continue;
        };
        assert_eq!(kept.results, whole.results[..lines - 1]);
        whole.results[lines - 1..].iter().for_each(|result| journal.append(result).unwrap());
        assert_eq!(Run::read(dir.path()).unwrap(), whole);
    }
}

#[test]
fn two_runs_cannot_write_one_journal() {
    let (dir, run) = (tempfile::tempdir().unwrap(), run("npu", &[("a", Pass)]));
    let _first = Journal::create(dir.path(), &run).unwrap();
    assert!(Journal::create(dir.path(), &run).unwrap_err().to_string().contains("another run"));
    assert_eq!(Run::read(dir.path()).unwrap().results, run.results);
}

#[test]
fn a_rerun_command_quotes_the_users_text() {
    let mut run = run("npu@1:soc=60", &[("it's $(x)", Wrong)]);
    run.selection.cases.push("my cases".into());
    assert_eq!(
        run.rerun_command(&run.results[0]),
        r"opgauge run 'it'\''s $(x)' --cases 'my cases' --backend npu@1:soc=60 --out opgauge-rerun"
    );
}

#[test]
fn the_format_1_record_of_a_reproducer_opens_whole() {
    let text = include_str!("../samples/shrink-1.json");
    let opened: opgauge_results::shrink::Shrunk = serde_json::from_str(text).unwrap();
    let stored: serde_json::Value = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(opened).unwrap(), stored);
}
