//! `explore`, on correct variants of the reference and on a defect that tract has on every CPU (Celu
//! ignores alpha).

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::sandbox::Sandbox;

/// Every file below `dir`, by its path from there.
fn files(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            let inner = files(&entry.path()).into_iter();
            all.extend(inner.map(|(path, bytes)| (format!("{name}/{path}"), bytes)));
        } else {
            all.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    all
}

fn findings(sandbox: &Sandbox, dir: &str) -> Vec<Value> {
    sandbox.json(&format!("{dir}/findings.json"))["findings"].as_array().unwrap().clone()
}

#[test]
fn correct_variants_give_no_finding_on_graphs_of_many_operators() {
    let sandbox = Sandbox::new();
    let variants = "--backend reference:variant=forward --backend reference:variant=lanes";
    sandbox.expect(0, &format!("explore {variants} --count 400 --check --out out"));
    let record = sandbox.json("out/explore.json");
    assert_eq!(findings(&sandbox, "out"), [Value::Null; 0]);
    assert_eq!(record["graphs"], 400);
    assert!(record["operators"].as_array().unwrap().len() >= 100, "{record}");
    assert!(record["statuses"]["pass"].as_u64().unwrap() >= 760, "{record}");
}

#[test]
fn every_graph_keeps_to_the_selection() {
    let sandbox = Sandbox::new();
    let selection = "--op softmax,Pad --dtype f16 --opset 11,18";
    sandbox.expect(
        0,
        &format!("explore --backend reference {selection} --count 40 --keep-all --out out"),
    );
    sandbox.expect(0, &format!("run --cases out/all {selection} --backend reference --out again"));
    assert_eq!(sandbox.json("again/results.json")["results"].as_array().unwrap().len(), 40);
    let printed = sandbox.expect(2, "explore --backend reference --op Sin --dtype i8 --out none");
    assert!(printed.stderr.contains("no case is selected") && !sandbox.path("none").exists());
}

#[test]
fn a_users_own_files_are_never_replaced() {
    let sandbox = Sandbox::new();
    let explore = "explore --backend reference --op Abs --count 3 --keep-all --out out";
    for name in ["findings.json", "explore.json", "report.html", "cases", "all/000001/notes.txt"] {
        sandbox.write(&format!("out/{name}"), "mine");
        sandbox.expect(2, explore);
        assert_eq!(sandbox.read(&format!("out/{name}")), "mine");
        fs::remove_dir_all(sandbox.path("out")).unwrap();
    }
    sandbox.write("out/cases/mine/model.onnx", "mine");
    sandbox.expect(0, explore);
    sandbox.expect(0, &explore.replace('3', "2"));
    assert_eq!(fs::read_dir(sandbox.path("out/all")).unwrap().count(), 2);
    assert_eq!(sandbox.read("out/cases/mine/model.onnx"), "mine");
    sandbox.expect(0, "run Abs/11/f32/ordinary --backend reference --out run");
    sandbox.expect(2, "explore --backend reference --out run");
    sandbox.expect(2, "report out run --out both");
}

#[test]
fn a_seed_redraws_the_data_of_a_run_and_is_recorded() {
    let sandbox = Sandbox::new();
    let digest = |seed: &str| {
        sandbox.expect(0, &format!("run Sin/11/f32/ordinary --backend reference {seed} --out out"));
        sandbox.json("out/results.json")["results"][0]["digest"].clone()
    };
    let [usual, zero, other, seven, again] =
        ["", "--seed 0", "--seed 8", "--seed 7", "--seed 7"].map(digest);
    assert!(usual == zero && seven == again && seven != usual && seven != other);
    assert_eq!(sandbox.json("out/results.json")["seed"], 7);
    let run = opgauge_results::Run::read(&sandbox.path("out")).unwrap();
    assert!(run.rerun_command(&run.results[0]).contains(" --seed 7 "));
    sandbox.expect(2, "run Sin/11/f32/ordinary --backend reference --seed 8 --resume --out out");
}

#[cfg(feature = "tract")]
mod on_tract {
    use std::process::Command;
    use std::time::Duration;

    use super::*;

    fn celu(findings: &[Value]) -> &Value {
        let mut celu = findings.iter().filter(|it| it["title"] == "Celu: wrong values");
        celu.next().filter(|_| celu.next().is_none()).expect("one finding names Celu alone")
    }

    #[test]
    fn a_defect_is_shrunk_to_its_node_and_replays_whatever_the_jobs() {
        let sandbox = Sandbox::new();
        for jobs in [1, 2] {
            sandbox.expect(
                1,
                &format!("explore --op Celu --count 60 --keep-all --check -j {jobs} --out {jobs}"),
            );
        }
        assert!(files(&sandbox.path("1/all")) == files(&sandbox.path("2/all")));
        for record in ["findings.json", "explore.json"] {
            assert_eq!(sandbox.read(&format!("1/{record}")), sandbox.read(&format!("2/{record}")));
        }
        let found = findings(&sandbox, "1");
        let finding = celu(&found);
        assert!(
            finding["kind"] == "defect" && finding["graphs"].as_u64().unwrap() > 1,
            "{finding}"
        );
        assert_eq!(finding["conditions"][0], "`alpha` of Celu");
        let example = format!("1/cases/{}", finding["example"].as_str().unwrap());
        assert_eq!(sandbox.model(&format!("{example}/model.onnx")).graph.ops(), ["Celu"]);
        sandbox.expect(1, &format!("run --cases {example} --check --out again"));
        sandbox
            .expect(0, &format!("run --cases {example} --backend reference --check --out again"));
        assert!(sandbox.read("1/report.html").contains("= Celu("));
    }

    #[test]
    fn two_seeds_merge_and_a_baseline_fails_only_on_what_it_lacks() {
        let sandbox = Sandbox::new();
        let explore = "explore --op Celu --count 40";
        sandbox.expect(0, &format!("{explore} --seed 1 --out a --baseline known.json --bless"));
        sandbox.expect(0, &format!("{explore} --seed 2 --out b"));
        sandbox.expect(0, "report a b a --out both");
        let [a, b, both] = ["a", "b", "both"].map(|dir| celu(&findings(&sandbox, dir)).clone());
        let graphs = |finding: &Value| finding["graphs"].as_u64().unwrap();
        assert!(a["id"] == b["id"] && graphs(&both) == graphs(&a) + graphs(&b));
        assert_eq!(sandbox.json("both/explore.json")["graphs"], 80);
        let example = both["example"].as_str().unwrap();
        sandbox.expect(1, &format!("run --cases both/cases/{example} --check --out again"));

        sandbox.expect(0, &format!("{explore} --seed 1 --out a --baseline known.json"));
        sandbox.expect(0, "report b --out b --baseline both/findings.json");
        let id = a["id"].as_str().unwrap();
        sandbox.write("lacking.json", sandbox.read("both/findings.json").replace(id, "00000000"));
        let printed = sandbox.expect(1, "report a b --out both --baseline lacking.json").stdout;
        assert!(printed.contains(&format!("The gate failed on 1 finding:\n  {id}")), "{printed}");
    }

    #[test]
    fn an_interrupted_exploration_writes_what_it_has() {
        let sandbox = Sandbox::new();
        let mut command =
            sandbox.command("explore --op Celu --time 600 -j 1 --keep-all --check --out out");
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        while !sandbox.path("out/all/000060/model.onnx").exists() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(20));
        }
        let signal = format!("kill -INT {}", child.id());
        assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert_eq!(sandbox.json("out/explore.json")["complete"], false);
        celu(&findings(&sandbox, "out"));
    }
}
