//! What careless users really bring. Each gets an error that names the file and the cause, and exit
//! status 2, within a cap on memory and processor time.

use std::fs;
use std::process::Command;

use opgauge_onnx::proto::AttributeValue::Graph;
use opgauge_onnx::proto::{
    GraphProto, Message, ModelProto, NodeProto, StringStringEntryProto, TensorProto, ValueInfoProto,
};
use opgauge_onnx::{DType, Tensor, folder};

use crate::net::Net;
use crate::sandbox::{Sandbox, binary};

impl Sandbox {
    /// Runs with 1 GB of data and 30 s of processor time.
    #[track_caller]
    pub fn run_capped(&self, status: i32, arguments: &str) -> String {
        self.run_within(1 << 20, 30, status, arguments)
    }

    /// Gives what was printed on standard error. Going over a cap ends the process by a signal.
    #[track_caller]
    pub fn run_within(&self, kib: u64, seconds: u64, status: i32, arguments: &str) -> String {
        let capped = format!(r#"ulimit -d {kib}; ulimit -t {seconds}; exec "$0" "$@""#);
        let mut command = Command::new("sh");
        command.args(["-c", &capped]).arg(binary()).args(arguments.split_whitespace());
        command.current_dir(self.path("")).env("RAYON_NUM_THREADS", "2");
        let output = command.output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {printed}");
        assert!(!printed.contains("panicked"), "{arguments}: {printed}");
        printed
    }

    #[track_caller]
    pub fn assert_refused(&self, arguments: &str, words: &[&str]) {
        let printed = self.run_capped(2, arguments);
        assert!(words.iter().all(|word| printed.contains(word)), "{arguments}: {printed}");
    }

    /// Gives `bytes` as a model to every command that takes one.
    #[track_caller]
    fn assert_model_refused(&self, bytes: &[u8], cause: &str) {
        self.write("case/model.onnx", bytes);
        let x = Tensor::vector(DType::F32, [1.0, 2.0]);
        folder::write_tensor(&self.path("case/test_data_set_0/input_0.pb"), "x", &x).unwrap();
        for command in ["model audit", "model layers", "model fix", "shrink", "run -j 1 --cases"] {
            let arguments = format!("{command} case/model.onnx --backend reference");
            self.assert_refused(&arguments, &["model.onnx", cause]);
        }
    }
}

/// x + w, after `change`.
fn sum(change: impl FnOnce(&mut ModelProto)) -> Vec<u8> {
    let mut net = Net::default();
    let (x, w) = (net.input("x", DType::F32, &["2"]), net.weight(&[2], 1.0));
    let y = net.op("Add", &[&x, &w]);
    let mut model = net.finish(&[(&y, DType::F32)], 13);
    change(&mut model);
    model.encode_to_vec()
}

fn with_weights_at(location: &str) -> Vec<u8> {
    sum(|model| {
        let weight = &mut model.graph.initializer[0];
        (weight.raw_data, weight.data_location) = (None, 1);
        let entry = StringStringEntryProto { key: "location".into(), value: location.into() };
        weight.external_data.push(entry);
    })
}

#[test]
fn a_file_that_is_no_whole_model_is_called_what_it_is() {
    let sandbox = Sandbox::new();
    let whole = sum(|_| {});
    let cycle = sum(|model| model.graph.node[0].input[1] = model.graph.node[0].output[0].clone());
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (&whole[..whole.len() / 2], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"PK\x03\x04\0\0\x08\x08archive/data.pkl", "PyTorch"),
        (b"\x1c\0\0\0\0\0\0\0\x14\0\x1c\0", "MNN"),
        (&with_weights_at("absent.bin"), "absent.bin"),
        (&sum(|model| model.graph.initializer[0].dims = vec![3]), "dimensions disagree"),
        (&sum(|model| model.graph.initializer[0].dims = vec![1 << 32]), "dimensions disagree"),
        (&sum(|model| model.graph.initializer[0].dims = vec![1 << 40]), "over the limit"),
        (&cycle, "cycle"),
        (&sum(|model| model.opset_import[0].version = 99), "opset 99"),
    ] {
        sandbox.assert_model_refused(bytes, cause);
    }
    for (name, cause) in [("net.mnn", "an MNN model"), ("net.pt", "PyTorch")] {
        sandbox.write(name, [7; 64]);
        sandbox.assert_refused(&format!("model audit {name}"), &[name, cause]);
    }
}

#[test]
fn weights_come_only_from_the_models_folder_or_the_cache_that_it_links_into() {
    let sandbox = Sandbox::new();
    sandbox.write("private.bin", [0; 8]);
    sandbox.write("case/model.onnx", "");
    std::os::unix::fs::symlink("../private.bin", sandbox.path("case/link.bin")).unwrap();
    for location in ["../private.bin", sandbox.path("private.bin").to_str().unwrap(), "link.bin"] {
        sandbox.assert_model_refused(&with_weights_at(location), "outside the model's folder");
    }

    sandbox.write("hub/blobs/a1", with_weights_at("weights.bin"));
    sandbox.write("hub/blobs/b2", [0; 8]);
    fs::create_dir_all(sandbox.path("hub/snapshots/main")).unwrap();
    for (blob, name) in [("a1", "model.onnx"), ("b2", "weights.bin")] {
        let link = sandbox.path("hub/snapshots/main").join(name);
        std::os::unix::fs::symlink(format!("../../blobs/{blob}"), link).unwrap();
    }
    sandbox.expect(0, "model audit hub/snapshots/main/model.onnx --backend reference");
}

#[test]
fn a_small_model_cannot_ask_for_endless_memory_or_time() {
    let graph = |node: NodeProto, inputs: &[&str]| GraphProto {
        input: inputs.iter().map(|&name| ValueInfoProto::untyped(name)).collect(),
        output: node.output.iter().map(ValueInfoProto::untyped).collect(),
        node: vec![node],
        ..GraphProto::default()
    };
    let nested = |depth| {
        (0..depth).fold(NodeProto::new("Identity", ["x"], ["v0"]), |inner, level| {
            let branch = Graph(graph(inner, &[]).into());
            let plain = Graph(graph(NodeProto::new("Identity", ["x"], ["same"]), &[]).into());
            let node = NodeProto::new("If", ["yes"], [format!("v{}", level + 1)]);
            node.with("then_branch", branch).with("else_branch", plain)
        })
    };
    let mut body = graph(NodeProto::new("Identity", ["v"], ["next"]), &["i", "go", "v"]);
    body.output.insert(0, ValueInfoProto::untyped("go"));
    let forever = NodeProto::new("Loop", ["", "yes", "x"], ["y"]).with("body", Graph(body.into()));
    let sandbox = Sandbox::new();
    for (node, cause) in [
        (NodeProto::new("Expand", ["x", "vast"], ["y"]), "over the limit"),
        (NodeProto::new("Mul", ["column", "row"], ["y"]), "not enough memory"),
        (forever, "loop trips"),
        (nested(40), "nest"),
    ] {
        let mut net = Net(graph(node, &[]));
        net.input("x", DType::F32, &["2"]);
        let ones =
            |shape: [usize; 2]| Tensor::from_values(DType::F32, shape.into(), [1; 10_000]).unwrap();
        for (name, tensor) in [
            ("vast", Tensor::vector(DType::I64, [1 << 20, 1 << 20, 2])),
            ("yes", Tensor::scalar(DType::Bool, true)),
            ("column", ones([10_000, 1])),
            ("row", ones([1, 10_000])),
        ] {
            net.0.initializer.push(TensorProto::new(name, &tensor));
        }
        let inputs = vec![("x".to_owned(), Tensor::vector(DType::F32, [1.0, 2.0]))];
        let set = folder::DataSet { inputs, outputs: Vec::new() };
        folder::write(&sandbox.path("greedy"), &net.finish(&[], 13), &[set]).unwrap();
        let run = "run --cases greedy --backend reference -j 1 --check --out skipped --replace";
        if ["over the limit", "nest"].contains(&cause) {
            // No tensor may be that large, and no file that deep.
            sandbox.assert_refused(run, &["greedy", cause]);
        } else {
            // The model may be valid, so a run skips it, and a gate fails since nothing was judged.
            sandbox.run_capped(1, run);
            let results = std::fs::read_to_string(sandbox.path("skipped/results.json")).unwrap();
            assert!(results.contains("\"skipped\"") && results.contains(cause), "{results}");
        }
        for command in ["model audit", "model layers --as f16", "model fix", "shrink"] {
            sandbox.assert_refused(
                &format!("{command} greedy/model.onnx --backend reference"),
                &["greedy", cause],
            );
        }
    }
}

#[test]
fn text_files_that_are_misspelt_too_new_or_too_large_are_named() {
    let sandbox = Sandbox::new();
    let run = "run Abs/11/f32/ordinary -j 1 --backend reference";
    let case = |body: &str| format!("op = 'Abs'\n[[case]]\nname = 'a'\n{body}");
    let axes: String =
        ('a'..='h').map(|key| format!("vary.{key} = [1, 2, 3, 4, 5, 6]\n")).collect();
    for (command, text, cause) in [
        ("list --cases", case("inptus = []"), "`inputs`"),
        ("list --cases", case("inputs = [{ shape = [99999, 99999] }]"), "limit"),
        (
            "list --cases",
            case(&format!("inputs = [{{ {}shap = [1] }}]", " ".repeat(70_000))),
            "`shap`",
        ),
        ("list --cases", case(&axes), "limit"),
        ("list --cases", format!("format = 2\n{}", case("")), "format 2"),
        ("list --cases", format!("a = {}", "[".repeat(100_000)), ""),
        (&format!("{run} --baseline"), "format = 1\n[[known]]\nstatsu = 'wrong'".into(), "statsu"),
        (&format!("{run} --baseline"), "format = 4".into(), "newer"),
        (&format!("{run} --profile"), "rtoll = 1".into(), "`rtol`"),
        (&format!("{run} --backend"), "[comands]".into(), "comands"),
        (&format!("{run} --backend"), "format = 2".into(), "newer"),
    ] {
        sandbox.write("mine.toml", text);
        sandbox.assert_refused(&format!("{command} mine.toml"), &["mine.toml", cause]);
    }
    fs::File::create(sandbox.path("mine.toml")).unwrap().set_len(1 << 31).unwrap();
    sandbox.assert_refused("list --cases mine.toml", &["mine.toml", "over the limit"]);

    for (text, cause) in
        [(r#"{"format": 2, "results": 7}"#, "newer"), (r#"{"format": 1, "#, "trunc")]
    {
        sandbox.write("run/results.json", text);
        sandbox.assert_refused("diff run run", &["results.json", cause]);
        sandbox.assert_refused("report run --out out", &["results.json", cause]);
    }
}

#[test]
fn nothing_is_written_outside_the_output_folder_or_over_a_users_file() {
    let sandbox = Sandbox::new();
    sandbox.write("up.toml", "op = 'Abs'\n[[case]]\nname = '../../../../../up'");
    sandbox.assert_refused("export --cases up.toml --out deep/out", &["up.toml"]);

    sandbox.write("m.onnx", sum(|_| {}));
    let case = "Abs/11/f32/ordinary";
    for (command, files) in [
        (
            format!("run {case}"),
            &[
                "results.json",
                "report.html",
                "junit.xml",
                "journal.jsonl",
                "support-matrix.md",
                "support-matrix.csv",
            ][..],
        ),
        ("sweep Abs --sample 9".into(), &["sweep.json", "sweep.svg"]),
        ("model audit m.onnx".into(), &["audit.json"]),
        ("model layers m.onnx".into(), &["layers.json", "layers.html"]),
        ("model fix m.onnx".into(), &["fix.json", "model.onnx", "model.onnx.data"]),
        ("shrink m.onnx".into(), &["shrink.json", "model.onnx", "reproduce.py", "bug-report.md"]),
    ] {
        for (index, file) in files.iter().enumerate() {
            let out = format!("{}{index}", command.replace([' ', '/'], ""));
            sandbox.write(&format!("{out}/{file}"), "mine");
            sandbox.assert_refused(&format!("{command} --backend reference --out {out}"), &[file]);
            assert_eq!(sandbox.read(&format!("{out}/{file}")), "mine");
        }
    }
}
