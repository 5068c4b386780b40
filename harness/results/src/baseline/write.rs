//! Writes a baseline with one pattern to a line, so that a change to it reviews well.

use std::fmt;
use std::path::Path;

use opgauge_onnx::file;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Key, Table, Value, value};

use super::index::has_wildcard;
use super::{Baseline, Entry, Limit, Pattern, Varies};
use crate::Error;
use crate::real::Real;

impl Baseline {
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        // Replacing a symbolic link would leave the file that it names stale.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Ok(file::write(&path, self.to_string())?)
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut format = Key::new("format");
        format.leaf_decor_mut().set_prefix(lines(&self.comments));
        let mut document = DocumentMut::new();
        document.insert_formatted(&format, value(i64::from(self.format)));
        if !self.erratic.is_empty() {
            document["erratic"] = value(Array::from_iter(&self.erratic));
        }
        document["known"] = ArrayOfTables::from_iter(self.entries.iter().map(entry)).into();
        document.fmt(f)
    }
}

fn lines(comments: &[String]) -> String {
    comments.iter().map(|comment| format!("{comment}\n")).collect()
}

fn entry(entry: &Entry) -> Table {
    let cpu = entry.cpu.iter().map(|c| format!("{}{}", if c.present { "" } else { "!" }, c.word));
    let varies = entry.varies.map(|varies| match varies {
        Varies::Cpu => "cpu",
        Varies::Run => "run",
    });
    let keys: [(&str, Vec<String>); 6] = [
        ("backend", entry.backend.iter().cloned().collect()),
        ("cpu", cpu.collect()),
        ("status", entry.status.iter().map(ToString::to_string).collect()),
        ("varies", varies.map(str::to_owned).into_iter().collect()),
        ("reason", vec![entry.reason.clone().unwrap_or_default()]),
        ("example", entry.example.iter().cloned().collect()),
    ];
    let mut table = Table::new();
    table.decor_mut().set_prefix(format!("\n{}", lines(&entry.comments)));
    for (key, values) in keys {
        match values.as_slice() {
            [] => {}
            [one] => table[key] = value(one),
            _ => table[key] = value(Array::from_iter(values)),
        }
    }
    let mut cases = Array::new();
    for case in &entry.cases {
        cases.push_formatted(pattern(case).decorated("\n    ", ""));
    }
    cases.set_trailing_comma(true);
    cases.set_trailing("\n");
    table["cases"] = value(cases);
    table
}

fn pattern(Pattern { text, glob, limit }: &Pattern) -> Value {
    let literal = glob.is_none() && has_wildcard(text);
    let flag = |name, set: bool| set.then(|| (name, Value::from(true)));
    let figures = Limit::NAMES.into_iter().zip(limit.figures);
    let figures = figures.filter_map(|(name, figure)| Some((name, number(figure?))));
    let keys =
        flag("literal", literal).into_iter().chain(figures).chain(flag("finite", limit.finite));
    let table = InlineTable::from_iter([("id", Value::from(text))].into_iter().chain(keys));
    if table.len() == 1 { text.into() } else { table.into() }
}

/// In three digits where those are exact, and without `.0`.
fn number(figure: f64) -> Value {
    let short = Some(Real(figure).to_string()).filter(|short| short.parse() == Ok(figure));
    let text = short.unwrap_or_else(|| format!("{figure:?}").trim_end_matches(".0").to_owned());
    text.parse().unwrap_or_else(|_| figure.into())
}
