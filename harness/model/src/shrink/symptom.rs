//! Decides whether a smaller model fails in the same way, and keeps the smallest that does.

use std::cmp::Reverse;
use std::collections::HashSet;

use opgauge_engine::{Check, Checked, Expect, Obstacle};
use opgauge_results::shrink::Size;
use opgauge_results::{CaseResult, Stage, Status};

use super::size;
use crate::{Bench, Error, Piece};

/// Each attempt costs a conversion. Past this many, the best so far stands.
const MOST_ATTEMPTS: usize = 1500;

/// What the backend made of one piece.
pub(super) struct Sighting {
    pub result: CaseResult,
    /// `None` if the piece holds a node outside the reference.
    pub task: Option<Check>,
    pub log: String,
    /// It was judged as random data is, more tightly.
    pub independent: bool,
}

impl Sighting {
    /// `None` if the piece is not a valid model.
    pub fn of(piece: &Piece, bench: Bench, independent: bool) -> Result<Option<Self>, Error> {
        let case = piece.case("piece", independent);
        let task = match Check::new(&case, bench.target.profile(), Expect::Reference) {
            Ok(check) => Some(check),
            Err(Obstacle::Limit(_)) => None,
            Err(Obstacle::Case(_)) => return Ok(None),
        };
        let Checked { result, outcome } = match &task {
            Some(check) => bench.run(check)?,
            None => bench.run_unjudged("piece", piece)?,
        };
        Ok(Some(Self { result, task, log: outcome.log, independent }))
    }
}

pub(super) struct Search<'a> {
    bench: Bench<'a>,
    progress: &'a dyn Fn(Size),
    /// That of the first failure, so that a chain of small changes cannot drift to another.
    symptom: Symptom,
    pub best: Piece,
    pub seen: Sighting,
    pub attempts: usize,
}

impl<'a> Search<'a> {
    pub fn new(best: Piece, seen: Sighting, bench: Bench<'a>, progress: &'a dyn Fn(Size)) -> Self {
        Self { bench, progress, symptom: Symptom::of(&seen.result, &best), best, seen, attempts: 1 }
    }

    pub fn is_spent(&self) -> bool {
        self.attempts >= MOST_ATTEMPTS
    }

    /// Takes `piece` as the best if it fails in the same way.
    pub fn offer(&mut self, piece: Piece) -> Result<bool, Error> {
        let Some(seen) = Sighting::of(&piece, self.bench, self.seen.independent)? else {
            return Ok(false);
        };
        self.attempts += 1;
        let same = self.symptom.is_like(&Symptom::of(&seen.result, &piece));
        if same {
            (self.progress)(size(&piece));
            (self.best, self.seen) = (piece, seen);
        }
        Ok(same)
    }
}

struct Symptom {
    status: Status,
    stage: Option<Stage>,
    /// The vendor's words, without the model's names and without numbers.
    words: HashSet<String>,
}

impl Symptom {
    fn of(result: &CaseResult, piece: &Piece) -> Self {
        let message = match *result.status {
            // A wrong shape is another fault than a wrong value.
            Status::Wrong if result.missed == 0 => "misshapen",
            Status::Wrong | Status::Imprecise => "",
            _ => result.message.as_deref().unwrap_or_default(),
        };
        let nodes = piece.model.graph.node.iter();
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
    fn is_like(&self, smaller: &Self) -> bool {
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
