//! Gives random operators one set of draws, on the reference and on a backend alike.

use std::f64::consts::TAU;

use opgauge_onnx::proto::{ModelProto, NodeProto};
use opgauge_onnx::{DType, Tensor, element_count};
use opgauge_runners::Inputs;
use pxfm::{f_cos, f_log};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use crate::Step;
use crate::edit::{feed_instead, prune};

/// A stream of numbers that depends only on its name and its seed.
pub(crate) struct Prng(SplitMix64);

impl Prng {
    pub fn new(name: &str, seed: u64) -> Self {
        Self(SplitMix64::seed_from_u64(xxh3_64(name.as_bytes()) ^ seed.rotate_right(8)))
    }

    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// From −1 to 1.
    pub fn signed(&mut self) -> f64 {
        self.bits() as i64 as f64 / i64::MAX as f64
    }

    /// Above 0, and up to 1.
    fn fraction(&mut self) -> f64 {
        ((self.bits() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * f_log(self.fraction())).sqrt() * f_cos(TAU * self.fraction())
    }
}

pub(crate) fn is_random(node: &NodeProto) -> bool {
    let op = node.op_type.as_str();
    node.in_default_domain()
        && (op.starts_with("Random") || matches!(op, "Bernoulli" | "Multinomial"))
}

/// What a random node gives. It depends on the name of the node's output, and on its operand.
pub(crate) fn draw(step: &Step) -> Option<Tensor> {
    let node = Some(step.node).filter(|node| is_random(node))?;
    let (like, op) = (step.input(0).map(|it| &it.tensor), node.op_type.as_str());
    let real = |name, usual: f64| node.find_attribute(name).map_or(usual, |it| it.f().into());
    let mut prng = Prng::new(node.output.first()?, 0);
    let dtype = match node.find_attribute("dtype") {
        Some(given) => DType::from_code(given.i()).ok()?,
        None if op == "Multinomial" => DType::I32,
        None => like.map_or(DType::F32, Tensor::dtype),
    };
    let shape: Vec<_> = match (op, like.map(Tensor::shape)) {
        ("Multinomial", Some(&[batch, _])) => {
            vec![batch, node.find_attribute("sample_size").map_or(1, |it| it.i() as usize)]
        }
        ("Multinomial", _) => return None,
        (_, Some(shape)) => shape.to_vec(),
        (_, None) => node.find_attribute("shape")?.ints.iter().map(|&n| n as usize).collect(),
    };
    let operand = |at: usize| like.map_or(0.0, |like| like.get(at).to_f64());
    let values = (0..element_count(&shape).ok()?).map(|at| match op {
        "Bernoulli" => f64::from(prng.fraction() <= operand(at)),
        // The class whose log-probability is greatest once Gumbel noise is added.
        "Multinomial" => {
            let classes = like.map_or(0, |like| like.shape()[1]);
            let first = at / shape[1] * classes;
            let noisy =
                (0..classes).map(|k| (operand(first + k) - f_log(-f_log(prng.fraction())), k));
            noisy.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |best| best.1 as f64)
        }
        _ if op.contains("Normal") => real("mean", 0.0) + real("scale", 1.0) * prng.normal(),
        _ => real("low", 0.0) + (real("high", 1.0) - real("low", 0.0)) * (1.0 - prng.fraction()),
    });
    Tensor::from_values(dtype, shape.clone(), values).ok()
}

/// The model with inputs in the place of its random nodes, and the samples with their `draws`.
pub(crate) fn fed(
    model: &ModelProto,
    samples: &[Inputs],
    draws: &[&Inputs],
) -> (ModelProto, Vec<Inputs>) {
    let (mut model, mut samples) = (model.clone(), samples.to_vec());
    for (name, some) in draws.iter().copied().flatten() {
        // A sample that takes another branch has no draw of its own there.
        let own = |draws: &&Inputs| {
            draws.iter().find(|it| it.0 == *name).map_or(some, |it| &it.1).clone()
        };
        let values: Vec<_> = draws.iter().map(own).collect();
        if let Some(input) = feed_instead(&mut model.graph, name, &values) {
            samples.iter_mut().zip(values).for_each(|(it, value)| it.push((input.clone(), value)));
        }
    }
    prune(&mut model.graph);
    (model, samples)
}
