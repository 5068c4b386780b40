//! An output passes if it is right under one reading of the spec, whole.

use opgauge_onnx::DType::{F32, I32, I64};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::AttributeValue::{Float, Int, Ints, String as Text};
use opgauge_onnx::proto::NodeProto;
use opgauge_results::Status;

use crate::graph::*;

fn ceil_pool(op: &str, kernel: i64, pads: [i64; 2]) -> NodeProto {
    node(op, "a", "y")
        .with("kernel_shape", Ints(vec![kernel]))
        .with("strides", Ints(vec![2]))
        .with("pads", Ints(pads.to_vec()))
        .with("ceil_mode", Int(1))
}

#[test]
fn the_taps_past_the_padding_count_in_every_window_or_in_none() {
    let pool = ceil_pool("AveragePool", 2, [0, 0]).with("count_include_pad", Int(1));
    let pool = check(22, &[pool], &[tensor(F32, &[1, 2, 3], &[1.0, 3.0, 6.0, 1.0, 3.0, 8.0])]);
    let wrong: [&[f64]; 2] = [&[2.0, 6.0, 2.0, 4.0], &[2.0, NAN, 2.0, 8.0]];
    assert_allows(&pool, &[&[2.0, 6.0, 2.0, 8.0], &[2.0, 3.0, 2.0, 4.0]], &wrong);
    let halved = result(&pool, &[tensor(F32, &[1, 2, 2], &[2.0, 3.0, 2.0, 4.0])]);
    assert_eq!(
        halved.notes,
        ["judged by the reading that in AveragePool, the taps past the padding count"]
    );
}

#[test]
fn a_window_that_starts_past_the_image_is_allowed_only_before_opset_22() {
    let x = [line(floats(&[1.0, 2.0, 3.0]))];
    let (dropped, kept): (&[f64], &[f64]) = (&[1.0, 3.0], &[1.0, 3.0, -INF]);
    let pool = |opset| check(opset, &[ceil_pool("MaxPool", 2, [1, 1])], &x);
    assert_allows(&pool(12), &[dropped, kept], &[&[1.0, 3.0, 9.0], &[1.0, 2.0, -INF]]);
    assert_allows(&pool(22), &[dropped], &[kept]);
}

#[test]
fn a_model_that_is_valid_under_one_reading_is_judged_by_that_one() {
    let nodes = [ceil_pool("MaxPool", 2, [1, 1]), node("Reshape", "y b", "z")];
    let graph = check(12, &nodes, &[line(floats(&[1.0, 2.0, 3.0])), integers(&[3.0])]);
    assert_allows(&graph, &[&[1.0, 3.0, -INF]], &[&[1.0, 2.0, -INF]]);
}

#[test]
fn an_omitted_limit_of_clip_is_none_or_the_largest_value() {
    let (inputs, max) = ([floats(&[INF, INF]), tensor(F32, &[], &[0.0])], f32::MAX.into());
    let clip = check(13, &[node("Clip", "a b", "y")], &inputs);
    assert_allows(&clip, &[&[INF, INF], &[max, max]], &[&[INF, max], &[-3.0, -3.0]]);
}

fn resize(transform: &str, roi: &[f64], scale: f64, x: &[f64]) -> opgauge_engine::Check {
    let resize = node("Resize", "a b c", "y")
        .with("mode", Text("linear".into()))
        .with("coordinate_transformation_mode", Text(transform.into()));
    check(13, &[resize], &[floats(x), floats(roi), floats(&[scale])])
}

#[test]
fn aligned_corners_divide_by_the_fractional_length_or_the_whole_one() {
    // 2.5 positions span 4 pixels in steps of 8/3, and 2 positions in one step.
    let shrunk = resize("align_corners", &[], 0.5, &[0.0, 3.0, 6.0, 9.0, 12.0]);
    assert_allows(&shrunk, &[&[0.0, 8.0], &[0.0, 12.0]], &[&[0.0, 10.0], &[0.0, NAN]]);
}

#[test]
fn a_scale_applies_to_the_cropped_region_or_to_the_whole_input() {
    let cropped = resize("tf_crop_and_resize", &[0.0, 0.5], 1.0, &[0.0, 2.0, 4.0, 6.0]);
    assert_allows(&cropped, &[&[0.0, 3.0], &[0.0, 1.0, 2.0, 3.0]], &[&[0.0, 2.0, 4.0, 6.0]]);
}

#[test]
fn negative_pads_crop_first_or_last() {
    let pad = node("Pad", "a b", "y").with("mode", Text("wrap".into()));
    let pad = check(19, &[pad], &[floats(&[1.0, 2.0, 3.0]), integers(&[-1.0, 1.0])]);
    assert_allows(&pad, &[&[2.0, 3.0, 2.0], &[2.0, 3.0, 1.0]], &[&[2.0, 3.0, 3.0]]);
}

#[test]
fn a_transposed_convolution_cuts_either_side_only_before_opset_11() {
    let conv = node("ConvTranspose", "a b", "y").with("output_shape", Ints(vec![2]));
    let inputs = [line(floats(&[1.0, 2.0])), line(floats(&[1.0, 10.0]))];
    let (head, tail): (&[f64], &[f64]) = (&[1.0, 12.0], &[12.0, 20.0]);
    let cut = |opset| check(opset, std::slice::from_ref(&conv), &inputs);
    assert_allows(&cut(10), &[head, tail], &[&[1.0, 20.0]]);
    assert_allows(&cut(11), &[tail], &[head]);
}

#[test]
fn a_fractional_bias_is_truncated_before_or_after_it_meets_integers() {
    let shrink = node("Shrink", "a", "y").with("bias", Float(1.5));
    let shrink = check(9, &[shrink], &[tensor(I32, &[2], &[5.0, -5.0])]);
    assert_allows(&shrink, &[&[4.0, -4.0], &[3.0, -3.0]], &[&[4.0, -3.0], &[5.0, -5.0]]);
}

#[test]
fn the_cell_of_an_lstm_is_clipped_on_its_way_out_or_not() {
    // With linear gates that are clipped from 3 to 1, C = 1 · 5 + 1 · 1.
    let lstm = node("LSTM", "a b b _ _ _ c", "unused h")
        .with("activations", opgauge_onnx::proto::AttributeValue::Strings(vec!["Affine".into(); 3]))
        .with("clip", Float(1.0));
    let inputs = [line(floats(&[3.0])), tensor(F32, &[1, 4, 1], &[1.0; 4]), line(floats(&[5.0]))];
    assert_allows(&check(14, &[lstm], &inputs), &[&[6.0], &[1.0]], &[&[3.0], &[11.0]]);
}

fn top_three(outputs: &str, sorted: i64, x: &[f64]) -> opgauge_engine::Check {
    let top = node("TopK", "a b", outputs).with("sorted", Int(sorted));
    check(11, &[top], &[floats(x), integers(&[3.0])])
}

fn values_and_indices((values, indices): &([f64; 3], [f64; 3])) -> Vec<Tensor> {
    vec![floats(values), integers(indices)]
}

#[test]
fn an_unsorted_top_k_takes_any_order_that_its_outputs_share() {
    let x = [3.0, 9.0, 1.0, 7.0, 5.0];
    let (sorted, shuffled) =
        (([9.0, 7.0, 5.0], [1.0, 3.0, 4.0]), ([5.0, 9.0, 7.0], [4.0, 1.0, 3.0]));
    let wrong = [
        (sorted.0, shuffled.1),
        ([9.0, 9.0, 7.0], [1.0, 1.0, 3.0]),
        ([3.0, 9.0, 7.0], [0.0, 1.0, 3.0]),
        (sorted.0, [-7.0, 99.0, 99.0]),
    ];
    assert_sorts(&top_three("v i", 0, &x), values_and_indices, &[sorted, shuffled], &wrong);
    assert_sorts(&top_three("v i", 1, &x), values_and_indices, &[sorted], &[shuffled]);
    let wrong: [&[f64]; 2] = [&[9.0, 9.0, 7.0], &[3.0, 9.0, 7.0]];
    assert_allows(&top_three("v unused", 0, &x), &[&shuffled.0], &wrong);
}

#[test]
fn top_k_of_a_line_with_nan_gives_distinct_indices_and_their_values() {
    let right = [([NAN, 3.0, 2.0], [1.0, 3.0, 2.0]), ([3.0, 2.0, 1.0], [3.0, 2.0, 0.0])];
    let wrong = [([3.0, 2.0, 1.0], [3.0, 2.0, 1.0]), ([3.0, 3.0, 2.0], [3.0, 3.0, 2.0])];
    assert_sorts(&top_three("v i", 1, &[1.0, NAN, 2.0, 3.0]), values_and_indices, &right, &wrong);
}

/// Three boxes in a row, of which the first overlaps both others.
fn suppression(scores: Tensor, then: &[NodeProto]) -> opgauge_engine::Check {
    let boxes = tensor(F32, &[1, 3, 4], &[0., 1., 1., 3., 0., 0., 1., 2., 0., 2., 1., 4.]);
    let nodes = [&[node("NonMaxSuppression", "a b c d", "y")], then].concat();
    check(13, &nodes, &[boxes, scores, integers(&[9.0]), floats(&[0.2])])
}

fn rows(rows: &&[[f64; 3]]) -> Vec<Tensor> {
    vec![tensor(I64, &[rows.len(), 3], rows.as_flattened())]
}

#[test]
fn either_of_two_equal_scores_may_win_but_not_both() {
    let [first, second, third] = [0.0, 1.0, 2.0].map(|index| [0.0, 0.0, index]);
    let tied = suppression(line(floats(&[0.9, 0.9, 0.5])), &[]);
    let wrong: [&[_]; 4] = [&[first, second], &[second], &[third, third], &[[0.0, 0.0, -5.0]]];
    assert_sorts(&tied, rows, &[&[first], &[second, third]], &wrong);
    let untied = suppression(line(floats(&[0.9, 0.8, 0.5])), &[]);
    assert_sorts(&untied, rows, &[&[first]], &[&[second, third]]);
}

#[test]
fn selected_rows_come_in_any_order() {
    let (a, b) = ([0.0, 0.0, 0.0], [0.0, 1.0, 0.0]);
    let classes = suppression(tensor(F32, &[1, 2, 3], &[0.3, 0.2, 0.1, 0.9, 0.8, 0.7]), &[]);
    assert_sorts(&classes, rows, &[&[a, b], &[b, a]], &[&[a, a], &[b], &[a, b, b]]);
}

#[test]
fn an_answer_that_may_rest_on_an_unseen_tie_is_inconclusive() {
    let hidden = suppression(line(floats(&[0.9, 0.9, 0.5])), &[node("Abs", "y", "z")]);
    let status = |answer: &[[f64; 3]]| result(&hidden, &rows(&answer)).status;
    assert_eq!(status(&[[0.0; 3]]), Status::Pass);
    assert_eq!(status(&[[0.0, 0.0, 1.0], [0.0, 0.0, 2.0]]), Status::Inconclusive);
}
