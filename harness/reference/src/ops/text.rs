//! Operators on strings, and casts to and from them.

use opgauge_onnx::{Bytes, DType, Scalar, strings};

use super::{Operator, multi, op};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, covers, invalid, require};
use crate::value::Value;
use crate::{Error, shape};

pub(super) const OPERATORS: &[Operator] = &[
    op("RegexFullMatch", full_match),
    op("StringConcat", concat),
    op("StringNormalizer", normalize),
    multi("StringSplit", split),
];

/// Bytes of one string that a node makes. A loop could otherwise double it without end.
const MAX_LENGTH: usize = 1 << 20;

pub(super) fn bytes(element: Num) -> Bytes {
    strings::text(element.integer() as u64)
}

pub(super) fn string(call: &Call, text: impl AsRef<[u8]>) -> Num {
    call.number(DType::String, strings::handle(text.as_ref()))
}

fn texts(x: &Value) -> Result<Vec<String>> {
    let text = |element: Num| {
        covers!(!element.is_open(), "one of its strings is a value that the spec leaves open");
        String::from_utf8(bytes(element).into()).map_err(|_| invalid!("a string is not UTF-8"))
    };
    x.iter().map(text).collect()
}

fn concat(call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    Value::try_from_fn(DType::String, &shape::broadcast(&[a.shape(), b.shape()])?, |index| {
        let (a, b) = (a.broadcast_at(index), b.broadcast_at(index));
        let joined = [bytes(a), bytes(b)].concat();
        covers!(joined.len() <= MAX_LENGTH, "a string is limited to {MAX_LENGTH} bytes");
        Ok(string(call, joined).open_if(a.is_open() || b.is_open()))
    })
}

fn full_match(call: &Call) -> Result<Value> {
    let (x, pattern) = (call.input(0)?, call.attribute::<String>("pattern")?);
    let regex = regex::Regex::new(&format!(r"\A(?:{})\z", from_re2(&pattern)))
        .map_err(|_| Error::Unsupported(format!("the pattern `{pattern}` is not covered")))?;
    let matches = texts(x)?.into_iter().map(|text| Num::bool(regex.is_match(&text)));
    Value::new(DType::Bool, x.shape(), matches.collect())
}

/// The spec's patterns are RE2's. There `\d`, `\s`, `\w` and `\b` know only ASCII, and brackets do not
/// nest or combine.
fn from_re2(pattern: &str) -> String {
    let (mut ours, mut rest, mut class_start) = (String::new(), pattern, None);
    while let Some(first) = rest.chars().next() {
        let length = match (first, class_start) {
            ('\\', _) => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            ('[', Some(_)) if rest.starts_with("[:") => rest.find(":]").map_or(1, |end| end + 2),
            ('[', None) if rest.starts_with("[^") => 2,
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        let is_literal = class_start.is_some_and(|start| match token {
            "]" => start == ours.len(),
            _ => ["[", "&", "~"].contains(&token),
        });
        ours.extend(is_literal.then_some('\\'));
        ours += match token {
            r"\d" => "[0-9]",
            r"\D" => "[^0-9]",
            r"\s" => r"[\t\n\f\r ]",
            r"\S" => r"[^\t\n\f\r ]",
            r"\w" => "[0-9A-Za-z_]",
            r"\W" => "[^0-9A-Za-z_]",
            r"\b" => r"(?-u:\b)",
            r"\B" => r"(?-u:\B)",
            r"\<" | r"\>" => &token[1..],
            other => other,
        };
        match token {
            "[" | "[^" if !is_literal => class_start = Some(ours.len()),
            "]" if !is_literal => class_start = None,
            _ => {}
        }
    }
    ours
}

fn normalize(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    require!(matches!(x.shape(), [_] | [1, _]), "shape {:?} must be [C] or [1, C]", x.shape());
    let is_sensitive: bool = call.attribute("is_case_sensitive")?;
    let folded = |text: &str| if is_sensitive { text.to_owned() } else { text.to_lowercase() };
    let stopwords: Vec<String> = call.optional_attribute("stopwords")?.unwrap_or_default();
    let stopwords: Vec<_> = stopwords.iter().map(|word| folded(word)).collect();
    let change: fn(&str) -> String = match &*call.attribute::<String>("case_change_action")? {
        "LOWER" => str::to_lowercase,
        "UPPER" => str::to_uppercase,
        "NONE" => str::to_owned,
        other => return Err(invalid!("case_change_action cannot be `{other}`")),
    };
    let mut kept = Vec::new();
    for text in texts(x)?.iter().filter(|text| !stopwords.contains(&folded(text))) {
        // The locale decides whether a letter may become several, as ß becomes SS.
        let is_simple = text.chars().all(|letter| change(&letter.to_string()).chars().count() == 1);
        kept.push(string(call, change(text)).open_if(!is_simple));
    }
    kept.resize(kept.len().max(1), string(call, ""));
    let shape = [&x.shape()[..x.rank() - 1], &[kept.len()]].concat();
    Value::new(DType::String, &shape, kept)
}

fn split(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let delimiter: String = call.optional_attribute("delimiter")?.unwrap_or_default();
    let limit: Option<i64> = call.optional_attribute("maxsplit")?;
    let count = limit.and_then(|it| usize::try_from(it).ok()).map_or(usize::MAX, |it| it + 1);
    let texts = texts(x)?;
    let mut rows = Vec::new();
    for text in &texts {
        rows.push(match delimiter.as_str() {
            "" => words(call, text, count),
            _ if text.is_empty() && call.reads("an empty string has no substring") => Vec::new(),
            _ => text.splitn(count, &delimiter).collect(),
        });
    }
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let padded = Value::try_from_fn(DType::String, &[rows.len(), width], |index| {
        Ok(string(call, rows[index[0]].get(index[1]).unwrap_or(&"")))
    })?;
    let lengths = rows.iter().map(|row| Num::int(row.len())).collect();
    Ok(vec![
        padded.reshape(&[x.shape(), &[width]].concat())?,
        Value::new(DType::I64, x.shape(), lengths)?,
    ])
}

/// At most `count` runs of text between whitespace, of which the last takes all that is left.
fn words<'t>(call: &Call, text: &'t str, count: usize) -> Vec<&'t str> {
    let (mut words, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() && words.len() + 1 < count {
        let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    if rest != rest.trim_end() && !call.reads("the part after the last split keeps its whitespace")
    {
        rest = rest.trim_end();
    }
    words.extend(Some(rest).filter(|rest| !rest.is_empty()));
    words
}

/// Integers have one spelling. How many digits a float gets is left to the backend.
pub(super) fn spelt(call: &Call, x: &Value) -> Result<Value> {
    covers!(x.dtype().is_integer(), "the spec does not fix how {} is spelt", x.dtype());
    let spell = |n: Num| string(call, n.integer().to_string()).open_if(n.bound() > 0.0);
    Value::new(DType::String, x.shape(), x.iter().map(spell).collect())
}

/// The numbers that strings spell, in f64 or as integers. The spec leaves any other string open.
pub(super) fn parsed(call: &Call, x: &Value, to: DType) -> Result<Value> {
    let dtype = if to.is_float() { DType::F64 } else { to };
    let parse = |element: Num| {
        let text = String::from_utf8_lossy(&bytes(element)).into_owned();
        let number = match to.integer_range() {
            Some(range) => text.parse().ok().filter(|n| range.contains(n)).map(Scalar::Int),
            None => text.parse().ok().map(Scalar::Float),
        };
        let is_open = number.is_none() || element.is_open();
        call.number(dtype, number.unwrap_or(Scalar::Int(0))).open_if(is_open)
    };
    Value::new(dtype, x.shape(), x.iter().map(parse).collect())
}
