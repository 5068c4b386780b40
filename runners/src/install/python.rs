//! Finding a Python of a given minor version, wherever the user keeps it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use super::HostEnvironment;

/// The first of `wanted` (such as `3.11`) that is on PATH, is opgauge's own, or is known to pyenv,
/// uv or conda.
pub(super) fn find(wanted: &[String]) -> Option<PathBuf> {
    wanted.iter().find_map(|version| {
        let names = [format!("python{version}"), "python3".to_owned()];
        let on_path = names.into_iter().filter_map(|name| which::which(name).ok());
        on_path
            .chain(HostEnvironment::get().map(|host| host.python.clone()))
            .chain(from_pyenv(version))
            .chain(std::iter::once_with(|| from_uv(version)).flatten())
            .chain(from_conda(version))
            .find_map(|candidate| verify(&candidate, version))
    })
}

/// Asks the candidate itself, since pyenv's shims exist for versions that they will not run.
fn verify(candidate: &Path, version: &str) -> Option<PathBuf> {
    let script = "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)";
    let answer = output(Command::new(candidate).args(["-I", "-c", script]))?;
    let (found, path) = answer.split_once(' ')?;
    (found == version).then(|| path.into())
}

fn from_pyenv(version: &str) -> Vec<PathBuf> {
    let root = env::var_os("PYENV_ROOT").map(PathBuf::from);
    let root = root.or_else(|| Some(dirs::home_dir()?.join(".pyenv")));
    let folders = root.and_then(|root| fs::read_dir(root.join("versions")).ok());
    with_python(folders.into_iter().flatten().flatten().map(|folder| folder.path()), version)
}

fn from_uv(version: &str) -> Option<PathBuf> {
    let arguments = ["python", "find", "--no-project", "--no-python-downloads", version];
    output(Command::new("uv").args(arguments)).map(PathBuf::from)
}

fn from_conda(version: &str) -> Vec<PathBuf> {
    let list = dirs::home_dir().map(|home| home.join(".conda/environments.txt"));
    let list = list.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    let active = env::var_os("CONDA_PREFIX").map(PathBuf::from);
    with_python(active.into_iter().chain(list.lines().map(PathBuf::from)), version)
}

fn with_python(prefixes: impl Iterator<Item = PathBuf>, version: &str) -> Vec<PathBuf> {
    let program = format!("bin/python{version}");
    prefixes.map(|prefix| prefix.join(&program)).filter(|path| path.is_file()).collect()
}

/// What a program prints, if it succeeds.
pub(super) fn output(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok().filter(|it| it.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
