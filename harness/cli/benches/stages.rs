//! Each stage of a run by itself: `cargo bench -p opgauge --no-default-features`.

use std::time::Duration;

use criterion::Criterion;
use opgauge_cases::{Case, Selection, Tier, select};
use opgauge_engine::{Check, Expect, Profile, Settings, Target, check};
use opgauge_reference::{Expected, evaluate};
use opgauge_results::Run;
use opgauge_runners::{Backend, Job, Outcome};

/// A large elementwise case, a sum of products, and a recurrence, whose bounds need reruns.
const CASES: [&str; 3] = ["Sin/11/f16/exhaustive", "Conv/11/f32/ordinary", "LSTM/14/f32/long"];

fn case(id: &str) -> Case {
    select(&Selection { globs: vec![id.to_owned()], ..Selection::default() }).unwrap().remove(0)
}

fn generation_reference_and_judge(criterion: &mut Criterion) {
    criterion.bench_function("generation/list the standard tier", |bench| {
        bench.iter(|| select(&Selection::default()));
    });
    for id in CASES {
        let case = case(id);
        criterion.bench_function(&format!("generation/{id}"), |bench| bench.iter(|| case.build()));

        let (built, rule) =
            (case.build().unwrap(), Profile::standard().rule(case.ops(), case.dtype()));
        let (inputs, errors) = (&built.data_sets[0].inputs, rule.error_model(built.independent));
        let reference = || evaluate(&built.model, inputs, &errors).unwrap();
        criterion.bench_function(&format!("reference/{id}"), |bench| bench.iter(reference));

        let expected = reference();
        let got = Outcome::answered([expected.iter().map(Expected::to_tensor).collect()]);
        let check = Check::new(&case, &Profile::standard(), Expect::Reference).unwrap();
        criterion.bench_function(&format!("judge/{id}"), |bench| {
            bench.iter(|| check.judge(&got));
        });
    }
}

/// A job whose model does nothing, so that what is left is the way there and back.
fn protocol(criterion: &mut Criterion) {
    let mut runner = Backend::resolve("reference").unwrap().start().unwrap();
    let mut built = case("Abs/11/f32/ordinary").build().unwrap();
    built.model.graph.node[0].op_type = "Identity".into();
    let inputs = [built.data_sets.remove(0).inputs];
    let job = Job::new("nothing", &built.model, &inputs, Duration::from_secs(60));
    criterion
        .bench_function("protocol/load and run", |bench| bench.iter(|| runner.run(&job).answers));
}

fn report(criterion: &mut Criterion) {
    let target = Target::new(Backend::resolve("reference").unwrap(), None).unwrap();
    let cases = select(&Selection { tier: Tier::Smoke, ..Selection::default() }).unwrap();
    let measured =
        cases.iter().flat_map(|case| check(case, &[&target], &Settings::default()).unwrap());
    let results = measured.map(|measurement| measurement.result).collect();
    let run = Run { results, backends: vec![target.record()], ..Run::start() };
    let folder = tempfile::tempdir().unwrap();
    criterion.bench_function("report/results.json", |bench| bench.iter(|| run.to_json()));
    criterion.bench_function("report/report.html", |bench| {
        bench.iter(|| opgauge_reports::write(&run, folder.path()).unwrap());
    });
}

fn main() {
    opgauge::serve_builtin();
    let mut criterion = Criterion::default().configure_from_args();
    generation_reference_and_judge(&mut criterion);
    protocol(&mut criterion);
    report(&mut criterion);
    criterion.final_summary();
}
