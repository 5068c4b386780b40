//! What the caller assumes of a sound backend's arithmetic. Bounds are derived from it.

use std::collections::BTreeMap;

use opgauge_onnx::DType;
use serde::Deserialize;

use crate::Function;

/// The default gives true values alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ErrorModel {
    /// Derive bounds. Without this, an element's bound tells only whether it is open.
    pub bounds: bool,
    /// The narrower type, if any, in which f32 and f64 tensors are worked on.
    pub working: Option<DType>,
    /// A subnormal operand or result may be taken as zero.
    pub flush_subnormals: bool,
    /// The terms of sums were drawn independently at random, so their errors mostly cancel.
    pub independent_terms: bool,
    /// The running total of a sum may be kept in f16, as long as that costs it only a small part.
    pub f16_sums: bool,
    /// Real inputs and intermediates are held as integers of this width, scaled to fit.
    pub quantized_bits: Option<u32>,
    /// For f32 and f64.
    pub wide: Allowances,
    /// For f16 and bf16.
    pub narrow: Allowances,
    /// Round after every operation, as a backend would, instead of keeping true values.
    pub emulation: Option<Emulation>,
}

/// How far the elementary functions may be off, in one group of types.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowances {
    /// What each allowance is multiplied by.
    pub margin: f64,
    /// An absolute allowance, in multiples of the smallest normal value.
    pub underflow: f64,
    /// A function that is not listed must be correctly rounded.
    pub functions: BTreeMap<Function, Allowance>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allowance {
    /// In ULPs of the true value.
    pub ulp: f64,
    /// Further ULPs for each unit of the argument's magnitude.
    pub ulp_per_unit: f64,
    /// Absolute, in multiples of the unit roundoff.
    pub floor: f64,
}

/// One of the many ways in which a correct backend may compute. No bound may reject any of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Emulation {
    pub order: SumOrder,
    /// Products are not rounded before they are added.
    pub fused: bool,
    /// Division multiplies by a rounded reciprocal.
    pub reciprocal: bool,
}

impl Emulation {
    /// Four that between them make every choice, each named after its order of sums.
    pub const VARIANTS: [(&str, Self); 4] = [
        ("forward", Self { order: SumOrder::Forward, fused: false, reciprocal: false }),
        ("backward", Self { order: SumOrder::Backward, fused: true, reciprocal: false }),
        ("pairwise", Self { order: SumOrder::Pairwise, fused: false, reciprocal: true }),
        ("lanes", Self { order: SumOrder::Lanes, fused: true, reciprocal: true }),
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SumOrder {
    #[default]
    Forward,
    Backward,
    Pairwise,
    /// Eight interleaved partial sums, as vector code keeps.
    Lanes,
    /// Forwards, with the total kept in the terms' own type, as much f16 hardware does. This alone
    /// is not correct, and bounds do reject it.
    Narrow,
}
