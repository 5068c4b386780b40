//! Runs the built-in cases on tract, against its baseline. `cargo test Softmax` runs Softmax's.

use std::env;
use std::process::ExitCode;

use opgauge::Suite;

const BASELINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../golden/baselines/tract.toml");

/// The baseline describes no kernel that computes in f16, and none for SVE or a matrix unit.
const KERNELS: &str = if cfg!(target_arch = "aarch64") {
    "-fp16,-sve2,-sme,-sme2,-apple-amx"
} else if cfg!(target_arch = "x86_64") {
    "-avx512fp16"
} else {
    ""
};

#[allow(unsafe_code)]
fn main() -> ExitCode {
    if env::var_os("TRACT_CPU_ISA").is_none() {
        // SAFETY: no other thread has started yet.
        unsafe { env::set_var("TRACT_CPU_ISA", KERNELS) };
    }
    Suite::backend("tract").baseline(BASELINE).run()
}
