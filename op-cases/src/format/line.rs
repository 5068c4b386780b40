//! The one-line notation for a node: `y = Conv(x, Mul(w, 0.5), pads=[1, 1, 1, 1])`.

use opgauge_onnx::signature;

use super::source::{Mistake, Place};
use super::tree::{Entry, Item, OMIT, Table, Value};

const MAX_DEPTH: usize = 32;

/// One node as written. Operands are names of values, literals or `omit`.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub place: Place,
    pub op: String,
    /// An empty name leaves an optional output out.
    pub outputs: Vec<String>,
    pub operands: Vec<Item>,
    /// Attributes, and inputs given by name.
    pub named: Vec<Entry>,
}

/// Reads a list of lines. A call inside a call becomes a node of its own, ahead of its user.
pub(crate) fn read(lines: &Item) -> Result<Vec<Node>, Mistake> {
    let mut nodes = Vec::new();
    for line in lines.list()? {
        let (place, text) = (&line.place, line.text()?);
        let Some((outputs, rest)) = text.split_once('=').filter(|(left, _)| !left.contains('('))
        else {
            return Err(place.mistake("a node must name its outputs").help("write `y = Op(x)`"));
        };
        let outputs = outputs.split(',').map(|name| match name.trim() {
            "_" => Ok(String::new()),
            name if is_name(name) => Ok(name.to_owned()),
            name => Err(place.mistake(format!("`{name}` is not a name for an output"))),
        });
        let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        let stem = outputs.iter().find(|name| !name.is_empty()).cloned();
        let stem = stem.ok_or_else(|| place.mistake("a node needs at least one output"))?;
        let mut parser = Parser { rest, place, stem, first: nodes.len(), nodes: &mut nodes };
        let op = parser.word();
        parser.call(op, outputs, 0)?;
        if !parser.rest.trim().is_empty() {
            return Err(parser.unexpected("the end of the line"));
        }
    }
    if nodes.is_empty() {
        return Err(lines.place.mistake("a graph needs at least one node"));
    }
    Ok(nodes)
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

struct Parser<'a> {
    rest: &'a str,
    place: &'a Place,
    /// Inner calls are named after the line's first output.
    stem: String,
    first: usize,
    nodes: &'a mut Vec<Node>,
}

impl<'a> Parser<'a> {
    fn unexpected(&self, what: &str) -> Mistake {
        match self.rest.trim() {
            "" => self.place.mistake(format!("expected {what} at the end of this node")),
            rest => self.place.mistake(format!("expected {what} before `{rest}`")),
        }
    }

    fn eat(&mut self, mark: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(mark);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Everything up to the next punctuation: a name, a number or a formula.
    fn word(&mut self) -> &'a str {
        let end = self.rest.find(|c| "()[]{},='\"".contains(c)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        word.trim()
    }

    /// Comma-separated items up to `close`: those without a key, and those with one.
    fn sequence(&mut self, close: char, depth: usize) -> Result<(Vec<Item>, Vec<Entry>), Mistake> {
        if depth > MAX_DEPTH {
            return Err(self.place.mistake("this node is nested too deeply"));
        }
        let (mut plain, mut named) = (Vec::new(), Vec::<Entry>::new());
        while !self.eat(close) {
            let start = self.rest;
            let key = self.word();
            if is_name(key) && self.eat('=') {
                if named.iter().any(|entry| &*entry.key == key) {
                    return Err(self.place.mistake(format!("`{key}` is given twice")));
                }
                let item = self.item(depth)?;
                named.push(Entry { key: key.into(), place: self.place.clone(), item });
            } else {
                self.rest = start;
                plain.push(self.item(depth)?);
            }
            if !self.eat(',') && !self.rest.trim_start().starts_with(close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok((plain, named))
    }

    fn call(&mut self, op: &str, outputs: Vec<String>, depth: usize) -> Result<(), Mistake> {
        if !op.split('.').all(is_name) || !self.eat('(') {
            return Err(self.unexpected("an operator and `(`"));
        }
        let (operands, named) = self.sequence(')', depth + 1)?;
        let (place, op) = (self.place.clone(), signature::resolve(op).unwrap_or(op).to_owned());
        self.nodes.push(Node { place, op, outputs, operands, named });
        Ok(())
    }

    fn item(&mut self, depth: usize) -> Result<Item, Mistake> {
        let value = if self.eat('[') {
            match self.sequence(']', depth + 1)? {
                (items, named) if named.is_empty() => Value::List(items),
                _ => return Err(self.place.mistake("a list has no keys")),
            }
        } else if self.eat('{') {
            match self.sequence('}', depth + 1)? {
                (items, named) if items.is_empty() => Value::Table(Table(named)),
                _ => return Err(self.place.mistake("each value in `{}` needs a key")),
            }
        } else if let Some(quote) = ['\'', '"'].into_iter().find(|&quote| self.eat(quote)) {
            let split = self.rest.split_once(quote);
            let (text, rest) = split.ok_or_else(|| self.place.mistake("a quote is not closed"))?;
            self.rest = rest;
            Value::Text(text.into())
        } else {
            self.bare(depth)?
        };
        Ok(Item { place: self.place.clone(), value })
    }

    fn bare(&mut self, depth: usize) -> Result<Value, Mistake> {
        let word = self.word();
        if self.rest.starts_with('(') {
            self.call(word, Vec::new(), depth)?;
            let name = format!("{}__{}", self.stem, self.nodes.len() - self.first);
            if let Some(node) = self.nodes.last_mut() {
                node.outputs.push(name.clone());
            }
            return Ok(Value::Text(name.into()));
        }
        Ok(match word {
            "" => return Err(self.unexpected("a value")),
            "_" => Value::Text(OMIT.into()),
            "true" | "false" => Value::Bool(word == "true"),
            _ => match (word.parse(), word.parse()) {
                (Ok(int), _) => Value::Int(int),
                (_, Ok(float)) => Value::Float(float),
                _ => Value::Text(word.into()),
            },
        })
    }
}
