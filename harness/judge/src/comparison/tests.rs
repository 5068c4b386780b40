//! One element at a time, on each side of every threshold in docs/judging.md.

use opgauge_onnx::DType::{self, F16, F32, F64};

use super::Grade::{Imprecise, Open, Pass, Wrong};
use super::*;

const INF: f64 = f64::INFINITY;

fn output(dtype: DType, values: &[f64]) -> Expected {
    Expected::from_tensor("y", &Tensor::vector(dtype, values.iter().copied()))
}

fn compound(values: &[f64]) -> Expected {
    let mut output = output(F32, values);
    output.compound = true;
    output
}

fn limited(limit: Limit) -> Criteria {
    Criteria { limit, ..Criteria::default() }
}

/// Measures `got` against a true value and its bound, as if they were an element of `output`.
fn within(
    output: &Expected,
    criteria: &Criteria,
    (value, bound): (f64, f64),
    got: f64,
) -> Measured {
    let element = Element { value: value.into(), bound };
    RealOutput::new(output, output.working.float_format().unwrap(), criteria).measure(element, got)
}

fn measured(dtype: DType, truth: (f64, f64), got: f64) -> Measured {
    within(&output(dtype, &[]), &Criteria::default(), truth, got)
}

#[test]
fn a_miss_is_imprecise_up_to_a_share_of_the_scale() {
    let grade = |dtype, got| measured(dtype, (256.0, 2.0), got).grade;
    let grades = [Pass, Imprecise, Imprecise, Wrong];
    assert_eq!([258.0, 258.25, 259.0, 259.25].map(|got| grade(F32, got)), grades);
    assert_eq!([258.0, 258.25, 266.0, 266.25].map(|got| grade(F16, got)), grades);
}

#[test]
fn cancellation_adds_the_outputs_rms_to_the_scale() {
    let scale = |values| within(&compound(values), &Criteria::default(), (2.0, 0.0), 2.0).scale;
    assert!((scale(&[2.0, -14.0, INF]) - 12.0).abs() < 1e-14);
    assert_eq!(scale(&[INF]), 2.0);
    assert_eq!(within(&output(F32, &[14.0]), &Criteria::default(), (2.0, 0.0), 2.0).scale, 2.0);
}

#[test]
fn only_an_exact_zero_cannot_be_nearly_right() {
    let grade = |truth, got| within(&compound(&[256.0]), &Criteria::default(), truth, got).grade;
    assert_eq!(grade((0.0, 0.0), 0.5), Wrong);
    assert_eq!(grade((0.0, 0.25), 0.5), Imprecise);
    assert_eq!(grade((1.0, 0.0), 1.5), Imprecise);
}

#[test]
fn a_bound_is_wide_beyond_a_tenth_of_the_scale_where_steps_compound() {
    let wide = |output, truth| within(&output, &Criteria::default(), truth, 0.0).wide;
    assert!(wide(compound(&[10.0]), (10.0, 2.5)));
    assert!(!wide(compound(&[10.0]), (10.0, 2.0)));
    assert!(!wide(compound(&[0.0]), (0.0, 1.0)));
    assert!(!wide(output(F32, &[10.0]), (10.0, 5.0)));
}

#[test]
fn an_integers_bound_is_wide_beyond_one_step_and_a_tenth_of_its_size() {
    let wide = |value: i64, bound, got: i64| {
        measure_integer(Element { value: value.into(), bound }, got.into(), false).wide
    };
    assert_eq!([1.0, 2.0, INF].map(|bound| wide(3, bound, 3)), [false, true, false]);
    assert_eq!([4.0, 5.0].map(|bound| wide(-40, bound, -40)), [false, true]);
    assert!(!wide(3, 2.0, 9));
}

#[test]
fn each_limit_gives_its_own_bound() {
    let bound = |limit, truth| within(&output(F32, &[-254.0]), &limited(limit), truth, 0.0).bound;
    let derived = Limit::Derived { scale: 3.0 };
    let tolerance = Limit::Tolerance { rtol: 0.25, atol: 5.0 };
    let quantized = Limit::Quantized { bits: 8, steps: 4.0 };
    let limits = [derived, tolerance, quantized];
    assert_eq!(limits.map(|limit| bound(limit, (-8.0, 0.5))), [1.5, 7.0, 8.5]);
    assert_eq!(limits.map(|limit| bound(limit, (INF, 0.0))), [0.0, 5.0, INF]);
    assert_eq!(limits.map(|limit| bound(limit, (1.0, INF))), [INF; 3]);
}

#[test]
fn a_quantised_miss_is_imprecise_up_to_twice_its_bound() {
    let criteria = limited(Limit::Quantized { bits: 8, steps: 4.0 });
    let grade = |got| within(&output(F32, &[127.0]), &criteria, (0.0, 0.0), got).grade;
    assert_eq!([4.0, 8.0, 8.5].map(grade), [Pass, Imprecise, Wrong]);
}

#[test]
fn the_edge_of_the_range_goes_either_way_within_the_bound() {
    // f16 ends at 65504, and rounds to infinity from 65520.
    let grades = |truth| [INF, 65504.0, 65472.0].map(|got| measured(F16, truth, got).grade);
    assert_eq!(grades((65510.0, 10.0)), [Pass, Pass, Imprecise]);
    assert_eq!(grades((65510.0, 5.0)), [Wrong, Pass, Imprecise]);
    assert_eq!(grades((65530.0, 20.0)), [Pass, Pass, Imprecise]);
    assert_eq!(grades((65530.0, 5.0)), [Pass, Wrong, Wrong]);
    assert_eq!(grades((100.0, 5.0)), [Wrong; 3]);
    assert_eq!(measured(F16, (-65530.0, 20.0), -65504.0).grade, Pass);
    assert_eq!(measured(F16, (-65530.0, 20.0), INF).grade, Wrong);
}

#[test]
fn f16_work_on_f32_tensors_may_keep_what_f16_would_lose() {
    let mut output = output(F32, &[]);
    output.working = F16;
    let grade = |got| within(&output, &Criteria::default(), (1e6 + 0.01, 0.0), got).grade;
    assert_eq!([1e6, INF, 2e6].map(grade), [Pass, Pass, Wrong]);
}

#[test]
fn only_a_subnormal_that_became_zero_was_flushed() {
    let quirk = |value, got| measured(F16, (value, 0.0), got).quirk;
    assert_eq!(quirk(1e-6, 0.0), Some(Quirk::Flushed));
    assert_eq!(quirk(0.0, -0.0), Some(Quirk::SignOfZero));
    for (value, got) in [(1e-6, 1e-6), (1e-3, 0.0), (-1e-9, 0.0), (0.0, 0.0), (0.0, -1.0)] {
        assert_eq!(quirk(value, got), None, "{value} became {got}");
    }
    assert_eq!(within(&compound(&[]), &Criteria::default(), (0.0, 0.0), -0.0).quirk, None);
}

#[test]
fn metrics_leave_out_what_has_no_size_or_was_allowed() {
    let counts = |truth, got| measured(F32, truth, got).is_measurable();
    assert!(counts((1.0, 0.0), 1.0) && counts((1.0, 0.0), 2.0));
    assert!(!counts((1.0, INF), 1.0) && !counts((INF, 0.0), 1.0) && !counts((1.0, 0.0), INF));
    let flushed = measured(F32, (1e-40, 0.0), 0.0);
    assert!(!Measured { grade: Pass, ..flushed }.is_measurable());
    assert!(Measured { grade: Wrong, ..flushed }.is_measurable());
}

#[test]
fn the_share_of_the_bound_is_above_one_exactly_for_misses() {
    let used = |truth, got| measured(F64, truth, got).bound_used();
    assert_eq!([8.0, 9.0, 12.0, 16.0].map(|got| used((8.0, 4.0), got)), [0.0, 0.25, 1.0, 2.0]);
    assert_eq!([8.0, 9.0].map(|got| used((8.0, 0.0), got)), [0.0, INF]);
    let miss = measured(F64, (8.0, 4.0), 16.0);
    assert_eq!([Open, Pass].map(|grade| Measured { grade, ..miss }.bound_used()), [0.0; 2]);
    assert!(Measured { error: 0.0, ..miss }.bound_used() > 1.0);
}
