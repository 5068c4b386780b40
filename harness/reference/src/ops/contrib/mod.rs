//! ONNX Runtime's contrib operators, each as a formula over plain ones.
//!
//! Where their schemas are silent, ONNX Runtime's CPU kernels give the meaning.

pub(super) mod activation;
pub(super) mod attention;
pub(super) mod grouped_attention;
pub(super) mod linear;
pub(super) mod normalization;
pub(super) mod packed;
pub(super) mod quantized;
pub(super) mod quantized_linear;
pub(super) mod rotary;

use crate::Error;
use crate::error::Result;

/// Refuses a feature that a node uses, and for which the reference has no formula.
fn not_covered(is_used: bool, feature: &str) -> Result<()> {
    if is_used { Err(Error::Unsupported(format!("{feature} is not covered"))) } else { Ok(()) }
}
