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
    /// The packages have aarch64 wheels, so that `core` is offered.
    pub(crate) aarch64: bool,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) install: Vec<Recipe>,
    /// An environment of the converter's own, which is never emulated.
    pub(crate) converter: Option<Recipe>,
    pub(crate) patterns: Patterns,
    #[serde(rename = "variant")]
    pub(crate) variants: Vec<Variant>,
}

/// What holds when several options have certain values.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Variant {
    when: BTreeMap<String, Pattern>,
    /// The architecture that the backend must run on.
    arch: Option<String>,
    profile: Option<String>,
    defaults: BTreeMap<String, String>,
    pub(crate) addition: Option<Addition>,
    pub(crate) vulkan: bool,
}

/// Further packages, which make a build that is installed apart from the plain one.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Addition {
    pub(crate) name: String,
    pub(crate) packages: Vec<String>,
}

impl Variant {
    fn holds(&self, options: &BTreeMap<String, String>) -> bool {
        let matches = |(key, pattern): (&String, &Pattern)| {
            options.get(key).is_some_and(|value| pattern.matches_whole(value))
        };
        self.when.iter().all(matches)
            && self.arch.as_ref().is_none_or(|arch| arch == std::env::consts::ARCH)
    }
}

/// How to install a range of versions.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Recipe {
    pub(crate) below: Option<String>,
    pub(crate) python: Vec<String>,
    #[serde(default)]
    pub(crate) packages: Vec<String>,
    #[serde(default)]
    without_dependencies: Vec<String>,
}

impl Recipe {
    pub(crate) fn requirements(&self) -> impl Iterator<Item = &String> {
        self.packages.iter().chain(&self.without_dependencies)
    }

    /// The arguments of each `pip install`.
    pub(crate) fn steps(&self, version: &str, added: &[String]) -> Vec<Vec<String>> {
        let patch = version.rsplit('.').next().unwrap_or(version);
        let fill = |word: &String| word.replace("{version}", version).replace("{patch}", patch);
        let mut alone: Vec<_> = self.without_dependencies.iter().map(fill).collect();
        alone.extend((!alone.is_empty()).then(|| "--no-deps".to_owned()));
        let steps = [self.packages.iter().chain(added).map(fill).collect(), alone];
        steps.into_iter().filter(|step| !step.is_empty()).collect()
    }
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
        match &self.pattern {
            Some(pattern) if !pattern.matches_whole(value) => {
                Err(format!("`{key}` cannot be `{value}`; it must match {}", pattern.0))
            }
            _ => Ok(()),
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
        let defaults: Vec<_> = self.variants(&options).flat_map(|it| it.defaults.clone()).collect();
        for (key, default) in defaults {
            options.entry(key).or_insert(default);
        }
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
        let by_variant = self.variants(options).find_map(|variant| variant.profile.as_ref());
        by_option.or(by_variant).or(self.profile.as_ref()).map_or("standard", String::as_str)
    }

    /// Those that hold under these options.
    pub(crate) fn variants(
        &self,
        options: &BTreeMap<String, String>,
    ) -> impl Iterator<Item = &Variant> {
        self.variants.iter().filter(|variant| variant.holds(options))
    }
}
