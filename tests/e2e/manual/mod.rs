//! Runs the commands of the README and the manual, and checks their output, their TOML and their
//! links. The examples of case files are also tested beside the generator.

mod page;

use std::fs;
use std::process::Command;

use opgauge_engine::Profile;
use opgauge_results::Baseline;
use opgauge_runners::Backend;

use crate::net::transformer;
use crate::sandbox::{Sandbox, binary};
use page::{Block, Page, root};

/// Runs a line of bash in the page's folder, and gives its exit status and all that it printed.
fn bash(sandbox: &Sandbox, line: &str, is_nightly: bool) -> (Option<i32>, String) {
    let path = std::env::var_os("PATH").unwrap();
    let folders = [sandbox.path("bin"), binary().parent().unwrap().to_owned()];
    let path = std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&path)));
    let mut command = Command::new("bash");
    command.args(["-eo", "pipefail", "-c", &format!("exec 2>&1\n{line}")]);
    command.current_dir(sandbox.path("")).env("PATH", path.unwrap()).env("root", root());
    if !is_nightly {
        command.env("OPGAUGE_HOME", sandbox.path("home"));
    }
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Follows a page from top to bottom, as a reader would, and says where it is not true.
fn follow(page: &Page, is_nightly: bool) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.save("model.onnx", &transformer(1.0, 1.0));
    let set_up = format!("tests/manual/{}.sh", page.name);
    if is_nightly && root().join(&set_up).exists() {
        let (status, printed) = bash(&sandbox, &format!("source \"$root/{set_up}\""), true);
        assert_eq!(status, Some(0), "{set_up}: {printed}");
    }
    let runs = |it: &Block| it.value("tested-by").is_none() && (is_nightly || !it.has("nightly"));
    let mut untrue = Vec::new();
    for block in page.blocks().filter(runs) {
        block.value("file").into_iter().for_each(|name| sandbox.write(name, block.body));
        let examples = block.examples();
        for (at, example) in examples.iter().enumerate() {
            let wanted = block.value("status").filter(|_| at + 1 == examples.len()).unwrap_or("0");
            let (status, printed) = bash(&sandbox, &example.command, is_nightly);
            let fault = match block.first_missing(&example.shown, &printed) {
                _ if status != wanted.parse().ok() => format!("exits with {status:?}"),
                Some(line) => format!("does not print `{line}`"),
                None => continue,
            };
            untrue.push(format!("{}: `{}` {fault}:\n{printed}", page.name, example.command));
        }
    }
    untrue
}

#[test]
#[cfg(feature = "tract")]
fn every_command_that_needs_no_toolchain_prints_what_the_page_shows() {
    let untrue: Vec<_> = Page::all().iter().flat_map(|page| follow(page, false)).collect();
    assert!(untrue.is_empty(), "{}", untrue.join("\n"));
}

#[test]
#[ignore = "needs the toolchains: .ci/nightly manual"]
fn every_other_command_prints_what_the_page_shows() {
    let mut pages = Page::all();
    pages.retain(|page| page.blocks().any(|block| block.has("nightly")));
    let untrue: Vec<_> = pages.iter().flat_map(|page| follow(page, true)).collect();
    assert!(untrue.is_empty(), "{}", untrue.join("\n"));
}

/// A flag that is renamed fails here, and does not wait for the night.
#[test]
fn every_command_that_runs_elsewhere_is_understood_and_names_its_test() {
    let sandbox = Sandbox::new();
    for page in Page::all() {
        for block in page.blocks().filter(|it| it.has("nightly") || it.value("tested-by").is_some())
        {
            let test = block.value("tested-by").unwrap_or(".ci/nightly");
            assert!(root().join(test).exists(), "{}: there is no {test}", page.name);
            for example in block.examples() {
                let Some(line) = example.command.strip_prefix("opgauge ") else { continue };
                let words = shlex::split(line).unwrap().into_iter();
                let words: Vec<_> =
                    words.take_while(|it| !["|", ">", "&&"].contains(&&**it)).collect();
                let output = sandbox.command("").args(&words).arg("--help").output().unwrap();
                assert!(output.status.success(), "{}: {line}\n{output:?}", page.name);
                for spec in words.windows(2).filter(|pair| pair[0] == "--backend") {
                    assert!(
                        spec[1].contains(".toml") || Backend::resolve(&spec[1]).is_ok(),
                        "{spec:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn every_baseline_profile_and_backend_file_is_valid() {
    let sandbox = Sandbox::new();
    let file = sandbox.path("example.toml");
    let given = file.to_str().unwrap();
    for page in Page::all() {
        for block in page.blocks().filter(|block| block.language == "toml") {
            sandbox.write("example.toml", block.body);
            let has = |key| block.body.contains(key);
            if has("[[known]]") {
                Baseline::read(&file).unwrap();
            } else if has("extends") {
                Profile::load(given).unwrap();
            } else if has("[commands]") {
                let options = if has("[remote]") { ":host=board" } else { "" };
                Backend::resolve(&format!("{given}{options}")).unwrap();
            } else {
                assert!(has("[[case]]") || has("dependencies]"), "{}: {}", page.name, block.body);
            }
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for page in Page::all() {
        let (path, prose) = (&page.path, page.prose());
        let links =
            prose.flat_map(|text| text.split("](").skip(1)).filter_map(|it| it.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            let has_heading = |text: String| {
                let headings = text.lines().filter_map(|line| line.split_once("# "));
                headings
                    .map(|it| {
                        it.1.to_lowercase()
                            .replace(' ', "-")
                            .replace([',', '`', '\'', ':', '.'], "")
                    })
                    .any(|it| it == anchor)
            };
            assert!(
                anchor.is_empty() || has_heading(fs::read_to_string(target).unwrap()),
                "{}: {link}",
                page.name
            );
        }
    }
}
