//! Takes the paths of the user's machine out of a run, since reports are made to be sent on.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use opgauge_results::{BackendRecord, Run, SelectionRecord, Settings};
use regex::{Captures, Regex};

/// The run with each path below the working folder made relative, so that commands still work
/// there, and every other path that the user gave cut to its last part.
pub fn without_private_paths(run: &Run) -> Run {
    let paths = Paths::of(run, env::current_dir().ok(), env::home_dir());
    let hide = |text: &mut String| paths.hide(text);
    let hide_arguments = |selection: &mut SelectionRecord, settings: &mut Settings| {
        selection.cases.iter_mut().chain(&mut settings.profile).for_each(hide);
    };
    let mut run = run.clone();
    // Ids are made from the backends' own ids, so they come first.
    run.name_findings();
    hide_arguments(&mut run.selection, &mut run.settings);
    run.malformed.iter_mut().for_each(|malformed| hide(&mut malformed.message));
    let mut ids = BTreeMap::new();
    for backend in &mut run.backends {
        let whole = backend.id.clone();
        hide(&mut backend.id);
        // Two folders of one name must stay two backends.
        while ids.values().any(|id| *id == backend.id) {
            backend.id.push('\'');
        }
        ids.insert(whole, backend.id.clone());
        let texts = [&mut backend.spec, &mut backend.message, &mut backend.device];
        texts.into_iter().flatten().chain([&mut backend.profile]).for_each(hide);
        backend.options.values_mut().chain(backend.components.values_mut()).for_each(hide);
        if let Some(origin) = &mut backend.origin {
            hide(&mut origin.id);
            hide_arguments(&mut origin.selection, &mut origin.settings);
        }
    }
    for result in &mut run.results {
        if let Some(id) = ids.get(&result.backend) {
            result.backend.clone_from(id);
        }
        let tail = result.log.iter_mut().map(|log| &mut log.tail);
        tail.chain(&mut result.message)
            .chain(&mut result.hint)
            .chain(&mut result.notes)
            .for_each(hide);
        // Its name is made from the backend's id.
        if let Some(log) = &mut result.log {
            log.path.take_if(|_| !ids.contains_key(&result.backend));
        }
    }
    run
}

/// Gives a text that concerns these backends without the user's paths.
pub(crate) fn hider(backends: &[BackendRecord]) -> impl Fn(&str) -> String + use<> {
    let run = Run { backends: backends.to_vec(), ..Run::default() };
    let paths = Paths::of(&run, env::current_dir().ok(), env::home_dir());
    move |text| {
        let mut text = text.to_owned();
        paths.hide(&mut text);
        text
    }
}

/// The folders to hide. Only these are: node names, such as `/encoder/MatMul`, look like paths too.
struct Paths {
    pattern: Regex,
    working: Option<String>,
}

impl Paths {
    fn of(run: &Run, working: Option<PathBuf>, home: Option<PathBuf>) -> Self {
        let origins = run.backends.iter().flat_map(|backend| &backend.origin);
        let origins = origins.map(|origin| (&origin.selection, &origin.settings));
        let arguments = origins.chain([(&run.selection, &run.settings)]);
        let given = arguments
            .flat_map(|(selection, settings)| selection.cases.iter().chain(&settings.profile))
            .chain(run.backends.iter().flat_map(|b| b.options.values().chain(&b.spec)));
        let working = working.filter(|folder| folder.parent().is_some());
        let is_outside = |path: &&Path| !working.as_ref().is_some_and(|it| path.starts_with(it));
        let parents = given.map(Path::new).filter(is_outside).filter_map(Path::parent);
        let installs = env::var_os("OPGAUGE_HOME").map(PathBuf::from);
        let folders =
            parents.chain([&working, &home, &installs].into_iter().flatten().map(|it| &**it));
        let folders = folders.filter(|folder| folder.is_absolute() && folder.parent().is_some());
        let mut folders: Vec<String> =
            folders.map(|it| it.to_string_lossy().into_owned()).collect();
        folders.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
        let folders = folders.iter().map(|folder| regex::escape(folder.trim_end_matches('/')));
        // A run may have been made by someone else, whose home is not known here.
        let folders: Vec<_> = folders.chain([r"/(?:home|Users)/[\w.-]+".to_owned()]).collect();
        let pattern = format!(r"(^|[^\w./-])({})(/|$)", folders.join("|"));
        Self {
            pattern: Regex::new(&pattern).expect("the folders are escaped"),
            working: working.map(|folder| folder.to_string_lossy().into_owned()),
        }
    }

    fn hide(&self, text: &mut String) {
        if text.contains('/') {
            let short = |found: &Captures| {
                let is_working = self.working.as_deref() == Some(&found[2]);
                format!("{}{}{}", &found[1], if is_working { "." } else { "…" }, &found[3])
            };
            *text = self.pattern.replace_all(text, short).into_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_hidden_and_node_names_are_not() {
        let mut run = Run::default();
        run.selection.cases = vec!["/data/acme (new)/cases".into(), "/srv/job/own/cases".into()];
        let paths = Paths::of(&run, Some("/srv/job".into()), Some("/root".into()));
        for (text, shown) in [
            ("/data/acme (new)/cases/a/model.onnx", "…/cases/a/model.onnx"),
            ("files:dir=/srv/job/own/cases", "files:dir=./own/cases"),
            ("File \"/home/li.wei/x.py\", /root/y.py", "File \"…/x.py\", …/y.py"),
            ("/encoder/root/MatMul of /srv/jobs", "/encoder/root/MatMul of /srv/jobs"),
        ] {
            let mut text = text.to_owned();
            paths.hide(&mut text);
            assert_eq!(text, shown);
        }
    }
}
