//! A model's samples of inputs: read from the user's files, and otherwise made up.

mod files;
mod frozen;
mod plausible;
mod sizes;

use std::cmp::Reverse;
use std::path::PathBuf;

use opgauge_onnx::proto::ModelProto;
use opgauge_reference::Error::{Declined, Invalid};
use opgauge_runners::Inputs;

use crate::{Dependence, Error, Gap, Walk};
pub use frozen::Frozen;
pub(crate) use plausible::{fresh, noise};
pub use sizes::ShapeArg;
pub(crate) use sizes::Sizes;

/// How many samples are made up, if the user gives fewer than two.
const SAMPLES: usize = 3;
/// How many nodes must take made-up sizes, or else others are tried.
const FIRST_NODES: usize = 32;

/// The fields of a [`Subject`](crate::Subject) that describe its inputs.
#[derive(Default)]
pub(crate) struct Gathered {
    pub samples: Vec<Inputs>,
    pub required: usize,
    pub made_up: Vec<String>,
    pub notes: Vec<String>,
    pub chosen: Sizes,
    pub frozen: Inputs,
}

pub(crate) fn gather(
    model: &ModelProto,
    files: &[PathBuf],
    shapes: &[ShapeArg],
    frozen: &[Frozen],
) -> Result<Gathered, Error> {
    let given = files::read(files, &model.graph.fed_inputs())?;
    let at = |customary| completed(model, given.clone(), shapes, frozen, customary);
    let usual = at(None)?;
    let has_open_sizes = model.graph.fed_inputs().iter().any(|it| {
        usual.made_up.contains(&it.name)
            && it.dims().into_iter().flatten().any(|it| it.size().is_none())
    });
    if !has_open_sizes || starts_well(model, &usual.samples[0]) {
        return Ok(usual);
    }
    let others = sizes::CUSTOMARY.into_iter().filter_map(|size| at(Some(size)).ok());
    let mut others = others.take_while(|it| it.samples[0] != usual.samples[0]);
    Ok(others.find(|it| starts_well(model, &it.samples[0])).unwrap_or(usual))
}

/// Whether the model's first nodes take these inputs. Sizes that it was not built for show there.
fn starts_well(model: &ModelProto, inputs: &Inputs) -> bool {
    let (mut walk, mut left) = (Walk::new(model, inputs), FIRST_NODES);
    while let Some(step) = walk.step().filter(|_| left > 0) {
        left -= usize::from(step.dependence == Dependence::Data);
        match step.outputs() {
            Ok(outputs) => walk.record(&step, outputs),
            Err(gap) => return !matches!(gap, Gap::Reference(Invalid(_) | Declined(_))),
        }
    }
    true
}

/// The `given` samples, with the inputs that they lack made up.
fn completed(
    model: &ModelProto,
    mut given: Vec<Inputs>,
    shapes: &[ShapeArg],
    frozen: &[Frozen],
    customary: Option<usize>,
) -> Result<Gathered, Error> {
    let declared = model.graph.fed_inputs();
    // An image decides the sides of its mask.
    let mut by_rank = declared.clone();
    by_rank.sort_by_key(|input| Reverse(input.dims().map_or(0, <[_]>::len)));
    let mut all = Gathered { required: given.len(), ..Gathered::default() };
    all.chosen.obey(&declared, &Inputs::new(), shapes)?;
    all.frozen = frozen.iter().map(|it| it.value(&model.graph)).collect::<Result<_, _>>()?;
    for sample in &mut given {
        sample.retain(|(name, _)| all.frozen.iter().all(|frozen| frozen.0 != *name));
        sample.extend(all.frozen.iter().cloned());
    }
    let is_given = |name: &String| given[0].iter().any(|given| given.0 == *name);
    if given.len() == 1 && !declared.iter().all(|input| is_given(&input.name)) {
        given.resize(SAMPLES, given[0].clone());
    }
    for (index, given) in given.iter().enumerate() {
        let mut sizes = Sizes::of(&declared, given)
            .for_sample(index * usize::from(all.required == 1), customary);
        sizes.obey(&declared, given, shapes)?;
        for input in &by_rank {
            sizes.settle(input, plausible::channels_convolved(&model.graph, &input.name));
        }
        let mut inputs = Inputs::new();
        for &input in &declared {
            let name = &input.name;
            if let Some(given) = given.iter().find(|given| given.0 == *name) {
                inputs.push(given.clone());
                continue;
            }
            let (tensor, how) = match plausible::input(&model.graph, input, &sizes, index) {
                Ok(made_up) => made_up,
                Err(_) if index >= all.required => return Ok(all),
                Err(cause) => return Err(Error::NoInput { name: name.clone(), cause }),
            };
            if !all.made_up.contains(name) {
                let (dtype, shape) = (tensor.dtype(), tensor.shape());
                all.notes.push(format!("made up input `{name}`, {dtype}{shape:?}: {how}"));
                all.made_up.push(name.clone());
            }
            inputs.push((name.clone(), tensor));
        }
        if !all.samples.contains(&inputs) || index < all.required {
            all.samples.push(inputs);
        }
    }
    Ok(all)
}
