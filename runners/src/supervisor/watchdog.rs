//! The process that cleans up after a runner, even if opgauge itself is killed.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// Names a runner's scratch folder, and so marks every process that descends from it.
pub(crate) const SCRATCH_VARIABLE: &str = "OPGAUGE_SCRATCH";

/// Waits for the end of its input, which comes however opgauge ends. Then kills the runner's
/// group and, on Linux, any descendants that left it, and removes the scratch folder.
pub(crate) const WATCHDOG_SCRIPT: &str = r#"
trap '' HUP INT TERM
read -r group && { read -r _; kill -s KILL -- "-$group"; }
for attempt in 1 2 3 4 5; do
    strays=$(grep -lsxzF -e "$1=$2" /proc/[0-9]*/environ)
    [ -n "$strays" ] || break
    for stray in $strays; do stray=${stray#/proc/}; kill -s KILL "${stray%/environ}"; done
done
rm -rf -- "$2" || { sleep 1; chmod -R u+rwx "$2"; rm -rf -- "$2"; }
"#;

#[derive(Debug)]
pub(super) struct Watchdog {
    shell: Child,
    scratch: PathBuf,
}

impl Watchdog {
    /// Makes a scratch folder that only this user can read, and guards it.
    pub(super) fn start() -> io::Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("opgauge-").permissions(private).tempdir()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", WATCHDOG_SCRIPT, "opgauge-watchdog", SCRATCH_VARIABLE])
            .arg(folder.path())
            .env_clear()
            .env("PATH", system_path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { shell, scratch: folder.keep() })
    }

    pub(super) fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub(super) fn guard(&mut self, group: u32) -> io::Result<()> {
        let input = self.shell.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(format!("{group}\n").as_bytes())
    }

    /// Returns once the cleaning is done.
    pub(super) fn finish(&mut self) {
        // Waiting closes the input first.
        let _ = self.shell.wait();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.finish();
    }
}

/// The usual places first, as the user's PATH may be empty; then theirs, for systems like NixOS.
fn system_path() -> std::ffi::OsString {
    let mut path = std::ffi::OsString::from("/usr/bin:/bin:");
    path.push(std::env::var_os("PATH").unwrap_or_default());
    path
}
