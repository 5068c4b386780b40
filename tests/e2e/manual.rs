//! What the README and the manual show: their commands, their TOML and their links.
//! The examples of case files are tested beside the generator.

use std::fs;
use std::path::{Path, PathBuf};

use opgauge_engine::Profile;
use opgauge_results::Baseline;
use opgauge_runners::Backend;

use crate::net::transformer;
use crate::sandbox::Sandbox;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.chain([root.join("README.md")]).filter(|it| it.extension().is_some_and(|e| e == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// The arguments of each `opgauge` command, up to any comment, pipe or redirection.
fn commands(page: &str) -> Vec<Vec<String>> {
    let page = page.replace("\\\n", "");
    let lines = blocks(&page, "sh").chain(blocks(&page, "console")).flat_map(str::lines);
    let commands = lines.filter_map(|line| line.trim_start_matches("$ ").strip_prefix("opgauge "));
    let words = commands.map(|command| shlex::split(command).unwrap().into_iter());
    words
        .map(|words| words.take_while(|word| !["|", ">", "&&"].contains(&&**word)).collect())
        .collect()
}

#[test]
fn every_command_is_understood_and_those_that_need_nothing_else_run() {
    let mut ran = 0;
    for (path, page) in pages() {
        for mut arguments in commands(&page) {
            let has = |part: &str| arguments.iter().any(|word| word.contains(part));
            let is_quick = has("smoke") || has("--op") || has("model.onnx") || has("Celu");
            let is_whole = is_quick && !has("--backend") && cfg!(feature = "tract");
            arguments.extend((!is_whole).then(|| "--help".to_owned()));
            let sandbox = Sandbox::new();
            sandbox.save("model.onnx", &transformer(1.0, 1.0));
            let output = sandbox.command("").args(&arguments).output().unwrap();
            let printed = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{}: {arguments:?}\n{printed}", path.display());
            for spec in arguments.windows(2).filter(|pair| pair[0] == "--backend") {
                assert!(
                    spec[1].contains(".toml") || Backend::resolve(&spec[1]).is_ok(),
                    "{spec:?}"
                );
            }
            ran += usize::from(is_whole);
        }
    }
    assert!(ran >= 4 || !cfg!(feature = "tract"), "only {ran} commands ran");
}

#[test]
fn every_baseline_profile_and_backend_file_is_valid() {
    let sandbox = Sandbox::new();
    let (file, mut read) = (sandbox.path("example.toml"), 0);
    let given = file.to_str().unwrap();
    for (path, page) in pages() {
        for block in blocks(&page, "toml") {
            sandbox.write("example.toml", block);
            match path.file_stem().unwrap().to_str().unwrap() {
                "nightly" => drop(Baseline::read(&file).unwrap()),
                "judging" => drop(Profile::load(given).unwrap()),
                "own-backends" if block.contains("host") => {
                    Backend::resolve(&format!("{given}:host=board")).unwrap();
                }
                "own-backends" => drop(Backend::resolve(given).unwrap()),
                _ => continue,
            }
            read += 1;
        }
    }
    assert!(read >= 4, "only {read} examples were read");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, page) in pages() {
        let prose = page.split("```").step_by(2);
        let links =
            prose.flat_map(|text| text.split("](").skip(1)).filter_map(|it| it.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            let has_heading = |text: String| {
                let headings = text.lines().filter_map(|line| line.split_once("# "));
                headings
                    .map(|it| it.1.to_lowercase().replace(' ', "-").replace([',', '`'], ""))
                    .any(|it| it == anchor)
            };
            assert!(
                anchor.is_empty() || has_heading(fs::read_to_string(target).unwrap()),
                "{link}"
            );
        }
    }
}
