//! A dense tensor of any type, cheap to clone.

use bytes::Bytes;
use ndarray::ArrayViewD;

use crate::error::malformed;
use crate::limits::{MAX_ELEMENTS, MAX_RANK};
use crate::{DType, Error, Scalar, packing};

/// The number of elements of a shape, if it is within the limits.
pub fn element_count(shape: &[usize]) -> Result<usize, Error> {
    if shape.len() > MAX_RANK {
        return Err(malformed!("rank {} is over the limit of {MAX_RANK}", shape.len()));
    }
    // Zeros are left out so that no part of an empty shape can overflow either.
    let span = shape.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim.max(1)));
    match span {
        Some(span) if span <= MAX_ELEMENTS => Ok(shape.iter().product()),
        _ => Err(malformed!("shape {shape:?} is over the limit of {MAX_ELEMENTS} elements")),
    }
}

/// Elements are row-major and little-endian; those narrower than a byte take one each.
/// Two tensors are equal when their bits are.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Bytes,
}

impl Tensor {
    /// Takes the layout of [`Self::bytes`], without a copy.
    pub fn from_bytes(dtype: DType, shape: Vec<usize>, data: Bytes) -> Result<Self, Error> {
        check_length(dtype, &shape, element_count(&shape)? * dtype.size(), data.len())?;
        Ok(Self { dtype, shape, data })
    }

    /// Takes the layout of `TensorProto.raw_data`, where narrow elements share bytes.
    pub fn from_packed(dtype: DType, shape: Vec<usize>, data: Bytes) -> Result<Self, Error> {
        if dtype.bits() >= 8 {
            return Self::from_bytes(dtype, shape, data);
        }
        let count = element_count(&shape)?;
        check_length(dtype, &shape, packing::packed_len(count, dtype.bits()), data.len())?;
        Ok(Self { dtype, shape, data: packing::unpack(&data, count, dtype.bits()).into() })
    }

    pub fn from_bits(
        dtype: DType,
        shape: Vec<usize>,
        bits: impl IntoIterator<Item = u64>,
    ) -> Result<Self, Error> {
        Self::from_bytes(dtype, shape, to_bytes(dtype, bits))
    }

    /// Stores each value as [`Scalar::to_bits`] does.
    pub fn from_values(
        dtype: DType,
        shape: Vec<usize>,
        values: impl IntoIterator<Item = impl Into<Scalar>>,
    ) -> Result<Self, Error> {
        Self::from_bits(dtype, shape, values.into_iter().map(|value| value.into().to_bits(dtype)))
    }

    /// A tensor of rank 0.
    pub fn scalar(dtype: DType, value: impl Into<Scalar>) -> Self {
        Self { shape: Vec::new(), ..Self::vector(dtype, [value]) }
    }

    /// A tensor of rank 1.
    pub fn vector(dtype: DType, values: impl IntoIterator<Item = impl Into<Scalar>>) -> Self {
        let data = to_bytes(dtype, values.into_iter().map(|value| value.into().to_bits(dtype)));
        Self { dtype, shape: vec![data.len() / dtype.size()], data }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn len(&self) -> usize {
        self.data.len() / self.dtype.size()
    }

    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> &Bytes {
        &self.data
    }

    /// The layout of `TensorProto.raw_data`.
    pub fn packed(&self) -> Bytes {
        match self.dtype.bits() {
            bits @ ..8 => packing::pack(&self.data, bits).into(),
            _ => self.data.clone(),
        }
    }

    /// The pattern of the element at a row-major offset.
    #[inline]
    pub fn bits(&self, offset: usize) -> u64 {
        match self.dtype.size() {
            1 => self.data[offset].into(),
            2 => u16::from_le_bytes(self.data.as_chunks().0[offset]).into(),
            4 => u32::from_le_bytes(self.data.as_chunks().0[offset]).into(),
            _ => u64::from_le_bytes(self.data.as_chunks().0[offset]),
        }
    }

    #[inline]
    pub fn get(&self, offset: usize) -> Scalar {
        Scalar::from_bits(self.dtype, self.bits(offset))
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = Scalar> + Clone + '_ {
        (0..self.len()).map(|offset| self.get(offset))
    }

    pub fn to_f64s(&self) -> Vec<f64> {
        self.values().map(Scalar::to_f64).collect()
    }

    /// The same elements under another shape.
    pub fn reshape(&self, shape: Vec<usize>) -> Result<Self, Error> {
        Self::from_bytes(self.dtype, shape, self.data.clone())
    }

    /// The same values stored in another type, as [`Scalar::to_bits`] does.
    pub fn convert(&self, dtype: DType) -> Self {
        if dtype == self.dtype {
            return self.clone();
        }
        let vector = match self.dtype {
            // All that the reference computes passes through here.
            DType::F64 => {
                let words = self.data.as_chunks().0.iter().copied().map(u64::from_le_bytes);
                Self::vector(dtype, words.map(|bits| Scalar::from_bits(DType::F64, bits)))
            }
            _ => Self::vector(dtype, self.values()),
        };
        Self { shape: self.shape.clone(), ..vector }
    }

    /// Axis `i` of the result is axis `order[i]` of this tensor.
    pub fn transpose(&self, order: &[usize]) -> Result<Self, Error> {
        let rank = self.shape.len();
        if order.len() != rank || (0..rank).any(|axis| !order.contains(&axis)) {
            return Err(malformed!("{order:?} is not an order of {rank} axes"));
        }
        let shape: Vec<_> = order.iter().map(|&axis| self.shape[axis]).collect();
        let data = match self.dtype.size() {
            1 => self.permuted::<1>(order),
            2 => self.permuted::<2>(order),
            4 => self.permuted::<4>(order),
            _ => self.permuted::<8>(order),
        };
        Ok(Self { dtype: self.dtype, shape, data })
    }

    fn permuted<const SIZE: usize>(&self, order: &[usize]) -> Bytes {
        let view = ArrayViewD::from_shape(&self.shape[..], self.data.as_chunks::<SIZE>().0);
        let view = view.expect("the data fits the shape").permuted_axes(order);
        let mut elements = Vec::with_capacity(view.len());
        view.iter().for_each(|element| elements.push(*element));
        elements.into_flattened().into()
    }
}

fn to_bytes(dtype: DType, bits: impl IntoIterator<Item = u64>) -> Bytes {
    let bits = bits.into_iter();
    match dtype.size() {
        1 => bits.map(|bits| bits as u8).collect::<Vec<_>>(),
        2 => bits.map(|bits| (bits as u16).to_le_bytes()).collect::<Vec<_>>().into_flattened(),
        4 => bits.map(|bits| (bits as u32).to_le_bytes()).collect::<Vec<_>>().into_flattened(),
        _ => bits.map(u64::to_le_bytes).collect::<Vec<_>>().into_flattened(),
    }
    .into()
}

fn check_length(dtype: DType, shape: &[usize], needed: usize, given: usize) -> Result<(), Error> {
    if needed == given {
        return Ok(());
    }
    Err(malformed!(
        "the dimensions disagree with the data: {dtype}{shape:?} takes {needed} bytes, not {given}"
    ))
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 32;
        let shown = |offset| match self.dtype {
            DType::String => crate::strings::quoted(self.bits(offset)),
            _ => self.get(offset).to_string(),
        };
        let values: Vec<_> = (0..self.len().min(SHOWN)).map(shown).collect();
        let more = if self.len() > SHOWN { ", …" } else { "" };
        write!(f, "{}{:?} [{}{more}]", self.dtype, self.shape, values.join(", "))
    }
}
