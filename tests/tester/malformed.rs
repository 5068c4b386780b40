//! Spoils a case's shapes, indices and attributes one at a time. A kernel must answer or refuse.

use opgauge_cases::Case;
use opgauge_onnx::proto::{AttributeValue, ValueInfoProto};
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::{Error, ErrorModel, evaluate};

const INTEGERS: [i64; 5] = [0, -1, 77, i64::MAX, i64::MIN];

/// Describes each change to `case` that makes a kernel panic.
pub fn breakages(case: &Case) -> Vec<String> {
    let mut built = case.build().unwrap();
    let (mut model, mut inputs) = (built.model, built.data_sets.remove(0).inputs);
    inputs.extend(
        model
            .graph
            .initializer
            .drain(..)
            .map(|proto| (proto.name.clone(), proto.to_tensor().unwrap())),
    );
    model.graph.input = inputs.iter().map(|(name, _)| ValueInfoProto::untyped(name)).collect();

    let mut trials = Vec::new();
    for (position, (name, tensor)) in inputs.iter().enumerate() {
        for spoiled in spoiled_tensors(tensor) {
            let (change, mut inputs) = (format!("{name} = {spoiled:?}"), inputs.clone());
            inputs[position].1 = spoiled;
            trials.push((change, model.clone(), inputs));
        }
    }
    let node = &model.graph.node[0];
    for attribute in &node.attribute {
        for spoiled in spoiled_attributes(attribute.value().unwrap()) {
            let (change, mut model) = (format!("{} = {spoiled:?}", attribute.name), model.clone());
            model.graph.node[0] = node.clone().with(&attribute.name, spoiled);
            trials.push((change, model, inputs.clone()));
        }
    }
    trials.retain(|(_, model, inputs)| {
        let outcome = evaluate(model, inputs, &ErrorModel::default());
        matches!(outcome, Err(Error::Panicked(_)))
    });
    trials.into_iter().map(|(change, ..)| format!("{} with {change}", case.id())).collect()
}

fn spoiled_tensors(tensor: &Tensor) -> Vec<Tensor> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    let mut shapes =
        vec![Vec::new(), [shape, &[2]].concat(), shape.iter().copied().skip(1).collect()];
    for axis in 0..shape.len() {
        shapes.extend(
            [0, shape[axis] + 1].map(|size| [&shape[..axis], &[size], &shape[axis + 1..]].concat()),
        );
    }
    let reshaped = |shape: Vec<usize>| {
        let bits = (0..shape.iter().product())
            .map(|at| if tensor.is_empty() { 0 } else { tensor.bits(at % tensor.len()) });
        Tensor::from_bits(dtype, shape, bits).unwrap()
    };
    let mut spoiled: Vec<_> = shapes.into_iter().map(reshaped).collect();
    let filled =
        |value: f64| Tensor::from_values(dtype, shape.to_vec(), vec![value; tensor.len()]).unwrap();
    match dtype {
        DType::I64 => spoiled.extend([0.0, -1.0, 9e18, -9e18].map(filled)),
        DType::I32 => spoiled.extend([0.0, -1.0, 2e9].map(filled)),
        _ => spoiled.extend([0.0, -1e30, 1e30, f64::NAN].map(filled)),
    }
    spoiled
}

fn spoiled_attributes(value: AttributeValue) -> Vec<AttributeValue> {
    use AttributeValue::{Float, Floats, Int, Ints, String, Strings};
    match value {
        Int(_) => INTEGERS.map(Int).into(),
        Float(_) => [0.0, -1e30, f32::NAN].map(Float).into(),
        Ints(ns) => {
            let lengths = [Vec::new(), [&ns[..], &[1]].concat()];
            [0, -1, i64::MAX, i64::MIN]
                .map(|n| vec![n; ns.len()])
                .into_iter()
                .chain(lengths)
                .map(Ints)
                .collect()
        }
        Floats(xs) => vec![Floats(Vec::new()), Floats(vec![f32::NAN; xs.len()])],
        String(_) => vec![String("".into()), String("é->".into())],
        Strings(_) => vec![Strings(Vec::new())],
        _ => vec![Int(0)],
    }
}
