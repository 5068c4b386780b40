//! The number that kernels compute with.

use opgauge_onnx::{DType, FloatFormat, Scalar};

use super::Working;

/// A true value, real or integer, with a bound on how far a sound backend's may be from it.
///
/// `+ - * /` add their own rounding to the bound, and take an `f64` constant on either side.
/// Integers are exact, and open on overflow or division by zero. An *open* number has no right
/// value, and neither has anything computed from it. Nor has anything computed from a number that
/// overflowed its working type, although as an output that number expects infinity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Num {
    /// An f64's bits, or an integer's low 64.
    pub(super) payload: u64,
    /// Infinite when open.
    pub(super) bound: f64,
    pub(super) working: Working,
    /// Some rounding lies behind the value, here or in an earlier node.
    pub(super) rounded: bool,
    pub(super) overflowed: bool,
}

impl Num {
    /// A value as stored in a tensor or an attribute, or a constant of a formula. It is charged a
    /// rounding if the working type does not hold it.
    #[inline]
    pub fn new(working: Working, value: impl Into<Scalar>) -> Self {
        let value = value.into();
        if !working.dtype.is_float() {
            return Self::whole(working, value.to_i128());
        }
        let x = value.to_f64();
        if !x.is_finite() || working.holds(x) {
            return Self::exact(working, x);
        }
        Self::real(working, x, 0.0, working.rounding(x.abs()))
    }

    /// An i64.
    pub fn int(n: impl Into<Scalar>) -> Self {
        Self::new(Working::plain(DType::I64), n)
    }

    pub fn bool(truth: bool) -> Self {
        Self::whole(Working::plain(DType::Bool), truth.into())
    }

    /// A constant in this number's working type.
    #[inline]
    pub fn constant(self, value: impl Into<Scalar>) -> Self {
        Self::new(self.working, value)
    }

    /// A real that the working type is known to hold.
    #[inline]
    pub fn exact(working: Working, x: f64) -> Self {
        Self { payload: x.to_bits(), bound: 0.0, working, rounded: false, overflowed: false }
    }

    /// An integer, open if the working type does not hold it.
    #[inline]
    pub(super) fn whole(working: Working, n: i128) -> Self {
        let held = working.dtype.integer_range().is_some_and(|range| range.contains(&n));
        let payload =
            if held { n as u64 } else { Scalar::Int(n).stored_as(working.dtype).to_i128() as u64 };
        Self { payload, ..Self::exact(working, 0.0) }.open_if(!held)
    }

    /// The result of an operation on finite operands: its true value, the error that it inherits
    /// from them, and the error that it adds.
    #[inline(always)]
    pub(super) fn real(working: Working, x: f64, inherited: f64, own: f64) -> Self {
        let format = working.format();
        if working.emulation.is_some() {
            return Self::exact(working, format.round(x));
        }
        let mut bound = inherited + if x.is_finite() { own } else { 0.0 };
        if !working.bounded && inherited.is_finite() {
            bound = 0.0;
        }
        if working.flush && x != 0.0 && x.abs() - bound < format.min_normal() {
            bound = bound.max(x.abs().min(bound + format.min_normal()));
        }
        Self {
            payload: x.to_bits(),
            bound: if bound.is_nan() { f64::INFINITY } else { bound },
            working,
            rounded: own != 0.0,
            overflowed: working.overflows(x.abs() + inherited),
        }
    }

    /// The true value; for a large integer, the nearest f64.
    #[inline]
    pub fn value(self) -> f64 {
        match self.working.dtype {
            dtype if dtype.is_float() => f64::from_bits(self.payload),
            DType::U64 | DType::String => self.payload as f64,
            _ => self.payload as i64 as f64,
        }
    }

    /// The true value as an integer, truncated if it is real.
    #[inline]
    pub fn integer(self) -> i128 {
        match self.working.dtype {
            DType::U64 | DType::String => self.payload.into(),
            dtype if dtype.is_float() => f64::from_bits(self.payload) as i128,
            _ => (self.payload as i64).into(),
        }
    }

    #[inline]
    pub fn scalar(self) -> Scalar {
        if self.is_float() { Scalar::Float(self.value()) } else { Scalar::Int(self.integer()) }
    }

    #[inline]
    pub fn bound(self) -> f64 {
        self.bound
    }

    #[inline]
    pub fn working(self) -> Working {
        self.working
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.working.dtype.is_float()
    }

    #[inline]
    pub fn is_nan(self) -> bool {
        self.value().is_nan()
    }

    /// Whether the true value is other than zero.
    #[inline]
    pub fn is_true(self) -> bool {
        self.value() != 0.0
    }

    #[inline]
    pub fn is_open(self) -> bool {
        self.bound == f64::INFINITY
    }

    /// Whether a backend's value may differ from the true one through rounding, here or earlier.
    #[inline]
    pub fn is_rounded(self) -> bool {
        self.rounded
    }

    /// Marks the number open: the spec gives it no one right value.
    #[inline]
    pub fn open_if(self, open: bool) -> Self {
        if open { Self { bound: f64::INFINITY, ..self } } else { self }
    }

    /// Allows a further absolute error, which the formula cannot show. Say why at the call.
    #[inline]
    pub fn allowing(self, error: f64) -> Self {
        if error == 0.0 || !self.value().is_finite() {
            return self;
        }
        let error = if self.working.bounded || !error.is_finite() { error } else { 0.0 };
        Self { bound: self.bound + error, rounded: true, ..self }.open_if(error.is_nan())
    }

    /// The number as an operation sees it: open if it overflowed, and possibly zero if subnormal.
    #[inline(always)]
    pub fn operand(self) -> Self {
        if self.overflowed {
            return Self { overflowed: false, ..self.open_if(true) };
        }
        // Of the types that flush, f16 has the largest subnormals. Most values are above those.
        let is_small = f64::from_bits(self.payload).abs() < FloatFormat::F16.min_normal();
        if self.working.flush && is_small && self.working.format().is_subnormal(self.value()) {
            return Self { bound: self.bound.max(self.value().abs()), ..self };
        }
        self
    }

    /// Marks a result as computed from `source`, whose openness and rounding it takes on.
    #[inline]
    pub fn after(self, source: Self) -> Self {
        Self { rounded: self.rounded || source.rounded, ..self.open_if(source.is_open()) }
    }

    /// Takes an overflow as the infinity that it becomes, where either gives the same result.
    pub fn saturated(self) -> Self {
        if self.overflowed && !self.is_open() {
            return Self::exact(self.working, f64::INFINITY.copysign(self.value()));
        }
        self
    }

    /// The number in the type that sums accumulate in, for work that backends do in f32 at least.
    #[inline]
    pub fn widened(self) -> Self {
        self.to(self.working.accumulator())
    }

    /// The same true value in another working type, charged a rounding if that type is narrower.
    /// A real becomes an integer by truncation, and is open if it does not fit.
    #[inline]
    pub fn to(self, working: Working) -> Self {
        if working == self.working { self } else { self.converted(working) }
    }

    fn converted(self, working: Working) -> Self {
        let x = self.operand();
        let converted = if !working.dtype.is_float() {
            let whole = if x.is_float() { x.step(f64::trunc) } else { x };
            let converted = Self::whole(working, whole.integer()).open_if(!x.value().is_finite());
            Self { bound: converted.bound + whole.bound, ..converted }
        } else if !x.value().is_finite() {
            Self::exact(working, x.value())
        } else {
            let narrower = working.format().precision() < x.working.format().precision();
            let exact = working.holds(x.value())
                && !(x.rounded && narrower)
                && (x.is_float() || x.integer() == x.value() as i128);
            let widening = x.is_float() && !narrower;
            let own = if exact || widening { 0.0 } else { working.rounding(x.value().abs()) };
            Self::real(working, x.value(), x.bound, own)
        };
        converted.after(x)
    }

    /// One value that a backend might hold: the true one, off by `fraction` of the bound, with no
    /// bound left.
    #[inline]
    pub fn sample(self, fraction: f64) -> Self {
        if self.is_open() || self.bound == 0.0 {
            return self;
        }
        let payload = match self.is_float() {
            true => (self.value() + fraction * self.bound).to_bits(),
            false => (self.integer() + (fraction * self.bound).round() as i128) as u64,
        };
        Self { payload, bound: 0.0, rounded: true, ..self }
    }

    /// The whole of an f32 operation where no bound is wanted and nothing unusual happens. This is
    /// nearly every operation on a real model's activations.
    #[inline(always)]
    pub(super) fn shortcut(self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Option<Self> {
        let plain = |x: Self| {
            let Working { dtype, bounded, emulation, .. } = x.working;
            dtype == DType::F32
                && !bounded
                && emulation.is_none()
                && x.bound == 0.0
                && !x.overflowed
        };
        let x = operation(f64::from_bits(self.payload), f64::from_bits(other.payload));
        let usual = (self.rounded || other.rounded)
            && plain(self)
            && plain(other)
            && x.abs() <= f32::MAX.into();
        usual.then_some(Self { payload: x.to_bits(), rounded: true, ..self })
    }

    /// The same bound and history around another real value.
    #[inline]
    pub(super) fn with_value(self, x: f64) -> Self {
        Self { payload: x.to_bits(), ..self }
    }
}
