//! Reads files within a size limit, and writes them so that a reader sees all or nothing.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Component, Path};

use bytes::Bytes;
use encoding_rs::UTF_8;

use crate::error::{at, malformed};
use crate::limits::MAX_TEXT_BYTES;
use crate::{Error, FileError};

/// Git leaves a short text that starts like this in place of a large file that was not fetched.
const LFS_POINTER: &[u8; 23] = b"version https://git-lfs";
const MAX_POINTER_BYTES: u64 = 1024;

/// Reads a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Bytes, FileError> {
    at(path, || {
        let (file, length) = open(path)?;
        if length > limit {
            return Err(malformed!("its {length} bytes are over the limit of {limit}"));
        }
        read_exactly(file, length)
    })
}

/// Opens a regular file and gives its length. A pipe or a device could block, or never end.
pub(crate) fn open(path: &Path) -> Result<(File, u64), Error> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        let kind = if metadata.is_dir() { "a folder" } else { "a pipe or a device" };
        return Err(malformed!("it is {kind}, not a file"));
    }
    let mut file = File::open(path)?;
    if metadata.len() <= MAX_POINTER_BYTES {
        let mut start = [0; LFS_POINTER.len()];
        if file.read_exact(&mut start).is_ok() && start == *LFS_POINTER {
            return Err(malformed!(
                "it is a Git LFS pointer, not the file itself; run `git lfs pull`"
            ));
        }
        file.rewind()?;
    }
    Ok((file, metadata.len()))
}

pub(crate) fn read_exactly(source: impl Read, length: u64) -> Result<Bytes, Error> {
    let mut data = Vec::new();
    data.try_reserve_exact(length as usize)
        .map_err(|_| malformed!("there is not enough memory for its {length} bytes"))?;
    let found = source.take(length).read_to_end(&mut data)?;
    if found as u64 != length {
        return Err(malformed!("it is truncated: {found} of {length} bytes are there"));
    }
    Ok(data.into())
}

/// Reads text as editors save it: UTF-8 with or without a byte-order mark, or UTF-16 with one.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    read_text_within(path, MAX_TEXT_BYTES)
}

/// As [`read_text`], for a kind of file that has another limit on its bytes.
pub fn read_text_within(path: &Path, limit: u64) -> Result<String, FileError> {
    let bytes = read(path, limit)?;
    decode_text(&bytes).map(Cow::into_owned).map_err(|error| error.in_file(path))
}

/// Decodes the bytes of a text file as [`read_text`] does.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let (text, encoding, has_errors) = UTF_8.decode(bytes);
    if has_errors {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let (line, name) = (before.split('\n').count(), encoding.name());
        return Err(malformed!("line {line} is not {name}; save the file as UTF-8"));
    }
    Ok(text)
}

/// Replaces `path` atomically, making its folder if need be.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    write_with(path, |out| out.write_all(contents.as_ref()))
}

/// As [`write`], for a record that people and scripts both read.
pub fn write_json(path: &Path, record: &impl serde::Serialize) -> Result<(), FileError> {
    write_with(path, |out| {
        serde_json::to_writer_pretty(&mut *out, record)?;
        writeln!(out)
    })
}

/// As [`write`], for contents that are streamed.
pub fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), FileError> {
    at(path, || {
        let folder = folder_of(path);
        fs::create_dir_all(folder)?;
        // Opened by us so that it gets a new file's usual permissions, not a temporary one's.
        let draft = tempfile::Builder::new()
            .prefix(".opgauge-")
            .make_in(folder, |draft| File::create_new(draft))?;
        let mut out = BufWriter::new(draft.as_file());
        fill(&mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        draft.persist(path).map_err(|failed| failed.error)?;
        Ok(())
    })
}

/// The folder that holds `path`, which for a bare name is the current one.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether a relative path names something below the folder that it starts from, links aside.
pub fn stays_inside(path: &Path) -> bool {
    let mut parts = path.components().filter(|part| *part != Component::CurDir).peekable();
    parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))
}
