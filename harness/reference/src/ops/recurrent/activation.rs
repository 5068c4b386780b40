//! The activation functions that a recurrent layer names in its attributes.

use std::cmp::Ordering;

use crate::Function;
use crate::arithmetic::{Math, Num};
use crate::call::Call;
use crate::error::{Result, invalid, require};
use crate::ops::activation::{exp_less_one, ramp, rectified, softsign};
use crate::ops::arithmetic::larger;

/// With its alpha and beta, where it takes them.
#[derive(Clone, Copy)]
pub(super) enum Activation {
    Elementary(Function),
    Relu,
    Softsign,
    LeakyRelu(f64),
    ThresholdedRelu(f64),
    Elu(f64),
    Affine(f64, f64),
    ScaledTanh(f64, f64),
    HardSigmoid(f64, f64),
}

impl Activation {
    /// Those of every direction in turn. Only a function that takes an alpha or a beta consumes one.
    pub fn all(call: &Call, defaults: &[&str], directions: usize) -> Result<Vec<Self>> {
        let needed = defaults.len() * directions;
        let names: Vec<String> = call
            .optional_attribute("activations")?
            .unwrap_or_else(|| defaults.repeat(directions).into_iter().map(String::from).collect());
        require!(names.len() >= needed, "it needs {needed} activations, not {}", names.len());
        let list = |name| -> Result<_> {
            Ok(call.optional_attribute::<Vec<f64>>(name)?.unwrap_or_default().into_iter())
        };
        let (mut alphas, mut betas) = (list("activation_alpha")?, list("activation_beta")?);
        let next = |list: &mut dyn Iterator<Item = f64>, default: f32| {
            list.next().unwrap_or(default.into())
        };
        let parse = |name: &String| {
            Ok(match name.to_ascii_lowercase().as_str() {
                "tanh" => Self::Elementary(Function::Tanh),
                "sigmoid" => Self::Elementary(Function::Sigmoid),
                "softplus" => Self::Elementary(Function::Softplus),
                "relu" => Self::Relu,
                "softsign" => Self::Softsign,
                "leakyrelu" => Self::LeakyRelu(next(&mut alphas, 0.01)),
                "thresholdedrelu" => Self::ThresholdedRelu(next(&mut alphas, 1.0)),
                "elu" => Self::Elu(next(&mut alphas, 1.0)),
                "affine" => Self::Affine(next(&mut alphas, 1.0), next(&mut betas, 0.0)),
                "hardsigmoid" => Self::HardSigmoid(next(&mut alphas, 0.2), next(&mut betas, 0.5)),
                "scaledtanh" => match (alphas.next(), betas.next()) {
                    (Some(alpha), Some(beta)) => Self::ScaledTanh(alpha, beta),
                    _ => return Err(invalid!("ScaledTanh needs an alpha and a beta")),
                },
                _ => return Err(invalid!("`{name}` is not an activation")),
            })
        };
        names[..needed].iter().map(parse).collect()
    }

    pub fn apply(self, math: &Math, x: Num) -> Num {
        match self {
            Self::Elementary(function) => math.apply(function, x),
            Self::Relu => larger(x, x.constant(0)).or_open(),
            Self::Softsign => softsign(x).or_open(),
            Self::LeakyRelu(alpha) => rectified(x, |x| alpha * x),
            Self::ThresholdedRelu(alpha) => {
                x.compare(x.constant(alpha), Ordering::is_ge).select(x, x.constant(0))
            }
            Self::Elu(alpha) => rectified(x, |x| alpha * exp_less_one(math, x)),
            Self::Affine(alpha, beta) => alpha * x + beta,
            Self::ScaledTanh(alpha, beta) => alpha * math.apply(Function::Tanh, beta * x),
            Self::HardSigmoid(alpha, beta) => ramp(x, x.constant(alpha), beta).or_open(),
        }
    }
}
