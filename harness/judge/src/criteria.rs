//! What the judge holds an answer to.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Criteria {
    pub limit: Limit,
    /// A subnormal result may be given as zero.
    pub flush_subnormals: bool,
    /// The sign of a zero counts.
    pub signed_zero: bool,
    /// A result outside the function's range misses, however near it is.
    pub function_range: bool,
    pub min_cosine: Option<f64>,
    pub min_sqnr_db: Option<f64>,
}

/// Where each real element's bound comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// The reference's, multiplied by `scale`.
    Derived { scale: f64 },
    /// `atol + rtol × |expected|`.
    Tolerance { rtol: f64, atol: f64 },
    /// The reference's, with every tensor quantised to `bits`, plus `steps` of the output's scale.
    Quantized { bits: u32, steps: f64 },
}

impl Default for Limit {
    fn default() -> Self {
        Self::Derived { scale: 1.0 }
    }
}
