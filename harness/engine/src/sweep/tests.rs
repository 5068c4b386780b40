//! The screen must change nothing: screened and unscreened chunks give the same tally.

use opgauge_onnx::{DType, Tensor, signature};
use xxhash_rust::xxh3::xxh3_64;

use super::operator::FunctionKind;
use super::*;
use crate::Profile;

const LENGTH: u64 = 3200;

/// Where stretches start: at both signs and many scales, across binades, and around the edges of
/// domains and of the type's range.
const STARTS: [f32; 16] = [
    -3e38,
    -1e9,
    -87.337,
    -17.0,
    -1.0001,
    -1e-44,
    1e-20,
    3e-4,
    0.9999,
    1.570_62,
    3.141_2,
    9.0,
    88.71,
    1e5,
    3.4025e38,
    3.402823e38,
];

/// The true values, a few ULPs off, with now and then a miss of each kind.
fn faulty(truth: &Tensor, salt: u64) -> Tensor {
    let bits = (0..truth.len()).map(|i| {
        let (bits, luck) = (truth.bits(i) as u32, xxh3_64(&(salt + i as u64).to_le_bytes()));
        let moved = |ulps: u64| bits.wrapping_add(ulps as u32);
        u64::from(match luck % 2000 {
            0 => f32::NAN.to_bits(),
            1 => bits ^ (1 << 31),
            2 => moved(1 << 20),
            3..6 => moved((luck >> 32) % 40),
            6..200 if f32::from_bits(bits).is_finite() => moved((luck >> 32) % 3),
            _ => bits,
        })
    });
    Tensor::from_bits(DType::F32, truth.shape().to_vec(), bits).unwrap()
}

#[test]
fn screening_changes_no_tally() {
    let operators =
        signature::operators().filter_map(|op| Operator::new(op, DType::F32, None).ok());
    let (mut compared, mut missed) = (0, 0);
    for (index, operator) in
        operators.filter(|op| op.function_kind != FunctionKind::Piecewise).enumerate()
    {
        if !opgauge_reference::operators().any(|op| op == operator.name) {
            continue;
        }
        for (salt, start) in STARTS.into_iter().enumerate() {
            let profile = ["standard", "strict", "onnx"][(index + salt) % 3];
            let oracle = Oracle::new(operator, &Profile::load(profile).unwrap()).unwrap();
            let domain = Domain::new(DType::F32, Some([start.into(), f64::NAN]), u64::MAX);
            let inputs = domain.tensor(0..LENGTH, LENGTH as usize);
            let truth = oracle.check(&inputs).unwrap().expected()[0][0].to_tensor();
            let got = faulty(&truth, salt as u64 * LENGTH);
            let chunk = Chunk {
                oracle: &oracle,
                domain: &domain,
                positions: 0..LENGTH,
                inputs: &inputs,
                got: &got,
            };
            let whole = chunk.judge(FunctionKind::Piecewise, 0.0).unwrap();
            for record in [0.0, whole.max_ulp()] {
                let screened = Tally {
                    passed: whole.passed,
                    ..chunk.judge(operator.function_kind, record).unwrap()
                };
                assert_eq!(screened, whole, "{} from {start} under {profile}", operator.name);
            }
            compared += 1;
            missed += usize::from(
                whole.bins.iter().any(|bin| bin.misses.is_some() || bin.nan_misses > 0),
            );
        }
    }
    assert!(compared >= 3 * STARTS.len() && missed > compared / 2, "{missed} of {compared}");
}

#[test]
fn a_sweep_in_which_nothing_was_judged_does_not_pass() {
    let mut sweep = Sweep::read(Path::new("../results/tests/samples/sweep-1.json")).unwrap();
    let mut tally = Tally { passed: None, ..Tally::of(&sweep) };
    tally.bins.iter_mut().for_each(|bin| (bin.misses, bin.nan_misses) = (None, 0));
    tally.record(&mut sweep);
    assert_eq!(sweep.status, Verdict::INCONCLUSIVE);
    Tally::default().record(&mut sweep);
    assert_eq!(sweep.status, Verdict::SKIPPED);
}
