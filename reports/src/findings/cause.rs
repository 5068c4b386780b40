//! Reads from one result why it did not pass, in terms that do not vary between cases.

use opgauge_onnx::DType;
use opgauge_results::{BackendRecord, CaseResult, Element, Stage, Status, TraitKind, Weight};

/// Why a result is not a plain pass.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// Finite inputs give values outside their bounds.
    Values,
    /// The only misses are in the last few elements.
    Tail,
    /// The only misses are at NaN or infinity.
    Specials,
    /// The output has the wrong shape or type.
    Form,
    /// One of the backend's traits accounts for the misses.
    Trait(TraitKind),
    /// An error, a crash or a timeout.
    Failure {
        status: Status,
        stage: Option<Stage>,
        gist: String,
    },
    Refusal {
        stage: Option<Stage>,
        gist: String,
    },
    /// A node ran on the CPU instead of the device.
    LeftDevice,
}

impl Cause {
    /// What is amiss with the answer, if anything, and then with the placement.
    pub(super) fn of(
        result: &CaseResult,
        backend: &BackendRecord,
    ) -> impl Iterator<Item = Self> + use<> {
        let (status, stage) = (*result.status, result.stage);
        let answer = match status {
            Status::Imprecise | Status::Wrong => Some(Self::of_miss(result, backend)),
            Status::Error | Status::Crash | Status::Timeout => {
                Some(Self::Failure { status, stage, gist: gist(result) })
            }
            Status::Unsupported => Some(Self::Refusal { stage, gist: gist(result) }),
            Status::Pass | Status::Fallback | Status::Inconclusive | Status::Skipped => None,
        };
        let left = status == Status::Fallback
            || (matches!(status, Status::Imprecise | Status::Wrong)
                && result.placement.left_the_device());
        answer.into_iter().chain(left.then_some(Self::LeftDevice))
    }

    fn of_miss(result: &CaseResult, backend: &BackendRecord) -> Self {
        let explaining = result.evidence.iter().find(|evidence| {
            evidence.weight == Weight::Explains
                && backend.traits.iter().any(|known| known.kind == evidence.kind)
        });
        let finite_miss = result.plot.as_ref().is_some_and(|plot| plot.reach.is_some());
        match explaining.map(|evidence| evidence.kind) {
            Some(TraitKind::PositionDependent) | None => {}
            Some(kind) => return Self::Trait(kind),
        }
        if result.worst.is_empty() && result.metrics.max_abs.is_none() {
            Self::Form
        } else if !finite_miss && !result.worst.is_empty() && result.worst.iter().all(is_special) {
            Self::Specials
        } else if result.miss_span.is_some_and(|span| span.tail().is_some()) {
            Self::Tail
        } else {
            Self::Values
        }
    }

    /// Whether ordinary models are unlikely to meet it.
    pub(super) fn is_corner(&self) -> bool {
        matches!(self, Self::Specials | Self::Trait(TraitKind::NarrowsF64))
    }
}

pub(super) fn is_special(element: &Element) -> bool {
    let mut values = element.inputs.iter().chain([&element.expected]);
    values.any(|value| value.decimal.parse::<f64>().is_ok_and(|value| !value.is_finite()))
}

/// The words of the backend's message, less those that vary with the case: numbers, paths, types,
/// quoted names, and the names of its operators and nodes.
fn gist(result: &CaseResult) -> String {
    let is_named = |word: &str| {
        result.ops.iter().any(|op| op.eq_ignore_ascii_case(word))
            || result.nodes.iter().any(|node| node.name == word)
    };
    let varies = |word: &str| {
        word.is_empty()
            || word.contains(|c: char| c.is_ascii_digit())
            || matches!(word, "float" | "double" | "bool")
            || DType::ALL.iter().any(|dtype| dtype.name() == word)
            || is_named(word)
    };
    let message = result.message.as_deref().unwrap_or_default();
    let words = message
        .split_whitespace()
        .filter(|token| !token.contains(['/', '\'']))
        .flat_map(|token| token.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| !varies(word)).collect::<Vec<_>>().join(" ")
}
