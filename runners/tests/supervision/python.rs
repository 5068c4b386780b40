//! The shared Python adapter. These run if `OPGAUGE_TEST_PYTHON` names a Python that has `onnx`
//! and `onnxruntime`.

use opgauge_onnx::proto::{AttributeValue, NodeProto, TensorProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_runners::FailureKind::{Crash, Error, Skipped, Unsupported};
use opgauge_runners::{Backend, Job, Placement, Runner, Stage};

use crate::fixtures::*;

pub fn interpreter() -> Option<String> {
    std::env::var("OPGAUGE_TEST_PYTHON").ok()
}

fn with_python(spec: &str) -> Runner {
    start(&format!("{spec}={}", interpreter().unwrap()))
}

crate::trials![
    a_misbehaving_module_costs_one_case_each_time,
    a_module_that_cannot_be_imported_is_unavailable,
    every_type_crosses_a_users_module_intact,
    onnx_runtime_takes_and_gives_narrow_types,
    onnx_runtime_loads_a_large_model_by_path,
    journey_6_trusts_the_simulator_over_the_compilers_table,
    converter_lite_finds_the_output_among_the_kernels_or_says_that_it_cannot,
    converter_lite_tells_refusals_errors_and_caught_signals_apart,
];

fn a_misbehaving_module_costs_one_case_each_time() {
    let mut runner = with_python("python:module=misbehaving_module,exe");
    assert_eq!(run(&mut runner, "print").log, "from C");
    assert_fails(&run(&mut runner, "refuse"), Unsupported, Stage::Load, "no such operator");
    assert_fails(&run(&mut runner, "fail"), Error, Stage::Run, "ValueError: bad shape");
    assert_eq!(output(&run(&mut runner, "fork")), &input());
    assert_eq!(run(&mut runner, "Identity").unconfirmed, None);
    let crashed = run(&mut runner, "orphan");
    assert_fails(&crashed, Crash, Stage::Run, "SIGSEGV");
    assert_gone(&announced(&crashed.log));
    assert_still_serves(&mut runner);
}

fn a_module_that_cannot_be_imported_is_unavailable() {
    let spec = format!("python:module=absent_module,exe={}", interpreter().unwrap());
    let message = Backend::resolve(&spec).unwrap().start().unwrap_err().message;
    assert!(message.contains("No module named 'absent_module'"), "{message}");
}

fn every_type_crosses_a_users_module_intact() {
    let mut runner = with_python("python:module=misbehaving_module,exe");
    for &dtype in DType::ALL {
        for shape in [vec![], vec![0, 2], vec![3]] {
            let count = shape.iter().product();
            let tensor =
                Tensor::from_values(dtype, shape, [-1.0, 1.0, 0.0].into_iter().take(count));
            let tensor = tensor.unwrap();
            assert_eq!(output(&run_on(&mut runner, "Identity", &tensor, AMPLE)), &tensor);
        }
    }
}

fn onnx_runtime_takes_and_gives_narrow_types() {
    let mut runner = with_python("ort:exe");
    let wide = Tensor::vector(DType::F32, [-2.0, 1.0, 0.0, 7.0, -8.0]);
    for dtype in [DType::BF16, DType::F8E4M3FN, DType::I4] {
        let narrow = wide.convert(dtype);
        for (from, to) in [(&wide, &narrow), (&narrow, &wide)] {
            let mut cast = model("Cast", from);
            let code = AttributeValue::Int(to.dtype().code().into());
            cast.graph.node[0] = cast.graph.node[0].clone().with("to", code);
            cast.graph.output = model("Cast", to).graph.output;
            let cast = opgauge_onnx::proto::ModelProto::new(cast.graph, 21);
            assert_eq!(output(&runner.run(&Job::new("cast", &cast, &[feed(from)], AMPLE))), to);
        }
    }
}

fn onnx_runtime_loads_a_large_model_by_path() {
    let x = Tensor::vector(DType::I64, [0, 1 << 28]);
    let mut table = vec![0; (1 << 28) + 1];
    table[1 << 28] = 7;
    let table = Tensor::from_bytes(DType::U8, vec![table.len()], table.into()).unwrap();
    let mut model = model("Gather", &x);
    model.graph.node = vec![NodeProto::new("Gather", ["table", "x"], ["out/y"])];
    model.graph.initializer = vec![TensorProto::new("table", &table)];
    model.graph.output = vec![ValueInfoProto::new("out/y", DType::U8, &[2])];
    let outcome = with_python("ort:exe").run(&Job::new("large", &model, &[feed(&x)], AMPLE));
    assert_eq!(output(&outcome).to_f64s(), [0.0, 7.0]);
}

fn journey_6_trusts_the_simulator_over_the_compilers_table() {
    let mut runner = with_python("horizon-j6:python");
    let outcome = run(&mut runner, "Identity");
    assert_eq!((output(&outcome), outcome.placement), (&input(), Placement::Device));
    assert_eq!(run(&mut runner, "Trilu").placement, Placement::Mixed);
}

fn converter_lite_finds_the_output_among_the_kernels_or_says_that_it_cannot() {
    let mut runner = with_python("converter-lite:python");
    for op in ["Identity", "Conv", "Relu", "Resize"] {
        assert_eq!(output(&run(&mut runner, op)), &input(), "{op}");
    }
    let wide = input().convert(DType::I64);
    assert_eq!(output(&run_on(&mut runner, "Abs", &wide, AMPLE)), &wide);
    assert_fails(&run(&mut runner, "Gelu"), Skipped, Stage::Run, "no kernel is named after");
    let mut in_f16 = with_python("converter-lite:fp16=true,python");
    assert_eq!(output(&run(&mut in_f16, "Conv")), &input());
}

fn converter_lite_tells_refusals_errors_and_caught_signals_apart() {
    let mut runner = with_python("converter-lite:python");
    assert_fails(&run(&mut runner, "IsNaN"), Unsupported, Stage::Convert, "onnx data type IsNaN");
    assert_fails(&run(&mut runner, "Shape"), Error, Stage::Convert, "infer shape failed");
    assert_fails(&run(&mut runner, "Det"), Crash, Stage::Convert, "an unknown error");
}
