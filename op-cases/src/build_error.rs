//! The two reasons that an expansion of a case gives no model.

use crate::format::source::Mistake;

pub(crate) enum BuildError {
    /// The operator does not take this type, or the type cannot hold the data. This is a mistake
    /// only if the case is then left with no expansion at all.
    Absent(Mistake),
    Invalid(Mistake),
}

impl From<Mistake> for BuildError {
    fn from(mistake: Mistake) -> Self {
        Self::Invalid(mistake)
    }
}
