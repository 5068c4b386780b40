//! How processes end, and the one call that only the C library has.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::Signal;

/// Writes out what C libraries have buffered for standard output.
#[allow(unsafe_code)]
pub(crate) fn flush_c_streams() {
    // SAFETY: a null pointer asks for every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// A signal as people know it, if it is one by which programs die.
pub(crate) fn signal_name(signal: i32) -> Option<&'static str> {
    Some(match Signal::from_named_raw(signal)? {
        Signal::SEGV => "SIGSEGV (segmentation fault)",
        Signal::ABORT => "SIGABRT (abort)",
        Signal::BUS => "SIGBUS (bus error)",
        Signal::FPE => "SIGFPE (arithmetic fault)",
        Signal::ILL => "SIGILL (illegal instruction)",
        Signal::TRAP => "SIGTRAP (trap)",
        Signal::KILL => "SIGKILL (perhaps for want of memory)",
        _ => return None,
    })
}

/// How a process ended, as the rest of a sentence about it.
pub(crate) fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, signal) => match signal.and_then(signal_name) {
            Some(name) => format!("was killed by {name}"),
            None => format!("was killed by signal {}", signal.unwrap_or_default()),
        },
    }
}
