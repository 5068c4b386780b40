//! An aarch64 Python that runs under qemu-user, as one of several Arm cores.
//!
//! It is the distribution's own, unpacked from its arm64 packages with no need for root or binfmt.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::{env, fs, io};

use super::packages::run;
use super::slot::{Lock, Slot, at};
use super::{InstallError, Toolchain, python};

/// Names an apt source list, for distributions that keep their arm64 packages on another server.
const SOURCES_VARIABLE: &str = "OPGAUGE_APT_SOURCES";
const PACKAGES: [&str; 3] = ["python3", "libstdc++6", "libgomp1"];
const BASE_FEATURES: &str = "fp asimd aes pmull sha1 sha2 crc32 cpuid";

#[derive(Debug)]
pub(crate) struct Core {
    pub(crate) name: &'static str,
    /// qemu's name for it.
    model: &'static str,
    /// For /proc/cpuinfo. Engines choose their kernels by these as well as by asking the CPU.
    title: &'static str,
    part: &'static str,
    features: &'static str,
}

pub(crate) static CORES: [Core; 3] = [
    Core { name: "a53", model: "cortex-a53", title: "Cortex-A53", part: "0xd03", features: "" },
    Core {
        name: "a76",
        model: "cortex-a76",
        title: "Cortex-A76",
        part: "0xd0b",
        features: "atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp",
    },
    Core {
        name: "max",
        model: "max",
        title: "qemu's max core",
        part: "0xd48",
        features: "atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp asimdfhm sve sve2 i8mm bf16 sme",
    },
];

impl Core {
    /// Within an environment, the script that starts its Python on this core.
    pub(super) fn python(&self) -> String {
        format!("bin/python-{}", self.name)
    }

    /// qemu looks for each absolute path under this folder first.
    fn prefix(&self) -> PathBuf {
        slot().folder().join("cores").join(self.name)
    }

    /// Hides the host's /proc/cpuinfo, on which ONNX Runtime crashes. It wants a block for each of
    /// the host's processors, and a cluster's machines may share this folder.
    pub(crate) fn describe_processors(&self) -> Result<(), opgauge_onnx::FileError> {
        let Self { title, part, features, .. } = self;
        let host = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let blocks = host.lines().filter(|line| line.starts_with("processor")).map(|line| {
            format!(
                "{line}\nmodel name\t: {title}\nFeatures\t: {BASE_FEATURES} {features}\n\
                 CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\n\
                 CPU part\t: {part}\nCPU revision\t: 0\n\n"
            )
        });
        let (path, text) = (self.prefix().join("proc/cpuinfo"), blocks.collect::<String>());
        match fs::read_to_string(&path) {
            Ok(present) if present == text => Ok(()),
            _ => opgauge_onnx::file::write(&path, text),
        }
    }
}

fn slot() -> Slot {
    Slot::new(Toolchain::home().join("emulators"), "aarch64")
}

/// The unpacked system, and what packages must be built for to run on it.
pub(super) struct Emulator {
    qemu: PathBuf,
    root: PathBuf,
    /// Such as `3.11`.
    pub(super) python: String,
    /// The minor version of its glibc.
    pub(super) glibc: u32,
}

impl Emulator {
    /// Sets it up, unless that has been done.
    pub(super) fn get(stop: &AtomicBool, tell: &mut dyn FnMut(&str)) -> Result<Self, InstallError> {
        let qemu = which::which("qemu-aarch64").or_else(|_| which::which("qemu-aarch64-static"));
        let qemu = qemu.map_err(|_| InstallError::NoQemu)?;
        let slot = slot();
        let root = slot.folder().join("root");
        slot.fill(stop, tell, |lock, tell| {
            tell(&format!("Unpacking an aarch64 Python in {}", slot.folder().display()));
            unpack(&slot.folder().join("apt"), &root, lock)
        })?;

        let script = "import os, sys; \
                      print('%d.%d' % sys.version_info[:2], os.confstr('CS_GNU_LIBC_VERSION'))";
        let mut ask = Command::new(&qemu);
        ask.arg("-L").arg(&root).arg(root.join("usr/bin/python3")).args(["-I", "-c", script]);
        let answer = python::output(&mut ask).unwrap_or_default();
        let versions = answer.split_once(" glibc 2.");
        let versions = versions.and_then(|(python, glibc)| Some((python, glibc.parse().ok()?)));
        let (python, glibc) = versions.ok_or_else(|| {
            InstallError::Failed(format!("{} cannot run {}", qemu.display(), root.display()))
        })?;
        Ok(Self { qemu, root, python: python.to_owned(), glibc })
    }

    pub(super) fn site_packages(&self, environment: &Path) -> PathBuf {
        environment.join(format!("lib/python{}/site-packages", self.python))
    }

    /// Makes `folder` a virtual environment of the emulated Python.
    pub(super) fn adopt(&self, folder: &Path) -> Result<(), InstallError> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let write = |path: &Path, text: String, mode| {
            fs::create_dir_all(opgauge_onnx::file::folder_of(path))
                .and_then(|()| fs::write(path, text))
                .and_then(|()| fs::set_permissions(path, PermissionsExt::from_mode(mode)))
                .map_err(at(path))
        };
        let home = self.root.join("usr/bin");
        let settings = format!("home = {}\ninclude-system-site-packages = false\n", text(&home));
        write(&folder.join("pyvenv.cfg"), settings, 0o644)?;
        for core in &CORES {
            let script = folder.join(core.python());
            // With the script as its own name, Python finds the environment and can start itself.
            let [qemu, prefix, name, python] =
                [&self.qemu, &core.prefix(), &script, &home.join("python3")].map(|it| text(it));
            let words = [&*qemu, "-L", &prefix, "-cpu", core.model, "-0", &name, &python];
            let line = shlex::try_join(words).unwrap_or_default();
            write(&script, format!("#!/bin/sh\nexec {line} \"$@\"\n"), 0o755)?;
            core.describe_processors().map_err(|it| InstallError::Failed(it.to_string()))?;
        }
        // Under emulation, compiling at the first import would take several times as long.
        if let Some(host) = python::find(std::slice::from_ref(&self.python)) {
            let mut compile = Command::new(host);
            compile.args(["-I", "-m", "compileall", "-qq", "-x", "/tests?/"]);
            compile.arg(self.root.join(format!("usr/lib/python{}", self.python)));
            python::output(compile.arg(self.site_packages(folder)));
        }
        Ok(())
    }
}

/// Has apt fetch the packages with a state of its own, and so leaves the system's alone.
fn unpack(state: &Path, root: &Path, lock: &Lock) -> Result<(), InstallError> {
    if which::which("apt-get").is_err() {
        return Err(InstallError::NoApt);
    }
    let (archives, status) = (state.join("archives"), state.join("status"));
    for folder in [&archives.join("partial"), &state.join("lists/partial"), root] {
        fs::create_dir_all(folder).map_err(at(folder))?;
    }
    // Read after the system's settings, this keeps their mirrors and proxies but not their hooks.
    let mut settings = format!(
        "#clear APT::Architectures; #clear APT::Update; #clear DPkg;\n\
         APT::Architecture arm64; APT::Architectures {{ arm64; }}; Debug::NoLocking true;\n\
         APT::Sandbox::User root; Acquire::Languages none;\n\
         Dir::State \"{0}\"; Dir::Cache \"{0}\"; Dir::State::status \"{0}/status\";\n",
        state.display()
    );
    if let Some(list) = env::var_os(SOURCES_VARIABLE) {
        let list = std::path::absolute(&list).map_err(at(Path::new(&list)))?;
        settings +=
            &format!("Dir::Etc::SourceList \"{}\"; Dir::Etc::SourceParts -;\n", list.display());
    }
    let config = state.join("apt.conf");
    fs::write(&config, settings).and_then(|()| fs::write(status, "")).map_err(at(state))?;
    let apt = |arguments: &[&str], step: &str| {
        run(Command::new("apt-get").arg("-c").arg(&config).arg("-qq").args(arguments), step, lock)
    };
    // Some source may have no arm64 packages. That matters only if the next step fails.
    let _ = apt(&["update"], "");
    let fetch =
        [&["install", "--download-only", "--no-install-recommends"], &PACKAGES[..]].concat();
    apt(&fetch, "").map_err(|_| InstallError::NoArmPackages { variable: SOURCES_VARIABLE })?;

    for entry in fs::read_dir(&archives).map_err(at(&archives))?.flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "deb") {
            let mut extract = Command::new("dpkg-deb");
            run(extract.arg("--extract").arg(entry.path()).arg(root), "unpacking", lock)?;
        }
    }
    link_folders(root).and_then(|()| fs::remove_dir_all(state)).map_err(at(root))
}

fn link_folders(root: &Path) -> io::Result<()> {
    if !root.join("lib").exists() {
        symlink("usr/lib", root.join("lib"))?;
    }
    CORES.iter().try_for_each(|core| {
        fs::create_dir_all(core.prefix())?;
        ["lib", "usr"].iter().try_for_each(|it| symlink(root.join(it), core.prefix().join(it)))
    })
}
