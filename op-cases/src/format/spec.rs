//! One variant of a case, ready to be multiplied by opsets and types.

use std::sync::Arc;

use opgauge_onnx::DType;

use super::input::Form;
use super::layers::Merged;
use super::line::{self, Node};
use super::source::{Mistake, Place};
use super::tree::{Entry, Item, Table, Value};
use super::{number, sets};
use crate::selection::{OPSETS, Tier};

pub(crate) const CASE_KEYS: &[&str] = &[
    "name",
    "why",
    "tier",
    "opsets",
    "dtypes",
    "types",
    "inputs",
    "attrs",
    "params",
    "outputs",
    "nodes",
    "graphs",
    "functions",
    "vary",
    "combine",
    "let",
    "data_sets",
    "variants",
    "quantize",
    "independent",
];
pub(crate) const GRAPH_KEYS: &[&str] = &["inputs", "nodes", "outputs"];
const MAX_LABEL: usize = 200;

/// What all the cases of one file share.
#[derive(Debug)]
pub(crate) struct Group {
    /// The first part of their ids.
    pub name: String,
    pub op: Option<Item>,
    /// The interval that the inputs of shared cases keep to.
    pub domain: Option<Item>,
    /// Opsets at which behaviour changes though the signature does not.
    pub changes: Vec<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Owner {
    File,
    /// A shared case, which simply does not exist for an operator that it does not fit.
    Class,
}

#[derive(Debug)]
pub(crate) struct Spec {
    pub group: Arc<Group>,
    pub owner: Owner,
    pub place: Place,
    /// The case's own name, which keys its data.
    pub name: String,
    /// The last part of the id, before any labels for types and forms.
    pub label: String,
    pub why: String,
    /// Whether this is the first combination of `vary`.
    pub first: bool,
    pub tier: Option<Tier>,
    pub opsets: Vec<i64>,
    pub dtypes: Vec<DType>,
    /// The types that the case lists by name, each of which it must exist for.
    pub named_dtypes: Vec<(DType, Place)>,
    pub types: Vec<TypeVariable>,
    /// By name, or by position for a list.
    pub inputs: Table,
    pub params: Form,
    pub body: Body,
    pub outputs: Option<Item>,
    pub graphs: Vec<Subgraph>,
    pub functions: Vec<Subgraph>,
    pub quantize: Option<Item>,
    pub independent: Option<bool>,
    /// Each key of `data_sets`, with its list of values.
    pub changing: Table,
    /// The spec as each data set after the first has it.
    pub later: Vec<Spec>,
}

#[derive(Debug)]
pub(crate) enum Body {
    /// The file's operator alone, with its attributes.
    Operator {
        op: String,
        attrs: Vec<Entry>,
    },
    Graph(Vec<Node>),
}

/// A secondary type that the case is multiplied by.
#[derive(Debug)]
pub(crate) struct TypeVariable {
    pub name: Arc<str>,
    pub place: Place,
    pub dtypes: Vec<DType>,
    /// A variable fixed to one type leaves no mark on the id.
    pub labelled: bool,
}

/// The value of a graph attribute, or the body of a model-local function.
#[derive(Debug)]
pub(crate) struct Subgraph {
    pub name: Arc<str>,
    pub place: Place,
    pub inputs: Vec<Item>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Item>,
}

/// Checks that a name can be part of an id, and so of a folder's name on any platform.
pub(crate) fn id_part<'a>(name: &'a str, place: &Place) -> Result<&'a str, Mistake> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_plain && name.starts_with(char::is_alphanumeric) && !name.ends_with('.') {
        return Ok(name);
    }
    let help = "start with a letter or digit, and use only letters, digits, `-`, `_` and `.`";
    Err(place.mistake(format!("`{name}` cannot be part of a case id")).help(help))
}

impl Group {
    pub(super) fn read(place: &Place, file: &Table, stem: &str) -> Result<Self, Mistake> {
        let mut op = file.get("op").cloned();
        if let Some(op) = &mut op {
            if let Ok(spelt) = opgauge_onnx::signature::resolve(op.text()?) {
                op.value = super::tree::Value::Text(spelt.into());
            }
            crate::graph::operators::check_known(op.text()?, &op.place)?;
        }
        let name = match file.get("name").or(op.as_ref()) {
            Some(name) => id_part(name.text()?, &name.place)?,
            None => id_part(stem, place).map_err(|m| m.help("give the file an `op` or `name`"))?,
        };
        let changes = file.get("changes").map_or(&[][..], Item::one_or_many);
        Ok(Self {
            name: name.to_owned(),
            op,
            domain: file.get("domain").cloned(),
            changes: changes.iter().map(number::integer).collect::<Result<_, _>>()?,
        })
    }
}

impl Spec {
    pub(super) fn read(group: &Arc<Group>, merged: Merged, owner: Owner) -> Result<Self, Mistake> {
        let Merged { place, name, label, first, mut table, narrowing, changing, later } = merged;
        let later = later.into_iter().map(|merged| Self::read(group, merged, owner));
        let later = later.collect::<Result<Vec<_>, _>>()?;
        if label.len() > MAX_LABEL {
            let help = "label long values of `vary`, or use `variants`";
            return Err(place.mistake(format!("`{label}` is too long for an id")).help(help));
        }
        let (mut opsets, mut dtypes) = (Vec::from_iter(OPSETS), DType::ALL.to_vec());
        // Only a case that names strings gets them.
        let names_string =
            |entry: &Entry| entry.item.one_or_many().iter().any(|it| it.is("string"));
        dtypes.extend(narrowing.iter().any(names_string).then_some(DType::String));
        let mut named_dtypes = Vec::new();
        for Entry { key, item, .. } in &narrowing {
            if &**key == "opsets" {
                let set = sets::opsets(item)?;
                opsets.retain(|opset| set.contains(opset));
            } else {
                let set = sets::dtypes(item)?;
                dtypes.retain(|dtype| set.contains(dtype));
                let named = |one: &Item| Some((sets::single_dtype(one)?, one.place.clone()));
                named_dtypes.extend(item.one_or_many().iter().filter_map(named));
            }
        }
        named_dtypes.retain(|(dtype, _)| dtypes.contains(dtype));

        let inputs = match table.remove("inputs") {
            Some(Item { value: Value::Table(inputs), .. }) => inputs,
            Some(other) => return Err(other.expected("a list of inputs, or a table of named ones")),
            None => Table::default(),
        };
        let subgraphs = |key| -> Result<Vec<_>, Mistake> {
            table.entries(key)?.iter().map(Subgraph::read).collect()
        };
        Ok(Self {
            group: group.clone(),
            owner,
            name,
            label,
            why: table.read("why", Item::text)?.unwrap_or_default().to_owned(),
            first,
            tier: table.read("tier", |tier| tier.choice(&Tier::NAMED))?,
            opsets,
            dtypes,
            named_dtypes,
            types: table
                .entries("types")?
                .iter()
                .map(TypeVariable::read)
                .collect::<Result<_, _>>()?,
            params: table.read("params", Form::read)?.unwrap_or(Form::Initializer),
            body: Body::read(group, &table, &inputs, &place)?,
            inputs,
            graphs: subgraphs("graphs")?,
            functions: subgraphs("functions")?,
            independent: table.read("independent", Item::flag)?,
            outputs: table.remove("outputs"),
            // The levels follow the data, so one quantised model could not serve several sets.
            quantize: table
                .remove("quantize")
                .filter(|q| !matches!(q.value, Value::Bool(false)) && later.is_empty()),
            changing,
            later,
            place,
        })
    }
}

impl Body {
    fn read(group: &Group, case: &Table, inputs: &Table, place: &Place) -> Result<Self, Mistake> {
        let attrs = case.entries("attrs")?;
        let Some(nodes) = case.get("nodes") else {
            let op = group.op.as_ref().ok_or_else(|| {
                place.mistake("this case has no operator").help("set the file's `op`, or `nodes`")
            })?;
            return Ok(Self::Operator { op: op.text()?.to_owned(), attrs: attrs.to_vec() });
        };
        if let Some(attr) = attrs.first() {
            let help = "write attributes in the node's line, and `$name` for a key of `vary`";
            return Err(attr.place.mistake(format!("no node uses `{}`", attr.key)).help(help));
        }
        if let Some(input) = inputs.0.iter().find(|input| !line::is_name(&input.key)) {
            let help = "write `inputs.x = { shape = [3] }`";
            return Err(input.place.mistake("a graph's input needs a name").help(help));
        }
        line::read(nodes).map(Self::Graph)
    }
}

impl TypeVariable {
    fn read(entry: &Entry) -> Result<Self, Mistake> {
        if &*entry.key == "T" || entry.key.parse::<DType>().is_ok() || !line::is_name(&entry.key) {
            return Err(entry
                .place
                .mistake(format!("`{}` cannot name a type variable", entry.key)));
        }
        Ok(Self {
            name: entry.key.clone(),
            place: entry.place.clone(),
            dtypes: sets::dtypes(&entry.item)?,
            labelled: sets::single_dtype(&entry.item).is_none(),
        })
    }
}

impl Subgraph {
    fn read(entry: &Entry) -> Result<Self, Mistake> {
        let table = entry.item.fields(&[GRAPH_KEYS])?;
        let required = |key| {
            table
                .get(key)
                .ok_or_else(|| entry.place.mistake(format!("`{}` needs `{key}`", entry.key)))
        };
        Ok(Self {
            name: entry.key.clone(),
            place: entry.place.clone(),
            inputs: table.read("inputs", Item::list)?.unwrap_or_default().to_vec(),
            nodes: line::read(required("nodes")?)?,
            outputs: required("outputs")?.list()?.to_vec(),
        })
    }
}
