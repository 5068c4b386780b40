//! Turns a suite into libtest-mimic trials, and gathers their results.

use std::collections::HashSet;
use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use opgauge_cases::{Case, Selection, select};
use opgauge_engine::{OutDir, Profile, Reruns, Settings, Target, bless, check, diagnose};
use opgauge_results::{Baseline, CaseResult, Gate, GateOutcome, Log, Run, shell_word};
use opgauge_runners::Backend;
use wildmatch::WildMatch;

use super::suite::Subject;
use super::{Error, Suite};

/// What the trials of one suite share.
pub(super) struct Bench {
    suite: Suite,
    /// What each trial's name starts with.
    prefix: String,
    target: Target,
    settings: Settings,
    gate: Arc<Gate>,
    header: Arc<Run>,
    blessing: bool,
    results: Mutex<Vec<CaseResult>>,
}

impl Bench {
    pub(super) fn new(suite: Suite) -> Result<Arc<Self>, Error> {
        Self::open(suite, false)
    }

    fn open(suite: Suite, blessing: bool) -> Result<Arc<Self>, Error> {
        let (name, backend) = match &suite.subject {
            Subject::Spec(spec) => (spec, Backend::resolve(spec).map_err(Error::new)?),
            Subject::Engine(name) | Subject::Kernel(name) => (name, Backend::embedded(name)),
        };
        let profile =
            suite.profile.as_deref().map(Profile::load).transpose().map_err(Error::new)?;
        let gate = Arc::new(Gate::from(match &suite.baseline {
            Some(path) if !blessing && !path.exists() => {
                let path = path.display();
                return Err(Error::new(format!(
                    "no baseline at {path}; OPGAUGE_BLESS=1 creates it"
                )));
            }
            Some(path) => Baseline::read_or_start(path).map_err(Error::new)?,
            None => Baseline::default(),
        }));
        let header = Arc::new(opgauge_engine::start_run(&suite.selection));
        Ok(Arc::new(Self {
            prefix: format!("{name}::"),
            target: Target::new(backend, profile.as_ref()).map_err(Error::new)?,
            settings: Settings {
                timeout: suite.timeout.unwrap_or(Settings::DEFAULT_TIMEOUT),
                reruns: Some(Reruns::under(&gate, &header, Reruns::UNDER_A_GATE)),
                ..Settings::default()
            },
            suite,
            gate,
            header,
            blessing,
            results: Mutex::default(),
        }))
    }

    pub(super) fn run(suite: Suite, arguments: &Arguments) -> Result<ExitCode, Error> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty() && value != "0");
        let (blessing, out) =
            (set("OPGAUGE_BLESS").is_some(), set("OPGAUGE_OUT").map(PathBuf::from));
        if (blessing || out.is_some()) && is_nextest() {
            let cause = "nextest gives each test a process of its own";
            return Err(Error::new(format!(
                "OPGAUGE_BLESS and OPGAUGE_OUT need `cargo test`: {cause}"
            )));
        }
        if blessing && suite.baseline.is_none() {
            return Err(Error::new("OPGAUGE_BLESS is set, but the suite names no baseline"));
        }
        out.as_deref().map(OutDir::claim).transpose().map_err(Error::new)?;

        let bench = Self::open(suite, blessing)?;
        let conclusion = libtest_mimic::run(arguments, bench.trials(arguments)?);
        let run = bench.finished();
        if run.results.is_empty() {
            return Ok(conclusion.exit_code());
        }
        // A filter may well name only cases that cannot be judged.
        let is_void = arguments.filter.is_none() && !bench.gate.unjudged(&run).is_empty();
        if let Some(path) = bench.suite.baseline.as_ref().filter(|_| blessing && !is_void) {
            bless(path, &run).map_err(Error::new)?;
            println!("Blessed {}.", path.display());
        }
        if let Some(out) = out {
            run.write(&out).map_err(Error::new)?;
            println!(
                "Report: {}",
                opgauge_reports::write(&run, &out).map_err(Error::new)?.display()
            );
        }
        if is_void {
            eprintln!("error: no answer was judged on {}", bench.target.backend().id());
            return Ok(ExitCode::FAILURE);
        }
        Ok(conclusion.exit_code())
    }

    pub(super) fn trials(self: &Arc<Self>, arguments: &Arguments) -> Result<Vec<Trial>, Error> {
        let mut selection: Selection = self.suite.selection.clone();
        // nextest starts a process for each test that it listed, which need not expand the others.
        if let Some(name) = arguments.filter.as_ref().filter(|_| arguments.exact && is_nextest()) {
            let Some(id) = name.strip_prefix(&self.prefix) else { return Ok(Vec::new()) };
            selection.globs = vec![id.to_owned()];
        }
        let ignored: Vec<_> = self.suite.ignored.iter().map(|glob| WildMatch::new(glob)).collect();
        let trial = |case: Case| {
            // Built-in cases are all covered, and building them here would be slow.
            let uncovered = !selection.paths.is_empty()
                && matches!(case.build(), Err(opgauge_cases::Error::NotCovered(_)));
            let ignore = uncovered || ignored.iter().any(|glob| glob.matches(case.id()));
            let (name, bench) = (format!("{}{}", self.prefix, case.id()), Arc::clone(self));
            Trial::ignorable_test(name, move || bench.test(&case)).with_ignored_flag(ignore)
        };
        Ok(self.cases(&selection)?.into_iter().map(trial).collect())
    }

    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        let own = self.suite.own_cases.iter().map(super::Case::finish);
        let mut cases = own.collect::<Result<Vec<_>, _>>()?;
        let is_named = cases.iter().any(|case| selection.globs == [case.id()]);
        if cases.is_empty() || !(selection.paths.is_empty() || is_named) {
            let mut selected = select(selection).map_err(Error::diagnosed)?;
            if let Subject::Kernel(_) = self.suite.subject {
                let is_lone = |built: opgauge_cases::Built| built.model.graph.node.len() == 1;
                selected.retain(|case| case.ops().len() <= 1 && case.build().map_or(true, is_lone));
            }
            cases.extend(selected);
        }
        let mut ids = HashSet::new();
        match cases.iter().find(|case| !ids.insert(case.id().to_owned())) {
            Some(twin) => Err(Error::new(format!("two cases are called `{}`", twin.id()))),
            None => Ok(cases),
        }
    }

    fn test(&self, case: &Case) -> Result<Completion, Failed> {
        let Some(measured) = check(case, &[&self.target], &self.settings)?.pop() else {
            let cause = self.target.unavailable().unwrap_or_default();
            return Err(format!("{} is unavailable: {cause}", self.target.backend().id()).into());
        };
        let mut result = measured.result;
        let tail = opgauge_engine::log_tail(&measured.outcome.log);
        if result.status.is_deviation() && !tail.is_empty() {
            result.log = Some(Log { path: None, tail: tail.to_owned() });
        }
        let outcome = self.gate.rule(&self.header, &result);
        let (status, reason) = (result.status, result.message.as_deref().unwrap_or_default());
        let was_judged = status.steps_down().is_some();
        // Without a baseline, nothing says that the case used to be judged.
        let is_gated = !self.blessing && (was_judged || self.suite.baseline.is_some());
        // A baseline in format 1 cannot list an inconclusive case, and accepts it.
        let is_excused =
            matches!(outcome, GateOutcome::Known(_)) || (is_gated && status.has_answer());
        let completion = if is_gated && outcome.fails() {
            let name = format!("{}{}", self.prefix, case.id());
            let rerun = format!("cargo test -- --exact {}", shell_word(&name));
            Err(opgauge_reports::explain(&result, &outcome, &rerun).into())
        } else if was_judged {
            Ok(Completion::Completed)
        } else if is_nextest() && !is_excused {
            Err(format!(
                "{status}, which nextest would show as passed; \
                 add it to the baseline or to Suite::ignore: {reason}"
            )
            .into())
        } else {
            Ok(Completion::ignored_with(reason))
        };
        self.results.lock().unwrap_or_else(PoisonError::into_inner).push(result);
        completion
    }

    fn finished(&self) -> Run {
        let mut results = self.results.lock().unwrap_or_else(PoisonError::into_inner);
        let mut run = Run {
            complete: true,
            backends: vec![self.target.record()],
            results: std::mem::take(&mut results),
            ..self.header.without_results()
        };
        run.settings.profile.clone_from(&self.suite.profile);
        run.sort();
        diagnose(&mut run);
        run
    }
}

fn is_nextest() -> bool {
    env::var_os("NEXTEST").is_some()
}
