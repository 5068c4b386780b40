//! The backends that opgauge knows by name.

use std::sync::LazyLock;

use include_dir::{Dir, include_dir};

use crate::command::Description;
use crate::location::Location;
use crate::{Manifest, OptionRule};

static BACKENDS: Dir = include_dir!("$CARGO_MANIFEST_DIR/backends");
static DESCRIPTIONS: Dir = include_dir!("$CARGO_MANIFEST_DIR/descriptions");
pub(crate) static PYTHON_LIBRARY: Dir = include_dir!("$CARGO_MANIFEST_DIR/python/opgauge_runner");

#[derive(Debug)]
pub struct Entry {
    pub name: &'static str,
    pub manifest: Manifest,
    pub implementation: Implementation,
}

#[derive(Debug, Clone, Copy)]
pub enum Implementation {
    /// Served by this executable.
    Embedded,
    /// A folder with a Python adapter.
    Python(&'static Dir<'static>),
    /// The text of a description of a command-line toolchain.
    Description(&'static str),
}

/// An entry is read when it is first wanted, since its patterns take a while to compile.
type Unread = LazyLock<Entry, Box<dyn FnOnce() -> Entry + Send>>;

static ALL: LazyLock<Vec<(&str, Unread)>> = LazyLock::new(|| {
    let embedded =
        embedded_entries().map(|entry| (entry.name, Unread::new(Box::new(move || entry))));
    let python = BACKENDS.dirs().filter_map(python_entry);
    let described = DESCRIPTIONS.files().filter_map(described_entry);
    embedded.into_iter().chain(python).chain(described).collect()
});

pub fn catalogue() -> impl Iterator<Item = &'static Entry> {
    ALL.iter().map(|(_, entry)| &**entry)
}

pub(crate) fn find(name: &str) -> Result<&'static Entry, String> {
    let found = ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, entry)| &**entry).ok_or_else(|| {
        let advice = crate::error::alternatives(name, ALL.iter().map(|&(name, _)| name));
        format!("there is no backend `{name}`; {advice}")
    })
}

fn embedded_entries() -> [Entry; 3] {
    let entry = |name, description: &str, options: &[(&str, &str)]| {
        let options = options.iter().map(|&(key, help)| {
            (key.to_owned(), OptionRule { help: help.into(), required: true, ..Default::default() })
        });
        let (description, options) = (description.to_owned(), options.collect());
        // A raw file can be read only with the shape that the model declares.
        let fixed_shapes = name == crate::files::NAME;
        let manifest = Manifest { description, options, fixed_shapes, ..Default::default() };
        Entry { name, manifest, implementation: Implementation::Embedded }
    };
    let dir = ("dir", "A folder of outputs, laid out as `opgauge export` lays out cases.");
    let mut reference =
        entry("reference", "opgauge's own reference, rounded to each output's type", &[]);
    let variant = OptionRule {
        help: "Round at every step, as a correct backend may, with sums in this order.".into(),
        values: ["forward", "backward", "pairwise", "lanes"].map(String::from).into(),
        ..Default::default()
    };
    reference.manifest.options.insert("variant".into(), variant);
    let mut tract = entry("tract", "Sonos's tract on the CPU", &[]);
    // Its models share nothing. A panic is a crash, and so is still confirmed in a new process.
    tract.manifest.errors_stand = true;
    [
        tract,
        reference,
        entry(crate::files::NAME, "Outputs computed elsewhere from an export", &[dir]),
    ]
}

fn python_entry(folder: &'static Dir<'static>) -> Option<(&'static str, Unread)> {
    let name = folder.path().to_str()?;
    let text = folder.get_file(folder.path().join("backend.toml"))?.contents_utf8()?;
    let read = move || {
        let mut manifest: Manifest = toml::from_str(text).unwrap_or_else(|error| {
            panic!("the embedded manifest of {name} is malformed: {error}")
        });
        Location::add_options(&mut manifest);
        Entry { name, manifest, implementation: Implementation::Python(folder) }
    };
    Some((name, Unread::new(Box::new(read))))
}

fn described_entry(file: &'static include_dir::File<'static>) -> Option<(&'static str, Unread)> {
    let name = file.path().to_str()?.strip_suffix(".toml")?;
    let text = file.contents_utf8()?;
    let read = move || {
        let description = Description::parse(text).unwrap_or_else(|error| {
            panic!("the embedded description {name} is malformed: {error}")
        });
        let implementation = Implementation::Description(text);
        Entry { name, manifest: description.manifest(), implementation }
    };
    Some((name, Unread::new(Box::new(read))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_backend_folder_is_complete_and_accepts_its_own_defaults() {
        for folder in BACKENDS.dirs() {
            let Entry { name, manifest, .. } = find(folder.path().to_str().unwrap()).unwrap();
            assert!(folder.contains(folder.path().join("adapter.py")), "{name}");
            assert!(!manifest.description.is_empty(), "{name}");
            assert_eq!(manifest.package.is_some(), manifest.default_version.is_some(), "{name}");
            assert_eq!(manifest.package.is_some(), !manifest.install.is_empty(), "{name}");
            let defaults: Vec<_> = (manifest.options.iter())
                .filter_map(|(key, rule)| {
                    let value = rule.default.clone().or(rule.required.then(|| "x".into()))?;
                    Some((key.clone(), value))
                })
                .collect();
            manifest.settle_options(&defaults).unwrap();
        }
    }
}
