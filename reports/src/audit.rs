//! The summaries of `model audit` and `model fix` for the terminal.

use opgauge_results::Status;
use opgauge_results::audit::{Audit, Blocker, Finding, Fix, Remedy, Repair};
use opgauge_results::check::ModelCheck;

use crate::check::{self, MESSAGE_LENGTH};
use crate::text::{clipped, count, lines, list, number};

const NAMES_SHOWN: usize = 3;
const REJECTIONS_SHOWN: usize = 3;

pub fn summary(audit: &Audit) -> String {
    let mut text = [vec![check::sentence(&audit.check)], check::remarks(&audit.check)].concat();
    text.extend(audit.blockers.iter().flat_map(|blocker| story(blocker, "", "instead")));
    let repairable = audit.blockers.iter().filter(|blocker| blocker.instead.is_some()).count();
    let ending = match (audit.blockers.len(), *audit.whole.status) {
        (0, Status::Pass) => "Nothing blocks it.".to_owned(),
        (0, _) if audit.stopped => "No blocker had been found yet.".to_owned(),
        (0, _) => "No blocker was found, but the model was not shown to be right.".to_owned(),
        (all, _) if repairable == 0 => format!("{}.", count(all, "blocker")),
        (all, _) => format!(
            "{}; `opgauge model fix` repairs {}{}.",
            count(all, "blocker"),
            if audit.stopped && repairable < all { "at least " } else { "" },
            number(repairable)
        ),
    };
    text.extend([String::new(), ending]);
    text.extend(audit.disagreement.iter().map(|how| format!("Note: {how}.")));
    text.extend(cut_short(audit));
    lines(&text)
}

pub fn fix_summary(fix: &Fix) -> String {
    let outcome = match fix.outcome {
        Repair::NothingToRepair => "nothing to repair",
        Repair::Repaired => "repaired",
        Repair::PartlyRepaired => "partly repaired",
        Repair::NotRepaired => "not repaired",
    };
    let state = |check: &ModelCheck| match check.relative_error {
        Some(error) => format!("{}, relative error {error}", check.finding.status),
        None => status(&check.finding),
    };
    let mut text = vec![format!(
        "{outcome}: before, {}; after, {}.",
        state(&fix.before),
        state(&fix.after.check)
    )];
    text.push(format!("Before: {}", check::sentence(&fix.before)));
    text.extend(fix.changes.iter().map(|change| format!("{change}.")));
    text.extend(fix.repairs.iter().flat_map(|repair| story(repair, "Repaired: ", "by")));
    text.extend(
        fix.after.blockers.iter().flat_map(|blocker| story(blocker, "Left: ", "not yet tried")),
    );
    text.push(String::new());
    if let Some(difference) = fix.difference {
        let error = difference.relative;
        let top1 = fix
            .difference_top1
            .map(|it| format!(", with top-1 agreement {}%", (it * 1000.0).floor() / 10.0));
        text.push(format!(
            "On the reference, it differs from the original by a relative {error}{}.",
            top1.unwrap_or_default()
        ));
    }
    if fix.files.is_empty() {
        text.push("No model was written, since none is better than the original.".into());
    } else {
        text.push(format!("After: {}", check::sentence(&fix.after.check)));
        text.extend(check::remarks(&fix.after.check));
    }
    text.extend(cut_short(&fix.after));
    lines(&text)
}

fn cut_short(audit: &Audit) -> Option<String> {
    audit.stopped.then(|| {
        "The search was cut short, so there may be more blockers or repairs. --time sets how long it may take."
            .to_owned()
    })
}

fn story(blocker: &Blocker, heading: &str, lead: &str) -> Vec<String> {
    let place = match blocker.nodes.len() {
        0 => "the model as a whole".to_owned(),
        nodes => format!(
            "{} ({}): {}",
            list(&blocker.ops, 6),
            count(nodes, "node"),
            list(&blocker.nodes, NAMES_SHOWN)
        ),
    };
    let mut text = vec![String::new(), format!("{heading}{}: {place}", status(&blocker.finding))];
    text.extend(
        blocker.finding.message.iter().map(|it| format!("  {}", clipped(it, 2 * MESSAGE_LENGTH))),
    );
    if let Some(Remedy { rule, status, limits, cases }) = &blocker.instead {
        let checked = (*cases > 0).then(|| format!(", checked on {}", count(*cases, "case")));
        text.push(format!("  {lead}: {rule}{}", checked.unwrap_or_default()));
        text.extend(limits.iter().map(|limit| format!("    but it is {limit}")));
        text.extend((*status == Status::Fallback).then(|| "    but it leaves the device".into()));
    }
    let rejected =
        blocker.rejected.iter().take(REJECTIONS_SHOWN).filter(|_| blocker.instead.is_none());
    text.extend(
        rejected.map(|it| format!("  not {}: {}", it.rule, clipped(&it.why, MESSAGE_LENGTH))),
    );
    text
}

pub(crate) fn status(Finding { status, stage, .. }: &Finding) -> String {
    stage.map_or_else(|| status.to_string(), |stage| format!("{status} at {stage}"))
}
