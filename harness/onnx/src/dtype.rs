//! The element types of ONNX, and their names.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::malformed;
use crate::{Error, FloatFormat, did_you_mean};

#[derive(Clone, Copy)]
enum Kind {
    Float(&'static FloatFormat),
    Signed,
    Unsigned,
    Bool,
    /// Numbers that stand for strings.
    Handle,
}

macro_rules! dtypes {
    ($($variant:ident, $name:literal, $code:literal, $bits:literal, $since_ir:literal, $kind:expr;)*) => {
        /// An element type. Bool counts as numeric, and complex numbers are not covered.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum DType { $($variant),* }

        impl DType {
            /// The numeric types, and last of all `String`.
            pub const WITH_STRING: &[Self] = &[$(Self::$variant),*];
            /// The numeric types.
            pub const ALL: &[Self] = Self::WITH_STRING.split_at(Self::WITH_STRING.len() - 1).0;

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The type's number in `TensorProto.data_type`.
            pub const fn code(self) -> i32 {
                match self { $(Self::$variant => $code),* }
            }

            /// The width of one element in a file.
            #[inline]
            pub const fn bits(self) -> u32 {
                match self { $(Self::$variant => $bits),* }
            }

            /// The first IR version that has the type.
            pub const fn since_ir(self) -> i64 {
                match self { $(Self::$variant => $since_ir),* }
            }

            #[inline]
            const fn kind(self) -> Kind {
                match self { $(Self::$variant => $kind),* }
            }
        }
    };
}

dtypes! {
    F16, "f16", 10, 16, 3, Kind::Float(&FloatFormat::F16);
    BF16, "bf16", 16, 16, 4, Kind::Float(&FloatFormat::BF16);
    F32, "f32", 1, 32, 3, Kind::Float(&FloatFormat::F32);
    F64, "f64", 11, 64, 3, Kind::Float(&FloatFormat::F64);
    I8, "i8", 3, 8, 3, Kind::Signed;
    I16, "i16", 5, 16, 3, Kind::Signed;
    I32, "i32", 6, 32, 3, Kind::Signed;
    I64, "i64", 7, 64, 3, Kind::Signed;
    U8, "u8", 2, 8, 3, Kind::Unsigned;
    U16, "u16", 4, 16, 3, Kind::Unsigned;
    U32, "u32", 12, 32, 3, Kind::Unsigned;
    U64, "u64", 13, 64, 3, Kind::Unsigned;
    Bool, "bool", 9, 8, 3, Kind::Bool;
    F8E4M3FN, "f8e4m3fn", 17, 8, 9, Kind::Float(&FloatFormat::F8E4M3FN);
    F8E4M3FNUZ, "f8e4m3fnuz", 18, 8, 9, Kind::Float(&FloatFormat::F8E4M3FNUZ);
    F8E5M2, "f8e5m2", 19, 8, 9, Kind::Float(&FloatFormat::F8E5M2);
    F8E5M2FNUZ, "f8e5m2fnuz", 20, 8, 9, Kind::Float(&FloatFormat::F8E5M2FNUZ);
    F8E8M0, "f8e8m0", 24, 8, 12, Kind::Float(&FloatFormat::F8E8M0);
    F6E2M3, "f6e2m3", 27, 6, 14, Kind::Float(&FloatFormat::F6E2M3);
    F6E3M2, "f6e3m2", 28, 6, 14, Kind::Float(&FloatFormat::F6E3M2);
    F4E2M1, "f4e2m1", 23, 4, 11, Kind::Float(&FloatFormat::F4E2M1);
    I4, "i4", 22, 4, 10, Kind::Signed;
    U4, "u4", 21, 4, 10, Kind::Unsigned;
    I2, "i2", 26, 2, 13, Kind::Signed;
    U2, "u2", 25, 2, 13, Kind::Unsigned;
    String, "string", 8, 64, 3, Kind::Handle;
}

impl DType {
    /// The type with this number in `TensorProto.data_type`.
    pub fn from_code(code: i64) -> Result<Self, Error> {
        let known = Self::WITH_STRING.iter().find(|dtype| i64::from(dtype.code()) == code);
        known.copied().ok_or_else(|| match code {
            14 | 15 => Error::NotCovered("complex tensors are not covered".into()),
            _ => malformed!("{code} is not an ONNX element type"),
        })
    }

    /// Bytes per element in memory, where types narrower than a byte take one each.
    #[inline]
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    #[inline]
    pub const fn float_format(self) -> Option<&'static FloatFormat> {
        match self.kind() {
            Kind::Float(format) => Some(format),
            _ => None,
        }
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float(_))
    }

    /// True for the signed and unsigned integers, but not for bool.
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// The values of an integer type, of bool, or of the handles of strings.
    #[inline]
    pub const fn integer_range(self) -> Option<RangeInclusive<i128>> {
        match self.kind() {
            Kind::Float(_) => None,
            Kind::Signed => Some(-(1 << (self.bits() - 1))..=(1 << (self.bits() - 1)) - 1),
            Kind::Unsigned | Kind::Handle => Some(0..=(1 << self.bits()) - 1),
            Kind::Bool => Some(0..=1),
        }
    }

    /// The integer that the low bits of a pattern stand for.
    #[inline]
    pub(crate) const fn integer_from_bits(self, bits: u64) -> i128 {
        let spare = 64 - self.bits();
        match self.kind() {
            Kind::Signed => ((bits << spare) as i64 >> spare) as i128,
            Kind::Bool => (bits != 0) as i128,
            _ => (bits << spare >> spare) as i128,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Takes our names and those of NumPy, PyTorch and ONNX, in any letter case.
impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_lowercase().replace('_', "");
        let short = match lower.as_str() {
            "half" => "f16".to_owned(),
            "float" | "single" => "f32".to_owned(),
            "double" => "f64".to_owned(),
            "boolean" => "bool".to_owned(),
            other => other
                .replace("float", "f")
                .replace("fp", "f")
                .replace("uint", "u")
                .replace("int", "i"),
        };
        Self::WITH_STRING.iter().copied().find(|dtype| dtype.name() == short).ok_or_else(|| {
            let names = Self::WITH_STRING.iter().map(|dtype| dtype.name());
            malformed!("`{text}` is not an element type{}", did_you_mean(&short, names))
        })
    }
}

impl Serialize for DType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for DType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_tools_names_are_understood() {
        for name in ["f16", "fp16", "Float16", "half", "FP16"] {
            assert_eq!(name.parse::<DType>().unwrap(), DType::F16);
        }
        assert_eq!("bfloat16".parse::<DType>().unwrap(), DType::BF16);
        assert_eq!("uint8".parse::<DType>().unwrap(), DType::U8);
        assert_eq!("float8_e4m3fn".parse::<DType>().unwrap(), DType::F8E4M3FN);
        assert!("f61".parse::<DType>().unwrap_err().to_string().contains("did you mean `f16`"));
    }
}
