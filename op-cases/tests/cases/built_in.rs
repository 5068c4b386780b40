//! The built-in files, the manual's examples and the stored sample are all valid.

use std::fs;
use std::path::{Path, PathBuf};

use opgauge_cases::{Selection, Tier, select};

use crate::{ids, read};

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn every_built_in_file_is_valid_is_called_after_its_ids_and_says_why() {
    let (mut names, mut total) = (Vec::new(), 0);
    for entry in walkdir::WalkDir::new(in_crate("cases")).min_depth(2) {
        let path = entry.unwrap().into_path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let cases = select(&Selection { paths: vec![path], ..Selection::default() });
        for case in cases.unwrap_or_else(|error| panic!("{error}")) {
            assert!(case.id().starts_with(&format!("{name}/")), "{} is in {name}.toml", case.id());
            assert!(!case.why().is_empty(), "{} has no `why`", case.id());
            total += 1;
        }
        assert!(!names.contains(&name), "two files are called {name}.toml");
        names.push(name);
    }
    let full = select(&Selection { tier: Tier::Full, ..Selection::default() }).unwrap();
    assert_eq!(full.len(), total);
}

#[test]
fn every_example_in_the_manual_is_valid() {
    let manual = fs::read_to_string(in_crate("../docs/cases.md")).unwrap();
    let examples = manual.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap());
    let examples = examples.map(|block| block.split_once('\n').unwrap().1);
    let cases: Vec<_> = examples.flat_map(|text| read(text).unwrap()).collect();
    let quoted = "MaxPool/11/f32/windows,values,c=3,ceil_mode=1,strides=2_3,pads=uneven";
    assert!(manual.contains(quoted) && ids(&cases).contains(&quoted), "{:#?}", ids(&cases));
    assert!(cases.iter().all(|case| case.build().is_ok()));
}

#[test]
fn a_format_1_file_keeps_its_ids() {
    let cases = read(include_str!("samples/format-1.toml")).unwrap();
    let stored: Vec<_> = include_str!("samples/format-1.ids").lines().collect();
    let own: Vec<_> =
        cases.iter().filter(|case| case.why() == "A stored sample.").cloned().collect();
    assert_eq!(ids(&own), stored);
    assert!(cases.iter().all(|case| case.build().is_ok()));
}

#[test]
fn every_pattern_is_valid_and_embedded() {
    let selection = Selection { paths: vec![in_crate("patterns")], ..Selection::default() };
    let written = select(&selection).unwrap_or_else(|error| panic!("{error}"));
    assert!(written.iter().all(|case| case.build().is_ok() && !case.why().is_empty()));
    let label = |case: &opgauge_cases::Case| {
        let parts: Vec<_> = case.id().split('/').collect();
        format!("{}/{}", parts[0], parts[3])
    };
    let embedded = opgauge_cases::patterns(&Selection::default()).unwrap();
    let labels = |cases: &[_]| cases.iter().map(label).collect::<std::collections::BTreeSet<_>>();
    assert_eq!(labels(&embedded), labels(&written));
}
