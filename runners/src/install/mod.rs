//! Isolated Python environments, one for each version of a toolchain, under `$OPGAUGE_HOME`.

mod emulator;
mod host;
mod packages;
mod python;
mod slot;
mod version;
pub(crate) mod vulkan;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io};

use emulator::Emulator;
pub(crate) use emulator::{CORES, Core};
pub(crate) use host::HostEnvironment;
use packages::{Builder, Environment, Installer};
use serde_json::json;
pub(crate) use slot::PULSE;
use slot::{Lock, Slot};

use crate::catalogue::{self, Entry};
use crate::location::Location;
use crate::manifest::{Addition, Recipe};
use crate::spec::is_version;
use crate::{Error, Manifest, Spec};

const PYTHON: &str = "bin/python";
const EMULATED: &str = "aarch64";

/// One build of a toolchain, in one place, whose releases opgauge can install.
#[derive(Debug, Clone)]
pub struct Toolchain {
    entry: &'static Entry,
    package: &'static str,
    location: Location,
    addition: Option<&'static Addition>,
    pub(crate) needs_vulkan: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("{name} has no release `{version}` that opgauge can install")]
    NoSuchVersion { name: &'static str, version: String },
    #[error(
        "{name} needs Python {}, and there is none on PATH or in pyenv, uv or conda. Get it with \
         `uv python install {first}`, `pyenv install {first}` or \
         `conda create -n python{first} python={first}`",
        wanted.join(" or "),
        first = wanted.first().map_or("3", String::as_str),
    )]
    NoPython { name: &'static str, wanted: Vec<String> },
    #[error(
        "`core` needs qemu-aarch64, and there is none on PATH. Install the package qemu-user, as \
         with `sudo apt-get install qemu-user`"
    )]
    NoQemu,
    #[error("`core` takes its aarch64 Python from apt, so it needs Debian or a relative of it")]
    NoApt,
    #[error(
        "apt could not fetch the arm64 Python. If your distribution keeps arm64 packages on another \
         server, as Ubuntu does, set {variable} to a source list that names it"
    )]
    NoArmPackages { variable: &'static str },
    #[error(
        "there is no Vulkan driver here. Install your GPU's, or put micromamba, mamba or conda on \
         PATH, and opgauge will install Mesa's software driver"
    )]
    NoDriver,
    #[error("cannot install it: {0}")]
    Failed(String),
    #[error("the installation was interrupted, and nothing of it was kept")]
    Interrupted,
    #[error("{0}")]
    OnBoard(String),
    #[error("cannot list the releases of {package}: `pip index versions {package}` failed")]
    NoReleases { package: &'static str },
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl Toolchain {
    /// The plain build, on this machine.
    pub fn named(name: &str) -> Result<Self, Error> {
        Self::for_spec(&Spec { name: name.to_owned(), version: None, options: Vec::new() })
    }

    /// The build and the place that the spec's options call for.
    pub fn for_spec(spec: &Spec) -> Result<Self, Error> {
        let error = |problem: String| spec.error(problem);
        let entry = catalogue::find(&spec.name).map_err(error)?;
        let none = || spec.error("it has no releases for opgauge to install");
        Self::of(entry).ok_or_else(none)?;
        let options = entry.manifest.settle_options(&spec.options).map_err(error)?;
        let location = Location::of(&options).map_err(error)?;
        Self::configured(entry, &options, location).ok_or_else(none)
    }

    pub fn of(entry: &'static Entry) -> Option<Self> {
        Self::configured(entry, &BTreeMap::new(), Location::Here)
    }

    pub(crate) fn configured(
        entry: &'static Entry,
        options: &BTreeMap<String, String>,
        location: Location,
    ) -> Option<Self> {
        let package = entry.manifest.package.as_deref()?;
        let variants = || entry.manifest.variants(options);
        let addition = variants().find_map(|variant| variant.addition.as_ref());
        let needs_vulkan = variants().any(|variant| variant.vulkan);
        Some(Self { entry, package, location, addition, needs_vulkan })
    }

    /// The builds that are kept apart from the plain one on this machine, each with its name.
    pub fn other_builds(&self) -> Vec<(&'static str, Self)> {
        let additions = self.manifest().variants.iter().filter_map(|it| it.addition.as_ref());
        let added = additions.map(|it| Self { addition: Some(it), ..self.clone() });
        let emulated = Self { location: Location::Emulated(&CORES[0]), ..self.clone() };
        added.chain([emulated]).filter_map(|it| Some((it.build()?, it))).collect()
    }

    /// `$OPGAUGE_HOME`, by default in the user's cache folder.
    pub fn home() -> PathBuf {
        let home = env::var_os("OPGAUGE_HOME").filter(|home| !home.is_empty()).map_or_else(
            || dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("opgauge"),
            PathBuf::from,
        );
        std::path::absolute(&home).unwrap_or(home)
    }

    pub fn name(&self) -> &'static str {
        self.entry.name
    }

    /// Such as `ort@1.32.0`, `ort@1.32.0 for aarch64` or `ort@1.32.0 on pi@board`.
    pub fn title(&self, version: &str) -> String {
        let build = self.build().map(|build| format!(" for {build}")).unwrap_or_default();
        match &self.location {
            Location::Board(board) => format!("{}@{version}{build} on {}", self.name(), board.host),
            _ => format!("{}@{version}{build}", self.name()),
        }
    }

    pub fn manifest(&self) -> &'static Manifest {
        &self.entry.manifest
    }

    pub fn default_version(&self) -> &'static str {
        self.manifest().default_version.as_deref().unwrap_or_default()
    }

    /// What a spec without a version means: that in opgauge's own Python environment, or else the
    /// default, unless only others are installed here.
    pub(crate) fn preferred_version(&self) -> String {
        let default = self.version_beside_us().unwrap_or(self.default_version());
        let asks = !matches!(self.location, Location::Board(_)) && self.python(default).is_none();
        asks.then(|| self.installed().pop()).flatten().unwrap_or_else(|| default.to_owned())
    }

    /// The version in the Python environment that opgauge itself was installed in, if that has
    /// every package that the toolchain needs.
    pub fn version_beside_us(&self) -> Option<&'static str> {
        let host = HostEnvironment::get().filter(|_| matches!(self.location, Location::Here))?;
        let version = host.version_of(self.package)?;
        let added = self.addition.iter().flat_map(|it| &it.packages);
        let recipes = [self.recipe(version).ok()?].into_iter().chain(&self.manifest().converter);
        let mut needed = recipes.flat_map(Recipe::requirements).chain(added);
        needed.all(|requirement| host.version_of(requirement).is_some()).then_some(version)
    }

    /// The versions that opgauge has installed, oldest first.
    pub fn installed(&self) -> Vec<String> {
        let here = || {
            let folders = fs::read_dir(self.folder()).into_iter().flatten().flatten();
            let names = folders.filter_map(|folder| folder.file_name().into_string().ok());
            Ok(names.filter(|version| self.slot(version).is_filled()).collect())
        };
        let listed = self.on_board("list", "", &[], &AtomicBool::default());
        let mut versions = listed.unwrap_or_else(here).unwrap_or_default();
        version::sort(&mut versions);
        versions
    }

    /// The Python of a version that is installed on this machine.
    pub fn python(&self, version: &str) -> Option<PathBuf> {
        if self.version_beside_us() == Some(version) {
            return Some(HostEnvironment::get()?.python.clone());
        }
        let slot = self.slot(version);
        slot.is_filled().then(|| slot.folder().join(self.python_within()))
    }

    /// Installs a version unless it is there, or removes what it began once `stop` is set. `tell`
    /// hears what the user should know, before it happens; the installer's own output goes to
    /// standard error.
    pub fn install(
        &self,
        version: &str,
        stop: &AtomicBool,
        mut tell: impl FnMut(&str),
    ) -> Result<(), InstallError> {
        // A signal from the terminal also reaches the installer, which then seems to have failed.
        self.install_unless_there(version, stop, &mut tell).map_err(|error| match error {
            InstallError::Io { .. } => error,
            _ if stop.load(Ordering::SeqCst) => InstallError::Interrupted,
            _ => error,
        })
    }

    fn install_unless_there(
        &self,
        version: &str,
        stop: &AtomicBool,
        tell: &mut dyn FnMut(&str),
    ) -> Result<(), InstallError> {
        let environments = self.environments(version)?;
        let is_beside_us = self.version_beside_us() == Some(version);
        if !is_beside_us && !self.installed().iter().any(|installed| installed == version) {
            self.notices().for_each(|notice| tell(&notice));
        }
        if let Some(result) = self.on_board("install", version, &environments, stop) {
            return result.map(drop);
        }
        let slot = self.slot(version);
        if !is_beside_us {
            slot.fill(stop, tell, |lock, tell| self.fill(&slot, &environments, lock, tell))?;
        }
        match self.python(version).filter(|_| self.needs_vulkan) {
            Some(python) => vulkan::install(&python, stop, tell),
            None => Ok(()),
        }
    }

    /// Removes a version, or what an interrupted install left of it. False if there was nothing.
    pub fn remove(&self, version: &str, mut tell: impl FnMut(&str)) -> Result<bool, InstallError> {
        if !is_version(version) {
            return Ok(false);
        }
        match self.on_board("remove", version, &[], &AtomicBool::default()) {
            Some(removed) => Ok(!removed?.is_empty()),
            None => self.slot(version).empty(&mut tell),
        }
    }

    /// The released versions, oldest first, from the package index that pip is set up to use.
    pub fn releases(&self) -> Result<Vec<String>, InstallError> {
        let base_python = self.base_python(&self.recipe(self.default_version())?.python)?;
        let mut with_pip = Command::new(&base_python);
        with_pip.args(["-m", "pip"]);
        let mut with_uv = Command::new("uv");
        with_uv.args(["tool", "run", "--python"]).arg(&base_python).arg("pip");
        let listing = [with_pip, with_uv].iter_mut().find_map(|pip| {
            python::output(pip.args(["index", "versions", "--no-input", self.package]))
        });
        let releases = listing.as_deref().and_then(parse_releases);
        releases.ok_or(InstallError::NoReleases { package: self.package })
    }

    /// The name of this build's folder, such as `ort` or `ort+webgpu`.
    pub(crate) fn folder_name(&self) -> String {
        self.build().map_or_else(|| self.name().to_owned(), |it| format!("{}+{it}", self.name()))
    }

    pub(crate) fn build(&self) -> Option<&'static str> {
        match self.location {
            Location::Emulated(_) => Some(EMULATED),
            _ => self.addition.map(|addition| addition.name.as_str()),
        }
    }

    fn folder(&self) -> PathBuf {
        Self::home().join("toolchains").join(self.folder_name())
    }

    fn slot(&self, version: &str) -> Slot {
        Slot::new(self.folder(), version).needing(&self.python_within())
    }

    fn python_within(&self) -> String {
        match self.location {
            Location::Emulated(core) => core.python(),
            _ => PYTHON.to_owned(),
        }
    }

    /// None if the toolchain is not on a board.
    fn on_board(
        &self,
        action: &str,
        version: &str,
        environments: &[Environment],
        stop: &AtomicBool,
    ) -> Option<Result<Vec<String>, InstallError>> {
        let Location::Board(board) = &self.location else { return None };
        let task = json!({
            "action": action,
            "toolchain": self.folder_name(),
            "version": version,
            "environments": environments,
        });
        Some(board.manage(&task, stop).map_err(InstallError::OnBoard))
    }

    /// The runtime's, and then the converter's if it has its own.
    fn environments(&self, version: &str) -> Result<Vec<Environment>, InstallError> {
        let environment = |folder, recipe: &'static Recipe, added: &[String]| Environment {
            folder,
            python: &recipe.python,
            steps: recipe.steps(version, added),
        };
        let added = self.addition.map_or(&[][..], |addition| &addition.packages);
        let converter =
            self.manifest().converter.iter().map(|it| environment("converter", it, &[]));
        Ok([environment("", self.recipe(version)?, added)].into_iter().chain(converter).collect())
    }

    fn fill(
        &self,
        slot: &Slot,
        environments: &[Environment],
        lock: &Lock,
        tell: &mut dyn FnMut(&str),
    ) -> Result<(), InstallError> {
        let is_emulated = matches!(self.location, Location::Emulated(_));
        let emulator = is_emulated.then(|| Emulator::get(lock.stop, tell)).transpose()?;
        let pythons = environments.iter().map(|it| self.base_python(it.python));
        let pythons = pythons.collect::<Result<Vec<_>, _>>()?;
        tell(&format!("Installing {} in {}", self.name(), slot.folder().display()));
        let build = |installer, environment: &Environment, base_python: &Path| {
            let builder = Builder { installer, base_python, lock };
            let Environment { folder, steps, .. } = environment;
            // A converter runs on this machine, as it would for a real phone.
            match emulator.as_ref().filter(|_| folder.is_empty()) {
                Some(emulator) => builder.build_for(emulator, slot.folder(), steps),
                None => builder.build(&slot.folder().join(folder), steps),
            }
        };
        let mut result = Ok(());
        for &installer in Installer::available() {
            if result.is_err() {
                tell("Trying again with pip");
                slot.discard()?;
            }
            let mut each = environments.iter().zip(&pythons);
            result = each.try_for_each(|(environment, base)| build(installer, environment, base));
            if result.is_ok() || lock.stop.load(Ordering::SeqCst) {
                break;
            }
        }
        result
    }

    fn recipe(&self, version: &str) -> Result<&'static Recipe, InstallError> {
        let covers = |recipe: &&Recipe| {
            recipe.below.as_ref().is_none_or(|limit| version::key(version) < version::key(limit))
        };
        let recipe = self.manifest().install.iter().find(covers).filter(|_| is_version(version));
        recipe.ok_or_else(|| InstallError::NoSuchVersion {
            name: self.name(),
            version: version.to_owned(),
        })
    }

    fn base_python(&self, wanted: &[String]) -> Result<PathBuf, InstallError> {
        python::find(wanted)
            .ok_or_else(|| InstallError::NoPython { name: self.name(), wanted: wanted.to_vec() })
    }

    fn notices(&self) -> impl Iterator<Item = String> {
        let (name, manifest) = (self.name(), self.manifest());
        let licence = manifest.proprietary.then(|| {
            let licence = manifest.licence.as_deref().unwrap_or("see its package");
            format!("{name} is proprietary, and its vendor's licence applies to you: {licence}")
        });
        let size = manifest.size.as_ref().map(|size| format!("{name} takes {size} of disk"));
        licence.into_iter().chain(size)
    }
}

fn parse_releases(listing: &str) -> Option<Vec<String>> {
    let line = listing.lines().find_map(|line| line.strip_prefix("Available versions:"))?;
    let versions = line.split(',').map(str::trim).filter(|version| is_version(version));
    let mut versions: Vec<String> = versions.map(str::to_owned).collect();
    version::sort(&mut versions);
    Some(versions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_read_from_pips_listing_oldest_first() {
        let listing = "MNN (3.10.0)\nAvailable versions: 3.10.0, 3.4.1, 3.4.0\n  LATEST: 3.10.0";
        assert_eq!(parse_releases(listing).unwrap(), ["3.4.0", "3.4.1", "3.10.0"]);
    }

    #[test]
    fn old_releases_get_their_own_recipe() {
        let ort = Toolchain::named("ort").unwrap();
        let pins_numpy =
            |version| ort.recipe(version).unwrap().packages.contains(&"numpy<2".into());
        assert!(pins_numpy("1.9.0") && pins_numpy("1.17.3") && !pins_numpy("1.19.0"));
    }
}
