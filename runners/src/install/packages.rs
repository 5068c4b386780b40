//! Making a virtual environment and filling it, with uv or with pip.

use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;

use super::InstallError;
use super::emulator::Emulator;
use super::slot::{Lock, PULSE, at};

/// How long an interrupted installer has to remove its own temporary files.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Installer {
    Uv,
    Pip,
}

impl Installer {
    /// Those to try, in order. uv is faster, but knows nothing of mirrors set up for pip.
    pub(super) fn available() -> &'static [Self] {
        if which::which("uv").is_ok() { &[Self::Uv, Self::Pip] } else { &[Self::Pip] }
    }
}

/// One virtual environment of a release.
#[derive(Serialize)]
pub(super) struct Environment {
    /// Within the release's folder.
    pub(super) folder: &'static str,
    /// The versions of Python that will do, in order of preference.
    pub(super) python: &'static [String],
    /// The arguments of each `pip install`.
    pub(super) steps: Vec<Vec<String>>,
}

pub(super) struct Builder<'a> {
    pub(super) installer: Installer,
    pub(super) base_python: &'a Path,
    pub(super) lock: &'a Lock<'a>,
}

impl Builder<'_> {
    /// The installer's own messages go to standard error. The error says which step failed.
    pub(super) fn build(&self, folder: &Path, steps: &[Vec<String>]) -> Result<(), InstallError> {
        self.fill(folder, steps, &[])
    }

    /// The same for the emulated Python. An environment of this machine does the installing.
    pub(super) fn build_for(
        &self,
        emulator: &Emulator,
        folder: &Path,
        steps: &[Vec<String>],
    ) -> Result<(), InstallError> {
        let site = emulator.site_packages(folder).display().to_string();
        let mut flags = vec![
            format!("--target={site}"),
            format!("--python-version={}", emulator.python),
            "--only-binary=:all:".to_owned(),
        ];
        let glibc = emulator.glibc;
        match self.installer {
            // uv knows no later tag, and takes all earlier ones without being told.
            Installer::Uv => {
                flags.push(format!("--python-platform=aarch64-manylinux_2_{}", glibc.min(40)));
            }
            Installer::Pip => {
                let tags = (17..=glibc).rev().map(|minor| format!("_2_{minor}"));
                let tags = tags.chain(["2014".to_owned()]);
                flags.extend(tags.map(|tag| format!("--platform=manylinux{tag}_aarch64")));
            }
        }
        let installer = folder.join("installer");
        self.fill(&installer, steps, &flags)?;
        fs::remove_dir_all(&installer).map_err(at(&installer))?;
        emulator.adopt(folder)
    }

    fn fill(
        &self,
        folder: &Path,
        steps: &[Vec<String>],
        flags: &[String],
    ) -> Result<(), InstallError> {
        run(self.create().arg(folder), "making a virtual environment", self.lock)?;
        steps.iter().try_for_each(|arguments| {
            let step = format!("installing {}", arguments.join(" "));
            run(self.install(folder).args(flags).args(arguments), &step, self.lock)
        })
    }

    fn create(&self) -> Command {
        let mut command;
        match self.installer {
            Installer::Uv => {
                command = Command::new("uv");
                command.args(["venv", "--quiet", "--no-project", "--python"]).arg(self.base_python);
            }
            Installer::Pip => {
                command = Command::new(self.base_python);
                command.args(["-m", "venv"]);
            }
        }
        command
    }

    fn install(&self, folder: &Path) -> Command {
        let python = folder.join(super::PYTHON);
        let mut command;
        match self.installer {
            Installer::Uv => {
                command = Command::new("uv");
                command.args(["pip", "install", "--python"]).arg(python);
            }
            Installer::Pip => {
                command = Command::new(python);
                command.args(["-m", "pip", "install", "--no-input", "--disable-pip-version-check"]);
            }
        }
        command
    }
}

/// The program inherits `lock`, so that it stays held even if the program outlives opgauge.
pub(super) fn run(command: &mut Command, step: &str, lock: &Lock) -> Result<(), InstallError> {
    let status = lock.file.try_clone().and_then(|file| {
        // pip would take packages on the user's own path as already installed.
        let child = command.env_remove("PYTHONPATH").stdin(file).stdout(io::stderr()).spawn()?;
        wait_or_interrupt(child, lock.stop)
    });
    match status {
        _ if lock.stop.load(Ordering::SeqCst) => Err(InstallError::Interrupted),
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(InstallError::Failed(format!("{step} failed, as shown above"))),
        Err(error) => Err(InstallError::Failed(format!("{step} failed: {error}"))),
    }
}

fn wait_or_interrupt(mut child: Child, stop: &AtomicBool) -> io::Result<ExitStatus> {
    let mut interrupted: Option<Instant> = None;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        match interrupted {
            None if stop.load(Ordering::SeqCst) => {
                kill_process(Pid::from_child(&child), Signal::INT)?;
                interrupted = Some(Instant::now());
            }
            Some(since) if since.elapsed() > GRACE => child.kill()?,
            _ => {}
        }
        thread::sleep(PULSE);
    }
}
