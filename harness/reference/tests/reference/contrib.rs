//! ONNX Runtime's contrib operators, against values that follow from their schemas.

use opgauge_onnx::DType::{I8, I32, I64, U8};
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::AttributeValue::{self, Float, Floats, Int};
use opgauge_onnx::proto::NodeProto;
use opgauge_reference::{Detail, Error, Request, decompose};

use crate::graph::{bounds, f32s, node, run, tensor, try_run, values};

fn with_ints(node: NodeProto, attributes: &[(&str, i64)]) -> NodeProto {
    attributes.iter().fold(node, |node, &(name, value)| node.with(name, Int(value)))
}

fn scalar(x: f64) -> Tensor {
    f32s(&[], &[x])
}

#[track_caller]
fn assert_near(got: &[f64], wanted: &[f64]) {
    let is_near = got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() < 1e-6);
    assert!(is_near && got.len() == wanted.len(), "{got:?} is not {wanted:?}");
}

/// A row of 16 that reads the first two weights of a column, as 1·w₀ + 100·w₁.
fn first_two() -> Tensor {
    f32s(&[1, 16], &[&[1.0, 100.0][..], &[0.0; 14]].concat())
}

fn nbits(inputs: &str, bits: i64) -> NodeProto {
    let attributes = [("K", 16), ("N", 2), ("block_size", 16), ("bits", bits)];
    with_ints(node("MatMulNBits", inputs, "y"), &attributes)
}

#[test]
fn nbits_reads_the_low_bits_first_and_each_columns_zero_point_from_a_new_byte() {
    let (codes, scales) = (tensor(U8, &[2, 1, 8], &[0xb3; 16]), f32s(&[2], &[1.0, 0.5]));
    let given = [first_two(), codes, scales, tensor(U8, &[2], &[0xf1, 0xf2])];
    assert_eq!(values(&run(11, nbits("a b c", 4), &given[..3])), [295.0, 147.5]);
    let y = run(11, nbits("a b c d", 4), &given);
    assert_eq!((values(&y), bounds(&y)), (vec![1002.0, 450.5], vec![0.0; 2]));
    // 0xb3 holds the 2-bit codes 3, 0, 3 and 2, and the middle code is 2.
    let given = [first_two(), tensor(U8, &[2, 1, 4], &[0xb3; 8]), given[2].clone()];
    assert_eq!(values(&run(11, nbits("a b c", 2), &given)), [-199.0, -99.5]);
}

#[test]
fn accuracy_level_4_allows_half_a_step_of_each_blocks_int8_scale() {
    let given = [first_two(), tensor(U8, &[2, 1, 8], &[0x99; 16]), f32s(&[2], &[1.0, 0.5])];
    let y = run(11, nbits("a b c", 4).with("accuracy_level", Int(4)), &given);
    assert_near(&bounds(&y), &[16.0 * 100.0 / 254.0, 8.0 * 100.0 / 254.0]);
}

#[test]
fn bnb4_reads_the_high_bits_first() {
    let attributes = [("K", 16), ("N", 1), ("block_size", 16), ("quant_type", 0)];
    let given = [first_two(), tensor(U8, &[8], &[0x3d; 8]), f32s(&[1], &[2.0])];
    let y = run(11, with_ints(node("MatMulBnb4", "a b c", "y"), &attributes), &given);
    assert_eq!(values(&y), [2.0 * (1.0 - 50.0)]);
}

#[test]
fn a_quantised_lookup_counts_from_the_end_and_gives_zeros_out_of_range() {
    let gather = node("GatherBlockQuantized", "a b c", "y").with("block_size", Int(16));
    let (data, scales) = (tensor(U8, &[2, 1], &[0x9a, 0x07]), f32s(&[2, 1], &[2.0, 3.0]));
    let y = run(11, gather, &[data, tensor(I64, &[4], &[0, -1, 2, -3]), scales]);
    assert_eq!(values(&y), [4.0, 2.0, -3.0, -24.0, 0.0, 0.0, 0.0, 0.0]);
}

/// One head of width 1 and equal scores, so that each output is the mean of the values in sight.
fn grouped(seqlens_k: i32, attributes: &[(&str, i64)]) -> Result<Vec<Vec<f64>>, Error> {
    let heads = [("num_heads", 1), ("kv_num_heads", 1)];
    let attention = with_ints(node("GroupQueryAttention", "a a b c d e f", "y k v"), &heads);
    let given = [
        f32s(&[1, 2, 1], &[0.0; 2]),
        f32s(&[1, 2, 1], &[4.0, 8.0]),
        f32s(&[1, 1, 5, 1], &[0.0; 5]),
        f32s(&[1, 1, 5, 1], &[3.0, 5.0, f64::NAN, f64::NAN, f64::NAN]),
        tensor(I32, &[1], &[seqlens_k]),
        tensor(I32, &[], &[4]),
    ];
    let outputs = try_run(11, with_ints(attention, attributes), &given)?;
    Ok(vec![values(&outputs[0]), values(&outputs[2]), bounds(&outputs[2])])
}

#[test]
fn grouped_attention_appends_to_the_used_rows_of_its_cache_and_leaves_the_rest_open() {
    let outputs = grouped(3, &[]).unwrap();
    assert_near(&outputs[0], &[4.0, 5.0]);
    assert_eq!(outputs[1][..4], [3.0, 5.0, 4.0, 8.0]);
    assert_eq!(outputs[2], [0.0, 0.0, 0.0, 0.0, f64::INFINITY]);
    assert!(matches!(grouped(4, &[]), Err(Error::Invalid(cause)) if cause.contains("seqlens_k")));
}

#[test]
fn a_window_counts_the_querys_own_token_and_a_smooth_softmax_adds_a_score_of_zero() {
    assert_near(&grouped(3, &[("local_window_size", 2)]).unwrap()[0], &[4.5, 6.0]);
    assert_near(&grouped(3, &[("smooth_softmax", 1)]).unwrap()[0], &[3.0, 4.0]);
    assert_near(&grouped(3, &[("causal", 0)]).unwrap()[0], &[5.0, 5.0]);
    assert!(matches!(grouped(3, &[("sliding_window_cache", 1)]), Err(Error::Unsupported(_))));
}

#[test]
fn a_mask_of_twice_the_batch_holds_the_ends_and_then_the_starts() {
    let attention = node("com.microsoft.Attention", "a b _ c", "y").with("num_heads", Int(1));
    let (x, only_values) =
        (f32s(&[1, 4, 1], &[1.0, 2.0, 4.0, 8.0]), f32s(&[1, 3], &[0.0, 0.0, 1.0]));
    assert_near(
        &values(&run(11, attention, &[x, only_values, tensor(I32, &[2], &[3, 1])])),
        &[3.0; 4],
    );
}

#[test]
fn a_single_position_is_that_of_the_first_token() {
    let (cos, sin) = (f32s(&[3, 1], &[9.0, 0.0, 2.0]), f32s(&[3, 1], &[9.0, 1.0, 3.0]));
    let given = [f32s(&[1, 2, 2], &[1.0, 10.0, 1.0, 10.0]), tensor(I64, &[1], &[1]), cos, sin];
    let y = run(11, node("com.microsoft.RotaryEmbedding", "a b c d", "y"), &given);
    assert_eq!(values(&y), [-10.0, 1.0, -28.0, 23.0]);
}

#[test]
fn the_skip_normalisations_take_their_statistics_after_the_bias() {
    let [x, skip] = [[1.0, 2.0], [0.0, 3.0]].map(|row| f32s(&[1, 2], &row));
    let given = [x, skip, f32s(&[2], &[1.0, 10.0]), f32s(&[2], &[0.0, 2.0])];
    let layer =
        try_run(11, node("SkipLayerNormalization", "a b c _ d", "y m i s"), &given).unwrap();
    let layer: Vec<_> = layer.iter().flat_map(values).collect();
    assert_near(&layer, &[-1.0, 10.0, 4.0, 1.0 / 3.0, 1.0, 7.0]);
    let rms = run(11, node("SkipSimplifiedLayerNormalization", "a b c d", "y"), &given);
    assert_near(&values(&rms), &[0.2, 14.0]);
}

#[test]
fn layer_normalization_before_opset_17_is_onnx_runtimes() {
    let given = [f32s(&[2], &[1.0, 7.0]), f32s(&[2], &[1.0, 2.0])];
    assert_near(
        &values(&run(11, node("LayerNormalization", "a b", "y"), &given)),
        &[-0.999_999_4, 1.999_998_9],
    );
}

#[test]
fn stft_takes_a_matrix_for_real_signals_as_onnx_runtime_does() {
    let given = [f32s(&[1, 4], &[1.0, 2.0, 4.0, 8.0]), tensor(I64, &[], &[2])];
    let y = run(17, node("STFT", "a b _ b", "y"), &given);
    assert_near(&values(&y), &[3.0, 0.0, -1.0, 0.0, 12.0, 0.0, -4.0, 0.0]);
}

#[test]
fn a_fused_convolution_adds_z_before_its_activation() {
    let conv = node("FusedConv", "a b _ c", "y")
        .with("activation", AttributeValue::String("LeakyRelu".into()))
        .with("activation_params", Floats(vec![0.5]));
    let given =
        [f32s(&[1, 1, 2], &[1.0, 2.0]), f32s(&[1, 1, 1], &[3.0]), f32s(&[1, 1, 2], &[-5.0; 2])];
    assert_eq!(values(&run(11, conv, &given)), [-1.0, 1.0]);
}

#[test]
fn a_requantised_tie_may_go_either_way_and_nothing_else_may() {
    let codes = |values: &[i32]| tensor(I8, &[values.len()], values);
    let given = [codes(&[1, 2, 3]), scalar(1.0), codes(&[4, 3, 2]), scalar(0.25), scalar(1.0)];
    let y = run(11, node("QLinearAdd", "a b _ c d _ e", "y"), &given);
    assert_eq!((values(&y), bounds(&y)), (vec![2.0, 3.0, 4.0], vec![0.0, 0.0, 1.0]));
}

#[test]
fn qgemm_holds_its_bias_on_the_scale_of_the_product() {
    let gemm = node("QGemm", "a b c d e c f", "y").with("alpha", Float(0.5));
    let (a, b) = (tensor(U8, &[1, 1], &[5]), tensor(U8, &[1, 1], &[4]));
    let given = [a, scalar(2.0), tensor(U8, &[], &[1]), b, scalar(4.0), tensor(I32, &[], &[8])];
    assert_eq!(values(&run(11, gemm, &given)), [0.5 * 8.0 * (12.0 + 8.0)]);
}

#[test]
fn a_decomposition_holds_the_unpacked_weights_and_needs_them_constant() {
    let given = [first_two(), tensor(U8, &[2, 1, 8], &[0xb3; 16]), f32s(&[2], &[1.0, 0.5])];
    let write = |are_constant: bool| {
        let operand =
            |name: &str| Some((given["abc".find(name)?].clone(), are_constant && name != "a"));
        decompose(
            &nbits("a b c", 4),
            operand,
            Request { opset: 11, detail: Detail::Coarse, stem: "new" },
        )
    };
    let written = write(true).unwrap();
    let ([product], [weights]) = (&written.nodes[..], &written.constants[..]) else {
        panic!("{written:?}")
    };
    assert_eq!((&*product.op_type, &*product.input[0], &*product.output[0]), ("MatMul", "a", "y"));
    assert_eq!(weights.to_tensor().unwrap().to_f64s()[..4], [-5.0, -2.5, 3.0, 1.5]);
    assert!(matches!(write(false), Err(Error::Unsupported(_))));
}

/// Quantised models are mostly such products. The last row is too large to be taken in f64.
#[test]
fn a_large_integer_product_is_exact() {
    const N: usize = 41;
    let a = |at: usize| (at * 7919 % 511) as i64 - 255 + if at / N == N - 1 { 1 << 48 } else { 0 };
    let b = |at: usize| (at * 104_729 % 255) as i64 - 127;
    let matrix = |value: &dyn Fn(usize) -> i64| {
        tensor(I64, &[N, N], &(0..N * N).map(value).collect::<Vec<_>>())
    };
    let dot = |at: usize| (0..N).map(|k| a(at / N * N + k) * b(k * N + at % N)).sum();
    let y = run(13, node("MatMul", "a b", "y"), &[matrix(&a), matrix(&b)]);
    assert_eq!((y.to_tensor(), bounds(&y)), (matrix(&dot), vec![0.0; N * N]));
}

#[test]
fn a_formula_does_not_broadcast_what_the_schema_gives_a_shape() {
    let ones = |shape: &[usize]| f32s(shape, &vec![1.0; shape.iter().product()]);
    let attention = node("com.microsoft.Attention", "a b c", "y").with("num_heads", Int(1));
    let skip = node("SkipLayerNormalization", "a b c", "y");
    for (node, [a, b], size) in [
        (attention, [ones(&[1, 1, 2]), ones(&[2, 3])], 3),
        (skip, [ones(&[1, 2]), ones(&[1, 2])], 2),
    ] {
        let with = |size| try_run(11, node.clone(), &[a.clone(), b.clone(), ones(&[size])]);
        assert!(with(size).is_ok() && matches!(with(1), Err(Error::Invalid(_))), "{node:?}");
    }
}

/// In f32, 1 + 2^-30 is 1, so a kernel that adds the bias second gets 0.
#[test]
fn the_input_the_skip_and_the_bias_may_be_added_in_any_order() {
    let tiny = 1.0 / f64::from(1 << 30);
    let given = [f32s(&[1, 1], &[1.0]), f32s(&[1, 1], &[-1.0]), f32s(&[1], &[tiny])];
    let skip = node("SkipSimplifiedLayerNormalization", "a b c c", "y m i s");
    let sum = try_run(11, skip, &given).unwrap().remove(3);
    assert!(values(&sum) == [tiny] && (tiny..1e-6).contains(&bounds(&sum)[0]));
}
