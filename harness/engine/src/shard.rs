//! Divides a selection into shards that are balanced and that change little when it grows.
//!
//! Each case hashes to a shard, and moves on to the next only if that one already has its share.
//! Shares are counted from the heaviest cases down, so that work is balanced as well as numbers.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use opgauge_results::Shards;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// `--shard K/N`: the Kth of N parts, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: u16,
    of: u16,
}

#[derive(Debug, thiserror::Error)]
#[error("expected K/N with K from 1 to N, such as 2/8")]
pub struct BadShard;

impl FromStr for Shard {
    type Err = BadShard;

    fn from_str(text: &str) -> Result<Self, BadShard> {
        let (number, of) = text.split_once('/').ok_or(BadShard)?;
        match (number.trim().parse(), of.trim().parse()) {
            (Ok(number), Ok(of)) if (1..=of).contains(&number) => Ok(Self { number, of }),
            _ => Err(BadShard),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.of)
    }
}

impl Shard {
    /// What a run records of this shard of `items`. `key` is as for [`Self::take`].
    pub fn record<T>(self, items: &[T], key: impl Fn(&T) -> (&str, u64)) -> Shards {
        let mut hasher = Xxh3::new();
        for (id, size) in items.iter().map(key) {
            hasher.update(format!("{id}\0{}\0", size_class(size)).as_bytes());
        }
        let digest = Some(format!("{:016x}", hasher.digest()));
        Shards { digest, ..Shards::one(self.number, self.of) }
    }

    /// The items that belong to this shard, in their order. `key` gives an item's id and size.
    pub fn take<T>(self, items: Vec<T>, key: impl Fn(&T) -> (&str, u64)) -> Vec<T> {
        let shards = usize::from(self.of);
        let mut order: Vec<_> = (items.iter().map(key).enumerate())
            .map(|(index, (id, size))| (Reverse(size_class(size)), xxh3_64(id.as_bytes()), index))
            .collect();
        order.sort_unstable();

        let mut loads = vec![0; shards];
        let mut mine = vec![false; items.len()];
        let mut dealt = 0;
        for class in order.chunk_by(|a, b| a.0 == b.0) {
            dealt += class.len();
            for &(_, hash, index) in class {
                let home = (hash % u64::from(self.of)) as usize;
                let first_below =
                    |share| (home..shards).chain(0..home).find(|&shard| loads[shard] < share);
                let shard = first_below(dealt / shards).or_else(|| first_below(dealt / shards + 1));
                let shard = shard.unwrap_or(home);
                loads[shard] += 1;
                mine[index] = shard + 1 == usize::from(self.number);
            }
        }
        items.into_iter().zip(mine).filter_map(|(item, mine)| mine.then_some(item)).collect()
    }
}

/// Sizes within a factor of eight count as alike, and so do all small ones.
fn size_class(size: u64) -> u32 {
    size.max(1 << 12).ilog2() / 3
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases(count: u64) -> Vec<(String, u64)> {
        (0..count).map(|i| (format!("case-{i}"), if i % 100 == 0 { 1 << 20 } else { 50 })).collect()
    }

    fn split(cases: &[(String, u64)], of: u16) -> Vec<Vec<(String, u64)>> {
        (1..=of).map(|number| Shard { number, of }.take(cases.to_vec(), |c| (&c.0, c.1))).collect()
    }

    #[test]
    fn every_case_is_in_one_shard_and_counts_differ_by_at_most_one() {
        for (count, of) in [(0, 3), (2, 5), (12, 3), (1000, 7), (1001, 1)] {
            let mut all = cases(count);
            let shards = split(&all, of);
            let counts = || shards.iter().map(Vec::len);
            assert!(counts().max().unwrap() - counts().min().unwrap() <= 1);
            let mut joined = shards.concat();
            joined.sort();
            all.sort();
            assert_eq!(joined, all);
        }
    }

    #[test]
    fn heavy_cases_are_spread_evenly() {
        for shard in split(&cases(1200), 4) {
            assert_eq!(shard.iter().filter(|case| case.1 > 50).count(), 3);
        }
    }

    #[test]
    fn adding_cases_moves_few_of_the_others() {
        let (before, after) = (split(&cases(2000), 4), split(&cases(2100), 4));
        let moved: usize = (before.iter().zip(&after))
            .map(|(old, new)| old.iter().filter(|case| !new.contains(case)).count())
            .sum();
        assert!(moved < 100, "{moved} of 2000 moved");
    }

    #[test]
    fn shards_count_from_one() {
        assert_eq!("2/8".parse::<Shard>().unwrap(), Shard { number: 2, of: 8 });
        for bad in ["0/3", "4/3", "1/0", "3", "a/b", "-1/2", ""] {
            assert!(bad.parse::<Shard>().is_err(), "{bad}");
        }
    }
}
