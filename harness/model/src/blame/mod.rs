//! Finds the nodes that a wrong answer comes from, and ranks them by their effect on the outputs.
//!
//! The backend runs the real graph, and shows the values between the units that it may fuse. That
//! gives each unit's own error. The reference then makes just that error, to see what it does.

mod effect;
pub(crate) mod marks;
mod miss;
pub(crate) mod narrow;
mod on_backend;
mod survey;

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::NodeProto;
use opgauge_results::Verdict;
use opgauge_results::audit::Finding;
use opgauge_results::layers::Culprit;
use opgauge_results::real::Real;

use crate::check::Expectation;
use crate::deviation::of_worst;
use crate::trace::{Nodes, Trace};
use crate::{Error, Lab, Piece};
pub(crate) use effect::{Effect, Effects};
use marks::Marks;
use miss::Miss;
use narrow::{Narrowed, narrow};
pub(crate) use on_backend::OnBackend;
pub(crate) use survey::{LocalError, Source, Survey, VisitedNode, survey};

/// How many kinds of unit have their effect measured. Each costs a pass.
const MOST_KINDS: usize = 8;
/// Units of one kind count as one fault if their errors are within this factor of the worst.
const ALIKE: f64 = 16.0;
/// How many units of one fault are cut out to see which of their nodes it lies in.
const MOST_CUT: usize = 4;
/// A fault that leaves the model right by itself is still named if it has this part of the error.
const NOTABLE: f64 = 0.3;

pub(crate) const MISSHAPEN: &str = "its output has the wrong shape";

/// Nodes that are at fault in one way.
pub(crate) struct Fault {
    /// The nodes of each place where it occurs.
    pub places: Vec<Vec<NodeProto>>,
    /// The smallest model that shows it, unless only the whole one does.
    pub example: Option<Piece>,
    pub finding: Finding,
    pub effect: Effect,
    pub share: f64,
}

impl Fault {
    pub fn culprit(&self) -> Culprit {
        let mut nodes: Vec<String> = Vec::new();
        for node in self.places.iter().flatten() {
            nodes.extend(
                (!nodes.iter().any(|it| it == node.label())).then(|| node.label().to_owned()),
            );
        }
        Culprit {
            nodes,
            ops: ops(self.places.iter().take(1).flatten()),
            share: self.share,
            alone: Real(self.effect.error),
            status: self.finding.status,
            message: self.finding.message.clone().unwrap_or_default(),
        }
    }
}

fn ops<'n>(nodes: impl IntoIterator<Item = &'n NodeProto>) -> Vec<String> {
    nodes.into_iter().map(|node| node.operator().into_owned()).collect()
}

/// What makes `answer` miss, worst first. The expectation's model is the one that gave it.
pub(crate) fn on_backend(
    expectation: &Expectation,
    answer: &[Tensor],
    lab: Lab,
) -> Result<Vec<Fault>, Error> {
    let (trace, watch) = (Trace::new(&expectation.piece, lab.watch)?, lab.watch);
    let look = |marks| {
        let mut source = OnBackend::new(&trace, marks, lab);
        survey(&trace, &mut source, expectation.precision, watch, &mut |_| {})
    };
    let error =
        |outputs: &[Tensor]| of_worst(&expectation.truth, outputs).map(|it| it.relative.0.min(1.0));
    let is_same_error = |outputs: Option<&[Tensor]>| match (error(answer), outputs.map(error)) {
        (Some(whole), Some(Some(marked))) => (whole / 2.0..=whole * 2.0).contains(&marked),
        (whole, marked) => whole.is_none() && marked.is_some(),
    };
    let marks = marks::coarse(&trace);
    let mut survey = look(marks.clone())?;
    if !is_same_error(survey.outputs.as_deref()) {
        (watch.say)("looking for the fusion that taking values spoils");
        let (mut harmless, mut pending) = (Marks::new(), vec![marks::by_kind(&trace, &marks)]);
        let bytes =
            marks.iter().filter_map(|name| trace.form(name)).map(|it| it.bytes()).sum::<usize>();
        while let Some(mut kinds) = pending.pop().filter(|_| bytes <= 2 * on_backend::STRETCH_BYTES)
        {
            let tried: Marks = harmless.iter().chain(kinds.iter().flatten()).copied().collect();
            let keeps_it = tried.len() < marks.len() && {
                let outcome = lab.try_piece(&on_backend::marked(&trace, &tried))?.outcome;
                is_same_error(outcome.answer(0).and_then(|got| got.get(..answer.len())))
            };
            match kinds.len() {
                _ if keeps_it => harmless = tried,
                ..2 => {}
                count => pending.extend([kinds.split_off(count / 2), kinds]),
            }
        }
        survey = look(harmless)?;
    }
    // An output with the right elements in the wrong shape looks right to the survey.
    let outputs = trace.graph().output.iter().zip(answer).zip(&expectation.truth);
    let misshapen = outputs
        .filter(|((_, got), truth)| got.shape() != truth.shape() && got.len() == truth.len());
    survey.local_errors.extend(misshapen.map(|((it, _), _)| LocalError {
        value: &it.name,
        relative: f64::INFINITY,
        delta: None,
    }));

    let effects = Effects { expectation, answer, local_errors: &survey.local_errors, watch };
    let mut faults = Vec::new();
    for fault in suspects(&trace, &survey, &effects)? {
        faults.extend(narrowed(fault, &trace, &survey, &effects, lab)?);
    }
    ranked(merged(faults, &effects)?, &effects)
}

/// The units of each kind whose error matters to the outputs.
pub(crate) fn suspects(
    trace: &Trace,
    survey: &Survey,
    effects: &Effects,
) -> Result<Vec<Fault>, Error> {
    let cones: Vec<_> = survey
        .local_errors
        .iter()
        .map(|local_error| trace.cone(local_error.value, |it| survey.seen.contains(it)))
        .collect();
    let kind = |at: usize| ops(cones[at].iter().map(|&index| trace.node(index)));
    let mut order: Vec<_> = (0..cones.len()).collect();
    order.sort_by(|&a, &b| {
        survey.local_errors[b].relative.total_cmp(&survey.local_errors[a].relative)
    });
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for at in order {
        let size = |at: usize| survey.local_errors[at].relative.min(1.0);
        match groups
            .iter_mut()
            .find(|it| kind(it[0]) == kind(at) && size(at) * ALIKE >= size(it[0]))
        {
            Some(group) => group.push(at),
            None => groups.push(vec![at]),
        }
    }
    let (mut faults, mut nearest) = (Vec::new(), None::<Fault>);
    for mut local_errors in groups.into_iter().take(MOST_KINDS) {
        let worst = survey.local_errors[local_errors[0]].relative;
        // Beside a fault that explains the whole error, one a thousand times smaller is not worth a pass.
        let dwarfs = |it: &Fault| {
            it.effect.error >= 0.9 * effects.total().min(1.0)
                && survey.local_errors[it.effect.local_errors[0]].relative.min(1.0) > 1e3 * worst
        };
        if faults.iter().any(dwarfs) {
            break;
        }
        local_errors.sort_unstable();
        let place =
            |&at: &usize| cones[at].iter().map(|&index| trace.node(index).clone()).collect();
        let places = local_errors.iter().map(place).collect();
        let is_misshapen = survey.local_errors[local_errors[0]].delta.is_none();
        let effect = effects.of(local_errors)?;
        let alone = effects.expectation.judge(&effect.outputs, None, effects.watch)?.finding.status;
        let message = match worst {
            _ if is_misshapen => MISSHAPEN.to_owned(),
            f64::INFINITY => "it gives NaN or infinity".to_owned(),
            _ => format!("it adds a relative error of {}", Real(worst)),
        };
        let status = if alone.is_failure() { alone } else { Verdict::IMPRECISE };
        let is_notable = alone.is_failure() || effect.error >= NOTABLE * effects.total().min(1.0);
        let fault = Fault {
            places,
            example: None,
            finding: Finding::new(status, message),
            effect,
            share: 0.0,
        };
        if is_notable {
            faults.push(fault);
        } else if nearest.as_ref().is_none_or(|it| it.effect.error < fault.effect.error) {
            nearest = Some(fault);
        }
    }
    faults.extend(nearest.filter(|it| faults.is_empty() && it.effect.error > 0.0));
    Ok(faults)
}

/// Cuts each of a fault's units out, to see which of its nodes are needed. A fault may so become several.
fn narrowed(
    fault: Fault,
    trace: &Trace,
    survey: &Survey,
    effects: &Effects,
    lab: Lab,
) -> Result<Vec<Fault>, Error> {
    (lab.watch.say)("cutting a fault down to its nodes");
    let local_errors: Vec<_> =
        fault.effect.local_errors.iter().map(|&at| &survey.local_errors[at]).collect();
    let cones: Vec<Nodes> = local_errors
        .iter()
        .map(|local_error| trace.cone(local_error.value, |it| survey.seen.contains(it)))
        .collect();
    let pieces = trace.cut(&cones[..cones.len().min(MOST_CUT)], lab.watch)?;
    let (mut places, mut example, mut positions) =
        (Vec::new(), None::<Narrowed>, None::<Vec<usize>>);
    let is_shared = |found: &Narrowed| {
        let mut own = found.nodes.iter().filter_map(|node| trace.producer(node.output.first()?));
        own.next().is_some_and(|first| !trace.is_data(first)) && own.next().is_none()
    };
    for (at, (cone, local_error)) in cones.iter().zip(local_errors).enumerate() {
        let nodes: Vec<_> = cone.iter().map(|&index| trace.node(index)).collect();
        let at_positions = |positions: &Vec<usize>| {
            positions.iter().map(|&at| nodes[at].clone()).collect::<Vec<_>>()
        };
        // Nodes on sizes and constants are in no unit, and may serve several.
        let shared = example.as_ref().filter(|it| is_shared(it)).map(|it| it.nodes.clone());
        let as_before = positions.as_ref().map(at_positions).or(shared);
        let Some(piece) = pieces.get(at).filter(|it| !it.inputs.is_empty()) else {
            places.push(as_before.unwrap_or_else(|| fault.places[at].clone()));
            continue;
        };
        let Some(miss) = Miss::of(piece, local_error, effects.expectation.precision, lab)? else {
            places.push(as_before.unwrap_or_else(|| fault.places[at].clone()));
            continue;
        };
        let fails = |part: &Piece| miss.lies_in(part);
        if let Some(as_before) = as_before.filter(|_| positions.is_some()) {
            let own = Trace::new(piece, lab.watch)?;
            let kept = own.with_coders(
                as_before.iter().filter_map(|node| own.producer(node.output.first()?)),
            );
            if kept.len() == cone.len() || fails(&own.cut_open(kept, lab.watch)?)? {
                places.push(as_before);
                continue;
            }
        }
        let found = narrow(piece, &fails, lab.watch)?;
        let position = |node: &NodeProto| nodes.iter().position(|it| it.output == node.output);
        positions = Some(found.nodes.iter().filter_map(position).collect())
            .filter(|it: &Vec<_>| !it.is_empty());
        places.push(
            positions
                .as_ref()
                .filter(|it| it.len() == found.nodes.len())
                .map_or(found.nodes.clone(), at_positions),
        );
        example.get_or_insert(found);
    }
    let mut finding = fault.finding;
    let more = match &example {
        None => ", but only as a part of the whole model",
        Some(it) if it.needs_a_subgraph => ", but only inside a branch",
        Some(it)
            if it.nodes.len() > 1
                && it.nodes.iter().all(|node| !node.op_type.ends_with("uantizeLinear")) =>
        {
            ", but only when these nodes are together"
        }
        Some(_) => "",
    };
    finding.message = finding.message.map(|message| message + more);
    let example = example.map(|it| it.piece);
    let kinds: Vec<_> = places.iter().map(ops).collect();
    if kinds.iter().all(|kind| *kind == kinds[0]) {
        return Ok(vec![Fault { places, example, finding, ..fault }]);
    }
    let firsts = (0..kinds.len()).filter(|&at| !kinds[..at].contains(&kinds[at]));
    let part = |first: usize| {
        let members = || (0..kinds.len()).filter(|&at| kinds[at] == kinds[first]);
        let effect = effects.of(members().map(|at| fault.effect.local_errors[at]).collect())?;
        let places = members().map(|at| places[at].clone()).collect();
        Ok(Fault { places, example: example.clone(), finding: finding.clone(), effect, share: 0.0 })
    };
    firsts.map(part).collect()
}

/// Joins the faults that came down to the same operators, in units of several kinds.
fn merged(faults: Vec<Fault>, effects: &Effects) -> Result<Vec<Fault>, Error> {
    let mut merged: Vec<Fault> = Vec::new();
    for fault in faults {
        let kind = |it: &Fault| (ops(&it.places[0]), it.finding.status, it.example.is_some());
        let (own, size) = (kind(&fault), fault.effect.error.min(1.0));
        let is_alike = |it: &&mut Fault| {
            kind(it) == own && (1.0 / ALIKE..=ALIKE).contains(&(it.effect.error.min(1.0) / size))
        };
        match merged.iter_mut().find(is_alike) {
            Some(known) => {
                known.places.extend(fault.places);
                known.effect =
                    effects
                        .of([&known.effect.local_errors[..], &fault.effect.local_errors].concat())?;
            }
            None => merged.push(fault),
        }
    }
    Ok(merged)
}

/// Gives each fault its share, and puts the worst first.
pub(crate) fn ranked(mut faults: Vec<Fault>, effects: &Effects) -> Result<Vec<Fault>, Error> {
    let all: Vec<_> = faults.iter().map(|fault| &fault.effect).collect();
    let shares =
        all.iter().map(|effect| effects.share(effect, &all)).collect::<Result<Vec<_>, _>>()?;
    faults.iter_mut().zip(shares).for_each(|(fault, share)| fault.share = share);
    // Of faults that each ruin the outputs, none has a share, and the order is that of their effects.
    let weight = |fault: &Fault| ((fault.share * 1000.0).round(), fault.effect.error.min(1.0));
    faults.sort_by(|a, b| weight(b).partial_cmp(&weight(a)).unwrap_or(std::cmp::Ordering::Equal));
    Ok(faults)
}
