//! Matrix products: the sums of `sum`, computed a panel at a time so that real models are quick.

use opgauge_onnx::DType;
use rayon::prelude::*;

use super::lanes::Operands;
use super::panel::{PANEL, ROWS, panel_products, panel_sums};
use super::sum::{Terms, quantum};
use super::{Math, Num, Working};

/// Smaller products are taken one dot product at a time, which gives the tightest bounds.
const FEWEST_TERMS: usize = 1 << 16;
/// Integers up to this size, in sums of up to this many products, are exact in f64.
const LARGEST_INTEGER: f64 = (1 << 16) as f64;
const MOST_INTEGER_TERMS: usize = 1 << 20;

/// A matrix whose elements are read on demand, by row and column.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub rows: usize,
    pub columns: usize,
    pub at: &'a (dyn Fn(usize, usize) -> Num + Sync),
}

/// Some operands as plain floats, with what their bounds need.
struct Block {
    values: Vec<f64>,
    /// Empty if they are all zero.
    bounds: Vec<f64>,
    quantum: f64,
    rounded: bool,
}

impl Block {
    /// `None` if any number needs the care of `Math::dot`: open, not finite, or of extreme size.
    fn gather(numbers: impl ExactSizeIterator<Item = Num>, bounded: bool) -> Option<Self> {
        let count = numbers.len();
        let mut block = Self {
            values: Vec::with_capacity(count),
            bounds: Vec::new(),
            quantum: f64::INFINITY,
            rounded: false,
        };
        for (offset, number) in numbers.map(Num::operand).enumerate() {
            let x = number.value();
            if !number.is_ordinary() || !(number.is_float() || x.abs() < LARGEST_INTEGER) {
                return None;
            }
            if number.bound > 0.0 {
                block.bounds.resize(count, 0.0);
                block.bounds[offset] = number.bound;
            }
            block.values.push(x);
            if bounded {
                block.quantum = block.quantum.min(quantum(x));
            }
            block.rounded |= number.rounded;
        }
        Some(block)
    }
}

/// The type in which every dot product adds up its reals, if they are enough to share a panel.
fn common_accumulator(a: Matrix, b: Matrix) -> Option<Working> {
    if a.columns == 0 || b.columns < 2 {
        return None;
    }
    let (left, right) = ((a.at)(0, 0).working, (b.at)(0, 0).working);
    let working = left.join(right).accumulator();
    let is_common = (1..a.rows).all(|row| (a.at)(row, 0).working == left)
        && (1..b.columns).all(|column| (b.at)(0, column).working == right);
    (is_common && working.dtype.is_float() && working.emulation.is_none()).then_some(working)
}

impl Math<'_> {
    /// The row-major product, each element as [`Self::dot`] leaves it. `a.columns` is `b.rows`.
    pub fn matrix_product(&self, a: Matrix, b: Matrix) -> Vec<Num> {
        let depth = a.columns;
        let dot = |row, column| self.dot((0..depth).map(|k| ((a.at)(row, k), (b.at)(k, column))));
        let one_by_one = || self.product_of_dots(a, b);
        if (a.rows * b.columns).saturating_mul(depth) < FEWEST_TERMS {
            return one_by_one();
        }
        let working = (a.at)(0, 0).working.join((b.at)(0, 0).working).accumulator();
        if working.emulation.is_some() || (!working.dtype.is_float() && depth > MOST_INTEGER_TERMS)
        {
            return one_by_one();
        }
        self.note_sum();
        let rows: Vec<_> = (0..a.rows)
            .into_par_iter()
            .map(|row| Block::gather((0..depth).map(|k| (a.at)(row, k)), self.model.bounds))
            .collect();
        // Each panel fills its own columns of every row.
        let mut product = Vec::new();
        product.par_extend(
            rayon::iter::repeat_n(Num::int(0), a.rows * b.columns).with_min_len(1 << 13),
        );
        let mut strips: Vec<_> =
            (0..b.columns.div_ceil(PANEL)).map(|_| Vec::with_capacity(a.rows)).collect();
        for row in product.chunks_mut(b.columns) {
            strips.iter_mut().zip(row.chunks_mut(PANEL)).for_each(|(strip, line)| strip.push(line));
        }
        strips.into_par_iter().enumerate().for_each(|(index, mut strip): (_, Vec<&mut [Num]>)| {
            // The last panel repeats its last column to fill up.
            let column = |lane: usize| (index * PANEL + lane).min(b.columns - 1);
            let numbers = (0..depth * PANEL).map(|i| (b.at)(i / PANEL, column(i % PANEL)));
            let panel = Block::gather(numbers, self.model.bounds);
            for (first, (group, lines)) in
                (0..).step_by(ROWS).zip(rows.chunks(ROWS).zip(strip.chunks_mut(ROWS)))
            {
                let values = std::array::from_fn(|i| {
                    group.get(i).and_then(Option::as_ref).map(|row| &row.values[..])
                });
                let sums = panel.as_ref().map(|panel| (panel, self.sums(values, panel)));
                for (i, (row, line)) in group.iter().zip(lines).enumerate() {
                    match (row, &sums) {
                        (Some(row), Some((panel, sums))) => {
                            self.with_bounds(
                                working,
                                sums.each_ref().map(|all| &all[i]),
                                row,
                                panel,
                                line,
                            );
                        }
                        _ => (0..)
                            .zip(line.iter_mut())
                            .for_each(|(lane, it)| *it = dot(first + i, column(lane))),
                    }
                }
            }
        });
        product
    }

    fn product_of_dots(&self, a: Matrix, b: Matrix) -> Vec<Num> {
        let mut product = vec![Num::int(0); a.rows * b.columns];
        if product.is_empty() {
            return product;
        }
        let depth = a.columns;
        if let Some(working) = common_accumulator(a, b) {
            self.dots_in_lanes(working, a, b, &mut product);
            return product;
        }
        let rows: Vec<_> = (0..a.rows * depth).map(|i| (a.at)(i / depth, i % depth)).collect();
        for index in 0..b.columns {
            let column: Vec<_> = (0..depth).map(|k| (b.at)(k, index)).collect();
            for (row, element) in product[index..].iter_mut().step_by(b.columns).enumerate() {
                let row = &rows[row * depth..][..depth];
                *element = self.dot(row.iter().copied().zip(column.iter().copied()));
            }
        }
        product
    }

    fn dots_in_lanes(&self, working: Working, a: Matrix, b: Matrix, product: &mut [Num]) {
        self.note_sum();
        let depth = a.columns;
        let row = |index| {
            let mut row = Operands::<1>::new(depth);
            row.fill(0, |k| (a.at)(index, k));
            row
        };
        let rows: Vec<_> = (0..a.rows).map(row).collect();
        let mut panel = Operands::<PANEL>::new(depth);
        for first in (0..b.columns).step_by(PANEL) {
            let lanes = PANEL.min(b.columns - first);
            (0..lanes).for_each(|lane| panel.fill(lane, |k| (b.at)(k, first + lane)));
            for (index, row) in rows.iter().enumerate() {
                let line = &mut product[index * b.columns + first..][..lanes];
                self.dots(working, row, &panel, line);
                for lane in
                    (0..lanes).filter(|&lane| !(row.is_ordinary[0] && panel.is_ordinary[lane]))
                {
                    line[lane] =
                        self.dot((0..depth).map(|k| ((a.at)(index, k), (b.at)(k, first + lane))));
                }
            }
        }
    }

    /// The sums of the products, and if bounds are wanted those of their magnitudes.
    fn sums(&self, rows: [Option<&[f64]>; ROWS], panel: &Block) -> [[[f64; PANEL]; ROWS]; 2] {
        let magnitudes = self.model.bounds.then(|| panel_products::<true>(rows, &panel.values));
        [panel_products::<false>(rows, &panel.values), magnitudes.unwrap_or_default()]
    }

    fn with_bounds(
        &self,
        working: Working,
        [totals, magnitudes]: [&[f64; PANEL]; 2],
        row: &Block,
        panel: &Block,
        line: &mut [Num],
    ) {
        let is_float = working.dtype.is_float();
        if is_float && !self.model.bounds {
            for (element, &total) in line.iter_mut().zip(totals) {
                *element = Num::real(working, total, 0.0, working.rounding(total.abs()));
            }
            return;
        }
        let absolute = |a: &[f64], b: &[f64]| panel_sums(a, b, |a, b| (a * b).abs());
        let inherited = [
            absolute(&row.bounds, &panel.values),
            absolute(&row.values, &panel.bounds),
            absolute(&row.bounds, &panel.bounds),
        ];
        if !is_float {
            for (lane, element) in line.iter_mut().enumerate() {
                let bound = inherited.iter().map(|part| part[lane]).sum();
                *element = Num::whole(working, totals[lane] as i128).allowing(bound);
            }
            return;
        }
        let squares = match self.model.independent_terms || self.model.f16_sums {
            true => panel_sums(&row.values, &panel.values, |a, b| (a * b) * (a * b)),
            false => [0.0; PANEL],
        };
        let (count, quantum) = (row.values.len() as f64, row.quantum * panel.quantum);
        let may_underflow = working.dtype == DType::F32 && quantum < working.format().min_normal();
        let underflow = if may_underflow { count * working.format().min_normal() } else { 0.0 };
        for (lane, element) in line.iter_mut().enumerate() {
            let terms = Terms {
                total: totals[lane],
                magnitudes: magnitudes[lane],
                norm: squares[lane].sqrt(),
                absorbed: 0.0,
                inherited: inherited.iter().map(|part| part[lane]).sum::<f64>()
                    + underflow.min(magnitudes[lane]),
                roundings: count,
                quantum,
                rounded: row.rounded || panel.rounded,
            };
            *element = self.bounded_sum(working, terms);
        }
    }
}
