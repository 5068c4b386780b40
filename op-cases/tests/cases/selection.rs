//! What each part of a selection picks from the built-in cases.

use std::collections::BTreeSet;

use miette::Diagnostic;
use opgauge_cases::{Case, Opsets, Selection, Tier, select};
use opgauge_onnx::DType;

use crate::ids;

fn matching(glob: &str) -> Selection {
    Selection { globs: vec![glob.into()], ..Selection::default() }
}

fn set_of<T: Ord>(selection: Selection, part: fn(&Case) -> T) -> BTreeSet<T> {
    select(&selection).unwrap().iter().map(part).collect()
}

fn id(case: &Case) -> String {
    case.id().to_owned()
}

#[test]
fn each_tier_holds_the_one_before_it_and_is_sorted() {
    let tier = |tier| select(&Selection { tier, ..matching("S*") }).unwrap();
    let tiers = [Tier::Smoke, Tier::Standard, Tier::Full].map(tier);
    for pair in tiers.windows(2) {
        let (small, large) = (ids(&pair[0]), ids(&pair[1]));
        assert!(large.is_sorted_by(|a, b| a < b) && small.len() < large.len());
        assert!(small.iter().all(|id| large.binary_search(id).is_ok()));
    }
}

#[test]
fn the_standard_tier_reaches_every_version_on_the_common_types() {
    assert_eq!(set_of(matching("Softmax/*"), Case::opset), [10, 11, 13, 21].into());
    assert_eq!(set_of(matching("Sin/*"), Case::dtype), [DType::F16, DType::F32].map(Some).into());
    let defaults = set_of(matching("Softmax/*/f16/default-axis,rank3"), Case::opset);
    assert_eq!(defaults, [11, 13].into());
}

#[test]
fn a_full_id_selects_its_case_whatever_the_tier() {
    for wanted in [
        "Sin/11/f16/exhaustive",
        "Sin/22/bf16/exhaustive",
        "Sin/17/f64/tail,n=3",
        "Sin/21/f32/period,qdq=u16",
    ] {
        let selection = Selection { tier: Tier::Smoke, ..matching(wanted) };
        assert_eq!(ids(&select(&selection).unwrap()), [wanted]);
    }
}

#[test]
fn a_type_is_given_when_asked_for() {
    for tier in [Tier::Smoke, Tier::Standard] {
        let selection = Selection { tier, dtypes: vec![DType::BF16], ..matching("Sin/*") };
        assert_eq!(
            set_of(selection, |case| (case.opset(), case.dtype())),
            [(22, Some(DType::BF16))].into()
        );
    }
    assert_eq!(set_of(matching("Sin/*/f64/*"), Case::dtype), [Some(DType::F64)].into());
    let narrowed = set_of(Selection { dtypes: vec![DType::I8], ..matching("Trilu/*") }, id);
    assert_eq!(narrowed, set_of(matching("Trilu/*/i8/*"), id));
}

#[test]
fn an_opset_gives_the_cases_that_exist_there() {
    let at = |opsets| Selection { opsets, ..matching("Trilu/*") };
    assert_eq!(set_of(at(Opsets::Only(vec![11, 17])), Case::opset), [17].into());
    assert_eq!(set_of(at(Opsets::All), Case::opset), (14..=29).collect());
}

#[test]
fn an_operator_selects_every_graph_that_contains_it() {
    let cases = select(&Selection { ops: vec!["trilu".into()], ..Selection::default() }).unwrap();
    assert!(ids(&cases).contains(&"BetweenConvs/14/f32/Trilu,odd"));
    assert!(ids(&cases).contains(&"Trilu/14/f32/ordinary"));
    assert!(cases.iter().all(|case| case.ops().contains(&"Trilu".to_owned())));
}

#[test]
fn selecting_nothing_is_an_error_with_advice() {
    let said = |selection| {
        let error = select(&selection).unwrap_err();
        format!("{error}; {}", error.help().map(|help| help.to_string()).unwrap_or_default())
    };
    assert!(said(matching("Sin")).contains("'Sin/*'"));
    assert!(said(matching("Sofmax/*")).contains("`Softmax`"));
    assert!(said(matching("Sin/11/f32/ordinery")).contains("`Sin/11/f32/ordinary`"));
    assert!(
        said(Selection { ops: vec!["Sofmax".into()], ..Selection::default() })
            .contains("`Softmax`")
    );
    assert!(
        said(Selection { opsets: Opsets::Only(vec![99]), ..Selection::default() })
            .contains("7 to 29")
    );
    assert!(said(Selection { dtypes: vec![DType::I8], ..matching("Sin/*") }).contains("no case"));
}
