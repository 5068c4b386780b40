//! What a backend's message says, apart from what varies between cases.

use opgauge_onnx::{DType, signature};

use crate::{CaseResult, Status};

/// Complaints that any number of unrelated faults lead to.
const VAGUE: [&str; 15] = [
    "out of range",
    "out of bounds",
    "range check",
    "index dim",
    "index len",
    "unwrap",
    "unify",
    "mismatch",
    "shape error",
    "incompatible shapes",
    "broad cast",
    "could not broadcast",
    "forward returned",
    "wrote no model",
    "failed to finalize",
];
/// A bad access, or an allocator that noticed one.
const MEMORY_FAULTS: [&str; 8] = [
    "SIGSEGV",
    "SIGBUS",
    "malloc()",
    "malloc_consolidate",
    "free()",
    "double free",
    "corrupted",
    "munmap_chunk",
];

/// Whether the process died of a bad access to memory. How it dies then differs from run to run.
pub fn is_memory_fault(result: &CaseResult) -> bool {
    let message = result.message.as_deref().unwrap_or_default();
    result.status == Status::Crash && MEMORY_FAULTS.iter().any(|sign| message.contains(sign))
}

/// Whether failures with this message may be taken to have one cause, in any operator.
pub fn is_telling(result: &CaseResult) -> bool {
    let message = result.message.as_deref().unwrap_or_default().to_lowercase();
    let words = message.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let text = words.collect::<Vec<_>>().join(" ");
    match *result.status {
        Status::Unsupported => true,
        // One last line may be a cause, and another only the last thing that was printed.
        Status::Crash if is_memory_fault(result) => text.contains("check failed"),
        Status::Crash if text.contains("sigfpe") => false,
        Status::Error | Status::Crash => {
            !gist(result).is_empty() && !VAGUE.iter().any(|words| text.contains(words))
        }
        _ => false,
    }
}

/// The message's words in lower case, without numbers, paths, types and the model's own names.
/// Ids are made from these.
pub(super) fn gist(result: &CaseResult) -> String {
    let is_own = |word: &str| {
        let mut names = result.nodes.iter().flat_map(|it| it.inputs.iter().chain(&it.outputs));
        // A name that is one plain word cannot be told from the vendor's own words.
        result.nodes.iter().any(|node| node.name == word)
            || (word.contains('_') && names.any(|name| name == word))
    };
    let varies = |word: &str| {
        word.chars().count() < 2
            || word.contains(|c: char| c.is_ascii_digit())
            || ["float", "double", "bool", "input", "output"].contains(&&*word.to_lowercase())
            || DType::WITH_STRING.iter().any(|dtype| dtype.name() == word)
            || !signature::history(word).is_empty() && word.starts_with(char::is_uppercase)
            || is_own(word)
    };
    let message = result.message.as_deref().unwrap_or_default();
    let is_name = |token: &&str| token.contains('/') || token.matches(['\'', '`']).count() > 1;
    let words = (message.split_whitespace().filter(|token| !is_name(token)))
        .flat_map(|token| token.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|word| !varies(word) && !result.ops.iter().any(|op| op == word));
    let mut kept: Vec<String> = Vec::new();
    // A list of operators repeats its words once for each.
    for word in words.flat_map(|word| word.split('_')).filter(|word| word.len() > 1) {
        let word = word.to_lowercase();
        if !kept.contains(&word) {
            kept.push(word);
        }
    }
    kept.join(" ")
}

/// The graph's operators that the message names.
pub fn named_ops(result: &CaseResult) -> Vec<&String> {
    let message = result.message.as_deref().unwrap_or_default();
    let words = || message.split(|c: char| !c.is_alphanumeric());
    let is_named = |op: &&String| words().any(|word| op.rsplit('.').next() == Some(word));
    result.ops.iter().filter(is_named).collect()
}
