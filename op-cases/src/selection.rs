//! What the user asked for, and the cases that answer it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use opgauge_onnx::{DType, signature};
use wildmatch::WildMatch;

use crate::case::Case;
use crate::catalog::{self, Catalog};
use crate::error::Error;
use crate::expand::{Expander, Request};
use crate::format::source::advice;
use crate::graph::operators::{self, QUANTIZERS};

pub(crate) const OPSETS: RangeInclusive<i64> = signature::MIN_OPSET..=signature::MAX_OPSET;

/// An empty list sets no limit.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Patterns over ids, in which `*` and `?` match any characters, `/` included.
    pub globs: Vec<String>,
    /// Operators, of which a case must contain one.
    pub ops: Vec<String>,
    pub dtypes: Vec<DType>,
    pub opsets: Opsets,
    pub tier: Tier,
    /// Users' cases, which replace the built-in ones and know no tiers.
    pub paths: Vec<PathBuf>,
    /// Any but 0 draws the cases' random data afresh.
    pub seed: u64,
}

/// The opsets to make cases at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Opsets {
    /// For each version that the tier has, the opset nearest to 11.
    #[default]
    Default,
    All,
    Only(Vec<i64>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    Smoke,
    #[default]
    Standard,
    Full,
}

impl Tier {
    pub(crate) const NAMED: [(&str, Self); 3] =
        [("smoke", Self::Smoke), ("standard", Self::Standard), ("full", Self::Full)];
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMED[*self as usize].0)
    }
}

impl FromStr for Tier {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let message = || format!("`{text}` is not a tier: choose smoke, standard or full");
        found
            .map(|&(_, tier)| tier)
            .ok_or_else(|| Error::Selection { message: message(), help: None })
    }
}

/// Reads `all`, or opsets separated by commas.
impl FromStr for Opsets {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        let opset = |part: &str| {
            let message = format!("`{part}` is not an opset: give numbers such as 11,13, or `all`");
            part.trim().parse().map_err(|_| Error::Selection { message, help: None })
        };
        text.split(',').map(opset).collect::<Result<_, _>>().map(Self::Only)
    }
}

/// The selected cases, sorted by id. To select nothing is an error.
pub fn select(selection: &Selection) -> Result<Vec<Case>, Error> {
    Ok(choose(selection)?.into_iter().map(|case| case.seeded(selection.seed)).collect())
}

fn choose(selection: &Selection) -> Result<Vec<Case>, Error> {
    let is_built_in = selection.paths.is_empty();
    let ops = selection.ops.iter().map(|op| operator(op, is_built_in));
    let ops = ops.collect::<Result<Vec<_>, _>>()?;
    let catalog = if is_built_in {
        check_opsets(&selection.opsets)?;
        Catalog::built_in(|name, text| {
            let may_hold = |op: &&str| text.contains(op) || QUANTIZERS.contains(op);
            (ops.is_empty() || ops.iter().any(may_hold))
                && (selection.globs.is_empty()
                    || selection.globs.iter().any(|g| may_match(g, name)))
        })?
    } else {
        Catalog::from_paths(&selection.paths)?
    };
    let request = selection.request(if is_built_in { selection.tier } else { Tier::Full });

    let mut offered = generate(&catalog, &request, &ops, "*")?;
    let folders = catalog.folders.iter().filter(|case| {
        let held = case.ops();
        // No filter can rule out a model that could not be read.
        let is_unread = held.is_empty() && case.opset == 0;
        is_unread
            || (ops.is_empty() || held.iter().any(|op| ops.contains(&op.as_str())))
                && (selection.dtypes.is_empty()
                    || case.dtype.is_some_and(|t| selection.dtypes.contains(&t)))
                && !matches!(&selection.opsets, Opsets::Only(only) if !only.contains(&case.opset))
    });
    offered.extend(folders.cloned());
    if selection.globs.is_empty() {
        offered.sort_by(|a, b| a.id.cmp(&b.id));
        return if offered.is_empty() { Err(nothing(selection, None, &[])) } else { Ok(offered) };
    }

    let mut chosen = BTreeMap::new();
    for glob in &selection.globs {
        let pattern = WildMatch::new(glob);
        let is_match = |case: &&Case| pattern.matches(&case.id);
        let mut matched: Vec<Case> = offered.iter().filter(is_match).cloned().collect();
        // An id that holds `*` or `?` names its own case, and no other.
        if let Some(named) = matched.iter().find(|case| case.id == *glob) {
            matched = vec![named.clone()];
        }
        // What the tier lacks is still given if the pattern spells it out.
        for tier in [request.tier, Tier::Full] {
            if matched.is_empty() {
                let request = Request { tier, ..spelt_out(glob, &request) };
                matched.extend(
                    generate(&catalog, &request, &ops, glob)?.iter().filter(is_match).cloned(),
                );
            }
        }
        let is_narrowed = !ops.is_empty() || request.opsets.is_some() || request.dtypes.is_some();
        if matched.is_empty() && !is_narrowed {
            return Err(nothing(selection, Some(glob), &offered));
        }
        chosen.extend(matched.into_iter().map(|case| (case.id.clone(), case)));
    }
    if chosen.is_empty() {
        return Err(nothing(selection, None, &offered));
    }
    Ok(chosen.into_values().collect())
}

/// The seed patterns of `explore` that have the selection's operators, types and opsets.
pub fn patterns(selection: &Selection) -> Result<Vec<Case>, Error> {
    let ops = selection.ops.iter().map(|op| operator(op, true)).collect::<Result<Vec<_>, _>>()?;
    generate(&Catalog::patterns()?, &selection.request(Tier::Standard), &ops, "*")
}

impl Selection {
    fn request(&self, tier: Tier) -> Request {
        let opsets = match &self.opsets {
            Opsets::Default => None,
            Opsets::All => Some(OPSETS.collect()),
            Opsets::Only(opsets) => Some(opsets.clone()),
        };
        Request { tier, opsets, dtypes: Some(self.dtypes.clone()).filter(|it| !it.is_empty()) }
    }
}

/// Users' models may hold operators of their own.
fn operator(name: &str, is_built_in: bool) -> Result<&str, Error> {
    match signature::resolve(name) {
        Err(error) if is_built_in => {
            Err(Error::Selection { message: error.to_string(), help: None })
        }
        resolved => Ok(resolved.unwrap_or(name)),
    }
}

fn check_opsets(opsets: &Opsets) -> Result<(), Error> {
    let Opsets::Only(opsets) = opsets else { return Ok(()) };
    opsets.iter().find(|opset| !OPSETS.contains(opset)).map_or(Ok(()), |opset| {
        let help = format!("opsets run from {} to {}", OPSETS.start(), OPSETS.end());
        Err(Error::Selection {
            message: format!("there are no cases at opset {opset}"),
            help: Some(help),
        })
    })
}

/// Whether a pattern could match an id from the file called `name`.
fn may_match(glob: &str, name: &str) -> bool {
    let literal = glob.split(['*', '?']).next().unwrap_or_default();
    literal.split_once('/').map_or(name.starts_with(literal), |(first, _)| first == name)
}

/// The request, with the opset and the type that a pattern names unless it already has some.
fn spelt_out(glob: &str, request: &Request) -> Request {
    let opset = glob.split('/').nth(1).and_then(|part| part.parse().ok());
    let dtype = glob.split('/').skip(1).take(2).find_map(|part| part.parse().ok());
    Request {
        tier: request.tier,
        opsets: request.opsets.clone().or(opset.map(|opset| vec![opset])),
        dtypes: request.dtypes.clone().or(dtype.map(|dtype| vec![dtype])),
    }
}

/// The cases that contain one of `ops`, from the files that `glob` could match.
fn generate(
    catalog: &Catalog,
    request: &Request,
    ops: &[&str],
    glob: &str,
) -> Result<Vec<Case>, Error> {
    let mut cases = Vec::new();
    let is_wanted = |op: &str| ops.is_empty() || ops.contains(&op);
    let is_id = request.tier == Tier::Full && !glob.contains(['*', '?']);
    for specs in &catalog.files {
        let mut expander = Expander::new(request);
        for spec in specs.iter().filter(|spec| may_match(glob, &spec.group.name)) {
            if is_id && !glob.contains(&spec.label) {
                continue;
            }
            let start = expander.cases.len();
            expander.add(spec)?;
            let holds_one = ops.is_empty() || operators::all(spec)?.into_iter().any(is_wanted);
            let is_kept = |case: &&Case| holds_one || case.ops.iter().any(|op| is_wanted(op));
            cases.extend(expander.cases[start..].iter().filter(is_kept).cloned());
        }
    }
    Ok(cases)
}

fn nothing(selection: &Selection, glob: Option<&str>, offered: &[Case]) -> Error {
    let Some(glob) = glob else {
        let help = "loosen the selection; `opgauge list --tier full` shows every case";
        let help = if selection.paths.is_empty() { help } else { "loosen the selection" };
        return Error::Selection { message: "no case is selected".into(), help: Some(help.into()) };
    };
    let name = glob.split('/').next().unwrap_or(glob);
    let below = format!("{}/", glob.trim_end_matches('/'));
    let is_unknown =
        !name.contains(['*', '?']) && catalog::built_in_names().all(|known| known != name);
    let help = if offered.iter().any(|case| case.id.starts_with(&below)) {
        Some(format!("a pattern must match the whole id: try '{below}*'"))
    } else if selection.paths.is_empty() && is_unknown {
        advice(name, catalog::built_in_names())
    } else {
        advice(glob, offered.iter().map(Case::id))
    };
    Error::Selection { message: format!("no case matches `{glob}`"), help }
}
