//! What the reference says of one output.

use std::ops::RangeInclusive;

use opgauge_onnx::{Container, DType, Scalar, Tensor};

/// The true values of one output, and how far from each a sound backend may be.
#[derive(Clone, Debug)]
pub struct Expected {
    pub name: String,
    pub dtype: DType,
    /// The type that the work is assumed to be done in; narrower than `dtype` under some models.
    pub working: DType,
    pub shape: Vec<usize>,
    /// A rounding can change the sizes, as it can those of NonZero's output.
    pub open_shape: bool,
    /// No rounding lies behind any element, so none can be nearly right.
    pub exact: bool,
    /// Elements come from sums or several inexact steps, so one may be small through cancellation.
    pub compound: bool,
    /// Each element depends only on the inputs' elements at its own position.
    pub elementwise: bool,
    /// The values that the last operator can give, if it has such limits.
    pub range: Option<RangeInclusive<f64>>,
    /// A quantiser's codes lie behind the output, and each of those may be a step off.
    pub requantized: bool,
    /// What else some elements may be, by row-major offset.
    pub alternatives: Vec<(usize, Element)>,
    /// The container that this is the length of, and the type of the tensors that follow.
    pub opens: Option<(Container, DType)>,
    /// Unrounded: in f64 for reals that were computed.
    values: Tensor,
    /// May be empty if all are zero.
    bounds: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Element {
    /// Not rounded to the output's type, and possibly beyond its range.
    pub value: Scalar,
    /// Infinite if the element is open.
    pub bound: f64,
}

impl Element {
    /// Whether nothing is known of the right value, so that the element is not judged.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.bound == f64::INFINITY
    }
}

impl Expected {
    /// `values` are unrounded, and `bounds` is empty or has one for each.
    pub fn new(
        name: &str,
        dtype: DType,
        shape: &[usize],
        values: Tensor,
        bounds: Vec<f64>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            dtype,
            working: dtype,
            shape: shape.to_vec(),
            open_shape: false,
            exact: false,
            compound: false,
            elementwise: false,
            range: None,
            opens: None,
            requantized: false,
            alternatives: Vec::new(),
            values,
            bounds,
        }
    }

    /// Takes a stored output as the truth, with bounds of zero.
    pub fn from_tensor(name: &str, tensor: &Tensor) -> Self {
        Self::new(name, tensor.dtype(), tensor.shape(), tensor.clone(), Vec::new())
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The element at a row-major offset.
    #[inline]
    pub fn get(&self, offset: usize) -> Element {
        let value = match self.values.dtype() {
            DType::F64 => Scalar::Float(f64::from_bits(self.values.bits(offset))),
            _ => self.values.get(offset),
        };
        Element { value, bound: self.bounds.get(offset).copied().unwrap_or(0.0) }
    }

    pub fn elements(&self) -> impl ExactSizeIterator<Item = Element> + Clone + '_ {
        (0..self.len()).map(|offset| self.get(offset))
    }

    pub fn has_open_elements(&self) -> bool {
        self.bounds.contains(&f64::INFINITY)
    }

    /// The true values, each rounded once to the output's type.
    pub fn to_tensor(&self) -> Tensor {
        let rounded = self.values.convert(self.dtype);
        rounded.reshape(self.shape.clone()).expect("there is one value for each element")
    }
}
