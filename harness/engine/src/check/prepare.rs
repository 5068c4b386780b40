//! Makes a case ready for any backend under one rule: its inputs, what to expect, and its model.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opgauge_cases::{Built, Case};
use opgauge_judge::{Expected, Measured};
use opgauge_onnx::proto::{ModelProto, ValueInfoProto};
use opgauge_onnx::{Tensor, container};
use opgauge_reference::Readings;
use opgauge_reference::memory::{self, Reservation};
use opgauge_results::CaseResult;
use opgauge_runners::Inputs;

use super::describe::describe;
use super::readings::OtherReadings;
use crate::{CaseError, Profile, Rule};

/// For each element of an output: its true value and bound, the answer, and how that measures up.
const OUTPUT_BYTES: usize = 24 + size_of::<Measured>();

/// Where a case's expected outputs come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expect {
    /// The reference, or the stored outputs of a model that the reference cannot run.
    #[default]
    Reference,
    /// The outputs stored with the case.
    Stored,
    /// Nowhere. The backend's failures count, and an answer is `skipped`, since it is not judged.
    Nothing,
}

/// Why a case does not reach a backend.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    /// A limit of ours, which makes the result `skipped`.
    #[error("{0}")]
    Limit(String),
    #[error(transparent)]
    Case(CaseError),
}

impl From<opgauge_cases::Error> for Obstacle {
    fn from(error: opgauge_cases::Error) -> Self {
        match error {
            opgauge_cases::Error::NotCovered(reason) => Self::Limit(reason),
            other => Self::Case(Box::new(other).into()),
        }
    }
}

/// A case that is ready: what a backend is given, and what its answers are judged against.
#[derive(Clone)]
pub struct Check {
    pub(super) case: Case,
    /// The part of the result that is the same on every backend.
    pub(super) described: CaseResult,
    pub(super) preparing: Duration,
    pub(super) other_readings: Option<Arc<OtherReadings>>,
    model: ModelProto,
    inputs: Vec<Inputs>,
    expected: Vec<Vec<Expected>>,
    rule: Rule,
    independent: bool,
    _memory: Reservation,
}

impl Check {
    pub fn new(case: &Case, profile: &Profile, expect: Expect) -> Result<Self, Obstacle> {
        let (built, rule) = (case.build()?, profile.rule(case.ops(), case.dtype()));
        Self::of_built(case, &built, describe(case, &built), &rule, expect)
    }

    pub(super) fn of_built(
        case: &Case,
        built: &Built,
        mut described: CaseResult,
        rule: &Rule,
        expect: Expect,
    ) -> Result<Self, Obstacle> {
        let clock = Instant::now();
        let mut rule = rule.for_graph(&built.model.graph);
        let sets = || built.data_sets.iter().map(|set| &set.inputs);
        let prepare =
            |(name, tensor): &(String, Tensor)| (name.clone(), rule.prepare_input(tensor));
        let mut inputs: Vec<Inputs> = sets().map(|set| set.iter().map(prepare).collect()).collect();
        let computed = match expect {
            Expect::Reference => from_reference(case, built, &inputs, &rule),
            Expect::Stored => Err(Obstacle::Limit("as asked".to_owned())),
            Expect::Nothing => Ok((Vec::new(), None)),
        };
        let (expected, other_readings) = match (computed, from_stored(built)) {
            (Err(Obstacle::Limit(why)), Some(stored)) => {
                // Stored outputs come with no bounds, so only a plain tolerance can judge them.
                let mut profile = "";
                if rule.needs_bounds() {
                    rule = Profile::onnx().rule(case.ops(), case.dtype());
                    profile = " under the onnx profile";
                }
                described.notes.push(format!("judged against the stored outputs{profile}: {why}"));
                inputs = sets().cloned().collect();
                (stored, None)
            }
            (Err(_), None) if expect == Expect::Stored => {
                return Err(Obstacle::Limit("the case has no stored outputs".to_owned()));
            }
            (computed, _) => computed?,
        };
        let _memory = room_to_judge(expected.iter().flatten())
            .map_err(|it| Obstacle::Limit(it.to_string()))?;
        let model = declare_outputs(&built.model, &expected);
        let (case, preparing) = (case.clone(), clock.elapsed());
        let other_readings = other_readings.map(Arc::new);
        let independent = built.independent;
        Ok(Self {
            case,
            described,
            preparing,
            other_readings,
            model,
            inputs,
            expected,
            rule,
            independent,
            _memory,
        })
    }

    pub(crate) fn case(&self) -> &Case {
        &self.case
    }

    /// Whether the case's float data was drawn independently at random.
    pub(crate) fn has_independent_data(&self) -> bool {
        self.independent
    }

    /// The model as a backend gets it, with its outputs declared.
    pub fn model(&self) -> &ModelProto {
        &self.model
    }

    /// For a backend that needs every size declared: a model for each data set. There are none if
    /// the case has one set, or is a user's model, which is judged as it ships.
    pub(super) fn fixed_models(&self) -> Vec<ModelProto> {
        if self.inputs.len() == 1 || !self.case.is_generated() {
            return Vec::new();
        }
        let fixed = |(inputs, expected): (&Inputs, &Vec<Expected>)| {
            let mut model = self.model.clone();
            let input =
                |(name, it): &(String, Tensor)| ValueInfoProto::new(name, it.dtype(), it.shape());
            model.graph.input = inputs.iter().map(input).collect();
            for output in &mut model.graph.output {
                *output = ValueInfoProto::untyped(&output.name);
            }
            declare_outputs(&model, std::slice::from_ref(expected))
        };
        self.inputs.iter().zip(&self.expected).map(fixed).collect()
    }

    /// Each data set's inputs as a backend gets them: rounded, if the profile says so.
    pub fn inputs(&self) -> &[Inputs] {
        &self.inputs
    }

    /// Each data set's true outputs and their bounds, under the first reading of the spec. Empty
    /// under [`Expect::Nothing`].
    pub fn expected(&self) -> &[Vec<Expected>] {
        &self.expected
    }

    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// Forgets what describes an output as a whole, so that no element's grade depends on the
    /// others. `may_be_exact` says whether the operator is one that never rounds.
    pub(crate) fn element_by_element(mut self, may_be_exact: bool) -> Self {
        for output in self.expected.iter_mut().flatten() {
            output.compound = false;
            output.exact &= may_be_exact;
        }
        self
    }

    /// Asks the same answers of another model with the same inputs and outputs, such as a rewrite.
    pub fn asked_of(self, model: ModelProto) -> Self {
        Self { model: declare_outputs(&model, &self.expected), ..self }
    }
}

fn from_reference(
    case: &Case,
    built: &Built,
    inputs: &[Inputs],
    rule: &Rule,
) -> Result<(Vec<Vec<Expected>>, Option<OtherReadings>), Obstacle> {
    let errors = rule.error_model(built.independent);
    let mut so_far = Vec::new();
    let sets = inputs.iter().map(|inputs| {
        let (outputs, left) = Readings::first(&built.model, inputs, &errors)?;
        so_far.push(room_to_judge(&outputs)?);
        Ok::<_, opgauge_reference::Error>((outputs, left))
    });
    let (expected, left): (_, Vec<Readings>) = sets.collect::<Result<_, _>>().map_err(|error| {
        let (case, cause) = (case.id().to_owned(), error.to_string());
        match error {
            opgauge_reference::Error::Unsupported(_) | opgauge_reference::Error::Declined(_) => {
                Obstacle::Limit(cause)
            }
            opgauge_reference::Error::Invalid(_) => {
                Obstacle::Case(CaseError::Malformed { case, cause })
            }
            opgauge_reference::Error::Panicked(_) => Obstacle::Case(CaseError::Panicked { case }),
        }
    })?;
    let has_others = !left.iter().all(Readings::is_empty);
    Ok((expected, has_others.then(|| OtherReadings { model: built.model.clone(), errors, left })))
}

fn room_to_judge<'a>(
    outputs: impl IntoIterator<Item = &'a Expected>,
) -> Result<Reservation, opgauge_reference::Error> {
    let bytes = |it: &Expected| it.len() * OUTPUT_BYTES + size_of_val(&it.alternatives[..]);
    memory::reserve(outputs.into_iter().map(bytes).sum())
}

fn from_stored(built: &Built) -> Option<Vec<Vec<Expected>>> {
    let sets = built.data_sets.iter().map(|set| {
        let stored = set.stored.as_ref()?;
        let named = container::names(&built.model.graph.output, stored).into_iter().zip(stored);
        Some(named.map(|(name, tensor)| Expected::from_tensor(&name, tensor)).collect())
    });
    sets.collect()
}

/// Converters need the type and shape of each output, which only evaluation reveals.
fn declare_outputs(model: &ModelProto, expected: &[Vec<Expected>]) -> ModelProto {
    let mut model = model.clone();
    let Some(first) = expected.first() else { return model };
    let mut declared = false;
    for output in model.graph.output.iter_mut().filter(|it| matches!(it.dtype(), Ok(None))) {
        let length = container::length_name(&output.name);
        let values = expected.iter().flatten().filter(|value| value.name == output.name);
        let shapes: Vec<_> = values.clone().map(|value| &value.shape[..]).collect();
        if let Some(value) = values.clone().next() {
            *output = ValueInfoProto::covering(&output.name, value.dtype, &shapes);
        } else if let Some((kind, dtype)) =
            first.iter().find(|it| it.name == length).and_then(|it| it.opens)
        {
            output.r#type = Some(kind.of(dtype));
        }
        declared = true;
    }
    if declared {
        let stated = model.ir_version;
        model.set_lowest_ir_version();
        model.ir_version = model.ir_version.max(stated);
    }
    model
}
