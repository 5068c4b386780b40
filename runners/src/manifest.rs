//! What a backend declares about itself: `backends/README.md` describes each key.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::error::alternatives;
use crate::patterns::{Pattern, Patterns};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    pub description: String,
    pub licence: Option<String>,
    pub proprietary: bool,
    pub size: Option<String>,
    pub simulated: bool,
    pub default_version: Option<String>,
    pub options: BTreeMap<String, OptionRule>,
    pub(crate) package: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) calibration: bool,
    pub(crate) fixed_shapes: bool,
    pub(crate) errors_stand: bool,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) install: Vec<Recipe>,
    pub(crate) patterns: Patterns,
}

/// How to install a range of versions.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Recipe {
    pub(crate) below: Option<String>,
    pub(crate) python: Vec<String>,
    pub(crate) packages: Vec<String>,
    #[serde(default)]
    pub(crate) without_dependencies: Vec<String>,
}

/// The values that one option takes.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OptionRule {
    pub help: String,
    pub values: Vec<String>,
    pub default: Option<String>,
    pub required: bool,
    /// The value that switches the graph optimiser off.
    pub(crate) unoptimised: Option<String>,
    pub(crate) pattern: Option<Pattern>,
    pub(crate) profiles: BTreeMap<String, String>,
}

impl OptionRule {
    fn check(&self, key: &str, value: &str) -> Result<(), String> {
        if !self.values.is_empty() && !self.values.iter().any(|known| known == value) {
            let advice = alternatives(value, self.values.iter().map(String::as_str));
            return Err(format!("`{key}` cannot be `{value}`; {advice}"));
        }
        let Some(Pattern(pattern)) = &self.pattern else { return Ok(()) };
        match regex::Regex::new(&format!("^(?:{pattern})$")) {
            Ok(whole) if whole.is_match(value) => Ok(()),
            _ => Err(format!("`{key}` cannot be `{value}`; it must match {pattern}")),
        }
    }
}

impl Manifest {
    /// Checks the options given, and fills in the defaults of the rest.
    pub(crate) fn settle_options(
        &self,
        given: &[(String, String)],
    ) -> Result<BTreeMap<String, String>, String> {
        for (key, value) in given {
            let rule = self.options.get(key).ok_or_else(|| {
                let advice = alternatives(key, self.options.keys().map(String::as_str));
                format!("there is no option `{key}`; {advice}")
            })?;
            rule.check(key, value)?;
        }
        let mut options: BTreeMap<_, _> = given.iter().cloned().collect();
        for (key, rule) in &self.options {
            match &rule.default {
                _ if options.contains_key(key) => {}
                Some(default) => drop(options.insert(key.clone(), default.clone())),
                None if rule.required => {
                    return Err(format!("the option `{key}` is required. {}", rule.help));
                }
                None => {}
            }
        }
        Ok(options)
    }

    pub(crate) fn profile_for(&self, options: &BTreeMap<String, String>) -> &str {
        let by_option =
            self.options.iter().find_map(|(key, rule)| rule.profiles.get(options.get(key)?));
        by_option.or(self.profile.as_ref()).map_or("standard", String::as_str)
    }
}
