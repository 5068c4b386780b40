//! Multiplies the specs of a file by opsets, types and forms, as far as a tier asks.

use std::collections::HashSet;
use std::sync::Arc;

use opgauge_onnx::DType::{self, Bool, F16, F32, I8, I32, I64, U8, U16};
use opgauge_onnx::signature;
use xxhash_rust::xxh3::xxh3_64;

use crate::build_error::BuildError;
use crate::case::{self, Case};
use crate::format::source::Mistake;
use crate::format::spec::{Body, Owner, Spec};
use crate::graph::operators::{self, QUANTIZERS};
use crate::graph::{self, Expansion, InputForm};
use crate::selection::Tier;

/// The types of the standard tier. The first that a case exists for is its main type.
const STANDARD: [DType; 7] = [F32, I32, U8, I8, I64, Bool, F16];
const QUANTIZED: [DType; 3] = [I8, U8, U16];
/// The most cases that one file may expand to.
const MAX_CASES: usize = 200_000;

/// What to expand. Opsets and types that are asked for are given whatever the tier.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    pub tier: Tier,
    pub opsets: Option<Vec<i64>>,
    pub dtypes: Option<Vec<DType>>,
}

/// At how many of its opsets a spec is tried on one type.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    None,
    /// The one nearest to opset 11.
    Home,
    /// One between each two changes of behaviour.
    Changes,
    /// Those too, and any version that no earlier case of the file has reached.
    Versions,
    All,
}

/// Expands the specs of one file, in order.
pub(crate) struct Expander<'r> {
    request: &'r Request,
    /// The versions of the file's operator that have a case so far.
    reached: HashSet<i64>,
    /// Why the first expansion of the current spec that does not exist does not.
    absence: Option<Mistake>,
    /// How many rows have been tried, which bounds the work even if none gives a case.
    rows: usize,
    pub cases: Vec<Case>,
}

/// One spec, in one form of its inputs, with one choice of its secondary types.
struct Row<'s> {
    spec: &'s Arc<Spec>,
    /// The spec's operators at every depth, the quantisers aside.
    ops: &'s [&'s str],
    top_level: &'s Arc<[String]>,
    opsets: &'s [i64],
    input_form: InputForm,
    types: &'s [DType],
}

/// Checks every expansion of a file, and that each of its own cases exists as it says it does.
pub(crate) fn check(specs: &[Arc<Spec>]) -> Result<Vec<Case>, Mistake> {
    let request = Request { tier: Tier::Full, opsets: None, dtypes: None };
    let mut expander = Expander::new(&request);
    let mut labels = HashSet::new();
    for spec in specs {
        if !labels.insert(&spec.label) {
            return Err(spec.place.mistake(format!("two cases are named `{}`", spec.label)));
        }
        let start = expander.cases.len();
        expander.add(spec)?;
        if spec.owner == Owner::Class {
            continue;
        }
        let made = &expander.cases[start..];
        let lacks = |dtype| made.iter().all(|case| case.dtype() != Some(dtype));
        if let Some((dtype, place)) = spec.named_dtypes.iter().find(|(dtype, _)| lacks(*dtype)) {
            let request = Request { dtypes: Some(vec![*dtype]), ..request.clone() };
            let mut alone = Expander::new(&request);
            alone.add(spec)?;
            let message = format!("no version of `{}`'s first operator takes {dtype}", spec.label);
            return Err(alone.absence.unwrap_or_else(|| place.mistake(message)));
        }
        if made.is_empty() {
            let mistake = spec.place.mistake("this case exists for no opset and type");
            return Err(expander.absence.unwrap_or(mistake.help("widen `opsets` or `dtypes`")));
        }
    }
    match specs.first().filter(|_| expander.cases.is_empty()) {
        Some(spec) => Err(spec.place.mistake(format!("no shared case fits {}", spec.group.name))),
        None => Ok(expander.cases),
    }
}

impl<'r> Expander<'r> {
    pub fn new(request: &'r Request) -> Self {
        Self { request, reached: HashSet::new(), absence: None, rows: 0, cases: Vec::new() }
    }

    pub fn add(&mut self, spec: &Arc<Spec>) -> Result<(), Mistake> {
        self.absence = None;
        let tier = self.request.tier;
        let is_smoke = spec.first && (self.cases.is_empty() || spec.tier == Some(Tier::Smoke));
        if (tier == Tier::Smoke && !is_smoke)
            || (tier != Tier::Full && spec.tier == Some(Tier::Full))
        {
            return Ok(());
        }
        let (ops, start) = (operators::all(spec)?, self.cases.len());
        let quantized = QUANTIZED.into_iter().filter(|_| spec.quantize.is_some());
        let choices = self.type_choices(spec)?;
        for input_form in [InputForm::Plain].into_iter().chain(quantized.map(InputForm::Quantized))
        {
            let added = if input_form == InputForm::Plain { &[][..] } else { &QUANTIZERS };
            let top_level =
                operators::distinct(added.iter().copied().chain(operators::top_level(spec)));
            let top_level = &top_level.into_iter().map(str::to_owned).collect();
            let opsets = &self.opsets(spec, &[added, &ops].concat(), input_form);
            for types in &choices {
                if tier == Tier::Smoke && self.cases.len() > start {
                    return Ok(());
                }
                self.row(&Row { spec, ops: &ops, top_level, opsets, input_form, types })?;
                self.rows += 1;
                if self.request.opsets.is_none() && self.cases.len().max(self.rows) > MAX_CASES {
                    let message =
                        format!("this file expands to more than the limit of {MAX_CASES} cases");
                    return Err(spec.place.mistake(message));
                }
            }
        }
        Ok(())
    }

    fn opsets(&self, spec: &Spec, ops: &[&str], input_form: InputForm) -> Vec<i64> {
        let mut opsets = spec.opsets.clone();
        if let InputForm::Quantized(dtype) = input_form {
            let quantizer = |opset| signature::in_force(QUANTIZERS[0], opset);
            opsets.retain(|&n| {
                quantizer(n).is_some_and(|q| q.dtypes(&q.outputs[0]).contains(&dtype))
            });
        }
        let Some(wanted) = &self.request.opsets else {
            return operators::chosen_opsets(ops, &opsets);
        };
        opsets.retain(|opset| wanted.contains(opset) && operators::versions(ops, *opset).is_some());
        opsets
    }

    /// Every way to choose the spec's secondary types that the tier has.
    fn type_choices(&self, spec: &Spec) -> Result<Vec<Vec<DType>>, Mistake> {
        let mut choices = vec![Vec::new()];
        for variable in &spec.types {
            let mut dtypes = variable.dtypes.clone();
            if self.request.tier != Tier::Full {
                dtypes.retain(|dtype| STANDARD.contains(dtype));
                if dtypes.is_empty() && spec.tier.is_some() {
                    dtypes.push(variable.dtypes[0]);
                }
            }
            if choices.len() * dtypes.len() > MAX_CASES / DType::ALL.len() {
                return Err(variable.place.mistake("`types` makes too many combinations"));
            }
            let longer = |row: &Vec<DType>| {
                dtypes.iter().map(|&t| [&row[..], &[t]].concat()).collect::<Vec<_>>()
            };
            choices = choices.iter().flat_map(longer).collect();
        }
        Ok(choices)
    }

    fn row(&mut self, row: &Row) -> Result<(), Mistake> {
        let Row { spec, opsets, input_form, .. } = *row;
        let Request { tier, dtypes: wanted, .. } = self.request;
        let is_wanted =
            |dtype: &DType| wanted.as_ref().is_some_and(|wanted| wanted.contains(dtype));
        let others = DType::WITH_STRING.iter().copied().filter(|dtype| !STANDARD.contains(dtype));
        let mut dtypes: Vec<DType> = STANDARD.into_iter().chain(others).collect();
        dtypes.retain(|&dtype| {
            spec.dtypes.contains(&dtype)
                && (input_form == InputForm::Plain || dtype == F32)
                && (*tier == Tier::Standard || wanted.is_none() || is_wanted(&dtype))
                && opsets.iter().any(|&opset| graph::may_take(spec, opset, dtype))
        });
        // Each later combination of `vary` runs on the main type and on one other, fixed by its name.
        let seconds = dtypes.iter().filter(|dtype| STANDARD.contains(dtype)).count().max(2) - 1;
        let second = 1 + (xxh3_64(spec.label.as_bytes()) % seconds as u64) as usize;
        // Several data sets cost more, and the handling of shapes seldom depends on the type.
        let is_broad = spec.first && spec.later.is_empty();
        let mut has_main = false;
        for (index, dtype) in dtypes.iter().enumerate() {
            let is_standard = STANDARD.contains(dtype);
            let is_needed =
                spec.tier.is_some() || (self.cases.is_empty() && self.reached.is_empty());
            let reach = match tier {
                Tier::Full => Reach::All,
                Tier::Smoke if is_wanted(dtype) || !has_main => Reach::Home,
                Tier::Smoke => Reach::None,
                Tier::Standard if !has_main && (is_standard || is_needed) => Reach::Versions,
                Tier::Standard if !is_standard => {
                    if is_wanted(dtype) {
                        Reach::Changes
                    } else {
                        Reach::None
                    }
                }
                Tier::Standard if is_broad && *dtype == F16 => Reach::Changes,
                Tier::Standard if is_broad || index == second => Reach::Home,
                Tier::Standard => Reach::None,
            };
            let is_shown = wanted.is_none() || is_wanted(dtype);
            if reach > Reach::None && (is_shown || !has_main) {
                let start = self.cases.len();
                self.column(row, *dtype, reach)?;
                has_main |= self.cases.len() > start;
                if !is_shown {
                    self.cases.truncate(start);
                }
            }
        }
        Ok(())
    }

    fn column(&mut self, row: &Row, dtype: DType, reach: Reach) -> Result<(), Mistake> {
        let Row { spec, ops, input_form, .. } = *row;
        let is_lone = input_form == InputForm::Plain && matches!(spec.body, Body::Operator { .. });
        let mut eras = Vec::new();
        for &opset in row.opsets.iter().filter(|&&opset| graph::may_take(spec, opset, dtype)) {
            let marked = spec.group.changes.iter().copied().filter(|&change| change <= opset);
            let era = marked.fold(operators::last_change(ops, opset), i64::max);
            let version =
                is_lone.then(|| signature::in_force(ops[0], opset)).flatten().map(|v| v.since);
            let is_new = reach == Reach::Versions
                && spec.later.is_empty()
                && version.is_some_and(|v| !self.reached.contains(&v));
            let is_due = match reach {
                _ if self.request.opsets.is_some() => true,
                Reach::None | Reach::Home => eras.is_empty(),
                Reach::Changes | Reach::Versions => is_new || !eras.contains(&era),
                Reach::All => true,
            };
            if !is_due {
                continue;
            }
            let expansion =
                Expansion { opset, dtype, types: row.types.to_vec(), input_form, seed: 0 };
            let outline = match graph::outline(spec, &expansion) {
                Ok(outline) => outline,
                Err(BuildError::Invalid(mistake)) => {
                    return Err(mistake.within(&case::id(spec, &expansion)));
                }
                Err(BuildError::Absent(mistake)) => {
                    self.absence.get_or_insert_with(|| mistake.within(&case::id(spec, &expansion)));
                    continue;
                }
            };
            eras.push(era);
            // Some backends refuse symbolic sizes, so such a case does not stand for its version.
            let stands = reach == Reach::Versions && spec.later.is_empty();
            self.reached.extend(version.filter(|_| stands));
            let has_fed =
                outline.has_fed_form && input_form == InputForm::Plain && reach >= Reach::Versions;
            let fed =
                has_fed.then(|| Expansion { input_form: InputForm::Fed, ..expansion.clone() });
            let case =
                |expansion| Case::generated(spec, expansion, row.top_level, outline.elements);
            self.cases.extend([expansion].into_iter().chain(fed).map(case));
        }
        Ok(())
    }
}
