//! The profile file format: settings at the top, and overrides for some operators and types.

use std::collections::BTreeMap;

use opgauge_judge::Limit;
use opgauge_onnx::{DType, did_you_mean, signature};
use opgauge_reference::{Allowance, Allowances, Function};
use serde::Deserialize;

use super::Rule;

const FORMAT: i64 = 1;

/// The top level of a file, or one `[[override]]`. What is absent is left as it was.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Layer {
    format: Option<i64>,
    extends: Option<String>,
    #[serde(rename = "override")]
    overrides: Vec<Layer>,

    ops: Vec<String>,
    dtypes: Vec<DType>,

    bound_scale: Option<f64>,
    rtol: Option<f64>,
    atol: Option<f64>,
    quantized_bits: Option<u32>,
    steps: Option<f64>,
    min_cosine: Option<f64>,
    min_sqnr_db: Option<f64>,

    working: Option<DType>,
    f16_sums: Option<bool>,
    flush_subnormals: Option<bool>,
    signed_zero: Option<bool>,
    function_range: Option<bool>,
    wide: AllowanceChanges,
    narrow: AllowanceChanges,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AllowanceChanges {
    margin: Option<f64>,
    underflow: Option<f64>,
    functions: BTreeMap<Function, Allowance>,
}

/// The name that the file extends, and its layers in order.
pub(super) fn parse(text: &str) -> Result<(Option<String>, Vec<Layer>), String> {
    // The version comes first, since a newer file may have keys that this release does not know.
    let table: toml::Table = toml::from_str(text).map_err(explain)?;
    if table.is_empty() {
        return Err("the file is empty".to_owned());
    }
    if let Some(format) =
        table.get("format").and_then(toml::Value::as_integer).filter(|&format| format != FORMAT)
    {
        return Err(format!(
            "format {format} is from a newer release of opgauge, or a mistake; this one reads format {FORMAT}"
        ));
    }
    let mut top: Layer = toml::from_str(text).map_err(explain)?;
    let (extends, overrides) = (top.extends.take(), std::mem::take(&mut top.overrides));
    top.format = None;
    let layers = std::iter::once(top).chain(overrides).map(Layer::checked);
    Ok((extends, layers.collect::<Result<_, _>>()?))
}

/// Adds a suggestion to serde's "unknown field `x`, expected one of `a`, `b`".
fn explain(error: toml::de::Error) -> String {
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let unknown = quoted.next().filter(|_| error.message().starts_with("unknown"));
    let hint = unknown.map(|name| did_you_mean(name, quoted)).unwrap_or_default();
    format!("{}{hint}", error.to_string().trim_end())
}

impl Layer {
    fn checked(mut self) -> Result<Self, String> {
        if self.format.is_some() || self.extends.is_some() || !self.overrides.is_empty() {
            return Err("`format`, `extends` and `[[override]]` belong at the top level".into());
        }
        for op in &mut self.ops {
            *op = signature::resolve(op).map_err(|error| error.to_string())?.to_owned();
        }
        let kinds = [
            self.bound_scale.is_some(),
            self.rtol.or(self.atol).is_some(),
            self.steps.is_some() || self.quantized_bits.is_some(),
        ];
        if kinds.iter().filter(|&&set| set).count() > 1 {
            return Err("set one kind of limit: `bound_scale`, or `rtol` and `atol`, or `quantized_bits` and `steps`".into());
        }
        let mut amounts = vec![
            ("bound_scale", self.bound_scale),
            ("rtol", self.rtol),
            ("atol", self.atol),
            ("steps", self.steps),
            ("min_sqnr_db", self.min_sqnr_db),
        ];
        for changes in [&self.wide, &self.narrow] {
            amounts.extend([("margin", changes.margin), ("underflow", changes.underflow)]);
            for &Allowance { ulp, ulp_per_unit, floor } in changes.functions.values() {
                amounts.extend([
                    ("ulp", Some(ulp)),
                    ("ulp_per_unit", Some(ulp_per_unit)),
                    ("floor", Some(floor)),
                ]);
            }
        }
        for (key, amount) in amounts {
            within(
                key,
                amount,
                |amount| amount >= 0.0 && amount.is_finite(),
                "a finite number, 0 or more",
            )?;
        }
        within(
            "min_cosine",
            self.min_cosine,
            |cosine| (-1.0..=1.0).contains(&cosine),
            "from -1 to 1",
        )?;
        within(
            "quantized_bits",
            self.quantized_bits,
            |bits| (2..=32).contains(&bits),
            "from 2 to 32",
        )?;
        let workable = |dtype| matches!(dtype, DType::F16 | DType::BF16 | DType::F32);
        within("working", self.working, workable, "f16, bf16 or f32")?;
        Ok(self)
    }

    pub fn matches(&self, ops: &[String], dtype: Option<DType>) -> bool {
        (self.ops.is_empty() || self.ops.iter().any(|op| ops.contains(op)))
            && (self.dtypes.is_empty() || dtype.is_some_and(|dtype| self.dtypes.contains(&dtype)))
    }

    pub fn apply(&self, rule: &mut Rule) {
        rule.criteria.limit = self.limit(rule.criteria.limit);
        rule.criteria.min_cosine = self.min_cosine.or(rule.criteria.min_cosine);
        rule.criteria.min_sqnr_db = self.min_sqnr_db.or(rule.criteria.min_sqnr_db);
        rule.criteria.signed_zero = self.signed_zero.unwrap_or(rule.criteria.signed_zero);
        rule.criteria.function_range = self.function_range.unwrap_or(rule.criteria.function_range);
        rule.errors.working = self.working.or(rule.errors.working);
        rule.errors.f16_sums = self.f16_sums.unwrap_or(rule.errors.f16_sums);
        rule.errors.flush_subnormals =
            self.flush_subnormals.unwrap_or(rule.errors.flush_subnormals);
        rule.criteria.flush_subnormals = rule.errors.flush_subnormals;
        self.wide.apply(&mut rule.errors.wide);
        self.narrow.apply(&mut rule.errors.narrow);
    }

    fn limit(&self, old: Limit) -> Limit {
        if self.rtol.or(self.atol).is_some() {
            let (rtol, atol) =
                if let Limit::Tolerance { rtol, atol } = old { (rtol, atol) } else { (0.0, 0.0) };
            Limit::Tolerance { rtol: self.rtol.unwrap_or(rtol), atol: self.atol.unwrap_or(atol) }
        } else if self.steps.is_some() || self.quantized_bits.is_some() {
            let (bits, steps) =
                if let Limit::Quantized { bits, steps } = old { (bits, steps) } else { (8, 1.0) };
            Limit::Quantized {
                bits: self.quantized_bits.unwrap_or(bits),
                steps: self.steps.unwrap_or(steps),
            }
        } else {
            self.bound_scale.map_or(old, |scale| Limit::Derived { scale })
        }
    }
}

fn within<T: Copy + std::fmt::Display>(
    key: &str,
    value: Option<T>,
    valid: fn(T) -> bool,
    wanted: &str,
) -> Result<(), String> {
    match value {
        Some(value) if !valid(value) => Err(format!("`{key}` is {value}, but must be {wanted}")),
        _ => Ok(()),
    }
}

impl AllowanceChanges {
    fn apply(&self, allowances: &mut Allowances) {
        allowances.margin = self.margin.unwrap_or(allowances.margin);
        allowances.underflow = self.underflow.unwrap_or(allowances.underflow);
        allowances.functions.extend(&self.functions);
    }
}
