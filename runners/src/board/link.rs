//! Carries a runner's socket and log over ssh, so that it looks local. `relay.py` is the other end.
//!
//! A frame is a letter, a little-endian u32 and that many bytes.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::patterns::last_line;

const RELAY: &str = include_str!("../../python/board/relay.py");
/// Ends whatever a login script prints.
const GREETING: &[u8] = b"opgauge\0";
const CHUNK: usize = 64 << 10;

/// Either way: part of the protocol's stream.
const DATA: u8 = b'D';
/// To the board: the name of a file to make in the scratch folder, then its parts.
const FILE: u8 = b'F';
const PART: u8 = b'P';
/// To the board: how to start the runner.
const START: u8 = b'S';
/// From the board: its scratch folder; what the runner printed; how it ended; why the relay gave up.
const SCRATCH: u8 = b'T';
const LOG: u8 = b'L';
const EXIT: u8 = b'X';
const PROBLEM: u8 = b'E';

/// Why a runner's socket closed.
#[derive(Debug, Clone)]
pub(crate) enum Ending {
    Exited(ExitStatus),
    /// The connection or the board failed, which says nothing about the backend.
    Lost(String),
}

#[derive(Debug, Clone)]
pub(crate) struct Link(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    host: String,
    /// Where ssh writes its own messages.
    messages: PathBuf,
    input: Mutex<ChildStdin>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    scratch: Option<PathBuf>,
    /// When the last frame came. The relay sends one every second, whatever the runner does.
    heard: Option<Instant>,
    in_transit: Duration,
    ending: Option<Ending>,
}

impl Link {
    /// Takes over the pipes of `ssh`, sends the files of `code`, and starts the runner. From then
    /// on, `socket` and `log` behave as if the runner held them.
    pub(crate) fn open(
        ssh: &mut Child,
        host: &str,
        messages: PathBuf,
        (code, start): (PathBuf, serde_json::Value),
        (socket, log): (UnixStream, PipeWriter),
    ) -> io::Result<Self> {
        let pipes = ssh.stdin.take().zip(ssh.stdout.take());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (host, input, state) = (host.to_owned(), Mutex::new(input), Mutex::default());
        let link = Self(Arc::new(Shared { host, messages, input, state }));
        let (sender, receiver, requests) = (link.clone(), link.clone(), socket.try_clone()?);
        // Each ends when ssh does. The receiver closes the socket, and so reports any failure.
        thread::Builder::new().spawn(move || sender.send_all(&code, &start, requests))?;
        thread::Builder::new().spawn(move || {
            let _ = receiver.receive_all(output, &socket, log);
            socket.shutdown(Shutdown::Both)
        })?;
        Ok(link)
    }

    /// Copies a folder of the local scratch folder into the board's.
    pub(crate) fn send_folder(&self, folder: &Path) -> io::Result<()> {
        let scratch = folder.parent().unwrap_or(folder);
        for entry in walkdir::WalkDir::new(folder) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(scratch).map_err(io::Error::other)?;
                self.send(FILE, name.as_os_str().as_encoded_bytes())?;
                self.forward(PART, File::open(entry.path())?)?;
            }
        }
        Ok(())
    }

    /// The runner's scratch folder on the board, once it has started.
    pub(crate) fn scratch(&self) -> Option<PathBuf> {
        self.state().scratch.clone()
    }

    pub(crate) fn heard(&self) -> Option<Instant> {
        self.state().heard
    }

    /// The time spent moving data since this was last asked, which is not the backend's.
    pub(crate) fn take_time_in_transit(&self) -> Duration {
        std::mem::take(&mut self.state().in_transit)
    }

    pub(crate) fn ending(&self) -> Ending {
        let (host, state) = (&self.0.host, self.state());
        state.ending.clone().unwrap_or_else(|| {
            let what = match state.heard {
                Some(_) => format!("lost the connection to {host}"),
                None => format!("cannot reach {host}"),
            };
            let messages = fs::read(&self.0.messages).unwrap_or_default();
            match last_line(&String::from_utf8_lossy(&messages)) {
                Some(line) => Ending::Lost(format!("{what}: {line}")),
                None => Ending::Lost(what),
            }
        })
    }

    fn send_all(
        &self,
        code: &Path,
        start: &serde_json::Value,
        socket: UnixStream,
    ) -> io::Result<()> {
        self.input().write_all(super::program(RELAY).as_bytes())?;
        self.send(START, start.to_string().as_bytes())?;
        self.send_folder(code)?;
        self.forward(DATA, socket)
    }

    fn forward(&self, kind: u8, mut from: impl Read) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK];
        loop {
            match from.read(&mut buffer)? {
                0 => return Ok(()),
                count => self.send(kind, &buffer[..count])?,
            }
        }
    }

    fn send(&self, kind: u8, data: &[u8]) -> io::Result<()> {
        let frame = [&[kind], &(data.len() as u32).to_le_bytes()[..], data].concat();
        let start = Instant::now();
        self.input().write_all(&frame)?;
        self.state().in_transit += start.elapsed();
        Ok(())
    }

    fn receive_all(
        &self,
        output: ChildStdout,
        mut socket: &UnixStream,
        mut log: PipeWriter,
    ) -> io::Result<()> {
        let (mut output, mut data) = (BufReader::with_capacity(CHUNK, output), Vec::new());
        while !data.ends_with(GREETING) {
            data.clear();
            if output.read_until(0, &mut data)? == 0 {
                return Ok(());
            }
        }
        loop {
            let mut head = [0; 5];
            output.read_exact(&mut head)?;
            let ([kind, length @ ..], start) = (head, Instant::now());
            data.resize((u32::from_le_bytes(length) as usize).min(CHUNK), 0);
            output.read_exact(&mut data)?;
            let text = || String::from_utf8_lossy(&data).into_owned();
            self.state().heard = Some(Instant::now());
            match kind {
                DATA => {
                    self.state().in_transit += start.elapsed();
                    socket.write_all(&data)?;
                }
                LOG => log.write_all(&data)?,
                SCRATCH => self.state().scratch = Some(text().into()),
                EXIT | PROBLEM => {
                    let status = text().parse().ok().filter(|_| kind == EXIT);
                    let lost = || Ending::Lost(format!("{}: {}", self.0.host, text()));
                    let exited = |status| Ending::Exited(ExitStatus::from_raw(status));
                    self.state().ending = Some(status.map_or_else(lost, exited));
                    return Ok(());
                }
                _ => {}
            }
        }
    }

    fn input(&self) -> MutexGuard<'_, ChildStdin> {
        self.0.input.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
