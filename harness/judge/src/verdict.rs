//! The status that a record holds.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::Status;

/// A [`Status`] that something was given. Any code can name a status, and can give one that does
/// not pass. Only the judge gives `pass`, from values that it saw; a stored one is read back as it
/// was written.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Verdict(Status);

impl Verdict {
    pub(crate) const PASS: Self = Self(Status::Pass);
    pub const FALLBACK: Self = Self(Status::Fallback);
    pub const IMPRECISE: Self = Self(Status::Imprecise);
    pub const WRONG: Self = Self(Status::Wrong);
    pub const UNSUPPORTED: Self = Self(Status::Unsupported);
    pub const ERROR: Self = Self(Status::Error);
    pub const CRASH: Self = Self(Status::Crash);
    pub const TIMEOUT: Self = Self(Status::Timeout);
    pub const INCONCLUSIVE: Self = Self(Status::Inconclusive);
    pub const SKIPPED: Self = Self(Status::Skipped);

    /// The verdict on the same answer if it came from the wrong place: `pass` becomes `fallback`.
    pub fn off_the_device(self) -> Self {
        if self == Self::PASS { Self::FALLBACK } else { self }
    }

    /// Orders the verdicts on the parts of one thing, whose own verdict is the greatest. A failure
    /// outranks a refusal, and a part that was not judged outranks one that passed.
    pub fn gravity(self) -> u8 {
        match self.0 {
            Status::Pass => 0,
            Status::Fallback => 1,
            Status::Inconclusive => 2,
            Status::Skipped => 3,
            Status::Unsupported => 4,
            Status::Imprecise => 5,
            Status::Error => 6,
            Status::Timeout => 7,
            Status::Crash => 8,
            Status::Wrong => 9,
        }
    }

    pub fn or_graver(self, other: Self) -> Self {
        if other.gravity() > self.gravity() { other } else { self }
    }
}

/// Reads a status as it is stored.
impl FromStr for Verdict {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

impl Deref for Verdict {
    type Target = Status;

    fn deref(&self) -> &Status {
        &self.0
    }
}

impl PartialEq<Status> for Verdict {
    fn eq(&self, status: &Status) -> bool {
        self.0 == *status
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
