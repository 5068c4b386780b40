//! Generated models are valid to a second decoder, and generated data never changes.

use std::fs;
use std::path::Path;

use onnx_protobuf::Message as _;
use opgauge_cases::{Case, Selection, Tier, select};
use opgauge_onnx::proto::Message as _;
use opgauge_onnx::{Tensor, folder, model};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use crate::sandbox::Sandbox;

fn decodes_as_built(case: &Case) {
    let ours = case.build().unwrap().model;
    let theirs = onnx_protobuf::ModelProto::parse_from_bytes(&ours.encode_to_vec());
    let theirs = theirs.unwrap_or_else(|error| panic!("{}: {error}", case.id()));
    assert_eq!(theirs.opset_import[0].version, case.opset(), "{}", case.id());
    assert_eq!(theirs.graph.node.len(), ours.graph.node.len(), "{}", case.id());
    for (read, built) in theirs.graph.node.iter().zip(&ours.graph.node) {
        let attributes = read.attribute.iter().map(|a| (&a.name, a.i, &a.ints));
        let wanted = built.attribute.iter().map(|a| (&a.name, a.i.unwrap_or(0), &a.ints));
        let op = opgauge_onnx::signature::name(&read.domain, &read.op_type).into_owned();
        assert!(attributes.eq(wanted) && case.ops().contains(&op), "{}", case.id());
        assert_eq!((&read.input, &read.output), (&built.input, &built.output), "{}", case.id());
    }
    let weights = theirs.graph.initializer.iter().map(|t| (&t.dims, Some(&t.raw_data[..])));
    let wanted = ours.graph.initializer.iter().map(|t| (&t.dims, t.raw_data.as_deref()));
    assert!(weights.eq(wanted), "{}", case.id());
}

fn every_model_decodes(tier: Tier) {
    let cases = select(&Selection { tier, ..Selection::default() }).unwrap();
    cases.par_iter().for_each(decodes_as_built);
}

#[test]
fn a_second_decoder_reads_every_model_of_the_standard_tier() {
    every_model_decodes(Tier::Standard);
}

#[test]
#[ignore = "builds every case; run with --ignored"]
fn a_second_decoder_reads_every_model_of_the_full_tier() {
    every_model_decodes(Tier::Full);
}

fn digest<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> String {
    let mut hasher = Xxh3::new();
    for tensor in tensors {
        hasher.update(format!("{}{:?}", tensor.dtype(), tensor.shape()).as_bytes());
        hasher.update(tensor.bytes());
    }
    format!("{:016x}", hasher.digest())
}

/// The id, and digests of the inputs with the weights and of the outputs, of an exported case.
fn row(root: &Path, id: &str) -> String {
    let path = root.join(id);
    let model = model::read(&path.join(folder::MODEL_FILE)).unwrap();
    let sets = folder::read_data_sets(&path, &model).unwrap();
    let weights: Vec<_> = model.graph.initializer.iter().map(|t| t.to_tensor().unwrap()).collect();
    let inputs = sets.iter().flat_map(|set| &set.inputs).map(|(_, tensor)| tensor);
    let outputs = sets.iter().flat_map(|set| &set.outputs).map(|(_, tensor)| tensor);
    format!("{id}\t{}\t{}", digest(inputs.chain(&weights)), digest(outputs))
}

#[test]
fn inputs_and_reference_outputs_match_their_digests() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../golden");
    let sandbox = Sandbox::new();
    sandbox.write("draws.toml", fs::read(golden.join("draws.toml")).unwrap());
    sandbox.expect(0, "export --cases draws.toml --out out");
    let paths = vec![sandbox.path("draws.toml")];
    let drawn = select(&Selection { paths, ..Selection::default() }).unwrap();

    let stored = fs::read_to_string(golden.join("digests.tsv")).unwrap();
    let stored: Vec<_> = stored.lines().skip(1).collect();
    let ids = stored.iter().filter_map(|line| line.split('\t').next());
    let built_in: Vec<_> = ids.filter(|id| !id.starts_with("Draws/")).collect();
    sandbox.expect(0, &format!("export --out out {}", built_in.join(" ")));

    let ids = drawn.iter().map(Case::id).chain(built_in);
    let rows: Vec<_> = ids.map(|id| row(&sandbox.path("out"), id)).collect();
    let changed: Vec<_> =
        rows.iter().filter(|row| !stored.contains(&row.as_str())).cloned().collect();
    assert!(changed.is_empty(), "an id must keep its meaning, but now:\n{}", changed.join("\n"));
    assert_eq!(rows.len(), stored.len());
}
