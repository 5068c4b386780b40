//! Condenses the comparisons of one output into its plot summary, in one pass and constant memory.

use std::ops::Range;

use opgauge_judge::Grade;
use opgauge_results::plot::{Abscissa, Bins, Curve, HeatMap, Level, Plot, Reach};

use super::Aligned;

const EVEN_BINS: usize = 48;
const OCTAVE_BINS: u32 = 80;
/// The rows and columns of a heat map: of a miss in a vector, of a miss in a matrix, and of a pass.
const STRIP: (usize, usize) = (1, 96);
const FINE: (usize, usize) = (16, 48);
const COARSE: (usize, usize) = (8, 16);

/// The plot is against the input where each output element depends on just one input element.
pub(super) fn of(output: &Aligned) -> Plot {
    let shape = output.got.shape();
    match output.inputs[..] {
        [input] if input.shape() == shape && !output.expected.compound => {
            against(output, Abscissa::Input, || input.values().map(|value| value.to_f64()))
        }
        _ => against(output, Abscissa::Expected, || output.elements.iter().map(|e| e.expected)),
    }
}

fn against<I>(output: &Aligned, abscissa: Abscissa, xs: impl Fn() -> I) -> Plot
where
    I: Iterator<Item = f64>,
{
    let mut plotter = Plotter::new(output.got.shape(), abscissa, xs());
    for (index, (element, x)) in output.elements.iter().zip(xs()).enumerate() {
        if element.grade != Grade::Open {
            let (error, bound) = (element.ulps(), element.bound / element.ulp);
            // What passed by another rule, as a flushed subnormal does, was still allowed.
            let bound = if element.is_miss() { bound } else { bound.max(error) };
            plotter.add(Observation { index, x, error, bound, grade: element.grade });
        }
    }
    plotter.finish()
}

/// One judged element.
#[derive(Clone, Copy, Debug)]
struct Observation {
    /// Its row-major position in the output.
    index: usize,
    /// Its input or its true value, whichever the plot is against.
    x: f64,
    /// In ULPs. Infinite for a wrong NaN or infinity.
    error: f64,
    /// In ULPs.
    bound: f64,
    grade: Grade,
}

/// Takes the judged elements of one output, in any order. Open elements are left out.
struct Plotter {
    against: Abscissa,
    histogram: [u64; Plot::CLASSES],
    axis: Axis,
    bins: Vec<Bin>,
    grid: Grid,
    missed: Extent,
    wrong: Extent,
}

#[derive(Clone, Copy, Default)]
struct Bin {
    elements: u64,
    misses: u64,
    /// Of the element that is furthest past its bound: `(error ÷ bound, error, bound)`.
    worst: (f64, f64, f64),
}

impl Plotter {
    /// `xs` are the values that [`Observation::x`] will take.
    fn new(shape: &[usize], against: Abscissa, xs: impl Iterator<Item = f64>) -> Self {
        let axis = Axis::fitting(xs);
        Self {
            against,
            histogram: [0; Plot::CLASSES],
            bins: vec![Bin::default(); axis.count],
            axis,
            grid: Grid::new(shape),
            missed: Extent::EMPTY,
            wrong: Extent::EMPTY,
        }
    }

    #[inline]
    fn add(&mut self, Observation { index, x, error, bound, grade }: Observation) {
        let is_miss = grade != Grade::Pass;
        let error = if error.is_nan() { f64::INFINITY } else { error };
        // The judge's verdict decides which side of 1 this falls on, whatever the division gives.
        let ratio = match (is_miss, error == 0.0) {
            (true, _) => (error / bound).max(1.0 + f64::EPSILON),
            (false, true) => 0.0,
            (false, false) => (error / bound).min(1.0),
        };
        self.histogram[Plot::class(error)] += 1;
        self.grid.add(index, Level::of(ratio));
        if !x.is_finite() {
            return;
        }
        let bin = &mut self.bins[self.axis.bin_of(x)];
        if bin.elements == 0 || (ratio, error) > (bin.worst.0, bin.worst.1) {
            bin.worst = (ratio, error, bound);
        }
        bin.elements += 1;
        if is_miss {
            bin.misses += 1;
            self.missed.add(x.abs());
            if grade == Grade::Wrong {
                self.wrong.add(x.abs());
            }
        }
    }

    fn finish(self) -> Plot {
        let classes =
            self.histogram.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1);
        let reach = self.missed.ends().zip(self.axis.magnitudes.ends());
        let reach = reach.map(|(missed, tried)| Reach { tried, missed, wrong: self.wrong.ends() });
        Plot {
            histogram: self.histogram[..classes].to_vec(),
            curve: self.curve(),
            map: self.grid.finish(),
            reach: reach.filter(|_| self.against == Abscissa::Input),
        }
    }

    fn curve(&self) -> Option<Curve> {
        let series = |value: fn(&Bin) -> f64| {
            let level =
                |bin: &Bin| if bin.elements == 0 { Level::EMPTY } else { Level::of(value(bin)) };
            self.bins.iter().map(level).collect()
        };
        let any_miss = self.missed.ends().is_some();
        (any_miss || self.bins.iter().any(|bin| bin.worst.1 > 0.0)).then(|| Curve {
            against: self.against,
            bins: self.axis.bins,
            error: series(|bin| bin.worst.1),
            bound: series(|bin| bin.worst.2),
            missed: match any_miss {
                true => series(|bin| bin.misses as f64 / bin.elements as f64),
                false => Default::default(),
            },
        })
    }
}

/// The least and the greatest of some finite numbers.
#[derive(Clone, Copy)]
struct Extent([f64; 2]);

impl Extent {
    const EMPTY: Self = Self([f64::INFINITY, f64::NEG_INFINITY]);

    fn add(&mut self, value: f64) {
        self.0 = [self.0[0].min(value), self.0[1].max(value)];
    }

    fn ends(self) -> Option<[f64; 2]> {
        (self.0[0] <= self.0[1]).then_some(self.0)
    }
}

/// The horizontal axis.
struct Axis {
    bins: Bins,
    count: usize,
    magnitudes: Extent,
}

impl Axis {
    /// Even bins, unless they would crowd most of the values into the few around zero.
    fn fitting(xs: impl Iterator<Item = f64>) -> Self {
        const CROWDED_OCTAVES: usize = 4;
        let (mut values, mut magnitudes) = (Extent::EMPTY, Extent::EMPTY);
        let mut by_exponent = [0usize; 1 << 11];
        for x in xs.filter(|x| x.is_finite()) {
            values.add(x);
            magnitudes.add(x.abs());
            by_exponent[(exponent(x) + BIAS) as usize] += usize::from(x != 0.0);
        }
        let [least, most] = values.ends().unwrap_or_default();
        let lowest = by_exponent.iter().position(|count| *count > 0).unwrap_or(0);
        let highest = by_exponent.iter().rposition(|count| *count > 0).unwrap_or(0);
        let (small, large) = by_exponent.split_at(highest.saturating_sub(CROWDED_OCTAVES));
        if small.iter().sum::<usize>() <= large.iter().sum() {
            let count = if least < most { EVEN_BINS } else { 1 };
            return Self { bins: Bins::Even { from: least, to: most }, count, magnitudes };
        }
        let from = lowest as i32 - BIAS;
        let octaves = |x: f64| if x > 0.0 { (exponent(x) - from) as u32 + 1 } else { 0 };
        let (below, above) = (octaves(-least), octaves(most).max(1));
        let step = (below + above).div_ceil(OCTAVE_BINS);
        let negative = below.div_ceil(step);
        let count = (negative + above.div_ceil(step)) as usize;
        Self { bins: Bins::Octaves { from, step, negative }, count, magnitudes }
    }

    #[inline]
    fn bin_of(&self, x: f64) -> usize {
        let bin = match self.bins {
            // Halved, so that the width of the whole axis cannot overflow.
            Bins::Even { from, to } => {
                ((x / 2.0 - from / 2.0) / (to / 2.0 - from / 2.0) * self.count as f64) as usize
            }
            Bins::Octaves { from, step, negative } => {
                let outwards = (exponent(x) - from).max(0) as u32 / step;
                (if x < 0.0 { negative.saturating_sub(outwards + 1) } else { negative + outwards })
                    as usize
            }
        };
        bin.min(self.count - 1)
    }
}

const BIAS: i32 = 1023;

fn exponent(x: f64) -> i32 {
    (x.abs().to_bits() >> 52) as i32 - BIAS
}

/// The heat map's cells.
struct Grid {
    shape: Vec<u64>,
    /// The output as a matrix: rows and columns.
    output: (usize, usize),
    size: (usize, usize),
    cells: Vec<Level>,
    /// The cell that was used last and the indices around it that share it, which saves dividing.
    current: (usize, Range<usize>),
}

impl Grid {
    fn new(shape: &[usize]) -> Self {
        let (&width, leading) = shape.split_last().unwrap_or((&1, &[]));
        let height = leading.iter().fold(1, |height: usize, length| height.saturating_mul(*length));
        let output = (height.max(1), width.max(1));
        let size = at_most(output, if output.0 == 1 { STRIP } else { FINE });
        let shape = shape.iter().map(|length| *length as u64).collect();
        Self { shape, output, size, cells: vec![Level::EMPTY; size.0 * size.1], current: (0, 0..0) }
    }

    #[inline]
    fn add(&mut self, index: usize, level: Level) {
        if !self.current.1.contains(&index) {
            let ((height, width), (rows, columns)) = (self.output, self.size);
            let (down, across) = (index / width, index % width);
            let (row, column) = (down * rows / height, across * columns / width);
            let end = index - across + ((column + 1) * width).div_ceil(columns);
            self.current = (row * columns + column, index..end);
        }
        let cell = &mut self.cells[self.current.0];
        *cell = level.max(*cell);
    }

    fn finish(self) -> Option<HeatMap> {
        let worst = self.cells.iter().copied().max()?;
        let (rows, columns) = match worst {
            _ if worst > Level::ONE => self.size,
            _ if worst > Level::ZERO && self.output.0 > 1 => at_most(self.size, COARSE),
            _ => return None,
        };
        let mut cells = vec![Level::EMPTY; rows * columns];
        for (at, level) in self.cells.into_iter().enumerate() {
            let row = at / self.size.1 * rows / self.size.0;
            let cell = &mut cells[row * columns + at % self.size.1 * columns / self.size.1];
            *cell = level.max(*cell);
        }
        let cells = cells.into_iter().collect();
        Some(HeatMap { shape: self.shape, columns: columns as u32, cells })
    }
}

fn at_most(size: (usize, usize), limit: (usize, usize)) -> (usize, usize) {
    (size.0.min(limit.0), size.1.min(limit.1))
}

#[cfg(test)]
mod tests;
