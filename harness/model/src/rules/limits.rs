//! Turns a replacement's misses into the range of inputs for which it is no equivalent.

use opgauge_engine::{Aligned, Check};
use opgauge_judge::{Grade, Judgement};
use opgauge_onnx::Tensor;
use opgauge_results::real::Real;

/// A miss on inputs between these sizes is a miss on ordinary data, which no statement excuses.
const TINY: f64 = 1.0 / 16_384.0;
const LARGE: f64 = 64.0;

#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    nan: bool,
    infinity: bool,
    /// The smallest large size, and the largest tiny one, at which it missed.
    from: Option<f64>,
    up_to: Option<f64>,
    /// The largest error on ordinary data, in ULPs.
    ulps: Option<f64>,
}

impl Limits {
    /// Takes in one answer to `task`, whose node reads `operands`. False if it is wrong on
    /// ordinary data.
    pub fn absorb(&mut self, task: &Check, operands: &[(String, Tensor)], got: &[Tensor]) -> bool {
        task.judgement(0, got, |judgement| self.absorb_judged(&judgement, operands))
    }

    fn absorb_judged(&mut self, judgement: &Judgement, operands: &[(String, Tensor)]) -> bool {
        let data = operands.iter().filter(|(_, tensor)| tensor.dtype() == operands[0].1.dtype());
        let all = data.flat_map(|(_, tensor)| tensor.values()).map(|value| value.to_f64());
        let mut excused = !judgement.outputs.is_empty();
        for output in &judgement.outputs {
            let output = Aligned::new(output, operands);
            let mut blamed_on_all = None;
            for (offset, element) in output.elements.iter().enumerate() {
                let own = output.inputs.iter().map(|it| it.get(output.input_offset(it, offset)));
                if !element.is_miss() {
                    continue;
                }
                let is_unusual = match output.expected.elementwise && !output.inputs.is_empty() {
                    true => self.blame(own.map(|value| value.to_f64())),
                    false => *blamed_on_all.get_or_insert_with(|| self.blame(all.clone())),
                };
                match element.grade {
                    _ if is_unusual => {}
                    Grade::Imprecise => self.ulps = greater(self.ulps, element.ulps()),
                    _ => excused = false,
                }
            }
        }
        excused
    }

    /// Puts a miss down to what is unusual in the values behind it. False if nothing is.
    fn blame(&mut self, values: impl Iterator<Item = f64>) -> bool {
        let (mut nan, mut largest) = (false, 0.0f64);
        for value in values {
            (nan, largest) = (nan || value.is_nan(), largest.max(value.abs()));
        }
        self.nan |= nan;
        match largest {
            f64::INFINITY => self.infinity = true,
            _ if nan => {}
            LARGE.. => self.from = Some(self.from.map_or(largest, |from| from.min(largest))),
            _ if largest > 0.0 && largest <= TINY => self.up_to = greater(self.up_to, largest),
            _ => return false,
        }
        true
    }

    pub fn misses_special_values(&self) -> bool {
        self.nan || self.infinity
    }

    pub fn misses_large_values(&self) -> bool {
        self.from.is_some()
    }

    /// One phrase for each limit.
    pub fn phrases(&self) -> Vec<String> {
        let phrases = [
            self.nan.then(|| "wrong where an input is NaN".to_owned()),
            self.infinity.then(|| "wrong where an input is infinite".to_owned()),
            self.from.map(|size| format!("off at large inputs, first seen at ±{}", Real(size))),
            self.up_to.map(|size| format!("off at tiny inputs, last seen at ±{}", Real(size))),
            self.ulps.map(|ulps| format!("imprecise, by up to {} ULP", Real(ulps))),
        ];
        phrases.into_iter().flatten().collect()
    }
}

fn greater(known: Option<f64>, value: f64) -> Option<f64> {
    Some(known.map_or(value, |known| known.max(value)))
}
