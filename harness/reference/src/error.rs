//! Why the reference gives no answer.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The model may be valid, but it is beyond what the reference covers.
    #[error("{0}")]
    Unsupported(String),
    /// The reference has its operators, but the model is past a limit or has no defined result.
    #[error("{0}")]
    Declined(String),
    /// The model or its inputs break the spec.
    #[error("{0}")]
    Invalid(String),
    /// A kernel panicked, which is a bug of ours and says nothing of the model.
    #[error("{0}")]
    Panicked(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Says which part of the model the fault is in.
    pub(crate) fn within(self, part: &str) -> Self {
        match self {
            Self::Unsupported(cause) => Self::Unsupported(format!("{part}: {cause}")),
            Self::Declined(cause) => Self::Declined(format!("{part}: {cause}")),
            Self::Invalid(cause) => Self::Invalid(format!("{part}: {cause}")),
            Self::Panicked(cause) => Self::Panicked(format!("{part}: {cause}")),
        }
    }
}

impl From<opgauge_onnx::Error> for Error {
    fn from(error: opgauge_onnx::Error) -> Self {
        match error {
            opgauge_onnx::Error::NotCovered(cause) => Self::Unsupported(cause),
            other => Self::Invalid(other.to_string()),
        }
    }
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// Returns [`Error::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::invalid!($($message)*)),
        }
    };
}

/// Returns [`Error::Declined`] unless the condition holds: the model may well be valid.
macro_rules! covers {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::Declined(format!($($message)*))),
        }
    };
}
pub(crate) use {covers, invalid, require};
