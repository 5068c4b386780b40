//! Makes the graph that has a given number: a seed, a few steps away from it, and a way to write it.

mod data;
mod dice;
mod finish;
mod graft;
mod mutations;
mod operands;
mod quantize;
mod seeds;
mod settings;
mod site;
mod sketch;

use std::collections::BTreeMap;

use opgauge_cases::{Case, Opsets, Selection, select};
use opgauge_model::shrink::Sample;
use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{DType, signature};

use crate::experience::{Experience, Traits};
use dice::Dice;
pub(crate) use finish::GRAPH_NAME;
use mutations::{MUTATIONS, Mutation};
use seeds::Seeds;
use sketch::{Sketch, Source};

/// Past this many drafts, the least risky one so far is kept.
const MOST_DRAFTS: usize = 12;
/// Past this many seeds that lead to nothing, the selection is taken to hold no graph.
const MOST_STARTS: usize = 400;

/// The opsets that exporters write, by how often to use them.
const OPSETS: &[(usize, i64)] = &[
    (1, 7),
    (1, 9),
    (1, 10),
    (4, 11),
    (2, 12),
    (6, 13),
    (5, 14),
    (2, 15),
    (2, 16),
    (6, 17),
    (6, 18),
    (3, 19),
    (3, 20),
    (6, 21),
    (2, 22),
    (2, 23),
    (1, 24),
];

#[derive(Clone, Copy, PartialEq)]
enum Recipe {
    /// One pattern, a few steps away from what an optimiser expects.
    Pattern,
    /// One pattern after another.
    Spliced,
    /// One operator's case, with a neighbour or two.
    Operator,
    /// A few operators that move axes, on a shape that mostly has a unit axis.
    Layout,
    /// Popular operators at random.
    Grown { least: i64, most: i64 },
}

const RECIPES: &[(usize, Recipe)] = &[
    (55, Recipe::Pattern),
    (16, Recipe::Layout),
    (4, Recipe::Spliced),
    (16, Recipe::Operator),
    (8, Recipe::Grown { least: 2, most: 4 }),
    (1, Recipe::Grown { least: 6, most: 20 }),
];

/// A valid model with its data.
pub struct Graph {
    pub sample: Sample,
    pub(crate) traits: Traits,
}

impl Graph {
    pub fn case(&self, id: &str) -> Case {
        Case::new(id, self.sample.model.clone(), self.sample.sets.clone())
    }
}

pub struct Generator {
    seed: u64,
    selection: Selection,
    /// What is added to a graph comes from all the built-in cases.
    all: Seeds,
    /// What a graph starts from, if the selection narrows that.
    selected: Option<Seeds>,
}

impl Generator {
    /// Each graph holds one of the selection's operators, and has one of its types and opsets. Its
    /// paths, if it has any, are the cases to start from.
    pub fn new(selection: &Selection, seed: u64) -> Result<Self, opgauge_cases::Error> {
        let Selection { ops, dtypes, opsets, paths, .. } = selection;
        let is_narrowed = !(ops.is_empty() && dtypes.is_empty() && paths.is_empty())
            || *opsets != Opsets::Default;
        let mut selection = selection.clone();
        let selected = is_narrowed.then(|| seeds_of(&selection)).transpose()?;
        let proper = |op: &String| signature::resolve(op).map_or(op.clone(), str::to_owned);
        selection.ops = ops.iter().map(proper).collect();
        Ok(Self { seed, selection, all: seeds_of(&Selection::default())?, selected })
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The graph with this number. `None` if the selection seems to hold none.
    pub fn graph(&self, number: u64, experience: &Experience) -> Option<Graph> {
        let dice = &mut Dice::new(self.seed, number);
        let recipe = match *dice.weighted(RECIPES) {
            Recipe::Grown { .. } | Recipe::Layout if self.selected.is_some() => Recipe::Operator,
            // What one operator gets wrong by itself, the built-in cases show too.
            Recipe::Operator if experience.is_swamped() && self.selected.is_none() => {
                dice.of([Recipe::Operator, Recipe::Layout])
            }
            recipe => recipe,
        };
        // Graphs that have no seed to tell them apart by compete with their pairs of operators.
        let rivals = if matches!(recipe, Recipe::Grown { .. }) { 2 } else { 1 };
        let (mut best, mut safe) = (None::<(f64, Graph)>, 0);
        let drafts = (0..MOST_STARTS).filter_map(|start| {
            let recipe = if start < MOST_STARTS / 2 { recipe } else { *dice.weighted(RECIPES) };
            Some((self.draft(dice, recipe, experience)?, dice.fraction()))
        });
        for (graph, luck) in drafts.take(MOST_DRAFTS) {
            let prospect = experience.prospect(&graph.traits);
            let is_safe = luck < prospect.chance;
            let score = if is_safe { 1.0 + prospect.novelty } else { prospect.chance };
            best = best.filter(|best| best.0 >= score).or(Some((score, graph)));
            safe += usize::from(is_safe);
            if safe == rivals {
                break;
            }
        }
        best.map(|(_, graph)| graph)
    }

    fn draft(&self, dice: &mut Dice, recipe: Recipe, experience: &Experience) -> Option<Graph> {
        let (mut sketch, origin) = self.start(dice, recipe, experience)?;
        let is_weighted = sketch.nodes().any(|node| quantize::WEIGHTED.contains(&&*node.op_type));
        let mut step = |dice: &mut Dice, mutation: Mutation| {
            let mut changed = sketch.clone();
            mutation(&mut changed, dice, &self.all).and_then(|()| changed.settle(dice))?;
            sketch = changed;
            Some(())
        };
        let mut times = |dice: &mut Dice, count: i64, mutation: Mutation| {
            let steps = (0..4 * count).filter_map(|_| step(dice, mutation));
            steps.take(count as usize).count()
        };
        let (added, changes) = match recipe {
            Recipe::Pattern => (0, dice.of([1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4])),
            Recipe::Layout => (dice.of([1, 1, 2, 3]), dice.of([0, 0, 0, 1])),
            Recipe::Spliced => (0, dice.of([0, 1, 2])),
            Recipe::Operator => (dice.of([0, 0, 1, 1, 2]), dice.of([1, 1, 2, 3])),
            Recipe::Grown { least, most } => (dice.between(least, most), dice.of([0, 0, 1, 2])),
        };
        times(
            dice,
            added,
            if recipe == Recipe::Layout { mutations::grow_layout } else { mutations::grow },
        );
        times(dice, (recipe == Recipe::Spliced).into(), mutations::splice);
        if dice.chance(if is_weighted { 20 } else { 7 }) {
            step(dice, quantize::quantize);
        }
        let change = |_| {
            let (first, second) = (*dice.weighted(MUTATIONS), *dice.weighted(MUTATIONS));
            let is_stale = |name| experience.tries(&origin, name) > 0;
            let (name, mutation) =
                if is_stale(first.0) && !is_stale(second.0) { second } else { first };
            step(dice, mutation).map(|()| name)
        };
        let steps: Vec<_> = (0..6 * changes).filter_map(change).take(changes).collect();
        // This breaks no pattern, so it comes on top of the other steps.
        if dice.chance(12) {
            (0..dice.of([1, 1, 2, 4]))
                .for_each(|_| _ = mutations::expose(&mut sketch, dice, &self.all));
        }
        let sample = finish::finish(Some(sketch).filter(|it| it.len() > 0)?, dice)?;
        self.admits(&sample)
            .then(|| Graph { traits: Traits::of(&sample).made(&origin, &steps), sample })
    }

    /// A settled sketch, and the name of the seed that it is.
    fn start(
        &self,
        dice: &mut Dice,
        recipe: Recipe,
        experience: &Experience,
    ) -> Option<(Sketch, String)> {
        let dtype = match dice.pick(self.selection.dtypes.iter().copied()) {
            Some(dtype) => dtype,
            None if dice.chance(75) => DType::F32,
            None => *dice.weighted(settings::TYPES),
        };
        let opset = match &self.selection.opsets {
            Opsets::Only(opsets) => *dice.pick(opsets)?,
            Opsets::All => dice.between(signature::MIN_OPSET, signature::MAX_OPSET),
            Opsets::Default => *dice.weighted(OPSETS),
        };
        let seeds = self.selected.as_ref().unwrap_or(&self.all);
        if let Recipe::Grown { .. } | Recipe::Layout = recipe {
            let is_layout = recipe == Recipe::Layout;
            let rank = if is_layout { dice.of([2, 3, 3, 4, 4, 4, 5]) } else { data::rank(dice) };
            let (mut sketch, mut shape) = (Sketch::new(opset), data::shape(dice, rank));
            if is_layout && !shape.contains(&1) && dice.chance(70) {
                shape[dice.below(rank)] = 1;
            }
            if is_layout && dice.chance(10) {
                shape[dice.below(rank)] = 0;
            }
            let x = sketch.leaf(data::plain(dice, dtype, &shape)?, Source::Fed);
            match is_layout {
                true => mutations::attach_mover(&mut sketch, dice, &self.all, &x)?,
                false => drop(mutations::attach(&mut sketch, dice, &self.all, &x, 0)?),
            }
            return sketch.settle(dice).map(|()| (sketch, String::new()));
        }
        let mut draw = || {
            let case = match recipe {
                Recipe::Operator => seeds.any_operator(dice, dtype)?,
                _ => seeds.pattern(dice, dtype)?,
            };
            let (file, label) = seeds::parts(case);
            Some((
                case,
                if recipe == Recipe::Operator {
                    file.to_owned()
                } else {
                    format!("{file}/{label}")
                },
            ))
        };
        let (first, second) = (draw()?, draw()?);
        let is_stale = |name: &str| experience.tries(name, "") > 0;
        let (case, name) = if is_stale(&first.1) && !is_stale(&second.1) { second } else { first };
        let seed = seeds::sketch(case, dice)?;
        let mut varied = seed.clone();
        let is_restamped = dice.chance(60);
        let is_varied = (!is_restamped || graft::restamp(&mut varied, opset).is_some())
            && lighten(&mut varied, dice).is_some()
            && varied.settle(dice).is_some();
        let mut sketch = if is_varied { varied } else { seed };
        sketch.recompute().map(|()| (sketch, name))
    }

    fn admits(&self, sample: &Sample) -> bool {
        let Selection { ops, dtypes, opsets, .. } = &self.selection;
        let holds = |op: &String| sample.nodes().iter().any(|node| node.operator() == **op);
        let dtype = || Case::new("", sample.model.clone(), sample.sets.clone()).dtype();
        // ONNX Runtime puts an operator or two in ONNX's own domain, where they are invalid.
        let is_squatter = |node: &&NodeProto| {
            let op = node.operator();
            node.in_default_domain()
                && signature::history(&op).iter().any(|it| it.is_contrib())
                && !ops.iter().any(|asked| *asked == op)
        };
        !sample.nodes().iter().any(is_squatter)
            && (ops.is_empty() || ops.iter().any(holds))
            && (dtypes.is_empty() || dtype().is_some_and(|dtype| dtypes.contains(&dtype)))
            && !matches!(opsets, Opsets::Only(only) if !only.iter().any(|&it| sample.model.opset() == Some(it)))
    }
}

fn seeds_of(selection: &Selection) -> Result<Seeds, opgauge_cases::Error> {
    if !selection.paths.is_empty() {
        return Ok(Seeds::new(select(selection)?, Vec::new()));
    }
    Ok(Seeds::new(select(selection)?, opgauge_cases::patterns(selection)?))
}

/// Cases have long axes to reach the tails of vector loops. An optimiser does not care for those,
/// so most graphs get short ones, and are several times quicker to judge.
fn lighten(sketch: &mut Sketch, dice: &mut Dice) -> Option<()> {
    let leaves = sketch.data_leaves();
    let sizes = leaves.iter().filter_map(|name| sketch.tensor(name)).flat_map(|it| it.shape());
    // Sizes with small factors are more often tied to others, as channels are to groups.
    let is_free = |size: usize| size > 64 || (size > 6 && size % 2 == 1 && !size.is_multiple_of(3));
    let long: Vec<_> = sizes.copied().filter(|&size| is_free(size)).collect();
    let sizes: BTreeMap<_, _> =
        long.into_iter().map(|size| (size, data::size(dice).max(2))).collect();
    if dice.chance(12) { Some(()) } else { graft::resize(sketch, dice, &leaves, &sizes) }
}
