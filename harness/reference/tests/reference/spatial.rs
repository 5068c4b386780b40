//! Pools, convolutions, resampling and detection where the official tests do not reach.

use opgauge_onnx::proto::AttributeValue::{self, Floats, Int, Ints, String as Text};
use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::{Error, Expected};

use crate::graph::{allowed, bounds, f32s, node, run, tensor, try_run, values};

fn with(op: &str, inputs: &str, attributes: &[(&str, AttributeValue)]) -> NodeProto {
    let set =
        |node: NodeProto, (name, value): &(&str, AttributeValue)| node.with(name, value.clone());
    attributes.iter().fold(node(op, inputs, "y"), set)
}

/// One channel of one sequence.
fn line(values: &[f64]) -> Tensor {
    f32s(&[1, 1, values.len()], values)
}

fn open(output: &Expected) -> Vec<bool> {
    bounds(output).iter().map(|bound| bound.is_infinite()).collect()
}

#[test]
fn max_pool_ignores_padding_and_allows_each_index_of_a_tie() {
    let mut pool =
        with("MaxPool", "a", &[("kernel_shape", Ints(vec![2])), ("pads", Ints(vec![1, 0]))]);
    pool.output.push("i".into());
    let outputs = try_run(12, pool, &[f32s(&[1, 2, 2], &[-3.0, -3.0, -5.0, -1.0])]).unwrap();
    assert_eq!(values(&outputs[0]), [-3.0, -3.0, -5.0, -1.0]);
    assert_eq!(values(&outputs[1])[2..], [2.0, 3.0]);
    assert_eq!([0, 1].map(|i| allowed(&outputs[1], i)), [vec![0.0], vec![0.0, 1.0]]);
}

#[test]
fn a_divisor_counts_padding_only_if_asked_and_not_what_lies_past_it() {
    let pool = |counted| {
        let attributes = [
            ("kernel_shape", Ints(vec![2])),
            ("strides", Ints(vec![2])),
            ("pads", Ints(vec![1, 0])),
            ("ceil_mode", Int(1)),
            ("count_include_pad", Int(counted)),
        ];
        run(11, with("AveragePool", "a", &attributes), &[line(&[2.0, 4.0, 6.0, 8.0])])
    };
    assert_eq!((values(&pool(0)), open(&pool(0))), (vec![2.0, 5.0, 8.0], vec![false; 3]));
    assert_eq!(values(&pool(1)), [1.0, 5.0, 8.0]);
}

#[test]
fn a_window_that_is_one_stride_too_long_gives_an_empty_output() {
    let pool = |kernel| {
        let node = with("MaxPool", "a", &[("kernel_shape", Ints(vec![kernel]))]);
        try_run(12, node, &[line(&[1.0, 2.0])])
    };
    assert_eq!(pool(3).unwrap()[0].shape, [1, 1, 0]);
    assert!(matches!(pool(4), Err(Error::Invalid(_))));
}

#[test]
fn an_odd_norm_takes_absolute_values() {
    let y = run(11, with("GlobalLpPool", "a", &[("p", Int(3))]), &[line(&[-3.0, 4.0, -5.0])]);
    assert!((values(&y)[0] - 6.0).abs() < 1e-12);
}

#[test]
fn conv_transpose_cuts_an_odd_position_from_the_side_that_the_spec_names() {
    // Uncut, the output is [1, 10, 102, 20, 200].
    let cut = |opset, name, value| {
        let node = with("ConvTranspose", "a b", &[("strides", Ints(vec![2])), (name, value)]);
        run(opset, node, &[line(&[1.0, 2.0]), line(&[1.0, 10.0, 100.0])])
    };
    assert_eq!(values(&cut(11, "auto_pad", Text("SAME_UPPER".into()))), [1.0, 10.0, 102.0, 20.0]);
    assert_eq!(values(&cut(11, "output_shape", Ints(vec![4]))), [10.0, 102.0, 20.0, 200.0]);
}

#[test]
fn resize_has_no_half_pixel_shift_before_opset_11() {
    let inputs = [line(&[0.0, 4.0]), f32s(&[3], &[1.0, 1.0, 2.0])];
    let linear = ("mode", Text("linear".into()));
    let y = |opset, op, names| {
        values(&run(opset, with(op, names, std::slice::from_ref(&linear)), &inputs))
    };
    assert_eq!(y(10, "Resize", "a b"), [0.0, 2.0, 4.0, 4.0]);
    assert_eq!(y(13, "Resize", "a _ b"), [0.0, 1.0, 3.0, 4.0]);
    let oldest = with("Upsample", "a", &[linear, ("scales", Floats(vec![1.0, 1.0, 2.0]))]);
    assert_eq!(values(&run(7, oldest, &inputs[..1])), [0.0, 2.0, 4.0, 4.0]);
}

#[test]
fn nearest_resize_allows_both_neighbours_at_inexact_halves_alone() {
    let resize = |scale| {
        let inputs = [line(&[0.0, 1.0, 2.0, 3.0]), f32s(&[3], &[1.0, 1.0, scale])];
        run(13, node("Resize", "a _ b", "y"), &inputs)
    };
    assert_eq!((values(&resize(0.5)), open(&resize(0.5))), (vec![0.0, 2.0], vec![false; 2]));
    let each: Vec<_> = (0..6).map(|i| allowed(&resize(1.5), i)).collect();
    assert_eq!(each, [&[0.0][..], &[0.0, 1.0], &[1.0], &[2.0], &[2.0, 3.0], &[3.0]]);
}

#[test]
fn a_bound_admits_coordinates_in_f32_but_not_in_f16() {
    let x: Vec<_> = (0..1000).map(|i| f64::from(i % 2)).collect();
    let inputs = [line(&x), tensor(DType::I64, &[3], &[1, 1, 1300i64])];
    let y = run(13, with("Resize", "a _ _ b", &[("mode", Text("linear".into()))]), &inputs);
    for (i, (value, bound)) in values(&y).into_iter().zip(bounds(&y)).enumerate() {
        let at = ((i as f32 + 0.5) * (1000.0 / 1300.0) - 0.5).clamp(0.0, 999.0);
        let blend = 1.0 - (at % 2.0 - 1.0).abs();
        assert!((f64::from(blend) - value).abs() <= bound && bound < 1e-3, "at {i}");
    }
}

#[test]
fn grid_sample_pads_points_that_are_far_away() {
    let sample = |padding: &str, x: f64| {
        let attributes = [("padding_mode", Text(padding.into())), ("align_corners", Int(1))];
        let inputs = [line(&[10.0, 20.0, 40.0]), f32s(&[1, 1, 1], &[x])];
        values(&run(20, with("GridSample", "a b", &attributes), &inputs))[0]
    };
    assert_eq!([sample("zeros", 1e30), sample("border", 1e30)], [0.0, 40.0]);
    // The spec's example: -3.5 is reflected twice, to 0.5.
    assert_eq!(sample("reflection", -3.5), 30.0);
}

#[test]
fn a_region_holds_both_its_corners() {
    let x = f32s(&[1, 1, 1, 6], &[9.0, -1.0, -2.0, -4.0, -3.0, 9.0]);
    let pool = with("MaxRoiPool", "a b", &[("pooled_shape", Ints(vec![1, 2]))]);
    assert_eq!(
        values(&run(11, pool, &[x, f32s(&[1, 5], &[0.0, 1.0, 0.0, 4.0, 0.0])])),
        [-1.0, -3.0]
    );
}

#[test]
fn a_score_at_the_threshold_is_kept() {
    let inputs = [
        f32s(&[1, 2, 4], &[0.0, 0.0, 1.0, 1.0, 2.0, 2.0, 3.0, 3.0]),
        line(&[0.25, 0.5]),
        tensor(DType::I64, &[], &[i64::MAX]),
        f32s(&[], &[0.5]),
    ];
    let y = run(11, node("NonMaxSuppression", "a b c _ d", "y"), &inputs);
    assert_eq!(values(&y), [0.0, 0.0, 1.0]);
}

#[test]
fn absurd_sizes_are_errors() {
    let x = || line(&[1.0, 2.0]);
    let huge = i64::from(i32::MAX);
    let region = [
        f32s(&[1, 1, 1, 1], &[1.0]),
        f32s(&[1, 4], &[0.0, 0.0, 1e30, 1e30]),
        tensor(DType::I64, &[1], &[0i64]),
    ];
    let results = [
        try_run(13, node("Resize", "a _ b", "y"), &[x(), f32s(&[3], &[1.0, 1e30, 1e30])]),
        try_run(
            13,
            with(
                "MaxPool",
                "a",
                &[("kernel_shape", Ints(vec![huge])), ("pads", Ints(vec![huge, huge]))],
            ),
            &[x()],
        ),
        try_run(13, with("ConvTranspose", "a b", &[("strides", Ints(vec![huge]))]), &[x(), x()]),
        try_run(
            13,
            with("MaxUnpool", "a b", &[("kernel_shape", Ints(vec![2]))]),
            &[x(), tensor(DType::I64, &[1, 1, 2], &[0, 3i64])],
        ),
        try_run(16, node("RoiAlign", "a b c", "y"), &region),
    ];
    for (i, result) in results.iter().enumerate() {
        assert!(matches!(result, Err(Error::Invalid(_) | Error::Declined(_))), "model {i}");
    }
}
