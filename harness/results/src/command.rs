//! The command lines that rerun, export or shrink one result.

use std::borrow::Cow;

use crate::{CaseResult, Run, SelectionRecord, Settings};

impl Run {
    /// A POSIX shell command that measures this result again.
    pub fn rerun_command(&self, result: &CaseResult) -> String {
        let backend = self.backend(&result.backend).map_or(&*result.backend, |b| b.spec());
        let (_, settings) = self.arguments(result);
        let timeout = settings.timeout.map(|seconds| seconds.to_string());
        let flags = [
            ("--backend", Some(backend)),
            ("--profile", settings.profile.as_deref()),
            ("--expect", settings.expect.as_deref()),
            ("--timeout", timeout.as_deref()),
            ("--out", Some("opgauge-rerun")),
        ];
        self.command("run", result, &flags)
    }

    /// A POSIX shell command that writes this result's case as an ONNX test folder.
    pub fn export_command(&self, result: &CaseResult) -> String {
        self.command("export", result, &[("--out", Some("opgauge-export"))])
    }

    /// A POSIX shell command that writes a reproducer of this result, with a ticket for `finding`.
    pub fn shrink_command(&self, result: &CaseResult, finding: &str) -> String {
        let record = self.backend(&result.backend);
        let (_, settings) = self.arguments(result);
        let out = format!("opgauge-{finding}");
        // Left to itself, `shrink` may choose another profile than the one that judged the run.
        let profile = record.map(|it| &*it.profile).filter(|name| *name == "standard");
        let is_narrow = record.is_some_and(|it| it.traits.iter().any(|it| it.profile.is_some()));
        let flags = [
            ("--backend", Some(record.map_or(&*result.backend, |it| it.spec()))),
            ("--profile", settings.profile.as_deref().or(profile.filter(|_| is_narrow))),
            ("--finding", Some(finding)),
            ("--out", Some(&out)),
        ];
        self.command("shrink", result, &flags)
    }

    fn arguments(&self, result: &CaseResult) -> (&SelectionRecord, &Settings) {
        match self.backend(&result.backend).and_then(|backend| backend.origin.as_ref()) {
            Some(origin) => (&origin.selection, &origin.settings),
            None => (&self.selection, &self.settings),
        }
    }

    fn command(&self, verb: &str, result: &CaseResult, flags: &[(&str, Option<&str>)]) -> String {
        let (selection, _) = self.arguments(result);
        let opset = selection.opsets.as_ref().map(|_| result.opset.to_string());
        let cases = selection.cases.iter().map(|path| ("--cases", Some(path.as_str())));
        let seed = selection.seed.map(|seed| seed.to_string());
        let data = [("--opset", opset.as_deref()), ("--seed", seed.as_deref())];
        let flags = cases.chain(data).chain(flags.iter().copied());
        let flags: String = flags
            .filter_map(|(flag, value)| {
                let joint = if value?.starts_with('-') { '=' } else { ' ' };
                Some(format!(" {flag}{joint}{}", shell_word(value?)))
            })
            .collect();
        let case = shell_word(&result.case);
        if result.case.starts_with('-') {
            format!("opgauge {verb}{flags} -- {case}")
        } else {
            format!("opgauge {verb} {case}{flags}")
        }
    }
}

/// Quotes text, where it needs it, so that a POSIX shell reads it as one literal word.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-+@:,=".contains(c);
    if !text.is_empty() && !text.starts_with('=') && text.chars().all(plain) {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(format!("'{}'", text.replace('\'', r"'\''")))
    }
}
