//! Which cells of the ONNX signatures the cases reach. A cell is an operator, one of its versions
//! in force from opset 7, and a numeric type of its first input. Operators that take only strings or
//! containers there have none.

use std::collections::BTreeSet;

use opgauge_cases::Case;
use opgauge_onnx::{DType, signature};
use serde::Serialize;

/// The operators that opgauge leaves out, by reason.
const NOT_COVERED: [(&str, &[&str]); 2] = [
    (
        "random",
        &[
            "Bernoulli",
            "Multinomial",
            "RandomNormal",
            "RandomNormalLike",
            "RandomUniform",
            "RandomUniformLike",
        ],
    ),
    ("images", &["ImageDecoder"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Cell {
    #[serde(skip)]
    pub op: &'static str,
    /// The opset that introduced the operator's version.
    pub version: i64,
    pub dtype: DType,
}

impl Cell {
    /// The cell that a case tests. A graph of several operators tests none by itself.
    pub fn of(case: &Case) -> Option<Self> {
        let [op] = case.ops() else { return None };
        let signature = signature::in_force(op, case.opset())?;
        Some(Self { op: &signature.op, version: signature.since, dtype: case.dtype()? })
    }
}

#[derive(Debug, Serialize)]
pub struct Coverage {
    pub cells: usize,
    pub tested: usize,
    pub operators: Vec<OperatorCoverage>,
    pub not_covered: Vec<NotCovered>,
}

#[derive(Debug, Serialize)]
pub struct OperatorCoverage {
    pub op: &'static str,
    pub cells: usize,
    pub tested: usize,
    pub missing: Vec<Cell>,
}

#[derive(Debug, Serialize)]
pub struct NotCovered {
    pub op: &'static str,
    pub reason: &'static str,
}

impl Coverage {
    /// Sets the tested cells against all that there are.
    pub fn of(tested: impl IntoIterator<Item = Cell>) -> Self {
        let tested: BTreeSet<_> = tested.into_iter().collect();
        let not_covered: Vec<_> = NOT_COVERED
            .iter()
            .flat_map(|&(reason, ops)| ops.iter().map(move |&op| NotCovered { op, reason }))
            .collect();
        let tally = |op| {
            let cells = signature::versions(op).flat_map(|version| {
                version.primary_dtypes().iter().map(move |&dtype| Cell {
                    op,
                    version: version.since,
                    dtype,
                })
            });
            let (found, missing): (Vec<_>, Vec<_>) = cells.partition(|cell| tested.contains(cell));
            OperatorCoverage {
                op,
                cells: found.len() + missing.len(),
                tested: found.len(),
                missing,
            }
        };
        let in_scope = signature::operators()
            .filter(|op| not_covered.iter().all(|left_out| left_out.op != *op));
        let operators: Vec<_> = in_scope.map(tally).filter(|it| it.cells > 0).collect();
        Self {
            cells: operators.iter().map(|operator| operator.cells).sum(),
            tested: operators.iter().map(|operator| operator.tested).sum(),
            operators,
            not_covered,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sin_has_three_types_at_7_and_four_at_22() {
        let coverage = Coverage::of([Cell { op: "Sin", version: 22, dtype: DType::BF16 }]);
        let sin = coverage.operators.iter().find(|operator| operator.op == "Sin").unwrap();
        assert_eq!((sin.cells, sin.tested, sin.missing.len()), (7, 1, 6));
        assert_eq!((coverage.tested, coverage.not_covered.len()), (1, 7));
    }
}
