//! Gives each blocker its repair: a change to the whole model, or a rewrite of its nodes.

use std::collections::HashMap;

use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{DType, Tensor};
use opgauge_results::Verdict;
use opgauge_results::audit::{Rejection, Remedy};
use opgauge_runners::Inputs;

use super::plan::Plan;
use super::rescale::{self, Ranges};
use super::search::{Choice, OnCases};
use super::selections::at_fixed_sizes;
use crate::audit::probe::kind;
use crate::audit::{Cause, Found};
use crate::check::Precision;
use crate::edit::{Edits, unused_mark};
use crate::pass::visit;
use crate::rules::{self, Context};
use crate::{Dependence, Error, Lab, Operand, Piece, Step, Walk};

/// What can be done about one blocker.
#[derive(Clone, Default)]
pub(crate) struct Mending {
    pub remedy: Option<Remedy>,
    pub rejected: Vec<Rejection>,
    pub edits: Edits,
    /// The edits fix sizes that varied, so that more can be folded.
    pub fixes_sizes: bool,
}

pub(crate) struct Mender<'a> {
    pub(super) lab: Lab<'a>,
    pub(super) allows_limits: bool,
    pub(super) context: Context,
    /// Whether the backend holds 64-bit values in 32 bits, once that is known.
    narrows: Option<bool>,
    /// By the kinds of a group's nodes.
    pub(super) choices: HashMap<Vec<u64>, Choice>,
    pub(super) on_cases: HashMap<(&'static str, String, Option<DType>), OnCases>,
}

impl<'a> Mender<'a> {
    pub fn new(lab: Lab<'a>, allows_limits: bool) -> Self {
        let (context, choices, on_cases) = Default::default();
        Self { lab, allows_limits, context, narrows: None, choices, on_cases }
    }

    /// A mending for each blocker of the piece's model. The `samples` show how large its values get.
    pub fn mend(
        &mut self,
        piece: &Piece,
        samples: &[Inputs],
        found: &[Found],
    ) -> Result<Vec<Mending>, Error> {
        let mut mendings = Vec::new();
        self.mend_into(piece, samples, found, &mut mendings)?;
        Ok(mendings)
    }

    /// The same, but what was found before an error stays in `mendings`.
    pub fn mend_into(
        &mut self,
        piece: &Piece,
        samples: &[Inputs],
        found: &[Found],
        mendings: &mut Vec<Mending>,
    ) -> Result<(), Error> {
        let mut steps: HashMap<_, _> = found
            .iter()
            .flat_map(|it| it.places.iter().flatten())
            .map(|node| (&node.output, None))
            .collect();
        // A rule that failed may do better on the values that the model has now.
        self.choices.retain(|_, choice| choice.plans.is_some());
        if !steps.is_empty() {
            self.context =
                Context { mark: unused_mark(&piece.model), narrows: self.narrows(piece)? };
            visit(Walk::new(&piece.model, &piece.inputs), self.lab.watch, &mut |it| {
                steps
                    .get_mut(&it.step.node.output)
                    .into_iter()
                    .for_each(|slot| *slot = Some(it.step.clone()));
                Ok(())
            })?;
        }
        let is_half = Precision::of(self.lab.profile(), &piece.model).working == Some(DType::F16);
        let has_f16 = steps
            .values()
            .flatten()
            .flat_map(|step| &step.operands)
            .any(|it| it.tensor.dtype() == DType::F16);
        let rescalings = match (is_half || has_f16) && found.iter().any(Found::is_a_miss) {
            true => rescale::all(
                piece,
                samples,
                &Ranges::of(&piece.model, samples, self.lab.watch)?,
                &self.context,
                self.lab.watch,
            )?,
            false => Vec::new(),
        };
        let mut selections = None;
        for found in found {
            let rescaling = rescalings.iter().find(|it| {
                found.is_a_miss() && found.places.iter().flatten().any(|node| it.cures(node))
            });
            let mut mending = Mending::default();
            let remedy = |rule: &str| {
                Some(Remedy {
                    rule: rule.to_owned(),
                    status: Verdict::SKIPPED,
                    limits: Vec::new(),
                    cases: 0,
                })
            };
            match (found.cause, rescaling) {
                (Cause::Imports, _) => {
                    mending.remedy =
                        remedy("only the imports that it uses, the default domain first")
                }
                (Cause::Opset(opset), _) => {
                    mending.remedy = remedy(&format!("the whole model at opset {opset}"))
                }
                (Cause::Functions, _) => mending.remedy = remedy("its functions inlined"),
                (Cause::Sizes | Cause::Unknown, _) => {}
                (Cause::Nodes, Some(it)) => {
                    (mending.remedy, mending.edits) = (remedy(it.summary), it.edits.clone())
                }
                (Cause::Nodes, None) => {
                    let group = |place: &Vec<NodeProto>| {
                        place
                            .iter()
                            .map(|node| steps[&node.output].clone())
                            .collect::<Option<Vec<_>>>()
                    };
                    for group in found.places.iter().filter_map(group) {
                        self.mend_place(&group, found, &mut mending)?;
                    }
                    if mending.remedy.is_none() && selections.is_none() {
                        selections = Some(at_fixed_sizes(piece, &self.context, self.lab.watch)?);
                    }
                    let cure = selections.iter().flatten().find(|it| {
                        mending.remedy.is_none()
                            && found.places.iter().flatten().any(|node| it.cures(node))
                    });
                    if let Some(it) = cure {
                        (mending.remedy, mending.edits) = (remedy(it.summary), it.edits.clone());
                        mending.fixes_sizes = true;
                    }
                }
            }
            mendings.push(mending);
        }
        Ok(())
    }

    fn mend_place(
        &mut self,
        group: &[Step],
        found: &Found,
        mending: &mut Mending,
    ) -> Result<(), Error> {
        let Choice { plans, mut rejected } = self.choose(group, Some(found), 0)?;
        if group.iter().all(|step| step.dependence == Dependence::Shape) {
            let why = "it depends on symbolic sizes. Give `model fix` --shape to fold it".into();
            rejected.insert(0, Rejection { rule: rules::general::FOLDING.summary.into(), why });
        }
        mending.rejected.extend(
            rejected.into_iter().filter(|it| !mending.rejected.contains(it)).collect::<Vec<_>>(),
        );
        // A group that no one rewrite cures may hold nodes of a kind that is known to need one.
        let known = |(position, step): (usize, &Step)| {
            let (plans, remedy) = self.choices.get(&vec![kind(step), 1])?.plans.clone()?;
            Some((Plan { position, ..plans[0] }, remedy))
        };
        let (own, mut remedies): (Vec<_>, Vec<_>) =
            group.iter().enumerate().filter_map(known).unzip();
        let Some((plans, remedy)) = plans.or(remedies.pop().map(|remedy| (own, remedy))) else {
            return Ok(());
        };
        for plan in plans {
            if let Some(replacement) = self.write(plan, &group[plan.position], 0)? {
                mending.edits.insert(group[plan.position].node, replacement);
                mending.remedy.get_or_insert_with(|| remedy.clone());
            }
        }
        Ok(())
    }

    /// Whether a number that needs more than 32 bits is lost on its way through the backend.
    fn narrows(&mut self, piece: &Piece) -> Result<bool, Error> {
        if self.narrows.is_none() {
            let [x, sum] = [1i64 << 40, 1 << 41].map(|n| Tensor::vector(DType::I64, [n, 0]));
            let add = NodeProto { name: "add".into(), ..NodeProto::new("Add", ["x", "x"], ["y"]) };
            let mut wide = Piece::new(
                &piece.model,
                vec![add],
                &[Operand::new("x", x, Dependence::Data)],
                &["y"],
            );
            wide.declare(std::slice::from_ref(&sum));
            self.narrows =
                Some(self.lab.try_piece(&wide)?.outcome.answer(0).is_none_or(|got| got != [sum]));
        }
        Ok(self.narrows == Some(true))
    }
}
