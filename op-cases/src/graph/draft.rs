//! A node on its way to being built, and what its operator's signature demands of it.

use opgauge_onnx::DType;
use opgauge_onnx::proto::{AttributeProto, AttributeValue};
use opgauge_onnx::signature::{Arity, Parameter, Signature};

use super::value::{Description, Operand};
use crate::format::number;
use crate::format::source::{Mistake, Place};
use crate::format::tree::{Item, Value};

const MAX_OUTPUTS: usize = 1000;
/// Parameters that changed their name from one version to the next.
const RENAMED: [[&str; 2]; 3] =
    [["value", "constant_value"], ["mean", "input_mean"], ["var", "input_var"]];
/// Attributes that set the type of the first output.
const TYPE_ATTRIBUTES: [&str; 4] = ["to", "dtype", "output_dtype", "output_datatype"];

pub(super) struct Draft<'i> {
    pub version: &'static Signature,
    pub place: &'i Place,
    /// Starts the names and data keys of its literals. Empty for a lone operator.
    pub stem: String,
    pub slots: Vec<Option<Operand<'i>>>,
    pub attributes: Vec<AttributeProto>,
    /// The type of each of the signature's type variables, once known.
    pub bound: Vec<(&'static str, DType)>,
}

impl<'i> Draft<'i> {
    pub fn fill(
        &mut self,
        position: usize,
        operand: Operand<'i>,
        place: &Place,
    ) -> Result<(), Mistake> {
        let Signature { op, since, inputs, .. } = self.version;
        let Some(formal) = self.version.input(position) else {
            let help = "give parameters by name, so that they can move between attribute and input";
            let message = format!("version {since} of {op} takes at most {} inputs", inputs.len());
            return Err(place.mistake(message).help(help));
        };
        self.slots.resize_with(self.slots.len().max(position + 1), || None);
        match self.slots[position].replace(operand) {
            Some(_) => Err(place.mistake(format!("`{}` is given twice", formal.name))),
            None => Ok(()),
        }
    }

    pub fn dtype_of(&self, formal: &Parameter) -> Option<DType> {
        let found = self.bound.iter().find(|(variable, _)| *variable == formal.variable);
        found.filter(|_| !formal.mixed).map(|&(_, dtype)| dtype)
    }

    pub fn output_dtype(
        &self,
        position: usize,
        formal: &Parameter,
        inputs: &[(String, Option<DType>)],
    ) -> Option<DType> {
        if self.version.needs_container(formal) {
            return None;
        }
        let from_attribute = |attribute: &AttributeProto| match attribute.name.as_str() {
            name if TYPE_ATTRIBUTES.contains(&name) => DType::from_code(attribute.i?).ok(),
            "value" => DType::from_code(attribute.t.as_ref()?.data_type.into()).ok(),
            "value_float" | "value_floats" | "values_floats" => Some(DType::F32),
            "value_int" | "value_ints" | "values_int64s" => Some(DType::I64),
            "value_string" | "value_strings" | "values_strings" => Some(DType::String),
            _ => None,
        };
        let stated = self.attributes.iter().find_map(from_attribute).filter(|_| position == 0);
        let unstated = || match (self.version.dtypes(formal), self.version.op_type()) {
            ([only], _) => Some(*only),
            ([], _) => Some(DType::String),
            (_, "QuantizeLinear") => Some(DType::U8),
            (_, "DequantizeLinear") => inputs.get(1)?.1,
            (_, "EyeLike") => inputs.first()?.1,
            (_, "ConstantOfShape" | "HannWindow" | "HammingWindow" | "BlackmanWindow") => {
                Some(DType::F32)
            }
            _ => None,
        };
        stated.or_else(|| self.dtype_of(formal)).or_else(unstated)
    }
}

/// Adds what one version demands to be spelt out and the others do not.
pub(super) fn supply_implied<'i>(
    draft: &mut Draft,
    slots: &mut Vec<Option<Operand<'i>>>,
    nothing: &'i Item,
    outputs: usize,
) {
    let has = |name: &str| draft.attributes.iter().any(|attribute| attribute.name == name);
    match (draft.version.op.as_str(), draft.version.since) {
        ("Resize", 11) => {
            slots.resize_with(slots.len().max(3), || None);
            let empty = || Description { item: nothing, key: String::new(), is_input: false };
            for slot in &mut slots[1..3] {
                slot.get_or_insert_with(|| Operand::Described(empty()));
            }
        }
        ("Split", 18..) if slots.len() < 2 && !has("num_outputs") => {
            let count = AttributeValue::Int(outputs as i64);
            draft.attributes.push(AttributeProto::new("num_outputs", count));
        }
        _ => {}
    }
}

pub(super) fn check_complete(
    draft: &Draft,
    slots: &[Option<Operand>],
    outputs: usize,
) -> Result<(), Mistake> {
    let Draft { version, place, attributes, .. } = draft;
    let is_given = |position: usize| slots.get(position).is_some_and(Option::is_some);
    // Only control flow may have none of its variadic inputs.
    let inputs = version.inputs.iter().enumerate();
    let inputs = inputs.filter(|&(at, p)| p.arity != Arity::Optional && !p.mixed && !is_given(at));
    let required = version.attributes.iter().filter(|attribute| attribute.required);
    let required = required.filter(|wanted| attributes.iter().all(|a| a.name != wanted.name));
    let (op, since) = (&version.op, version.since);
    if let Some(name) = inputs.map(|(_, p)| &p.name).chain(required.map(|a| &a.name)).next() {
        return Err(place.mistake(format!("version {since} of {op} needs `{name}`")));
    }
    let least = version.outputs.iter().filter(|output| output.arity != Arity::Optional).count();
    if outputs < least.max(1) || version.output(outputs - 1).is_none() {
        return Err(place.mistake(format!("version {since} of {op} cannot have {outputs} outputs")));
    }
    Ok(())
}

/// The output names of a lone operator: the required ones, a number of them, or those listed.
pub(super) fn chosen_outputs(
    version: &Signature,
    chosen: Option<&Item>,
) -> Result<Vec<String>, Mistake> {
    let formals = &version.outputs;
    let first = |count: usize| (0..count).map(|position| numbered(formals, position)).collect();
    match chosen {
        None => Ok(first(formals.iter().filter(|p| p.arity != Arity::Optional).count().max(1))),
        Some(Item { value: Value::List(listed), .. }) => {
            let mut names = Vec::new();
            for item in listed {
                let (name, known) = (item.text()?, formals.iter().map(|p| p.name.as_str()));
                let position = formals.iter().position(|formal| is_same(&formal.name, name));
                let position = position.ok_or_else(|| item.place.unknown("output", name, known))?;
                names.resize(names.len().max(position + 1), String::new());
                names[position] = numbered(formals, position);
            }
            Ok(names)
        }
        Some(count) => match number::count(count)? {
            ..=MAX_OUTPUTS => Ok(first(number::count(count)?)),
            _ => Err(count.place.mistake(format!("a node is limited to {MAX_OUTPUTS} outputs"))),
        },
    }
}

/// The formal name of the parameter at a position, numbered if it is variadic.
pub(super) fn numbered(formals: &[Parameter], position: usize) -> String {
    match formals.get(position).filter(|formal| formal.arity != Arity::Variadic) {
        Some(formal) => formal.name.clone(),
        None => format!("{}_{position}", formals.last().map_or("", |formal| &formal.name)),
    }
}

pub(super) fn is_same(formal: &str, given: &str) -> bool {
    let is_renamed = |pair: &[&str; 2]| pair.contains(&formal) && pair.contains(&given);
    formal.eq_ignore_ascii_case(given) || RENAMED.iter().any(is_renamed)
}

pub(super) fn input_position(version: &Signature, name: &str) -> Option<usize> {
    let position = |test: &dyn Fn(&str) -> bool| version.inputs.iter().position(|p| test(&p.name));
    position(&|formal| formal == name).or_else(|| position(&|formal| is_same(formal, name)))
}

pub(super) fn names(version: &Signature) -> impl Iterator<Item = &str> {
    let attributes = version.attributes.iter().map(|attribute| attribute.name.as_str());
    attributes.chain(version.inputs.iter().map(|input| input.name.as_str()))
}
