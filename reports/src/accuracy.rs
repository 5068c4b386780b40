//! Compares backends' accuracy like with like, so that neither refusing a case nor handing it to the
//! CPU improves a score, and a wrong answer never has a better figure than a right one.

use std::collections::BTreeMap;

use opgauge_onnx::DType;
use opgauge_results::{BackendRecord, CaseResult, Miss, Placement, Status};

use crate::table::{Row, Subject, Table, is_answer};

/// The backends' scores on the cases that say something about every one of them.
pub struct Totals {
    pub cases: usize,
    /// By backend. `None` for one that has no results.
    pub scores: Vec<Option<Score>>,
}

/// One backend's part of [`Totals`].
pub struct Score {
    /// The cases that pass, which leaves out fallbacks.
    pub right: usize,
    /// Those of them that are known to have stayed on the device.
    pub placed: usize,
    pub fallbacks: usize,
}

/// One figure for each measure of accuracy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    pub ulp: Option<f64>,
    pub cosine: Option<f64>,
    pub sqnr_db: Option<f64>,
    pub bits: Option<f64>,
}

/// One backend's accuracy on one subject in one type.
pub struct Summary {
    /// The cases that it answered on the device, which the figures cover.
    pub answered: usize,
    /// How many of those answers are outside their bounds.
    pub missed: usize,
    /// The cases that it answered with the CPU's help.
    pub on_cpu: usize,
    pub worst: Figures,
    /// Without the cases that every backend answered exactly, unless there are no others.
    pub median: Figures,
    /// Of the cases that were measured on every backend: how many pass, and their effective bits.
    pub right: usize,
    pub total_bits: f64,
}

/// Backends side by side on one subject in one type.
pub struct Comparison<'a> {
    pub subject: &'a Subject,
    pub dtype: Option<DType>,
    /// The cases that any backend answered.
    pub cases: usize,
    /// The cases that were measured on every backend, and those of them that have effective bits.
    pub common: usize,
    pub with_bits: usize,
    /// By backend.
    pub cells: Vec<Summary>,
}

impl Totals {
    pub fn of(table: &Table) -> Self {
        let measured = measured_backends(table);
        let rows: Vec<&Row> = table.rows.iter().filter(|row| is_common(row, &measured)).collect();
        let score = |backend: usize| {
            let results = results_of(&rows, backend);
            let with = |status| results.iter().filter(move |result| result.status == status);
            Score {
                right: with(Status::Pass).count(),
                placed: with(Status::Pass).filter(|it| it.placement == Placement::Device).count(),
                fallbacks: with(Status::Fallback).count(),
            }
        };
        let backends = 0..table.run.backends.len();
        let scores = backends.map(|backend| measured.contains(&backend).then(|| score(backend)));
        Self { cases: rows.len(), scores: scores.collect() }
    }
}

fn measured_backends(table: &Table) -> Vec<usize> {
    let has_a_say = |&backend: &usize| table.column(backend).any(|(_, it)| is_measured(it));
    (0..table.run.backends.len()).filter(has_a_say).collect()
}

/// Whether a result says anything about the backend.
fn is_measured(result: &CaseResult) -> bool {
    result.status.steps_down().is_some()
}

fn is_common(row: &Row, backends: &[usize]) -> bool {
    !backends.is_empty() && backends.iter().all(|&at| row.results[at].is_some_and(is_measured))
}

/// Whether the device itself gave numbers that were judged.
fn is_own_answer(result: &CaseResult) -> bool {
    is_answer(*result.status)
        && result.status != Status::Fallback
        && !result.placement.left_the_device()
}

fn results_of<'a>(rows: &[&Row<'a>], backend: usize) -> Vec<&'a CaseResult> {
    rows.iter().filter_map(|row| row.results[backend]).collect()
}

/// Every subject and type that was measured.
pub fn compare<'a>(table: &'a Table) -> Vec<Comparison<'a>> {
    let measured = measured_backends(table);
    let mut groups = BTreeMap::<_, Vec<&Row>>::new();
    for row in
        table.rows.iter().filter(|row| row.results.iter().flatten().any(|it| is_measured(it)))
    {
        groups.entry((&row.subject, row.case.dtype)).or_default().push(row);
    }
    let comparison = |((subject, dtype), rows): (_, Vec<&Row>)| {
        let with = |holds: &dyn Fn(&Row) -> bool| -> Vec<&Row> {
            rows.iter().copied().filter(|row| holds(row)).collect()
        };
        let any = |row: &Row, holds: &dyn Fn(&CaseResult) -> bool| {
            row.results.iter().flatten().any(|it| holds(it))
        };
        let common = with(&|row| is_common(row, &measured));
        let inexact = with(&|row| {
            any(row, &|it| {
                is_own_answer(it) && (it.miss().is_some() || it.metrics.max_ulp > Some(0.0))
            })
        });
        let summary = |(backend, record)| {
            let figures = |rows: &[&Row]| -> Vec<Figures> {
                let answers = results_of(rows, backend).into_iter().filter(|it| is_own_answer(it));
                answers.map(|result| Figures::of(result, record)).collect()
            };
            let (results, all) = (results_of(&rows, backend), figures(&rows));
            let count =
                |holds: &dyn Fn(&CaseResult) -> bool| results.iter().filter(|it| holds(it)).count();
            let telling = Some(figures(&inexact)).filter(|it| !it.is_empty());
            Summary {
                answered: all.len(),
                missed: count(&|it| is_own_answer(it) && it.miss().is_some()),
                on_cpu: count(&|it| is_answer(*it.status) && !is_own_answer(it)),
                worst: Figures::at(Quantile::Worst, &all),
                median: Figures::at(Quantile::Median, telling.as_ref().unwrap_or(&all)),
                right: results_of(&common, backend)
                    .iter()
                    .filter(|it| it.status == Status::Pass)
                    .count(),
                total_bits: figures(&common)
                    .iter()
                    .filter_map(|it| it.bits)
                    .filter(|it| it.is_finite())
                    .sum(),
            }
        };
        Comparison {
            subject,
            dtype,
            cases: with(&|row| any(row, &|it| is_answer(*it.status))).len(),
            common: common.len(),
            with_bits: common
                .iter()
                .filter(|row| any(row, &|it| it.metrics.effective_bits.is_some()))
                .count(),
            cells: table.run.backends.iter().enumerate().map(summary).collect(),
        }
    };
    groups.into_iter().map(comparison).collect()
}

#[derive(Clone, Copy)]
enum Quantile {
    Worst,
    Median,
}

impl Figures {
    /// A result's own figures cover only its finite elements. Here a wrong NaN, infinity or shape
    /// is the worst of errors, and ULPs are those of the case's type under any profile.
    pub fn of(result: &CaseResult, backend: &BackendRecord) -> Self {
        let metrics = &result.metrics;
        let worst = Self {
            ulp: Some(f64::INFINITY),
            cosine: Some(f64::NEG_INFINITY),
            sqnr_db: Some(f64::NEG_INFINITY),
            bits: Some(0.0),
        };
        let own = Self {
            ulp: metrics.max_ulp.map(|ulp| ulp * ulp_ratio(result, backend)),
            cosine: metrics.cosine,
            sqnr_db: metrics.sqnr_db,
            bits: metrics.effective_bits,
        };
        match result.miss() {
            Some(Miss::NonFinite | Miss::Misshapen) => worst,
            // Where all that should be, or all that is, is zero, there is no angle and no signal.
            Some(Miss::Finite) => Self {
                ulp: own.ulp.or(worst.ulp),
                cosine: own.cosine.or(Some(0.0)),
                sqnr_db: own.sqnr_db.or(worst.sqnr_db),
                ..own
            },
            None if own.ulp == Some(0.0) => Self {
                cosine: own.cosine.or(Some(1.0)),
                sqnr_db: own.sqnr_db.or(Some(f64::INFINITY)),
                ..own
            },
            None => own,
        }
    }

    fn at(quantile: Quantile, all: &[Self]) -> Self {
        // `sign` makes the worse of two figures the smaller.
        let pick = |sign: f64, figure: fn(&Self) -> Option<f64>| {
            let mut values: Vec<f64> = all.iter().filter_map(figure).collect();
            let place = match quantile {
                Quantile::Worst => 0,
                Quantile::Median => values.len().saturating_sub(1) / 2,
            };
            values.sort_unstable_by(|a, b| (sign * a).total_cmp(&(sign * b)));
            values.get(place).copied()
        };
        Self {
            ulp: pick(-1.0, |it| it.ulp),
            cosine: pick(1.0, |it| it.cosine),
            sqnr_db: pick(1.0, |it| it.sqnr_db),
            bits: pick(1.0, |it| it.bits),
        }
    }
}

/// How many ULPs of the case's type make one of the narrower type that its profile judged it in.
fn ulp_ratio(result: &CaseResult, backend: &BackendRecord) -> f64 {
    let working = match &*backend.profile {
        "half" | "half-sums" => DType::F16,
        "bfloat" => DType::BF16,
        _ => return 1.0,
    };
    let precision =
        |dtype: DType| dtype.float_format().map_or(0, |format| format.precision() as i32);
    // An output that was judged at its own precision, or as integers, has more bits or none.
    let is_narrowed =
        result.metrics.effective_bits.is_some_and(|bits| bits <= f64::from(precision(working)));
    match result.dtype {
        Some(wide @ (DType::F32 | DType::F64)) if is_narrowed => {
            opgauge_onnx::power_of_two(precision(wide) - precision(working))
        }
        _ => 1.0,
    }
}

/// The backends that are versions or dates of one another, each family oldest first.
pub fn histories(table: &Table) -> Vec<Vec<usize>> {
    let backends = &table.run.backends;
    let mut families = BTreeMap::<_, Vec<usize>>::new();
    for (i, backend) in backends.iter().enumerate().filter(|(_, backend)| backend.is_available()) {
        families.entry((&backend.name, &backend.options)).or_default().push(i);
    }
    let age = |&backend: &usize| {
        let record = &backends[backend];
        let version = record.version.as_deref().unwrap_or_default();
        let numbers: Vec<u64> =
            version.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok()).collect();
        (numbers, record.origin.as_ref().and_then(|origin| origin.date.as_ref()))
    };
    let mut families: Vec<_> = families.into_values().filter(|family| family.len() > 1).collect();
    families.iter_mut().for_each(|family| family.sort_by_key(age));
    families
}
