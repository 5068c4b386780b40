//! Mesa's software Vulkan driver, which runs an engine's real shaders on a machine with no GPU.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use super::packages::run;
use super::slot::Slot;
use super::{InstallError, Toolchain, python};

const PROBE: &str = include_str!("../../python/opgauge_runner/vulkan.py");
/// With one of these, the user has chosen the drivers.
const CHOICES: [&str; 2] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];

fn slot() -> Slot {
    Slot::new(Toolchain::home().join("drivers"), "lavapipe")
}

/// What the machine's own drivers offer, or None if the choice is not ours to make.
fn offered(python: &Path) -> Option<String> {
    let ours = cfg!(target_os = "linux") && CHOICES.iter().all(|it| env::var_os(it).is_none());
    ours.then(|| python::output(Command::new(python).args(["-I", "-c", PROBE])).unwrap_or_default())
        .filter(|offered| offered != "hardware")
}

/// Installs the driver, unless the machine has a GPU. A distribution's own copy is a last resort,
/// as WebGPU refuses older ones.
pub(super) fn install(
    python: &Path,
    stop: &AtomicBool,
    tell: &mut dyn FnMut(&str),
) -> Result<(), InstallError> {
    let slot = slot();
    let Some(offered) = offered(python).filter(|_| !slot.is_filled()) else { return Ok(()) };
    let Some(conda) = ["micromamba", "mamba", "conda"].iter().find_map(|it| which::which(it).ok())
    else {
        return if offered == "software" { Ok(()) } else { Err(InstallError::NoDriver) };
    };
    tell("There is no GPU here, so a software Vulkan driver will be used; it takes 320 MB of disk");
    slot.fill(stop, tell, |lock, _| {
        let mut create = Command::new(&conda);
        create.args(["create", "--yes", "--quiet", "--prefix"]).arg(slot.folder());
        create.args(["--override-channels", "--channel", "conda-forge"]);
        run(create.args(["mesa-lavapipe", "libvulkan-loader"]), "installing lavapipe", lock)
    })
}

/// The variables that give a runner the software driver, if it is installed and there is no GPU.
pub(crate) fn environment(python: &Path) -> Vec<(&'static str, OsString)> {
    let slot = slot();
    if !slot.is_filled() || offered(python).is_none() {
        return Vec::new();
    }
    let driver = format!("share/vulkan/icd.d/lvp_icd.{}.json", env::consts::ARCH);
    let inherited = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
    let folders = inherited.iter().flat_map(env::split_paths);
    let folders: Vec<PathBuf> = [slot.folder().join("lib")].into_iter().chain(folders).collect();
    vec![
        ("VK_ICD_FILENAMES", slot.folder().join(driver).into()),
        ("LD_LIBRARY_PATH", env::join_paths(folders).unwrap_or_default()),
    ]
}
