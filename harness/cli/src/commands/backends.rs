//! `opgauge backends`: lists, installs, checks and removes toolchains.

use std::collections::BTreeMap;
use std::fmt::Write;

use miette::{IntoDiagnostic, miette};
use opgauge_results::Host;
use opgauge_runners::{
    Backend, Entry, Implementation, InstallError, Outcome, Placement, Spec, Toolchain, Unavailable,
    catalogue,
};

use crate::console;
use crate::exit::{BackendUnavailable, Ending, Exit};
use crate::interrupt::Interrupt;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the backends, their options and their installed versions.
    List,
    /// Install a toolchain in an environment of its own, under $OPGAUGE_HOME.
    Install {
        /// NAME[@VERSION], with the `core`, `device` or `host` that it is to run on.
        #[arg(required = true, value_name = "SPEC")]
        specs: Vec<String>,
    },
    /// Start a backend, run a trivial model, and report its version and the device really used.
    Check {
        /// NAME[@VERSION][:key=value,...], or the path of a backend's .toml.
        spec: String,
    },
    /// Remove an installed toolchain.
    Remove {
        /// NAME@VERSION, with the `core`, `device` or `host` that it was installed for.
        spec: String,
    },
    /// List the released versions of a toolchain, from the package index.
    Releases { name: String },
    /// Print the TOML description of a shipped command-line backend, to copy and adapt.
    Show { name: String },
}

pub fn execute(args: Args) -> Ending {
    match args.action {
        Action::List => list()?,
        Action::Install { specs } => return install(&specs),
        Action::Check { spec } => check(&spec)?,
        Action::Remove { spec } => remove(&spec)?,
        Action::Show { name } => show(&name)?,
        Action::Releases { name } => {
            let releases = Toolchain::named(&name).into_diagnostic()?.releases();
            console::print(releases.into_diagnostic()?.join("\n"))?;
        }
    }
    Ok(Exit::Finished)
}

fn list() -> miette::Result<()> {
    let entries: Vec<_> = catalogue().map(describe).collect();
    let home = Toolchain::home();
    console::print(format!("{}\nToolchains are kept in {}", entries.join("\n"), home.display()))
}

fn describe(entry: &'static Entry) -> String {
    let manifest = &entry.manifest;
    let mut text = format!("{}: {}\n", entry.name, manifest.description);
    if let Some(toolchain) = Toolchain::of(entry) {
        let installed = toolchain.installed();
        let beside_us = toolchain.version_beside_us();
        let mut facts = Vec::from_iter(beside_us.map(|it| format!("in this environment: {it}")));
        match installed.is_empty() {
            true => facts.extend(beside_us.is_none().then(|| "not installed".to_owned())),
            false => facts.push(format!("installed: {}", installed.join(", "))),
        }
        for (build, toolchain) in toolchain.other_builds() {
            let versions = toolchain.installed().join(", ");
            facts.extend((!versions.is_empty()).then(|| format!("for {build}: {versions}")));
        }
        facts.push(format!("default version {}", toolchain.default_version()));
        facts.extend(manifest.simulated.then(|| "simulated".to_owned()));
        facts.extend(manifest.proprietary.then(|| "proprietary".to_owned()));
        facts.extend(manifest.size.clone());
        let _ = writeln!(text, "  {}", facts.join("; "));
    }
    for (key, rule) in &manifest.options {
        let values = if rule.values.is_empty() { "...".to_owned() } else { rule.values.join("|") };
        let remark = match &rule.default {
            Some(default) => format!(" [default: {default}]"),
            None if rule.required => " [required]".to_owned(),
            None => String::new(),
        };
        let _ = writeln!(text, "  {:<24} {}{remark}", format!("{key}={values}"), rule.help);
    }
    text
}

fn show(name: &str) -> miette::Result<()> {
    let described = catalogue().filter_map(|entry| match entry.implementation {
        Implementation::Description(text) => Some((entry.name, text)),
        _ => None,
    });
    let described: BTreeMap<_, _> = described.collect();
    let names = described.keys().copied().collect::<Vec<_>>().join(", ");
    console::print(described.get(name).ok_or(miette!("only these have a description: {names}"))?)
}

fn managed(spec: &str) -> miette::Result<(Toolchain, Option<String>)> {
    let spec: Spec = spec.parse().into_diagnostic()?;
    if spec.option("exe").is_some() {
        return Err(miette!("exe= names your own environment, which opgauge never changes"));
    }
    Ok((Toolchain::for_spec(&spec).into_diagnostic()?, spec.version))
}

fn install(specs: &[String]) -> Ending {
    let interrupt = Interrupt::watch()?;
    for spec in specs {
        Backend::resolve(spec).into_diagnostic()?;
        let (toolchain, version) = managed(spec)?;
        let version = version.as_deref().or(toolchain.version_beside_us());
        let version = version.unwrap_or(toolchain.default_version());
        let release = toolchain.title(version);
        match toolchain.install(version, interrupt.requested(), |text| console::note(text)) {
            Ok(()) if toolchain.version_beside_us() == Some(version) => {
                console::print(format!("{release} is already in this Python environment"))?;
            }
            Ok(()) => console::print(format!("{release} is installed"))?,
            Err(error @ InstallError::Interrupted) => {
                console::note(format!("{release}: {error}"));
                return Ok(interrupt.exit());
            }
            Err(error @ InstallError::NoSuchVersion { .. }) => return Err(error).into_diagnostic(),
            Err(error) => {
                let cause = error.to_string();
                return Err(BackendUnavailable { backend: release, cause }.into());
            }
        }
    }
    Ok(Exit::Finished)
}

fn remove(spec: &str) -> miette::Result<()> {
    let (toolchain, version) = managed(spec)?;
    let (name, installed) = (toolchain.name(), toolchain.installed());
    let version = match (&version, &installed[..]) {
        (Some(version), _) | (None, [version]) => version,
        (None, []) => toolchain.version_beside_us().unwrap_or(toolchain.default_version()),
        (None, all) => {
            return Err(miette!("say which version, as {name}@VERSION: {}", all.join(", ")));
        }
    };
    let release = toolchain.title(version);
    match toolchain.remove(version, |text| console::note(text)).into_diagnostic()? {
        true => console::print(format!("{release} is removed")),
        false if toolchain.version_beside_us() == Some(version) => {
            Err(miette!("{release} is in your own environment, which opgauge never changes"))
        }
        false => Err(miette!("{release} is not installed")),
    }
}

fn check(spec: &str) -> miette::Result<()> {
    let backend = Backend::resolve(spec).into_diagnostic()?;
    let unavailable = |Unavailable { message }| BackendUnavailable {
        backend: backend.id().to_owned(),
        cause: message,
    };
    let mut runner = backend.start().map_err(unavailable)?;
    let outcome = runner.probe().map_err(unavailable)?;

    let info = runner.info();
    let simulated = if backend.simulated(Some(info)) { " (simulated)" } else { "" };
    let device = format!("{}{simulated}", info.device.as_deref().unwrap_or("unknown"));
    let mut rows = vec![("version", info.version.clone().unwrap_or_else(|| "unknown".into()))];
    rows.extend(info.components.iter().map(|(name, version)| (name.as_str(), version.clone())));
    let host = backend.machine(info).map(|it| Host::described(&it.os, &it.arch, &it.cpuinfo));
    rows.extend(host.map(|host| ("machine", host.to_string())));
    rows.extend([("device", device), ("profile", backend.profile().to_owned())]);
    let options: Vec<_> = backend.options().iter().map(|(k, v)| format!("{k}={v}")).collect();
    rows.extend((!options.is_empty()).then(|| ("options", options.join(", "))));
    rows.push(("trial", trial(&outcome)));
    let rows: String = rows.iter().map(|(label, text)| format!("  {label:<12} {text}\n")).collect();
    console::print(format!("{}\n{rows}", backend.id()))?;

    match outcome.failure {
        Some(failure) if failure.kind.is_breakdown() => {
            console::note(&outcome.log);
            let message = format!("it starts, but fails a trivial model: {}", failure.message);
            Err(unavailable(Unavailable { message }).into())
        }
        _ => Ok(()),
    }
}

fn trial(outcome: &Outcome) -> String {
    if let Some(failure) = &outcome.failure {
        return format!("one f32 Conv gave no right answer: {}", failure.message);
    }
    let place = match outcome.placement {
        Placement::Device => "on the device",
        Placement::Mixed => "but partly off the device",
        Placement::Cpu => "but not on the device",
        Placement::Unknown => "on a device that the backend does not reveal",
    };
    format!("one f32 Conv ran right, {place}")
}
