//! Every rule against its operator's own cases, on the reference.

use opgauge_cases::{Opsets, Selection, select};
use opgauge_engine::Profile;
use opgauge_onnx::DType;

use super::cases::{Limits, on_paper, rewritten};
use super::{Context, Rule, candidates, own_rules};
use crate::Walk;

/// What is wrong with `rule` on the cases of `op` for which it declares no limit, and how many there are.
fn faults(rule: &Rule, op: &str, opset: i64, dtype: DType) -> (Vec<String>, usize) {
    let selection = Selection {
        globs: vec![format!("{op}/*")],
        dtypes: vec![dtype],
        opsets: Opsets::Only(vec![opset]),
        ..Selection::default()
    };
    let cases = select(&selection).unwrap_or_default();
    // The types of Where's values are a parameter of its cases.
    let cases: Vec<_> =
        cases.iter().filter(|it| !it.id().contains("X=") || it.id().contains("X=f32")).collect();
    let Some(largest) =
        cases.iter().filter(|it| it.ops().len() == 1).max_by_key(|it| it.elements())
    else {
        return (Vec::new(), 0);
    };
    let built = largest.build().unwrap();
    let step = Walk::new(&built.model, &built.data_sets[0].inputs).step().unwrap();
    let (context, mut limited) = (Context { mark: "fix".into(), narrows: false }, 0);
    let cases = rewritten(rule, &step, &Profile::standard(), 60, &mut |step| {
        let draft = rule.draft(step, &context)?;
        limited += usize::from(draft.limit.is_some());
        draft.limit.is_none().then_some(draft.replacement)
    });
    let mut faults = Vec::new();
    for case in &cases {
        let mut limits = Limits::default();
        let is_excused =
            on_paper(&case.task).is_ok_and(|got| limits.absorb(&case.task, &case.operands, &got));
        if !is_excused || limits.misses_special_values() || limits.misses_large_values() {
            faults.push(format!("{} on {}: {:?}", rule.summary, case.id, limits.phrases()));
        }
    }
    (faults, cases.len() + limited)
}

#[test]
fn no_rule_gives_garbage_for_any_input_unless_it_declares_a_limit() {
    use DType::{Bool, F32, I64, U8};
    let mut all = Vec::new();
    for (rule, &op) in own_rules().iter().flat_map(|rule| rule.ops.iter().map(move |op| (rule, op)))
    {
        let opsets = if op.ends_with("max") { &[11, 24][..] } else { &[24] };
        let tried = opsets
            .iter()
            .flat_map(|&opset| [F32, I64, U8, Bool].map(|dtype| faults(rule, op, opset, dtype)));
        let (faults, counts): (Vec<_>, Vec<_>) = tried.unzip();
        all.extend(faults.concat());
        all.extend(
            counts
                .iter()
                .all(|&count| count == 0)
                .then(|| format!("{} met no case of {op}", rule.summary)),
        );
    }
    assert!(all.is_empty(), "{all:#?}");
}

#[test]
fn writing_out_or_leaving_out_defaults_changes_nothing() {
    for op in ["MaxPool", "Conv", "ConvTranspose", "Transpose", "ReduceMean", "Trilu", "Gemm"] {
        let rules = candidates(op).filter(|rule| rule.summary.contains("defaults"));
        let (faults, cases): (Vec<_>, Vec<_>) =
            rules.map(|rule| faults(rule, op, 14, DType::F32)).unzip();
        assert!(faults.concat().is_empty() && cases[0] > 0, "{op}: {faults:?} on {cases:?} cases");
    }
}

#[test]
fn a_cast_to_a_narrower_integer_is_not_taken_for_an_equivalent() {
    let rule = candidates("Add").find(|rule| rule.summary.contains("i32")).unwrap();
    let (faults, cases) = faults(rule, "Add", 14, DType::I64);
    assert!(faults.is_empty() && cases > 0, "{faults:?}");
}
