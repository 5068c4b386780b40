//! Writes files with such common names as `model.onnx`, without ever replacing a user's own.
//!
//! A command's JSON record lists the digest of each file that it wrote. Only a file that still has
//! its listed digest is replaced.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use opgauge_engine::{RUN_SIGNATURE, refuse_foreign};
use opgauge_onnx::file;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::Error;

/// A folder in which some names are free for us to write.
pub struct OutputFolder {
    dir: PathBuf,
    record: PathBuf,
    /// Relative to `dir`.
    names: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Listing {
    files: BTreeMap<String, String>,
}

impl OutputFolder {
    /// Claims `names` and whatever the `record` of an earlier run lists, none of which may be `source`.
    pub(crate) fn claim(
        dir: &Path,
        record: &str,
        names: &[&str],
        source: &Path,
    ) -> Result<Self, Error> {
        let record = dir.join(record);
        refuse_foreign(&record, RUN_SIGNATURE)?;
        let listing =
            file::read_text(&record).ok().and_then(|text| serde_json::from_str(&text).ok());
        let Listing { files } = listing.unwrap_or_default();
        let mut output_folder = Self { dir: dir.to_owned(), record, names: Vec::new() };
        let is_inside = |name: &&str| file::stays_inside(Path::new(name));
        for name in files.keys().map(String::as_str).filter(is_inside).chain(names.iter().copied())
        {
            let path = dir.join(name);
            if fs::canonicalize(&path)
                .is_ok_and(|it| fs::canonicalize(source).is_ok_and(|at| it == at))
            {
                return Err(Error::OntoOriginal { path });
            }
            if !output_folder.names.iter().any(|known| known == name) {
                output_folder.add(name, files.get(name))?;
            }
        }
        Ok(output_folder)
    }

    /// Claims a name that was not known at first.
    pub(crate) fn extend(&mut self, name: &str) -> Result<(), Error> {
        if self.names.iter().any(|known| known == name) { Ok(()) } else { self.add(name, None) }
    }

    fn add(&mut self, name: &str, listed: Option<&String>) -> Result<(), Error> {
        let path = self.dir.join(name);
        let is_ours = |metadata: fs::Metadata| {
            metadata.is_file() && listed.is_some() && digest(&path).ok().as_ref() == listed
        };
        if !fs::symlink_metadata(&path).map_or(!self.dir.is_file(), is_ours) {
            return Err(opgauge_engine::Error::NotOurs { path }.into());
        }
        self.names.push(name.to_owned());
        Ok(())
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Removes what an earlier run wrote.
    pub(crate) fn clear(&self) -> Result<(), Error> {
        self.present().try_for_each(|(_, path)| fs::remove_file(&path).map_err(Error::io(&path)))
    }

    /// Removes the record too, and then the folders that this leaves empty.
    pub fn remove(self) -> Result<(), Error> {
        self.clear()?;
        if self.record.exists() {
            fs::remove_file(&self.record).map_err(Error::io(&self.record))?;
        }
        let folders = self.names.iter().filter_map(|name| Path::new(name).parent());
        // One that still holds something of the user's stays.
        folders.for_each(|folder| drop(fs::remove_dir(self.dir.join(folder))));
        drop(fs::remove_dir(&self.dir));
        Ok(())
    }

    /// For the record's `files`.
    pub(crate) fn digests(&self) -> Result<BTreeMap<String, String>, Error> {
        let entry = |(name, path): (&String, PathBuf)| {
            Ok((name.clone(), digest(&path).map_err(Error::io(&path))?))
        };
        self.present().map(entry).collect()
    }

    pub(crate) fn close(self, record: &impl Serialize) -> Result<(), Error> {
        Ok(file::write_json(&self.record, record)?)
    }

    fn present(&self) -> impl Iterator<Item = (&String, PathBuf)> {
        self.names.iter().map(|name| (name, self.dir.join(name))).filter(|(_, path)| path.exists())
    }
}

fn digest(path: &Path) -> io::Result<String> {
    let mut hasher = Xxh3::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:016x}", hasher.digest()))
}
