//! Places in case files, and the mistakes found at them.

use std::ops::Range;
use std::sync::Arc;

use miette::NamedSource;

use crate::error::{Error, FileError};

/// Bytes of a line. A longer one would flood the terminal, and miette panics past column 65,535.
const LONGEST_QUOTED: usize = 2000;

/// The text of one case file.
#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// A stretch of a case file.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

impl Place {
    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake { place: self.clone(), message: message.into(), help: None }
    }

    /// A mistake for a `word` that is none of the `known` names of its `kind`.
    pub fn unknown<'a>(
        &self,
        kind: &str,
        word: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Mistake {
        let help = advice(word, known);
        Mistake { help, ..self.mistake(format!("unknown {kind} `{word}`")) }
    }
}

/// The nearest of the `known` names, or all of them if they are few and none is near.
pub(crate) fn advice<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let known: Vec<&str> = known.into_iter().collect();
    match opgauge_onnx::suggest(word, known.iter().copied()) {
        Some(near) => Some(format!("did you mean `{near}`?")),
        None if (1..=40).contains(&known.len()) => {
            Some(format!("expected one of: {}", known.join(", ")))
        }
        None => None,
    }
}

/// Something wrong in a case file.
#[derive(Debug)]
pub(crate) struct Mistake {
    place: Place,
    message: String,
    help: Option<String>,
}

impl Mistake {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Names the expansion in which the mistake showed.
    pub fn within(self, case: &str) -> Self {
        Self { message: format!("{} (in {case})", self.message), ..self }
    }
}

impl From<Mistake> for Error {
    fn from(Mistake { place: Place { source, span }, message, help }: Mistake) -> Self {
        let line = 1 + source.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let spanned = source.text.get(span.clone()).map_or(1, |text| text.lines().count());
        let mut around = source.text.lines().skip(line.saturating_sub(2)).take(spanned + 3);
        let is_quotable = around.all(|line| line.len() <= LONGEST_QUOTED);
        Error::File(Box::new(FileError {
            file: source.name.clone(),
            line,
            message,
            help,
            text: is_quotable.then(|| NamedSource::new(&source.name, source.text.clone())),
            span: span.into(),
        }))
    }
}
