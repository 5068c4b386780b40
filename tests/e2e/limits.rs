//! Each limit in docs/limits.md, from both sides. The figures here are copied from that page.
//!
//! Work at a limit can take gigabytes or minutes. Such work is given too little memory, so that
//! running out of it shows that the limit itself let the work through.

use std::fs::File;

use opgauge_onnx::proto::AttributeValue::{Graph, Int};
use opgauge_onnx::proto::{
    AttributeValue, FunctionProto, GraphProto, Message, ModelProto, NodeProto, ValueInfoProto,
};
use opgauge_onnx::{DType, Tensor, element_count, model, npy};
use opgauge_reference::{ErrorModel, evaluate};

use crate::net::Net;
use crate::sandbox::Sandbox;

const NO_MEMORY: &str = "not enough memory";
const RUN: &str = "run Abs/11/f32/ordinary --backend reference -j 1 --replace";
const AS_F16: &str = "model layers model.onnx --as f16";

/// `attempt` works at `limit`, and one past it gives an error that has the limit's figure.
#[track_caller]
fn assert_edge<T, E: ToString>(limit: usize, attempt: impl Fn(usize) -> Result<T, E>) {
    attempt(limit).map_err(|error| error.to_string()).unwrap();
    let refusal = attempt(limit + 1).err().expect("it is past the limit").to_string();
    assert!(refusal.contains(&limit.to_string()), "{refusal}");
}

/// A model of one node, whose operands are all stored.
fn lone(op: &str, operands: Vec<Tensor>, attributes: &[(&str, AttributeValue)]) -> ModelProto {
    let mut net = Net::default();
    let names: Vec<_> = operands.into_iter().map(|tensor| net.constant(tensor)).collect();
    let y = net.op_with(op, &names.iter().map(String::as_str).collect::<Vec<_>>(), attributes);
    net.0.output.push(ValueInfoProto::untyped(y));
    net.finish(&[], 20)
}

fn ones(shape: &[usize]) -> Tensor {
    Tensor::from_values(DType::F32, shape.to_vec(), vec![1.0; shape.iter().product()]).unwrap()
}

fn evaluated(model: &ModelProto) -> Result<(), opgauge_reference::Error> {
    evaluate(model, &[], &ErrorModel::default()).map(drop)
}

/// A model that calls F0, where each function calls the next `width` times. The last is `leaves` Negs.
fn calling(functions: usize, width: usize, leaves: usize) -> ModelProto {
    let chain = |op: &str, domain: &str, length: usize| -> Vec<_> {
        let node = |at| NodeProto::new(op, [format!("v{at}")], [format!("v{}", at + 1)]);
        (0..length).map(|at| NodeProto { domain: domain.into(), ..node(at) }).collect()
    };
    let mut model = lone("F0", vec![ones(&[1])], &[]);
    model.graph.node[0].domain = "local".into();
    model.functions.extend((0..functions).map(|level| {
        let node = match level + 1 < functions {
            true => chain(&format!("F{}", level + 1), "local", width),
            false => chain("Neg", "", leaves),
        };
        let (name, input) = (format!("F{level}"), vec!["v0".into()]);
        let output = vec![format!("v{}", node.len())];
        FunctionProto { name, domain: "local".into(), input, output, node, ..Default::default() }
    }));
    model
}

fn decoded(model: &ModelProto) -> Result<ModelProto, opgauge_onnx::Error> {
    model::decode(model.encode_to_vec().into())
}

impl Sandbox {
    /// The first of the cases in a file with this text, or why there are none.
    fn listed(&self, text: &str) -> Result<(), String> {
        self.write("mine.toml", text);
        let output = self.command("list --cases mine.toml --tier smoke").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(matches!(output.status.code(), Some(0 | 2)), "{printed}");
        if output.status.success() { Ok(()) } else { Err(printed) }
    }

    #[track_caller]
    fn assert_model_edge(&self, at_limit: &ModelProto, past: &ModelProto, limit: usize) {
        self.save("model.onnx", at_limit);
        self.assert_refused(AS_F16, &[NO_MEMORY]);
        self.save("model.onnx", past);
        self.assert_refused(AS_F16, &["limit", &limit.to_string()]);
    }
}

#[test]
fn the_size_of_a_binary_file() {
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &crate::net::transformer(1.0, 1.0));
    let with_inputs = "model check model.onnx --backend reference --inputs";
    for (file, limit, command) in [
        ("big.onnx", (1 << 31) - 1, "model check big.onnx"),
        ("big.pb", (1 << 31) - 1, &format!("{with_inputs} big.pb")),
        ("big.npy", 4 << 30, &format!("{with_inputs} big.npy")),
        ("big.npz", 4 << 30, &format!("{with_inputs} big.npz")),
        ("a/results.json", 4 << 30, "diff a a"),
        ("b/journal.jsonl", 4 << 30, "diff b b"),
    ] {
        sandbox.write(file, "");
        let sparse = File::create(sandbox.path(file)).unwrap();
        sparse.set_len(limit).unwrap();
        sandbox.assert_refused(command, &[file, NO_MEMORY]);
        sparse.set_len(limit + 1).unwrap();
        sandbox.assert_refused(command, &[file, &format!("over the limit of {limit}")]);
    }
}

#[test]
fn the_size_of_an_array_in_an_archive() {
    let refusal = |length: u64| {
        let header = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({length},)}}\n");
        let file = [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat();
        npy::decode(&file[..]).unwrap_err().to_string()
    };
    assert!(!refusal(4 << 30).contains("limit"));
    assert!(refusal((4 << 30) + 1).contains("over the limit"));
}

#[test]
fn the_size_of_a_text_file() {
    let sandbox = Sandbox::new();
    for (limit, text, command) in [
        (16 << 20, "op = 'Abs'\n[[case]]\nname = 'a'\ninputs = [{ shape = [1] }]", "list --cases"),
        (64 << 20, "format = 2", &format!("{RUN} --baseline")),
        (64 << 20, "extends = 'standard'", &format!("{RUN} --profile")),
    ] {
        let padded = |size: usize| format!("{text}\n#{}", " ".repeat(size - text.len() - 2));
        sandbox.write("mine.toml", padded(limit));
        sandbox.run_capped(0, &format!("{command} mine.toml"));
        sandbox.write("mine.toml", padded(limit + 1));
        let words = ["mine.toml", &format!("over the limit of {limit}")];
        sandbox.assert_refused(&format!("{command} mine.toml"), &words);
    }
    assert_edge(64 << 20, |size| {
        let text = "[commands]\nrun = ['true']\n#";
        sandbox.write("mine.toml", format!("{text}{}", " ".repeat(size - text.len())));
        opgauge_runners::Backend::resolve(sandbox.path("mine.toml").to_str().unwrap())
    });
}

#[test]
fn the_rank_and_elements_of_a_stored_tensor() {
    assert_edge(32, |rank| element_count(&vec![1; rank]));
    assert_edge(1 << 33, |length| element_count(&[length]));
}

#[test]
fn the_opset() {
    assert_edge(29, |opset| {
        let mut model = lone("Neg", vec![ones(&[1])], &[]);
        model.opset_import[0].version = opset as i64;
        decoded(&model)
    });
}

#[test]
fn calls_of_functions() {
    assert_edge(32, |depth| evaluated(&calling(depth, 1, 1)));
    // One call in the graph, and its function's nodes.
    assert_edge(1 << 18, |nodes| opgauge_onnx::calls::check(&calling(1, 0, nodes - 1)));

    let sandbox = Sandbox::new();
    let mut circular = calling(3, 2, 1);
    circular.functions[2].node = circular.functions[0].node.clone();
    for (model, cause) in [(calling(9, 20, 1), "limit of 262144 nodes"), (circular, "calls itself")]
    {
        assert!(evaluated(&model).unwrap_err().to_string().contains(cause));
        sandbox.write("model.onnx", model.encode_to_vec());
        for command in ["model check", "model audit", "model layers", "model fix", "shrink"] {
            sandbox.assert_refused(&format!("{command} model.onnx"), &["model.onnx", cause]);
        }
    }
}

#[test]
fn the_trips_of_a_loop() {
    let body = GraphProto {
        input: ["i", "go", "v"].map(ValueInfoProto::untyped).into(),
        output: ["go", "v"].map(ValueInfoProto::untyped).into(),
        ..GraphProto::default()
    };
    assert_edge(32_768, |trips| {
        let operands = vec![
            Tensor::scalar(DType::I64, trips as i64),
            Tensor::scalar(DType::Bool, true),
            ones(&[1]),
        ];
        evaluated(&lone("Loop", operands, &[("body", Graph(body.clone().into()))]))
    });
}

#[test]
fn the_elements_and_products_that_the_reference_computes() {
    let sandbox = Sandbox::new();
    let outer = |columns| lone("Mul", vec![ones(&[1 << 14, 1]), ones(&[1, columns])], &[]);
    sandbox.assert_model_edge(&outer(1 << 13), &outer((1 << 13) + 1), 1 << 27);

    let einsum = |depth| {
        let equation = AttributeValue::String("ij,jk->ik".into());
        lone(
            "Einsum",
            vec![ones(&[1 << 13, depth]), ones(&[depth, 1 << 13])],
            &[("equation", equation)],
        )
    };
    sandbox.assert_model_edge(&einsum(64), &einsum(65), 1 << 32);

    // A prime length has no fast transform: each of the 2 × 127 results of a row takes 127 products.
    let dft = |rows| lone("DFT", vec![ones(&[rows, 1, 1]), Tensor::scalar(DType::I64, 127)], &[]);
    let rows = (1 << 33) / (2 * 127 * 127);
    sandbox.save("model.onnx", &dft(rows));
    sandbox.assert_refused(AS_F16, &[NO_MEMORY]);
    assert!(evaluated(&dft(rows + 1)).unwrap_err().to_string().contains("limit of 8589934592"));
}

#[test]
fn the_length_of_a_sequence_and_of_a_string() {
    assert_edge(1 << 20, |length| {
        let mut model = lone("SplitToSequence", vec![ones(&[length])], &[("axis", Int(0))]);
        let sequence = &model.graph.node[0].output[0];
        model.graph.node.push(NodeProto::new("SequenceLength", [sequence], ["length"]));
        model.graph.output = vec![ValueInfoProto::untyped("length")];
        evaluated(&model)
    });
    assert_edge(1 << 20, |length| {
        let text = |length| Tensor::from_strings(vec![], ["a".repeat(length)]).unwrap();
        evaluated(&lone("StringConcat", vec![text(length - 1), text(1)], &[]))
    });
}

#[test]
fn the_sizes_in_a_case_file() {
    let sandbox = Sandbox::new();
    let case = |name: usize, body: &str| {
        format!("[[case]]\nname = 'c{name}'\nopsets = 13\ninputs.x.shape = [1]\n{body}\n")
    };
    let listed = |cases: &str| sandbox.listed(&format!("name = 'Mine'\n{cases}"));
    let one = |body: &str| listed(&case(0, &format!("dtypes = 'f32'\n{body}")));
    let numbers = |count: usize| format!("{:?}", (1..=count).collect::<Vec<_>>());

    assert_edge(20_000_000, |count| {
        one(&format!("inputs.y.shape = [{}]\nnodes = ['z = Add(x, y)']", count - 1))
    });
    assert_edge(16, |count| {
        let body = "inputs.y.shape = ['$n']\nnodes = ['z = Add(x, y)']";
        one(&format!("{body}\ndata_sets.n = {}", numbers(count)))
    });
    assert_edge(10_000, |count| {
        let lines: Vec<_> = (0..count).map(|at| format!("y{at} = Neg(x)")).collect();
        one(&format!("nodes = {lines:?}"))
    });
    assert_edge(8, |depth| {
        let function = |level| {
            let op = if level < depth { format!("F{}", level + 1) } else { "Neg".to_owned() };
            format!(
                "functions.F{level} = {{ inputs = ['a'], nodes = ['b = {op}(a)'], outputs = ['b'] }}\n"
            )
        };
        one(&format!("nodes = ['y = F1(x)']\n{}", (1..=depth).map(function).collect::<String>()))
    });

    let varied = |name, count, dtypes: &str| {
        let body =
            format!("dtypes = {dtypes}\nnodes = ['y = Add(x, $n)']\nvary.n = {}", numbers(count));
        case(name, &body)
    };
    assert_edge(2_000, |count| listed(&varied(0, count, "'f32'")));
    assert_edge(20_000, |count| {
        let part = |name| varied(name, (count - 2_000 * name).min(2_000), "'f32'");
        listed(&(0..count.div_ceil(2_000)).map(part).collect::<String>())
    });
}

#[test]
#[ignore = "slow: .ci/nightly limits"]
fn the_cases_of_one_file() {
    let sandbox = Sandbox::new();
    let case = |name: usize, count: usize, more: &str| {
        let values: Vec<_> = (0..count).collect();
        format!(
            "[[case]]\nname = 'c{name}'\nopsets = 13\ninputs = [{{ shape = ['$n'] }}]\n\
             dtypes = ['int', 'f32', 'f64'{more}]\nvary.n = {values:?}\n"
        )
    };
    assert_edge(200_000, |count| {
        let tens: String = (0..10).map(|name| case(name, 2_000 - name / 9, "")).collect();
        let last = case(10, 1, if count > 200_000 { ", 'f16'" } else { "" });
        sandbox.listed(&format!("op = 'Abs'\n{tens}{last}"))
    });
}

fn tiles(repeats: &[usize]) -> String {
    format!(
        "op = 'Tile'\n[[case]]\nname = 'a'\ndtypes = 'f32'\nopsets = 13\n\
         inputs = [{{ shape = [1] }}]\nattrs.repeats = ['$n']\nvary.n = {repeats:?}"
    )
}

#[test]
fn a_case_that_needs_too_much_memory_is_skipped_before_it_takes_any() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", tiles(&[7, 120_000_000]));
    sandbox.run_capped(0, "run --cases mine.toml --backend reference -j 2 --out out");
    assert_eq!(
        sandbox.statuses("out"),
        ["Tile/13/f32/a,n=120000000 skipped", "Tile/13/f32/a,n=7 pass"]
    );
    assert!(sandbox.read("out/results.json").contains("limit of 2.5 GiB"));
}

/// The case's tensors are small beside what the reference would need to work them out.
#[track_caller]
fn assert_skipped_for_memory(input: &str, node: &str) {
    let sandbox = Sandbox::new();
    let case = format!("name = 'a'\ndtypes = 'f32'\nopsets = 18\ninputs.x = {{ {input} }}");
    sandbox.write("Mine.toml", format!("[[case]]\n{case}\nnodes = [\"{node}\"]"));
    sandbox.run_within(1 << 20, 120, 0, "run --cases Mine.toml --backend reference --out out");
    assert!(sandbox.read("out/results.json").contains("limit of 2.5 GiB"));
}

#[test]
fn the_tables_of_a_kernel_count_as_memory() {
    assert_skipped_for_memory("shape = [1, 2, 1]", "y = DFT(x, dft_length=16777216)");
    assert_skipped_for_memory("shape = [2]", "y = Resize(x, sizes=[30000000], mode='cubic')");
}

#[test]
#[ignore = "slow: .ci/nightly limits"]
fn the_alternatives_of_elements_count_as_memory() {
    // Any of the 256 pixels of a window may give the index.
    let node = "y, i = MaxPool(x, kernel_shape=[16, 16])";
    assert_skipped_for_memory("shape = [1, 128, 48, 48], constant = 1", node);
}

#[test]
fn alternatives_that_fit_are_all_kept_however_many_they_are() {
    // Relu of NaN is NaN or 0. The first stretch of the tensor has few of those, and the rest many.
    let is_nan = |at: usize| at >= 10_000 || at.is_multiple_of(1_000);
    let values = (0..100_000).map(|at| if is_nan(at) { f64::NAN } else { 1.0 });
    let model =
        lone("Relu", vec![Tensor::from_values(DType::F32, vec![100_000], values).unwrap()], &[]);
    let outputs = evaluate(&model, &[], &ErrorModel::default()).unwrap();
    let offsets = outputs[0].alternatives.iter().map(|(offset, _)| *offset);
    assert!(offsets.eq((0..100_000).filter(|&at| is_nan(at))));
}

#[test]
#[ignore = "slow: .ci/nightly limits"]
fn the_largest_cases_run_under_4_gib_however_many_jobs_there_are() {
    let sandbox = Sandbox::new();
    let largest = |op: &str| {
        format!(
            "[[case]]\nname = '{op}'\ndtypes = 'f32'\nopsets = 13\ninputs.x.shape = [20000000]\nnodes = ['y = {op}(x)']\n"
        )
    };
    sandbox.write("cases/Largest.toml", ["Relu", "Sin", "Softmax"].map(largest).concat());
    sandbox.write("cases/Tile.toml", tiles(&[33_000_000, 34_000_000]));
    let run = "run --cases cases --backend reference -j 16 --out out";
    sandbox.run_within(4 << 20, 600, 0, run);
    let statuses = sandbox.statuses("out");
    let skipped: Vec<_> = statuses.iter().filter(|line| line.ends_with("skipped")).collect();
    assert_eq!(
        (statuses.len(), skipped),
        (5, vec![&"Tile/13/f32/a,n=34000000 skipped".to_owned()])
    );
}

#[test]
fn a_git_lfs_pointer_is_named_whatever_file_it_stands_for() {
    let sandbox = Sandbox::new();
    // The weights are shorter than the pointer, so that its text could be read in their place.
    let mut model = lone("Neg", vec![ones(&[2])], &[]);
    let weights = &mut model.graph.initializer[0];
    (weights.raw_data, weights.data_location) = (None, 1);
    weights.external_data = vec![Default::default()];
    (weights.external_data[0].key, weights.external_data[0].value) =
        ("location".into(), "w.bin".into());
    sandbox.write("case/model.onnx", model.encode_to_vec());
    sandbox.save("model.onnx", &crate::net::transformer(1.0, 1.0));
    for (file, command) in [
        ("case/w.bin", "model audit case/model.onnx"),
        ("case/w.bin", "run --backend reference --cases case"),
        ("inputs.npz", "model check model.onnx --inputs inputs.npz"),
        ("known.toml", &format!("{RUN} --baseline known.toml")),
        ("old/results.json", "diff old old"),
    ] {
        let oid = "a".repeat(64);
        sandbox.write(
            file,
            format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 8\n"),
        );
        sandbox.assert_refused(command, &[file.trim_start_matches("case/"), "Git LFS pointer"]);
    }
}
