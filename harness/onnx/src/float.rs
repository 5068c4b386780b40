//! The one rounder: converts between f64 and every binary floating-point format of ONNX.

/// 2^exponent, exactly; zero or infinity outside f64's range.
#[inline]
pub const fn power_of_two(exponent: i32) -> f64 {
    match exponent {
        1024.. => f64::INFINITY,
        -1022..=1023 => f64::from_bits(((exponent + 1023) as u64) << 52),
        -1074..=-1023 => f64::from_bits(1 << (exponent + 1074)),
        _ => 0.0,
    }
}

/// Which bit patterns a format gives up for values that are not finite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// All ones is NaN; there is no infinity.
    NanAtTop,
    /// What would be −0 is NaN; there is no infinity.
    NanAtNegativeZero,
    /// Every pattern is finite.
    Absent,
    /// An exponent alone: no sign and no zero, and all ones is NaN.
    ExponentOnly,
}

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatFormat {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The exponent of the smallest normal value.
    min_exponent: i32,
    specials: Specials,
    /// The pattern of the largest finite value.
    max_bits: u64,
    max: f64,
}

impl FloatFormat {
    pub const F64: Self = Self::new(11, 52, 1023, Specials::Ieee);
    pub const F32: Self = Self::new(8, 23, 127, Specials::Ieee);
    pub const F16: Self = Self::new(5, 10, 15, Specials::Ieee);
    pub const BF16: Self = Self::new(8, 7, 127, Specials::Ieee);
    pub const F8E5M2: Self = Self::new(5, 2, 15, Specials::Ieee);
    pub const F8E5M2FNUZ: Self = Self::new(5, 2, 16, Specials::NanAtNegativeZero);
    pub const F8E4M3FN: Self = Self::new(4, 3, 7, Specials::NanAtTop);
    pub const F8E4M3FNUZ: Self = Self::new(4, 3, 8, Specials::NanAtNegativeZero);
    pub const F8E8M0: Self = Self::new(8, 0, 127, Specials::ExponentOnly);
    pub const F6E3M2: Self = Self::new(3, 2, 3, Specials::Absent);
    pub const F6E2M3: Self = Self::new(2, 3, 1, Specials::Absent);
    pub const F4E2M1: Self = Self::new(2, 1, 1, Specials::Absent);

    const fn new(exponent_bits: u32, fraction_bits: u32, bias: i32, specials: Specials) -> Self {
        let all_ones = (1 << (exponent_bits + fraction_bits)) - 1;
        let max_bits = match specials {
            Specials::Ieee => all_ones - (1 << fraction_bits),
            Specials::NanAtTop | Specials::ExponentOnly => all_ones - 1,
            Specials::NanAtNegativeZero | Specials::Absent => all_ones,
        };
        let min_exponent =
            if matches!(specials, Specials::ExponentOnly) { -bias } else { 1 - bias };
        let format =
            Self { exponent_bits, fraction_bits, min_exponent, specials, max_bits, max: 0.0 };
        Self { max: format.finite_magnitude(max_bits), ..format }
    }

    /// Significant bits, the implicit one included.
    #[inline]
    pub const fn precision(&self) -> u32 {
        self.fraction_bits + 1
    }

    /// `u`: the largest relative error of one rounding to nearest.
    #[inline]
    pub const fn unit_roundoff(&self) -> f64 {
        power_of_two(-(self.precision() as i32))
    }

    /// The largest finite value.
    #[inline]
    pub const fn max(&self) -> f64 {
        self.max
    }

    #[inline]
    pub const fn min_normal(&self) -> f64 {
        power_of_two(self.min_exponent)
    }

    /// The smallest value above zero.
    #[inline]
    pub const fn min_positive(&self) -> f64 {
        power_of_two(self.min_exponent - self.fraction_bits as i32)
    }

    pub fn has_infinity(&self) -> bool {
        self.specials == Specials::Ieee
    }

    pub fn has_nan(&self) -> bool {
        self.specials != Specials::Absent
    }

    #[inline]
    pub fn is_subnormal(&self, x: f64) -> bool {
        x != 0.0 && x.abs() < self.min_normal()
    }

    /// The spacing of the format's values in the binade of `x`, were its exponent unbounded above.
    #[inline]
    pub fn ulp(&self, x: f64) -> f64 {
        power_of_two(self.binade(x) - self.fraction_bits as i32)
    }

    /// The value that `x` becomes in this format: see [`Self::encode`].
    #[inline]
    pub fn round(&self, x: f64) -> f64 {
        match self.fraction_bits {
            52 => x,
            23 => f64::from(x as f32),
            _ if self.specials == Specials::Ieee && x.abs() <= self.max => {
                let shift = self.rounding_shift(self.binade(x));
                (x.abs() + shift - shift).copysign(x)
            }
            _ => self.decode(self.encode(x)),
        }
    }

    /// Rounds an integer once. Going through `as f64` would round twice above 2^53.
    pub fn round_integer(&self, n: i128) -> f64 {
        let excess = (128 - n.unsigned_abs().leading_zeros()).saturating_sub(53);
        if excess == 0 || self.fraction_bits == 52 {
            return self.round(n as f64);
        }
        // Rounding to odd keeps the side of every tie that a narrower format can meet.
        let sticky = n.unsigned_abs().trailing_zeros() < excess;
        let odd = ((n.unsigned_abs() >> excess) | u128::from(sticky)) as f64;
        self.round(odd * power_of_two(excess as i32) * n.signum() as f64)
    }

    /// The bits of `x`, rounded to nearest with ties to even.
    ///
    /// Overflow gives infinity; failing that NaN; failing that the largest value. A format with no
    /// NaN turns one into −0. E8M0 ignores the sign, rounds ties up, and has no zero.
    #[inline]
    pub fn encode(&self, x: f64) -> u64 {
        if self.fraction_bits == 52 && !x.is_nan() {
            return x.to_bits();
        }
        if x.is_nan() {
            return self.nan_bits();
        }
        // Every narrower format has overflowed long before this.
        let exponent = self.binade(x).min(512);
        let shift = self.rounding_shift(exponent);
        let steps = (x.abs() + shift).to_bits() - shift.to_bits();
        // A significand that rounds up to the next binade carries into the exponent by itself.
        let magnitude =
            (((exponent - self.min_exponent) as u64) << self.fraction_bits).saturating_add(steps);
        let sign = if x.is_sign_negative() { self.sign_bit() } else { 0 };
        match self.specials {
            Specials::ExponentOnly => magnitude.saturating_sub(1).min(self.nan_bits()),
            Specials::Ieee | Specials::NanAtTop => sign | magnitude.min(self.max_bits + 1),
            Specials::Absent => sign | magnitude.min(self.max_bits),
            Specials::NanAtNegativeZero if magnitude > self.max_bits => self.nan_bits(),
            Specials::NanAtNegativeZero if magnitude == 0 => 0,
            Specials::NanAtNegativeZero => sign | magnitude,
        }
    }

    /// The value of a bit pattern.
    #[inline]
    pub fn decode(&self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign_bit() - 1);
        let value = match self.specials {
            Specials::NanAtNegativeZero if bits == self.sign_bit() => return f64::NAN,
            _ if magnitude <= self.max_bits => self.finite_magnitude(magnitude),
            Specials::Ieee if magnitude == self.max_bits + 1 => f64::INFINITY,
            _ => return f64::NAN,
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    #[inline]
    const fn finite_magnitude(&self, bits: u64) -> f64 {
        if matches!(self.specials, Specials::ExponentOnly) {
            return power_of_two(bits as i32 + self.min_exponent);
        }
        let above_lowest = (bits >> self.fraction_bits).saturating_sub(1);
        let significand = bits - (above_lowest << self.fraction_bits);
        let exponent = self.min_exponent + above_lowest as i32 - self.fraction_bits as i32;
        significand as f64 * power_of_two(exponent)
    }

    /// The f64 whose own spacing is this format's in a binade. Adding it rounds to that spacing.
    #[inline]
    fn rounding_shift(&self, binade: i32) -> f64 {
        power_of_two(binade - self.fraction_bits as i32 + 52)
    }

    /// floor(log2 |x|), or the lowest normal exponent if that is higher.
    #[inline]
    fn binade(&self, x: f64) -> i32 {
        (((x.to_bits() >> 52) & 0x7ff) as i32 - 1023).clamp(self.min_exponent, 1023)
    }

    #[inline]
    const fn sign_bit(&self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    fn nan_bits(&self) -> u64 {
        match self.specials {
            Specials::Ieee => (self.max_bits + 1) | (1 << (self.fraction_bits - 1)),
            Specials::NanAtTop | Specials::ExponentOnly => self.max_bits + 1,
            Specials::NanAtNegativeZero | Specials::Absent => self.sign_bit(),
        }
    }
}
