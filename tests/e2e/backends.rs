//! `opgauge backends`, with a shell script in place of Python and pip.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::sandbox::Sandbox;

/// Its pip knows no version 9, and given a file `gate` it waits until that is gone.
const PYTHON: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin
case "$2 $3" in
    -c*) echo "3.11 $0" ;;
    venv*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
    "pip index") echo "Available versions: 1.22.0, 1.9.0" ;;
    "pip install")
        echo "$*" >> pip.log
        echo "pip is working"
        while [ -e gate ]; do sleep 0.05 < /dev/null; done
        case "$*" in *==9*) exit 1 ;; esac ;;
esac
"#;

struct Machine(Sandbox);

impl Machine {
    fn with_python() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("python.sh", PYTHON);
        fs::set_permissions(sandbox.path("python.sh"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(sandbox.path("bin")).unwrap();
        // Copied by another process: a file that this one wrote may be busy when it is run.
        let mut copy = Command::new("cp");
        copy.arg(sandbox.path("python.sh")).arg(sandbox.path("bin/python3.11"));
        assert!(copy.status().unwrap().success());
        Self(sandbox)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.0.command(&format!("backends {arguments}"));
        command.env("PATH", self.0.path("bin")).env("HOME", self.0.path("user"));
        command.env_remove("PYENV_ROOT").env_remove("CONDA_PREFIX");
        command
    }

    /// Standard error, then standard output.
    #[track_caller]
    fn expect(&self, status: i32, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{text}");
        text
    }

    fn spawn_until(&self, arguments: &str, words: &str) -> std::process::Child {
        let mut command = self.command(arguments);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(words)));
        child
    }
}

#[test]
fn a_toolchain_is_installed_once_listed_and_removed() {
    let machine = Machine::with_python();
    assert!(machine.expect(3, "check ort@1.22.0").contains("opgauge backends install ort@1.22.0"));
    machine.expect(0, "install ort@1.22.0");
    machine.expect(0, "install ort@1.22.0");
    assert_eq!(machine.0.read("pip.log").matches("onnxruntime==1.22.0").count(), 1);
    assert!(machine.expect(0, "list").contains("installed: 1.22.0"));
    assert_eq!(machine.expect(0, "releases ort"), "1.9.0\n1.22.0\n");
    machine.expect(0, "remove ort@1.22.0");
    assert!(machine.expect(2, "remove ort@1.22.0").contains("not installed"));
}

#[test]
fn a_failed_install_leaves_nothing() {
    let machine = Machine::with_python();
    assert!(machine.expect(3, "install ort@9").contains("onnxruntime==9"));
    assert!(!machine.0.path("home/toolchains/ort/9").exists());
}

#[test]
fn a_killed_install_is_unusable_and_the_next_waits_for_its_pip() {
    let machine = Machine::with_python();
    machine.0.write("gate", "");
    let mut first = machine.spawn_until("install ort@1.22.0", "pip is working");
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(machine.expect(3, "check ort@1.22.0").contains("is not installed"));

    let mut second = machine.spawn_until("install ort@1.22.0", "Waiting for another");
    fs::remove_file(machine.0.path("gate")).unwrap();
    assert!(second.wait().unwrap().success());
    assert!(machine.expect(0, "list").contains("installed: 1.22.0"));
}

#[test]
fn a_signal_ends_an_install_and_its_pip_and_leaves_nothing() {
    let machine = Machine::with_python();
    machine.0.write("gate", "");
    for (signal, status) in [("-TERM", 143), ("-INT", 130)] {
        let mut first = machine.spawn_until("install ort@1.22.0 ort@1.9.0", "pip is working");
        let mut second = machine.spawn_until("install ort@1.22.0", "Waiting for another");
        for (install, has_begun) in [(&mut second, true), (&mut first, false)] {
            let kill = format!("kill {signal} {}", install.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            assert_eq!(install.wait().unwrap().code(), Some(status));
            assert_eq!(machine.0.path("home/toolchains/ort/1.22.0").exists(), has_begun);
        }
        // A pip that still ran would hold this.
        let lock = fs::File::open(machine.0.path("home/toolchains/ort/.1.22.0.lock")).unwrap();
        lock.try_lock().unwrap();
    }
    assert!(!machine.0.read("pip.log").contains("1.9.0"));
}

#[test]
fn toolchains_in_the_environment_that_holds_opgauge_come_first() {
    let machine = Machine::with_python();
    machine.expect(0, "install ort@1.32.0");
    let program = machine.0.path("bin/opgauge");
    let built = env!("CARGO_BIN_EXE_opgauge");
    assert!(Command::new("cp").arg(built).arg(&program).status().unwrap().success());
    let has = |package: &str| {
        machine.0.write(&format!("lib/python3.11/site-packages/{package}.dist-info/RECORD"), "");
    };
    let says = |arguments: &str| {
        let mut command = Command::new(&program);
        command.arg("backends").args(arguments.split(' ')).current_dir(machine.0.path(""));
        let output = command.env("OPGAUGE_HOME", machine.0.path("home")).output().unwrap();
        String::from_utf8([output.stderr, output.stdout].concat()).unwrap()
    };
    ["onnxruntime-1.25.1", "MNN-3.0.0"].into_iter().for_each(has);
    assert!(!says("list").contains("in this environment"), "opgauge is not of that environment");

    has("opgauge-0.1.0");
    let listed = says("list");
    assert!(listed.contains("in this environment: 1.25.1; installed: 1.32.0"), "{listed}");
    assert!(!listed.contains("3.0.0"), "MNN's adapter needs NumPy too");
    has("numpy-2.0.0");
    assert!(says("list").contains("in this environment: 3.0.0"));
    assert!(says("check ort").contains("ort@1.25.1"));
    assert!(says("install ort").contains("ort@1.25.1 is already in this Python environment"));
    assert!(says("remove ort@1.25.1").contains("never changes"));
    assert!(!machine.0.read("pip.log").contains("1.25.1"));
}

#[test]
fn licence_and_size_come_first_and_a_missing_python_is_explained() {
    let text = Machine::with_python().expect(3, "install horizon-x5");
    let at = |words| text.find(words).unwrap_or_else(|| panic!("{words}: {text}"));
    assert!(at("proprietary") < at("GB") && at("GB") < at("uv python install 3.10"));
}

#[test]
fn the_reference_passes_its_check_and_a_shown_description_can_be_used() {
    let sandbox = Sandbox::new();
    assert!(sandbox.expect(0, "backends check reference").stdout.contains("ran right"));
    let shown = sandbox.expect(0, "backends show converter-lite").stdout;
    sandbox.write("mine.toml", shown.replace("\"converter_lite\"", "\"my_converter\""));
    assert!(sandbox.expect(3, "backends check mine.toml").stderr.contains("my_converter"));
    assert!(sandbox.expect(2, "backends check orrt").stderr.contains("did you mean `ort`"));
}
