//! Where cases come from: the files built in, or the paths that a user gives.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::{Dir, File, include_dir};
use opgauge_onnx::folder::{self, MODEL_FILE};
use walkdir::WalkDir;

use crate::case::Case;
use crate::error::Error;
use crate::format::file::Reader;
use crate::format::source::Source;
use crate::format::spec::Spec;
use crate::{expand, folders};

/// Bytes of one case file. A long list of values takes a hundred times its text in memory.
const MAX_FILE_BYTES: u64 = 16 << 20;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/cases");
static PATTERNS: Dir = include_dir!("$CARGO_MANIFEST_DIR/patterns");

/// The cases to choose among.
#[derive(Default)]
pub(crate) struct Catalog {
    /// The specs of each TOML file.
    pub files: Vec<Vec<Arc<Spec>>>,
    pub folders: Vec<Case>,
}

/// The names that the ids of built-in cases start with. Each file is called after its own.
pub(crate) fn built_in_names() -> impl Iterator<Item = &'static str> {
    built_in_files().map(stem)
}

fn built_in_files() -> impl Iterator<Item = &'static File<'static>> {
    BUILT_IN.dirs().flat_map(Dir::files).filter(|file| is_toml(file.path()))
}

fn stem<'a>(file: &'a File) -> &'a str {
    file.path().file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

impl Catalog {
    /// Reads those of the built-in files whose name and text `may_matter`.
    pub fn built_in(may_matter: impl Fn(&str, &str) -> bool) -> Result<Self, Error> {
        Self::embedded(built_in_files(), may_matter)
    }

    /// The graphs that `explore` starts from, besides the built-in cases.
    pub fn patterns() -> Result<Self, Error> {
        Self::embedded(PATTERNS.files().filter(|file| is_toml(file.path())), |_, _| true)
    }

    fn embedded(
        files: impl Iterator<Item = &'static File<'static>>,
        may_matter: impl Fn(&str, &str) -> bool,
    ) -> Result<Self, Error> {
        let (mut catalog, mut reader) = (Self::default(), Reader::default());
        for file in files {
            let text = file.contents_utf8().unwrap_or_default();
            if may_matter(stem(file), text) {
                let name = format!("cases/{}", file.path().display());
                let specs = reader.read(Source { name, text: text.into() }, stem(file))?;
                catalog.files.push(specs.into_iter().map(Arc::new).collect());
            }
        }
        Ok(catalog)
    }

    /// Finds and checks every case at or below `paths`.
    pub fn from_paths(paths: &[PathBuf]) -> Result<Self, Error> {
        let (mut catalog, mut reader) = (Self::default(), Reader::default());
        let (mut seen, mut owners) = (HashSet::new(), HashMap::new());
        for root in paths {
            for (path, id) in find(root)? {
                if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                    continue;
                }
                for case in catalog.add(&path, id, &mut reader)? {
                    if let Some(other) = owners.insert(case.id.clone(), path.clone()) {
                        let cause = format!("the id `{}` is taken by {}", case.id, other.display());
                        return Err(Error::path(path, cause));
                    }
                }
            }
        }
        Ok(catalog)
    }

    /// Adds a test folder, which has an `id`, or a TOML file. Returns all its cases.
    fn add(
        &mut self,
        path: &Path,
        id: Option<String>,
        reader: &mut Reader,
    ) -> Result<Vec<Case>, Error> {
        if let Some(id) = id {
            let case = folders::describe(path, id);
            self.folders.push(case.clone());
            return Ok(vec![case]);
        }
        let text = opgauge_onnx::file::read_text_within(path, MAX_FILE_BYTES)?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let specs = reader.read(Source { name: path.display().to_string(), text }, &stem)?;
        let specs: Vec<_> = specs.into_iter().map(Arc::new).collect();
        let cases = expand::check(&specs)?;
        self.files.push(specs);
        Ok(cases)
    }
}

/// The TOML files at or below `root`, and the test folders with their ids.
fn find(root: &Path) -> Result<Vec<(PathBuf, Option<String>)>, Error> {
    let is_model = root.is_file() && root.file_name().is_some_and(|name| name == MODEL_FILE);
    let root = if is_model { opgauge_onnx::file::folder_of(root) } else { root };
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let is_hidden =
        |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut found = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry)) {
        let entry = match entry {
            Err(error) if error.loop_ancestor().is_some() => continue,
            // A folder that cannot be opened costs only itself: building it as a case says why.
            Err(error) if error.depth() > 0 && error.path().is_some() => {
                let path = error.path().unwrap_or(root);
                if !found.iter().rev().any(|(known, _)| path.starts_with(known)) {
                    found.push((path.to_owned(), Some(folder_id(path, root)?)));
                }
                continue;
            }
            Err(error) => {
                let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                return Err(Error::path(error.path().unwrap_or(root), cause));
            }
            Ok(entry) => entry,
        };
        let path = entry.path();
        if !entry.file_type().is_dir() {
            found.extend(is_toml(path).then(|| (path.to_owned(), None)));
        } else if path.join(MODEL_FILE).exists() || folder::data_set_path(path, 0).is_dir() {
            found.push((path.to_owned(), Some(folder_id(path, root)?)));
        }
    }
    if found.is_empty() {
        let cause = "no cases here: expected .toml files, or folders that hold model.onnx and \
                     test_data_set_0";
        return Err(Error::path(root, cause));
    }
    Ok(found)
}

/// The folder's path below `root`, or its own name if it is `root`.
fn folder_id(path: &Path, root: &Path) -> Result<String, Error> {
    let below = path.strip_prefix(root).unwrap_or(path);
    let parts: Vec<_> = below.iter().map(|part| part.to_string_lossy()).collect();
    if !parts.is_empty() {
        return Ok(parts.join("/"));
    }
    let whole = path.canonicalize().map_err(|error| Error::path(path, error))?;
    let name = path.file_name().or(whole.file_name());
    Ok(name.map_or("case".into(), |name| name.to_string_lossy().into_owned()))
}
