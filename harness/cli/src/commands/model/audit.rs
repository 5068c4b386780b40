//! `opgauge model audit`.

use miette::IntoDiagnostic;
use opgauge_model::audit;
use opgauge_onnx::file;
use opgauge_results::audit::AUDIT_FILE;

use super::{ModelArgs, report};
use crate::console;
use crate::exit::Ending;

pub fn execute(args: ModelArgs) -> Ending {
    let waiting = args.wait()?;
    audit::claim(&args.out)?;
    let subject = args.load(&[])?;
    let audit = waiting.in_lab(&args, |lab| audit::audit(&subject, lab).map_err(report))?;
    let path = args.out.join(AUDIT_FILE);
    file::write_json(&path, &audit).into_diagnostic()?;
    console::print(opgauge_reports::audit::summary(&audit))?;
    console::print(format!("Every node: {}", path.display()))?;
    Ok(waiting.exit())
}
