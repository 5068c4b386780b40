//! A scratch folder in which to run the binary, and what came of doing so.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// The program under test. Another build, such as the release or one for aarch64, can take its place.
pub fn binary() -> PathBuf {
    std::env::var_os("OPGAUGE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_opgauge").into()).into()
}

/// A working folder whose path has a space and Chinese characters, as users' paths do.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("opgauge 测试 ").tempdir().unwrap())
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Writes a file, making its folder if need be.
    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_else(|e| panic!("{relative}: {e}"))
    }

    pub fn json(&self, relative: &str) -> Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }

    /// The binary with these space-separated arguments, and with no toolchain installed.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env("OPGAUGE_HOME", self.path("home"));
        command
    }

    /// Runs [`Self::command`], which must exit with `status`.
    #[track_caller]
    pub fn expect(&self, status: i32, arguments: &str) -> Printed {
        let Output { status: ended, stdout, stderr } = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(ended.code(), Some(status), "opgauge {arguments}\n{stdout}\n{stderr}");
        Printed { stdout, stderr }
    }
}

pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}
