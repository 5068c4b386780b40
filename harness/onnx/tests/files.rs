//! Reading and writing models, tensors and arrays, whole and broken.

use std::fs;
use std::path::Path;

use opgauge_onnx::folder::{self, DataSet};
use opgauge_onnx::proto::{
    AttributeProto, AttributeValue, Dimension, FunctionProto, GraphProto, Message, ModelProto,
    NodeProto, OperatorSetIdProto, SparseTensorProto, StringStringEntryProto, TensorProto,
    ValueInfoProto,
};
use opgauge_onnx::{DType, Tensor, file, model, npy};
use proptest::prelude::*;

fn weights() -> Tensor {
    Tensor::vector(DType::F32, 0..300)
}

fn adder() -> ModelProto {
    let graph = GraphProto {
        node: vec![NodeProto::new("Add", ["x", "w"], ["s"]), NodeProto::new("Neg", ["s"], ["y"])],
        initializer: vec![TensorProto::new("w", &weights())],
        input: vec![ValueInfoProto::new("x", DType::F32, &[300])],
        output: vec![ValueInfoProto::new("y", DType::F32, &[300])],
        ..GraphProto::default()
    };
    ModelProto::new(graph, 13)
}

fn refusal(name: &str, contents: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    let message = model::read(&folder.path().join(name)).unwrap_err().to_string();
    assert!(message.contains(name), "{message}");
    message
}

fn altered(change: impl FnOnce(&mut ModelProto)) -> Vec<u8> {
    let mut model = adder();
    change(&mut model);
    model.encode_to_vec()
}

fn stored_at(location: &str) -> Vec<u8> {
    altered(|model| {
        let tensor = &mut model.graph.initializer[0];
        (tensor.raw_data, tensor.data_location) = (None, 1);
        tensor.external_data =
            vec![StringStringEntryProto { key: "location".into(), value: location.into() }];
    })
}

#[test]
fn what_is_not_a_usable_model_is_refused_with_its_cause() {
    let whole = adder().encode_to_vec();
    let files: [(&str, &[u8], &str); 12] = [
        ("m.onnx", b"", "empty"),
        ("m.onnx", &whole[..whole.len() / 2], "truncated"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("m.onnx", b"PK\x03\x04\0\0\0\0", "PyTorch"),
        ("m.mnn", b"\x20\0\0\0\x1c\0\x24\0", "MNN"),
        ("m.onnx", &altered(|model| model.opset_import[0].version = 99), "opset 99"),
        ("m.onnx", &altered(|model| model.graph.node[0].input[0] = "y".into()), "cycle"),
        ("m.onnx", &altered(|model| model.graph.node[0].input[0] = "q".into()), "`q` is used"),
        (
            "m.onnx",
            &altered(|model| model.graph.initializer[0].dims[0] = 7),
            "disagree with the data",
        ),
        (
            "m.onnx",
            &altered(|model| model.graph.initializer[0].dims = vec![1 << 40; 2]),
            "over the limit",
        ),
        ("m.onnx", &stored_at("gone.bin"), "weights file `gone.bin`"),
        ("m.onnx", &stored_at("../secret"), "outside the model's folder"),
    ];
    for (name, contents, cause) in files {
        let message = refusal(name, contents);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_highest_of_several_imports_is_the_opset() {
    let import = |domain: &str, version| OperatorSetIdProto { domain: domain.into(), version };
    let imports = vec![import("", 11), import("ai.onnx", 13), import("", 12), import("acme", 20)];
    let model = model::decode(altered(|model| model.opset_import = imports).into()).unwrap();
    assert_eq!((model.opset(), model.opset_of("acme")), (Some(13), Some(20)));
}

#[test]
fn a_model_from_before_imports_and_attribute_kinds_is_read() {
    let bytes = altered(|model| {
        (model.ir_version, model.opset_import) = (1, Vec::new());
        let broadcast =
            AttributeProto { name: "broadcast".into(), i: Some(1), ..Default::default() };
        model.graph.node[0].attribute.push(broadcast);
    });
    let model = model::decode(bytes.into()).unwrap();
    assert_eq!(model.opset(), Some(1));
    assert_eq!(model.graph.node[0].attribute[0].value().unwrap(), AttributeValue::Int(1));
}

#[test]
fn text_that_is_not_utf8_is_escaped_wherever_it_stands() {
    let marked = |mark: &str| {
        let mut model = adder();
        let entry = StringStringEntryProto { key: mark.into(), value: mark.into() };
        (model.doc_string, model.producer_name) = (mark.into(), mark.into());
        model.metadata_props.push(entry);
        model.graph.rename_values(&mut |name| format!("{mark}{name}"));
        let dims = Some(vec![Dimension::symbolic(mark)]);
        model.graph.input[0] = ValueInfoProto::with_dims(format!("{mark}x"), DType::F32, dims);
        let body = GraphProto { doc_string: mark.into(), ..GraphProto::default() };
        let node = model.graph.node[0].clone().with(mark, AttributeValue::Graph(body.into()));
        model.graph.node[0] = NodeProto { name: mark.into(), ..node };
        model.functions.push(FunctionProto { doc_string: mark.into(), ..Default::default() });
        model
    };
    let mut bytes = marked("@@@@").encode_to_vec();
    while let Some(at) = bytes.windows(4).position(|window| window == b"@@@@") {
        // "你好" in GBK.
        bytes[at..at + 4].copy_from_slice(b"\xc4\xe3\xba\xc3");
    }
    assert_eq!(model::decode(bytes.into()).unwrap(), marked(r"\xc4\xe3\xba\xc3"));
}

#[test]
fn external_data_needs_no_length_and_may_belong_to_a_sparse_tensor() {
    let folder = tempfile::tempdir().unwrap();
    let values = Tensor::vector(DType::F32, [1.5, -2.0]);
    let stored = [&weights().bytes()[..], values.bytes(), b"more"].concat();
    fs::write(folder.path().join("w.bin"), stored).unwrap();
    let mut model = model::decode(stored_at("w.bin").into()).unwrap();
    let mut outside =
        TensorProto { name: "v".into(), dims: vec![2], ..model.graph.initializer[0].clone() };
    outside
        .external_data
        .push(StringStringEntryProto { key: "offset".into(), value: "1200".into() });
    let indices = TensorProto::new("", &Tensor::vector(DType::I64, [0, 2]));
    model.graph.sparse_initializer.push(SparseTensorProto {
        values: outside,
        indices,
        dims: vec![3],
    });
    fs::write(folder.path().join("m.onnx"), model.encode_to_vec()).unwrap();

    let graph = model::read(&folder.path().join("m.onnx")).unwrap().graph;
    assert_eq!(graph.initializer[0].to_tensor().unwrap(), weights());
    assert_eq!(graph.sparse_initializer[0].to_tensor().unwrap().to_f64s(), [1.5, 0.0, -2.0]);
}

#[test]
fn a_data_set_may_override_some_of_the_defaults() {
    let root = tempfile::tempdir().unwrap();
    let mut model = adder();
    model.graph.initializer.push(TensorProto::new("spare", &weights()));
    model
        .graph
        .input
        .extend(["spare", "w"].map(|name| ValueInfoProto::new(name, DType::F32, &[300])));
    let inputs = vec![("x".into(), weights()), ("w".into(), weights())];
    let set = DataSet { inputs, outputs: Vec::new() };
    folder::write(root.path(), &model, std::slice::from_ref(&set)).unwrap();
    assert_eq!(folder::read_data_sets(root.path(), &model).unwrap(), [set]);
}

#[test]
fn nodes_out_of_order_are_sorted() {
    assert_eq!(model::decode(altered(|model| model.graph.node.reverse()).into()).unwrap(), adder());
}

#[test]
fn external_data_is_written_beside_the_model_and_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("模型 1.onnx");
    model::write_with_external_data(&path, &adder()).unwrap();
    assert_eq!(fs::read(folder.path().join("模型 1.onnx.data")).unwrap(), &weights().bytes()[..]);
    assert_eq!(model::read(&path).unwrap(), adder());
}

#[cfg(unix)]
#[test]
fn links_may_lead_to_the_models_own_store_but_nowhere_else() {
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    file::write(&at("blobs/1"), stored_at("w.bin")).unwrap();
    for (snapshot, target) in [("good", "blobs/2"), ("bad", "private/2")] {
        file::write(&at(target), weights().bytes()).unwrap();
        fs::create_dir(at(snapshot)).unwrap();
        std::os::unix::fs::symlink(at("blobs/1"), at(snapshot).join("m.onnx")).unwrap();
        std::os::unix::fs::symlink(at(target), at(snapshot).join("w.bin")).unwrap();
    }
    assert_eq!(model::read(&at("good/m.onnx")).unwrap(), adder());
    assert!(model::read(&at("bad/m.onnx")).unwrap_err().to_string().contains("outside"));
}

#[test]
fn a_test_folder_is_read_back_and_its_data_checked_against_the_model() {
    let root = tempfile::tempdir().unwrap();
    let set =
        DataSet { inputs: vec![("x".into(), weights())], outputs: vec![("y".into(), weights())] };
    folder::write(root.path(), &adder(), std::slice::from_ref(&set)).unwrap();
    assert_eq!(folder::read_data_sets(root.path(), &adder()).unwrap(), [set]);
    folder::write_tensor(
        &root.path().join("test_data_set_0/input_0.pb"),
        "",
        &weights().convert(DType::I32),
    )
    .unwrap();
    let message = folder::read_data_sets(root.path(), &adder()).unwrap_err().to_string();
    assert!(
        message.contains("input_0.pb") && message.contains("as f32, but its data is i32"),
        "{message}"
    );
}

#[test]
fn narrow_elements_are_packed_lowest_bits_first() {
    assert_eq!(Tensor::vector(DType::I4, [1, -2, 7]).packed()[..], [0xe1, 0x07]);
    assert_eq!(Tensor::vector(DType::U2, [1, 2, 3, 0, 2]).packed()[..], [0x39, 0x02]);
    let six = Tensor::from_bits(DType::F6E2M3, vec![4], [0x01, 0x3e, 0x15, 0x2a]).unwrap();
    assert_eq!(six.packed()[..], [0x81, 0x5f, 0xa9]);
}

#[test]
fn a_big_endian_array_in_fortran_order_is_read_by_value() {
    let header = b"{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
    let data = [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0];
    let file = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header, &data].concat();
    assert_eq!(
        npy::decode(&file[..]).unwrap(),
        Tensor::from_values(DType::I16, vec![2, 3], [1, 2, 3, 4, 5, 256]).unwrap()
    );
    assert!(npy::decode(&file[..file.len() - 1]).unwrap_err().to_string().contains("disagree"));
}

#[test]
fn text_is_read_as_editors_save_it() {
    for bytes in [&b"a=1"[..], b"\xef\xbb\xbfa=1", b"\xff\xfea\0=\x001\0", b"\xfe\xff\0a\0=\x001"] {
        assert_eq!(file::decode_text(bytes).unwrap(), "a=1");
    }
    assert!(file::decode_text(b"a\n\xc4\xe3").unwrap_err().to_string().contains("line 2"));
    assert!(file::read_text(Path::new(".")).unwrap_err().to_string().contains("a folder"));
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept");
    file::write(&path, "old").unwrap();
    assert!(
        file::write_with(&path, |out| out
            .write_all(b"new")
            .and(Err(std::io::Error::other("full"))))
        .is_err()
    );
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_tensor_survives_both_file_formats(dtype in prop::sample::select(DType::ALL), bits: Vec<u64>) {
        let tensor = Tensor::from_bits(dtype, vec![bits.len()], bits.iter().map(|bits| bits >> (64 - dtype.bits()))).unwrap();
        let encoded = TensorProto::new("t", &tensor).encode_to_vec();
        prop_assert_eq!(&TensorProto::decode(&encoded[..]).unwrap().to_tensor().unwrap(), &tensor);
        if let Ok(array) = npy::encode(&tensor) {
            prop_assert_eq!(npy::decode(&array[..]).unwrap(), tensor);
        }
    }
}

#[test]
fn strings_survive_a_file_and_the_trip_to_another_process() {
    let texts: [&[u8]; 4] = [b"", "naïve".as_bytes(), b"\xff\0", "naïve".as_bytes()];
    let tensor = Tensor::from_strings(vec![2, 2], texts).unwrap();
    let proto = TensorProto::new("t", &tensor);
    assert_eq!(proto.string_data, texts);
    assert_eq!(proto.to_tensor().unwrap(), tensor);
    let sent = tensor.portable();
    assert_eq!(sent[..14], *b"\0\0\0\0\x06\0\0\0na\xc3\xafve");
    let received = |end: usize| Tensor::from_portable(DType::String, vec![2, 2], sent.slice(..end));
    assert_eq!(received(sent.len()).unwrap(), tensor);
    assert!((0..sent.len()).all(|end| received(end).is_err()));
}

#[test]
fn containers_in_a_test_folder_are_read_back_and_nothing_differs_from_empty() {
    use opgauge_onnx::Container::{Optional, OptionalSequence, Sequence};
    use opgauge_onnx::container::flatten;
    let values = [
        (Sequence, Some(vec![weights(), Tensor::scalar(DType::F32, 1)])),
        (Sequence, Some(Vec::new())),
        (Optional, Some(vec![weights()])),
        (Optional, None),
        (OptionalSequence, Some(vec![weights()])),
        (OptionalSequence, Some(Vec::new())),
        (OptionalSequence, None),
    ];
    let (mut model, mut inputs) = (adder(), vec![("x".to_owned(), weights())]);
    for (index, (container, items)) in values.into_iter().enumerate() {
        let name = format!("c{index}");
        inputs.extend(flatten(&name, items));
        let r#type = Some(container.of(DType::F32));
        model.graph.input.push(ValueInfoProto { r#type, ..ValueInfoProto::untyped(name) });
    }
    let (root, set) = (tempfile::tempdir().unwrap(), DataSet { inputs, outputs: Vec::new() });
    folder::write(root.path(), &model, std::slice::from_ref(&set)).unwrap();
    assert_eq!(folder::read_data_sets(root.path(), &model).unwrap(), [set]);
}
