//! Builds the models that the tests of `model` and `shrink` examine.

use opgauge_onnx::proto::AttributeValue::{self, Float, Int, Ints};
use opgauge_onnx::proto::{
    Dimension, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto,
};
use opgauge_onnx::{DType, Tensor, model};
use serde_json::Value;

use crate::sandbox::Sandbox;

/// Nodes are named `secret/OP_INDEX`, so that a test can look for names that leak.
#[derive(Default)]
pub struct Net(pub GraphProto);

impl Net {
    /// A dimension that is no number is symbolic.
    pub fn input(&mut self, name: &str, dtype: DType, dims: &[&str]) -> String {
        let mut input = ValueInfoProto::new(name, dtype, &[]);
        let tensor = input.r#type.as_mut().unwrap().tensor_type.as_mut().unwrap();
        tensor.shape.as_mut().unwrap().dim.extend(dims.iter().map(|dim| match dim.parse() {
            Ok(size) => Dimension { dim_value: Some(size), ..Dimension::default() },
            Err(_) => Dimension { dim_param: Some((*dim).into()), ..Dimension::default() },
        }));
        self.0.input.push(input);
        name.to_owned()
    }

    pub fn constant(&mut self, tensor: Tensor) -> String {
        let name = format!("secret.weight{}", self.0.initializer.len());
        self.0.initializer.push(TensorProto::new(&name, &tensor));
        name
    }

    pub fn scalar(&mut self, value: f64) -> String {
        self.constant(Tensor::scalar(DType::F32, value))
    }

    /// Values between ±`scale`, others for each weight.
    pub fn weight(&mut self, shape: &[usize], scale: f64) -> String {
        let salt = self.0.initializer.len();
        let value =
            |at: usize| (((at + salt) * (at + 3) * 7919 % 1009) as f64 / 504.5 - 1.0) * scale;
        let values = (0..shape.iter().product()).map(value);
        self.constant(Tensor::from_values(DType::F32, shape.to_vec(), values).unwrap())
    }

    pub fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.op_with(op, inputs, &[])
    }

    pub fn op_with(
        &mut self,
        op: &str,
        inputs: &[&str],
        attributes: &[(&str, AttributeValue)],
    ) -> String {
        let name = format!("secret/{op}_{}", self.0.node.len());
        let output = format!("{name}_out");
        let node = NodeProto { name, ..NodeProto::new(op, inputs.iter().copied(), [&output]) };
        self.0.node.push(attributes.iter().fold(node, |node, it| node.with(it.0, it.1.clone())));
        output
    }

    pub fn conv(&mut self, x: &str, from: usize, to: usize) -> String {
        let weights = self.weight(&[to, from, 1, 1], 0.5);
        self.op_with("Conv", &[x, &weights], &[("kernel_shape", Ints(vec![1, 1]))])
    }

    pub fn finish(mut self, outputs: &[(&str, DType)], opset: i64) -> ModelProto {
        for &(name, dtype) in outputs {
            let mut output = ValueInfoProto::new(name, dtype, &[]);
            output.r#type.as_mut().unwrap().tensor_type.as_mut().unwrap().shape = None;
            self.0.output.push(output);
        }
        ModelProto::new(GraphProto { name: "secret".into(), ..self.0 }, opset)
    }
}

/// Two layers as exporters write them, with a mask and attention's guard against NaN. The second
/// has Celu with `alpha`, and the first adds `gain` times its result to the stream.
pub fn transformer(alpha: f32, gain: f64) -> ModelProto {
    const WIDTH: usize = 16;
    let mut net = Net::default();
    let ids = net.input("input_ids", DType::I64, &["batch", "sequence"]);
    let mask = net.input("attention_mask", DType::F32, &["batch", "1", "sequence"]);
    let [zero, one, two, epsilon, lowest] = [0.0, 1.0, 2.0, 1e-5, -3.4e38].map(|it| net.scalar(it));
    let table = net.weight(&[50, WIDTH], 1.0);
    let mut x = net.op("Gather", &[&table, &ids]);
    let hidden = net.op("Sub", &[&one, &mask]);
    let bias = net.op("Mul", &[&hidden, &lowest]);
    for (alpha, gain) in [(1.0, gain), (alpha, 1.0)] {
        let squares = net.op("Pow", &[&x, &two]);
        let mean = net.op_with("ReduceMean", &[&squares], &[("axes", Ints(vec![-1]))]);
        let padded = net.op("Add", &[&mean, &epsilon]);
        let root = net.op("Sqrt", &[&padded]);
        let normed = net.op("Div", &[&x, &root]);
        let [q, k, v] = [0.3, 0.3, 0.5].map(|scale| {
            let weights = net.weight(&[WIDTH, WIDTH], scale);
            net.op("MatMul", &[&normed, &weights])
        });
        let keys = net.op_with("Transpose", &[&k], &[("perm", Ints(vec![0, 2, 1]))]);
        let scores = net.op("MatMul", &[&q, &keys]);
        let masked = net.op("Add", &[&scores, &bias]);
        let weights = net.op_with("Softmax", &[&masked], &[("axis", Int(-1))]);
        let lost = net.op("IsNaN", &[&weights]);
        let guarded = net.op("Where", &[&lost, &zero, &weights]);
        let attended = net.op("MatMul", &[&guarded, &v]);
        let active = net.op_with("Celu", &[&attended], &[("alpha", Float(alpha))]);
        let gain = net.scalar(gain);
        let scaled = net.op("Mul", &[&active, &gain]);
        x = net.op("Add", &[&x, &scaled]);
    }
    net.finish(&[(&x, DType::F32)], 14)
}

/// Trilu, with this `k` if any, between two convolutions.
pub fn trilu_between_convs(k: Option<i64>) -> ModelProto {
    let mut net = Net::default();
    let x = net.input("x", DType::F32, &["1", "3", "4", "4"]);
    let (x, k) = (net.conv(&x, 3, 8), k.map(|k| net.constant(Tensor::scalar(DType::I64, k))));
    let x = net.op("Trilu", &[x.as_str()].into_iter().chain(k.as_deref()).collect::<Vec<_>>());
    let y = net.conv(&x, 8, 3);
    net.finish(&[(&y, DType::F32)], 14)
}

/// About 200 harmless nodes on an image of 4 channels, with those of `middle` among them.
pub fn haystack(middle: impl FnOnce(&mut Net, &str) -> String) -> ModelProto {
    let mut net = Net::default();
    let hay = |net: &mut Net, x: String| {
        (0..33).fold(x, |x, _| {
            let [shift, scale] = [net.weight(&[4, 1, 1], 0.01), net.scalar(1.01)];
            let moved = net.op("Add", &[&x, &shift]);
            let turned = net.op_with("Transpose", &[&moved], &[("perm", Ints(vec![0, 1, 3, 2]))]);
            net.op("Mul", &[&turned, &scale])
        })
    };
    let x = net.input("secret_image", DType::F32, &["1", "4", "6", "6"]);
    let x = hay(&mut net, x);
    let x = middle(&mut net, &x);
    let y = hay(&mut net, x);
    net.finish(&[(&y, DType::F32)], 13)
}

impl Sandbox {
    pub fn save(&self, relative: &str, model: &ModelProto) {
        model::write(&self.path(relative), model).unwrap();
    }

    pub fn model(&self, relative: &str) -> ModelProto {
        model::read(&self.path(relative)).unwrap()
    }
}

/// `NAME STATUS` for each of a record's nodes that does not pass.
pub fn deviations(nodes: &Value) -> Vec<String> {
    let nodes = nodes.as_array().unwrap().iter().filter(|node| node["status"] != "pass");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    nodes.map(|node| format!("{} {}", text(&node["name"]), text(&node["status"]))).collect()
}

/// `y[x > 0] = f(x[x > 0])`, as PyTorch exports it.
pub fn masked_assignment(f: impl FnOnce(&mut Net, &str) -> String) -> ModelProto {
    let mut net = Net::default();
    let (x, zero) = (net.input("x", DType::F32, &["2", "8"]), net.scalar(0.0));
    let mask = net.op("Greater", &[&x, &zero]);
    let found = net.op("NonZero", &[&mask]);
    let rows = net.op("Transpose", &[&found]);
    let selected = net.op("GatherND", &[&x, &rows]);
    let new = f(&mut net, &selected);
    let y = net.op("ScatterND", &[&x, &rows, &new]);
    net.finish(&[(&y, DType::F32)], 13)
}
