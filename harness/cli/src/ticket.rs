//! The opening of a bug report that is made for a finding.

use std::time::Duration;

use opgauge_cases::Case;
use opgauge_engine::{Settings, Target, check, diagnose};
use opgauge_results::Run;

/// Diagnoses the finding's example again, so that the ticket says only what holds today.
pub fn heading(
    id: &str,
    case: &Case,
    target: &Target,
    timeout: Duration,
) -> miette::Result<String> {
    let settings = Settings { timeout, experiments: true, ..Settings::default() };
    let results = check(case, &[target], &settings)?.into_iter().map(|it| it.result).collect();
    let mut run = Run { backends: vec![target.record()], results, ..Run::default() };
    diagnose(&mut run);
    let finding = opgauge_reports::without_private_paths(&run).findings().findings.pop();
    Ok(finding.map(|it| opgauge_reports::finding::ticket(id, &it)).unwrap_or_default())
}
