//! The cases that graphs start from: patterns of several nodes, and each operator's own cases.

use std::collections::{BTreeMap, BTreeSet};

use opgauge_cases::Case;
use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{DType, Tensor, signature};

use super::data::{self, MOST_ELEMENTS};
use super::prng::Prng;
use super::sketch::{Sketch, Source};

/// Cases that differ only in their opset, type or variant.
type Family = Vec<Case>;

#[derive(Default)]
pub(super) struct Seeds {
    /// A pattern weighs more the more variants it has, and the less likely chance is to build it.
    patterns: Vec<(usize, Family)>,
    operators: BTreeMap<String, Vec<Family>>,
    /// Each operator, by the number of patterns that hold it: those are what optimisers look for.
    popular: Vec<(usize, String)>,
}

impl Seeds {
    /// The `patterns` are in the very forms that optimisers match, so they get twice the weight.
    pub fn new(cases: Vec<Case>, patterns: Vec<Case>) -> Self {
        let exact: BTreeSet<_> = patterns.iter().map(|case| parts(case).0.to_owned()).collect();
        let cases = cases.into_iter().chain(patterns);
        let mut families = BTreeMap::<_, Family>::new();
        for case in cases.filter(|case| case.elements() <= 2 * MOST_ELEMENTS) {
            let (file, label) = parts(&case);
            let name = label.split(',').next().unwrap_or_default();
            families.entry((file.to_owned(), name.to_owned())).or_default().push(case);
        }
        let (mut seeds, mut popular) = (Self::default(), BTreeMap::<String, usize>::new());
        for ((file, _), family) in families {
            let ops: BTreeSet<_> = family.iter().flat_map(Case::ops).cloned().collect();
            if !signature::history(&file).is_empty() && ops.contains(&file) {
                seeds.operators.entry(file).or_default().push(family);
                continue;
            }
            ops.into_iter().for_each(|op| *popular.entry(op).or_default() += 1);
            let variants: BTreeSet<_> = family.iter().map(|case| parts(case).1).collect();
            let length = family.iter().map(|case| case.ops().len()).sum::<usize>() / family.len();
            let weight = (4 * variants.len()).isqrt() * length.clamp(3, 5);
            seeds.patterns.push((weight << usize::from(exact.contains(&file)), family));
        }
        // Quantisers come in pairs, from a step of their own.
        let weight = |op: &String| match popular.get(op) {
            Some(count) if !op.ends_with("uantizeLinear") => 1 + (16 * count).isqrt() + count / 3,
            _ => 1,
        };
        seeds.popular = seeds.operators.keys().map(|op| (weight(op), op.clone())).collect();
        seeds
    }

    pub fn pattern(&self, prng: &mut Prng, dtype: DType) -> Option<&Case> {
        if self.patterns.is_empty() {
            return self.any_operator(prng, dtype);
        }
        let family = prng.weighted(&self.patterns);
        member(prng, family, dtype)
    }

    /// A case of an operator, with each operator as likely as any other.
    pub fn any_operator(&self, prng: &mut Prng, dtype: DType) -> Option<&Case> {
        match self.operators.keys().nth(prng.below(self.operators.len())) {
            Some(op) => self.of_operator(prng, op, dtype),
            None if self.patterns.is_empty() => None,
            None => self.pattern(prng, dtype),
        }
    }

    pub fn popular_operator(&self, prng: &mut Prng) -> Option<&str> {
        (!self.popular.is_empty()).then(|| prng.weighted(&self.popular).as_str())
    }

    /// One of an operator's own cases, without the quantised forms where there are others.
    pub fn of_operator(&self, prng: &mut Prng, op: &str, dtype: DType) -> Option<&Case> {
        let families = self.operators.get(op)?;
        let mut draw = || {
            let family = &families[prng.below(families.len())];
            member(prng, family, dtype)
        };
        draw().filter(|case| case.ops().len() == 1).or_else(draw)
    }
}

/// The first and the last part of a generated case's id.
pub(super) fn parts(case: &Case) -> (&str, &str) {
    let id = case.id();
    match id.split_once('/').zip(id.splitn(4, '/').nth(3)) {
        Some(((file, _), label)) => (file, label),
        None => (id, ""),
    }
}

/// One of the type asked for if there is one, or else of f32 if there is one.
fn member<'a>(prng: &mut Prng, family: &'a Family, dtype: DType) -> Option<&'a Case> {
    let mut of = |dtype| prng.pick(family.iter().filter(|case| case.dtype() == Some(dtype)));
    of(dtype).or_else(|| of(DType::F32)).or_else(|| prng.pick(family))
}

/// A case as a sketch that is yet to be settled, with its own names and tame data.
pub(super) fn sketch(case: &Case, prng: &mut Prng) -> Option<Sketch> {
    let built = case.build().ok().filter(|built| built.model.functions.is_empty())?;
    let (mut sketch, mut graph) = (Sketch::new(built.model.opset()?), built.model.graph);
    let mut names = BTreeMap::new();
    let mut rename =
        |name: &String| names.entry(name.clone()).or_insert_with(|| sketch.name()).clone();
    graph.rename_values(&mut rename);
    for stored in &graph.initializer {
        sketch.set(&stored.name, stored.to_tensor().ok()?, Source::Stored);
    }
    for (name, tensor) in built.data_sets.into_iter().next()?.inputs {
        sketch.set(names.get(&name)?, tensor, Source::Fed);
    }
    let read: BTreeSet<_> = graph.node.iter().flat_map(NodeProto::reads).collect();
    let outputs = graph.output.iter().map(|output| output.name.clone());
    sketch.exposed = outputs.filter(|name| read.contains(name.as_str())).collect();
    graph.node.into_iter().for_each(|node| sketch.insert(sketch.len(), node));
    for name in sketch.data_leaves() {
        let value = sketch.value(&name)?;
        let old = &value.tensor;
        let new = match is_tame(old, value.source) {
            false => data::plain(prng, old.dtype(), old.shape()),
            true if old.dtype().is_float() && old.len() > 4 => data::like(prng, old, old.shape()),
            true => continue,
        };
        sketch.replace(&name, new?);
    }
    Some(sketch)
}

/// The cases aim at NaN, overflow and underflow one operator at a time. In a graph, such values
/// would only spread. A stored mask may hold any large value.
fn is_tame(tensor: &Tensor, source: Source) -> bool {
    let limit = if source == Source::Stored && tensor.dtype().is_float() {
        f64::INFINITY
    } else {
        data::limit(tensor.dtype())
    };
    let sizes = || tensor.values().map(|x| x.to_f64().abs());
    sizes().all(|size| size <= limit)
        && (tensor.len() <= 1 || sizes().all(|size| size == 0.0) || sizes().any(|size| size > 1e-4))
}
