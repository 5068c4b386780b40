//! The support matrix: what each backend did with each operator, opset and type.

pub mod csv;
pub mod markdown;

use std::collections::BTreeMap;

use opgauge_onnx::DType;
use opgauge_results::{CaseResult, Status};

use crate::table::{StatusCounts, Subject, Table, rank};

/// One backend's matrix: a line for each subject and opset, with a cell for each type.
pub type Matrix<'a> = BTreeMap<(&'a Subject, i64), BTreeMap<Option<DType>, Group<'a>>>;

/// The cases of one subject, opset and type on one backend.
pub struct Group<'a> {
    pub tally: StatusCounts,
    /// The first of those with the worst status.
    pub worst: &'a CaseResult,
}

impl Group<'_> {
    pub fn status(&self) -> Status {
        *self.worst.status
    }

    /// How many cases have the cell's status and how many there are, unless that is all of them or
    /// the rest say nothing about the backend.
    pub fn share(&self) -> Option<(usize, usize)> {
        let silent = self.tally.of(Status::Inconclusive) + self.tally.of(Status::Skipped);
        let (affected, measured) = (self.tally.of(self.status()), self.tally.total() - silent);
        (affected < measured).then_some((affected, measured))
    }
}

/// By backend.
pub fn matrices<'a>(table: &'a Table) -> Vec<Matrix<'a>> {
    let matrix = |backend| {
        let mut matrix = Matrix::new();
        for (row, result) in table.column(backend) {
            let row = &table.rows[row];
            let line = matrix.entry((&row.subject, row.case.opset)).or_default();
            let empty = Group { tally: StatusCounts::default(), worst: result };
            let cell = line.entry(row.case.dtype).or_insert(empty);
            cell.tally.add(*result.status);
            if rank(*result.status) < rank(cell.status()) {
                cell.worst = result;
            }
        }
        matrix
    };
    (0..table.run.backends.len()).map(matrix).collect()
}

/// A type's name, or the heading for cases that have no numeric type.
pub fn type_name(dtype: Option<DType>) -> &'static str {
    dtype.map_or("other", DType::name)
}
