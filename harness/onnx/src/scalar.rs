//! One element's value, apart from the type that stores it.

use std::fmt;

use crate::DType;

/// A value of any numeric type. Bools are the integers 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Float(f64),
    Int(i128),
}

impl Scalar {
    #[inline(always)]
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        match dtype {
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 if !f64::from_bits(bits).is_nan() => Self::Float(f64::from_bits(bits)),
            _ => Self::decoded(dtype, bits),
        }
    }

    /// Apart from the processor's own types, so that those stay small enough to go into a loop.
    fn decoded(dtype: DType, bits: u64) -> Self {
        match dtype.float_format() {
            Some(format) => Self::Float(format.decode(bits)),
            None => Self::Int(dtype.integer_from_bits(bits)),
        }
    }

    /// The pattern in `dtype`. Floats round to nearest; a float stored as an integer is truncated;
    /// integers wrap.
    #[inline(always)]
    pub fn to_bits(self, dtype: DType) -> u64 {
        match (self, dtype) {
            (Self::Float(x), DType::F32) if !x.is_nan() => (x as f32).to_bits().into(),
            (Self::Float(x), DType::F64) if !x.is_nan() => x.to_bits(),
            _ => self.encoded(dtype),
        }
    }

    fn encoded(self, dtype: DType) -> u64 {
        match (self, dtype.float_format()) {
            (Self::Float(x), Some(format)) => format.encode(x),
            (Self::Int(n), Some(format)) => format.encode(format.round_integer(n)),
            _ if dtype == DType::Bool => u64::from(self.to_f64() != 0.0),
            _ => self.to_i128() as u64 & (u64::MAX >> (64 - dtype.bits())),
        }
    }

    /// The value after being stored in `dtype`.
    pub fn stored_as(self, dtype: DType) -> Self {
        Self::from_bits(dtype, self.to_bits(dtype))
    }

    /// The nearest f64.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(x) => x,
            // The processor converts 64 bits by itself.
            Self::Int(n) => i64::try_from(n).map_or_else(|_| n as f64, |n| n as f64),
        }
    }

    /// The value truncated towards zero; NaN gives 0.
    #[inline]
    pub fn to_i128(self) -> i128 {
        match self {
            Self::Float(x) => x as i128,
            Self::Int(n) => n,
        }
    }
}

impl From<f64> for Scalar {
    #[inline]
    fn from(x: f64) -> Self {
        Self::Float(x)
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Scalar {
            #[inline]
            fn from(n: $integer) -> Self {
                Self::Int(n as i128)
            }
        }
    )*};
}
from_integers!(i128, i64, u64, i32, usize, bool);

/// The shortest decimal that reads back as the same value.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(x) => write!(f, "{x:?}"),
            Self::Int(n) => write!(f, "{n}"),
        }
    }
}
