//! Descriptions of tensors of strings.

use opgauge_onnx::strings;

use crate::format::input::DRAW_KEYS;
use crate::format::source::Mistake;
use crate::format::tree::{Entry, Item, Value};

/// The default draw. C++ keeps up to 15 bytes inside a string object and more on the heap, so an
/// engine that copies the objects as plain bytes fails only on the longer ones.
const WORDS: [&str; 10] = [
    "",
    "a",
    "cat",
    "Cat",
    "two words",
    "naïve",
    "算子",
    "fifteen letters",
    "a string that is too long to be held in place",
    "another long string, which differs only at its end.",
];

/// The same description with a handle in place of each string.
pub(super) fn as_handles(item: &Item) -> Result<Item, Mistake> {
    let Value::Table(table) = &item.value else { return handles(item) };
    let (mut table, mut is_drawn) = (table.clone(), false);
    for entry in &mut table.0 {
        match &*entry.key {
            "values" | "constant" | "among" | "edges" => entry.item = handles(&entry.item)?,
            "shape" | "dtype" | "form" | "repeat" => {}
            key => return Err(entry.place.mistake(format!("`{key}` does not apply to strings"))),
        }
        is_drawn |= DRAW_KEYS.contains(&&*entry.key);
    }
    let made = |value| Item { place: item.place.clone(), value };
    if !is_drawn {
        let words = made(Value::List(WORDS.map(|word| made(Value::Text(word.into()))).into()));
        table.set(Entry { key: "among".into(), place: item.place.clone(), item: handles(&words)? });
    }
    Ok(made(Value::Table(table)))
}

fn handles(item: &Item) -> Result<Item, Mistake> {
    let value = match &item.value {
        Value::List(items) => Value::List(items.iter().map(handles).collect::<Result<_, _>>()?),
        _ => Value::Int(strings::handle(item.text()?.as_bytes()).into()),
    };
    Ok(Item { place: item.place.clone(), value })
}
