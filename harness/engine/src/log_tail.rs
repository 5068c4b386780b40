//! The end of a backend's log, as a result quotes it. What changes from run to run is masked, so
//! that equal runs give equal results; the file on disk is left as it was printed.

use std::sync::LazyLock;

use regex::Regex;

const LINES: usize = 12;
const LINE_CHARS: usize = 300;

static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // Dates and times, with the process or thread id that glog puts after them.
        r"(\d{4}[-/]?\d\d[-/]?\d\d[-T ]|\b[IWEF]\d{4} +)?\d\d:\d\d:\d\d([.,]\d+)*( +\d{3,}\b)?",
        // The id of a Rust thread that panics.
        r"\(\d+\)(?<kept> panicked)",
        // MindSpore's process and thread.
        r"\(\d+,[0-9a-f]{6,},[^)]*\)",
        r"\b0x[0-9a-f]{10,16}\b",
        r"\b\d+(\.\d+)? ?(s|ms|us|sec|seconds|it/s|s/it)\b",
        // A runner's scratch folder, and a job's within it.
        r#"/[^\s"']*/opgauge-\w{6}(/job\w*)?"#,
    ];
    Regex::new(&patterns.join("|")).expect("the patterns are valid")
});

/// The last lines of `log`, less the frames of Python's and Rust's backtraces, which would crowd out
/// the rest.
pub fn log_tail(log: &str) -> String {
    let mut in_traceback = false;
    let lines: Vec<_> = (log.lines().filter(|line| !line.trim().is_empty()))
        .filter(|line| {
            let opens = line.starts_with("Traceback (") || line.starts_with("stack backtrace:");
            in_traceback = opens || (in_traceback && line.starts_with(' '));
            !in_traceback && !line.contains("`RUST_BACKTRACE=")
        })
        .collect();
    let masked = lines[lines.len().saturating_sub(LINES)..].iter().map(|line| {
        VOLATILE.replace_all(line, "…${kept}").chars().take(LINE_CHARS).collect::<String>()
    });
    masked.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_ids_addresses_and_scratch_folders_are_masked() {
        for (printed, quoted) in [
            ("[07:28:34] :46: ir version: 7", "[…] :46: ir version: 7"),
            ("2026-03-01 07:29:19.280163946 [W] code 3110", "… [W] code 3110"),
            (
                "ME(25676,7f9771d55b80,python):2026-03-01-07:29:19.212.798 [a.cc:35]",
                "ME…:… [a.cc:35]",
            ),
            ("cannot read /tmp/opgauge-WbkW0Q/jobl9k0dgwx/model.onnx", "cannot read …/model.onnx"),
            ("fault at 0x7f9771d55b80 after 12.5 ms: 0x80000580", "fault at … after …: 0x80000580"),
        ] {
            assert_eq!(log_tail(printed), quoted);
        }
    }

    #[test]
    fn a_traceback_leaves_only_its_exception() {
        let log =
            "no kernel\nTraceback (most recent call last):\n  File \"a.py\"\n    f()\nError: 1\n";
        assert_eq!(log_tail(log), "no kernel\nError: 1");
    }

    #[test]
    fn a_panic_keeps_its_place_however_long_its_backtrace() {
        let frames: String = (0..30).map(|n| format!("  {n}: f\n      at a.rs:1\n")).collect();
        let log = format!(
            "thread 'main' (412) panicked at src/pad.rs:9:5:\nno\nstack backtrace:\n{frames}\
             note: run with `RUST_BACKTRACE=full` for more.\n"
        );
        assert_eq!(log_tail(&log), "thread 'main' … panicked at src/pad.rs:9:5:\nno");
    }

    #[test]
    fn a_tail_is_a_few_short_lines() {
        let lines: String = (1..=100).map(|n| format!("{n}\n")).collect();
        assert!(log_tail(&lines).starts_with("89\n") && log_tail(&lines).ends_with("100"));
        assert_eq!(log_tail(&"错".repeat(1000)), "错".repeat(LINE_CHARS));
    }
}
