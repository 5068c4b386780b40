//! The Python environment that pip installed opgauge in, whose own toolchains come first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use crate::spec::is_version;

#[derive(Debug)]
pub(crate) struct HostEnvironment {
    pub(crate) python: PathBuf,
    /// By normalised name.
    versions: BTreeMap<String, String>,
}

impl HostEnvironment {
    /// None unless this program came from a wheel.
    pub(crate) fn get() -> Option<&'static Self> {
        static FOUND: LazyLock<Option<HostEnvironment>> = LazyLock::new(|| {
            // pipx and uv put a link to it on the PATH.
            let program = env::current_exe().and_then(fs::canonicalize).ok()?;
            HostEnvironment::under(program.parent()?.parent()?)
        });
        FOUND.as_ref()
    }

    /// The version of a package, which is named as in a requirement such as `numpy<2`.
    pub(super) fn version_of(&self, requirement: &str) -> Option<&str> {
        let name = requirement.split(['=', '<', '>', '!', '~', '[']).next()?;
        self.versions.get(&normalised(name)).map(String::as_str).filter(|it| is_version(it))
    }

    fn under(prefix: &Path) -> Option<Self> {
        names_in(&prefix.join("lib")).filter(|it| it.starts_with("python")).find_map(|python| {
            let library = prefix.join("lib").join(&python);
            let folders = ["site-packages", "dist-packages"].map(|it| library.join(it));
            let versions: BTreeMap<_, _> =
                folders.iter().flat_map(|it| names_in(it)).filter_map(package).collect();
            versions.get("opgauge")?;
            // After `pip install --user`, the Python is not beside the program.
            let beside = [&python, "python"].map(|name| prefix.join("bin").join(name));
            let beside = beside.into_iter().find(|path| path.is_file());
            Some(Self { python: beside.or_else(|| which::which(python).ok())?, versions })
        })
    }
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// The name and version that a folder such as `MNN-3.0.0.dist-info` stands for.
fn package(folder: String) -> Option<(String, String)> {
    let (name, version) = folder.strip_suffix(".dist-info")?.rsplit_once('-')?;
    Some((normalised(name), version.to_owned()))
}

fn normalised(name: &str) -> String {
    name.to_lowercase().replace(['-', '.'], "_")
}
