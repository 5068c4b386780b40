//! Everything that the executable writes to standard output and standard error.
//!
//! Colour is dropped under `NO_COLOR` and when the stream is not a terminal. A reader that goes away,
//! as `head` does, is not an error: the command still finishes and gives its own exit status.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};
use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme, IntoDiagnostic, WrapErr};
use serde::Serialize;

/// Writes a command's result to standard output, ending it with one newline.
pub fn print(text: impl Display) -> miette::Result<()> {
    match write_line(anstream::stdout().lock(), text) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.into_diagnostic().wrap_err("cannot write to standard output"),
    }
}

/// Writes a command's result to standard output as JSON.
pub fn print_json(value: &impl Serialize) -> miette::Result<()> {
    print(serde_json::to_string_pretty(value).into_diagnostic()?)
}

/// Writes a remark to standard error.
pub fn note(text: impl Display) {
    // With standard error gone, there is nowhere left to say so.
    let _ = write_line(anstream::stderr().lock(), text);
}

/// Writes an error to standard error, with its causes, its source line and its advice.
pub fn error(error: &dyn Diagnostic) {
    let theme =
        if io::stderr().is_terminal() { GraphicalTheme::unicode() } else { GraphicalTheme::none() };
    // Wrapping would break the paths and commands that users copy from messages.
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    let mut text = String::new();
    match handler.render_report(&mut text, error) {
        Ok(()) => note(text),
        Err(_) => note(error),
    }
}

/// A progress bar on standard error, hidden unless that is a terminal.
pub fn progress(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {human_pos}/{human_len} {eta} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total).with_style(style)
}

/// A line on standard error that says what is being done, hidden unless that is a terminal.
pub fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style);
    spinner.enable_steady_tick(std::time::Duration::from_millis(200));
    spinner
}

fn write_line(mut stream: impl Write, text: impl Display) -> io::Result<()> {
    let mut text = text.to_string();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    stream.write_all(text.as_bytes())?;
    stream.flush()
}
