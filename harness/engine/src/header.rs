//! What a run records before any backend starts.

use opgauge_cases::{Opsets, Selection};
use opgauge_results::{Run, SelectionRecord};

/// A run of this selection that starts now.
pub fn start_run(selection: &Selection) -> Run {
    Run { selection: record(selection), seed: Some(selection.seed), ..Run::start() }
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
