//! Lays a case over its file's defaults, and each of its variants over the case.

use super::input::DRAW_KEYS;
use super::source::{Mistake, Place};
use super::spec::{CASE_KEYS, Owner, id_part};
use super::tree::{Entry, Item, Table, Value};
use super::vary::{self, Variables};

/// Keys that steer the expansion, and so take no `$name`.
const STEERING: [&str; 6] = ["name", "variants", "vary", "combine", "let", "data_sets"];
const MAX_DATA_SETS: usize = 16;

/// One table of case keys.
#[derive(Clone)]
pub(super) struct Layer(Table);

/// A case with its layers and variables worked in.
pub(super) struct Merged {
    pub place: Place,
    /// The case's own name, which keys its data.
    pub name: String,
    /// The name with its variant and `vary` values, as in the id.
    pub label: String,
    /// Whether this is the first combination of `vary`.
    pub first: bool,
    pub table: Table,
    /// Every `opsets` and `dtypes` that applies. Each narrows the case further.
    pub narrowing: Vec<Entry>,
    /// Each key of `data_sets`, with its list of values.
    pub changing: Table,
    /// The case as each data set after the first has it.
    pub later: Vec<Merged>,
}

impl Layer {
    pub fn defaults(item: &Item) -> Result<Self, Mistake> {
        Self::without(item, &["name"])
    }

    fn without(item: &Item, barred: &[&str]) -> Result<Self, Mistake> {
        let table = item.fields(&[CASE_KEYS])?;
        match table.0.iter().find(|entry| barred.contains(&&*entry.key)) {
            Some(entry) => Err(entry.place.mistake(format!("`{}` cannot be set here", entry.key))),
            None => Ok(Self(table.clone())),
        }
    }
}

pub(super) fn expand(
    defaults: Option<&Layer>,
    case: &Item,
    owner: Owner,
) -> Result<Vec<Merged>, Mistake> {
    let own = Layer(case.fields(&[CASE_KEYS])?.clone());
    let name = own.0.get("name").ok_or_else(|| case.place.mistake("this case needs a `name`"))?;
    let (place, name) = (&name.place, id_part(name.text()?, &name.place)?);
    let mut defaults = defaults.cloned().unwrap_or(Layer(Table::default()));
    if owner == Owner::File {
        for key in ["opsets", "dtypes", "variants"].into_iter().filter(|k| own.0.get(k).is_some()) {
            defaults.0.remove(key);
        }
    }

    let variants = [defaults.0.entries("variants")?, own.0.entries("variants")?].concat();
    if variants.is_empty() {
        return combine(&[&defaults, &own], place, name, name);
    }
    let mut merged = Vec::new();
    for variant in &variants {
        let label = format!("{name},{}", id_part(&variant.key, &variant.place)?);
        let layer = Layer::without(&variant.item, &["name", "variants"])?;
        let place = if owner == Owner::File { &variant.place } else { place };
        merged.extend(combine(&[&defaults, &own, &layer], place, name, &label)?);
    }
    Ok(merged)
}

fn combine(
    layers: &[&Layer],
    place: &Place,
    name: &str,
    label: &str,
) -> Result<Vec<Merged>, Mistake> {
    let (mut vary, mut fixed, mut how) = (Table::default(), Table::default(), None);
    let mut changing = Table::default();
    for Layer(layer) in layers {
        for entry in layer.entries("let")? {
            vary.remove(&entry.key);
            changing.remove(&entry.key);
            fixed.set(entry.clone());
        }
        for entry in layer.entries("vary")? {
            changing.remove(&entry.key);
            vary.set(entry.clone());
        }
        for entry in layer.entries("data_sets")? {
            vary.remove(&entry.key);
            changing.set(entry.clone());
        }
        how = layer.get("combine").or(how);
    }

    let (mut merged, sets) = (Vec::new(), count_sets(&changing)?);
    for (index, combination) in vary::combinations(&vary.0, how)?.into_iter().enumerate() {
        let for_set = |set: usize| {
            let mut variables = Variables::new(fixed.clone());
            combination.values.iter().for_each(|entry| variables.values.set(entry.clone()));
            for entry in &changing.0 {
                let item = entry.item.list()?[set].clone();
                variables.values.set(Entry { item, ..entry.clone() });
            }
            let (table, narrowing) = flatten(layers, &mut variables, &combination.values)?;
            if let Some(idle) = changing.0.iter().find(|e| !variables.used.contains(&*e.key)) {
                return Err(idle.place.mistake(format!("nothing uses `${}`", idle.key)));
            }
            Ok(Merged {
                place: place.clone(),
                name: name.to_owned(),
                label: format!("{label}{}", combination.label),
                first: index == 0,
                table,
                narrowing,
                changing: changing.clone(),
                later: Vec::new(),
            })
        };
        let first = for_set(0)?;
        merged.push(Merged { later: (1..sets).map(for_set).collect::<Result<_, _>>()?, ..first });
    }
    Ok(merged)
}

fn count_sets(changing: &Table) -> Result<usize, Mistake> {
    let Some(first) = changing.0.first() else { return Ok(1) };
    let count = first.item.list()?.len();
    if !(1..=MAX_DATA_SETS).contains(&count) {
        return Err(first.item.place.mistake(format!("a case has 1 to {MAX_DATA_SETS} data sets")));
    }
    for Entry { key, item, .. } in &changing.0 {
        let length = item.list()?.len();
        if length != count {
            let message = format!("`{key}` has {length} values, and `{}` has {count}", first.key);
            return Err(item.place.mistake(message).help("give one value for each data set"));
        }
    }
    Ok(count)
}

/// The layers as one table with the variables put in, and the entries that narrow the case.
fn flatten(
    layers: &[&Layer],
    variables: &mut Variables,
    varied: &[Entry],
) -> Result<(Table, Vec<Entry>), Mistake> {
    let (mut table, mut narrowing) = (Table::default(), Vec::new());
    let entries = layers.iter().flat_map(|layer| &layer.0.0);
    for entry in entries.filter(|entry| !STEERING.contains(&&*entry.key)) {
        let mut entry = entry.clone();
        variables.substitute(&mut entry.item)?;
        match &*entry.key {
            "opsets" | "dtypes" => narrowing.push(entry),
            _ => overlay(&mut table, entry)?,
        }
    }
    // A key of `vary` that no `$name` asks for is an attribute.
    for entry in varied.iter().filter(|entry| !variables.used.contains(&*entry.key)) {
        let place = entry.place.clone();
        let item = Item { place: place.clone(), value: Value::Table(Table(vec![entry.clone()])) };
        overlay(&mut table, Entry { key: "attrs".into(), place, item })?;
    }
    Ok((table, narrowing))
}

/// Tables of names merge name by name, and inputs key by key. Anything else is replaced.
fn overlay(table: &mut Table, mut entry: Entry) -> Result<(), Mistake> {
    let is_inputs = &*entry.key == "inputs";
    if let (true, Value::List(items)) = (is_inputs, &mut entry.item.value) {
        let numbered = items.drain(..).enumerate().map(|(position, item)| Entry {
            key: position.to_string().into(),
            place: item.place.clone(),
            item,
        });
        entry.item.value = Value::Table(Table(numbered.collect()));
    }
    let merges = is_inputs || ["attrs", "types", "graphs", "functions"].contains(&&*entry.key);
    match table.get_mut(&entry.key) {
        Some(Item { value: Value::Table(old), .. }) if merges => {
            for new in &entry.item.table()?.0 {
                match (old.get_mut(&new.key), &new.item.value) {
                    (Some(Item { value: Value::Table(input), place }), Value::Table(keys))
                        if is_inputs =>
                    {
                        overlay_input(input, keys);
                        *place = new.item.place.clone();
                    }
                    _ => old.set(new.clone()),
                }
            }
        }
        _ => table.set(entry),
    }
    Ok(())
}

/// A new draw replaces the old one with its `step`, and a list of values brings its own shape.
fn overlay_input(input: &mut Table, keys: &Table) {
    if DRAW_KEYS.iter().any(|key| keys.get(key).is_some()) {
        input.0.retain(|old| !DRAW_KEYS.contains(&&*old.key) && &*old.key != "step");
    }
    if keys.get("values").is_some() {
        input.remove("shape");
    }
    keys.0.iter().for_each(|entry| input.set(entry.clone()));
}
