//! `model audit`: what keeps a whole model from converting, from running on the device or from being right.

mod diagnosis;
pub(crate) mod header;
pub(crate) mod probe;
mod record;
mod refusal;

use std::path::Path;
use std::time::{Duration, Instant};

use opgauge_engine::{RUN_SIGNATURE, refuse_foreign};
use opgauge_results::audit::{AUDIT_FILE, Audit};

use crate::check::{self, Standard};
use crate::error::was_stopped;
use crate::fix::{Mender, Mending};
use crate::inline::inlined;
use crate::{Error, Lab, Piece, Subject};
pub(crate) use diagnosis::{Cause, Diagnosis, Found};
pub(crate) use record::{add_blocker, blocker, record};

/// How long an audit looks for repairs, unless the user has set a time. `model fix` has no such limit.
const TIME_FOR_REPAIRS: Duration = Duration::from_secs(10);

/// Fails if `dir` holds someone else's file under the name that `model audit` writes.
pub fn claim(dir: &Path) -> Result<(), Error> {
    Ok(refuse_foreign(&dir.join(AUDIT_FILE), RUN_SIGNATURE)?)
}

pub fn audit(subject: &Subject, lab: Lab) -> Result<Audit, Error> {
    let (mut check, mut diagnosis, mut mendings) =
        (check::stopped(subject, Some(lab)), Diagnosis::default(), Vec::new());
    let stopped = was_stopped((|| {
        let standard = Standard::on(subject, lab, None)?;
        let examined = standard.examine(&subject.model, lab, None)?;
        check = examined.record.clone();
        let mut piece = Piece {
            model: inlined(&subject.model),
            inputs: standard.samples[examined.sample].clone(),
        };
        diagnosis.add(&examined, standard.expectation(examined.sample), true, lab)?;
        piece.model = diagnosis.converted.take().unwrap_or(piece.model);
        let mut mender = Mender::new(lab.until(Some(Instant::now() + TIME_FOR_REPAIRS)), false);
        mender.mend_into(&piece, &standard.samples, &diagnosis.found, &mut mendings)
    })())?;
    mendings.resize_with(diagnosis.found.len(), Mending::default);
    let audit = record(subject, &inlined(&subject.model), check, &diagnosis, &mendings);
    Ok(Audit { stopped: stopped || audit.stopped, ..audit })
}
