//! The JSON Schema of case files, for editors. The types here only describe: `file` does the reading.
#![expect(dead_code, reason = "the fields exist to derive the schema")]

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::Value;

/// The JSON Schema of a case file.
pub fn schema() -> Value {
    schemars::schema_for!(File).to_value()
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum Either<A, B> {
    First(A),
    Second(B),
}

/// Wherever a string is allowed, it may be a formula or a `$name`.
type OrText<T> = Either<T, String>;
type Number = OrText<Either<f64, bool>>;
type Pair = OrText<[Number; 2]>;
type OneOrMany<T> = Either<T, Vec<T>>;
type Named<T> = BTreeMap<String, T>;
type ListOrNamed<T> = Either<Vec<T>, Named<T>>;
type Levels = Either<bool, Pair>;

/// A file of opgauge cases.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, title = "opgauge case file")]
struct File {
    /// The version of the format.
    #[schemars(range(min = 1, max = 1))]
    format: Option<u32>,
    /// The operator of the cases that have no `nodes`.
    op: Option<String>,
    /// The first part of the ids. By default `op`, or else the file's name.
    name: Option<String>,
    /// Classes of shared cases.
    r#use: Option<OneOrMany<String>>,
    /// Shared cases to leave out.
    skip: Option<OneOrMany<String>>,
    /// The interval that the inputs of shared cases keep to, or one for each input.
    domain: Option<Either<Pair, Vec<Pair>>>,
    /// Opsets at which behaviour changes though the signature does not.
    changes: Option<OneOrMany<u32>>,
    /// Keys that every case starts from.
    defaults: Option<Case>,
    case: Option<Vec<Case>>,
}

/// A case, the defaults of all cases, or a variant of one.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Case {
    /// Ends the id, and keys the data.
    name: Option<String>,
    /// What the case is about, in a sentence.
    why: Option<String>,
    /// Overrides the rule that puts cases in tiers.
    tier: Option<Tier>,
    /// Opsets and inclusive ranges, such as "13.." or "..12".
    opsets: Option<OneOrMany<OrText<u32>>>,
    /// Types and classes of the first input. "!f64" takes one away.
    dtypes: Option<OneOrMany<String>>,
    /// Secondary types to multiply by, named after an input or attribute or used as a `dtype`.
    types: Option<Named<OneOrMany<String>>>,
    /// Inputs by position or by name. "omit" leaves one out.
    inputs: Option<OrText<ListOrNamed<OrText<Input>>>>,
    /// Parameters, each an attribute or an input as the version requires.
    attrs: Option<OrText<Named<Value>>>,
    /// How parameters that are inputs enter the model: "initializer", "input" or "both".
    params: Option<String>,
    /// How many outputs, or which.
    outputs: Option<OrText<Either<u32, Vec<String>>>>,
    /// A graph, one node to a line: "y = Conv(x, w, group=2)".
    nodes: Option<OrText<Vec<String>>>,
    /// Graphs for attributes to name.
    graphs: Option<Named<Graph>>,
    /// Model-local functions for nodes to call.
    functions: Option<Named<Graph>>,
    /// Lists of values for attributes and for `$name`.
    vary: Option<Named<ListOrNamed<Value>>>,
    /// Which combinations of `vary` to make.
    combine: Option<Combine>,
    /// Fixed values for `$name`.
    r#let: Option<Named<Value>>,
    /// A value of `$name` for each data set. All the sets go to one loaded model.
    data_sets: Option<Named<Vec<Value>>>,
    /// Named sets of keys, each laid over the case.
    variants: Option<Named<Case>>,
    /// Adds quantise-dequantise forms: the outputs' range, true for the input's, or ranges by value.
    quantize: Option<Either<Levels, Named<Levels>>>,
    /// Whether the terms of sums are independent and random, if the draws do not tell.
    independent: Option<bool>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum Tier {
    Smoke,
    Standard,
    Full,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum Combine {
    All,
    Pairs,
    Each,
}

/// A subgraph or a function.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Graph {
    /// Declarations such as "x", "x: T" or "x: f32[?, 3]".
    inputs: Option<Vec<String>>,
    nodes: Vec<String>,
    outputs: Vec<String>,
}

/// A tensor: its shape, and at most one way to draw its values.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Input {
    shape: Option<OrText<Vec<Number>>>,
    /// A type, "T" or a key of `types`.
    dtype: Option<String>,
    /// "input", "initializer" or "both".
    form: Option<String>,
    /// These values, in nested lists, repeated to fill `shape`.
    values: Option<Value>,
    /// One value everywhere.
    constant: Option<Number>,
    /// Those of these values that the type holds, repeated to fill `shape`.
    edges: Option<OrText<Vec<Number>>>,
    /// A random choice among those of these values that the type holds.
    among: Option<OrText<Vec<Number>>>,
    /// Random values between two limits.
    uniform: Option<Pair>,
    /// Random integers between two limits.
    integers: Option<Pair>,
    /// A mean and a standard deviation.
    normal: Option<Pair>,
    /// Random signs, and magnitudes spread evenly over the binades between two limits.
    magnitudes: Option<Pair>,
    /// Random steps between two limits, none twice.
    distinct: Option<Pair>,
    /// Steps from a start up to a stop.
    range: Option<Pair>,
    /// Evenly spaced values from one limit to the other.
    linspace: Option<Pair>,
    /// Every bit pattern of a type of at most 16 bits.
    exhaustive: Option<bool>,
    /// The spacing for `uniform`, `integers`, `distinct` and `range`.
    step: Option<Number>,
    /// The interval that draws keep to.
    domain: Option<Pair>,
    /// Keeps zero out of draws.
    nonzero: Option<OrText<bool>>,
    /// How many times in a row each value appears; "count" is as many as there are values.
    repeat: Option<Number>,
    /// "ascending" or "descending".
    sort: Option<String>,
    /// Draws and sorts each lane along this axis by itself.
    axis: Option<Number>,
    /// Values to put at chosen positions.
    put: Option<OrText<OneOrMany<Put>>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Put {
    /// For each leading axis an index, "*", or a slice such as "2:".
    at: Option<OneOrMany<Number>>,
    /// Only above this diagonal of the last two axes.
    above: Option<Number>,
    value: Number,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::file::FILE_KEYS;
    use super::super::input::{DRAW_KEYS, INPUT_KEYS, PUT_KEYS};
    use super::super::spec::{CASE_KEYS, GRAPH_KEYS};

    #[test]
    fn the_schema_has_exactly_the_keys_that_the_reader_takes() {
        let schema = super::schema();
        for (described, keys) in [
            (&schema, FILE_KEYS),
            (&schema["$defs"]["Case"], CASE_KEYS),
            (&schema["$defs"]["Graph"], GRAPH_KEYS),
            (&schema["$defs"]["Input"], &[INPUT_KEYS, DRAW_KEYS].concat()),
            (&schema["$defs"]["Put"], PUT_KEYS),
        ] {
            let described = described["properties"].as_object().unwrap().keys().map(String::as_str);
            assert_eq!(described.collect::<BTreeSet<_>>(), keys.iter().copied().collect());
        }
    }
}
