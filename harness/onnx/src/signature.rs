//! The facts of every operator version: parameters, types and defaults.
//!
//! The table has ONNX's default domain, a few operators of its other domains, and ONNX Runtime's
//! contrib operators.
//! `scripts/signatures.py` writes it. An operator's name is its `op_type`, with its domain in front
//! where ONNX has an operator of that name too: `MatMulNBits`, but `com.microsoft.Attention`.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::{LazyLock, OnceLock};

use foldhash::HashMap;
use serde::Deserialize;

use crate::error::malformed;
use crate::proto::{AttributeKind, AttributeValue};
use crate::{Container, DType, Error, did_you_mean};

/// The oldest opset that opgauge tests.
pub const MIN_OPSET: i64 = 7;
/// The newest opset in the table.
pub const MAX_OPSET: i64 = 29;
/// The newest IR version whose fields opgauge knows.
pub const MAX_IR_VERSION: i64 = 14;
/// The opset that the most toolchains accept.
const PREFERRED_OPSET: i64 = 11;

/// One version of one operator.
#[derive(Debug, Deserialize)]
pub struct Signature {
    pub op: String,
    /// Empty for the default domain.
    #[serde(default)]
    pub domain: String,
    /// The opset of its domain that introduced this version. Contrib operators have only version 1,
    /// and so are in force whatever the opset of the default domain.
    pub since: i64,
    /// The last opset at which this version is in force.
    #[serde(skip)]
    pub until: i64,
    /// The operator must not be used at these opsets.
    #[serde(default)]
    pub deprecated: bool,
    pub inputs: Vec<Parameter>,
    pub outputs: Vec<Parameter>,
    pub attributes: Vec<Attribute>,
    /// What each type variable allows.
    pub types: BTreeMap<String, Types>,
}

/// A set of types, which the table spells as `f32 string seq(f32) optional(seq(f32))`.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "&str")]
pub struct Types {
    /// The tensors of numbers.
    pub numeric: Vec<DType>,
    /// The tensors of strings, and the containers.
    others: Vec<(Option<Container>, DType)>,
}

impl From<&str> for Types {
    fn from(names: &str) -> Self {
        let mut types = Self::default();
        for name in names.split(' ') {
            let (outer, inner) = name.trim_end_matches(')').rsplit_once('(').unwrap_or(("", name));
            let container = match outer {
                "" => None,
                "seq" => Some(Container::Sequence),
                "optional" => Some(Container::Optional),
                _ => Some(Container::OptionalSequence),
            };
            match DType::WITH_STRING.iter().copied().find(|dtype| dtype.name() == inner) {
                Some(dtype) if container.is_none() && dtype != DType::String => {
                    types.numeric.push(dtype)
                }
                dtype => types.others.extend(dtype.map(|dtype| (container, dtype))),
            }
        }
        types.numeric.sort();
        types
    }
}

/// An input or an output.
#[derive(Debug, Deserialize)]
pub struct Parameter {
    pub name: String,
    /// A key of [`Signature::types`]: `T`, or a fixed type such as `tensor(int64)`.
    #[serde(rename = "type")]
    pub variable: String,
    #[serde(default)]
    pub arity: Arity,
    /// The values of this variadic parameter need not share one type.
    #[serde(default)]
    pub mixed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arity {
    #[default]
    Single,
    Optional,
    Variadic,
}

#[derive(Debug, Deserialize)]
pub struct Attribute {
    pub name: String,
    pub kind: AttributeKind,
    #[serde(default)]
    pub required: bool,
    pub default: Option<AttributeValue>,
}

impl Signature {
    /// The name that a node gives, beside the domain.
    pub fn op_type(&self) -> &str {
        self.op.rsplit('.').next().unwrap_or(&self.op)
    }

    /// Whether ONNX Runtime defines the operator, and ONNX does not.
    pub fn is_contrib(&self) -> bool {
        TABLE[self.op.as_str()].is_contrib
    }

    /// The opsets from [`MIN_OPSET`] at which this version is in force.
    pub fn opsets(&self) -> RangeInclusive<i64> {
        self.since.max(MIN_OPSET)..=self.until
    }

    /// The opset that this version's cases carry.
    pub fn preferred_opset(&self) -> i64 {
        preferred_opset(self.opsets())
    }

    /// The parameter that the input at `position` belongs to.
    pub fn input(&self, position: usize) -> Option<&Parameter> {
        parameter_at(&self.inputs, position)
    }

    pub fn output(&self, position: usize) -> Option<&Parameter> {
        parameter_at(&self.outputs, position)
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// The numeric types that a parameter allows.
    pub fn dtypes(&self, parameter: &Parameter) -> &[DType] {
        self.types.get(&parameter.variable).map_or(&[], |types| &types.numeric)
    }

    /// Whether a parameter allows tensors of `dtype`, by themselves or in this container.
    pub fn takes(&self, parameter: &Parameter, container: Option<Container>, dtype: DType) -> bool {
        self.types.get(&parameter.variable).is_some_and(|types| {
            (container.is_none() && types.numeric.contains(&dtype))
                || types.others.contains(&(container, dtype))
        })
    }

    /// Whether a parameter allows containers and no plain tensor.
    pub fn needs_container(&self, parameter: &Parameter) -> bool {
        self.types.get(&parameter.variable).is_some_and(|Types { numeric, others }| {
            numeric.is_empty() && others.iter().all(|(container, _)| container.is_some())
        })
    }

    /// The types of the first input, or of the output if there is no input.
    pub fn primary_dtypes(&self) -> &[DType] {
        self.inputs.first().or(self.outputs.first()).map_or(&[], |first| self.dtypes(first))
    }
}

fn parameter_at(parameters: &[Parameter], position: usize) -> Option<&Parameter> {
    parameters.get(position).or(parameters.last().filter(|last| last.arity == Arity::Variadic))
}

/// An operator's lines of the table, parsed on first use.
#[derive(Default)]
struct History {
    is_contrib: bool,
    lines: Vec<&'static str>,
    versions: OnceLock<Vec<Signature>>,
}

static TABLE: LazyLock<HashMap<&str, History>> = LazyLock::new(|| {
    let mut table = HashMap::<_, History>::default();
    let standard =
        [include_str!("../data/signatures.jsonl"), include_str!("../data/domains.jsonl")];
    let standard = standard.into_iter().flat_map(str::lines).map(|line| (line, false));
    let contrib = include_str!("../data/contrib.jsonl").lines().map(|line| (line, true));
    for (line, is_contrib) in standard.chain(contrib) {
        let op = line.split('"').nth(3).expect("each line opens with its operator");
        table.entry(op).or_insert(History { is_contrib, ..History::default() }).lines.push(line);
    }
    table
});

/// Every operator's name, in order.
pub fn operators() -> impl Iterator<Item = &'static str> {
    static NAMES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| TABLE.keys().copied().collect());
    NAMES.iter().copied()
}

/// The name of the operator `op_type` of `domain`, known or not. The default domain is empty.
pub fn name<'a>(domain: &str, op_type: &'a str) -> Cow<'a, str> {
    match history(op_type).first() {
        Some(known) if known.domain != domain => {
            format!("{}.{op_type}", if domain.is_empty() { "ai.onnx" } else { domain }).into()
        }
        _ => op_type.into(),
    }
}

/// The proper spelling of an operator's name given in any letter case, with its domain or without.
pub fn resolve(name: &str) -> Result<&'static str, Error> {
    let spelt = |name: &str| operators().find(|op| op.eq_ignore_ascii_case(name));
    let in_domain = || {
        let (domain, op_type) = name.trim().rsplit_once('.')?;
        spelt(op_type).filter(|op| history(op)[0].domain.eq_ignore_ascii_case(domain))
    };
    spelt(name.trim()).or_else(in_domain).ok_or_else(|| {
        malformed!("`{name}` is not an ONNX operator{}", did_you_mean(name, operators()))
    })
}

/// Every version of `op`, oldest first; none if there is no such operator.
pub fn history(op: &str) -> &'static [Signature] {
    let Some(history) = TABLE.get(op) else { return &[] };
    history.versions.get_or_init(|| {
        let parse = |line: &&str| serde_json::from_str(line).expect("the table is valid");
        let mut versions: Vec<Signature> = history.lines.iter().map(parse).collect();
        let mut until = MAX_OPSET;
        for version in versions.iter_mut().rev() {
            (version.until, until) = (until, version.since - 1);
        }
        versions
    })
}

/// The versions of `op` that can be used at some opset from [`MIN_OPSET`].
pub fn versions(op: &str) -> impl Iterator<Item = &'static Signature> + use<> {
    history(op).iter().filter(|version| version.until >= MIN_OPSET && !version.deprecated)
}

/// The version of `op` in force at `opset`, which may be a deprecated one.
pub fn in_force(op: &str, opset: i64) -> Option<&'static Signature> {
    history(op).iter().find(|version| (version.since..=version.until).contains(&opset))
}

/// The version that a node of `op` means in a user's model, which imports `opset` of its domain.
pub fn meant(op: &str, opset: i64) -> Option<&'static Signature> {
    // ONNX Runtime had LayerNormalization before ONNX did, and still writes it at any opset.
    let first = if op == "LayerNormalization" { 17 } else { 1 };
    in_force(op, opset.clamp(first, MAX_OPSET))
}

/// The opset in `range` that the most toolchains accept.
pub fn preferred_opset(range: RangeInclusive<i64>) -> i64 {
    PREFERRED_OPSET.max(*range.start()).min(*range.end())
}

/// The IR version of the ONNX release that introduced `opset`.
pub fn lowest_ir_version(opset: i64) -> i64 {
    match opset {
        ..=8 => 3,
        9 => 4,
        10 => 5,
        11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23 => 11,
        24 => 12,
        25..=27 => 13,
        _ => MAX_IR_VERSION,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_table_parses() {
        let (contrib, standard): (Vec<_>, Vec<_>) =
            operators().flat_map(history).partition(|version| version.is_contrib());
        assert_eq!(standard.iter().filter(|version| version.domain.is_empty()).count(), 645);
        assert!(!contrib.is_empty() && contrib.iter().all(|version| version.since == 1));
    }

    #[test]
    fn a_name_has_its_domain_only_where_it_would_be_ambiguous() {
        assert_eq!(name("com.microsoft", "MatMulNBits"), "MatMulNBits");
        assert_eq!(name("com.microsoft", "Gelu"), "com.microsoft.Gelu");
        assert_eq!((name("", "Gelu"), name("acme", "Gelu")), ("Gelu".into(), "acme.Gelu".into()));
        assert_eq!(name("", "MatMulNBits"), "ai.onnx.MatMulNBits");
        assert_eq!(resolve("com.microsoft.matmulnbits").unwrap(), "MatMulNBits");
        assert_eq!(resolve("com.microsoft.gelu").unwrap(), "com.microsoft.Gelu");
        assert!(resolve("com.microsoft.Relu").is_err());
    }

    #[test]
    fn softmax_changes_its_default_axis_at_13() {
        let default =
            |opset| in_force("Softmax", opset).unwrap().attribute("axis").unwrap().default.clone();
        assert_eq!(default(12), Some(AttributeValue::Int(1)));
        assert_eq!(default(13), Some(AttributeValue::Int(-1)));
    }

    #[test]
    fn each_version_prefers_the_opset_nearest_to_11() {
        assert_eq!(
            versions("Softmax").map(Signature::preferred_opset).collect::<Vec<_>>(),
            [10, 11, 13]
        );
        assert_eq!(versions("Sin").map(Signature::preferred_opset).collect::<Vec<_>>(), [11, 22]);
    }
}
