//! Finding a failure's kind and its decisive line in what a toolchain printed.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};

use crate::{Failure, FailureKind};

const LONGEST_MESSAGE: usize = 800;

/// A regular expression, checked when its file is read.
#[derive(Debug, Clone)]
pub(crate) struct Pattern(pub(crate) Regex);

impl Pattern {
    pub(crate) fn matches_whole(&self, text: &str) -> bool {
        Regex::new(&format!("^(?:{})$", self.0)).is_ok_and(|whole| whole.is_match(text))
    }

    /// A matching line, or its group named `line`, which lets a pattern drop times and pids.
    fn quote<'t>(&self, line: &'t str) -> Option<&'t str> {
        Some(self.0.captures(line)?.name("line").map_or(line, |group| group.as_str()))
    }

    /// The first group of a match, or the whole match if there is no group.
    pub(crate) fn extract<'t>(&self, line: &'t str) -> Option<&'t str> {
        let found = self.0.captures(line)?;
        found.get(1).or(found.get(0)).map(|text| text.as_str())
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Patterns {
    /// The device was never reached, even if answers followed.
    pub(crate) unavailable: Vec<Pattern>,
    /// A failure was a crash, which the program caught and turned into an exit.
    crash: Vec<Pattern>,
    /// A failure was a limit of the code around the toolchain.
    skipped: Vec<Pattern>,
    /// A failure was a refusal.
    unsupported: Vec<Pattern>,
    /// The line that explains any other failure.
    decisive: Vec<Pattern>,
}

impl Patterns {
    /// The line of `log` that says the requested device is not in use.
    pub(crate) fn swapped_device(&self, log: &str) -> Option<String> {
        first_match(&self.unavailable, &[log])
    }

    /// Settles a failure's kind and reduces its message to one line.
    pub(crate) fn diagnose(&self, failure: Failure, stage_log: &str, log: &str) -> Failure {
        let said = plain(&failure.message);
        let texts = [said.as_str(), stage_log, log];
        let (kind, message) = if let Some(line) = first_match(&self.unavailable, &texts) {
            (FailureKind::Unavailable, line)
        } else if failure.kind == FailureKind::Crash {
            // A panic has said why already, and a warning is no cause.
            let is_cause =
                |line: &&str| !said.starts_with("panicked") && !line.contains("[WARNING]");
            let last = || last_line(stage_log).filter(is_cause).map(one_line);
            let line = first_match(&self.decisive, &[stage_log]).or_else(last);
            (failure.kind, line.map_or_else(|| said.clone(), |line| format!("{said}: {line}")))
        } else if failure.kind != FailureKind::Error {
            (failure.kind, said)
        } else if let Some(line) = first_match(&self.crash, &texts) {
            (FailureKind::Crash, line)
        } else if let Some(line) = first_match(&self.skipped, &texts) {
            (FailureKind::Skipped, line)
        } else if let Some(line) = first_match(&self.unsupported, &texts) {
            (FailureKind::Unsupported, line)
        } else {
            (failure.kind, first_match(&self.decisive, &texts).unwrap_or(said))
        };
        Failure { kind, stage: failure.stage, message: one_line(&message) }
    }
}

/// Earlier texts outrank later ones, and within a text, earlier patterns do.
fn first_match(patterns: &[Pattern], texts: &[&str]) -> Option<String> {
    let mut searches = texts.iter().flat_map(|text| patterns.iter().map(move |it| (text, it)));
    let found = searches.find_map(|(text, it)| text.lines().find_map(|line| it.quote(line)));
    found.map(one_line)
}

/// The last words of a program, not what a shell or qemu said of its end.
pub(crate) fn last_line(log: &str) -> Option<&str> {
    let mut lines = log.lines().rev().map(str::trim);
    let is_added =
        |line: &str| line.starts_with("[exit status ") || line.starts_with("qemu: uncaught");
    lines.find(|line| !line.is_empty() && !is_added(line))
}

/// Drops colour codes and other control characters, and ends lines with `\n` alone.
pub(crate) fn plain(text: &str) -> String {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|[\p{Cc}&&[^\n\t\r]]").expect("a valid pattern")
    });
    if text.is_empty() {
        return String::new();
    }
    CONTROL.replace_all(text, "").replace("\r\n", "\n").replace('\r', "\n")
}

pub(crate) fn one_line(text: &str) -> String {
    let mut line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() > LONGEST_MESSAGE {
        line.truncate(line.floor_char_boundary(LONGEST_MESSAGE - '…'.len_utf8()));
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;
    use FailureKind::*;

    fn diagnose(kind: FailureKind, message: &str, log: &str) -> (FailureKind, String) {
        let patterns = "unavailable = ['use 0']\nunsupported = ['no parser']\ndecisive = ['^E ']";
        let patterns: Patterns = toml::from_str(patterns).unwrap();
        let failure = Failure { kind, stage: None, message: message.into() };
        let failure = patterns.diagnose(failure, &plain(log), &plain(log));
        (failure.kind, failure.message)
    }

    #[test]
    fn a_refusal_in_the_log_outranks_a_vague_exception() {
        let log = "E something\r\n\x1b[31mno parser for IsNaN\x1b[0m\r\nbye";
        assert_eq!(diagnose(Error, "code -1", log), (Unsupported, "no parser for IsNaN".into()));
    }

    #[test]
    fn an_error_quotes_the_decisive_line_or_else_its_own() {
        assert_eq!(diagnose(Error, "code -1", "a\nE bad shape\nb"), (Error, "E bad shape".into()));
        assert_eq!(diagnose(Error, "code\n  -1", "a"), (Error, "code -1".into()));
    }

    #[test]
    fn the_shipped_patterns_tell_a_missing_kernel_from_a_fault() {
        let lite =
            |place, text| format!("[ERROR] ME(1,7f,python):2026 [lite/{place}] Prepare] {text}");
        let logs = [
            ("mnn", "Create execution error : 7".to_owned(), Unsupported),
            ("mnn", "ERROR: Unary Op can not execute".into(), Unsupported),
            ("mnn", "Reshape error: 10 -> 5".into(), Error),
            ("openvino", "HAS THROWN: Unknown activation function: elu".into(), Unsupported),
            ("openvino", "GridSample is only supported for 4D input tensors".into(), Unsupported),
            ("openvino", "Any was not initialized.".into(), Error),
        ];
        let lite = [
            (lite("add_int8.cc:68", "\"Input 0 quant param cannot be empty.\""), Unsupported),
            (lite("argminmax_int8.cc:48", "Datatype error, input0 data_type is 32"), Unsupported),
            (lite("parser/onnx/op.cc:64", "not find node: slope"), Unsupported),
            (lite("op.cc:1683", "Only einsum with two inputs is supported."), Unsupported),
            (lite("lite_model.h:143", "\"meta_graph is invalid\""), Error),
        ];
        let lite = lite.map(|(log, kind)| ("mindspore-lite", log, kind));
        for (backend, log, kind) in logs.into_iter().chain(lite) {
            let patterns = &crate::catalogue::find(backend).unwrap().manifest.patterns;
            let failure = Failure { kind: Error, stage: None, message: "it failed".into() };
            assert_eq!(patterns.diagnose(failure, &log, &log).kind, kind, "{log}");
        }
    }

    #[test]
    fn a_crash_after_a_refusal_is_still_a_crash() {
        assert_eq!(diagnose(Crash, "SIGABRT", "no parser\n"), (Crash, "SIGABRT: no parser".into()));
    }

    #[test]
    fn a_swapped_device_explains_any_failure() {
        assert_eq!(diagnose(Crash, "SIGSEGV", "use 0 instead").0, Unavailable);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert!(diagnose(Error, &"错".repeat(9999), "").1.len() <= LONGEST_MESSAGE);
    }
}
