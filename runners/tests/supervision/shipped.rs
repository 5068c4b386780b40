//! The descriptions that ship with opgauge, on stand-ins that follow the vendors' documents.
//! Those of Journey 6 and MindSpore Lite need Python, so their tests are with those that do.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use opgauge_onnx::DType;
use opgauge_runners::{Backend, FailureKind, Placement, Stage};

use crate::fixtures::*;

#[allow(unsafe_code)]
pub fn put_stand_ins_on_paths() {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/supervision/stand_ins");
    let rest = env::var_os("PATH").unwrap_or_default();
    let python = crate::python::interpreter().map(PathBuf::from);
    let beside_python = python.and_then(|python| Some(python.parent()?.to_owned()));
    let folders = [folder.clone()].into_iter().chain(beside_python);
    let path = env::join_paths(folders.chain(env::split_paths(&rest)));
    // SAFETY: no other thread has started.
    unsafe {
        env::set_var("PATH", path.unwrap());
        env::set_var("PYTHONPATH", folder);
        env::set_var("PYTHONDONTWRITEBYTECODE", "1");
    }
}

crate::trials![qnn_net_run_knows_a_dead_device, adb_keeps_its_server_and_an_old_board_can_fail];

fn adb_keeps_its_server_and_an_old_board_can_fail() {
    let folder = folder();
    let description = r#"
        remote = { shell = ['adb', 'shell'], dir = '{here}' }
        env.ADB_STAND_IN_SERVER = '{here}/server'
        [commands]
        push = ['adb', 'push', '{inputs}', '{remote_dir}/{outputs}']
        run = { remote = ['sh', '-c', 'printf bye; exit $0', '{case}'] }
        pull = ['adb', 'pull', '{remote_dir}/{outputs}', '.']"#;
    let path = folder.path().join("phone.toml");
    fs::write(&path, description).unwrap();
    let mut runner = start(path.to_str().unwrap());
    assert_eq!(output(&run(&mut runner, "0")), &input());
    assert_fails(&run(&mut runner, "3"), FailureKind::Error, Stage::Run, "status 3: bye");
    assert_fails(&run(&mut runner, "139"), FailureKind::Crash, Stage::Run, "SIGSEGV");
    drop(runner);

    let server = folder.path().join("server");
    let stop = format!("kill {}", fs::read_to_string(&server).unwrap());
    assert!(Command::new("sh").args(["-c", &stop]).status().unwrap().success());
    assert!(eventually(|| !server.exists()), "the server died with the runner");
}

fn qnn_net_run_knows_a_dead_device() {
    let mut runner = start("qnn-net-run");
    assert_eq!(runner.info().version.as_deref(), Some("2.51.0.1"));
    let outcome = run(&mut runner, "Identity");
    assert_eq!((output(&outcome), outcome.placement), (&input(), Placement::Device));
    let wide = input().convert(DType::I64);
    assert_eq!(output(&run_on(&mut runner, "Identity", &wide, AMPLE)), &wide);
    assert_fails(
        &run(&mut runner, "IsNaN"),
        FailureKind::Unsupported,
        Stage::Convert,
        "onnx_isnan",
    );
    let dead = Backend::resolve("qnn-net-run:library=libQnnGpu.so").unwrap().start().unwrap_err();
    assert_eq!(dead.message, "qnn-net-run exited with status 11");
}
