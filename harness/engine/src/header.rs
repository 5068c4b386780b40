//! What a run records before any backend starts.

use opgauge_cases::{Case, Opsets, Selection, select};
use opgauge_results::{Run, SelectionRecord};

/// A run of this selection that starts now.
pub fn start_run(selection: &Selection) -> Run {
    Run { selection: record(selection), seed: Some(selection.seed), ..Run::start() }
}

/// The cases that a run selected, unless they are a user's and are no longer there.
pub fn cases_of(run: &Run) -> Option<Vec<Case>> {
    let SelectionRecord { globs, ops, dtypes, opsets, tier, cases, seed } = run.selection.clone();
    let selection = Selection {
        globs,
        ops,
        dtypes: dtypes.iter().filter_map(|name| name.parse().ok()).collect(),
        opsets: opsets.and_then(|it| it.parse().ok()).unwrap_or_default(),
        tier: tier.and_then(|it| it.parse().ok()).unwrap_or_default(),
        paths: cases.into_iter().map(Into::into).collect(),
        seed: seed.unwrap_or(0),
    };
    select(&selection).ok()
}

fn record(selection: &Selection) -> SelectionRecord {
    let opsets = match &selection.opsets {
        Opsets::Default => None,
        Opsets::All => Some("all".to_owned()),
        Opsets::Only(opsets) => {
            Some(opsets.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
        }
    };
    SelectionRecord {
        seed: Some(selection.seed).filter(|&seed| seed != 0),
        globs: selection.globs.clone(),
        ops: selection.ops.clone(),
        dtypes: selection.dtypes.iter().map(ToString::to_string).collect(),
        opsets,
        tier: Some(selection.tier.to_string()),
        cases: selection.paths.iter().map(|path| path.display().to_string()).collect(),
    }
}
