//! The type in which a backend is assumed to work on a number.

use opgauge_onnx::{DType, FloatFormat};

use crate::{Emulation, ErrorModel, SumOrder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Working {
    pub dtype: DType,
    /// Rounding errors are added to bounds. Otherwise a number is either exact or open.
    pub bounded: bool,
    pub flush: bool,
    pub emulation: Option<Emulation>,
}

impl Working {
    /// `dtype` itself, with no assumption added.
    pub const fn plain(dtype: DType) -> Self {
        Self { dtype, bounded: true, flush: false, emulation: None }
    }

    /// How tensors of `dtype` are worked on under `model`.
    pub fn of(dtype: DType, model: &ErrorModel) -> Self {
        let narrowed = model.working.filter(|_| matches!(dtype, DType::F32 | DType::F64));
        match dtype {
            // In the narrower formats the subnormals are much of the range, and nothing drops them.
            DType::F16 | DType::BF16 | DType::F32 | DType::F64 => Self {
                dtype: narrowed.unwrap_or(dtype),
                bounded: model.bounds,
                flush: model.flush_subnormals && model.bounds,
                emulation: model.emulation,
            },
            _ => Self::plain(dtype),
        }
    }

    /// Calls `work` with this type. The commonest is spelled out, so that an inlined `work` gets a
    /// copy for it with the format's figures folded in.
    #[inline(always)]
    pub fn unfolded<R>(self, work: impl FnOnce(Self) -> R) -> R {
        match self {
            Self { dtype: DType::F32, emulation: None, bounded, flush } => {
                work(Self { dtype: DType::F32, emulation: None, bounded, flush })
            }
            _ => work(self),
        }
    }

    /// The type in which sums of this one accumulate: f32 at least.
    #[inline]
    pub fn accumulator(self) -> Self {
        match self.dtype {
            DType::F64 => self,
            _ if self.emulation.is_some_and(|it| it.order == SumOrder::Narrow) => self,
            dtype if dtype.is_float() => Self { dtype: DType::F32, ..self },
            _ => self,
        }
    }

    /// The type of a result with operands of these two: a float, and the more precise one.
    #[inline]
    pub fn join(self, other: Self) -> Self {
        let rank = |working: Self| (working.dtype.is_float(), working.dtype.bits());
        if self.dtype != other.dtype && rank(other) > rank(self) { other } else { self }
    }

    /// Integers that take part in real arithmetic count as f64.
    #[inline]
    pub fn format(self) -> &'static FloatFormat {
        match self.dtype {
            DType::F32 => &FloatFormat::F32,
            dtype => dtype.float_format().unwrap_or(&FloatFormat::F64),
        }
    }

    /// The relative error of one rounding. In f64 the reference rounds too, which doubles it.
    #[inline]
    pub fn unit(self) -> f64 {
        self.format().unit_roundoff() * if self.dtype == DType::F64 { 2.0 } else { 1.0 }
    }

    /// The error of rounding a value of this magnitude once.
    #[inline]
    pub fn rounding(self, magnitude: f64) -> f64 {
        let format = self.format();
        if magnitude < format.min_normal() {
            format.min_positive()
        } else {
            self.unit() * magnitude
        }
    }

    /// Whether a value of this magnitude rounds to infinity.
    #[inline]
    pub fn overflows(self, magnitude: f64) -> bool {
        let format = self.format();
        magnitude > format.max() && magnitude - format.max() >= format.ulp(format.max()) / 2.0
    }

    #[inline]
    pub fn holds(self, x: f64) -> bool {
        self.format().round(x) == x
    }
}
