//! Builds one node: sorts its parameters into attributes and inputs, and works out their types.

use opgauge_onnx::DType;
use opgauge_onnx::proto::{AttributeProto, AttributeValue, NodeProto};
use opgauge_onnx::signature::{self, Parameter, Signature};

use super::Builder;
use super::draft::{
    Draft, check_complete, chosen_outputs, input_position, is_same, names, numbered, supply_implied,
};
use super::value::{Description, Operand};
use crate::build_error::BuildError;
use crate::format::line::Node;
use crate::format::source::{Mistake, Place};
use crate::format::tree::{Entry, Item, OMIT, Value};

const MAX_NODES: usize = 10_000;

impl<'a> Builder<'a> {
    /// Builds the case's lone operator from its `inputs`, `attrs` and `outputs`.
    pub(super) fn operator(
        &mut self,
        op: &str,
        attrs: &'a [Entry],
        nodes: &mut Vec<NodeProto>,
    ) -> Result<(), BuildError> {
        let spec = self.spec;
        let mut draft = self.draft(op, &spec.place, String::new())?;
        let version = draft.version;
        for Entry { key, place, item } in spec.inputs.0.iter().filter(|input| !input.item.is(OMIT))
        {
            let described = Description { item, key: key.to_string(), is_input: true };
            match key.parse::<usize>().ok().filter(|&position| position < MAX_NODES) {
                Some(position) => draft.fill(position, Operand::Described(described), place)?,
                None => match input_position(version, key) {
                    Some(position) => draft.fill(position, Operand::Described(described), place)?,
                    None => self.parameter(&mut draft, key, place, item)?,
                },
            }
        }
        for Entry { key, place, item } in attrs {
            self.parameter(&mut draft, key, place, item)?;
        }
        for (index, (variable, &dtype)) in spec.types.iter().zip(&self.expansion.types).enumerate()
        {
            let name = &*variable.name;
            if let Some(position) = input_position(version, name) {
                self.bind(&mut draft, &version.inputs[position], dtype)?;
            } else if version.attribute(name).is_none() {
                continue;
            } else if attrs.iter().all(|attr| &*attr.key != name) {
                let code = AttributeValue::Int(dtype.code().into());
                draft.attributes.push(AttributeProto::new(name, code));
            }
            self.used_types[index] = true;
        }
        self.finish(draft, &chosen_outputs(version, spec.outputs.as_ref())?, nodes)
    }

    pub(super) fn line(
        &mut self,
        line: &Node,
        nodes: &mut Vec<NodeProto>,
    ) -> Result<(), BuildError> {
        if self.node_count >= MAX_NODES {
            return Err(line
                .place
                .mistake(format!("a case is limited to {MAX_NODES} nodes"))
                .into());
        }
        let spec = self.spec;
        if let Some(function) =
            spec.functions.iter().find(|function| function.name.eq_ignore_ascii_case(&line.op))
        {
            return self.call(function, line, nodes);
        }
        let mut draft = self.draft(&line.op, &line.place, self.stem(line))?;
        for (position, item) in line.operands.iter().enumerate() {
            if let Some(operand) = self.operand(item, format!("{}{position}", draft.stem))? {
                draft.fill(position, operand, &line.place)?;
            }
        }
        for Entry { key, place, item } in &line.named {
            self.parameter(&mut draft, key, place, item)?;
        }
        self.finish(draft, &line.outputs, nodes)
    }

    pub(super) fn stem(&self, line: &Node) -> String {
        let graphs = self.nesting.iter().map(|nest| &*nest.name);
        let output = line.outputs.iter().map(String::as_str).find(|name| !name.is_empty());
        graphs.chain(output).map(|part| format!("{part}_")).collect()
    }

    fn draft<'i>(&self, op: &str, place: &'i Place, stem: String) -> Result<Draft<'i>, Mistake> {
        let version = signature::in_force(op, self.expansion.opset);
        let version = version.ok_or_else(|| place.mistake(format!("{op} does not exist yet")))?;
        Ok(Draft { version, place, stem, slots: vec![], attributes: vec![], bound: vec![] })
    }

    /// Adds a parameter given by name, as the attribute or the input that this version has.
    fn parameter<'i>(
        &mut self,
        draft: &mut Draft<'i>,
        name: &str,
        place: &Place,
        item: &'i Item,
    ) -> Result<(), BuildError>
    where
        'a: 'i,
    {
        let version = draft.version;
        let key = format!("{}{name}", draft.stem);
        if let Some(attribute) = version.attributes.iter().find(|a| is_same(&a.name, name)) {
            if !item.is(OMIT) {
                let value = self.attribute(&attribute.name, attribute.kind, item, key)?;
                draft.attributes.push(value);
            }
        } else if let Some(position) = input_position(version, name) {
            if let Some(operand) = self.operand(item, key)? {
                draft.fill(position, operand, place)?;
            }
        } else {
            let has_it = |version: &&Signature| names(version).any(|known| is_same(known, name));
            let mut others = signature::versions(&version.op).filter(has_it);
            let Some(first) = others.next() else {
                return Err(place.unknown("attribute or input", name, names(version)).into());
            };
            if !item.is(OMIT) {
                let (since, until) =
                    (first.opsets().start().to_owned(), others.last().unwrap_or(first).until);
                let until =
                    if until == signature::MAX_OPSET { String::new() } else { until.to_string() };
                let message =
                    format!("{} has no `{name}` at opset {}", version.op, self.expansion.opset);
                let help = format!("narrow the case with `opsets = \"{since}..{until}\"`");
                return Err(place.mistake(message).help(help).into());
            }
        }
        Ok(())
    }

    /// Records that a parameter has a type, which the signature must allow.
    fn bind(
        &self,
        draft: &mut Draft,
        formal: &'static Parameter,
        dtype: DType,
    ) -> Result<(), BuildError> {
        let Draft { version, place, .. } = *draft;
        let (op, name) = (&version.op, &formal.name);
        if !version.takes(formal, None, dtype) {
            let message = format!(
                "{op} does not take {dtype} for `{name}` at opset {}",
                self.expansion.opset
            );
            let mistake = place.mistake(message).help("change the type, or narrow `opsets`");
            return Err(self.type_error(dtype, mistake));
        }
        match draft.dtype_of(formal) {
            Some(other) if other != dtype => {
                let message = format!("`{name}` of {op} is {dtype}, but must be {other}");
                let help = "set an input's `dtype`, or narrow `dtypes` or `opsets`";
                Err(place.mistake(message).help(help).into())
            }
            _ => {
                draft.bound.push((&formal.variable, dtype));
                Ok(())
            }
        }
    }

    /// The type of an input that does not state one.
    fn default_dtype(&self, draft: &Draft, position: usize, formal: &Parameter) -> DType {
        use DType::{F32, I32, I64, U8};
        let allowed = draft.version.dtypes(formal);
        let own = self.expansion.dtype;
        draft.dtype_of(formal).unwrap_or_else(|| match allowed {
            [only] => *only,
            [I32, I64] => I64,
            [] if draft.version.takes(formal, None, DType::String) => DType::String,
            _ if position == 0 => own,
            _ => {
                let mut choices = [own, F32, U8, I64]
                    .into_iter()
                    .filter(|&t| draft.version.takes(formal, None, t));
                choices.next().or(allowed.first().copied()).unwrap_or(own)
            }
        })
    }

    fn finish(
        &mut self,
        mut draft: Draft,
        outputs: &[String],
        nodes: &mut Vec<NodeProto>,
    ) -> Result<(), BuildError> {
        let (version, place) = (draft.version, draft.place);
        let op = version.op.as_str();
        let is_first = nodes.is_empty() && self.nesting.is_empty();
        let nothing = Item { place: place.clone(), value: Value::List(Vec::new()) };
        let mut slots = std::mem::take(&mut draft.slots);
        supply_implied(&mut draft, &mut slots, &nothing, outputs.len());
        check_complete(&draft, &slots, outputs.len())?;

        let formal = |position| version.input(position).expect("`fill` checked the position");
        let given = || slots.iter().enumerate().filter_map(|(at, slot)| Some((at, slot.as_ref()?)));
        let first = given().next().map(|(position, _)| position).filter(|_| is_first);
        let mut stated = vec![None; slots.len()];
        for (position, operand) in given() {
            let own = (Some(position) == first).then_some(self.expansion.dtype);
            stated[position] = self.stated_dtype(operand)?.or(own);
            if let Some(dtype) = stated[position] {
                self.check_case_dtype(own.map(|_| dtype), place)?;
                self.bind(&mut draft, formal(position), dtype)?;
            }
        }
        let mut inputs = Vec::new();
        for (position, slot) in slots.into_iter().enumerate() {
            let (Some(operand), formal) = (slot, formal(position)) else {
                inputs.push((String::new(), None));
                continue;
            };
            let dtype =
                stated[position].unwrap_or_else(|| self.default_dtype(&draft, position, formal));
            let name = format!("{}{}", draft.stem, numbered(&version.inputs, position));
            let value = self.realize(operand, dtype, name, nodes)?;
            if let Some(dtype) = value.dtype {
                self.bind(&mut draft, formal, dtype)?;
            }
            inputs.push((value.name, value.dtype));
        }

        let mut names = Vec::new();
        for (position, written) in outputs.iter().enumerate() {
            let Some(formal) = version.output(position).filter(|_| !written.is_empty()) else {
                names.push(String::new());
                continue;
            };
            let dtype = draft.output_dtype(position, formal, &inputs);
            if let Some(dtype) = dtype {
                self.check_case_dtype((is_first && inputs.is_empty()).then_some(dtype), place)?;
                self.bind(&mut draft, formal, dtype)?;
            }
            names.push(self.define(written, dtype, place)?);
        }
        let inputs = inputs.into_iter().map(|(name, _)| name);
        let node = NodeProto { attribute: draft.attributes, ..NodeProto::new(op, inputs, names) };
        nodes.push(self.named(node));
        Ok(())
    }

    /// A case exists only for the type that its first node's first input really has.
    pub(super) fn check_case_dtype(
        &self,
        dtype: Option<DType>,
        place: &Place,
    ) -> Result<(), BuildError> {
        match dtype.filter(|&dtype| dtype != self.expansion.dtype) {
            Some(dtype) => {
                Err(BuildError::Absent(place.mistake(format!("the first input is {dtype}"))))
            }
            None => Ok(()),
        }
    }

    pub(super) fn named(&mut self, node: NodeProto) -> NodeProto {
        self.node_count += 1;
        NodeProto { name: format!("{}_{}", node.op_type, self.node_count - 1), ..node }
    }
}
