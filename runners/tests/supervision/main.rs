//! Supervision, tested on stand-ins that misbehave. It needs no Python but where it says so.
//!
//! This executable is also the runner of its own engine, as a user's test binary would be.

mod described;
mod fixtures;
mod misbehaving;
mod python;
mod shipped;

use libtest_mimic::{Arguments, Trial};

/// Trials named after functions that panic on failure.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().rsplit("::").next().unwrap();
            let trial = |name, test: fn()| {
                libtest_mimic::Trial::test(format!("{module}::{name}"), move || {
                    test();
                    Ok(())
                })
            };
            vec![$(trial(stringify!($test), $test)),*]
        }
    };
}
pub(crate) use trials;

fn main() {
    opgauge_runners::serve_own_if_asked();
    for name in [misbehaving::NAME, misbehaving::FORKING] {
        opgauge_runners::serve_if_asked(name, |_| Ok(misbehaving::Misbehaving::default()));
    }
    misbehaving::supervise_for_ever_if_asked();
    shipped::put_stand_ins_on_paths();

    let without_python = python::interpreter().is_none();
    let with_python = python::trials().into_iter().map(|it| it.with_ignored_flag(without_python));
    let trials = [misbehaving::trials(), described::trials(), shipped::trials()];
    let trials: Vec<Trial> = trials.into_iter().flatten().chain(with_python).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
