//! Decides whether two models fail in the same way.

use std::cmp::Reverse;
use std::collections::HashSet;

use opgauge_results::{CaseResult, Element, Stage, Status};

use super::Sample;

pub(super) struct Symptom {
    status: Status,
    stage: Option<Stage>,
    /// The vendor's words, without the model's names and without numbers.
    words: HashSet<String>,
}

impl Symptom {
    pub fn of(result: &CaseResult, sample: &Sample) -> Self {
        let is_finite = |it: &Element| it.got.decimal.parse().is_ok_and(f64::is_finite);
        let message = match *result.status {
            // A wrong shape is another fault than a wrong value.
            Status::Wrong if result.missed == 0 => "misshapen",
            // So is a NaN or an infinity.
            Status::Wrong if !result.worst.first().is_none_or(is_finite) => "special",
            Status::Wrong | Status::Imprecise => "",
            _ => result.message.as_deref().unwrap_or_default(),
        };
        let nodes = sample.nodes().into_iter();
        let names =
            nodes.flat_map(|node| node.input.iter().chain(&node.output).chain([&node.name]));
        // A name that is one plain word cannot be told from the vendor's own.
        let mut names: Vec<_> =
            names.filter(|name| !name.chars().all(char::is_alphabetic)).collect();
        names.sort_by_key(|name| Reverse(name.len()));
        let nameless = names.iter().fold(message.to_owned(), |text, name| without(&text, name));
        let words = nameless.split(|c: char| !c.is_alphanumeric());
        let words = words.filter(|word| word.len() > 2 && word.chars().all(char::is_alphabetic));
        Self {
            status: *result.status,
            stage: result.stage,
            words: words.map(str::to_owned).collect(),
        }
    }

    /// A smaller model may draw fewer complaints than the first, but no new kind.
    pub fn is_like(&self, smaller: &Self) -> bool {
        let shared = smaller.words.intersection(&self.words).count();
        (self.status, self.stage) == (smaller.status, smaller.stage)
            && self.words.is_empty() == smaller.words.is_empty()
            && shared * 10 >= smaller.words.len() * 9
    }
}

/// Blanks `word` wherever it is not part of a longer one.
fn without(text: &str, word: &str) -> String {
    let (mut result, mut start) = (String::new(), 0);
    for (at, _) in text.match_indices(word) {
        let sides = [text[..at].chars().next_back(), text[at + word.len()..].chars().next()];
        if !sides.into_iter().flatten().any(char::is_alphanumeric) {
            result.extend([&text[start..at], " "]);
            start = at + word.len();
        }
    }
    result + &text[start..]
}
