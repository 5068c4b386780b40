//! The record of `shrink`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::audit::Finding;
use crate::store::read_record;
use crate::{BackendRecord, Element, Error, Host, Input, Node};

pub const SHRINK_FILE: &str = "shrink.json";
pub const SCRIPT_FILE: &str = "reproduce.py";
pub const REPORT_FILE: &str = "bug-report.md";

/// The content of shrink.json. It describes the reproducer, and names nothing of the original.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shrunk {
    pub format: u32,
    pub tool_version: Option<String>,
    /// The digest of each file written beside this one.
    pub files: BTreeMap<String, String>,
    pub host: Option<Host>,
    pub backend: BackendRecord,
    #[serde(flatten)]
    pub finding: Finding,
    pub worst: Vec<Element>,
    /// The last lines that the backend printed.
    pub log: String,
    pub opset: i64,
    pub inputs: Vec<Input>,
    pub nodes: Vec<Node>,
    pub before: Size,
    pub after: Size,
    /// How many models the backend was given.
    pub attempts: usize,
    /// What is left of the original.
    pub remains: Vec<String>,
    pub notes: Vec<String>,
    pub has_script: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub nodes: usize,
    /// Of the inputs and weights.
    pub elements: usize,
    /// Of the model's file.
    pub bytes: usize,
}

impl Shrunk {
    /// Reads the record in a reproducer's folder.
    pub fn read(dir: &Path) -> Result<Self, Error> {
        read_record(&dir.join(SHRINK_FILE), "record of a reproducer", |it: &Self| it.format)
    }
}
