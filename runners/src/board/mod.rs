//! A machine that ssh reaches. It needs only Python: each program is sent to it when it is used.

mod link;

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

pub(crate) use link::{Ending, Link};

use crate::install::PULSE;

const INSTALLER: &str = include_str!("../../python/board/install.py");
/// Both programs start with this.
const PRELUDE: &str = include_str!("../../python/board/prelude.py");
/// Runs the program at the start of standard input, and leaves the rest to it.
const BOOTSTRAP: &str = "import sys; exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))";

#[derive(Debug, Clone)]
pub(crate) struct Board {
    pub(crate) host: String,
    python: String,
}

impl Board {
    pub(crate) fn new(host: &str, python: Option<&str>) -> Self {
        Self { host: host.to_owned(), python: python.unwrap_or("python3").to_owned() }
    }

    /// Starts a Python on the board that waits for a [`program`].
    pub(crate) fn command(&self) -> Command {
        // The board's shell is to expand a leading tilde, and nothing else.
        let (home, python) =
            self.python.strip_prefix("~/").map_or(("", &*self.python), |it| ("~/", it));
        let line = shlex::try_join([python, "-c", BOOTSTRAP]).unwrap_or_default();
        let mut ssh = Command::new("ssh");
        // Nobody can answer a prompt. A shared connection is used if there is one, but one that a
        // runner made would die with it and take the others along.
        for option in ["BatchMode=yes", "ControlMaster=no", "ConnectTimeout=30"] {
            ssh.args(["-o", option]);
        }
        ssh.args(["-T", &self.host, &format!("exec {home}{line}")]);
        ssh
    }

    /// Has `install.py` carry out a task, and gives its answer. Its messages go to standard error.
    pub(crate) fn manage(
        &self,
        task: &serde_json::Value,
        stop: &AtomicBool,
    ) -> Result<Vec<String>, String> {
        let run = || {
            let mut ssh = self.command();
            ssh.stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut child = ssh.spawn()?;
            let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
            // If ssh has gone, its status says so.
            let _ = writeln!(input, "{}{task}", program(INSTALLER));
            let waiting = thread::spawn(|| child.wait_with_output());
            while !waiting.is_finished() && !stop.load(Ordering::SeqCst) {
                thread::sleep(PULSE);
            }
            // At the end of its input, the program undoes what it has not finished.
            drop(input);
            waiting.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
        };
        let output = run().map_err(|error| format!("cannot start ssh: {error}"))?;
        // A login script may print before the answer.
        let printed = String::from_utf8_lossy(&output.stdout);
        let answer = printed.rsplit_once('\0').and_then(|(_, it)| serde_json::from_str(it).ok());
        answer.unwrap_or_else(|| Err(format!("ssh could not run Python on {}", self.host)))
    }
}

/// A program as [`BOOTSTRAP`] reads it.
fn program(source: &str) -> String {
    let source = PRELUDE.to_owned() + &source.replace("from prelude import", "# import");
    format!("{}\n{source}", source.len())
}
