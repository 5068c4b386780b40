//! Describes a conformance suite: a backend, a selection of cases and a baseline.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use opgauge_cases::{Opsets, Selection};

use super::kernel::Kernel;
use super::trials::Bench;
use super::{Case, DType, Element, Engine, Error, Operands, Outputs, engine};

/// How many of the built-in cases a suite holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tier {
    /// A few for each operator.
    Smoke,
    /// The default.
    Standard,
    /// All of them, the slow ones included.
    Full,
}

/// Cases to run on one backend, each as a test.
///
/// Backends run in copies of the test executable, which become runners when they reach
/// [`Suite::backend`], [`Suite::engine`] or [`Suite::kernel`]. So make every suite at the start
/// of `main`, before running any.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    pub(super) subject: Subject,
    pub(super) selection: Selection,
    pub(super) own_cases: Vec<Case>,
    pub(super) ignored: Vec<String>,
    pub(super) profile: Option<String>,
    pub(super) baseline: Option<PathBuf>,
    pub(super) timeout: Option<Duration>,
}

#[derive(Clone)]
pub(super) enum Subject {
    Spec(String),
    Engine(String),
    /// An engine that runs single nodes only.
    Kernel(String),
}

impl Suite {
    /// Measures any backend that `--backend` accepts, such as `"tract"` or `"ort@1.32.0"`.
    pub fn backend(spec: impl Into<String>) -> Self {
        crate::serve_builtin();
        Self::of(Subject::Spec(spec.into()))
    }

    /// Measures your own engine, under this name. `make` is called only in child processes.
    pub fn engine<E: Engine>(name: &str, make: impl FnOnce() -> E) -> Self {
        engine::serve_if_asked(name, make);
        Self::of(Subject::Engine(name.to_owned()))
    }

    /// Measures a closure as the operator `op`, on the cases of type `T` that are one such node.
    pub fn kernel<T: Element, O: Outputs>(
        op: &str,
        kernel: impl FnMut(&Operands<T>) -> O + 'static,
    ) -> Self {
        let name = format!("{op}-{}", T::DTYPE);
        engine::serve_if_asked(&name, || Kernel(kernel, PhantomData));
        Self::of(Subject::Kernel(name)).ops([op]).dtypes([T::DTYPE])
    }

    fn of(subject: Subject) -> Self {
        let selection = Selection::default();
        Self {
            subject,
            selection,
            own_cases: Vec::new(),
            ignored: Vec::new(),
            profile: None,
            baseline: None,
            timeout: None,
        }
    }

    /// Keeps only the cases whose ids match one of these globs.
    pub fn globs(mut self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.globs.extend(globs.into_iter().map(Into::into));
        self
    }

    /// Keeps only the cases whose graph contains one of these operators.
    pub fn ops(mut self, ops: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.ops.extend(ops.into_iter().map(Into::into));
        self
    }

    /// Keeps only the cases of these types.
    pub fn dtypes(mut self, dtypes: impl IntoIterator<Item = DType>) -> Self {
        self.selection.dtypes.extend(dtypes.into_iter().map(|dtype| dtype.0));
        self
    }

    /// Makes the cases at these opsets, leaving out those that do not exist there.
    pub fn opsets(mut self, opsets: impl IntoIterator<Item = i64>) -> Self {
        self.selection.opsets = Opsets::Only(opsets.into_iter().collect());
        self
    }

    /// Chooses how many of the built-in cases to run.
    pub fn tier(mut self, tier: Tier) -> Self {
        self.selection.tier = match tier {
            Tier::Smoke => opgauge_cases::Tier::Smoke,
            Tier::Standard => opgauge_cases::Tier::Standard,
            Tier::Full => opgauge_cases::Tier::Full,
        };
        self
    }

    /// Adds your own cases, in place of the built-in ones: TOML files or ONNX test folders.
    pub fn cases(mut self, path: impl Into<PathBuf>) -> Self {
        self.selection.paths.push(path.into());
        self
    }

    /// Adds a case built in code, in place of the built-in ones. No filter leaves it out.
    pub fn case(mut self, case: Case) -> Self {
        self.own_cases.push(case);
        self
    }

    /// Lists the cases that match these globs as ignored tests.
    pub fn ignore(mut self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ignored.extend(globs.into_iter().map(Into::into));
        self
    }

    /// Judges by this profile, a name or a file, in place of the backend's default.
    pub fn profile(mut self, profile: impl Into<String>) -> Self {
        self.profile = Some(profile.into());
        self
    }

    /// Makes a test pass when its result is as this file says. Without a baseline, a test fails
    /// unless its case passes.
    pub fn baseline(mut self, path: impl Into<PathBuf>) -> Self {
        self.baseline = Some(path.into());
        self
    }

    /// Sets the time allowed for each case.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// A trial named `BACKEND::CASE` for each case, for a harness that has other tests too.
    pub fn trials(self, arguments: &Arguments) -> Result<Vec<Trial>, Error> {
        Bench::new(self)?.trials(arguments)
    }

    /// Runs the suite as a test executable's `main`.
    ///
    /// With `OPGAUGE_BLESS=1` in the environment it creates or updates the baseline, and with
    /// `OPGAUGE_OUT=DIR` it writes results.json and report.html.
    pub fn run(self) -> ExitCode {
        Bench::run(self, &Arguments::from_args()).unwrap_or_else(|error| {
            eprintln!("error: {error}");
            ExitCode::from(2)
        })
    }
}
