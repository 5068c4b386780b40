//! TOML values that remember where they were written, so that they can be merged across files.

use std::fmt;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::source::{Mistake, Place, Source};

/// The word that leaves an attribute or an input out.
pub(crate) const OMIT: &str = "omit";

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Arc<str>),
    List(Vec<Item>),
    Table(Table),
}

/// Entries in the order written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table(pub Vec<Entry>);

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Arc<str>,
    pub place: Place,
    pub item: Item,
}

pub(crate) fn parse(source: Source) -> Result<Item, Mistake> {
    let source = Arc::new(source);
    let place = |span| Place { source: source.clone(), span };
    let table = DeTable::parse(&source.text)
        .map_err(|error| place(error.span().unwrap_or(0..0)).mistake(error.message()))?;
    convert(&Spanned::new(0..0, DeValue::Table(table.into_inner())), &source)
}

fn convert(value: &Spanned<DeValue>, source: &Arc<Source>) -> Result<Item, Mistake> {
    let place = Place { source: source.clone(), span: value.span() };
    let value = match value.get_ref() {
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::String(text) => Value::Text(text.as_ref().into()),
        DeValue::Integer(int) => i128::from_str_radix(int.as_str(), int.radix())
            .map(Value::Int)
            .map_err(|_| place.mistake("this integer is too large"))?,
        DeValue::Float(float) => float
            .as_str()
            .parse()
            .map(Value::Float)
            .map_err(|_| place.mistake("this is not a number"))?,
        DeValue::Datetime(_) => return Err(place.mistake("a date has no meaning here")),
        DeValue::Array(items) => {
            Value::List(items.iter().map(|item| convert(item, source)).collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, item)| {
                let place = Place { source: source.clone(), span: key.span() };
                Ok(Entry {
                    key: key.get_ref().as_ref().into(),
                    place,
                    item: convert(item, source)?,
                })
            });
            let mut entries = entries.collect::<Result<Vec<_>, Mistake>>()?;
            entries.sort_by_key(|entry| entry.place.span.start);
            Value::Table(Table(entries))
        }
    };
    Ok(Item { place, value })
}

/// Items are equal if they say the same, wherever they were written.
impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::List(ours), Value::List(theirs)) => ours == theirs,
            (Value::Table(Table(ours)), Value::Table(Table(theirs))) => {
                let theirs = theirs.iter().map(|entry| (&entry.key, &entry.item));
                ours.iter().map(|entry| (&entry.key, &entry.item)).eq(theirs)
            }
            _ => self.to_string() == other.to_string(),
        }
    }
}

impl Item {
    pub fn expected(&self, what: &str) -> Mistake {
        let found = match &self.value {
            Value::List(_) => "a list".to_owned(),
            Value::Table(_) => "a table".to_owned(),
            _ => format!("`{self}`"),
        };
        self.place.mistake(format!("expected {what}, found {found}"))
    }

    pub fn is(&self, word: &str) -> bool {
        matches!(&self.value, Value::Text(text) if &**text == word)
    }

    pub fn text(&self) -> Result<&str, Mistake> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.expected("a string")),
        }
    }

    pub fn flag(&self) -> Result<bool, Mistake> {
        match self.value {
            Value::Bool(flag) => Ok(flag),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn list(&self) -> Result<&[Item], Mistake> {
        match &self.value {
            Value::List(items) => Ok(items),
            _ => Err(self.expected("a list")),
        }
    }

    /// The items of a list, or this item alone.
    pub fn one_or_many(&self) -> &[Item] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn table(&self) -> Result<&Table, Mistake> {
        match &self.value {
            Value::Table(table) => Ok(table),
            _ => Err(self.expected("a table")),
        }
    }

    /// A table that may hold only the `known` keys.
    pub fn fields(&self, known: &[&[&str]]) -> Result<&Table, Mistake> {
        let table = self.table()?;
        let known = || known.iter().copied().flatten().copied();
        match table.0.iter().find(|entry| !known().any(|key| key == &*entry.key)) {
            Some(entry) => Err(entry.place.unknown("key", &entry.key, known())),
            None => Ok(table),
        }
    }

    /// The meaning of one of a few words.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Mistake> {
        let word = self.text()?;
        let found = choices.iter().find(|(name, _)| *name == word).map(|&(_, meaning)| meaning);
        found.ok_or_else(|| self.place.unknown("value", word, choices.iter().map(|c| c.0)))
    }
}

impl Table {
    pub fn get(&self, key: &str) -> Option<&Item> {
        self.0.iter().find(|entry| &*entry.key == key).map(|entry| &entry.item)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Item> {
        self.0.iter_mut().find(|entry| &*entry.key == key).map(|entry| &mut entry.item)
    }

    pub fn remove(&mut self, key: &str) -> Option<Item> {
        let index = self.0.iter().position(|entry| &*entry.key == key)?;
        Some(self.0.remove(index).item)
    }

    /// Adds an entry, or replaces the one with its key in place.
    pub fn set(&mut self, entry: Entry) {
        match self.0.iter_mut().find(|old| old.key == entry.key) {
            Some(old) => *old = entry,
            None => self.0.push(entry),
        }
    }

    /// Reads an optional key.
    pub fn read<'a, T>(
        &'a self,
        key: &str,
        reader: impl FnOnce(&'a Item) -> Result<T, Mistake>,
    ) -> Result<Option<T>, Mistake> {
        self.get(key).map(reader).transpose()
    }

    /// The entries of the table under an optional key.
    pub fn entries(&self, key: &str) -> Result<&[Entry], Mistake> {
        Ok(self.read(key, Item::table)?.map_or(&[], |table| &table.0))
    }
}

/// The item as a node line would spell it.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Bool(flag) => write!(f, "{flag}"),
            Value::Int(int) => write!(f, "{int}"),
            Value::Float(float) if float.is_nan() => f.write_str("nan"),
            Value::Float(float) => write!(f, "{float:?}"),
            Value::Text(text) => f.write_str(text),
            Value::List(items) => {
                let items: Vec<String> = items.iter().map(Item::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Value::Table(Table(entries)) => {
                let entries: Vec<String> =
                    entries.iter().map(|entry| format!("{}={}", entry.key, entry.item)).collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}
