//! Puts several graphs side by side in one model, for a backend that spends most of its time on
//! work that is the same for any model.
//!
//! Each graph's outputs are judged by its own check. One that does not pass here is run alone, so
//! no failure rests on the joined model.

use std::collections::BTreeMap;

use opgauge_cases::Case;
use opgauge_engine::{Check, Checked, Expect, Profile};
use opgauge_model::Bench;
use opgauge_model::shrink::Sample;
use opgauge_onnx::proto::{GraphProto, ModelProto};
use opgauge_results::Status;

/// A check, and the number of its graph.
type Part<'a> = (u64, &'a Check);

/// The status of each graph that needs no run of its own.
pub(crate) fn screen<'a>(
    bench: Bench,
    parts: impl Iterator<Item = Part<'a>>,
    stop: &dyn Fn() -> bool,
) -> BTreeMap<u64, Status> {
    let mut groups = BTreeMap::<_, Vec<Part>>::new();
    for (number, check) in parts.filter(|(_, check)| check.model().functions.is_empty()) {
        // One symbolic size sends a whole model through other passes.
        let is_symbolic = Sample::of_check(check).is_symbolic();
        let kind = (check.model().opset(), is_symbolic, check.inputs().len());
        groups.entry(kind).or_default().push((number, check));
    }
    let mut left: Vec<_> = groups.values().map(Vec::as_slice).collect();
    let mut cleared = BTreeMap::new();
    while let Some(parts) = left.pop().filter(|_| !stop()) {
        let Some(Checked { result, outcome }) = run(bench, parts) else { continue };
        // Looking for the graph that crashed would cost a new process at each try.
        if matches!(*result.status, Status::Error | Status::Unsupported) {
            left.extend(<[_; 2]>::from(parts.split_at(parts.len() / 2)));
        }
        let mut first = 0;
        for (number, check) in parts.iter().filter(|_| outcome.failure.is_none()) {
            let own = first..first + check.model().graph.output.len();
            let mut part = outcome.clone();
            for answer in &mut part.answers {
                *answer = answer.as_ref().and_then(|all| Some(all.get(own.clone())?.to_vec()));
            }
            let status = *check.judge(&part).status;
            if matches!(status, Status::Pass | Status::Inconclusive) {
                cleared.insert(*number, status);
            }
            first = own.end;
        }
    }
    cleared
}

/// `None` if there is nothing to join, or the backend has become unavailable.
fn run(bench: Bench, parts: &[Part]) -> Option<Checked> {
    let check = Check::new(&joined(parts)?, &Profile::standard(), Expect::Nothing);
    bench.run_with(&check.ok()?, true).ok()
}

fn joined(parts: &[Part]) -> Option<Case> {
    let (_, first) = parts.first().filter(|_| parts.len() > 1)?;
    let graph = GraphProto { name: "joined".into(), ..GraphProto::default() };
    let mut model = ModelProto { graph, ..first.model().clone() };
    let mut sets = vec![Vec::new(); first.inputs().len()];
    for (number, check) in parts {
        let (mut part, own) = (check.model().clone(), |name: &String| format!("g{number}_{name}"));
        let (graph, whole) = (&mut part.graph, &mut model.graph);
        graph.rename_values(&mut |name| own(name));
        let names = graph.node.iter_mut().map(|node| &mut node.name);
        let dims = graph.input.iter_mut().flat_map(|input| input.dims_mut());
        let names = names.chain(dims.filter_map(|dim| dim.dim_param.as_mut()));
        names.filter(|name| !name.is_empty()).for_each(|name| *name = own(name));
        whole.node.append(&mut graph.node);
        whole.input.append(&mut graph.input);
        whole.output.append(&mut graph.output);
        whole.initializer.append(&mut graph.initializer);
        whole.value_info.append(&mut graph.value_info);
        part.opset_import.retain(|import| model.opset_of(&import.domain).is_none());
        model.opset_import.append(&mut part.opset_import);
        model.ir_version = model.ir_version.max(part.ir_version);
        for (set, inputs) in sets.iter_mut().zip(check.inputs()) {
            set.extend(inputs.iter().map(|(name, tensor)| (own(name), tensor.clone())));
        }
    }
    Some(Case::new("joined", model, sets))
}

#[cfg(test)]
mod tests {
    use opgauge_cases::{Opsets, Selection};
    use opgauge_reference::Expected;

    use super::*;
    use crate::{Experience, Generator};

    #[test]
    fn a_joined_model_gives_the_outputs_of_its_graphs_in_their_order() {
        let opsets: Opsets = "17".parse().unwrap();
        let generator = Generator::new(&Selection { opsets, ..Selection::default() }, 0).unwrap();
        let check =
            |case: Case| Check::new(&case, &Profile::standard(), Expect::Reference).unwrap();
        let graphs = (0..24).map(|number| generator.graph(number, &Experience::default()).unwrap());
        let graphs =
            graphs.filter(|it| it.sample.sets.len() == 1 && it.sample.model.functions.is_empty());
        let checks: Vec<_> = graphs.map(|graph| check(graph.case("part"))).collect();
        let whole = check(joined(&(0..).zip(&checks).collect::<Vec<_>>()).unwrap());
        let apart = checks.iter().flat_map(|check| &check.expected()[0]);
        assert!(
            apart.map(Expected::to_tensor).eq(whole.expected()[0].iter().map(Expected::to_tensor))
        );
    }
}
