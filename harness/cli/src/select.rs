//! The arguments that choose cases, shared by every command that takes a selection.

use std::path::PathBuf;

use miette::{bail, miette};
use opgauge_cases::{Case, Opsets, Selection, Tier};
use opgauge_engine::Shard;
use opgauge_onnx::DType;
use opgauge_results::Shards;

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectArgs {
    /// Case ids, or patterns with * and ?, such as 'Sin/*/f16/*'.
    #[arg(value_name = "GLOB")]
    globs: Vec<String>,
    /// Only cases whose graph contains one of these operators.
    #[arg(long = "op", value_name = "A,B", value_delimiter = ',')]
    ops: Vec<String>,
    /// Only cases of these types.
    #[arg(long = "dtype", value_name = "f16,f32", value_delimiter = ',')]
    dtypes: Vec<DType>,
    /// Make the cases at these opsets, leaving out those that do not exist there.
    #[arg(long = "opset", value_name = "11,13|all")]
    opsets: Option<Opsets>,
    /// How many of the built-in cases.
    #[arg(long, value_name = "smoke|standard|full", default_value_t)]
    tier: Tier,
    /// Your own cases in place of the built-in ones: TOML files, or ONNX test folders.
    #[arg(long = "cases", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Draw the cases' random data afresh from this number. 0 gives their usual data.
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Only the Kth of N equal parts of the selection, counted from 1.
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
}

impl SelectArgs {
    /// The cases, sorted by id. An empty selection is an error; an empty shard of one is not.
    pub fn cases(&self) -> miette::Result<Vec<Case>> {
        Ok(self.cases_and_shard()?.0)
    }

    /// With what a run records of its shard, if it is one.
    pub fn cases_and_shard(&self) -> miette::Result<(Vec<Case>, Option<Shards>)> {
        fn key(case: &Case) -> (&str, u64) {
            (case.id(), case.elements() as u64)
        }
        let cases = opgauge_cases::select(&self.selection())?;
        let Some(shard) = self.shard else { return Ok((cases, None)) };
        let record = shard.record(&cases, key);
        Ok((shard.take(cases, key), Some(record)))
    }

    /// Everything but the shard.
    pub fn selection(&self) -> Selection {
        Selection {
            globs: self.globs.clone(),
            ops: self.ops.clone(),
            dtypes: self.dtypes.clone(),
            opsets: self.opsets.clone().unwrap_or_default(),
            tier: self.tier,
            paths: self.paths.clone(),
            seed: self.seed,
        }
    }
}

/// Where a command that takes one case looks for it.
#[derive(clap::Args)]
pub struct OneCaseArgs {
    /// Look for the case among your own: TOML files, or ONNX test folders.
    #[arg(long = "cases", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Make the case at this opset.
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Draw the case's random data as `run --seed` does.
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl OneCaseArgs {
    /// The case with this id, or the only one that this pattern matches.
    pub fn case(&self, glob: &str) -> miette::Result<Case> {
        let mut cases = opgauge_cases::select(&Selection {
            globs: vec![glob.to_owned()],
            opsets: self.opset.map_or(Opsets::Default, |opset| Opsets::Only(vec![opset])),
            tier: Tier::Full,
            paths: self.paths.clone(),
            seed: self.seed,
            ..Selection::default()
        })?;
        if let [first, second, ..] = &cases[..] {
            let help = format!("name one, such as {} or {}", first.id(), second.id());
            bail!(help = help, "`{glob}` matches {} cases", cases.len());
        }
        cases.pop().ok_or_else(|| miette!("`{glob}` matches no case"))
    }
}
