//! Finds which patterns match which ids without trying every pair.
//!
//! An id is words between slashes and commas. A glob can match only the ids that hold each word
//! that it spells out, so both sides are looked up by the rarest such word.

use std::collections::{BTreeSet, HashMap};

use super::{Entry, Pattern};

const SEPARATORS: [char; 2] = ['/', ','];

/// A pattern's place in a baseline: its entry, and its position there.
pub(super) type Place = (usize, usize);

/// The words of an id, and the id itself.
fn words(id: &str) -> impl Iterator<Item = &str> {
    id.split(SEPARATORS).chain([id])
}

/// Words that every id that matches the pattern holds.
fn spelt_out(pattern: &Pattern) -> Vec<&str> {
    match pattern.glob {
        None => vec![&pattern.text],
        Some(_) => pattern.text.split(SEPARATORS).filter(|word| !has_wildcard(word)).collect(),
    }
}

pub(super) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// A baseline's patterns, to be found by id.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Patterns {
    by_word: HashMap<String, Vec<Place>>,
    /// Those that spell out no word, such as `Reduce*`.
    wordless: Vec<Place>,
}

impl Patterns {
    pub fn new(entries: &[Entry]) -> Self {
        let all = || {
            let entries = entries.iter().enumerate();
            entries.flat_map(|(e, entry)| {
                entry.cases.iter().enumerate().map(move |(p, pattern)| ((e, p), pattern))
            })
        };
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for word in all().flat_map(|(_, pattern)| spelt_out(pattern)) {
            *counts.entry(word).or_default() += 1;
        }
        let mut index = Self::default();
        for (place, pattern) in all() {
            match spelt_out(pattern).into_iter().min_by_key(|word| counts[word]) {
                Some(word) => index.by_word.entry(word.to_owned()).or_default().push(place),
                None => index.wordless.push(place),
            }
        }
        index
    }

    /// The places of the patterns that match, in the order of the file.
    pub fn matching(&self, entries: &[Entry], id: &str) -> Vec<Place> {
        let near = words(id).filter_map(|word| self.by_word.get(word)).flatten();
        let near = near.chain(&self.wordless).copied();
        let mut found: Vec<Place> =
            near.filter(|&(e, p)| entries[e].cases[p].matches(id)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// Case ids, to be found by pattern.
pub(super) struct Ids<'a> {
    all: Vec<&'a str>,
    by_word: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> FromIterator<&'a str> for Ids<'a> {
    fn from_iter<I: IntoIterator<Item = &'a str>>(ids: I) -> Self {
        let all = Vec::from_iter(BTreeSet::from_iter(ids));
        let mut by_word: HashMap<_, Vec<_>> = HashMap::new();
        for &id in &all {
            for word in words(id) {
                let holders = by_word.entry(word).or_default();
                if holders.last() != Some(&id) {
                    holders.push(id);
                }
            }
        }
        Self { all, by_word }
    }
}

impl<'a> Ids<'a> {
    pub fn matching(&self, pattern: &Pattern) -> impl Iterator<Item = &'a str> {
        let holders = |word| self.by_word.get(word).map_or(&[][..], Vec::as_slice);
        let near = spelt_out(pattern).into_iter().map(holders).min_by_key(|ids| ids.len());
        near.unwrap_or(&self.all).iter().copied().filter(|id| pattern.matches(id))
    }
}
