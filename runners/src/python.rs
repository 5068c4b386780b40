//! Starting an adapter under the right Python: here, under emulation, or on a board.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use include_dir::Dir;

use crate::catalogue::PYTHON_LIBRARY;
use crate::install::{HostEnvironment, vulkan};
use crate::location::Location;
use crate::spec::expand_home;
use crate::supervisor::WATCHDOG_SCRIPT;
use crate::{Backend, Toolchain, Unavailable};

/// The folder, within the scratch folder, that holds the adapter and its library.
pub(crate) const CODE: &str = "code";

#[derive(Debug)]
pub(crate) struct PythonRunner {
    pub(crate) adapter: &'static Dir<'static>,
    pub(crate) toolchain: Option<Toolchain>,
    pub(crate) location: Location,
}

impl PythonRunner {
    pub(crate) fn write_code(&self, scratch: &Path) -> io::Result<()> {
        extract(self.adapter, &scratch.join(CODE))?;
        extract(&PYTHON_LIBRARY, &scratch.join(CODE).join("opgauge_runner"))
    }

    /// For a board, this is ssh, and [`Self::plan`] says what to start there.
    pub(crate) fn command(
        &self,
        backend: &Backend,
        scratch: &Path,
    ) -> Result<Command, Unavailable> {
        if let Location::Board(board) = &self.location {
            return Ok(board.command());
        }
        let python = self.interpreter(backend)?;
        let mut command = Command::new(&python);
        // Unbuffered, so that the last words before a crash reach the log.
        command.arg("-u").arg(scratch.join(CODE).join("adapter.py"));
        let Some(toolchain) = &self.toolchain else { return Ok(command) };
        // In our own environments, compiling every import at every start would only cost time.
        if python.starts_with(Toolchain::home()) {
            command.env_remove("PYTHONDONTWRITEBYTECODE");
        }
        command.envs(python.parent().and_then(path_led_by).map(|path| ("PATH", path)));
        if toolchain.needs_vulkan {
            command.envs(vulkan::environment(&python));
        }
        if let Location::Emulated(core) = self.location {
            core.describe_processors().map_err(|error| Unavailable::new(error.to_string()))?;
            // These would name this machine's libraries.
            command.env_remove("PYTHONPATH").env_remove("PYTHONHOME").env("OPGAUGE_WARM_UP", "1");
        }
        Ok(command)
    }

    /// What `relay.py` needs in order to start the runner.
    pub(crate) fn plan(&self, backend: &Backend) -> serde_json::Value {
        let version = backend.version().unwrap_or_default();
        serde_json::json!({
            "exe": backend.options().get("exe"),
            "toolchain": self.toolchain.as_ref().map(|it| format!("{}/{version}", it.folder_name())),
            "missing": self.missing(backend),
            "env": backend.manifest().env,
            "folder": env::current_dir().unwrap_or_default().to_string_lossy(),
            "watchdog": WATCHDOG_SCRIPT,
        })
    }

    fn interpreter(&self, backend: &Backend) -> Result<PathBuf, Unavailable> {
        match (backend.options().get("exe"), self.toolchain.as_ref().zip(backend.version())) {
            (Some(exe), _) => {
                // Never canonicalised: an environment's Python is a link out of it.
                let found = which::which(expand_home(exe)).ok();
                found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
                    Unavailable::new(format!("exe={exe} is not a program that can be run"))
                })
            }
            (None, Some((toolchain, version))) => {
                toolchain.python(version).ok_or_else(|| Unavailable::new(self.missing(backend)))
            }
            (None, None) => {
                let own = HostEnvironment::get().map(|host| host.python.clone());
                let on_path = || ["python3", "python"].iter().find_map(|it| which::which(it).ok());
                own.or_else(on_path).ok_or_else(|| {
                    Unavailable::new("there is no Python on PATH; name one with exe=PYTHON")
                })
            }
        }
    }

    fn missing(&self, backend: &Backend) -> String {
        let is_plain = |it: &Toolchain| it.build().is_none() && !it.needs_vulkan;
        let spec = match (&self.location, &self.toolchain, backend.version()) {
            (Location::Here, Some(toolchain), Some(version)) if is_plain(toolchain) => {
                format!("{}@{version}", backend.name())
            }
            _ => backend.spec(),
        };
        format!("{spec} is not installed; run `opgauge backends install {spec}`")
    }
}

fn extract(folder: &Dir, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    folder.files().try_for_each(|file| {
        fs::write(to.join(file.path().file_name().unwrap_or_default()), file.contents())
    })
}

fn path_led_by(folder: &Path) -> Option<std::ffi::OsString> {
    let rest = env::var_os("PATH").unwrap_or_default();
    env::join_paths(std::iter::once(folder.to_owned()).chain(env::split_paths(&rest))).ok()
}
