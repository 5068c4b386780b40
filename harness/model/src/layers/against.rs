//! `--against`: what each layer of a quantised model costs, beside its float original.
//!
//! Both run on the reference, so the cost is that of the quantising, on any backend.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{Tensor, model};
use opgauge_results::Verdict;
use opgauge_results::audit::Finding;
use opgauge_results::layers::Layers;
use opgauge_results::real::Real;

use super::{accuse, record, row};
use crate::blame::{self, Effects, Fault, Source};
use crate::check::{self, Precision, Standard, is_heavy};
use crate::deviation::of_worst;
use crate::error::was_stopped;
use crate::inline::inlined;
use crate::trace::Trace;
use crate::{Dependence, Error, Lab, Step, Subject, Walk, Watch};

/// How many layers have their effect measured: those with the largest errors. Each costs a pass.
const MOST_LAYERS: usize = 24;

/// With a `lab`, the record also has the verdict on the quantised model there.
pub fn against(
    subject: &Subject,
    original: &Path,
    lab: Option<Lab>,
    watch: Watch,
) -> Result<Layers, Error> {
    let float =
        Subject { path: original.to_owned(), model: model::read(original)?, ..subject.clone() };
    let mut layers = Layers { against: Some(original.display().to_string()), ..record(subject) };
    layers.check = lab.map(|lab| check::check(subject, lab, None)).transpose()?;
    layers.backend = lab.map(|lab| lab.bench.target.record());
    layers.stopped = was_stopped(measure(subject, &float, watch, &mut layers))?;
    Ok(layers)
}

fn measure(
    subject: &Subject,
    float: &Subject,
    watch: Watch,
    layers: &mut Layers,
) -> Result<(), Error> {
    let precision = Precision::of(&opgauge_engine::Profile::standard(), &float.model);
    let invalid = |of: &Subject, cause: String| Error::Invalid { path: of.path.clone(), cause };
    let [ours, theirs] = [subject, float].map(|it| Standard::new(it, precision, watch));
    let (ours, theirs) = (ours?, theirs?);
    let [all_ours, all_theirs] = [&ours, &theirs]
        .map(|it| it.expectations.as_ref().map_err(|gap| invalid(it.subject, gap.to_string())));
    let pairs = all_ours?.iter().zip(all_theirs?).filter(|(a, b)| a.piece.inputs == b.piece.inputs);
    let errors = pairs.filter_map(|(a, b)| Some((of_worst(&b.truth, &a.truth)?, a, b)));
    let (deviation, quantised, expectation) =
        errors.max_by(|a, b| a.0.relative.0.total_cmp(&b.0.relative.0)).ok_or_else(|| {
            invalid(float, format!("its outputs are not those of {}", subject.path.display()))
        })?;
    layers.outputs = Some(deviation);

    let (trace, their_trace) =
        (Trace::new(&expectation.piece, watch)?, Trace::new(&quantised.piece, watch)?);
    layers.folded = trace.graph().node.len() - trace.data_nodes().count();
    let model = inlined(&subject.model);
    let counterparts = counterparts(&trace, &their_trace);
    let wanted: HashSet<_> = counterparts.values().copied().collect();
    let walk = Walk::new(&model, &quantised.piece.inputs);
    let mut source =
        Quantised { walk, counterparts: &counterparts, wanted: &wanted, values: HashMap::new() };
    let survey = blame::survey(&trace, &mut source, precision, watch, &mut |visited| {
        if visited.step.dependence == Dependence::Data && visited.seen.iter().any(Option::is_some) {
            layers.nodes.push(row(&visited, Verdict::INCONCLUSIVE, None));
        }
    })?;

    let effects = Effects {
        expectation,
        answer: &quantised.truth,
        local_errors: &survey.local_errors,
        watch,
    };
    let mut order: Vec<_> = (0..survey.local_errors.len()).collect();
    order.sort_by(|&a, &b| {
        survey.local_errors[b].relative.total_cmp(&survey.local_errors[a].relative)
    });
    let mut faults = Vec::new();
    for at in order.into_iter().take(MOST_LAYERS) {
        let local_error = &survey.local_errors[at];
        let cone = their_trace.cone(counterparts[local_error.value], |name| wanted.contains(name));
        let mut nodes: Vec<_> = their_trace
            .with_coders(cone)
            .into_iter()
            .map(|it| their_trace.node(it).clone())
            .collect();
        nodes.sort_by_key(|node| (!is_heavy(&node.op_type), is_coder(node)));
        let message =
            format!("quantising it adds a relative error of {}", Real(local_error.relative));
        let finding = Finding::new(Verdict::IMPRECISE, message);
        faults.push(Fault {
            places: vec![nodes],
            example: None,
            finding,
            effect: effects.of(vec![at])?,
            share: 0.0,
        });
    }
    accuse(layers, &blame::ranked(faults, &effects)?);
    Ok(())
}

fn is_coder(node: &NodeProto) -> bool {
    node.op_type.ends_with("uantizeLinear")
}

/// The quantised model, run only as far as the next value that is wanted.
struct Quantised<'m> {
    walk: Walk<'m>,
    counterparts: &'m HashMap<&'m str, &'m str>,
    wanted: &'m HashSet<&'m str>,
    values: HashMap<&'m str, Tensor>,
}

impl<'a> Source<'a> for Quantised<'_> {
    fn give(&mut self, step: &Step<'a>) -> Result<Vec<Option<Tensor>>, Error> {
        let mut value = |name: &str| {
            let theirs = *self.counterparts.get(name)?;
            while !self.values.contains_key(theirs) {
                let step = self.walk.step()?;
                let outputs = step.outputs().ok()?;
                let given = step.output_names().zip(outputs.iter().cloned());
                self.values.extend(given.filter(|it| self.wanted.contains(it.0)));
                self.walk.record(&step, outputs);
            }
            self.values.remove(theirs)
        };
        Ok(step.output_names().map(&mut value).collect())
    }
}

/// For each real value of the float model, the one that stands for it in the quantised model.
///
/// Nodes are paired by name, by the name of their output, or else by their order. A value is taken
/// after its quantiser and dequantiser, so that those count towards the layer that made it.
fn counterparts<'a>(float: &Trace<'a>, quantised: &Trace<'a>) -> HashMap<&'a str, &'a str> {
    let nodes = |trace: &Trace<'a>, op: &str| -> Vec<&'a NodeProto> {
        trace
            .data_nodes()
            .map(|index| trace.node(index))
            .filter(|node| node.op_type == op)
            .collect()
    };
    let dequantised = |name: &'a str| {
        let next = |name: &str, op: &str| {
            let mut readers = quantised.readers(name).iter().map(|&index| quantised.node(index));
            Some(readers.find(|node| node.op_type == op)?.output.first()?.as_str())
        };
        next(next(name, "QuantizeLinear").unwrap_or(name), "DequantizeLinear").unwrap_or(name)
    };
    let mut pairs = HashMap::new();
    for op in float.graph().ops() {
        let (ours, theirs) = (nodes(float, &op), nodes(quantised, &op));
        let by_name = |node: &NodeProto| {
            theirs.iter().find(|it| !node.name.is_empty() && it.name == node.name).copied()
        };
        let by_output =
            |node: &NodeProto| theirs.iter().find(|it| it.output == node.output).copied();
        let is_named = ours.iter().all(|node| by_name(node).or(by_output(node)).is_some());
        for (at, node) in ours.iter().enumerate() {
            let in_order =
                theirs.get(at).copied().filter(|_| !is_named && ours.len() == theirs.len());
            let Some(own) = node.output.first() else { continue };
            let paired =
                in_order.or(by_name(node)).or(by_output(node)).and_then(|it| it.output.first());
            // A quantiser may have replaced the operator, or folded an activation into its range.
            let replaced = [own.clone(), format!("{own}_quantized")].into_iter().find_map(|name| {
                quantised.node(quantised.producer(&name)?).output.iter().find(|it| **it == name)
            });
            let has_lost_its_activation = |paired: &&String| {
                *paired != own && float.producer(paired).is_some() && in_order.is_none()
            };
            let paired = paired.filter(|it| !has_lost_its_activation(it)).or(replaced);
            pairs.extend(paired.map(|paired| (own.as_str(), dequantised(paired))));
        }
    }
    let outputs = float.graph().output.iter().zip(&quantised.graph().output);
    let outputs: Vec<_> =
        outputs.map(|(ours, theirs)| (ours.name.as_str(), theirs.name.as_str())).collect();
    pairs.retain(|_, theirs| outputs.iter().all(|it| it.1 != *theirs));
    pairs.extend(outputs);
    let form = |trace: &Trace, name: &str| {
        trace.form(name).filter(|it| it.dtype.is_float()).map(|it| it.shape.clone())
    };
    pairs.retain(|ours, theirs| {
        form(float, ours).is_some() && form(float, ours) == form(quantised, theirs)
    });
    pairs
}
