//! The engine that follows a description of a toolchain made of programs.

mod description;
mod job;
mod launch;
mod template;
mod tensor_files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fs};

pub(crate) use description::Description;
use description::Site;
use launch::Launcher;
use tempfile::TempDir;
use template::Values;

use crate::patterns::one_line;
use crate::supervisor::SCRATCH_VARIABLE;
use crate::{Context, Engine, Fault, Info, Load, Model};

pub(crate) const NAME: &str = "described toolchain";
/// In the scratch folder: the text that was checked, so that later edits cannot change a run.
pub(crate) const DESCRIPTION_FILE: &str = "description.toml";
pub(crate) const FOLDER_VARIABLE: &str = "OPGAUGE_DESCRIPTION_FOLDER";

pub(crate) struct Programs(Rc<Setting>);

/// What all jobs share.
struct Setting {
    description: Description,
    values: Values,
    here: PathBuf,
    scratch: PathBuf,
}

impl Programs {
    pub(crate) fn new(options: &BTreeMap<String, String>) -> Result<Self, Fault> {
        let path = |variable| PathBuf::from(env::var_os(variable).unwrap_or_default());
        let scratch = path(SCRATCH_VARIABLE);
        let here = std::path::absolute(path(FOLDER_VARIABLE)).map_err(Fault::unavailable)?;
        let text =
            fs::read_to_string(scratch.join(DESCRIPTION_FILE)).map_err(Fault::unavailable)?;
        let description = Description::parse(&text).map_err(Fault::unavailable)?;
        let mut values = Values::default();
        values.set("here", here.display());
        options.iter().for_each(|(key, value)| values.set(key, value));
        Ok(Self(Rc::new(Setting { description, values, here, scratch })))
    }
}

impl Engine for Programs {
    fn start(&mut self, context: &mut Context) -> Result<Info, Fault> {
        let Setting { description, values, .. } = &*self.0;
        let (dir, remote_dir) = self.0.new_folders()?;
        let launcher = self.0.launcher(values, dir.path(), &remote_dir);
        self.0.require_programs(&launcher)?;
        launcher.start_shared_services();
        launcher.reset_remote(context)?;
        let before = context.log();
        let asked = launcher.run(&description.commands.version, context);
        let log = context.log();
        launcher.remove_remote(context).and(asked)?;

        let mut lines = log.strip_prefix(&before).unwrap_or(&log).lines();
        let version = match &description.report.version {
            Some(pattern) => lines.find_map(|line| pattern.extract(line)),
            None => lines.find(|line| !line.trim().is_empty()),
        };
        Ok(Info {
            version: version.map(one_line),
            device: description.device.as_ref().map(|device| device.text(values)),
            always_on_device: description.report.always_on_device,
            machine: launcher.remote_machine(context),
            ..Info::default()
        })
    }

    fn load(&mut self, load: Load, context: &mut Context) -> Result<Box<dyn Model>, Fault> {
        Ok(Box::new(job::Converted::new(self.0.clone(), load, context)?))
    }
}

impl Setting {
    /// A job's folder here, and the name of its twin on the device.
    fn new_folders(&self) -> Result<(TempDir, String), Fault> {
        let dir = tempfile::Builder::new().prefix("job").rand_bytes(10).tempdir_in(&self.scratch);
        let dir = dir.map_err(Fault::unavailable)?;
        let parent = self.description.remote.as_ref().and_then(|remote| remote.dir.as_ref());
        let parent = parent.map_or_else(|| "/tmp".to_owned(), |dir| dir.text(&self.values));
        let name = dir.path().file_name().unwrap_or_default().to_string_lossy();
        let remote_dir = format!("{}/opgauge-{name}", parent.trim_end_matches('/'));
        Ok((dir, remote_dir))
    }

    fn launcher<'a>(&'a self, values: &'a Values, dir: &'a Path, remote: &'a str) -> Launcher<'a> {
        Launcher {
            description: &self.description,
            values,
            here: &self.here,
            dir,
            remote_dir: remote,
        }
    }

    /// A missing program makes the backend unavailable before any case. One that a converter is
    /// yet to write, or that a PATH of the description's own will find, cannot be looked for.
    fn require_programs(&self, launcher: &Launcher) -> Result<(), Fault> {
        let description = &self.description;
        let known = |name: &str| {
            description::START_PLACEHOLDERS.contains(&name)
                || description.options.contains_key(name)
        };
        let steps = description.commands.job_steps().filter(|step| step.site == Site::Local);
        let programs = steps.filter_map(|step| step.arguments.first());
        let programs = programs.filter(|program| program.placeholders().all(known));
        let mut programs = programs.map(|program| program.text(&self.values));
        let missing = programs.find(|program| {
            let unknowable = program.starts_with("./") || description.env.contains_key("PATH");
            !unknowable && which::which(launcher.locate(program)).is_err()
        });
        missing
            .map_or(Ok(()), |it| Err(Fault::unavailable(format!("cannot find the program {it}"))))
    }
}
