//! Tests the generator through its public interface.

mod built_in;
mod data_sets;
mod draws;
mod graphs;
mod mistakes;
mod selection;
mod users;

use std::fs;

use opgauge_cases::{Built, Case, Error, Selection, select};

/// Every case of a file with this text.
fn read(text: &str) -> Result<Vec<Case>, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.toml");
    fs::write(&path, text).unwrap();
    select(&Selection { paths: vec![path], ..Selection::default() })
}

fn ids(cases: &[Case]) -> Vec<&str> {
    cases.iter().map(Case::id).collect()
}

#[track_caller]
fn build(cases: &[Case], id: &str) -> Built {
    let case = cases.iter().find(|case| case.id() == id);
    case.unwrap_or_else(|| panic!("{id} is not among {:#?}", ids(cases))).build().unwrap()
}
