//! The models that cases become.

use opgauge_cases::Built;
use opgauge_onnx::{DType, Tensor};

use crate::{build, ids, read};

fn stored(built: &Built, name: &str) -> Tensor {
    let found = built.model.graph.initializer.iter().find(|tensor| tensor.name == name);
    found.unwrap_or_else(|| panic!("no initializer {name}")).to_tensor().unwrap()
}

fn ops(built: &Built) -> Vec<&str> {
    built.model.graph.node.iter().map(|node| node.op_type.as_str()).collect()
}

#[test]
fn a_parameter_is_an_attribute_or_an_input_as_the_version_requires() {
    let text = "op = 'Pad'\n[[case]]\nname = 'x'\ninputs = [{ shape = [3] }]\nparams = 'both'
        attrs = { pads = [1, 2], value = 7 }";
    let cases = read(text).unwrap();
    let old = build(&cases, "Pad/10/f16/x");
    let node = &old.model.graph.node[0];
    assert_eq!(node.find_attribute("pads").unwrap().ints, [1, 2]);
    assert_eq!((node.find_attribute("value").unwrap().f, old.model.ir_version), (Some(7.0), 5));
    assert!(!ids(&cases).contains(&"Pad/10/f16/x,fed"));

    let new = build(&cases, "Pad/11/f16/x");
    assert_eq!(new.model.graph.node[0].input, ["data", "pads", "constant_value"]);
    assert_eq!(stored(&new, "pads"), Tensor::vector(DType::I64, [1, 2]));
    assert_eq!(stored(&new, "constant_value"), Tensor::scalar(DType::F16, 7));
    assert_eq!(build(&cases, "Pad/11/f16/x,fed").data_sets[0].inputs.len(), 3);
}

#[test]
fn optional_inputs_and_outputs_leave_gaps() {
    let clip = "op = 'Clip'\n[[case]]\nname = 'x'\ninputs = [{ shape = [3] }]\nattrs.max = 1";
    let built = build(&read(clip).unwrap(), "Clip/11/f32/x");
    assert_eq!(built.model.graph.node[0].input, ["input", "", "max"]);
    let unique = "op = 'Unique'\n[[case]]\nname = 'x'\ninputs = [{ shape = [3] }]\noutputs = ['Y', 'counts']";
    let built = build(&read(unique).unwrap(), "Unique/11/f32/x");
    assert_eq!(built.model.graph.node[0].output, ["Y", "", "", "counts"]);
    assert_eq!(built.model.graph.output.len(), 2);
}

#[test]
fn secondary_types_default_sensibly_and_expand_on_request() {
    let text = "op = 'Gather'\n[defaults]\ninputs = [{ shape = [3] }, { values = [0] }]
        [[case]]\nname = 'plain'\n[[case]]\nname = 'both'\ntypes.indices = 'all'";
    let cases = read(text).unwrap();
    let indices = |id| build(&cases, id).data_sets[0].inputs[1].1.dtype();
    assert_eq!(indices("Gather/11/i32/plain"), DType::I64);
    assert_eq!(indices("Gather/11/f32/both,indices=i32"), DType::I32);
    assert_eq!(ids(&cases).iter().filter(|id| id.starts_with("Gather/11/f32/both")).count(), 2);

    let cast = "op = 'Cast'\n[[case]]\nname = 'x'\ninputs = [{ shape = [3] }]\ntypes.to = ['bf16']";
    let cases = read(cast).unwrap();
    assert!(cases.iter().all(|case| case.opset() >= 13));
    assert_eq!(build(&cases, "Cast/13/u8/x,to=bf16").model.graph.node[0].attribute[0].i, Some(16));
}

#[test]
fn a_graph_gets_one_opset_for_each_combination_of_versions() {
    let text = "[[case]]\nname = 'x'\ndtypes = 'f32'\ninputs.x = { shape = [3] }
        nodes = ['y = Softmax(Mul(Sin(x), 0.5), axis=0)']";
    let cases = read(text).unwrap();
    // Softmax changes at 11 and 13, Mul at 13 and 14, and Sin at 22.
    let mut opsets: Vec<_> = cases.iter().map(|case| case.opset()).collect();
    opsets.sort_unstable();
    assert_eq!(opsets, [10, 11, 13, 14, 22]);
    assert_eq!(cases[0].ops(), ["Sin", "Mul", "Softmax"]);
    assert_eq!(build(&cases, "mine/11/f32/x").model.graph.output[0].name, "y");
}

#[test]
fn subgraphs_see_outer_values_and_functions_take_attributes() {
    let cases = read(include_str!("samples/format-1.toml")).unwrap();
    let model = build(&cases, "Sample/13/f32/graph,flipped,middle=f16").model;
    let branches: Vec<_> = model.graph.node[2].subgraphs().map(|graph| &graph.node[0]).collect();
    assert_eq!((branches[0].domain.as_str(), branches[0].attribute[0].f), ("local", Some(0.5)));
    assert_eq!((branches[1].op_type.as_str(), branches[1].input[0].as_str()), ("Neg", "a"));
    assert_eq!(model.functions[0].node[0].attribute[0].ref_attr_name, "slope");
    assert_eq!(model.ir_version, 8);
}

#[test]
fn a_quantised_form_stores_weights_as_integers_and_keeps_inputs_off_the_steps() {
    let text = "op = 'Conv'\n[[case]]\nname = 'x'\nquantize = [-51, 204]\ninputs = [
        { shape = [1, 1, 4], values = [-1, 0.3, 0.7, 1.55] },
        { values = [[[0.63, -0.31]]], form = 'initializer' },
        { values = [0.5], form = 'initializer' }]";
    let built = build(&read(text).unwrap(), "Conv/11/f32/x,qdq=i8");
    let [q, dq] = ["QuantizeLinear", "DequantizeLinear"];
    assert_eq!(ops(&built), [q, dq, dq, dq, "Conv", q, dq]);
    assert_eq!(stored(&built, "W").to_f64s(), [63.0, -31.0]);
    assert_eq!(stored(&built, "B"), Tensor::vector(DType::I32, [5000]));
    assert_eq!(stored(&built, "Y_float_scale"), Tensor::scalar(DType::F32, 1));
    assert_eq!(stored(&built, "Y_float_zero_point"), Tensor::scalar(DType::I8, -77));
    let steps = built.data_sets[0].inputs[0].1.to_f64s().into_iter().map(|x| x * 100.0);
    assert!(steps.zip([-100.0, 30.0, 70.0, 155.0]).all(|(got, level)| (got - level).abs() < 1e-3));
}

#[test]
fn a_variable_may_use_another() {
    let text = "op = 'Sin'\n[[case]]\nname = 'x'\ninputs = [{ shape = '$of' }]
        let.of = [2, '$n+1']\nvary.n = [3, 4]";
    let built = build(&read(text).unwrap(), "Sin/11/f32/x,n=4");
    assert_eq!(built.data_sets[0].inputs[0].1.shape(), [2, 5]);
}

#[test]
fn a_contrib_operator_gets_its_domain_and_its_import() {
    let text = "name = 'G'\n[[case]]\nname = 'x'\ninputs.x = { shape = [3] }
        nodes = ['y = Gelu(com.microsoft.Gelu(QuickGelu(x)))']";
    let model = build(&read(text).unwrap(), "G/20/f32/x").model;
    let nodes: Vec<_> = model.graph.node.iter().map(|n| (&*n.domain, &*n.op_type)).collect();
    assert_eq!(nodes, [("com.microsoft", "QuickGelu"), ("com.microsoft", "Gelu"), ("", "Gelu")]);
    assert_eq!((model.opset(), model.opset_of("com.microsoft")), (Some(20), Some(1)));
}
