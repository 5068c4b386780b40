//! Rewrites an f32 graph into the quantise-dequantise form that integer hardware takes.

use std::collections::HashMap;

use opgauge_onnx::proto::{NodeProto, TensorProto};
use opgauge_onnx::{DType, Tensor};

use super::Builder;
use super::operators::QUANTIZERS;
use crate::build_error::BuildError;
use crate::format::number;
use crate::format::source::Mistake;
use crate::format::tree::{Item, Value};

/// Operators whose third input is a bias on the scale of the first two's product.
const BIASED: [&str; 3] = ["Conv", "ConvTranspose", "Gemm"];

/// The values that a quantised tensor can take.
#[derive(Clone, Copy)]
struct Levels {
    dtype: DType,
    scale: f32,
    zero_point: i128,
}

impl Levels {
    /// The whole of an integer type, spread over an interval and zero.
    fn spanning(dtype: DType, (low, high): (f64, f64)) -> Self {
        let (least, most) = dtype.integer_range().map_or((0, 1), |range| range.into_inner());
        let (low, high) = (low.min(0.0), high.max(0.0));
        let scale = usable((high - low) / (most - least) as f64);
        let zero_point = (least - (low / f64::from(scale)).round() as i128).min(most);
        Self { dtype, scale, zero_point }
    }

    /// Weights take 8 bits. Signed ones keep to 7, since x86 kernels may saturate on more.
    fn for_weights(activations: DType, (low, high): (f64, f64)) -> Self {
        match activations {
            DType::I8 => {
                Self { dtype: DType::I8, scale: usable(high.max(-low) / 63.0), zero_point: 0 }
            }
            _ => Self::spanning(DType::U8, (low, high)),
        }
    }

    fn encode(self, tensor: &Tensor) -> Tensor {
        let (least, most) = self.dtype.integer_range().map_or((0, 1), |range| range.into_inner());
        let level =
            |x: f64| ((x / f64::from(self.scale)).round() as i128).saturating_add(self.zero_point);
        let levels = tensor.values().map(|x| level(x.to_f64()).clamp(least, most));
        Tensor::from_values(self.dtype, tensor.shape().to_vec(), levels)
            .expect("the shape is the same")
    }

    /// Moves each value onto its level, far from any rounding step.
    fn snap(self, tensor: &Tensor) -> Tensor {
        let levels = self.encode(tensor);
        let values =
            levels.values().map(|q| (q.to_i128() - self.zero_point) as f64 * f64::from(self.scale));
        Tensor::from_values(DType::F32, tensor.shape().to_vec(), values)
            .expect("the shape is the same")
    }
}

fn usable(scale: f64) -> f32 {
    Some(scale as f32).filter(|scale| scale.is_normal()).unwrap_or(1.0)
}

fn extent(tensor: &Tensor) -> (f64, f64) {
    let finite = tensor.values().map(|x| x.to_f64()).filter(|x| x.is_finite());
    finite.fold((0.0, 0.0), |(low, high): (f64, f64), x| (low.min(x), high.max(x)))
}

/// The range of each computed value to quantise. `None` shares the first input's levels.
type Ranges = HashMap<String, Option<(f64, f64)>>;

impl Builder<'_> {
    pub(super) fn quantize(&mut self, dtype: DType, item: &Item) -> Result<(), BuildError> {
        if !self.has_f32_input {
            return Err(item.place.mistake("a quantised form needs an f32 graph input").into());
        }
        let ranges = self.ranges(item)?;
        let mut rewritten = Vec::new();
        // The levels of each quantised value, and the name of its dequantised twin.
        let mut twins: HashMap<String, (Levels, String)> = HashMap::new();
        let mut inputs = std::mem::take(&mut self.inputs);
        let mut first = None;
        for (name, tensor) in inputs.iter_mut().filter(|(_, tensor)| tensor.dtype() == DType::F32) {
            let levels = Levels::spanning(dtype, extent(tensor));
            *tensor = levels.snap(tensor);
            let twin = self.fresh(format!("{name}_dequantized"));
            self.round_trip(name, &twin, levels, &mut rewritten);
            twins.insert(name.clone(), (levels, twin));
            first.get_or_insert(levels);
        }
        self.inputs = inputs;
        let Some(first) = first else { return Ok(()) };

        for mut node in std::mem::take(&mut self.graph.node) {
            for position in 0..node.input.len() {
                let scale =
                    |at: usize| Some(twins.values().find(|t| t.1 == node.input[at])?.0.scale);
                let is_bias = position == 2 && BIASED.contains(&node.op_type.as_str());
                let bias_scale = is_bias.then(|| Some(scale(0)? * scale(1)?)).flatten();
                let name = node.input[position].clone();
                if let Some(twin) = self.weight(&name, dtype, bias_scale, &mut rewritten) {
                    twins.insert(name.clone(), twin);
                }
                if let Some((_, twin)) = twins.get(&name) {
                    node.input[position] = twin.clone();
                }
            }
            let mut after = Vec::new();
            for output in &mut node.output {
                let Some(range) = ranges.get(output) else { continue };
                let levels = range.map_or(first, |range| Levels::spanning(dtype, range));
                let twin = std::mem::replace(output, self.fresh(format!("{output}_float")));
                self.round_trip(output, &twin, levels, &mut after);
                twins.insert(twin.clone(), (levels, twin));
            }
            rewritten.push(node);
            rewritten.extend(after);
        }
        self.graph.node = rewritten;
        Ok(())
    }

    fn ranges(&self, item: &Item) -> Result<Ranges, Mistake> {
        let range = |item: &Item| match item.value {
            Value::Bool(true) => Ok(None),
            _ => number::pair(item, DType::F32)
                .map(|(low, high)| Some((low.to_f64(), high.to_f64()))),
        };
        let is_float = |value: &&super::Value| value.dtype == Some(DType::F32);
        let Value::Table(named) = &item.value else {
            let range = range(item)?;
            let is_output =
                |value: &&super::Value| self.graph.output.iter().any(|o| o.name == value.name);
            let outputs = self.scope.iter().filter(is_float).filter(is_output);
            return Ok(outputs.map(|value| (value.name.clone(), range)).collect());
        };
        let entries = named.0.iter().map(|entry| {
            let value = Some(self.computed(&entry.key, &entry.place)?).filter(is_float);
            let value =
                value.ok_or_else(|| entry.place.mistake("only f32 values can be quantised"))?;
            Ok((value.name.clone(), range(&entry.item)?))
        });
        entries.collect()
    }

    /// Stores an f32 weight as integers, if `name` is one that has not been yet.
    fn weight(
        &mut self,
        name: &str,
        activations: DType,
        bias_scale: Option<f32>,
        nodes: &mut Vec<NodeProto>,
    ) -> Option<(Levels, String)> {
        self.weights.iter().find(|weight| *weight == name)?;
        let stored = self.graph.initializer.iter_mut().find(|stored| stored.name == name)?;
        let tensor = stored.to_tensor().ok().filter(|tensor| tensor.dtype() == DType::F32)?;
        let levels = match bias_scale {
            Some(scale) => Levels { dtype: DType::I32, scale, zero_point: 0 },
            None => Levels::for_weights(activations, extent(&tensor)),
        };
        *stored = TensorProto::new(name, &levels.encode(&tensor));
        let twin = self.fresh(format!("{name}_dequantized"));
        let [scale, zero_point] = self.store(name, levels);
        nodes.push(self.named(NodeProto::new(QUANTIZERS[1], [name, &scale, &zero_point], [&twin])));
        Some((levels, twin))
    }

    fn round_trip(&mut self, from: &str, to: &str, levels: Levels, nodes: &mut Vec<NodeProto>) {
        let [scale, zero_point] = self.store(from, levels);
        let middle = self.fresh(format!("{from}_quantized"));
        for (op, input, output) in [(QUANTIZERS[0], from, &*middle), (QUANTIZERS[1], &middle, to)] {
            nodes.push(self.named(NodeProto::new(op, [input, &scale, &zero_point], [output])));
        }
    }

    fn store(&mut self, value: &str, levels: Levels) -> [String; 2] {
        let scale = Tensor::scalar(DType::F32, f64::from(levels.scale));
        let zero_point = Tensor::scalar(levels.dtype, levels.zero_point);
        [("scale", scale), ("zero_point", zero_point)].map(|(role, tensor)| {
            let name = self.fresh(format!("{value}_{role}"));
            self.graph.initializer.push(TensorProto::new(&name, &tensor));
            name
        })
    }
}
