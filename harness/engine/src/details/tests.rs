//! The judge's verdicts on answers whose errors are known by construction.

use opgauge_cases::Case;
use opgauge_judge::{Criteria, Expected, Limit, Status, judge};
use opgauge_onnx::DType::{self, F16, F32, I32, I64};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_results::Status::{Imprecise, Inconclusive, Pass, Wrong};
use opgauge_results::{CaseResult, Evidence, MissSpan, TraitKind, Weight};
use opgauge_runners::Outcome;
use proptest::prelude::*;

use crate::{Check, Expect, Profile};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

/// Runs a chain of operators on `x`; those that take two inputs get `x` as the second.
fn verdict_of(profile: &str, ops: &[&str], x: Tensor, got: Tensor) -> CaseResult {
    let name = |index: usize| format!("v{index}");
    let node = |(index, &op): (usize, &&str)| {
        let second = ["Add", "Mul", "Sub"].contains(&op).then(|| name(0));
        NodeProto::new(op, std::iter::once(name(index)).chain(second), [name(index + 1)])
    };
    let graph = GraphProto {
        node: ops.iter().enumerate().map(node).collect(),
        input: vec![ValueInfoProto::untyped(name(0))],
        output: vec![ValueInfoProto::untyped(name(ops.len()))],
        ..GraphProto::default()
    };
    let case = Case::new("test", ModelProto::new(graph, 14), vec![vec![(name(0), x)]]);
    let check = Check::new(&case, &Profile::load(profile).unwrap(), Expect::Reference).unwrap();
    check.judge(&Outcome::answered([vec![got]]))
}

fn verdict(profile: &str, op: &str, dtype: DType, x: &[f64], got: &[f64]) -> CaseResult {
    let ops: Vec<_> = op.split(' ').collect();
    verdict_of(
        profile,
        &ops,
        Tensor::vector(dtype, x.iter().copied()),
        Tensor::vector(dtype, got.iter().copied()),
    )
}

fn status(profile: &str, op: &str, dtype: DType, x: f64, got: f64) -> Status {
    *verdict(profile, op, dtype, &[x], &[got]).status
}

#[test]
fn an_elementary_function_passes_then_is_imprecise_then_wrong() {
    // Log(2) lies in [0.5, 1), where an ULP is 2^-24. Its bound is 2 × 4 + 0.5 ULP.
    let off_by = |ulps: f64| {
        status("standard", "Log", F32, 2.0, std::f64::consts::LN_2 + ulps / 16_777_216.0)
    };
    assert_eq!(
        [0.0, 8.0, 9.0, 45_000.0, 46_000.0].map(off_by),
        [Pass, Pass, Imprecise, Imprecise, Wrong]
    );
}

#[test]
fn strict_holds_log_to_three_ulp() {
    let off_by =
        |ulps: f64| status("strict", "Log", F32, 2.0, std::f64::consts::LN_2 + ulps / 16_777_216.0);
    assert_eq!([2.0, 4.0].map(off_by), [Pass, Imprecise]);
}

#[test]
fn any_miss_of_an_exact_operator_is_wrong() {
    assert_eq!(status("standard", "Round", F16, 1025.0, 1026.0), Wrong);
    assert_eq!(status("standard", "Round", F32, 2.5, 2.0), Pass);
    assert_eq!(status("standard", "Neg", I32, 1e9, -1e9 + 1.0), Wrong);
}

#[test]
fn integers_are_compared_beyond_the_precision_of_f64() {
    let big = (1i64 << 60) + 1;
    let status = |got: i64| {
        verdict_of("standard", &["Neg"], Tensor::vector(I64, [big]), Tensor::vector(I64, [got]))
            .status
    };
    assert_eq!([-big, 1 - big].map(status), [Pass, Wrong]);
}

#[test]
fn nan_and_infinity_must_match() {
    assert_eq!(status("standard", "Tanh", F32, NAN, NAN), Pass);
    assert_eq!(status("standard", "Tanh", F32, NAN, -1.0), Wrong);
    assert_eq!(status("standard", "Tanh", F32, 1.0, NAN), Wrong);
    assert_eq!(status("standard", "Log", F32, 0.0, -INF), Pass);
    assert_eq!(status("standard", "Log", F32, 0.0, INF), Wrong);
    assert_eq!(status("standard", "Log", F32, 0.0, f32::MIN.into()), Wrong);
}

#[test]
fn overflow_expects_infinity_but_not_early() {
    assert_eq!(status("standard", "Exp", F32, 89.0, INF), Pass);
    assert_eq!(status("standard", "Exp", F32, 89.0, f32::MAX.into()), Wrong);
    assert_eq!(status("standard", "Exp", F32, 88.5, INF), Wrong);

    // Sinh(11.78125) is 65383, within its bound of 144 from that edge.
    assert_eq!(
        [INF, 65504.0].map(|got| status("standard", "Sinh", F16, 11.78125, got)),
        [Pass, Pass]
    );
}

#[test]
fn an_intermediate_overflow_leaves_the_element_open() {
    assert_eq!(status("standard", "Mul Sqrt", F16, 300.0, 7.0), Inconclusive);
}

#[test]
fn flushing_and_the_sign_of_zero_are_noted_unless_strict() {
    for (x, got, note) in [(1e-40, 0.0, "flushed"), (0.0, 0.0, "other sign")] {
        let lenient = verdict("standard", "Neg", F32, &[x], &[got]);
        assert_eq!(lenient.status, Pass);
        assert!(lenient.notes[0].contains(note));
        assert!(status("strict", "Neg", F32, x, got).is_failure());
    }
}

#[test]
fn strict_holds_a_function_to_its_range() {
    let above_one = 1.0 + f64::from(f32::EPSILON);
    assert_eq!(
        ["standard", "strict"].map(|profile| status(profile, "Tanh", F32, 20.0, above_one)),
        [Pass, Imprecise]
    );
}

#[test]
fn half_accepts_f16_work_on_f32_tensors() {
    // 2.0003 is 2 in f16, and 1.4140625 is the f16 nearest to its root.
    let status = |profile| status(profile, "Sqrt", F32, 2.0003, 1.414_062_5);
    assert_eq!(["half", "standard"].map(status), [Pass, Imprecise]);
}

#[test]
fn half_ignores_the_bits_that_f16_does_not_have() {
    let status = |profile| status(profile, "Abs", F32, 3.0, 3.0f32.next_up().into());
    assert_eq!(["half", "standard"].map(status), [Pass, Wrong]);
}

#[test]
fn onnx_is_a_plain_tolerance() {
    assert_eq!(
        [2.0019, 2.0021].map(|got| status("onnx", "Sqrt", F32, 4.0, got)),
        [Pass, Imprecise]
    );
}

#[test]
fn quantized_accepts_int8_noise_but_not_a_scale_error_at_cosine_one() {
    let x: Vec<_> = (0..200).map(|i| f64::from(i) / 100.0 - 1.0).collect();
    let answer = |f: fn(f64) -> f64| {
        verdict("quantized", "Neg", F32, &x, &x.iter().map(|&x| f(x)).collect::<Vec<_>>())
    };
    assert_eq!(answer(|x| (-x * 127.0).round() / 127.0).status, Pass);
    let scaled = answer(|x| -1.5 * x);
    assert_eq!(scaled.status, Wrong);
    assert!(scaled.metrics.cosine.unwrap() > 0.999_999);
}

#[test]
fn an_ill_conditioned_graph_is_inconclusive() {
    // The square is near 1e8, where f32's rounding alone exceeds the sine's period.
    assert_eq!(status("standard", "Mul Sin", F32, 10_000.3, 0.5), Inconclusive);
}

#[test]
fn a_case_is_inconclusive_if_over_a_tenth_of_its_bounds_are_wide() {
    let status = |ill_conditioned: usize| {
        let mut x = [0.5f64; 20];
        x[..ill_conditioned].fill(10_000.25);
        verdict("standard", "Mul Sin", F32, &x, &x.map(|x| pxfm::f_sin(x * x))).status
    };
    assert_eq!([2, 3].map(status), [Pass, Inconclusive]);
}

#[test]
fn open_elements_are_counted_and_not_judged() {
    let verdict =
        verdict("standard", "Mul Sqrt", F16, &[300.0, 1.0, 2.0, 3.0], &[0.0, 1.0, 2.0, 4.0]);
    assert_eq!((verdict.elements, verdict.open, verdict.missed), (4, 1, 1));
    assert!(verdict.message.unwrap().starts_with("1 of 3 elements missed"));
    assert!(verdict.notes.is_empty());
}

#[test]
fn limits_on_the_whole_output_hold_though_no_element_missed() {
    // The signal is 25 and the noise 0.25, which is 20 dB. The cosine is 0.99846.
    let status = |dtype, limit, min_cosine, min_sqnr_db| {
        let expected = Expected::from_tensor("y", &Tensor::vector(dtype, [3.0, 4.0]));
        let rule = Criteria { limit, min_cosine, min_sqnr_db, ..Criteria::default() };
        judge(&[expected], &[Tensor::vector(dtype, [3.0, 4.5])], &rule).verdict
    };
    let loose = Limit::Tolerance { rtol: 0.0, atol: 1.0 };
    assert_eq!([0.998, 0.999].map(|least| status(F32, loose, Some(least), None)), [Pass, Wrong]);
    assert_eq!([19.0, 21.0].map(|least| status(F32, loose, None, Some(least))), [Pass, Wrong]);
    let near = Limit::Tolerance { rtol: 0.0, atol: 0.49 };
    assert_eq!([19.0, 21.0].map(|least| status(F32, near, None, Some(least))), [Imprecise, Wrong]);
    let coarse = Limit::Quantized { bits: 4, steps: 1.0 };
    assert_eq!(status(F32, coarse, None, Some(21.0)), Inconclusive);
    assert_eq!(status(I32, loose, Some(2.0), None), Pass);
}

#[test]
fn a_limit_on_the_whole_output_may_be_met_exactly() {
    let y = [Tensor::vector(F32, [4.0])];
    let rule = Criteria { min_cosine: Some(1.0), ..Criteria::default() };
    assert_eq!(judge(&[Expected::from_tensor("y", &y[0])], &y, &rule).verdict, Pass);
}

#[test]
fn a_wrong_shape_type_or_count_is_wrong() {
    let x = Tensor::vector(F32, [1.0, 2.0]);
    let message = |got| verdict_of("standard", &["Abs"], x.clone(), got).message.unwrap();
    assert_eq!(message(x.reshape(vec![1, 2]).unwrap()), "output v1 has shape [1, 2], not [2]");
    assert_eq!(message(x.convert(F16)), "output v1 has type f16, not f32");
    assert_eq!(judge(&[Expected::from_tensor("y", &x)], &[], &Criteria::default()).verdict, Wrong);
    assert_eq!(verdict("standard", "Abs", F32, &[], &[]).status, Pass);
}

#[test]
fn metrics_match_a_calculation_by_hand() {
    let metrics = verdict("standard", "Abs", F32, &[3.0, 4.0], &[3.0, 4.5]).metrics;
    assert_eq!((metrics.max_abs, metrics.max_rel), (Some(0.5), Some(0.125)));
    assert_eq!(metrics.max_ulp, Some(1_048_576.0));
    assert!((metrics.cosine.unwrap() - 27.0 / (5.0 * 29.25f64.sqrt())).abs() < 1e-15);
    assert!((metrics.sqnr_db.unwrap() - 20.0).abs() < 1e-12);
    assert_eq!(metrics.effective_bits, Some((24.0 + 3.0) / 2.0));
}

#[test]
fn a_bad_tail_is_named_and_shows_dependence_on_position() {
    let verdict = verdict(
        "standard",
        "Round",
        F32,
        &[2.5; 9],
        &[2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 3.0],
    );
    assert_eq!(
        verdict.worst[0].to_string(),
        "v1[8]: input 2.5 (0x40200000), expected 2.0 (0x40000000), got 3.0 (0x40400000), bound 0"
    );
    assert_eq!(verdict.miss_span, Some(MissSpan { first: 8, last: 8, len: 9 }));
    assert!(
        verdict
            .evidence
            .contains(&Evidence { kind: TraitKind::PositionDependent, weight: Weight::Explains })
    );
}

#[test]
fn wrong_nans_do_not_crowd_out_other_misses() {
    let verdict = verdict("standard", "Abs", F32, &[NAN, NAN, NAN, NAN, NAN, NAN, 1.0], &[2.0; 7]);
    assert_eq!(
        verdict.worst.iter().map(|element| element.index[0]).collect::<Vec<_>>(),
        [0, 1, 2, 3, 6]
    );
}

#[test]
fn narrowing_is_evidence_of_a_trait() {
    let x = Tensor::vector(F32, (1..40).map(|i| f64::from(i) / 7.0));
    let at_half = verdict_of("standard", &["Abs"], x.clone(), x.convert(F16).convert(F32));
    assert!(
        at_half
            .evidence
            .contains(&Evidence { kind: TraitKind::F32At11Bits, weight: Weight::Explains })
    );
    let rough = Tensor::vector(F32, x.to_f64s().iter().map(|x| x * 1.0005));
    let rough = verdict_of("standard", &["Abs"], x.clone(), rough).evidence;
    assert!(rough.iter().all(|evidence| evidence.kind != TraitKind::F32At11Bits));
    let in_full = verdict_of("standard", &["Abs"], x.clone(), x);
    assert!(
        in_full
            .evidence
            .contains(&Evidence { kind: TraitKind::F32At11Bits, weight: Weight::Refutes })
    );
    let wrapped = verdict("standard", "Abs", I64, &[4_294_967_301.0, 1.0], &[5.0, 1.0]);
    assert!(
        wrapped
            .evidence
            .contains(&Evidence { kind: TraitKind::NarrowsI64, weight: Weight::Explains })
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_processors_own_arithmetic_always_passes(bits: u32) {
        let x = f32::from_bits(bits);
        for (op, got) in [("Sqrt", x.sqrt()), ("Mul", x * x), ("Add", x + x)] {
            prop_assert_eq!(status("strict", op, F32, x.into(), got.into()), Pass);
        }
    }

    #[test]
    fn a_larger_error_never_gets_a_better_verdict(x in -80.0..80.0f64, near in 0.0..0.01f64, factor in 1.0..100.0f64) {
        let x = f64::from(x as f32);
        let off_by = |share: f64| status("standard", "Exp", F32, x, pxfm::f_exp(x) * (1.0 + share * share));
        prop_assert!(off_by(near) <= off_by(near * factor));
    }
}

#[test]
fn a_total_kept_in_f16_is_wrong_and_explained_but_other_answers_are_not() {
    let judged = |total: f64| {
        let (x, got) = (Tensor::vector(F16, [1.0; 4096]), Tensor::vector(F16, [total]));
        let result = verdict_of("standard", &["ReduceSum"], x, got);
        let evidence = result.evidence.iter().find(|it| it.kind == TraitKind::SumsInF16);
        (*result.status, evidence.map(|it| it.weight))
    };
    // 2048 + 1 is a tie in f16, which rounds back to 2048.
    assert_eq!(judged(2048.0), (Wrong, Some(Weight::Explains)));
    assert_eq!(judged(4096.0), (Pass, Some(Weight::Refutes)));
    for other in [0.0, -4096.0, f64::INFINITY, f64::NAN] {
        assert_eq!(judged(other), (Wrong, None), "{other}");
    }
}

#[test]
fn half_sums_allows_an_f16_total_to_drift_but_not_to_stall() {
    let judged = |profile, count: usize, total: f64| {
        let x = Tensor::vector(F32, vec![1.0; count]);
        verdict_of(profile, &["ReduceSum"], x, Tensor::vector(F32, [total]))
    };
    // In f16, a count stops at 2,048.
    assert_eq!(*judged("half", 2100, 2048.0).status, Wrong);
    let drifted = judged("half-sums", 2100, 2048.0);
    assert_eq!(*drifted.status, Pass);
    assert!(drifted.evidence.iter().any(|it| it.kind == TraitKind::SumsInF16));
    assert_eq!(*judged("half-sums", 4096, 2048.0).status, Wrong);
    // Every partial sum fits, so a dropped term still shows.
    assert_eq!(*judged("half-sums", 1000, 999.0).status, Wrong);
}
