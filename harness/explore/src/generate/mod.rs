//! Makes the graph that has a given number: a seed, a few steps away from it, and a way to write it.

mod data;
mod finish;
mod graft;
mod mutations;
mod operands;
mod prng;
mod quantize;
mod seeds;
mod settings;
mod site;
mod sketch;
mod storage;

use std::collections::BTreeMap;

use opgauge_cases::{Case, Opsets, Selection, select};
use opgauge_model::shrink::Sample;
use opgauge_onnx::proto::NodeProto;
use opgauge_onnx::{DType, signature};

use crate::experience::{Experience, Traits};
pub(crate) use finish::GRAPH_NAME;
use mutations::{MUTATIONS, Mutation, RESPELLINGS, growth};
use prng::Prng;
use seeds::Seeds;
use sketch::{Sketch, Source};

/// Past this many drafts, the least risky one so far is kept.
const MOST_DRAFTS: usize = 12;
/// Past this many seeds that lead to nothing, the selection is taken to hold no graph.
const MOST_STARTS: usize = 400;

/// This many graphs in a row have one [`Style`], so that most of them can be joined into one model.
pub(crate) const BLOCK: u64 = 8;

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
    (1, 25),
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
    /// Any operator between a node and one that undoes it.
    Bracketed,
    /// Popular operators at random.
    Grown { least: i64, most: i64 },
}

impl Recipe {
    fn is_unseeded(self) -> bool {
        matches!(self, Self::Layout | Self::Bracketed | Self::Grown { .. })
    }
}

const RECIPES: &[(usize, Recipe)] = &[
    (57, Recipe::Pattern),
    (21, Recipe::Layout),
    (5, Recipe::Bracketed),
    (2, Recipe::Spliced),
    (9, Recipe::Operator),
    (5, Recipe::Grown { least: 1, most: 3 }),
    (1, Recipe::Grown { least: 5, most: 20 }),
];

/// What the graphs of a block share, as far as their seeds allow.
#[derive(Clone, Copy)]
struct Style {
    opset: i64,
    /// Below 100. The lower it is, the more of the graphs have symbolic sizes.
    fixity: usize,
}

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
        let style = self.style(&mut Prng::new(!self.seed, number / BLOCK))?;
        let prng = &mut Prng::new(self.seed, number);
        let recipe = match *prng.weighted(RECIPES) {
            recipe if recipe.is_unseeded() && self.selected.is_some() => Recipe::Operator,
            // What one operator gets wrong by itself, the built-in cases show too.
            Recipe::Operator if experience.is_swamped() && self.selected.is_none() => {
                prng.of([Recipe::Operator, Recipe::Layout, Recipe::Layout, Recipe::Layout])
            }
            recipe => recipe,
        };
        // Short graphs that have no seed to tell them apart by compete with their pairs of operators.
        let rivals = if matches!(recipe, Recipe::Grown { least: 1, .. }) { 2 } else { 1 };
        let (mut best, mut safe) = (None::<(f64, Graph)>, 0);
        let drafts = (0..MOST_STARTS).filter_map(|start| {
            let recipe = if start < MOST_STARTS / 2 { recipe } else { *prng.weighted(RECIPES) };
            // The style itself may be what the backend refuses.
            let style = if start < 4 { style } else { self.style(prng)? };
            Some((self.draft(prng, recipe, style, experience)?, prng.fraction()))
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

    fn style(&self, prng: &mut Prng) -> Option<Style> {
        let opset = match &self.selection.opsets {
            Opsets::Only(opsets) => *prng.pick(opsets)?,
            Opsets::All => prng.between(signature::MIN_OPSET, signature::MAX_OPSET),
            Opsets::Default => *prng.weighted(OPSETS),
        };
        Some(Style { opset, fixity: prng.below(100) })
    }

    fn draft(
        &self,
        prng: &mut Prng,
        recipe: Recipe,
        style: Style,
        experience: &Experience,
    ) -> Option<Graph> {
        let (mut sketch, origin) = self.start(prng, recipe, style.opset, experience)?;
        let is_weighted = sketch.nodes().any(|node| quantize::WEIGHTED.contains(&&*node.op_type));
        let mut outline = sketch.outline();
        let mut step = |prng: &mut Prng, mutation: Mutation| {
            let mut changed = sketch.clone();
            mutation(&mut changed, prng, &self.all).and_then(|()| changed.settle(prng))?;
            // A draw may give what was there before.
            outline = Some(changed.outline()).filter(|&new| new != outline)?;
            sketch = changed;
            Some(())
        };
        let mut times = |prng: &mut Prng, count: i64, mutation: Mutation| {
            let steps = (0..4 * count).filter_map(|_| step(prng, mutation));
            steps.take(count as usize).count()
        };
        let (added, changes) = match recipe {
            Recipe::Pattern => (0, prng.of([1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4])),
            Recipe::Layout => (prng.of([1, 1, 2, 3]), prng.of([0, 0, 0, 1])),
            Recipe::Bracketed => (0, prng.of([0, 0, 1])),
            Recipe::Spliced => (0, prng.of([0, 1, 2])),
            Recipe::Operator => (prng.of([0, 0, 1, 1, 2]), prng.of([1, 1, 2, 3])),
            Recipe::Grown { least, most } => (prng.between(least, most), prng.of([0, 0, 1, 2])),
        };
        times(
            prng,
            added,
            if recipe == Recipe::Layout { growth::grow_layout } else { growth::grow },
        );
        times(prng, (recipe == Recipe::Spliced).into(), growth::splice);
        if prng.chance(if is_weighted { 20 } else { 7 }) {
            step(prng, quantize::quantize);
        }
        let change = |_| {
            let (first, second) = (*prng.weighted(MUTATIONS), *prng.weighted(MUTATIONS));
            let is_stale = |name| experience.tries(&origin, name) > 0;
            let (name, mutation) =
                if is_stale(first.0) && !is_stale(second.0) { second } else { first };
            step(prng, mutation).map(|()| name)
        };
        let steps: Vec<_> = (0..6 * changes).filter_map(change).take(changes).collect();
        for (percent, respelling) in RESPELLINGS {
            if prng.chance(*percent) {
                step(prng, *respelling);
            }
        }
        if experience.has_met(outline) && prng.chance(90) {
            return None;
        }
        let sample =
            finish::finish(&mut sketch, prng, style.fixity).filter(|it| self.admits(it))?;
        let traits =
            Traits::surveyed(&sample, |look| sketch.survey(look)).made(&origin, &steps, outline);
        Some(Graph { traits, sample })
    }

    /// A settled sketch, and the name of the seed that it is.
    fn start(
        &self,
        prng: &mut Prng,
        recipe: Recipe,
        opset: i64,
        experience: &Experience,
    ) -> Option<(Sketch, String)> {
        let dtype = match prng.pick(self.selection.dtypes.iter().copied()) {
            Some(dtype) => dtype,
            None if prng.chance(74) => DType::F32,
            None => *prng.weighted(settings::TYPES),
        };
        let seeds = self.selected.as_ref().unwrap_or(&self.all);
        if recipe.is_unseeded() {
            let is_layout = matches!(recipe, Recipe::Layout | Recipe::Bracketed);
            let rank = if is_layout { prng.of([2, 3, 3, 4, 4, 4, 5]) } else { data::rank(prng) };
            let (mut sketch, mut shape) = (Sketch::new(opset), data::shape(prng, rank));
            if recipe == Recipe::Layout && !shape.contains(&1) && prng.chance(80) {
                shape[prng.below(rank)] = 1;
            }
            if recipe == Recipe::Layout && prng.chance(10) {
                shape[prng.below(rank)] = 0;
            }
            let x = sketch.leaf(data::plain(prng, dtype, &shape)?, Source::Fed);
            match recipe {
                Recipe::Layout => growth::attach_mover(&mut sketch, prng, &self.all, &x)?,
                Recipe::Bracketed => growth::bracket(&mut sketch, prng, &self.all, &x)?,
                _ => drop(growth::attach(&mut sketch, prng, &self.all, &x, 0)?),
            }
            return sketch.settle(prng).map(|()| (sketch, String::new()));
        }
        let mut draw = || {
            let case = match recipe {
                Recipe::Operator => seeds.any_operator(prng, dtype)?,
                _ => seeds.pattern(prng, dtype)?,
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
        let seed = seeds::sketch(case, prng)?;
        let first = usize::from(prng.chance(20));
        // A pass often fuses nodes into one whose kernel lacks their type.
        let is_free = |&own: &DType| own == DType::F32 && !seed.has_foreign();
        let own = case.dtype().filter(is_free).unwrap_or(dtype);
        let mut forms = vec![(opset, dtype), (seed.opset, dtype), (opset, own), (seed.opset, own)];
        forms.truncate(if own == dtype { 2 } else { 4 });
        let varied = |&(opset, dtype): &(i64, DType)| {
            let mut varied = seed.clone();
            graft::retype(&mut varied, own, dtype);
            graft::change_opset(&mut varied, opset)?;
            lighten(&mut varied, prng)?;
            varied.settle(prng).map(|()| varied)
        };
        let mut sketch = forms[first..].iter().find_map(varied).unwrap_or(seed);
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
fn lighten(sketch: &mut Sketch, prng: &mut Prng) -> Option<()> {
    let leaves = sketch.data_leaves();
    let sizes = leaves.iter().filter_map(|name| sketch.tensor(name)).flat_map(|it| it.shape());
    // Sizes with small factors are more often tied to others, as channels are to groups.
    let is_free = |size: usize| size > 64 || (size > 6 && size % 2 == 1 && !size.is_multiple_of(3));
    let long: Vec<_> = sizes.copied().filter(|&size| is_free(size)).collect();
    let sizes: BTreeMap<_, _> =
        long.into_iter().map(|size| (size, data::size(prng).max(2))).collect();
    if prng.chance(8) { Some(()) } else { graft::resize(sketch, prng, &leaves, &sizes) }
}
