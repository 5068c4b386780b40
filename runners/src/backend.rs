//! A backend resolved from its spec, and the command that starts a runner for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::{env, fs, io};

use crate::board::Board;
use crate::catalogue::{self, Implementation};
use crate::command::{self, Description};
use crate::location::Location;
use crate::python::PythonRunner;
use crate::serve::SERVE_VARIABLE;
use crate::spec::is_toml;
use crate::{Error, Info, Machine, Manifest, Runner, Spec, Toolchain, Unavailable};

/// One configuration of one version of a toolchain. Resolving it starts and installs nothing.
#[derive(Debug, Clone)]
pub struct Backend(Arc<Resolved>);

#[derive(Debug)]
struct Resolved {
    id: String,
    name: String,
    spec: Spec,
    options: BTreeMap<String, String>,
    manifest: Manifest,
    launch: Launch,
    /// The verdict on the device, reached once for all runners.
    probed: OnceLock<Result<(), Unavailable>>,
}

#[derive(Debug)]
enum Launch {
    /// This executable again, asked for the engine of this name.
    Embedded(String),
    Python(PythonRunner),
    /// This executable again, following a description. `folder` is where its relative paths start.
    Described {
        text: String,
        folder: PathBuf,
    },
}

impl Backend {
    pub fn resolve(spec: &str) -> Result<Self, Error> {
        let mut spec: Spec = spec.parse()?;
        if let Some(path) = spec.description_path() {
            return Self::described(spec, &path);
        }
        let entry = catalogue::find(&spec.name).map_err(|problem| spec.error(problem))?;
        entry.name.clone_into(&mut spec.name);
        let error = |problem: String| spec.error(problem);
        let options = entry.manifest.settle_options(&spec.options).map_err(error)?;
        let location = Location::of(&options).map_err(error)?;
        let toolchain = Toolchain::configured(entry, &options, location.clone());
        match (&toolchain, &spec.version) {
            (None, Some(_)) => {
                return Err(spec.error(format!("{} has no versions to choose from", entry.name)));
            }
            (Some(toolchain), None) if spec.option("exe").is_none() => {
                spec.version = Some(toolchain.preferred_version());
            }
            _ => {}
        }
        let launch = match entry.implementation {
            Implementation::Embedded => Launch::Embedded(entry.name.to_owned()),
            Implementation::Python(adapter) => {
                Launch::Python(PythonRunner { adapter, toolchain, location })
            }
            Implementation::Description(text) => {
                Launch::Described { text: text.to_owned(), folder: PathBuf::from(".") }
            }
        };
        Self::new(entry.name, spec, entry.manifest.clone(), launch)
    }

    /// The engine that this executable offers to [`serve_if_asked`](crate::serve_if_asked).
    pub fn embedded(name: &str) -> Self {
        Self(Arc::new(Resolved {
            id: name.to_owned(),
            name: name.to_owned(),
            spec: Spec { name: name.to_owned(), version: None, options: Vec::new() },
            options: BTreeMap::new(),
            manifest: Manifest::default(),
            launch: Launch::Embedded(name.to_owned()),
            probed: OnceLock::new(),
        }))
    }

    fn described(spec: Spec, path: &Path) -> Result<Self, Error> {
        let error = |problem: String| Error::Description { path: path.to_owned(), problem };
        let text = opgauge_onnx::file::read_text(path).map_err(|e| spec.error(e.to_string()))?;
        let description = Description::parse(&text).map_err(error)?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = description.name.as_deref().unwrap_or(&stem);
        let absolute = std::path::absolute(path).map_err(|e| error(e.to_string()))?;
        let folder = absolute.parent().unwrap_or(&absolute).to_owned();
        let mut manifest = description.manifest();
        if let Some(profile) = manifest.profile.as_mut().filter(|name| is_toml(name)) {
            *profile = folder.join(&*profile).to_string_lossy().into_owned();
        }
        Self::new(name, spec, manifest, Launch::Described { text, folder })
    }

    fn new(name: &str, spec: Spec, manifest: Manifest, launch: Launch) -> Result<Self, Error> {
        let options = manifest.settle_options(&spec.options).map_err(|why| spec.error(why))?;
        let id = Spec { name: name.to_owned(), ..spec.clone() }.to_string();
        let (name, probed) = (name.to_owned(), OnceLock::new());
        Ok(Self(Arc::new(Resolved { id, name, spec, options, manifest, launch, probed })))
    }

    /// The name, the version if there is a choice of them, and the options that the user gave.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The text that resolves to this backend again.
    pub fn spec(&self) -> String {
        self.0.spec.to_string()
    }

    /// The version asked for. [`Runner::info`] has the one that the toolchain reports.
    pub fn version(&self) -> Option<&str> {
        self.0.spec.version.as_deref()
    }

    /// Every option in force, defaults included.
    pub fn options(&self) -> &BTreeMap<String, String> {
        &self.0.options
    }

    /// The profile to judge by when the user names none.
    pub fn profile(&self) -> &str {
        self.0.manifest.profile_for(&self.0.options)
    }

    /// The same backend with its graph optimiser off, if it has a switch that is not off already.
    pub fn unoptimised(&self) -> Option<Self> {
        let mut rules = self.0.manifest.options.iter();
        let (key, off) = rules.find_map(|(key, rule)| Some((key, rule.unoptimised.as_ref()?)))?;
        let mut spec = self.0.spec.clone();
        spec.options.retain(|(given, _)| given != key);
        spec.options.push((key.clone(), off.clone()));
        Self::resolve(&spec.to_string()).ok().filter(|_| self.0.options.get(key) != Some(off))
    }

    /// Whether the answers come from a simulator, an emulator or a software driver, given what a
    /// runner has said, if one has started.
    pub fn simulated(&self, info: Option<&Info>) -> bool {
        let machine = info.and_then(|info| info.machine.as_ref());
        let foreign = machine.is_some_and(Machine::is_foreign) && !self.is_remote();
        let said = info.and_then(|info| info.simulated);
        self.is_emulated() || foreign || said.unwrap_or(self.0.manifest.simulated)
    }

    /// The machine that a runner described, unless that is this one.
    pub fn machine<'a>(&self, info: &'a Info) -> Option<&'a Machine> {
        let elsewhere = self.is_emulated() || self.is_remote();
        info.machine.as_ref().filter(|machine| elsewhere || machine.is_foreign())
    }

    pub(crate) fn is_emulated(&self) -> bool {
        matches!(self.python().map(|it| &it.location), Some(Location::Emulated(_)))
    }

    /// A description gives a machine only if it has a remote one.
    fn is_remote(&self) -> bool {
        self.board().is_some() || matches!(self.0.launch, Launch::Described { .. })
    }

    pub(crate) fn board(&self) -> Option<&Board> {
        match &self.python()?.location {
            Location::Board(board) => Some(board),
            _ => None,
        }
    }

    pub(crate) fn python(&self) -> Option<&PythonRunner> {
        match &self.0.launch {
            Launch::Python(python) => Some(python),
            _ => None,
        }
    }

    pub fn wants_calibration(&self) -> bool {
        self.0.manifest.calibration
    }

    /// Whether it can run only a model that declares every size.
    pub fn needs_fixed_shapes(&self) -> bool {
        self.0.manifest.fixed_shapes
    }

    /// Python that runs a model with the vendor's package alone, if the backend has any.
    pub fn driver(&self) -> Option<&'static str> {
        let adapter = self.python()?.adapter;
        adapter.get_file(adapter.path().join("driver.py"))?.contents_utf8()
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// Starts a runner. The first call also makes sure that the requested device is the one in
    /// use, if this toolchain is known to swap it.
    pub fn start(&self) -> Result<Runner, Unavailable> {
        let mut runner = Runner::start(self.clone())?;
        if !self.0.manifest.patterns.unavailable.is_empty() {
            self.0.probed.get_or_init(|| runner.probe().map(drop)).clone()?;
        }
        Ok(runner)
    }

    /// The runner's command, once any files that it needs are in `scratch`.
    pub(crate) fn command(&self, scratch: &Path) -> Result<Command, Unavailable> {
        let unwritable = |error: io::Error| {
            Unavailable::new(format!("cannot write to {}: {error}", scratch.display()))
        };
        let mut command = match &self.0.launch {
            Launch::Embedded(name) => this_executable(name)?,
            Launch::Described { text, folder } => {
                fs::write(scratch.join(command::DESCRIPTION_FILE), text).map_err(unwritable)?;
                let mut command = this_executable(command::NAME)?;
                command.env(command::FOLDER_VARIABLE, folder);
                command
            }
            Launch::Python(python) => {
                python.write_code(scratch).map_err(unwritable)?;
                python.command(self, scratch)?
            }
        };
        command.envs(&self.0.manifest.env);
        Ok(command)
    }
}

fn this_executable(engine: &str) -> Result<Command, Unavailable> {
    if env::var_os(SERVE_VARIABLE).is_some() {
        // Going on would start this program without end.
        return Err(Unavailable::new(
            "this program was started as a runner, but `main` did not serve its engine first",
        ));
    }
    // On Linux the running file can still be reached after a rebuild has replaced it.
    let path = env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(path.unwrap_or_else(|| "/proc/self/exe".into()));
    command.env(SERVE_VARIABLE, engine);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(spec: &str) -> String {
        Backend::resolve(spec).unwrap_err().to_string()
    }

    #[test]
    fn the_id_holds_the_options_given_and_the_record_holds_all() {
        let backend = Backend::resolve("ORT@1.22.0:opt=none").unwrap();
        assert_eq!(backend.id(), "ort@1.22.0:opt=none");
        assert_eq!(backend.options()["threads"], "1");
        assert_eq!(backend.profile(), "standard");
    }

    #[test]
    fn a_backend_that_declares_narrow_arithmetic_gets_the_profile_for_it() {
        for (spec, profile) in [
            ("qnn:soc=60", "half"),
            ("mnn:device=opencl", "half"),
            ("mnn:device=opencl,precision=high", "standard"),
            ("mnn:device=vulkan,compress=int8", "quantized"),
            ("mnn", "standard"),
            ("mnn:core=a76,precision=low", "half-sums"),
            ("openvino:device=NPU.1", "half"),
            ("openvino:device=gpu", "standard"),
            ("openvino:precision=bf16", "bfloat"),
        ] {
            assert_eq!(Backend::resolve(spec).unwrap().profile(), profile, "{spec}");
        }
    }

    #[test]
    fn mistakes_are_named_with_a_suggestion() {
        assert!(complaint("trakt").contains("did you mean `tract`?"));
        assert!(complaint("ort:thread=2").contains("did you mean `threads`?"));
        assert!(complaint("ort:opt=basik").contains("did you mean `basic`?"));
        assert!(complaint("ort:threads=2x").contains("must match"));
        assert!(complaint("python").contains("`module` is required"));
        assert!(complaint("tract@1.0").contains("no versions"));
        assert!(complaint("ort:core=a67").contains("`core` cannot be `a67`"));
        assert!(complaint("qnn:core=a76").contains("no option `core`"));
        assert!(complaint("ort:core=a76,host=board").contains("cannot go with"));
        assert!(complaint("ncnn:core=a76,device=gpu").contains("no device `gpu`"));
        assert!(complaint("ort:host=-v").contains("must match"));
        assert!(complaint("absent.toml").contains("absent.toml"));
    }

    #[test]
    fn a_missing_toolchain_is_unavailable_with_the_install_command() {
        let message = Backend::resolve("ort@0.0.1").unwrap().start().unwrap_err().message;
        assert!(message.contains("opgauge backends install ort@0.0.1`"), "{message}");
        let message = Backend::resolve("ort@0.0.1:core=a53").unwrap().start().unwrap_err().message;
        assert!(message.contains("opgauge backends install ort@0.0.1:core=a53"), "{message}");
    }
}
