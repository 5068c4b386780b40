//! The random stream of one tensor. It uses integer and basic float arithmetic only.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) struct Random(Xoshiro256PlusPlus);

impl Random {
    /// Set 0 is the case's own data; the others calibrate.
    pub fn new(key: &[&str], set: u64, seed: u64) -> Self {
        let own = xxh3_64_with_seed(key.join("/").as_bytes(), set);
        let stream = if seed == 0 { own } else { xxh3_64_with_seed(&own.to_le_bytes(), seed) };
        Self(Xoshiro256PlusPlus::seed_from_u64(stream))
    }

    /// An integer from 0 up to `count`, which is at most 2^64.
    pub fn below(&mut self, count: u128) -> u128 {
        (u128::from(self.0.next_u64()) * count) >> 64
    }

    /// A fraction from 0 up to 1.
    pub fn fraction(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Close to a standard normal, and never beyond ±6.
    pub fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.fraction()).sum::<f64>() - 6.0
    }
}
