//! A folder that holds one installed thing.
//!
//! An environment cannot be moved, so it is built in place, under a lock. It counts as installed
//! only once a marker has been written into it, which is the last step and the first to be undone.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

use super::InstallError;

const MARKER: &str = "opgauge-installed.toml";
/// How soon a request to stop is noticed.
pub(crate) const PULSE: Duration = Duration::from_millis(20);

type Tell<'a> = &'a mut dyn FnMut(&str);

/// The right to change a slot, until `stop` is set.
pub(super) struct Lock<'a> {
    pub(super) file: File,
    pub(super) stop: &'a AtomicBool,
}

pub(super) struct Slot {
    folder: PathBuf,
    lock: PathBuf,
    /// A file that must be there too. An environment's Python dangles if its base was removed.
    needs: Option<PathBuf>,
}

impl Slot {
    pub(super) fn new(parent: PathBuf, name: &str) -> Self {
        Self { folder: parent.join(name), lock: parent.join(format!(".{name}.lock")), needs: None }
    }

    pub(super) fn needing(self, file: &str) -> Self {
        Self { needs: Some(self.folder.join(file)), ..self }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn is_filled(&self) -> bool {
        self.folder.join(MARKER).is_file() && self.needs.as_deref().is_none_or(Path::is_file)
    }

    /// Calls `build` unless the slot is filled. A failure leaves nothing behind.
    pub(super) fn fill(
        &self,
        stop: &AtomicBool,
        tell: Tell,
        build: impl FnOnce(&Lock, Tell) -> Result<(), InstallError>,
    ) -> Result<(), InstallError> {
        if self.is_filled() {
            return Ok(());
        }
        let lock = Lock { file: self.lock(stop, tell)?, stop };
        if self.is_filled() {
            return Ok(());
        }
        self.discard()?;
        if let Err(error) = build(&lock, tell) {
            return self.discard().and(Err(error));
        }
        let marker = self.folder.join(MARKER);
        fs::write(&marker, "format = 1\n").map_err(at(&marker))
    }

    /// Removes it, or what an interrupted install left of it. False if there was nothing.
    pub(super) fn empty(&self, tell: Tell) -> Result<bool, InstallError> {
        if !self.folder.exists() {
            return Ok(false);
        }
        let _lock = self.lock(&AtomicBool::default(), tell)?;
        self.discard().map(|()| true)
    }

    pub(super) fn discard(&self) -> Result<(), InstallError> {
        let _ = fs::remove_file(self.folder.join(MARKER));
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(&self.folder)(error)),
            _ => Ok(()),
        }
    }

    fn lock(&self, stop: &AtomicBool, tell: Tell) -> Result<File, InstallError> {
        let parent = opgauge_onnx::file::folder_of(&self.lock);
        fs::create_dir_all(parent).map_err(at(parent))?;
        let lock = File::options().read(true).append(true).create(true).open(&self.lock);
        let lock = lock.map_err(at(&self.lock))?;
        if lock.try_lock().is_err() {
            tell(&format!("Waiting for another change to {} to finish", self.folder.display()));
        }
        while !stop.load(Ordering::SeqCst) {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(fs::TryLockError::WouldBlock) => thread::sleep(PULSE),
                Err(fs::TryLockError::Error(cause)) => return Err(at(&self.lock)(cause)),
            }
        }
        Err(InstallError::Interrupted)
    }
}

pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> InstallError {
    move |cause| InstallError::Io { path: path.to_owned(), cause }
}
