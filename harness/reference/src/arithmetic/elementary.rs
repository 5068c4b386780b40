//! The elementary functions: correctly rounded in f64, with the error model's allowances as bounds.

use opgauge_onnx::{DType, FloatFormat};
use serde::Deserialize;

use super::{Math, Num, Working};

/// A function with an allowance of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Function {
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sigmoid,
    Softplus,
    Erf,
    Sqrt,
    Pow,
}

impl Function {
    /// The true value. Only `Pow` reads `y`.
    fn at(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Sin => pxfm::f_sin(x),
            Self::Cos => pxfm::f_cos(x),
            Self::Tan => pxfm::f_tan(x),
            Self::Asin => pxfm::f_asin(x),
            Self::Acos => pxfm::f_acos(x),
            Self::Atan => pxfm::f_atan(x),
            Self::Sinh => pxfm::f_sinh(x),
            Self::Cosh => pxfm::f_cosh(x),
            Self::Tanh => pxfm::f_tanh(x),
            Self::Asinh => pxfm::f_asinh(x),
            Self::Acosh => pxfm::f_acosh(x),
            Self::Atanh => pxfm::f_atanh(x),
            Self::Exp => pxfm::f_exp(x),
            Self::Expm1 => pxfm::f_expm1(x),
            Self::Log => pxfm::f_log(x),
            Self::Log1p => pxfm::f_log1p(x),
            Self::Sigmoid if x < 0.0 => {
                let power = pxfm::f_exp(x);
                power / (1.0 + power)
            }
            Self::Sigmoid => 1.0 / (1.0 + pxfm::f_exp(-x)),
            Self::Softplus => x.max(0.0) + pxfm::f_log1p(pxfm::f_exp(-x.abs())),
            Self::Erf => pxfm::f_erf(x),
            Self::Sqrt => x.sqrt(),
            Self::Pow if y == 2.0 => x * x,
            Self::Pow => pxfm::f_pow(x, y),
        }
    }

    /// Whether an infinite result at a finite `x` is an overflow, and not the true value at a pole.
    fn overflows_at(self, x: f64) -> bool {
        x != 0.0 && matches!(self, Self::Exp | Self::Expm1 | Self::Sinh | Self::Cosh | Self::Pow)
    }

    /// How far the result can move while the operands stay within their bounds.
    fn spread(self, x: Num, y: Num, result: f64) -> f64 {
        if matches!(self, Self::Sin | Self::Cos) && x.bound > 1.0 {
            return 2.0;
        }
        let ends = |n: Num| {
            let [low, high] = [n.value() - n.bound, n.value() + n.bound];
            [low, high].into_iter().take(if low.to_bits() == high.to_bits() { 1 } else { 2 })
        };
        let mut spread: f64 = 0.0;
        for (end, exponent) in ends(x).flat_map(|end| ends(y).map(move |exponent| (end, exponent)))
        {
            let mut other = self.at(end, exponent);
            if other.is_nan() && !result.is_nan() {
                // Past the edge of the domain: the roots reach theirs at zero.
                other = if matches!(self, Self::Sqrt | Self::Pow) {
                    self.at(0.0, exponent)
                } else {
                    result
                };
            }
            if other != result && !(other.is_nan() && result.is_nan()) {
                let distance = (other - result).abs();
                spread = spread.max(if distance.is_nan() { f64::INFINITY } else { distance });
            }
        }
        spread
    }
}

impl Math<'_> {
    /// A function of one argument. An integer argument is taken as f64.
    pub fn apply(&self, function: Function, x: Num) -> Num {
        // However far below the range the argument fell, the result is zero.
        let x = if function == Function::Exp && x.value() < 0.0 { x.saturated() } else { x };
        self.evaluate(function, x, Num::int(0))
    }

    pub fn exp(&self, x: Num) -> Num {
        self.apply(Function::Exp, x)
    }

    pub fn log(&self, x: Num) -> Num {
        self.apply(Function::Log, x)
    }

    pub fn sqrt(&self, x: Num) -> Num {
        self.apply(Function::Sqrt, x)
    }

    /// The power as a real, in the working type of `x`.
    pub fn pow(&self, x: Num, y: Num) -> Num {
        self.evaluate(Function::Pow, x, y)
    }

    fn evaluate(&self, function: Function, x: Num, y: Num) -> Num {
        let working = if x.is_float() { x.working } else { Working::plain(DType::F64) };
        let (x, y) = (x.operand(), y.operand());
        let result = function.at(x.value(), y.value());
        let finite_operands = x.value().is_finite() && y.value().is_finite();
        let wanted = self.model.bounds;
        let inherited =
            if wanted && x.bound + y.bound > 0.0 { function.spread(x, y, result) } else { 0.0 };
        let value = if result.is_finite() {
            let own =
                if wanted { self.allowance(function, working, x.value(), result) } else { 0.0 };
            let value = Num::real(working, result, inherited, own);
            Num { rounded: value.rounded || !wanted, ..value }
        } else if finite_operands && result.is_infinite() && function.overflows_at(x.value()) {
            Num::real(working, result, 0.0, 0.0)
        } else {
            Num::exact(working, result)
        };
        value.open_if(inherited == f64::INFINITY).after(x).after(y)
    }

    fn allowance(&self, function: Function, working: Working, argument: f64, result: f64) -> f64 {
        let format = working.format();
        let narrow = working.dtype.bits() < 32;
        let allowances = if narrow { &self.model.narrow } else { &self.model.wide };
        let allowance = allowances.functions.get(&function).copied().unwrap_or_default();
        let magnitude = if argument.is_finite() && result != 0.0 { argument.abs() } else { 0.0 };
        let ulps = allowance.ulp + allowance.ulp_per_unit * magnitude;
        let mut floor = allowance.floor * format.unit_roundoff();
        if narrow {
            // Computing in f32 and rounding is sound, so f32's floor applies too.
            let wide = self.model.wide.functions.get(&function);
            floor += wide.map_or(0.0, |wide| wide.floor) * FloatFormat::F32.unit_roundoff();
        }
        let roundings = if working.dtype == DType::F64 { 1.0 } else { 0.5 };
        allowances.margin * (ulps * format.ulp(result) + floor)
            + roundings * format.ulp(result)
            + allowances.underflow * format.min_normal()
    }
}
