//! Which of a job's sets of inputs one loaded model can serve.

use opgauge_onnx::proto::{GraphProto, ValueInfoProto};

use crate::Inputs;
use crate::protocol::TensorHeader;

/// The inputs that a model is loaded for.
#[derive(Debug, Clone)]
pub(super) struct Shapes {
    pub(super) inputs: Vec<TensorHeader>,
    /// For each input, the axes along which later sets have other sizes.
    pub(super) dynamic_axes: Vec<Vec<usize>>,
}

impl Shapes {
    pub(super) fn fixed(inputs: Vec<TensorHeader>) -> Self {
        Self { dynamic_axes: vec![Vec::new(); inputs.len()], inputs }
    }

    /// Covers `inputs`, and those of the `later` sets that the graph's declared shapes allow.
    pub(super) fn covering(graph: &GraphProto, inputs: &[TensorHeader], later: &[Inputs]) -> Self {
        let mut shapes = Self::fixed(inputs.to_vec());
        if later.is_empty() {
            return shapes;
        }
        let open = inputs.iter().map(|input| {
            let declared = graph.input.iter().find(|value| value.name == input.name);
            let dims = declared.and_then(ValueInfoProto::dims).unwrap_or_default();
            let is_open = |&axis: &usize| dims.get(axis).is_none_or(|dim| dim.size().is_none());
            (0..input.shape.len()).filter(is_open).collect()
        });
        let declared = Self { inputs: inputs.to_vec(), dynamic_axes: open.collect() };
        let later: Vec<_> =
            later.iter().map(TensorHeader::of_all).filter(|set| declared.allow(set)).collect();
        for (index, (input, axes)) in inputs.iter().zip(&mut shapes.dynamic_axes).enumerate() {
            let changes =
                |&axis: &usize| later.iter().any(|set| set[index].shape[axis] != input.shape[axis]);
            axes.extend((0..input.shape.len()).filter(changes));
        }
        shapes
    }

    pub(super) fn allow(&self, inputs: &[TensorHeader]) -> bool {
        let fits = |((ours, dynamic), theirs): ((&TensorHeader, &Vec<usize>), &TensorHeader)| {
            let mut sizes = ours.shape.iter().zip(&theirs.shape).enumerate();
            (&ours.name, ours.dtype, ours.shape.len())
                == (&theirs.name, theirs.dtype, theirs.shape.len())
                && sizes.all(|(axis, (ours, theirs))| ours == theirs || dynamic.contains(&axis))
        };
        self.inputs.len() == inputs.len()
            && self.inputs.iter().zip(&self.dynamic_axes).zip(inputs).all(fits)
    }
}
