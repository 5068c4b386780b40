//! The tensors that an engine takes and gives.

use std::fmt;

use half::{bf16, f16};
use ndarray::{ArrayBase, ArrayD, Data, Dimension};

use super::Error;

/// An ONNX element type. The narrow ones have no constant: parse their names, such as `"i4"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DType(pub(super) opgauge_onnx::DType);

macro_rules! dtypes {
    ($($name:ident),*) => {
        impl DType {$(
            #[doc = concat!("ONNX's ", stringify!($name), ".")]
            pub const $name: Self = Self(opgauge_onnx::DType::$name);
        )*}
    };
}
dtypes!(F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64);

impl DType {
    /// ONNX's BOOL.
    pub const BOOL: Self = Self(opgauge_onnx::DType::Bool);
}

impl std::str::FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        name.parse().map(Self).map_err(Error::new)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// A dense tensor in row-major order.
#[derive(Clone, Debug)]
pub struct Tensor(pub(super) opgauge_onnx::Tensor);

impl Tensor {
    /// Fails if the number of elements does not fit the shape.
    pub fn new<T: Element>(
        shape: &[usize],
        elements: impl IntoIterator<Item = T>,
    ) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        elements.into_iter().for_each(|element| element.write(&mut bytes));
        Self::from_bytes(T::DTYPE, shape, bytes)
    }

    /// Takes bytes laid out as [`Tensor::bytes`] gives them.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Result<Self, Error> {
        let tensor = opgauge_onnx::Tensor::from_bytes(dtype.0, shape.to_vec(), bytes.into());
        tensor.map(Self).map_err(Error::new)
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        DType(self.0.dtype())
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// Its elements, little-endian. One narrower than a byte has a byte to itself.
    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// Its elements. Fails unless they are of type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, Error> {
        if self.dtype() != T::DTYPE {
            return Err(Error::new(format!("the tensor holds {}, not {}", self.dtype(), T::DTYPE)));
        }
        Ok(self.bytes().chunks_exact(size_of::<T>()).map(T::read).collect())
    }

    /// Its elements as an array of the same shape. Fails unless they are of type `T`.
    pub fn to_array<T: Element>(&self) -> Result<ArrayD<T>, Error> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?).map_err(Error::new)
    }
}

/// Takes an array or a view in any memory order. Fails only past the limits on rank and size.
impl<S: Data<Elem: Element>, D: Dimension> TryFrom<ArrayBase<S, D>> for Tensor {
    type Error = Error;

    fn try_from(array: ArrayBase<S, D>) -> Result<Self, Error> {
        Self::new(array.shape(), array.iter().copied())
    }
}

impl<T: Element> TryFrom<&Tensor> for ArrayD<T> {
    type Error = Error;

    fn try_from(tensor: &Tensor) -> Result<Self, Error> {
        tensor.to_array()
    }
}

/// A Rust type that a tensor can hold: [`f16`], [`bf16`], `f32`, `f64`, `bool` or an integer of up
/// to 64 bits.
pub trait Element: sealed::Bytes {}

mod sealed {
    pub trait Bytes: Copy + 'static {
        const DTYPE: super::DType;
        fn read(bytes: &[u8]) -> Self;
        fn write(self, bytes: &mut Vec<u8>);
    }
}

macro_rules! elements {
    ($($type:ty = $dtype:ident),*) => {$(
        impl Element for $type {}

        impl sealed::Bytes for $type {
            const DTYPE: DType = DType::$dtype;

            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("a chunk is one element"))
            }

            fn write(self, bytes: &mut Vec<u8>) {
                bytes.extend(self.to_le_bytes());
            }
        }
    )*};
}
elements!(
    f16 = F16,
    bf16 = BF16,
    f32 = F32,
    f64 = F64,
    i8 = I8,
    i16 = I16,
    i32 = I32,
    i64 = I64,
    u8 = U8,
    u16 = U16,
    u32 = U32,
    u64 = U64
);

impl Element for bool {}

impl sealed::Bytes for bool {
    const DTYPE: DType = DType::BOOL;

    fn read(bytes: &[u8]) -> Self {
        bytes != [0]
    }

    fn write(self, bytes: &mut Vec<u8>) {
        bytes.push(self.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_are_little_endian_and_keep_their_type_and_count() {
        let tensor = Tensor::new(&[2], [1_i16, -2]).unwrap();
        assert_eq!(tensor.bytes(), [1, 0, 0xfe, 0xff]);
        assert_eq!(tensor.to_vec::<i16>().unwrap(), [1, -2]);
        assert!(tensor.to_vec::<u16>().is_err());
        assert!(Tensor::new(&[3], [true]).is_err());
    }

    #[test]
    fn an_array_in_any_memory_order_becomes_row_major_and_comes_back() {
        let array = ndarray::array![[1.0, 2.0], [-2.0, 0.5]].mapv(bf16::from_f32);
        let tensor = Tensor::try_from(array.t()).unwrap();
        assert_eq!(tensor.bytes(), [0x80, 0x3f, 0, 0xc0, 0, 0x40, 0, 0x3f]);
        assert_eq!(ArrayD::<bf16>::try_from(&tensor).unwrap(), array.t().into_dyn());
        assert!(tensor.to_array::<f16>().is_err());
    }
}
