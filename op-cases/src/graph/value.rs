//! Named values: those that nodes compute, and the tensors that a case describes.

use opgauge_onnx::proto::{AttributeValue, NodeProto, TensorProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};

use super::{Builder, InputForm};
use crate::build_error::BuildError;
use crate::data::{MAX_ELEMENTS, Random, Recipe};
use crate::format::input::Form;
use crate::format::source::{Mistake, Place};
use crate::format::spec::Owner;
use crate::format::tree::{self, Item, OMIT};
use crate::format::{line, number};

#[derive(Clone)]
pub(super) struct Value {
    /// The name in the case file.
    pub written: String,
    /// The name in the model.
    pub name: String,
    /// Unknown after control flow, and for a sequence or an optional.
    pub dtype: Option<DType>,
}

/// What a node takes at one position.
pub(super) enum Operand<'a> {
    Known(Value),
    /// A tensor that is not in the model yet.
    Described(Description<'a>),
}

pub(super) struct Description<'a> {
    pub item: &'a Item,
    /// Keys its data, within the case.
    pub key: String,
    /// Whether it is listed under `inputs`, and so is data rather than a parameter.
    pub is_input: bool,
}

impl<'a> Builder<'a> {
    /// A name that nothing else in the model has.
    pub(super) fn fresh(&mut self, mut name: String) -> String {
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    /// Brings a node's output, or a subgraph's input, into scope.
    pub(super) fn define(
        &mut self,
        written: &str,
        dtype: Option<DType>,
        place: &Place,
    ) -> Result<String, Mistake> {
        let start = self.nesting.last().map_or(0, |nest| nest.scope_start);
        if self.scope[start..].iter().any(|value| value.written == written) {
            return Err(place.mistake(format!("`{written}` is defined twice")));
        }
        let prefix: String = self.nesting.iter().map(|nest| format!("{}_", nest.name)).collect();
        let name = self.fresh(prefix + written);
        self.scope.push(Value { written: written.to_owned(), name: name.clone(), dtype });
        Ok(name)
    }

    /// The innermost come first. A function sees nothing from outside.
    fn visible(&self) -> impl Iterator<Item = &Value> {
        self.scope[self.function().map_or(0, |nest| nest.scope_start)..].iter().rev()
    }

    pub(super) fn computed(&self, written: &str, place: &Place) -> Result<&Value, Mistake> {
        let known = self.visible().map(|value| value.written.as_str());
        let found = self.visible().find(|value| value.written == written);
        found.ok_or_else(|| place.unknown("value", written, known))
    }

    /// What an item in a node's line, or under `attrs`, stands for. `None` if it is left out.
    pub(super) fn operand<'i>(
        &self,
        item: &'i Item,
        key: String,
    ) -> Result<Option<Operand<'i>>, Mistake>
    where
        'a: 'i,
    {
        let parameter = Operand::Described(Description { item, key, is_input: false });
        let tree::Value::Text(word) = &item.value else { return Ok(Some(parameter)) };
        if &**word == OMIT {
            return Ok(None);
        }
        let is_inside = self.function().is_some();
        let declared = self.declared.iter().filter(|_| !is_inside);
        if let Some(value) = self.visible().chain(declared).find(|value| value.written == **word) {
            return Ok(Some(Operand::Known(value.clone())));
        }
        if let Some(item) = self.spec.inputs.get(word).filter(|_| !is_inside) {
            let input = Description { item, key: word.to_string(), is_input: true };
            return Ok((!item.is(OMIT)).then_some(Operand::Described(input)));
        }
        if line::is_name(word) && number::evaluate(item, DType::F64).is_err() {
            let inputs = self.spec.inputs.0.iter().map(|input| &*input.key);
            let known = self.visible().map(|value| value.written.as_str()).chain(inputs);
            return Err(item.place.unknown("value", word, known));
        }
        Ok(Some(parameter))
    }

    /// The type that an operand has, or asks for.
    pub(super) fn stated_dtype(&mut self, operand: &Operand) -> Result<Option<DType>, Mistake> {
        match operand {
            Operand::Known(value) => Ok(value.dtype),
            Operand::Described(Description { item, .. }) => self.dtype_key(item),
        }
    }

    pub(super) fn dtype_key(&mut self, item: &Item) -> Result<Option<DType>, Mistake> {
        let tree::Value::Table(table) = &item.value else { return Ok(None) };
        table.read("dtype", |dtype| self.dtype(dtype.text()?, dtype))
    }

    /// Checks a description and counts it against the limit. Draws it if data is wanted.
    pub(super) fn tensor(
        &mut self,
        described: &Description,
        dtype: DType,
    ) -> Result<(Recipe, Option<Tensor>), BuildError> {
        let Description { item, key, .. } = described;
        let recipe = match Recipe::read(item, dtype, self.domain(described)) {
            Err(BuildError::Absent(mistake)) => return Err(self.type_error(dtype, mistake)),
            other => other?,
        };
        self.outline.elements += recipe.elements();
        if self.outline.elements > MAX_ELEMENTS {
            let message = format!("a case is limited to {MAX_ELEMENTS} elements");
            return Err(item.place.mistake(message).into());
        }
        if dtype.is_float() && recipe.elements() > 1 {
            self.independent = Some(self.independent.unwrap_or(true) && recipe.is_independent());
        }
        let key = [self.spec.group.name.as_str(), &self.spec.name, key];
        let tensor = self.set.map(|set| recipe.draw(Random::new(&key, set, self.expansion.seed)));
        Ok((recipe, tensor))
    }

    /// The file's domain: one interval for every input of a shared case, or one for each.
    fn domain(&self, described: &Description) -> Option<&'a Item> {
        let domain = self.spec.group.domain.as_ref().filter(|_| self.spec.owner == Owner::Class)?;
        let position = described.key.parse::<usize>().ok()?;
        match domain.one_or_many() {
            each @ [Item { value: tree::Value::List(_), .. }, ..] => each.get(position),
            _ => Some(domain),
        }
    }

    /// Puts an operand into the model if it is not there yet, preferably as `name`.
    pub(super) fn realize(
        &mut self,
        operand: Operand,
        dtype: DType,
        name: String,
        nodes: &mut Vec<NodeProto>,
    ) -> Result<Value, BuildError> {
        let described = match operand {
            Operand::Known(value) => return Ok(value),
            Operand::Described(described) => described,
        };
        let Description { item, key, is_input } = &described;
        if let Some(value) = self.declared.iter().find(|value| *is_input && value.written == *key) {
            return Ok(value.clone());
        }
        let form = match &item.value {
            tree::Value::Table(table) => table.read("form", Form::read)?,
            _ if *is_input => {
                let help = "write `{ shape = [...] }` or `{ values = [...] }`";
                return Err(item.expected("a table that describes the input").help(help).into());
            }
            _ => None,
        };
        let form = form.unwrap_or(if *is_input { Form::Input } else { self.spec.params });
        let (recipe, tensor) = self.tensor(&described, dtype)?;
        let name = self.fresh(if *is_input && line::is_name(key) { key.clone() } else { name });
        let value = Value { written: key.clone(), name: name.clone(), dtype: Some(dtype) };
        if *is_input {
            self.declared.push(value.clone());
        }
        let is_inside = self.function().is_some();
        self.outline.has_fed_form |= form == Form::Both && !is_inside;
        self.has_f32_input |= form == Form::Input && dtype == DType::F32 && !is_inside;
        let is_fed = !is_inside
            && (form == Form::Input
                || (form == Form::Both && self.expansion.input_form == InputForm::Fed));
        match is_fed {
            true => self.outline.fed.push((name.clone(), dtype, recipe.shape.len())),
            false => self.store_description(item),
        }
        let Some(tensor) = tensor else { return Ok(value) };
        if is_inside {
            let stored = AttributeValue::Tensor(Box::new(TensorProto::new("", &tensor)));
            nodes.push(NodeProto::new("Constant", [""; 0], [name]).with("value", stored));
        } else if is_fed {
            self.graph.input.push(ValueInfoProto::new(&name, dtype, &recipe.shape));
            self.inputs.push((name, tensor));
        } else {
            self.graph.initializer.push(TensorProto::new(&name, &tensor));
            self.weights.extend(is_input.then_some(name));
        }
        Ok(value)
    }
}
