//! One runner process: a socket that reads and writes against a deadline, and a log beside it.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::set_socket_send_buffer_size;

use super::log::Log;
use super::watchdog::{SCRATCH_VARIABLE, Watchdog};
use crate::board::{Ending, Link};
use crate::{Backend, Unavailable, python};

/// How often to look for a death that the socket hides, because a fork holds it open.
const PULSE: Duration = Duration::from_millis(100);
/// How long a process that closed its socket has to finish dying.
const LAST_RITES: Duration = Duration::from_secs(10);
/// A board speaks every second, so after this long the connection is taken for dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
/// No pipe holds more, so reading this much gets all that was printed before a reply.
const PIPE_CAPACITY: usize = 1 << 20;
/// Lets a socket take a few megabytes without waiting for its reader, if the system allows it.
const SOCKET_BUFFER: usize = 2 << 20;

#[derive(Debug)]
pub(super) struct Process {
    /// The runner or, for one on a board, ssh.
    child: Child,
    link: Option<Link>,
    watchdog: Watchdog,
    socket: UnixStream,
    /// Standard output and error together, until every writer has closed them.
    output: Option<PipeReader>,
    log: Log,
    deadline: Option<Instant>,
}

impl Process {
    pub(super) fn spawn(backend: &Backend) -> Result<Self, Unavailable> {
        let mut watchdog = Watchdog::start().map_err(|error| {
            Unavailable::new(format!("cannot make a scratch folder for the runner: {error}"))
        })?;
        let mut command = backend.command(watchdog.scratch())?;
        let program = command.get_program().display().to_string();
        let spawn = move || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_nonblocking(true)?;
            for end in [&socket, &theirs] {
                let _ = set_socket_send_buffer_size(end, SOCKET_BUFFER);
            }
            let (output, writer) = io::pipe()?;
            let scratch = watchdog.scratch().to_owned();
            command.env(SCRATCH_VARIABLE, &scratch).process_group(0);
            let (child, link) = if let Some((board, runner)) = backend.board().zip(backend.python())
            {
                let messages = scratch.join("ssh.log");
                command.stdin(Stdio::piped()).stdout(Stdio::piped());
                let mut ssh = command.stderr(File::create(&messages)?).spawn()?;
                let start = (scratch.join(python::CODE), runner.plan(backend));
                let link = Link::open(&mut ssh, &board.host, messages, start, (theirs, writer))?;
                (ssh, Some(link))
            } else {
                command.env("TMPDIR", &scratch).stdin(OwnedFd::from(theirs));
                (command.stdout(writer.try_clone()?).stderr(writer).spawn()?, None)
            };
            watchdog.guard(child.id())?;
            let (output, log) = (Some(output), Log::default());
            io::Result::Ok(Self { child, link, watchdog, socket, output, log, deadline: None })
        };
        spawn().map_err(|error| Unavailable::new(format!("cannot start {program}: {error}")))
    }

    pub(super) fn scratch(&self) -> &Path {
        self.watchdog.scratch()
    }

    /// The scratch folder as the runner sees it.
    pub(super) fn runners_scratch(&self) -> PathBuf {
        self.link.as_ref().and_then(Link::scratch).unwrap_or_else(|| self.scratch().to_owned())
    }

    /// Makes a folder of the scratch folder available to the runner. If the connection has gone,
    /// the next request finds that out.
    pub(super) fn share(&mut self, folder: &str) -> io::Result<()> {
        let Some(link) = self.link.clone() else { return Ok(()) };
        let folder = self.scratch().join(folder);
        let mut waiting = Instant::now();
        std::thread::scope(|scope| {
            let sending = scope.spawn(|| link.send_folder(&folder));
            while !sending.is_finished() {
                self.wait_for(None, PULSE);
                waiting = waiting.max(link.heard().unwrap_or(waiting));
                self.drop_link_if_silent(waiting);
            }
            match sending.join() {
                Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
                _ => Ok(()),
            }
        })
    }

    /// Reads and writes fail with `TimedOut` once this much time has passed.
    pub(super) fn allow(&mut self, time: Duration) {
        if let Some(link) = &self.link {
            link.take_time_in_transit();
        }
        self.deadline = Instant::now().checked_add(time);
    }

    /// All that was printed since the log was last taken.
    pub(super) fn log(&mut self) -> &mut Log {
        let mut total = 0;
        while total < PIPE_CAPACITY {
            match self.wait_for(None, Duration::ZERO).printed {
                0 => break,
                count => total += count,
            }
        }
        &mut self.log
    }

    /// How the runner ended, once its socket has closed. None if it lingers.
    pub(super) fn ending(&mut self) -> Option<Ending> {
        let (start, link) = (Instant::now(), self.link.clone());
        while start.elapsed() < LAST_RITES {
            if let Some(status) = self.child.try_wait().ok()? {
                return Some(link.map_or(Ending::Exited(status), |link| link.ending()));
            }
            self.wait_for(None, Duration::from_millis(2));
        }
        link.map(|link| link.ending())
    }

    /// Waits for the socket, and meanwhile keeps the log's pipe from filling.
    fn wait_for(&mut self, event: Option<PollFlags>, timeout: Duration) -> Polled {
        let socket = event.map(|event| PollFd::new(&self.socket, event));
        let output = self.output.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN));
        let mut watched: Vec<_> = socket.into_iter().chain(output).collect();
        // After a failure, such as an interruption, nothing is ready.
        let _ = poll(&mut watched, timeout.try_into().ok().as_ref());
        let stirred = |fd: Option<&PollFd>| fd.is_some_and(|fd| !fd.revents().is_empty());
        let ready = event.is_some() && stirred(watched.first());
        let has_output = stirred(watched.last());
        let mut printed = 0;
        if let Some(pipe) = self.output.as_mut().filter(|_| has_output) {
            let mut buffer = [0; 64 << 10];
            printed = pipe.read(&mut buffer).unwrap_or(0);
            match printed {
                0 => self.output = None,
                count => self.log.push(&buffer[..count]),
            }
        }
        Polled { ready, printed }
    }

    /// Ends ssh if the board has said nothing for too long. That closes the socket.
    fn drop_link_if_silent(&mut self, since: Instant) {
        if since.elapsed() > LONGEST_SILENCE {
            let _ = self.child.kill();
        }
    }

    /// Whether the time is up. A board must also have been heard from since, because a dead
    /// connection looks just like a backend that hangs.
    fn is_late(&mut self, waiting_since: Instant) -> bool {
        let Some(link) = self.link.clone() else {
            return self.deadline.is_some_and(|at| at <= Instant::now());
        };
        self.deadline = self.deadline.and_then(|at| at.checked_add(link.take_time_in_transit()));
        self.drop_link_if_silent(link.heard().map_or(waiting_since, |at| at.max(waiting_since)));
        self.deadline.zip(link.heard()).is_some_and(|(deadline, heard)| deadline <= heard)
    }

    fn transfer(
        &mut self,
        event: PollFlags,
        mut attempt: impl FnMut(&mut UnixStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let (start, mut dead) = (Instant::now(), false);
        loop {
            if self.is_late(start) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            match attempt(&mut self.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            if dead {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            let left = self.deadline.and_then(|at| at.checked_duration_since(Instant::now()));
            let ready = self.wait_for(Some(event), left.unwrap_or(PULSE).min(PULSE)).ready;
            // A link closes the socket itself, once it has passed on all that ssh gave it.
            dead = !ready && self.link.is_none() && self.child.try_wait()?.is_some();
        }
    }
}

struct Polled {
    ready: bool,
    printed: usize,
}

impl Read for Process {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transfer(PollFlags::IN, |socket| socket.read(buffer))
    }
}

impl Write for Process {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.transfer(PollFlags::OUT, |socket| socket.write(data))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Reaped last, so that the group's number cannot pass to a stranger first.
        let _ = self.child.kill();
        self.watchdog.finish();
        let _ = self.child.wait();
    }
}
