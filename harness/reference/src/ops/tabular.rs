//! Features, labels and decision trees, from ONNX's domain for classical machine learning.

use std::cmp::Ordering;

use opgauge_onnx::{DType, Tensor};

use super::softmax::softmax;
use super::{Operator, op, unary};
use crate::arithmetic::Num;
use crate::call::Call;
use crate::error::{Result, covers, invalid, require};
use crate::value::Value;
use crate::{Error, shape};

pub(super) const OPERATORS: &[Operator] = &[
    op("ArrayFeatureExtractor", extract),
    op("Binarizer", binarize),
    op("LabelEncoder", encode),
    op("TreeEnsemble", trees),
];

fn extract(call: &Call) -> Result<Value> {
    let (x, given) = (call.input(0)?, shape::sizes(&call.input(1)?.integers(), "indices")?);
    let last = shape::axis(-1, x.rank())?;
    require!(given.iter().all(|&i| i < x.shape()[last]), "an index is outside {:?}", x.shape());
    let taken = x.take(last, given.len(), |i| given[i])?;
    match x.rank() == 1 && !call.reads("a vector stays one") {
        true => taken.reshape(&[1, given.len()]),
        false => Ok(taken),
    }
}

fn binarize(call: &Call) -> Result<Value> {
    let threshold = call.number(DType::F32, call.attribute::<f64>("threshold")?);
    unary(call, |x| x.compare(threshold, Ordering::is_gt).select(x.constant(1), x.constant(0)))
}

/// The attribute `ROLE_tensor`, or else whichever of the role's lists or single values is given.
fn labels(call: &Call, role: &str) -> Result<Option<Tensor>> {
    for kind in ["tensor", "int64s", "floats", "strings", "int64", "float", "string"] {
        let Some(given) = call.raw_attribute(&format!("{role}_{kind}")) else { continue };
        let floats = given.floats.iter().chain(&given.f).map(|&x| f64::from(x));
        let texts: Vec<_> = given.strings.iter().chain(&given.s).collect();
        return Ok(Some(match kind {
            "tensor" => call.attribute(&given.name)?,
            "int64s" | "int64" => {
                Tensor::vector(DType::I64, given.ints.iter().chain(&given.i).copied())
            }
            "floats" | "float" => Tensor::vector(DType::F32, floats),
            _ => Tensor::from_strings(vec![texts.len()], texts)?,
        }));
    }
    Ok(None)
}

fn encode(call: &Call) -> Result<Value> {
    covers!(call.version() > 1, "its first version is not covered");
    let required = |role| labels(call, role)?.ok_or_else(|| invalid!("it has no {role}"));
    let (x, keys, values) = (call.input(0)?, required("keys")?, required("values")?);
    require!(keys.dtype() == x.dtype(), "its keys must be {}, as its input is", x.dtype());
    require!(keys.len() == values.len(), "it must have a value for each key");
    let dtype = values.dtype();
    let default = match labels(call, "default")?.filter(|given| given.dtype() == dtype) {
        Some(given) => given,
        None if dtype == DType::String => Tensor::from_strings(Vec::new(), ["_Unused"])?,
        None => Tensor::scalar(dtype, if dtype.is_float() { -0.0 } else { -1.0 }),
    };
    let (keys, values, default) =
        (call.stored(keys), call.stored(values), call.stored(default).single()?);
    call.input_drawn_to(&keys.iter().collect::<Vec<_>>())?.map(dtype, |x| {
        let is_same = |key: Num| key.scalar() == x.scalar() || (key.is_nan() && x.is_nan());
        let found = (0..keys.len()).rfind(|&at| is_same(keys.get(at)));
        found.map_or(default, |at| values.get(at)).open_if(x.bound() > 0.0)
    })
}

/// A node of a tree that tests one feature.
struct Fork {
    feature: usize,
    test: Test,
    missing_is_true: bool,
    /// For false and for true: whether it leads to a leaf, and the number of that leaf or fork.
    next: [(bool, usize); 2],
}

enum Test {
    Against(Num, fn(Ordering) -> bool),
    Among(Vec<Num>),
}

impl Test {
    /// The numbers that it tells from those on both sides of them.
    fn points(&self) -> &[Num] {
        match self {
            Self::Against(split, test) if test(Ordering::Less) == test(Ordering::Greater) => {
                std::slice::from_ref(split)
            }
            Self::Against(..) => &[],
            Self::Among(set) => set,
        }
    }
}

fn forks(call: &Call) -> Result<Vec<Fork>> {
    use Ordering as O;
    let list = |name: &str| call.attribute::<Vec<usize>>(&format!("nodes_{name}"));
    let (features, modes) = (list("featureids")?, call.stored(call.attribute("nodes_modes")?));
    let sides =
        [[list("falseleafs")?, list("falsenodeids")?], [list("trueleafs")?, list("truenodeids")?]];
    let (splits, count) = (call.stored(call.attribute("nodes_splits")?), features.len());
    let missing =
        call.optional_attribute("nodes_missing_value_tracks_true")?.unwrap_or(vec![0usize; count]);
    let mut lengths =
        sides.iter().flatten().map(Vec::len).chain([modes.len(), splits.len(), missing.len()]);
    require!(lengths.all(|length| length == count), "its nodes_* attributes must have one length");
    let members = call.optional_attribute("membership_values")?.map(|tensor| call.stored(tensor));
    let members: Vec<_> = members.iter().flat_map(Value::iter).collect();
    let mut sets = members.split(|member| member.is_nan());
    let tests: [fn(O) -> bool; 6] = [O::is_le, O::is_lt, O::is_ge, O::is_gt, O::is_eq, O::is_ne];
    let fork = |at: usize| {
        let test = match modes.get(at).integer() {
            mode @ 0..6 => Test::Against(splits.get(at), tests[mode as usize]),
            6 => Test::Among(sets.next().unwrap_or_default().to_vec()),
            other => return Err(invalid!("a node's mode cannot be {other}")),
        };
        let next = sides.each_ref().map(|[leaves, ids]| (leaves[at] != 0, ids[at]));
        Ok(Fork { feature: features[at], test, missing_is_true: missing[at] != 0, next })
    };
    (0..count).map(fork).collect()
}

/// The leaf that a row reaches, and whether a rounding could send it to another.
fn descend(forks: &[Fork], root: usize, row: &[Num]) -> Result<(usize, bool)> {
    let (mut at, mut in_doubt) = (root, false);
    for _ in 0..forks.len() {
        let fork = forks.get(at).ok_or_else(|| invalid!("it has no node {at}"))?;
        let x =
            *row.get(fork.feature).ok_or_else(|| invalid!("it has no feature {}", fork.feature))?;
        let truths = match &fork.test {
            _ if x.is_nan() => vec![Num::bool(fork.missing_is_true)],
            Test::Against(split, test) => vec![x.compare(*split, *test)],
            Test::Among(set) => set.iter().map(|&it| x.compare(it, Ordering::is_eq)).collect(),
        };
        in_doubt |= truths.iter().any(|truth| truth.bound() > 0.0);
        match fork.next[usize::from(truths.iter().any(|truth| truth.is_true()))] {
            (true, leaf) => return Ok((leaf, in_doubt)),
            (false, next) => at = next,
        }
    }
    Err(invalid!("a tree has a cycle"))
}

fn trees(call: &Call) -> Result<Value> {
    let (math, forks) = (call.math, forks(call)?);
    let points: Vec<_> = forks.iter().flat_map(|fork| fork.test.points()).copied().collect();
    let x = call.input_drawn_to(&points)?;
    let ([rows, features], width) = (x.dims()?, call.attribute::<usize>("n_targets")?);
    let roots: Vec<usize> = call.attribute("tree_roots")?;
    let targets: Vec<usize> = call.attribute("leaf_targetids")?;
    let weights = call.stored(call.attribute("leaf_weights")?);
    require!(weights.len() == targets.len(), "it must have a weight for each leaf");
    let (aggregate, transform): (i64, i64) =
        (call.attribute("aggregate_function")?, call.attribute("post_transform")?);
    require!((0..4).contains(&aggregate), "aggregate_function cannot be {aggregate}");
    let (zero, working) = (call.number(x.dtype(), 0), call.working(x.dtype()));
    let mut elements = Vec::with_capacity(shape::checked_count(&[rows, width])?);
    for row in 0..rows {
        let row: Vec<_> = (0..features).map(|feature| x.get(row * features + feature)).collect();
        let (mut votes, mut in_doubt) = (vec![Vec::new(); width], false);
        for &root in &roots {
            let (leaf, is_near) = descend(&forks, root, &row)?;
            let target = targets.get(leaf).and_then(|&target| votes.get_mut(target));
            target.ok_or_else(|| invalid!("leaf {leaf} has no target"))?.push(weights.get(leaf));
            in_doubt |= is_near;
        }
        let score = |votes: Vec<Num>| match aggregate {
            _ if votes.is_empty() => zero,
            0 => math.sum(votes).to(working) / roots.len() as f64,
            1 => math.sum(votes).to(working),
            2 => votes.into_iter().reduce(Num::min).unwrap_or(zero),
            _ => votes.into_iter().reduce(Num::max).unwrap_or(zero),
        };
        let scores: Vec<_> = votes.into_iter().map(score).collect();
        let scores = match transform {
            0 => scores,
            1 => softmax(math, &scores),
            2 => scores.into_iter().map(|score| 1.0 / (1.0 + math.exp(-score))).collect(),
            other => {
                return Err(Error::Unsupported(format!("post_transform {other} is not covered")));
            }
        };
        elements.extend(scores.into_iter().map(|score| score.open_if(in_doubt)));
    }
    Value::new(x.dtype(), &[rows, width], elements)
}
