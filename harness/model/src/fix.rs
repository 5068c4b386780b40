//! `model fix`: a copy of the model, with each blocker replaced by the best equivalent that holds.

use std::collections::HashMap;
use std::path::Path;

use opgauge_onnx::folder::MODEL_FILE;
use opgauge_onnx::model;
use opgauge_onnx::proto::GraphProto;
use opgauge_results::FORMAT;
use opgauge_results::audit::{FIX_FILE, Fix};

use crate::audit::{Auditor, Place};
use crate::inline::inlined;
use crate::layers::deviation::between;
use crate::ledger::Ledger;
use crate::piece::{SEPARATE_INITIALIZERS, dependencies};
use crate::rules::Replacement;
use crate::{Bench, Error, Subject};

/// A replacement can make another possible, as when fixed sizes let a subgraph fold.
const MOST_ROUNDS: usize = 4;
const WEIGHTS_FILE: &str = "model.onnx.data";

/// Fails if writing to `dir` would replace the original, or anything that an earlier fix did not write.
pub fn claim(subject: &Subject, dir: &Path) -> Result<Ledger, Error> {
    Ledger::claim(dir, FIX_FILE, &[MODEL_FILE, WEIGHTS_FILE], &subject.path)
}

/// Writes the fixed model and the record of it. `progress` is as for [`audit`](crate::audit::audit).
pub fn fix(
    subject: &Subject,
    bench: Bench,
    ledger: Ledger,
    progress: &dyn Fn(usize, &str),
) -> Result<Fix, Error> {
    let mut auditor = Auditor::new(subject, bench, progress);
    let path = ledger.dir().join(MODEL_FILE);
    let mut fixed = Subject { path, model: inlined(&subject.model), ..subject.clone() };
    let mut survey = auditor.survey(&fixed.model)?;
    let (original, mut replaced, mut pinned) = (survey.outputs.clone(), Vec::new(), false);
    for _ in 0..MOST_ROUNDS {
        if survey.edits.is_empty() {
            break;
        }
        pinned |= survey.edits.values().any(|edit| edit.pins_sizes);
        if pinned {
            fixed.model = fixed.with_fixed_inputs();
        }
        apply(&mut fixed.model.graph, &[], &mut survey.edits);
        fixed.model.graph.prune();
        (fixed.model.functions, fixed.model.opset_import) =
            dependencies(&fixed.model, &fixed.model.graph.node);
        fixed.model.ir_version = fixed.model.ir_version.max(SEPARATE_INITIALIZERS);
        replaced.extend(survey.nodes.into_iter().filter(|node| node.instead.is_some()));
        survey = auditor.survey(&fixed.model)?;
    }
    let both = original.zip(survey.outputs.clone());
    let sizes = fixed.inputs.iter().map(|(name, tensor)| (name.clone(), tensor.shape().to_vec()));
    let mut fix = Fix {
        format: FORMAT,
        tool_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        files: Default::default(),
        original: subject.path.display().to_string(),
        fixed_sizes: sizes.filter(|_| pinned).collect(),
        difference: both.and_then(|(original, now)| between(&original, &now, false)),
        replaced,
        after: auditor.conclude(&fixed, survey)?,
    };
    ledger.clear()?;
    model::write(&fixed.path, &fixed.model)?;
    fix.files = ledger.digests()?;
    ledger.close(&fix)?;
    Ok(fix)
}

fn apply(graph: &mut GraphProto, around: &[usize], edits: &mut HashMap<Place, Replacement>) {
    for (index, mut node) in std::mem::take(&mut graph.node).into_iter().enumerate() {
        let place = [around, &[index]].concat();
        if let Some(Replacement { nodes, constants, .. }) = edits.remove(&place) {
            graph.node.extend(nodes);
            graph.initializer.extend(constants);
            continue;
        }
        for (position, attribute) in node.attribute.iter_mut().enumerate() {
            if let Some(body) = &mut attribute.g {
                apply(body, &[&place[..], &[position]].concat(), edits);
            }
        }
        graph.node.push(node);
    }
}
