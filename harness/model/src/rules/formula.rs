//! Reads the rewrites in `formulas.toml`, and writes a formula as nodes.

use std::collections::HashMap;
use std::iter::Peekable;
use std::sync::LazyLock;

use opgauge_onnx::DType;
use opgauge_onnx::proto::AttributeValue;
use serde::Deserialize;

use super::{How, Rule, Site, Term};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Declared {
    op: String,
    formula: String,
    /// For a formula too long to show.
    summary: Option<String>,
    types: Option<Types>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Types {
    Real,
    Whole,
    Bool,
}

pub(super) fn rules() -> impl Iterator<Item = Rule> {
    static DECLARED: LazyLock<HashMap<String, Vec<Declared>>> =
        LazyLock::new(|| toml::from_str(include_str!("formulas.toml")).expect("a test reads it"));
    static OPS: LazyLock<Vec<&str>> =
        LazyLock::new(|| DECLARED["rewrite"].iter().map(|it| &*it.op).collect());
    DECLARED["rewrite"].iter().zip(OPS.chunks(1)).map(|(declared, ops)| Rule {
        ops,
        summary: declared.summary.as_ref().unwrap_or(&declared.formula),
        how: How::Formula(declared),
    })
}

impl Declared {
    pub fn write(&self, site: &Site) -> Option<()> {
        let dtype = site.input(0)?.dtype;
        let suits = self.types.is_none_or(|types| match types {
            Types::Real => dtype.is_float(),
            Types::Whole => dtype.is_integer(),
            Types::Bool => dtype == DType::Bool,
        });
        let mut reader = Reader {
            site,
            tokens: tokens(&self.formula).into_iter().peekable(),
            named: HashMap::new(),
            read: 0,
        };
        let result = reader.formula().filter(|_| suits)?;
        // A formula that leaves out an input is not for this node. Axes are read by the reductions.
        let inputs = site.step.node.input.iter().filter(|name| !name.is_empty()).count();
        (reader.read >= inputs || self.op.starts_with("Reduce"))
            .then(|| reader.term(result, dtype))?
            .give(0)
    }
}

fn tokens(mut text: &str) -> Vec<&str> {
    let (mut tokens, is_in_word) =
        (Vec::new(), |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '_');
    while let Some(first) = text.trim_start().chars().next() {
        text = text.trim_start();
        let length =
            if is_in_word(first) { text.find(|c| !is_in_word(c)).unwrap_or(text.len()) } else { 1 };
        tokens.push(&text[..length]);
        text = &text[length..];
    }
    tokens
}

/// A number has no type until it meets a tensor.
#[derive(Clone, Copy)]
enum Value<'s> {
    Number(f64),
    Tensor(Term<'s>),
}

struct Reader<'s> {
    site: &'s Site<'s>,
    tokens: Peekable<std::vec::IntoIter<&'s str>>,
    named: HashMap<&'s str, Value<'s>>,
    /// How many of the node's first inputs have been used.
    read: usize,
}

impl<'s> Reader<'s> {
    fn formula(&mut self) -> Option<Value<'s>> {
        while let Some(name) = self.assigned() {
            let value = self.sum()?;
            self.named.insert(name, value);
            self.tokens.next_if_eq(&";")?;
        }
        self.sum().filter(|_| self.tokens.peek().is_none())
    }

    /// Takes `NAME =`, if that comes next.
    fn assigned(&mut self) -> Option<&'s str> {
        self.tokens.clone().nth(1).filter(|&next| next == "=")?;
        self.tokens.next().zip(self.tokens.next()).map(|(name, _)| name)
    }

    fn sum(&mut self) -> Option<Value<'s>> {
        self.chain(["+", "-"], |reader| reader.chain(["*", "/"], Self::atom))
    }

    fn chain(
        &mut self,
        signs: [&str; 2],
        operand: fn(&mut Self) -> Option<Value<'s>>,
    ) -> Option<Value<'s>> {
        let mut left = operand(self)?;
        while let Some(sign) = self.tokens.next_if(|token| signs.contains(token)) {
            let (op, on_numbers): (_, fn(f64, f64) -> f64) = match sign {
                "+" => ("Add", |a, b| a + b),
                "-" => ("Sub", |a, b| a - b),
                "*" => ("Mul", |a, b| a * b),
                _ => ("Div", |a, b| a / b),
            };
            left = match (left, operand(self)?) {
                (Value::Number(a), Value::Number(b)) => Value::Number(on_numbers(a, b)),
                (a, b) => self.node(op, &[a, b], &[])?,
            };
        }
        Some(left)
    }

    fn atom(&mut self) -> Option<Value<'s>> {
        match self.tokens.next()? {
            "(" => self.sum().filter(|_| self.tokens.next() == Some(")")),
            "-" => self.tokens.next()?.parse().ok().map(|x: f64| Value::Number(-x)),
            op if self.tokens.next_if_eq(&"(").is_some() => self.call(op),
            word => match ["x", "y", "z"].iter().position(|name| *name == word) {
                Some(position) => {
                    self.read = self.read.max(position + 1);
                    self.site.input(position).map(Value::Tensor)
                }
                None => self.named.get(word).copied().or(word
                    .parse()
                    .ok()
                    .or(self.site.real(word))
                    .map(Value::Number)),
            },
        }
    }

    fn call(&mut self, op: &str) -> Option<Value<'s>> {
        let (mut operands, mut attributes) = (Vec::new(), Vec::new());
        loop {
            match (self.assigned(), self.sum()?) {
                (Some(name), Value::Number(x)) => {
                    attributes.push((name, AttributeValue::Float(x as f32)))
                }
                (name, operand) => operands.push(name.is_none().then_some(operand)?),
            }
            if self.tokens.next()? == ")" {
                return self.node(op, &operands, &attributes);
            }
        }
    }

    fn node(
        &self,
        op: &str,
        operands: &[Value<'s>],
        attributes: &[(&str, AttributeValue)],
    ) -> Option<Value<'s>> {
        let (site, own) = (self.site, self.site.input(0)?.dtype);
        let typed = operands.iter().find_map(|operand| match operand {
            Value::Tensor(term) if term.dtype != DType::Bool => Some(term.dtype),
            _ => None,
        });
        let terms: Vec<_> =
            operands.iter().map(|&it| self.term(it, typed.unwrap_or(own))).collect();
        let (&first, rest) = terms.split_first()?;
        Some(Value::Tensor(match op {
            "f32" => first.cast(DType::F32),
            "wide" => first.cast(if first.dtype == DType::F64 { DType::F64 } else { DType::F32 }),
            "like" => first.cast(own),
            "Where" => first.choose(*rest.first()?, *rest.get(1)?),
            _ if op.starts_with("Reduce") => {
                first.reduce(op, &reduced_axes(site)?, site.integer("keepdims")? != 0)
            }
            _ if ["Equal", "Greater", "Less"].iter().any(|it| op.starts_with(it)) => {
                first.compare(op, *rest.first()?)
            }
            _ => first.apply_with(op, rest, attributes),
        }))
    }

    fn term(&self, value: Value<'s>, dtype: DType) -> Term<'s> {
        match value {
            Value::Number(x) => self.site.constant(&opgauge_onnx::Tensor::scalar(dtype, x)),
            Value::Tensor(term) => term,
        }
    }
}

/// The axes that a reduction is over, unless there are none or they are not fixed.
pub(crate) fn reduced_axes(site: &Site) -> Option<Vec<i64>> {
    let axes = match site.integers("axes")? {
        axes if !axes.is_empty() || site.integer("noop_with_empty_axes") == Some(1) => axes,
        _ => (0..site.rank(0)?).collect(),
    };
    Some(axes).filter(|axes| !axes.is_empty())
}
