//! Finds the nodes that keep a whole model from giving an answer.
//!
//! A node is a blocker only if the real graph fails with it, and the vendor's message names it or the
//! graph runs once it is cut out.

use std::collections::{HashMap, HashSet};

use opgauge_onnx::proto::{NodeProto, TensorProto, ValueInfoProto};
use opgauge_results::Status;
use opgauge_results::audit::Finding;

use super::probe::{Suspect, kind, suspects};
use super::{Cause, Diagnosis, Found, header};
use crate::blame::narrow::narrow;
use crate::edit::{Edits, Replacement, feed_instead};
use crate::pass::visit;
use crate::{Dependence, Error, Gap, Lab, Piece, Walk, Watch};

/// How many failures that no node shows alone are tracked down. Each takes a bisection of the model.
const MOST_BISECTIONS: usize = 4;
/// A search that ends with more nodes than this has explained nothing.
const LARGEST_GROUP: usize = 32;

/// Adds the causes to `diagnosis`, and gives the model without them if that runs. Unless `thorough`,
/// it stops once there is something to repair.
pub(super) fn causes(
    piece: &Piece,
    failed: (&Finding, &str),
    thorough: bool,
    lab: Lab,
    diagnosis: &mut Diagnosis,
) -> Result<Option<Piece>, Error> {
    let known = diagnosis.refusals.clone();
    let (mut base, mut unsure) = (piece.clone(), suspects(piece, &known, lab)?);
    let (mut sure, mut failure) =
        (Vec::<NodeProto>::new(), (failed.0.clone(), failed.1.to_owned()));
    let mut bisections = 0;
    loop {
        for suspect in unsure.extract_if(.., |it| is_named(it, &failure.0, &failure.1)) {
            sure.extend_from_slice(&suspect.nodes);
            diagnosis.found.push(Found::alike(suspect.nodes, suspect.finding));
        }
        if !(thorough || diagnosis.found.is_empty()) {
            return Ok(None);
        }
        let lab = diagnosis.patient(lab);
        let cut = |base: &Piece, unsure: &[Suspect]| {
            let nodes = sure.iter().chain(unsure.iter().flat_map(|it| &it.nodes));
            without(base, &nodes.collect::<Vec<_>>(), lab.watch)
        };
        (lab.watch.say)("running the model without the nodes that are refused");
        let rest = cut(&base, &unsure)?;
        let is_untouched = sure.is_empty() && unsure.is_empty() && base.model == piece.model;
        if !is_untouched {
            let Some(again) = known.of(&rest, lab)? else {
                return needed(unsure, &|unsure| cut(&base, unsure), lab, diagnosis).map(Some);
            };
            failure = again;
        }
        let fixed = rest.with_fixed_inputs();
        if fixed.model.graph.input != rest.model.graph.input && known.of(&fixed, lab)?.is_none() {
            diagnosis.found.push(header::sizes(&base, &failure.0));
            base = base.with_fixed_inputs();
            continue;
        }
        // Halving would blame whichever nodes together take too long.
        if failure.0.status == Status::Timeout {
            let message = format!(
                "{}, but no node hangs by itself. The backend may only be slow: try a longer --timeout",
                failure.0.message.as_deref().unwrap_or_default()
            );
            diagnosis.remark(unsure);
            diagnosis.found.push(Found::of_the_model(Cause::Unknown, &failure.0, message));
            return Ok(None);
        }
        // Cutting nodes out can itself spoil a model. A repair takes them out more gently.
        if !thorough && !unsure.is_empty() {
            diagnosis.found.extend(unsure.into_iter().map(|it| Found::alike(it.nodes, it.finding)));
            return Ok(None);
        }
        bisections += 1;
        (lab.watch.say)("halving the model, to find what is refused");
        let hurried @ Lab { watch, .. } = diagnosis.hurried(lab);
        let fails = |piece: &Piece| {
            Ok(known.of(piece, hurried)?.is_some_and(|it| is_alike(&it.0, &failure.0)))
        };
        let narrowed =
            match (bisections <= MOST_BISECTIONS).then(|| narrow(&rest, &fails, watch)).transpose()
            {
                Err(Error::Stopped) if !lab.watch.is_stopped() => {
                    diagnosis.is_partial = true;
                    None
                }
                narrowed => narrowed?,
            };
        let narrowed = narrowed.filter(|it| it.nodes.len() <= LARGEST_GROUP);
        let places =
            narrowed.as_ref().map(|it| alike_places(&base, &it.nodes, lab.watch)).transpose()?;
        let Some((narrowed, places)) = narrowed
            .zip(places)
            .filter(|it| it.1.iter().flatten().any(|node| !sure.contains(node)))
        else {
            diagnosis.remark(unsure);
            diagnosis.found.push(Found::untraced(&failure.0));
            return Ok(None);
        };
        let finding = known.of(&narrowed.piece, lab)?.map_or(failure.0.clone(), |it| it.0);
        sure.extend(places.iter().flatten().cloned());
        diagnosis.found.push(Found {
            places,
            example: Some(narrowed.piece),
            ..Found::alike(Vec::new(), finding)
        });
    }
}

/// Whether a part fails as the whole did: at the same stage, and mostly in the same words. Names have
/// digits or slashes, or are few.
fn is_alike(part: &Finding, whole: &Finding) -> bool {
    let words = |finding: &Finding| -> HashSet<String> {
        let words = finding.message.iter().flat_map(|it| it.split([' ', ':', ',', '.', '(', ')']));
        words
            .filter(|it| it.len() > 2 && it.chars().all(char::is_alphabetic))
            .map(str::to_owned)
            .collect()
    };
    let (own, theirs) = (words(part), words(whole));
    (part.status, part.stage) == (whole.status, whole.stage)
        && 3 * own.intersection(&theirs).count() >= 2 * own.len()
}

/// Whether the whole model's failure names the suspect's operator, in the words that it drew alone.
fn is_named(suspect: &Suspect, whole: &Finding, log: &str) -> bool {
    let names = |text: &str| {
        text.split(|c: char| !c.is_alphanumeric()).any(|word| word == suspect.nodes[0].op_type)
    };
    let (own, whole) = (
        suspect.finding.message.as_deref().unwrap_or_default(),
        whole.message.as_deref().unwrap_or_default(),
    );
    let start: String = own.chars().take(16).collect();
    names(own)
        && (log.contains(own)
            || own == whole
            || (names(whole) && whole.starts_with(&start) && !whole.contains("name")))
}

/// Puts the suspects back, as many as leave the model running. The others are blockers.
fn needed(
    unsure: Vec<Suspect>,
    cut: &dyn Fn(&[Suspect]) -> Result<Piece, Error>,
    lab: Lab,
    diagnosis: &mut Diagnosis,
) -> Result<Piece, Error> {
    let (mut out, mut pending) = (unsure, Vec::new());
    out.sort_by(|a, b| a.nodes[0].op_type.cmp(&b.nodes[0].op_type));
    // `out` ends with the runs that are still to be tried, whose lengths these are.
    pending.extend((!out.is_empty()).then_some(out.len()));
    while let Some(count) = pending.pop() {
        (lab.watch.say)("putting refused nodes back");
        let first = out.len() - count;
        if diagnosis.refusals.of(&cut(&out[..first])?, lab)?.is_none() {
            diagnosis.remark(out.split_off(first));
        } else if count > 1
            && out[first..]
                .iter()
                .any(|it| it.nodes[0].op_type != out[first].nodes[0].op_type || count <= 4)
        {
            pending.extend([count / 2, count - count / 2]);
        } else {
            let found =
                out[first..].iter().map(|it| Found::alike(it.nodes.clone(), it.finding.clone()));
            diagnosis.found.extend(found);
            out.rotate_right(count);
        }
    }
    cut(&out)
}

/// The place of `nodes` in the model, and for a single node those of the others of its kind.
fn alike_places(
    piece: &Piece,
    nodes: &[NodeProto],
    watch: Watch,
) -> Result<Vec<Vec<NodeProto>>, Error> {
    let mut all = Vec::new();
    visit(Walk::new(&piece.model, &piece.inputs), watch, &mut |it| {
        all.push((kind(it.step), it.step.node));
        Ok(())
    })?;
    let own: Vec<_> =
        all.iter().filter(|it| nodes.iter().any(|node| node.output == it.1.output)).collect();
    Ok(match own[..] {
        [] => Vec::new(),
        [(kind, _)] => all.iter().filter(|it| it.0 == *kind).map(|it| vec![it.1.clone()]).collect(),
        _ => vec![own.iter().map(|it| it.1.clone()).collect()],
    })
}

/// The model without some nodes. Their true results are fed or stored, and what only they read becomes
/// an output, so that all the rest still runs.
pub(super) fn without(piece: &Piece, nodes: &[&NodeProto], watch: Watch) -> Result<Piece, Error> {
    let mut cut: HashSet<_> =
        nodes.iter().flat_map(|node| &node.output).map(String::as_str).collect();
    if cut.is_empty() {
        return Ok(piece.clone());
    }
    let graph = &piece.model.graph;
    let (mut values, mut ends, mut edits) =
        (HashMap::new(), Vec::<ValueInfoProto>::new(), Edits::default());
    visit(Walk::new(&piece.model, &piece.inputs), watch, &mut |it| {
        let step = it.step;
        let read = step.operands.iter().filter(|operand| cut.contains(operand.name.as_str()));
        values.extend(
            read.filter(|it| it.dependence == Dependence::Data)
                .map(|it| (it.name.clone(), it.tensor.clone())),
        );
        // A node that a stand-in does not fit would fail by our doing.
        let is_misfed =
            matches!(it.outputs, Err(Gap::Reference(opgauge_reference::Error::Invalid(_))))
                && it.within.is_none();
        if is_misfed {
            cut.extend(step.output_names());
        }
        if !step.output_names().any(|name| cut.contains(name)) {
            return Ok(());
        }
        let outputs = step.output_names().zip(it.outputs.iter().flatten());
        if step.dependence != Dependence::Data && it.outputs.is_ok() {
            let constants = outputs.map(|(name, value)| TensorProto::new(name, value)).collect();
            edits.insert(step.node, Replacement { nodes: Vec::new(), constants });
            return Ok(());
        }
        values.extend(
            outputs
                .filter(|_| it.within.is_some())
                .map(|(name, value)| (name.to_owned(), value.clone())),
        );
        for operand in step
            .operands
            .iter()
            .filter(|operand| operand.dependence == Dependence::Data && it.within.is_none())
        {
            let is_computed = graph.input.iter().all(|input| input.name != operand.name)
                && !cut.contains(operand.name.as_str());
            let is_new = ends.iter().chain(&graph.output).all(|output| output.name != operand.name);
            let mut end =
                ValueInfoProto::new(&operand.name, operand.tensor.dtype(), operand.tensor.shape());
            end.dims_mut()
                .iter_mut()
                .filter(|_| operand.extent != Dependence::Constant)
                .for_each(|dim| *dim = Default::default());
            ends.extend((is_computed && is_new).then_some(end));
        }
        Ok(())
    })?;
    let mut rest = piece.clone();
    let kept = graph
        .node
        .iter()
        .filter(|node| !node.output.iter().any(|name| cut.contains(name.as_str())));
    let still_read: HashSet<_> =
        kept.filter(|node| node.op_type != "Shape").flat_map(NodeProto::reads).collect();
    ends.retain(|end| !still_read.contains(end.name.as_str()));
    rest.model.graph.output.retain(|output| !cut.contains(output.name.as_str()));
    rest.model.graph.value_info.retain(|value| ends.iter().all(|end| end.name != value.name));
    rest.model.graph.output.extend(ends);
    rest.model = edits.applied(&rest.model);
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(|a, b| b.0.cmp(&a.0));
    for (name, value) in values {
        let input = feed_instead(&mut rest.model.graph, &name, std::slice::from_ref(&value));
        rest.inputs.extend(input.map(|input| (input, value)));
    }
    rest.drop_unread_inputs();
    Ok(rest)
}
