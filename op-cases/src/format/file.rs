//! Reads a case file into specs: one for each case, variant and combination of `vary`.

use std::collections::HashMap;
use std::sync::Arc;

use include_dir::{Dir, include_dir};

use super::layers::{self, Layer};
use super::source::{Mistake, Place, Source};
use super::spec::{CASE_KEYS, Group, Owner, Spec};
use super::tree::{self, Item, Value};

/// The version of the format that this release reads.
pub(crate) const FORMAT: i128 = 1;
pub(crate) const FILE_KEYS: &[&str] =
    &["format", "op", "name", "use", "skip", "domain", "changes", "defaults", "case"];
const MAX_SPECS: usize = 20_000;

static CLASSES: Dir = include_dir!("$CARGO_MANIFEST_DIR/classes");

/// Reads case files, and each shared class only once.
#[derive(Default)]
pub(crate) struct Reader {
    classes: HashMap<String, Arc<[Item]>>,
}

impl Reader {
    /// The specs of a file, those from classes first. `stem` names a file that does not name itself.
    pub fn read(&mut self, source: Source, stem: &str) -> Result<Vec<Spec>, Mistake> {
        let root = tree::parse(source)?;
        check_format(&root)?;
        let file = root.fields(&[FILE_KEYS]).map_err(|mistake| misplaced(&root, mistake))?;
        let group = Arc::new(Group::read(&root.place, file, stem)?);
        let defaults = file.read("defaults", Layer::defaults)?;
        let own = file.get("case").map_or(Ok(&[][..]), Item::list)?;

        let mut shared = self.used(&root)?;
        for skip in file.get("skip").map_or(&[][..], Item::one_or_many) {
            let (name, count) = (skip.text()?, shared.len());
            let mistake =
                skip.place.unknown("shared case", name, shared.iter().filter_map(name_of));
            shared.retain(|case| name_of(case) != Some(name));
            if shared.len() == count {
                return Err(mistake);
            }
        }
        if shared.is_empty() && own.is_empty() {
            let help = "add a `[[case]]`, or shared cases with `use`";
            return Err(root.place.mistake("this file has no cases").help(help));
        }

        // A case of the file's own takes the place of the shared one with its name.
        let mut cases: Vec<_> = shared.iter().map(|case| (case, Owner::Class)).collect();
        for mine in own {
            let is_replaced = |(case, owner): &&mut (&Item, Owner)| {
                *owner == Owner::Class && name_of(case) == name_of(mine)
            };
            match cases.iter_mut().find(is_replaced) {
                Some(slot) => *slot = (mine, Owner::File),
                None => cases.push((mine, Owner::File)),
            }
        }
        let mut specs = Vec::new();
        for (case, owner) in cases {
            for merged in layers::expand(defaults.as_ref(), case, owner)? {
                specs.push(Spec::read(&group, merged, owner)?);
            }
            if specs.len() > MAX_SPECS {
                let message = format!("this file has more than the limit of {MAX_SPECS} variants");
                return Err(case.place.mistake(message));
            }
        }
        Ok(specs)
    }

    /// The cases of the classes that a file uses. Of two with one name, the first stays.
    fn used(&mut self, root: &Item) -> Result<Vec<Item>, Mistake> {
        let mut cases: Vec<Item> = Vec::new();
        for name in root.table()?.get("use").map_or(&[][..], Item::one_or_many) {
            for case in self.class(name.text()?, &name.place)?.iter() {
                if cases.iter().all(|old| name_of(old) != name_of(case)) {
                    cases.push(case.clone());
                }
            }
        }
        Ok(cases)
    }

    fn class(&mut self, name: &str, place: &Place) -> Result<Arc<[Item]>, Mistake> {
        if let Some(cases) = self.classes.get(name) {
            return Ok(cases.clone());
        }
        let known = || CLASSES.files().filter_map(|file| file.path().file_stem()?.to_str());
        let text = CLASSES.get_file(format!("{name}.toml")).and_then(|file| file.contents_utf8());
        let text = text.ok_or_else(|| place.unknown("class", name, known()))?;
        let root = tree::parse(Source { name: format!("classes/{name}.toml"), text: text.into() })?;
        let own = root.fields(&[&["use", "case"]])?.get("case").map_or(Ok(&[][..]), Item::list)?;
        let cases: Arc<[Item]> = self.used(&root)?.into_iter().chain(own.iter().cloned()).collect();
        self.classes.insert(name.to_owned(), cases.clone());
        Ok(cases)
    }
}

fn name_of(case: &Item) -> Option<&str> {
    case.table().ok()?.get("name")?.text().ok()
}

fn check_format(root: &Item) -> Result<(), Mistake> {
    match root.table()?.get("format") {
        None | Some(Item { value: Value::Int(FORMAT), .. }) => Ok(()),
        Some(Item { value: Value::Int(newer), place }) if *newer > FORMAT => {
            let message =
                format!("this file has format {newer}; this opgauge reads format {FORMAT}");
            Err(place.mistake(message).help("upgrade opgauge"))
        }
        Some(other) => Err(other.expected(&format!("format {FORMAT}"))),
    }
}

/// Better advice for an unknown top-level key that would be right in a case.
fn misplaced(root: &Item, mistake: Mistake) -> Mistake {
    let entries = root.table().map_or(&[][..], |table| &table.0);
    match entries.iter().find(|entry| !FILE_KEYS.contains(&&*entry.key)) {
        Some(entry) if CASE_KEYS.contains(&&*entry.key) => {
            mistake.help("put it under `[defaults]` or a `[[case]]`")
        }
        _ => mistake,
    }
}
