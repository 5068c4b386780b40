//! Test folders of Round, and a stand-in backend that echoes its input. It is right on whole numbers.

use opgauge_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use opgauge_onnx::{DType, Tensor, folder};
use serde_json::Value;

use crate::sandbox::Sandbox;

const DESCRIPTION: &str = r#"
[commands]
run = ["sh", "{here}/echo.sh", "{here}", "{case}", "{dir}"]
[inputs]
format = "raw"
path = "x.raw"
[outputs]
format = "raw"
path = "y.raw"
[patterns]
unsupported = ["no such layer"]
unavailable = ["device is gone"]
[report]
placement = ['^(?<node>\w+) (?<op>\w+) on (?<target>\w+)$']
on_device = ["NPU"]
"#;

impl Sandbox {
    /// Writes `echo.toml`. `first` is shell that runs before each case, whose id is in `$id`.
    pub fn echo_backend(&self, first: &str) {
        self.write("echo.toml", DESCRIPTION);
        let script = format!(
            "cd \"$1\"; id=$2; [ $id = probe ] || echo $id >> calls\n{first}\ncp \"$3/x.raw\" \"$3/y.raw\"\n"
        );
        self.write("echo.sh", script);
    }

    /// The ids of the cases that the echo backend has been given, since this was last called.
    pub fn echo_calls(&self) -> Vec<String> {
        let all = self.read("calls");
        let calls = all.lines().filter(|id| !id.ends_with("~experiment")).map(Into::into).collect();
        self.write("calls", "");
        calls
    }

    /// Writes `cases/ID`: one node of `op` on the input `x`, with `y` as its stored output.
    pub fn test_folder(&self, id: &str, op: &str, x: f64, y: f64) {
        let mut node = NodeProto::new(op, ["x"], ["y"]);
        node.name = "node".to_owned();
        let graph = GraphProto {
            name: "test".to_owned(),
            node: vec![node],
            input: vec![ValueInfoProto::new("x", DType::F32, &[2])],
            output: vec![ValueInfoProto::new("y", DType::F32, &[2])],
            ..GraphProto::default()
        };
        let named =
            |name: &str, value| vec![(name.to_owned(), Tensor::vector(DType::F32, [1.0, value]))];
        let set = folder::DataSet { inputs: named("x", x), outputs: named("y", y) };
        folder::write(&self.path("cases").join(id), &ModelProto::new(graph, 11), &[set]).unwrap();
    }

    /// Each result's case and status, from `DIR/results.json`.
    pub fn statuses(&self, dir: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let line =
            |result: &Value| format!("{} {}", text(&result["case"]), text(&result["status"]));
        self.results(dir).iter().map(line).collect()
    }

    /// The results in `DIR/results.json`, without their timings.
    pub fn results(&self, dir: &str) -> Vec<Value> {
        let mut results =
            self.json(&format!("{dir}/results.json"))["results"].as_array().unwrap().clone();
        for result in &mut results {
            result.as_object_mut().unwrap().remove("timings");
        }
        results
    }
}
