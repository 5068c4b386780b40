//! What has been tried on a backend, and what it has refused or got wrong.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use foldhash::HashMap;
use opgauge_model::Dependence;
use opgauge_model::constraints::Use;
use opgauge_model::shrink::Sample;
use opgauge_onnx::Tensor;
use opgauge_onnx::proto::GraphProto;

/// Whatever has failed is still tried now and then, in case it was blamed for a neighbour's fault.
const LEAST_CHANCE: f64 = 0.01;
const FILTER_BITS: u64 = 1 << 21;
/// Past this time for a small model, most of it goes on work that is the same for any model.
const SLOW: Duration = Duration::from_millis(10);

pub(crate) fn digest(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// The things about a graph that a backend may stumble on, and the combinations that it tries.
#[derive(Clone, Default)]
pub(crate) struct Traits {
    suspects: Vec<u64>,
    combinations: Vec<u64>,
    /// Graphs that share it are the same to an optimiser.
    outline: u64,
}

impl Traits {
    pub fn of(sample: &Sample) -> Self {
        Self::surveyed(sample, |look| {
            sample.survey(|it, origins| {
                let vary = origins.iter().map(|origin| *origin == Some(Dependence::Data));
                look(it, &vary.collect::<Vec<_>>());
            });
        })
    }

    /// `survey` shows each node, and which of its operands depend on what is fed.
    pub fn surveyed(sample: &Sample, survey: impl FnOnce(&mut dyn FnMut(&Use, &[bool]))) -> Self {
        let ops: Vec<_> = sample.nodes().iter().map(|node| digest(node.operator())).collect();
        let (mut suspects, mut combinations) = (ops.clone(), ops);
        suspects.push(digest(("form", sample.sets.len(), sample.is_symbolic())));
        suspects.push(digest(("opset", sample.model.opset())));
        suspects.push(digest(("functions", sample.model.functions.len())));
        let (graph, is_symbolic) = (&sample.model.graph, sample.is_symbolic());
        let is_output = |name: &str| graph.output.iter().any(|output| output.name == name);
        for node in &graph.node {
            let exposes = |body: &GraphProto| body.captures().into_iter().any(is_output);
            suspects.extend(node.subgraphs().map(|it| digest((&node.op_type, exposes(it)))));
            let spelling = node.attribute.first().filter(|_| node.op_type == "Constant");
            suspects.extend(spelling.map(|given| digest(("Constant", &given.name))));
        }
        let mut producers = BTreeMap::new();
        survey(&mut |it, vary| {
            let op = &*it.node.operator();
            let tensors = || it.inputs.iter().take(1).chain(it.outputs).flatten();
            let types = |all: &[Option<&Tensor>]| -> Vec<_> {
                all.iter().take(3).map(|tensor| tensor.map(Tensor::dtype)).collect()
            };
            let version = opgauge_onnx::signature::in_force(op, it.opset).map(|it| it.since);
            let (dtype, rank) = tensors().map(|it| (it.dtype(), it.shape().len())).next().unzip();
            suspects.extend([
                digest(("type", dtype)),
                digest((op, "type", dtype)),
                digest((op, "version", version)),
                digest((op, "types", version, types(it.inputs), types(it.outputs))),
                digest((op, "rank", rank)),
                digest((op, "symbolic", is_symbolic)),
            ]);
            let is_empty = tensors().any(|tensor| tensor.is_empty());
            if is_empty {
                suspects.extend([digest("empty"), digest((op, "empty"))]);
            }
            // A fault of two nodes says little of the same two with other attributes.
            let options = it.node.attribute.iter().map(|given| digest(&given.name));
            let options = options.fold(0, u64::wrapping_add);
            for given in &it.node.attribute {
                let is_negative = given.i.iter().chain(&given.ints).any(|&n| n < 0);
                let choice = (given.i.map(|n| n.clamp(-1, 24)), &given.s, is_negative);
                suspects.push(digest((op, &given.name, choice)));
            }
            for (slot, (name, varies)) in it.node.input.iter().zip(vary).enumerate().take(8) {
                let rank = it.inputs[slot].map(|tensor| tensor.shape().len());
                suspects.push(digest((op, slot, varies, rank)));
                if let Some(&producer) = producers.get(name) {
                    suspects.push(digest((producer, op, options, slot, dtype)));
                    suspects.push(digest((
                        producer,
                        op,
                        options,
                        is_output(name),
                        is_empty,
                        is_symbolic,
                    )));
                    combinations.push(digest((producer, op)));
                }
            }
            producers.extend(it.node.output.iter().map(|name| (name.clone(), digest(op))));
        });
        for list in [&mut suspects, &mut combinations] {
            list.sort_unstable();
            list.dedup();
        }
        Self { suspects, combinations, outline: 0 }
    }

    /// Whether it has all the operators of `part`, joined alike, and an empty tensor if that has one.
    pub fn holds(&self, part: &Self) -> bool {
        let is_empty = |traits: &Self| traits.suspects.contains(&digest("empty"));
        part.combinations.iter().all(|it| self.combinations.contains(it))
            && (is_empty(self) || !is_empty(part))
    }

    /// Adds the seed that the graph started from, and that seed with each step taken from it.
    pub fn made(mut self, seed: &str, steps: &[&str], outline: u64) -> Self {
        self.outline = outline;
        self.combinations.extend([""].iter().chain(steps).map(|step| digest((seed, step))));
        self
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    /// Graphs that had the trait and did not fail.
    passed: u32,
    /// Failures that still had it when all the nodes that could go had gone.
    blamed: u32,
}

/// It has one entry for each trait, so it grows with the operators and not with the graphs.
#[derive(Clone, Default)]
pub struct Experience {
    suspects: HashMap<u64, Tally>,
    tried: HashMap<u64, u32>,
    /// The outlines of the graphs so far, in a Bloom filter that is emptied before it fills.
    met: Vec<u64>,
    graphs: u64,
    /// The further models that shrinking has cost.
    attempts: u64,
    /// The graphs that the backend ran one by one, and the time that it took for them.
    timed: (u32, Duration),
}

/// What a graph promises.
pub(crate) struct Prospect {
    /// How often such a graph is worth running, given how often one of its traits has failed.
    pub chance: f64,
    /// From 0, if all its combinations have been tried many times, to 1.
    pub novelty: f64,
}

impl Experience {
    pub(crate) fn prospect(&self, traits: &Traits) -> Prospect {
        let tallies = traits.suspects.iter().filter_map(|suspect| self.suspects.get(suspect));
        let risk = |it: &Tally| f64::from(it.blamed) / (f64::from(it.blamed + it.passed) + 1.0);
        let safety = 1.0 - tallies.map(risk).fold(0.0, f64::max);
        let tries = traits.combinations.iter().map(|it| self.tried.get(it).copied().unwrap_or(0));
        let mut tries: Vec<_> = tries.collect();
        // Sorted, so that the sum does not depend on the digests.
        tries.sort_unstable();
        let freshness = tries.iter().map(|&count| 1.0 / (1.0 + f64::from(count)).sqrt());
        Prospect {
            chance: (safety * safety * safety * safety).max(LEAST_CHANCE),
            novelty: freshness.sum::<f64>() / tries.len().max(1) as f64,
        }
    }

    pub(crate) fn has_met(&self, outline: u64) -> bool {
        let bit = outline % FILTER_BITS;
        self.met.get(bit as usize / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    /// How often this step has been taken from this seed. No step stands for the seed itself.
    pub(crate) fn tries(&self, seed: &str, step: &str) -> u32 {
        self.tried.get(&digest((seed, &step))).copied().unwrap_or(0)
    }

    /// Whether the backend fails so often that shrinking crowds out the search.
    pub(crate) fn is_swamped(&self) -> bool {
        // A slow backend gets its graphs several at once, but each attempt alone.
        self.attempts > 100 + self.graphs / if self.is_slow() { 8 } else { 2 }
    }

    /// Whether the backend takes long over a model. Its first few are allowed for warming up.
    pub(crate) fn is_slow(&self) -> bool {
        self.timed.1 > SLOW * self.timed.0.saturating_add(40)
    }

    pub(crate) fn took(&mut self, time: Duration) {
        self.timed = (self.timed.0.saturating_add(1), self.timed.1.saturating_add(time));
    }

    pub(crate) fn tried(&mut self, traits: &Traits, attempts: u64) {
        if self.graphs.is_multiple_of(FILTER_BITS / 8) {
            self.met = vec![0; FILTER_BITS as usize / 64];
        }
        let bit = traits.outline % FILTER_BITS;
        self.met[bit as usize / 64] |= 1 << (bit % 64);
        (self.graphs, self.attempts) = (self.graphs + 1, self.attempts + attempts);
        traits.combinations.iter().for_each(|&it| *self.tried.entry(it).or_default() += 1);
    }

    pub(crate) fn passed(&mut self, traits: &Traits) {
        traits.suspects.iter().for_each(|&it| self.suspects.entry(it).or_default().passed += 1);
    }

    pub(crate) fn blame(&mut self, traits: &Traits) {
        traits.suspects.iter().for_each(|&it| self.suspects.entry(it).or_default().blamed += 1);
    }
}
