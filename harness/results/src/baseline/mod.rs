//! A baseline: the deviations from `pass` that are known, with their reasons and measured error.

mod bless;
mod fold;
mod index;
mod limit;
mod read;
mod write;

use serde::Deserialize;
use wildmatch::WildMatch;

pub use bless::Unmeasured;
use index::{Patterns, Place, has_wildcard};
pub use limit::Growth;
pub(crate) use limit::Limit;

use crate::backend::unversioned;
use crate::{Host, Status};

/// The version of baselines that blessing writes, unless a backend is erratic.
const FORMAT: u32 = 2;
/// The newest version, which adds the list of erratic backends.
const FORMAT_WITH_ERRATIC: u32 = 3;

/// The known deviations of one or more backends.
#[derive(Clone, Debug, PartialEq)]
pub struct Baseline {
    format: u32,
    /// The comments at the top of the file.
    comments: Vec<String>,
    /// Globs for the backends that corrupt or misread their memory, so that a crash may come and
    /// go, and a wrong answer may differ from run to run.
    erratic: Vec<String>,
    entries: Vec<Entry>,
    index: Patterns,
}

/// A baseline under which every case must pass.
impl Default for Baseline {
    fn default() -> Self {
        Self::new(FORMAT, Vec::new(), Vec::new())
    }
}

/// Cases that deviate in one way, for one reason.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    /// A glob for a backend's id, with or without its version. Absent for every backend.
    backend: Option<String>,
    /// The entry applies only on hosts that meet all of these.
    #[serde(default, deserialize_with = "read::one_or_many")]
    cpu: Vec<CpuCondition>,
    #[serde(deserialize_with = "read::one_or_many")]
    pub status: Vec<Status>,
    pub varies: Option<Varies>,
    pub reason: Option<String>,
    /// The message of one of the cases, to help whoever writes the reason.
    example: Option<String>,
    #[serde(deserialize_with = "read::one_or_many")]
    cases: Vec<Pattern>,
    #[serde(skip)]
    comments: Vec<String>,
}

/// Why an entry's cases may also pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Varies {
    /// The backend picks its kernels by CPU.
    Cpu,
    /// The backend is flaky.
    Run,
}

/// An architecture or a feature that a host must have, or lack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
struct CpuCondition {
    word: String,
    present: bool,
}

/// A case's id or a glob for ids, with the error measured on those cases.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pattern {
    text: String,
    /// `None` if the text is one id.
    glob: Option<WildMatch>,
    pub limit: Limit,
}

impl Pattern {
    fn glob(text: impl Into<String>, limit: Limit) -> Self {
        let text = text.into();
        Self { glob: has_wildcard(&text).then(|| WildMatch::new(&text)), text, limit }
    }

    /// Names one case, even if its id holds `*` or `?`.
    fn literal(id: impl Into<String>, limit: Limit) -> Self {
        Self { text: id.into(), glob: None, limit }
    }

    fn matches(&self, case: &str) -> bool {
        self.glob.as_ref().map_or_else(|| self.text == case, |glob| glob.matches(case))
    }
}

impl Baseline {
    fn new(format: u32, comments: Vec<String>, entries: Vec<Entry>) -> Self {
        Self { format, comments, erratic: Vec::new(), index: Patterns::new(&entries), entries }
    }

    /// Whether it allows for crashes that come and go on this backend.
    pub fn is_erratic(&self, backend: &str) -> bool {
        self.erratic.iter().any(|glob| names(glob, backend))
    }

    /// Whether it says which cases are `skipped` or `inconclusive`. Format 1 could not, so it
    /// cannot tell one that always was from one that used to pass.
    pub fn lists_unjudged(&self) -> bool {
        self.format > 1
    }

    /// Every pattern that names this case for this backend and host, with its entry.
    pub(crate) fn known(
        &self,
        case: &str,
        backend: &str,
        host: Option<&Host>,
    ) -> Vec<(&Entry, &Pattern)> {
        self.places(case, backend, host).into_iter().map(|place| self.at(place)).collect()
    }

    fn places(&self, case: &str, backend: &str, host: Option<&Host>) -> Vec<Place> {
        let mut places = self.index.matching(&self.entries, case);
        places.retain(|&(entry, _)| self.entries[entry].applies(backend, host));
        places
    }

    fn at(&self, (entry, pattern): Place) -> (&Entry, &Pattern) {
        (&self.entries[entry], &self.entries[entry].cases[pattern])
    }

    /// How many entries still lack a reason.
    pub fn unexplained(&self) -> usize {
        self.entries.iter().filter(|entry| entry.reason.is_none()).count()
    }
}

impl Entry {
    fn applies(&self, backend: &str, host: Option<&Host>) -> bool {
        let meets = |c: &CpuCondition| host.is_some_and(|host| host.has(&c.word) == c.present);
        self.cpu.iter().all(meets) && self.backend.as_ref().is_none_or(|glob| names(glob, backend))
    }
}

/// Whether a glob names a backend's id, with or without its version.
fn names(glob: &str, backend: &str) -> bool {
    let glob = WildMatch::new(glob);
    glob.matches(backend) || glob.matches(&unversioned(backend))
}
