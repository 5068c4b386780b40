//! Judges one chunk of a sweep, showing the reference only what the screen does not clear.

use std::ops::Range;

use opgauge_judge::{Grade, Measured, Status, Verdict};
use opgauge_onnx::{DType, Tensor};
use opgauge_results::real::Real;
use opgauge_results::sweep::{Bin, Misses};

use super::SweepError;
use super::domain::Domain;
use super::operator::FunctionKind;
use super::oracle::Oracle;
use super::screen::{BLOCK, Estimate, NODES, Rotations};
use super::tally::{Peak, Tally, add_misses, level};

/// How many suspects wait before they are judged, and can raise the record for those after them.
const BATCH: usize = 512;

/// A run of a sweep's inputs, and the backend's answers to them.
pub(super) struct Chunk<'a> {
    pub oracle: &'a Oracle,
    pub domain: &'a Domain,
    pub positions: Range<u64>,
    pub inputs: &'a Tensor,
    pub got: &'a Tensor,
}

impl Chunk<'_> {
    /// `record` is an error that some input of the sweep is known to have. The tally's worst input
    /// is this chunk's own only if it is at least that bad.
    pub fn judge(&self, function_kind: FunctionKind, record: f64) -> Result<Tally, SweepError> {
        let screens = self.domain.is_exhaustive() && self.inputs.dtype() == DType::F32;
        let mut tally = Tally::default();
        let mut start = self.positions.start;
        while start < self.positions.end {
            let end = self.domain.end_of_bin(start..self.positions.end);
            let [from, to] = [start, end].map(|at| (at - self.positions.start) as usize);
            let bin = Bin {
                index: self.domain.bin(start),
                from: Real(self.input(from)),
                inputs: end - start,
                ulp: level(0.0),
                misses: None,
                nan_misses: 0,
            };
            let mut pass =
                Pass { chunk: self, bin, worst: None, passed: None, record, suspects: Vec::new() };
            let blocks = if screens && function_kind != FunctionKind::Piecewise {
                (to - from) / BLOCK
            } else {
                0
            };
            if blocks > 0 {
                pass.screen(function_kind, from, blocks)?;
            }
            for first in (from + blocks * BLOCK..to).step_by(BATCH * 8) {
                pass.suspects.extend(first..to.min(first + BATCH * 8));
                pass.judge_suspects()?;
            }
            let worst = pass.worst.map(|(peak, offset)| {
                self.oracle.sample(self.inputs, self.got, offset).map(|sample| (peak, sample))
            });
            tally.extend(Tally {
                bins: vec![pass.bin],
                worst: worst.transpose()?,
                passed: pass.passed,
            });
            start = end;
        }
        Ok(tally)
    }

    fn input(&self, offset: usize) -> f64 {
        self.inputs.get(offset).to_f64()
    }
}

/// The judging of the part of a chunk that lies in one bin, where f32 inputs are evenly spaced.
struct Pass<'a> {
    chunk: &'a Chunk<'a>,
    bin: Bin,
    /// With its offset.
    worst: Option<(Peak, usize)>,
    passed: Option<Verdict>,
    record: f64,
    suspects: Vec<usize>,
}

impl Pass<'_> {
    fn screen(
        &mut self,
        function_kind: FunctionKind,
        from: usize,
        blocks: usize,
    ) -> Result<(), SweepError> {
        let chunk = self.chunk;
        let nodes: &[usize] =
            if function_kind == FunctionKind::Smooth { &NODES } else { &[0, BLOCK - 1] };
        let starts = (0..blocks).map(|block| from + block * BLOCK);
        let offsets: Vec<_> =
            starts.clone().flat_map(|start| nodes.iter().map(move |node| start + node)).collect();
        let at_nodes = self.measure(&offsets)?;
        let rotations = match function_kind {
            FunctionKind::Periodic(function) => {
                let by = Rotations::new(chunk.input(from + 1) - chunk.input(from));
                Some((function, by, chunk.oracle.tightest_bound(&at_nodes)))
            }
            FunctionKind::Smooth | FunctionKind::Piecewise => None,
        };

        let answers = chunk.got.bytes().as_chunks::<4>().0;
        let mut estimate = Box::new(Estimate::new());
        for (start, nodes) in starts.zip(at_nodes.chunks(nodes.len())) {
            let got = answers[start..].first_chunk().expect("the block lies within the chunk");
            if is_beyond_range(nodes, got) {
                continue;
            }
            match &rotations {
                Some((function, by, tightest)) => {
                    estimate.rotate(*function, chunk.input(start), by, *tightest);
                }
                None => estimate.interpolate(
                    std::array::from_fn(|node| nodes[node].expected),
                    std::array::from_fn(|node| nodes[node].bound),
                ),
            }
            if chunk.oracle.may_object_to(got.iter().map(|&bytes| f32::from_le_bytes(bytes).into()))
            {
                self.suspects.extend(start..start + BLOCK);
            } else {
                // An error below both can change neither the plot nor the maximum.
                let record = self.bin.ulp.min(self.record);
                self.suspects.extend(estimate.suspects(got, record).map(|offset| start + offset));
            }
            if self.suspects.len() >= BATCH {
                self.judge_suspects()?;
            }
        }
        self.judge_suspects()
    }

    /// Counts the misses among the suspects, each of which comes here once and in order.
    fn judge_suspects(&mut self) -> Result<(), SweepError> {
        let suspects = std::mem::take(&mut self.suspects);
        for (judged, &offset) in self.measure(&suspects)?.iter().zip(&suspects) {
            let (imprecise, wrong) = match judged.grade {
                Grade::Imprecise => (1, 0),
                Grade::Wrong => (0, 1),
                _ => continue,
            };
            let input = Real(self.chunk.input(offset));
            if input.0.is_nan() {
                self.bin.nan_misses += 1;
                continue;
            }
            add_misses(
                &mut self.bin.misses,
                Some(Misses { from: input, to: input, imprecise, wrong }),
            );
        }
        Ok(())
    }

    /// Judges these elements exactly, and raises the maxima to match.
    fn measure(&mut self, offsets: &[usize]) -> Result<Vec<Measured>, SweepError> {
        let Chunk { oracle, inputs, got, .. } = *self.chunk;
        let (verdict, all) = oracle.judge(inputs, got, offsets)?;
        self.passed = self.passed.or((verdict == Status::Pass).then_some(verdict));
        for (judged, &offset) in all.iter().zip(offsets).filter(|(one, _)| one.is_measurable()) {
            // An f64's error in ULPs can itself overflow.
            let (ulp, input) = (judged.ulps().min(f64::MAX), self.chunk.input(offset));
            self.bin.ulp = self.bin.ulp.max(level(ulp));
            if ulp >= self.record
                && self.worst.is_none_or(|(old, _)| Peak { ulp, input }.beats(old))
            {
                self.record = ulp;
                self.worst = Some((Peak { ulp, input }, offset));
            }
        }
        Ok(all)
    }
}

/// Whether a block lies wholly outside the function's domain or the type's range, and the backend
/// has said so throughout.
fn is_beyond_range(nodes: &[Measured], got: &[[u8; 4]; BLOCK]) -> bool {
    let all = |test: &dyn Fn(f64) -> bool| {
        nodes.iter().all(|node| node.grade == Grade::Pass && test(node.expected))
    };
    let answers = || got.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let beyond = 2.0 * f64::from(f32::MAX);
    (all(&f64::is_nan) && answers().all(f32::is_nan))
        || (all(&|value| value > beyond) && answers().all(|got| got == f32::INFINITY))
        || (all(&|value| value < -beyond) && answers().all(|got| got == f32::NEG_INFINITY))
}
