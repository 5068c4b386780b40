//! A fused operator's formula, written out as nodes, is one more correct variant of it.

use opgauge_cases::{Case, Opsets, Selection, Tier, select};
use opgauge_onnx::proto::ModelProto;
use opgauge_onnx::signature;
use opgauge_reference::{Detail, Emulation, Request, decompose, is_decomposable};
use opgauge_results::Status;
use rayon::prelude::*;

use crate::under_test::CaseUnderTest;
use crate::{assert_none, is_chosen};

fn cases(glob: &str, opset: i64) -> Vec<Case> {
    let (globs, opsets) = (vec![glob.to_owned()], Opsets::Only(vec![opset]));
    select(&Selection { globs, opsets, tier: Tier::Standard, ..Selection::default() }).unwrap()
}

/// The case's model with its one node written out, unless its opset has no means of that.
fn decomposed(case: &Case, detail: Detail) -> Option<ModelProto> {
    let built = case.build().unwrap();
    let (mut model, inputs) = (built.model, &built.data_sets[0].inputs);
    let [node] = &model.graph.node[..] else { return None };
    let operand = |name: &str| {
        let fed = inputs.iter().find(|it| it.0 == name).map(|it| (it.1.clone(), false));
        let stored = model.graph.initializer.iter().find(|it| it.name == name);
        fed.or_else(|| Some((stored?.to_tensor().unwrap(), true)))
    };
    let request = Request { opset: case.opset(), detail, stem: "new" };
    let written = decompose(node, operand, request).ok()?;
    let is_plain =
        |op: &str| signature::in_force(op, case.opset()).is_some_and(|it| !it.is_contrib());
    assert!(written.nodes.iter().all(|node| is_plain(&node.operator())), "{}", case.id());
    model.graph.node = written.nodes;
    model.graph.initializer.extend(written.constants);
    model.graph.prune();
    Some(model)
}

fn failure(case: &Case, model: &ModelProto) -> Option<String> {
    let result = CaseUnderTest::new(case).unwrap().answered_by(model, Emulation::default());
    let is_right = matches!(*result.status, Status::Pass | Status::Inconclusive);
    (!is_right).then(|| format!("{}: {}", case.id(), result.message.unwrap_or_default()))
}

#[test]
fn every_decomposition_passes_its_operators_cases() {
    let ops: Vec<_> = signature::operators().filter(|op| is_decomposable(op)).collect();
    let failures = |&op: &&str| {
        let (mut failures, mut written) = (Vec::new(), 0);
        for (opset, detail) in [(11, Detail::Fine), (23, Detail::Coarse)] {
            let exists = signature::in_force(op, opset).is_some();
            let cases = if exists { cases(&format!("{op}/*"), opset) } else { Vec::new() };
            for case in cases.iter().filter(|case| case.elements() <= 10_000) {
                let Some(model) = decomposed(case, detail) else { continue };
                written += 1;
                failures.extend(failure(case, &model));
            }
        }
        failures.extend((written == 0).then(|| format!("{op} is never written out")));
        failures
    };
    let chosen = ops.par_iter().filter(|op| is_chosen(op));
    assert_none("decompositions fail", &chosen.flat_map(failures).collect::<Vec<_>>());
}

#[test]
fn a_decomposition_holds_at_other_batch_sizes_and_lengths() {
    let case = |name| cases(&format!("GroupQueryAttention/21/f32/{name}"), 21).remove(0);
    let written = decomposed(&case("steps,prompt"), Detail::Coarse).unwrap();
    for other in ["steps,decode", "steps,further-prompt", "buffer,decode", "bidirectional"] {
        let (other, mut model) = (case(other), written.clone());
        let declared = other.build().unwrap().model.graph;
        (model.graph.input, model.graph.output) = (declared.input, declared.output);
        // The last is another operation, which shows that this test can fail.
        assert_eq!(failure(&other, &model).is_some(), other.id().ends_with("bidirectional"));
    }
}
