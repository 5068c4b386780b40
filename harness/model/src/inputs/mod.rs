//! A model's samples of inputs: read from the user's files, and otherwise made up.

mod files;
mod frozen;
mod plausible;
mod sizes;

use std::path::PathBuf;

use opgauge_onnx::proto::ModelProto;
use opgauge_runners::Inputs;

use crate::Error;
pub use frozen::Frozen;
pub(crate) use plausible::{fresh, noise};
pub use sizes::ShapeArg;
pub(crate) use sizes::Sizes;

/// How many samples are made up, if the user gives fewer than two.
const SAMPLES: usize = 3;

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
    let declared = model.graph.fed_inputs();
    let mut given = files::read(files, &declared)?;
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
        let mut sizes =
            Sizes::of(&declared, given).for_sample(index * usize::from(all.required == 1));
        sizes.obey(&declared, given, shapes)?;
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
