//! The elements that a failure names, and where in the output the misses lie.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::real::Real;

/// One number, as text so that every 64-bit integer and every NaN stays exact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Value {
    /// Such as `-0.5`, `inf` or `9007199254740993`.
    pub decimal: String,
    /// The encoding in the element's own type, such as `0xb800`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub bits: String,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bits.as_str() {
            "" => f.write_str(&self.decimal),
            bits => write!(f, "{} ({bits})", self.decimal),
        }
    }
}

/// One element of an output, with what was expected of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Element {
    /// The graph output's name.
    pub output: String,
    /// Which of the case's sets of inputs, from 0.
    pub data_set: usize,
    /// One coordinate per axis.
    pub index: Vec<usize>,
    /// The input elements at the same position, where the operator is elementwise.
    pub inputs: Vec<Value>,
    /// The true value; its bits are those of the nearest value of the output's type.
    pub expected: Value,
    pub got: Value,
    /// The largest absolute error that would have passed.
    pub bound: Real,
}

impl Element {
    /// Whether the true value or the answer is a NaN or an infinity.
    pub fn is_non_finite(&self) -> bool {
        let is_special = |value: &Value| value.decimal.parse().is_ok_and(|x: f64| !x.is_finite());
        is_special(&self.expected) || is_special(&self.got)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}: ", self.output, self.index)?;
        for input in &self.inputs {
            write!(f, "input {input}, ")?;
        }
        write!(f, "expected {}, got {}, bound {}", self.expected, self.got, self.bound)
    }
}

/// The stretch of an output, in row-major order, that holds all its misses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MissSpan {
    /// The flat index of the first miss.
    pub first: u64,
    /// The flat index of the last miss.
    pub last: u64,
    /// The number of elements in that output.
    pub len: u64,
}

impl MissSpan {
    /// How many elements the tail has, if only the tail missed. That is the mark of a kernel
    /// whose vector loop is right and whose scalar remainder is not.
    pub fn tail(self) -> Option<u64> {
        const WIDEST_VECTOR: u64 = 64;
        let tail = self.len.saturating_sub(self.first);
        (tail < WIDEST_VECTOR && tail * 4 <= self.len).then_some(tail)
    }
}

impl fmt::Display for MissSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last, len } = *self;
        match self.tail() {
            Some(tail) => write!(f, "only in the last {tail} of {len} elements"),
            None if first == last => write!(f, "at element {first} of {len}"),
            None => write!(f, "between elements {first} and {last} of {len}"),
        }
    }
}
