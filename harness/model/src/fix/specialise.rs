//! `--shape` and `--freeze`: fixes sizes and inputs, and folds away what they decide.

use std::collections::HashSet;

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto};
use opgauge_runners::Inputs;

use crate::edit::{Edits, Replacement, unused_mark};
use crate::pass::{Visited, taken, visit};
use crate::rules::{Context, general};
use crate::{Dependence, Error, Subject, Walk, Watch};

/// A node that reads a larger constant than this works on weights, and is left to the toolchain.
const LARGEST_READ: usize = 1 << 20;

/// The model with the subject's chosen sizes declared and its frozen inputs stored.
pub(super) fn specialised(
    model: &ModelProto,
    subject: &Subject,
    watch: Watch,
) -> Result<ModelProto, Error> {
    let mut model = model.clone();
    let graph = &mut model.graph;
    for (name, value) in &subject.frozen {
        graph.input.retain(|input| input.name != *name);
        graph.initializer.retain(|stored| stored.name != *name);
        graph.initializer.push(TensorProto::new(name, value));
    }
    graph
        .input
        .iter_mut()
        .chain(&mut graph.output)
        .chain(&mut graph.value_info)
        .for_each(|it| subject.chosen.declare(it));
    let is_fed = |name: &String| graph.input.iter().any(|input| input.name == *name);
    let inputs: Inputs = subject.samples[0].iter().filter(|it| is_fed(&it.0)).cloned().collect();
    folded(model, &inputs, watch)
}

/// The model without the nodes and branches that its constants and fixed sizes decide.
pub(super) fn folded(
    mut model: ModelProto,
    inputs: &Inputs,
    watch: Watch,
) -> Result<ModelProto, Error> {
    (watch.say)("folding what the sizes and frozen inputs decide");
    // A branch that is inlined can decide more sizes.
    loop {
        let (context, mut edits) =
            (Context { mark: unused_mark(&model), narrows: false }, Edits::default());
        let (mut outputs, mut is_inlined) = (Vec::new(), false);
        visit(
            Walk::new(&model, inputs),
            watch,
            &mut |Visited { step, outputs: values, within }| {
                let is_decided = step
                    .input(0)
                    .is_some_and(|it| it.dependence == Dependence::Constant && !it.guessed);
                let is_on_weights = step.node.op_type == "Constant"
                    || step.node.op_type.contains("uantize")
                    || step.operands.iter().any(|it| {
                        it.dependence == Dependence::Constant && it.tensor.len() > LARGEST_READ
                    });
                if let Some(branch) = taken(step).filter(|_| is_decided) {
                    edits.insert(step.node, in_place(step.node, branch, step.model, &context.mark));
                    is_inlined = true;
                } else if let Some(folded) =
                    (!is_on_weights).then(|| general::FOLDING.draft(step, &context)).flatten()
                {
                    edits.insert(step.node, folded.replacement);
                }
                let sized = step.output_names().zip(values.iter().flatten()).filter(|_| {
                    within.is_none() && crate::walk::extent(step) == Dependence::Constant
                });
                outputs.extend(
                    sized.map(|(name, value)| {
                        ValueInfoProto::new(name, value.dtype(), value.shape())
                    }),
                );
                Ok(())
            },
        )?;
        model = edits.applied(&model);
        for output in &mut model.graph.output {
            if let Some(sized) = outputs.iter().find(|sized| sized.name == output.name) {
                output.r#type.clone_from(&sized.r#type);
            }
        }
        if !is_inlined {
            return Ok(model);
        }
    }
}

/// A branch's nodes, as they can stand in the graph around their If.
fn in_place(
    choice: &NodeProto,
    branch: &GraphProto,
    model: &ModelProto,
    mark: &str,
) -> Replacement {
    let mut branch = branch.clone();
    let captured: HashSet<_> = branch.captures().into_iter().map(str::to_owned).collect();
    let mut counts = std::collections::HashMap::<&str, usize>::new();
    crate::edit::all_nodes(&model.graph)
        .iter()
        .flat_map(|node| &node.output)
        .for_each(|it| *counts.entry(it).or_default() += 1);
    let results: Vec<_> = branch.output.iter().map(|output| output.name.clone()).collect();
    let is_computed = |name: &String| branch.node.iter().any(|node| node.output.contains(name));
    let direct: Vec<_> = results
        .iter()
        .enumerate()
        .map(|(at, name)| is_computed(name) && !results[..at].contains(name))
        .collect();
    let stored: HashSet<_> = branch.stored_names().map(str::to_owned).collect();
    branch.rename_values(&mut |name| match results
        .iter()
        .position(|it| it == name)
        .filter(|&at| direct[at])
    {
        Some(at) => choice.output[at].clone(),
        // Another subgraph may use the same name for a value of its own.
        None if !captured.contains(name)
            && (stored.contains(name) || counts.get(name.as_str()) > Some(&1)) =>
        {
            format!("{name}_{mark}_{}", choice.output[0])
        }
        None => name.clone(),
    });
    let copies =
        branch.output.iter().zip(&choice.output).filter(|(given, wanted)| given.name != **wanted);
    let copies: Vec<_> =
        copies.map(|(given, wanted)| NodeProto::new("Identity", [&given.name], [wanted])).collect();
    Replacement { nodes: [branch.node, copies].concat(), constants: branch.initializer }
}
