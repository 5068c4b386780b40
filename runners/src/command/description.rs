//! The TOML description of a toolchain made of programs. See docs/own-backends.md.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::template::Template;
use super::tensor_files::TensorFiles;
use crate::error::alternatives;
use crate::patterns::{Pattern, Patterns};
use crate::{Manifest, OptionRule};

const FORMAT: i64 = 1;
/// Placeholders that have a value before any job.
pub(super) const START_PLACEHOLDERS: [&str; 1] = ["here"];
const JOB_PLACEHOLDERS: [&str; 6] = ["model", "dir", "case", "remote_dir", "inputs", "outputs"];
const TENSOR_PLACEHOLDERS: [&str; 8] =
    ["index", "name", "dtype", "shape", "dims", "node", "slot", "set"];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Description {
    #[serde(rename = "format")]
    _format: Option<i64>,
    pub(crate) name: Option<String>,
    #[serde(default)]
    description: String,
    pub(super) device: Option<Template>,
    profile: Option<String>,
    #[serde(default)]
    simulated: bool,
    #[serde(default)]
    pub(super) env: BTreeMap<String, Template>,
    #[serde(default)]
    pub(super) options: BTreeMap<String, OptionRule>,
    pub(super) commands: Commands,
    pub(super) remote: Option<Remote>,
    #[serde(default)]
    pub(super) files: BTreeMap<String, Template>,
    #[serde(default)]
    pub(super) lists: BTreeMap<String, List>,
    #[serde(default)]
    pub(super) inputs: TensorFiles,
    #[serde(default)]
    pub(super) outputs: TensorFiles,
    pub(super) calibration: Option<TensorFiles>,
    #[serde(default)]
    patterns: Patterns,
    #[serde(default)]
    pub(super) report: Reporting,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Commands {
    #[serde(default)]
    pub(super) version: Steps,
    #[serde(default)]
    pub(super) convert: Steps,
    #[serde(default)]
    pub(super) push: Steps,
    pub(super) run: Steps,
    #[serde(default)]
    pub(super) pull: Steps,
}

/// One step or a list of them.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Steps(pub(super) Vec<Step>);

#[derive(Debug)]
pub(super) struct Step {
    pub(super) arguments: Vec<Template>,
    pub(super) site: Site,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Site {
    Local,
    Remote,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Remote {
    /// A command that gives its last argument to a shell on the device, as ssh and adb do.
    pub(super) shell: Vec<Template>,
    /// Where each job's folder is made.
    pub(super) dir: Option<Template>,
}

/// A placeholder with one item for each input or output.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct List {
    pub(super) each: Side,
    pub(super) item: Template,
    pub(super) separator: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Side {
    Input,
    Output,
}

/// What can be read from the toolchain's log.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Reporting {
    pub(super) version: Option<Pattern>,
    pub(super) cosine: Option<Pattern>,
    pub(super) placement: Vec<Pattern>,
    pub(super) on_device: Vec<String>,
    pub(super) always_on_device: bool,
}

impl TryFrom<toml::Value> for Steps {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value.as_array().filter(|items| items.first().is_some_and(|item| !item.is_str())) {
            Some(steps) => steps.iter().map(Step::parse).collect::<Result<_, _>>().map(Self),
            None => Ok(Self(vec![Step::parse(&value)?])),
        }
    }
}

impl Step {
    fn parse(value: &toml::Value) -> Result<Self, String> {
        const SHAPE: &str = "a command is a list of strings, such as [\"tool\", \"{model}\"], or \
                             { remote = [...] }; no shell splits it";
        let (list, site) = match value.get("remote") {
            Some(list) if value.as_table().is_some_and(|it| it.len() == 1) => (list, Site::Remote),
            _ => (value, Site::Local),
        };
        let list = list.as_array().filter(|list| !list.is_empty()).ok_or(SHAPE)?;
        let arguments = list.iter().map(|item| item.as_str().ok_or(SHAPE)?.to_owned().try_into());
        Ok(Self { arguments: arguments.collect::<Result<_, String>>()?, site })
    }
}

impl Commands {
    /// The steps of a job.
    pub(super) fn job_steps(&self) -> impl Iterator<Item = &Step> {
        [&self.convert, &self.push, &self.run, &self.pull].into_iter().flat_map(|steps| &steps.0)
    }
}

impl Description {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let table: toml::Table = toml::from_str(text).map_err(explain)?;
        if let Some(format) = table.get("format").filter(|it| it.as_integer() != Some(FORMAT)) {
            return Err(format!(
                "this release reads format {FORMAT}, not {format}; a newer opgauge may read it"
            ));
        }
        let description: Self = toml::from_str(text).map_err(explain)?;
        description.check_structure()?;
        description.check_placeholders()?;
        Ok(description)
    }

    pub(crate) fn manifest(&self) -> Manifest {
        Manifest {
            description: self.description.clone(),
            simulated: self.simulated,
            options: self.options.clone(),
            profile: self.profile.clone(),
            calibration: self.calibration.is_some(),
            fixed_shapes: true,
            patterns: self.patterns.clone(),
            ..Manifest::default()
        }
    }

    fn check_structure(&self) -> Result<(), String> {
        if self.name.as_ref().is_some_and(|it| it.is_empty() || it.contains(['@', ':', '/'])) {
            return Err("`name` cannot be empty or hold @, : or /".into());
        }
        let mut steps = self.commands.job_steps().chain(&self.commands.version.0);
        let has_shell = self.remote.as_ref().is_some_and(|remote| !remote.shell.is_empty());
        if !has_shell && (self.remote.is_some() || steps.any(|step| step.site == Site::Remote)) {
            return Err("remote commands need `shell` in a [remote] table".into());
        }
        let built_in =
            [&START_PLACEHOLDERS[..], &JOB_PLACEHOLDERS, &TENSOR_PLACEHOLDERS, &["path"]];
        let mut taken = built_in.concat();
        for name in self.options.keys().chain(self.lists.keys()) {
            if taken.contains(&name.as_str()) {
                return Err(format!("`{name}` is already a placeholder; choose another name"));
            }
            taken.push(name);
        }
        for Pattern(pattern) in &self.report.placement {
            if !pattern.capture_names().any(|name| name == Some("target")) {
                return Err(format!("the placement pattern {pattern} has no group (?<target>…)"));
            }
        }
        if !self.report.placement.is_empty() && self.report.on_device.is_empty() {
            return Err("`placement` needs `on_device`, the targets that are the device".into());
        }
        self.files.keys().try_for_each(|path| super::tensor_files::check_inside(path))
    }

    fn check_placeholders(&self) -> Result<(), String> {
        let options = self.options.keys().map(String::as_str);
        let at_start: Vec<&str> = START_PLACEHOLDERS.into_iter().chain(options).collect();
        let lists = self.lists.keys().map(String::as_str).collect::<Vec<_>>();
        let in_job = [&at_start[..], &JOB_PLACEHOLDERS, &lists].concat();
        let in_path = [&at_start[..], &TENSOR_PLACEHOLDERS].concat();
        let in_item = [&in_path[..], &["path", "dir", "remote_dir"]].concat();

        let remote = self.remote.iter().flat_map(|remote| remote.shell.iter().chain(&remote.dir));
        let version = self.commands.version.0.iter().flat_map(|step| &step.arguments);
        check(remote.chain(version).chain(&self.device), &at_start)?;
        let steps = self.commands.job_steps().flat_map(|step| &step.arguments);
        check(steps.chain(self.files.values()).chain(self.env.values()), &in_job)?;
        let tensors = [&self.inputs, &self.outputs].into_iter().chain(&self.calibration);
        check(tensors.flat_map(|files| files.path.iter().chain(&files.other_paths)), &in_path)?;
        check(self.lists.values().map(|list| &list.item), &in_item)
    }
}

fn check<'a>(templates: impl Iterator<Item = &'a Template>, known: &[&str]) -> Result<(), String> {
    match templates.flat_map(Template::placeholders).find(|name| !known.contains(name)) {
        Some(name) => Err(format!(
            "there is no placeholder {{{name}}} where it is used; {}",
            alternatives(name, known.iter().copied())
        )),
        None => Ok(()),
    }
}

/// The parser's message, which shows the line, with a suggestion for a misspelt word.
fn explain(error: toml::de::Error) -> String {
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let misspelt = quoted.next().filter(|_| error.message().starts_with("unknown "));
    let advice = misspelt.map(|word| opgauge_onnx::did_you_mean(word, quoted));
    format!("{}{}", error.to_string().trim_end(), advice.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mistake_is_named() {
        let run = "[commands]\nrun = ['x']\n";
        for (text, expected) in [
            (format!("{run}convret = ['x']"), "did you mean `convert`?"),
            (format!("{run}convert = ['x', '{{modle}}']"), "did you mean `model`?"),
            (format!("{run}version = ['x', '{{model}}']"), "no placeholder {model}"),
            (format!("{run}convert = 'x --flag'"), "a list of strings"),
            (format!("{run}convert = []"), "a list of strings"),
            (format!("{run}pull = {{ remote = ['x'] }}"), "[remote]"),
            (format!("format = 2\nnew_key = 1\n{run}"), "newer opgauge"),
            (format!("{run}[inputs]\nformat = 'npz'"), "did you mean `npy`?"),
            (format!("{run}[patterns]\nunsupported = ['(']"), "line 4"),
            (format!("{run}[options.model]"), "already a placeholder"),
            (format!("{run}[files]\n'../x' = ''"), "outside"),
            (format!("{run}[report]\nplacement = ['NPU']"), "target"),
        ] {
            let complaint = Description::parse(&text).unwrap_err();
            assert!(complaint.contains(expected), "{text}\n{complaint}");
        }
    }
}
