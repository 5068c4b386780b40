//! Converts tensors, and declarations of their types, to and from messages.

use super::{
    Dimension, SparseTensorProto, TensorProto, TensorShapeProto, TensorTypeProto, TypeProto,
    ValueInfoProto,
};
use crate::error::malformed;
use crate::limits::MAX_PROTOBUF_BYTES;
use crate::{DType, Error, Tensor, element_count};

fn shape_of(dims: &[i64]) -> Result<Vec<usize>, Error> {
    let shape = dims.iter().map(|&dim| usize::try_from(dim)).collect::<Result<_, _>>();
    shape.map_err(|_| malformed!("shape {dims:?} has a negative dimension"))
}

impl TensorProto {
    pub fn new(name: impl Into<String>, tensor: &Tensor) -> Self {
        let is_text = tensor.dtype() == DType::String;
        Self {
            name: name.into(),
            dims: tensor.shape().iter().map(|&dim| dim as i64).collect(),
            data_type: tensor.dtype().code(),
            raw_data: (!is_text).then(|| tensor.packed()),
            string_data: if is_text { tensor.strings().collect() } else { Vec::new() },
            ..Self::default()
        }
    }

    pub fn is_external(&self) -> bool {
        self.data_location == 1
    }

    /// How many bytes its type and dimensions take in `raw_data`, if they are ones that we know.
    pub(crate) fn packed_len(&self) -> Option<u64> {
        let dtype = DType::from_code(self.data_type.into()).ok()?;
        let count = element_count(&shape_of(&self.dims).ok()?).ok()?;
        Some((count as u64 * u64::from(dtype.bits())).div_ceil(8))
    }

    /// Shares `raw_data` rather than copying it.
    pub fn to_tensor(&self) -> Result<Tensor, Error> {
        self.decode_values().map_err(|error| match self.name.as_str() {
            "" => error,
            name => error.within(&format!("tensor `{name}`")),
        })
    }

    fn decode_values(&self) -> Result<Tensor, Error> {
        let dtype = DType::from_code(self.data_type.into())?;
        let shape = shape_of(&self.dims)?;
        if self.is_external() {
            return Err(malformed!("its data is in another file, which was not loaded"));
        }
        if self.segment.is_some() {
            return Err(Error::NotCovered("tensors stored in segments are not covered".into()));
        }
        if dtype == DType::String {
            return Tensor::from_strings(shape, &self.string_data);
        }
        if let Some(raw) = self.raw_data.as_ref().filter(|raw| !raw.is_empty()) {
            return Tensor::from_packed(dtype, shape, raw.clone());
        }
        let words = self.int32_data.iter();
        match dtype {
            DType::F32 => {
                Tensor::from_bits(dtype, shape, self.float_data.iter().map(|x| x.to_bits().into()))
            }
            DType::F64 => {
                Tensor::from_bits(dtype, shape, self.double_data.iter().map(|x| x.to_bits()))
            }
            DType::I64 => Tensor::from_values(dtype, shape, self.int64_data.iter().copied()),
            DType::U32 | DType::U64 => {
                Tensor::from_bits(dtype, shape, self.uint64_data.iter().copied())
            }
            // Of the narrow types, only those that divide a byte stay packed in this field.
            _ if matches!(dtype.bits(), 2 | 4) => {
                Tensor::from_packed(dtype, shape, words.map(|&word| word as u8).collect())
            }
            _ => Tensor::from_bits(dtype, shape, words.map(|&word| word as u64)),
        }
    }
}

impl SparseTensorProto {
    /// One with no values may leave its indices out.
    pub(crate) fn has_indices(&self) -> bool {
        self.indices != TensorProto::default()
    }

    /// The dense tensor, with zeros where no value is given.
    pub fn to_tensor(&self) -> Result<Tensor, Error> {
        let values = self.values.to_tensor()?;
        let indices = match self.has_indices() {
            true => self.indices.to_tensor()?,
            false => Tensor::vector(DType::I64, [0; 0]),
        };
        let shape = shape_of(&self.dims)?;
        let (count, size) = (element_count(&shape)?, values.dtype().size());
        if (count * size) as u64 > MAX_PROTOBUF_BYTES {
            return Err(malformed!(
                "a sparse tensor of shape {shape:?} is over the limit of {MAX_PROTOBUF_BYTES} bytes"
            ));
        }
        // Indices are either offsets, or one coordinate per axis.
        let extents = if indices.shape().len() == 2 { shape.clone() } else { vec![count] };
        if indices.len() != values.len() * extents.len() {
            return Err(malformed!("a sparse tensor's indices disagree with its values"));
        }
        let mut data = vec![0; count * size];
        let mut coordinates = indices.values().map(|index| usize::try_from(index.to_i128()).ok());
        for value in values.bytes().chunks(size) {
            let offset = extents.iter().try_fold(0, |offset, &extent| {
                let index = coordinates.next().flatten().filter(|&index| index < extent)?;
                Some(offset * extent + index)
            });
            let offset =
                offset.ok_or_else(|| malformed!("a sparse tensor's index is outside {shape:?}"))?;
            data[offset * size..][..size].copy_from_slice(value);
        }
        Tensor::from_bytes(values.dtype(), shape, data.into())
    }
}

impl ValueInfoProto {
    /// Declares a tensor of a fixed shape.
    pub fn new(name: impl Into<String>, dtype: DType, shape: &[usize]) -> Self {
        Self::with_dims(name, dtype, Some(shape.iter().copied().map(Dimension::fixed).collect()))
    }

    /// Declares a tensor that may have any of `shapes`, leaving open the sizes in which they differ.
    pub fn covering(name: impl Into<String>, dtype: DType, shapes: &[&[usize]]) -> Self {
        let first = shapes.first().filter(|first| shapes.iter().all(|it| it.len() == first.len()));
        let dim = |(axis, &size): (usize, &usize)| match shapes.iter().all(|it| it[axis] == size) {
            true => Dimension::fixed(size),
            false => Dimension::default(),
        };
        Self::with_dims(name, dtype, first.map(|first| first.iter().enumerate().map(dim).collect()))
    }

    /// Declares a tensor, of any rank if there are no `dims`.
    pub fn with_dims(name: impl Into<String>, dtype: DType, dims: Option<Vec<Dimension>>) -> Self {
        let shape = dims.map(|dim| TensorShapeProto { dim });
        let tensor_type = Some(TensorTypeProto { elem_type: dtype.code(), shape });
        Self {
            r#type: Some(TypeProto { tensor_type, ..TypeProto::default() }),
            ..Self::untyped(name)
        }
    }

    pub fn untyped(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The declared element type, or `None` if the value has no declared type.
    pub fn dtype(&self) -> Result<Option<DType>, Error> {
        let declared = self.r#type.as_ref().filter(|&declared| *declared != TypeProto::default());
        let dtype = match declared.map(|declared| &declared.tensor_type) {
            None => return Ok(None),
            Some(Some(tensor)) if tensor.elem_type == 0 => return Ok(None),
            Some(Some(tensor)) => DType::from_code(tensor.elem_type.into()),
            Some(None) => Err(Error::NotCovered(match self.container() {
                Some(_) => "only a tensor is covered here, not a sequence or an optional".into(),
                None => "maps, sparse values and nested sequences are not covered".into(),
            })),
        };
        dtype.map(Some).map_err(|error| error.within(&format!("`{}`", self.name)))
    }

    /// Checks that `tensor` has the declared type and every declared size.
    pub fn admit(&self, tensor: &Tensor) -> Result<(), Error> {
        let name = &self.name;
        if let Some(dtype) = self.dtype()?.filter(|&dtype| dtype != tensor.dtype()) {
            return Err(malformed!(
                "the model declares `{name}` as {dtype}, but its data is {}",
                tensor.dtype()
            ));
        }
        let (Some(dims), shape) = (self.dims(), tensor.shape()) else { return Ok(()) };
        let fits =
            |(dim, &size): (&Dimension, &usize)| dim.size().is_none_or(|fixed| fixed == size);
        if dims.len() == shape.len() && dims.iter().zip(shape).all(fits) {
            return Ok(());
        }
        let sizes: Vec<_> =
            dims.iter().map(|dim| dim.size().map_or("?".into(), |size| size.to_string())).collect();
        Err(malformed!(
            "the model declares `{name}` as [{}], but its data is {shape:?}",
            sizes.join(", ")
        ))
    }

    /// Checks only the type of a tensor in a container. Exporters often declare the shape of a
    /// sequence's first tensor for all of them, and engines let that pass.
    pub fn admit_item(&self, tensor: &Tensor) -> Result<(), Error> {
        let dtype = self.dtype()?.unwrap_or(tensor.dtype());
        Self::with_dims(&self.name, dtype, None).admit(tensor)
    }

    /// The declared dimensions, or `None` if even the rank is unknown.
    pub fn dims(&self) -> Option<&[Dimension]> {
        Some(&self.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref()?.dim)
    }

    /// The declared dimensions, to change. There are none if the rank is unknown.
    pub fn dims_mut(&mut self) -> &mut [Dimension] {
        let shape = self.r#type.as_mut().and_then(|it| it.tensor_type.as_mut()?.shape.as_mut());
        shape.map_or(&mut [], |shape| &mut shape.dim)
    }
}

impl Dimension {
    pub fn fixed(size: usize) -> Self {
        Self { dim_value: Some(size as i64), ..Self::default() }
    }

    pub fn symbolic(name: impl Into<String>) -> Self {
        Self { dim_param: Some(name.into()), ..Self::default() }
    }

    /// The size, unless it is symbolic or unknown. Some exporters write −1 for unknown.
    pub fn size(&self) -> Option<usize> {
        usize::try_from(self.dim_value?).ok()
    }
}
