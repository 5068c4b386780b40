//! Finding a user's case files and test folders.

use std::fs;
use std::path::Path;

use opgauge_cases::{Case, Error, Selection, Tier, select};
use opgauge_onnx::folder::{self, DataSet};
use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};

use crate::ids;

fn write_negation(path: &Path, element_type: i32) {
    let mut input = ValueInfoProto::new("x", DType::I32, &[1]);
    input.r#type.as_mut().unwrap().tensor_type.as_mut().unwrap().elem_type = element_type;
    let graph = GraphProto {
        node: vec![NodeProto::new("Neg", ["x"], ["y"])],
        input: vec![input],
        output: vec![ValueInfoProto::new("y", DType::I32, &[1])],
        ..GraphProto::default()
    };
    let tensor = |name: &str, value| vec![(name.to_owned(), Tensor::vector(DType::I32, [value]))];
    let set = DataSet { inputs: tensor("x", 3), outputs: tensor("y", -3) };
    folder::write(path, &ModelProto::new(graph, 13), &[set]).unwrap();
}

fn under(path: &Path) -> Result<Vec<Case>, Error> {
    select(&Selection { paths: vec![path.into()], tier: Tier::Smoke, ..Selection::default() })
}

#[test]
fn folders_and_files_are_found_at_any_depth_whatever_the_tier() {
    let root = tempfile::tempdir().unwrap();
    write_negation(&root.path().join("我的 cases/neg"), DType::I32.code());
    let text = "\u{feff}op = 'Not'\r\n[[case]]\r\nname = 'x'\r\ntier = 'full'\r\ninputs = [{ shape = [3] }]\r\n";
    fs::write(root.path().join("我的 cases/not.toml"), text).unwrap();
    let cases = under(root.path()).unwrap();
    assert_eq!(ids(&cases), ["Not/11/bool/x", "我的 cases/neg"]);
    assert_eq!((cases[1].opset(), cases[1].dtype()), (13, Some(DType::I32)));
    let stored = cases[1].build().unwrap().data_sets.remove(0).stored;
    assert_eq!(stored, Some(vec![Tensor::vector(DType::I32, [-3])]));
    assert_eq!(ids(&under(&root.path().join("我的 cases/neg")).unwrap()), ["neg"]);
}

#[test]
fn a_folder_of_complex_numbers_is_listed_but_not_covered() {
    let root = tempfile::tempdir().unwrap();
    write_negation(&root.path().join("complex"), 14);
    let cases = under(root.path()).unwrap();
    assert_eq!(cases[0].dtype(), None);
    assert!(matches!(cases[0].build(), Err(Error::NotCovered(_))));
}

#[test]
fn a_malformed_or_missing_case_is_named() {
    let root = tempfile::tempdir().unwrap();
    let said =
        |path: &Path| under(path).and_then(|cases| cases[0].build()).unwrap_err().to_string();
    assert!(said(root.path()).contains("no cases here"));
    assert!(said(&root.path().join("absent")).contains("absent"));
    let path = root.path().join("broken");
    write_negation(&path, DType::I32.code());
    fs::write(path.join("test_data_set_0/input_0.pb"), "not a tensor").unwrap();
    assert!(said(root.path()).contains("input_0.pb"));
    fs::remove_file(path.join("model.onnx")).unwrap();
    assert!(said(root.path()).contains("model.onnx"));
}

#[test]
fn two_cases_with_one_id_are_refused() {
    let root = tempfile::tempdir().unwrap();
    let paths = ["a", "b"].map(|name| root.path().join(name));
    paths.iter().for_each(|path| write_negation(&path.join("neg"), DType::I32.code()));
    let error = select(&Selection { paths: paths.into(), ..Selection::default() }).unwrap_err();
    assert!(error.to_string().contains("`neg` is taken"), "{error}");
}

#[test]
fn operators_may_be_in_any_letter_case_and_names_in_any_script() {
    let text = "op = 'SIN'\n[[case]]\nname = '角度'\ndtypes = ['half']\nopsets = [11]
                inputs.x = { shape = [2] }\nnodes = ['y = softmax(sin(x))']";
    let cases = crate::read(text).unwrap();
    assert_eq!(ids(&cases), ["Sin/11/f16/角度"]);
    assert_eq!(cases[0].ops(), ["Sin", "Softmax"]);
}
