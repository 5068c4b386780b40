//! Compares backends' accuracy like with like, so that refusing a case never improves a score.

use std::collections::{BTreeMap, BTreeSet};

use opgauge_onnx::DType;
use opgauge_results::{CaseResult, Metrics, Placement, Status};

use crate::table::{Row, Subject, Table, is_answer};

/// The backends' scores on the cases that say something about every one of them.
pub struct Totals {
    /// The type that these cases have, or `None` for all types together.
    pub dtype: Option<DType>,
    pub cases: usize,
    /// How many of those cases every backend answered.
    pub shared: usize,
    /// By backend. `None` for one that has no results.
    pub scores: Vec<Option<Score>>,
}

/// One backend's part of [`Totals`].
pub struct Score {
    /// The cases that it got right, wherever they ran.
    pub right: usize,
    /// Those that are known to have stayed on the device.
    pub passed: usize,
    /// Mean effective bits, where a case without an answer counts as none.
    pub mean_bits: Option<f64>,
    /// Medians over the cases that every backend answered.
    pub shared: Figures,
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
    /// The cases that it answered, which the figures cover.
    pub answered: usize,
    pub worst: Figures,
    pub median: Figures,
}

/// Backends side by side on one subject in one type.
pub struct Comparison<'a> {
    pub subject: &'a Subject,
    pub dtype: Option<DType>,
    /// The cases that any backend answered.
    pub cases: usize,
    /// By backend.
    pub cells: Vec<Summary>,
}

impl Totals {
    /// Over every type.
    pub fn overall(table: &Table) -> Self {
        Self::new(table, None)
    }

    pub fn by_type(table: &Table) -> Vec<Self> {
        let dtypes: BTreeSet<DType> = table.rows.iter().filter_map(|row| row.case.dtype).collect();
        let totals = dtypes.into_iter().map(|dtype| Self::new(table, Some(dtype)));
        totals.filter(|totals| totals.cases > 0).collect()
    }

    fn new(table: &Table, dtype: Option<DType>) -> Self {
        let backends = 0..table.run.backends.len();
        let has_a_say =
            |backend: &usize| table.column(*backend).any(|(_, r)| is_measured(*r.status));
        let measured: Vec<usize> = backends.clone().filter(has_a_say).collect();
        let on_all = |row: &Row, holds: fn(Status) -> bool| {
            let mut results = measured.iter().map(|&backend| row.results[backend]);
            results.all(|result| result.is_some_and(|result| holds(*result.status)))
        };
        let rows: Vec<&Row> = (table.rows.iter())
            .filter(|row| dtype.is_none() || row.case.dtype == dtype)
            .filter(|row| !measured.is_empty() && on_all(row, is_measured))
            .collect();
        let shared: Vec<&Row> = rows.iter().copied().filter(|row| on_all(row, is_answer)).collect();
        let score = |backend: usize| {
            let results = results_of(&rows, backend);
            let count = |status| results.iter().filter(|result| result.status == status).count();
            Score {
                right: count(Status::Pass) + count(Status::Fallback),
                passed: results.iter().filter(|result| is_on_device(result)).count(),
                // Bits of different types do not add up to anything.
                mean_bits: dtype.filter(|dtype| dtype.is_float()).and(mean_bits(&rows, backend)),
                shared: Figures::at(Quantile::Median, &results_of(&shared, backend)),
            }
        };
        let scores = backends.map(|backend| measured.contains(&backend).then(|| score(backend)));
        Self { dtype, cases: rows.len(), shared: shared.len(), scores: scores.collect() }
    }
}

fn is_on_device(result: &CaseResult) -> bool {
    result.status == Status::Pass && result.placement == Placement::Device
}

/// Whether a status says anything about the backend.
fn is_measured(status: Status) -> bool {
    status.steps_down().is_some()
}

fn results_of<'a>(rows: &[&Row<'a>], backend: usize) -> Vec<&'a CaseResult> {
    rows.iter().filter_map(|row| row.results[backend]).collect()
}

/// Over every case, so that the divisor is the same whatever any backend refuses. A right answer
/// with no figure, such as an empty tensor, earns nothing either, on every backend alike.
fn mean_bits(rows: &[&Row], backend: usize) -> Option<f64> {
    let bits = results_of(rows, backend).into_iter().filter(|result| is_answer(*result.status));
    let bits = bits.filter_map(|result| result.metrics.effective_bits);
    let sum: f64 = bits.filter(|bits| bits.is_finite()).map(|bits| bits.max(0.0)).sum();
    (!rows.is_empty()).then(|| sum / rows.len() as f64)
}

/// Every subject and type that some backend answered.
pub fn compare<'a>(table: &'a Table) -> Vec<Comparison<'a>> {
    let mut groups = BTreeMap::<_, Vec<&Row>>::new();
    for row in &table.rows {
        if row.results.iter().flatten().any(|result| is_answer(*result.status)) {
            groups.entry((&row.subject, row.case.dtype)).or_default().push(row);
        }
    }
    let cell = |rows: &[&Row], backend| {
        let mut answers = results_of(rows, backend);
        answers.retain(|result| is_answer(*result.status));
        Summary {
            answered: answers.len(),
            worst: Figures::at(Quantile::Worst, &answers),
            median: Figures::at(Quantile::Median, &answers),
        }
    };
    let comparison = |((subject, dtype), rows): (_, Vec<&Row>)| Comparison {
        subject,
        dtype,
        cases: rows.len(),
        cells: (0..table.run.backends.len()).map(|backend| cell(&rows, backend)).collect(),
    };
    groups.into_iter().map(comparison).collect()
}

#[derive(Clone, Copy)]
enum Quantile {
    Worst,
    Median,
}

impl From<Metrics> for Figures {
    fn from(Metrics { max_ulp, cosine, sqnr_db, effective_bits, .. }: Metrics) -> Self {
        Self { ulp: max_ulp, cosine, sqnr_db, bits: effective_bits }
    }
}

impl Figures {
    fn at(quantile: Quantile, results: &[&CaseResult]) -> Self {
        // `sign` makes the worse of two figures the smaller.
        let pick = |sign: f64, figure: fn(&CaseResult) -> Option<f64>| {
            let mut values: Vec<f64> = results.iter().filter_map(|result| figure(result)).collect();
            let place = match quantile {
                Quantile::Worst => 0,
                Quantile::Median => values.len().saturating_sub(1) / 2,
            };
            values.sort_unstable_by(|a, b| (sign * a).total_cmp(&(sign * b)));
            values.get(place).copied()
        };
        Self {
            ulp: pick(-1.0, |result| result.metrics.max_ulp.or(lost(result, f64::INFINITY))),
            cosine: pick(1.0, |result| result.metrics.cosine),
            sqnr_db: pick(1.0, |result| result.metrics.sqnr_db),
            bits: pick(1.0, |result| result.metrics.effective_bits.or(lost(result, 0.0))),
        }
    }
}

/// Stands in for the figure of an answer too wrong to have one, such as one of the wrong shape.
fn lost(result: &CaseResult, figure: f64) -> Option<f64> {
    (result.status == Status::Wrong).then_some(figure)
}

/// The backends that are versions or dates of one another, each family oldest first.
pub fn lineages(table: &Table) -> Vec<Vec<usize>> {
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
