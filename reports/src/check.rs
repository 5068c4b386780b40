//! The verdict on a whole model, in words. Every `model` command starts with it.

use opgauge_results::audit::Finding;
use opgauge_results::check::ModelCheck;
use opgauge_results::real::Real;
use opgauge_results::{Placement, Status};

use crate::text::{clipped, count, lines, list, number};

pub(crate) const MESSAGE_LENGTH: usize = 240;
const OPS_SHOWN: usize = 4;

/// What `model check` prints.
pub fn summary(check: &ModelCheck) -> String {
    lines(&[vec![sentence(check)], remarks(check)].concat())
}

/// Whether it converts, where it runs and whether it is right.
pub fn sentence(check: &ModelCheck) -> String {
    let Finding { status, stage, message } = &check.finding;
    let subject = match (&check.backend, check.rounded_to) {
        (Some(backend), _) => format!("{} on {}", check.model, backend.id),
        (None, Some(dtype)) => format!("{}, rounded to {dtype} after every node", check.model),
        (None, None) => check.model.clone(),
    };
    let why = clipped(message.as_deref().unwrap_or_default(), MESSAGE_LENGTH);
    let has_run =
        check.samples.iter().any(|it| it.finding.status.has_answer()) || check.latency_s.is_some();
    let judged = match **status {
        Status::Pass | Status::Fallback => "is right",
        Status::Imprecise => "is a little off",
        Status::Wrong => "is wrong",
        Status::Inconclusive => "cannot be shown right or wrong",
        Status::Skipped if has_run => "was not judged",
        Status::Skipped => return format!("{status}: {subject} was not judged: {why}"),
        _ => {
            let some_ran = check.samples.iter().any(|it| it.finding.status.has_answer());
            let failure = match stage.map(|stage| stage.name()) {
                _ if some_ran => "runs on some of its samples, but not on all",
                Some("run") => "converts, but does not run",
                Some("convert") => "does not convert",
                _ => "does not load",
            };
            return format!("{status}: {subject} {failure}: {why}");
        }
    };
    let runs = if check.backend.is_some() {
        format!(" converts, {}, and", place(check))
    } else {
        ",".into()
    };
    format!(
        "{status}: {subject}{runs} {judged}{}.",
        figures(check).map_or(String::new(), |it| format!(": {it}"))
    )
}

fn place(check: &ModelCheck) -> String {
    let device = check.backend.as_ref().and_then(|it| it.device.as_deref()).unwrap_or("device");
    let strays: usize = check.off_device.values().sum();
    match check.placement {
        Placement::Device => format!("runs on the {device}"),
        Placement::Cpu => format!("runs wholly off the {device}"),
        Placement::Mixed => format!(
            "runs {} of its {} nodes off the {device}",
            number(strays),
            number(strays + check.on_device)
        ),
        Placement::Unknown => "runs without saying where".into(),
    }
}

pub(crate) fn figures(check: &ModelCheck) -> Option<String> {
    let error = check.relative_error?;
    if !error.0.is_finite() {
        return Some("NaN or infinity where there should be none, or the reverse".into());
    }
    let cosine = check.cosine.map(|it| format!(", cosine {it:.7}"));
    let top1 = check.top1.map(|it| format!(", top-1 agreement {}%", (it * 1000.0).floor() / 10.0));
    Some(format!(
        "relative error {error}{}{}",
        cosine.unwrap_or_default(),
        top1.unwrap_or_default()
    ))
}

/// What else a reader must know to trust the sentence.
pub fn remarks(check: &ModelCheck) -> Vec<String> {
    let (status, mut text) = (*check.finding.status, Vec::new());
    let is_said = !status.has_answer() && (status != Status::Skipped || check.latency_s.is_none());
    text.extend(
        check
            .finding
            .message
            .iter()
            .filter(|_| !is_said)
            .map(|it| sentence_case(&clipped(it, MESSAGE_LENGTH))),
    );
    let profile = check
        .backend
        .as_ref()
        .map_or(String::new(), |it| format!(" under the {} profile", it.profile));
    text.extend(check.rounding_error.map(|it| {
        format!("Rounding alone gives this model a relative error of about {it}{profile}.")
    }));
    if !check.off_device.is_empty() {
        let mut ops: Vec<_> = check.off_device.iter().collect();
        ops.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        text.push(format!(
            "Off the device: {}.",
            list(ops.iter().map(|(op, n)| format!("{n} {op}")), OPS_SHOWN)
        ));
    }
    if check.samples.iter().any(|it| it.finding.status != check.samples[0].finding.status) {
        for (index, sample) in check.samples.iter().enumerate().take(8) {
            let shapes =
                list(sample.shapes.iter().map(|(name, shape)| format!("{name} {shape:?}")), 2);
            text.push(format!("Sample {} ({shapes}): {}.", index + 1, sample.finding.status));
        }
    }
    if !check.samples.is_empty() {
        let origin = match &check.made_up[..] {
            [] => String::new(),
            names => format!(
                ", with made-up values for {}: give real ones with --inputs",
                list(names, 3)
            ),
        };
        text.push(format!("It was given {}{origin}.", count(check.samples.len(), "sample")));
    }
    let is_simulated = check.backend.as_ref().is_some_and(|it| it.simulated);
    if let Some((load, latency)) = check.load_s.zip(check.latency_s) {
        let mark = if is_simulated { ", on a simulator" } else { "" };
        text.push(format!(
            "It converts and loads in {} s, and runs in {} ms{mark}.",
            Real(load),
            Real(latency * 1e3)
        ));
    }
    text.extend(
        is_simulated.then(|| {
            "The device is simulated, so its times say nothing of the real one.".to_owned()
        }),
    );
    text.extend(check.notes.iter().map(|note| format!("Note: {}", clipped(note, MESSAGE_LENGTH))));
    text
}

fn sentence_case(text: &str) -> String {
    let mut letters = text.chars();
    let first: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{first}{}.", letters.as_str().trim_end_matches('.'))
}
