//! Reads a baseline's TOML, keeping its comments so that blessing loses none.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use opgauge_onnx::{did_you_mean, file};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use toml_edit::visit::{self, Visit};
use toml_edit::{Array, DocumentMut, Item, RawString, Table, Value};

use super::{Baseline, CpuCondition, Entry, FORMAT_WITH_ERRATIC, Limit, Pattern};
use crate::host::CPU_WORDS;
use crate::{Error, Status};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: Option<u32>,
    #[serde(default, deserialize_with = "one_or_many")]
    erratic: Vec<String>,
    #[serde(default)]
    known: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = file::read_text(path)?;
        if let Ok(Versioned { format }) = toml::from_str(&text)
            && format > FORMAT_WITH_ERRATIC.into()
        {
            return Err(Error::NewerFormat {
                path: path.to_owned(),
                found: format,
                newest: FORMAT_WITH_ERRATIC,
            });
        }
        let malformed = |offset: usize, message: &str| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            let cause = format!("line {line}: {message}");
            Error::Malformed { path: path.to_owned(), kind: "baseline", cause }
        };
        let File { format, erratic, known } = toml::from_str(&text).map_err(|error| {
            malformed(error.span().map_or(0, |span| span.start), &suggesting(error.message()))
        })?;
        let document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
            malformed(error.span().map_or(0, |span| span.start), error.message())
        })?;
        let (head, mut comments) = comments(&document);
        comments.resize(known.len(), Vec::new());
        let mut entries = Vec::new();
        for (entry, comments) in known.into_iter().zip(comments) {
            let start = entry.span().start;
            let mut entry = Entry { comments, ..entry.into_inner() };
            entry.reason.take_if(|reason| reason.trim().is_empty());
            check(&entry).map_err(|message| malformed(start, &message))?;
            entries.push(entry);
        }
        Ok(Self { erratic, ..Self::new(format.unwrap_or(1), head, entries) })
    }

    /// As [`Baseline::read`], but a file that does not exist yet is an empty baseline.
    pub fn read_or_start(path: &Path) -> Result<Self, Error> {
        if path.exists() { Self::read(path) } else { Ok(Self::default()) }
    }
}

fn check(entry: &Entry) -> Result<(), String> {
    if entry.cases.is_empty() || entry.status.is_empty() {
        return Err("an entry needs at least one status and one case".to_owned());
    }
    match entry.status.iter().find(|status| **status == Status::Pass) {
        Some(status) => Err(format!(
            "`{status}` is not a deviation; for cases that may also pass, \
             add `varies = \"cpu\"` or `varies = \"run\"`"
        )),
        None => Ok(()),
    }
}

/// Adds a suggestion to serde's "unknown field `a`, expected one of `b`, `c`".
fn suggesting(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let given = quoted.next().filter(|_| message.starts_with("unknown"));
    format!("{message}{}", given.map(|given| did_you_mean(given, quoted)).unwrap_or_default())
}

/// The comments of the file's head, and those above or inside each entry.
fn comments(document: &DocumentMut) -> (Vec<String>, Vec<Vec<String>>) {
    let mut head = Comments::default();
    head.add_keys(document.as_table());
    let of_entry = |table: &Table| {
        let mut comments = Comments::default();
        comments.add([table.decor().prefix(), table.decor().suffix()]);
        comments.add_keys(table);
        comments
    };
    let tables = document.get("known").and_then(Item::as_array_of_tables);
    let mut entries: Vec<Comments> = tables.into_iter().flatten().map(of_entry).collect();
    entries.last_mut().unwrap_or(&mut head).add([Some(document.trailing())]);
    (head.0, entries.into_iter().map(|comments| comments.0).collect())
}

#[derive(Default)]
struct Comments(Vec<String>);

impl Comments {
    fn add<'a>(&mut self, gaps: impl IntoIterator<Item = Option<&'a RawString>>) {
        let lines = gaps.into_iter().flatten().filter_map(RawString::as_str).flat_map(str::lines);
        self.0.extend(lines.map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
    }

    fn add_keys(&mut self, table: &Table) {
        for (keys, value) in table.get_values() {
            self.add(keys.iter().map(|key| key.leaf_decor().prefix()));
            self.visit_value(value);
        }
    }
}

impl Visit<'_> for Comments {
    fn visit_value(&mut self, value: &Value) {
        self.add([value.decor().prefix()]);
        visit::visit_value(self, value);
        self.add([value.as_array().map(Array::trailing), value.decor().suffix()]);
    }
}

impl TryFrom<String> for CpuCondition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let word = text.strip_prefix('!').unwrap_or(&text).to_lowercase();
        if !CPU_WORDS.contains(&word.as_str()) {
            let known = CPU_WORDS.join("`, `");
            return Err(format!("unknown CPU feature `{word}`, expected one of `{known}`"));
        }
        Ok(Self { word, present: !text.starts_with('!') })
    }
}

/// Reads `"a"` as `["a"]`.
pub(super) fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    struct OneOrMany<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or a list")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            T::deserialize(StrDeserializer::new(text)).map(|one| vec![one])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(list))
        }
    }

    deserializer.deserialize_any(OneOrMany(PhantomData))
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PatternVisitor)
    }
}

struct PatternVisitor;

impl<'de> Visitor<'de> for PatternVisitor {
    type Value = Pattern;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a glob, or a table such as { id = "Sin/*", max_ulp = 8 }"#)
    }

    fn visit_str<E>(self, text: &str) -> Result<Pattern, E> {
        Ok(Pattern::glob(text, Limit::default()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Pattern, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Measured {
            id: String,
            max_ulp: Option<f64>,
            max_abs: Option<f64>,
            missed: Option<f64>,
            #[serde(default)]
            finite: bool,
            #[serde(default)]
            literal: bool,
        }
        let Measured { id, max_ulp, max_abs, missed, finite, literal } =
            Measured::deserialize(MapAccessDeserializer::new(map))?;
        let figures = [max_ulp, max_abs, missed];
        if figures.iter().flatten().any(|figure| figure.is_nan() || *figure < 0.0) {
            return Err(de::Error::custom("a measured error cannot be negative or NaN"));
        }
        let limit = Limit { figures, finite };
        Ok(if literal { Pattern::literal(id, limit) } else { Pattern::glob(id, limit) })
    }
}
