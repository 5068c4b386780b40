//! An engine that keeps the shapes of its first outputs is caught by the built-in cases.

use std::collections::BTreeMap;

use libtest_mimic::{Arguments, Failed, Trial};
use opgauge_cases::{Selection, select};
use opgauge_engine::{Settings, Target, check};
use opgauge_onnx::proto::ModelProto;
use opgauge_onnx::{DType, Tensor, model};
use opgauge_reference::{ErrorModel, evaluate};
use opgauge_results::Status;
use opgauge_runners::{Backend, Context, Engine, Fault, Info, Inputs, Load, Model};

/// Its flag says whether it takes changing sizes, or is to be loaded again for each.
struct Stale(bool);

struct Loaded {
    model: ModelProto,
    shapes: Vec<Vec<usize>>,
}

impl Engine for Stale {
    fn start(&mut self, _: &mut Context) -> Result<Info, Fault> {
        Ok(Info::default())
    }

    fn load(&mut self, load: Load, context: &mut Context) -> Result<Box<dyn Model>, Fault> {
        if self.0 {
            context.accept_dynamic_axes();
        }
        let model = model::decode(load.bytes).map_err(Fault::error)?;
        Ok(Box::new(Loaded { model, shapes: Vec::new() }))
    }
}

impl Model for Loaded {
    fn run(&mut self, inputs: Inputs, _: &mut Context) -> Result<Vec<Tensor>, Fault> {
        let outputs = evaluate(&self.model, &inputs, &ErrorModel::default());
        let outputs: Vec<_> =
            outputs.map_err(Fault::error)?.iter().map(|it| it.to_tensor()).collect();
        if self.shapes.is_empty() {
            self.shapes = outputs.iter().map(|output| output.shape().to_vec()).collect();
        }
        let stale = outputs.iter().zip(&self.shapes).map(|(output, shape)| {
            let bits = (0..output.len()).map(|at| output.bits(at)).chain(std::iter::repeat(0));
            Tensor::from_bits(output.dtype(), shape.clone(), bits.take(shape.iter().product()))
        });
        stale.collect::<Result<_, _>>().map_err(Fault::error)
    }
}

/// The statuses of each operator's f32 cases whose shapes change.
fn statuses(backend: &str) -> Result<BTreeMap<String, Vec<Status>>, Failed> {
    let target = Target::new(Backend::embedded(backend), None)?;
    let (globs, dtypes) = (vec!["*/changing-shapes*".to_owned()], vec![DType::F32]);
    let mut statuses = BTreeMap::<_, Vec<_>>::new();
    for case in select(&Selection { globs, dtypes, ..Selection::default() })? {
        let checked = check(&case, &[&target], &Settings::default())?.remove(0);
        statuses.entry(case.ops()[0].clone()).or_default().push(*checked.result.status);
    }
    Ok(statuses)
}

fn it_is_wrong_on_nearly_every_operator() -> Result<(), Failed> {
    let statuses = statuses("stale")?;
    let caught = |op: &str| statuses[op].contains(&Status::Wrong);
    let missed: Vec<_> = statuses.keys().filter(|op| !caught(op)).collect();
    assert!(statuses.len() > 150, "only {} operators have such cases", statuses.len());
    // Some outputs have one shape whatever the input's, as Size's has.
    assert!(
        missed.len() * 20 < statuses.len() && caught("Concat") && caught("MatMul"),
        "{missed:?}"
    );
    Ok(())
}

fn it_passes_when_it_is_loaded_again_for_each_shape() -> Result<(), Failed> {
    let mut statuses = statuses("reloaded")?;
    // With these, values decide the output's shape, so the same loaded model gets the next set.
    statuses.retain(|op, _| !["AffineGrid", "Range", "SequenceConstruct"].contains(&op.as_str()));
    statuses.retain(|_, statuses| statuses.iter().any(|&status| status != Status::Pass));
    assert!(statuses.is_empty(), "{statuses:?}");
    Ok(())
}

fn main() -> std::process::ExitCode {
    opgauge_runners::serve_if_asked("stale", |_| Ok(Stale(true)));
    opgauge_runners::serve_if_asked("reloaded", |_| Ok(Stale(false)));
    let trials = vec![
        Trial::test("it_is_wrong_on_nearly_every_operator", it_is_wrong_on_nearly_every_operator),
        Trial::test(
            "it_passes_when_it_is_loaded_again_for_each_shape",
            it_passes_when_it_is_loaded_again_for_each_shape,
        ),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
