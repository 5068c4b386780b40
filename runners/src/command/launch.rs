//! Running a description's steps, here or on a device.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::description::{Description, Site, Step, Steps};
use super::template::{Values, arguments};
use crate::patterns::last_line;
use crate::serve::SERVE_VARIABLE;
use crate::supervisor::SCRATCH_VARIABLE;
use crate::{Context, FailureKind, Fault, Machine, os};

/// Runs `"$@"` in the folder `$1`. Its input ends only if the connection does, as after a timeout;
/// the program is then killed and the folder removed, which the device would not do by itself.
const REMOTE_SCRIPT: &str = concat!(
    r#"dir=$1; shift; mkdir -p "$dir" && cd "$dir" || exit; exec 3<&0; "#,
    r#"env "$@" </dev/null 3<&- & job=$!; "#,
    r#"{ read -r _ <&3; kill -9 $job; cd /; rm -rf "$dir"; kill -9 -$$; } >/dev/null 2>&1 & "#,
    r#"watch=$!; wait $job; status=$?; { kill -9 $watch; wait $watch; } 2>/dev/null; exit $status"#,
);

/// Starts each script on a device. The `adb shell` of an old board exits with 0 whatever happened,
/// so a failure's status is printed too.
const SAY_STATUS: &str = r#"trap 's=$?; [ $s = 0 ] || printf "\n[exit status %s]\n" $s' EXIT; "#;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

/// The setting in which steps run.
pub(super) struct Launcher<'a> {
    pub(super) description: &'a Description,
    pub(super) values: &'a Values,
    /// The description's folder.
    pub(super) here: &'a Path,
    pub(super) dir: &'a Path,
    pub(super) remote_dir: &'a str,
}

impl Launcher<'_> {
    pub(super) fn run(&self, steps: &Steps, context: &mut Context) -> Result<(), Fault> {
        steps.0.iter().try_for_each(|step| self.run_step(step, context))
    }

    fn run_step(&self, step: &Step, context: &mut Context) -> Result<(), Fault> {
        let words = arguments(&step.arguments, self.values);
        let program = words.first().cloned().unwrap_or_default();
        let command = match step.site {
            Site::Local => self.local(&words),
            Site::Remote => self.remote(REMOTE_SCRIPT, &words)?,
        };
        execute(command, &program, context)
    }

    /// The first use of adb starts its server, and that of ssh may start a shared connection. Other
    /// runners and the user need those too, so they are started where the watchdog will not look.
    pub(super) fn start_shared_services(&self) {
        let shell = self.description.remote.iter().map(|it| (&it.shell[..], "true"));
        let steps = self.description.commands.job_steps().filter(|it| it.site == Site::Local);
        let is_adb = |it: &&Step| Path::new(&it.arguments[0].text(self.values)).ends_with("adb");
        let adb = steps.filter(is_adb).map(|step| (&step.arguments[..1], "start-server"));
        let Some((program, argument)) = shell.chain(adb).next() else { return };
        let mut command = self.local(&arguments(program, self.values));
        command.arg(argument).env_remove(SCRATCH_VARIABLE).env_remove("TMPDIR");
        command.current_dir("/").process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
        // The steps that follow will report whatever is wrong.
        let (Ok(mut child), start) = (command.spawn(), Instant::now()) else { return };
        while matches!(child.try_wait(), Ok(None)) && start.elapsed() < CONNECT_TIMEOUT {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = child.kill().and_then(|()| child.wait());
    }

    /// The device, if that is where models run and it will say what it is.
    pub(super) fn remote_machine(&self, context: &mut Context) -> Option<Machine> {
        self.description.commands.run.0.iter().find(|step| step.site == Site::Remote)?;
        let script = r#"echo "machine: $(uname -s) $(uname -m)"; sort -u /proc/cpuinfo; true"#;
        self.on_remote_dir(script, context).ok()?;
        let log = context.log();
        let (name, cpuinfo) = log.rsplit_once("machine: ")?.1.split_once('\n')?;
        let (os, arch) = name.trim().split_once(' ')?;
        Some(Machine { os: os.to_owned(), arch: arch.to_owned(), cpuinfo: cpuinfo.to_owned() })
    }

    /// Leaves the job's folder on the device empty. A failure means that the device is not there.
    pub(super) fn reset_remote(&self, context: &mut Context) -> Result<(), Fault> {
        self.on_remote_dir(r#"rm -rf "$1" && mkdir -p "$1""#, context)
    }

    pub(super) fn remove_remote(&self, context: &mut Context) -> Result<(), Fault> {
        self.on_remote_dir(r#"rm -rf "$1""#, context)
    }

    fn on_remote_dir(&self, script: &str, context: &mut Context) -> Result<(), Fault> {
        if self.description.remote.is_none() {
            return Ok(());
        }
        let command = self.remote(script, &[])?;
        let shell = command.get_program().display().to_string();
        execute(command, &shell, context).map_err(|fault| Fault::unavailable(fault.message))
    }

    /// A path with a slash is relative to the description, if there is such a file.
    pub(super) fn locate(&self, program: &str) -> PathBuf {
        let beside = Some(self.here.join(program)).filter(|_| program.contains('/'));
        beside.filter(|path| path.is_file()).unwrap_or_else(|| program.into())
    }

    fn local(&self, words: &[String]) -> Command {
        let mut command = Command::new(self.locate(words.first().map_or("", String::as_str)));
        let env = self.description.env.iter().map(|(key, value)| (key, value.text(self.values)));
        // The program may itself be an opgauge, which must not take itself for a runner.
        command.env_remove(SERVE_VARIABLE);
        command.args(words.iter().skip(1)).envs(env).current_dir(self.dir).stdin(Stdio::null());
        command
    }

    /// Runs a script with the job's folder and `words` as arguments. ssh and adb give their
    /// arguments to a shell, so each word is quoted for it.
    fn remote(&self, script: &str, words: &[String]) -> Result<Command, Fault> {
        let script = format!("{SAY_STATUS}{script}");
        let head = ["sh", "-c", &script, "opgauge", self.remote_dir];
        let words = head.into_iter().chain(words.iter().map(String::as_str));
        let shell = self.description.remote.as_ref().map_or(&[][..], |remote| &remote.shell);
        let line = shlex::try_join(words).map_err(Fault::skipped)?;
        let mut command = self.local(&arguments(shell, self.values));
        command.arg(format!("exec {line}")).stdin(Stdio::piped());
        Ok(command)
    }
}

fn execute(mut command: Command, program: &str, context: &mut Context) -> Result<(), Fault> {
    let before = context.log();
    let unstartable = |error| Fault::unavailable(format!("cannot start {program}: {error}"));
    let mut child = command.spawn().map_err(unstartable)?;
    // Waiting would close it, which a remote step takes for a lost connection.
    let _input = child.stdin.take();
    let status = child.wait().map_err(unstartable)?;
    let log = context.log();
    let printed = log.strip_prefix(&before).unwrap_or(&log);
    let (printed, status) = printed_status(printed).unwrap_or((printed, status));
    if status.success() {
        return Ok(());
    }
    // A shell in between reports a signal as 128 plus its number.
    let relayed = status.code().and_then(|code| os::signal_name(code - 128));
    let name = program.rsplit('/').next().unwrap_or(program);
    let ending = match relayed {
        Some(signal) => format!("{name} was killed by {signal}"),
        None => format!("{name} {}", os::describe_exit(status)),
    };
    if relayed.is_some() || status.signal().is_some() {
        return Err(Fault::new(FailureKind::Crash, ending));
    }
    let last = last_line(printed);
    Err(Fault::error(last.map_or_else(|| ending.clone(), |line| format!("{ending}: {line}"))))
}

/// What a step printed before [`SAY_STATUS`] did, and the status that it gave.
fn printed_status(printed: &str) -> Option<(&str, ExitStatus)> {
    let (before, rest) = printed.rsplit_once("\n[exit status ")?;
    let code: u8 = rest.split_once(']')?.0.parse().ok()?;
    Some((before, ExitStatus::from_raw(i32::from(code) << 8)))
}
