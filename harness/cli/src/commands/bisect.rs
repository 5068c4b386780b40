//! `opgauge bisect`: the first release of a toolchain at which a case's status changes.

use std::sync::atomic::{AtomicBool, Ordering};

use miette::{IntoDiagnostic, bail, miette};
use opgauge_cases::Case;
use opgauge_engine::{Settings, bisect, check};
use opgauge_reports::text::printable;
use opgauge_results::Status;
use opgauge_runners::{Spec, Toolchain};
use serde::Serialize;

use crate::console;
use crate::exit::{BackendUnavailable, Ending, Exit};
use crate::interrupt::Interrupt;
use crate::judging::JudgingArgs;
use crate::select::OneCaseArgs;

#[derive(clap::Args)]
pub struct Args {
    /// A case's id, or a pattern that matches one case.
    case: String,
    /// NAME[:key=value,...], with no version.
    #[arg(long, value_name = "NAME")]
    backend: String,
    /// The release to start from.
    #[arg(long, value_name = "VERSION")]
    from: String,
    /// The release to end at.
    #[arg(long, value_name = "VERSION")]
    to: String,
    /// Try only the releases that are already installed.
    #[arg(long)]
    installed: bool,
    #[command(flatten)]
    source: OneCaseArgs,
    #[command(flatten)]
    judging: JudgingArgs,
    /// Print the finding as JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding<'a> {
    format: u32,
    case: &'a str,
    backend: &'a str,
    /// The first release whose status is not that of `--from`.
    version: Option<&'a str>,
    changes: &'a [Change<'a>],
    tried: &'a [Attempt<'a>],
}

#[derive(Serialize)]
struct Change<'a> {
    version: &'a str,
    /// The last release seen with the old status.
    previous: &'a str,
    old: Status,
    new: Status,
    /// Releases between the two that could not be tried, any of which may be the true first.
    untried: &'a [String],
}

#[derive(Clone, Serialize)]
struct Attempt<'a> {
    version: &'a str,
    /// Null if the release could not be installed or started.
    status: Option<Status>,
    message: Option<String>,
}

pub fn execute(args: Args) -> Ending {
    let interrupt = Interrupt::watch()?;
    let ending = report_changes(args, interrupt.requested());
    if interrupt.requested().load(Ordering::SeqCst) { Ok(interrupt.exit()) } else { ending }
}

fn report_changes(args: Args, stop: &AtomicBool) -> Ending {
    let spec: Spec = args.backend.parse().into_diagnostic()?;
    if spec.version.is_some() || spec.option("exe").is_some() {
        bail!("bisect chooses the versions itself: give --backend with no version and no exe=");
    }
    let toolchain = Toolchain::for_spec(&spec).into_diagnostic()?;
    // A mistake in an option or the profile is reported before anything is installed.
    args.judging.target(&args.backend)?;
    let case = args.source.case(&args.case)?;
    let releases = releases(&toolchain, &args)?;
    let mut search = Search { args: &args, spec, toolchain, case: &case, tried: Vec::new(), stop };

    let last = releases.len() - 1;
    let (mut status, goal) = (search.end(&releases[0])?, search.end(&releases[last])?);
    let (mut start, mut changes) = (0, Vec::new());
    while status != goal {
        let rest = &releases[start..];
        let found = bisect(status, last - start, |at| search.attempt(&rest[at]).map(|a| a.status))?;
        let new = search.end(&rest[found.after])?;
        changes.push(Change {
            version: &rest[found.after],
            previous: &rest[found.before],
            old: status,
            new,
            untried: &rest[found.before + 1..found.after],
        });
        (start, status) = (start + found.after, new);
    }

    let name = search.toolchain.name();
    if args.json {
        console::print_json(&Finding {
            format: 1,
            case: case.id(),
            backend: name,
            version: changes.first().map(|change| change.version),
            changes: &changes,
            tried: &search.tried,
        })?;
    } else if changes.is_empty() {
        let (id, from, to) = (printable(case.id()), &args.from, &args.to);
        console::print(format!(
            "No change: {id} is {status} on both {name}@{from} and {name}@{to}"
        ))?;
    } else {
        changes.iter().try_for_each(|change| console::print(change.sentence(name, case.id())))?;
    }
    Ok(Exit::Finished)
}

/// The releases from `--from` to `--to`, in that order even if it runs back in time.
fn releases(toolchain: &Toolchain, args: &Args) -> miette::Result<Vec<String>> {
    let name = toolchain.name();
    let (all, kind) = if args.installed {
        (toolchain.installed(), "an installed release")
    } else {
        let unlisted = |error| BackendUnavailable {
            backend: name.to_owned(),
            cause: format!("{error}; --installed bisects the releases that are here"),
        };
        (toolchain.releases().map_err(unlisted)?, "a release")
    };
    let position = |version: &String| {
        all.iter().position(|release| release == version).ok_or_else(|| {
            miette!(
                help = format!("there are: {}", all.join(" ")),
                "{version} is not {kind} of {name}"
            )
        })
    };
    let (from, to) = (position(&args.from)?, position(&args.to)?);
    let mut between = all[from.min(to)..=from.max(to)].to_vec();
    if from > to {
        between.reverse();
    }
    Ok(between)
}

struct Search<'a> {
    args: &'a Args,
    spec: Spec,
    toolchain: Toolchain,
    case: &'a Case,
    tried: Vec<Attempt<'a>>,
    stop: &'a AtomicBool,
}

impl<'a> Search<'a> {
    /// The status at a release that the search cannot do without.
    fn end(&mut self, version: &'a str) -> miette::Result<Status> {
        let Attempt { status, message, .. } = self.attempt(version)?;
        let backend = format!("{}@{version}", self.toolchain.name());
        Ok(status.ok_or(BackendUnavailable { backend, cause: message.unwrap_or_default() })?)
    }

    fn attempt(&mut self, version: &'a str) -> miette::Result<Attempt<'a>> {
        if let Some(known) = self.tried.iter().find(|attempt| attempt.version == version) {
            return Ok(known.clone());
        }
        let (status, message) = self.measure(version)?;
        if self.stop.load(Ordering::SeqCst) {
            bail!("interrupted");
        }
        let shown = status.map_or("unavailable", Status::name);
        let detail = message.as_ref().map_or(String::new(), |message| format!(": {message}"));
        console::note(printable(&format!("{}@{version} {shown}{detail}", self.toolchain.name())));
        let attempt = Attempt { version, status, message };
        self.tried.push(attempt.clone());
        Ok(attempt)
    }

    fn measure(&self, version: &str) -> miette::Result<(Option<Status>, Option<String>)> {
        if let Err(error) = self.toolchain.install(version, self.stop, |news| console::note(news)) {
            return Ok((None, Some(error.to_string())));
        }
        let spec = Spec { version: Some(version.to_owned()), ..self.spec.clone() };
        let target = self.args.judging.target(&spec.to_string())?;
        let settings = Settings { timeout: self.args.judging.timeout(), ..Settings::default() };
        let Some(result) = check(self.case, &[&target], &settings)?.pop().map(|m| m.result) else {
            return Ok((None, target.unavailable()));
        };
        // A limit of ours says nothing about this release.
        Ok((Some(*result.status).filter(|&status| status != Status::Skipped), result.message))
    }
}

impl Change<'_> {
    fn sentence(&self, name: &str, case: &str) -> String {
        let Self { version, previous, old, new, untried } = self;
        let verb = match (old.steps_down(), new.steps_down()) {
            (Some(old), Some(new)) if new < old => "fixes",
            (Some(old), Some(new)) if new > old => "breaks",
            _ => "changes",
        };
        let doubt = match untried {
            [] => String::new(),
            untried => format!(" ({} could not be tried)", untried.join(", ")),
        };
        let case = printable(case);
        format!("{name}@{version} {verb} {case}: {old} on {previous}, {new} on {version}{doubt}")
    }
}
