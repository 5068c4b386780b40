//! Finds the elements of the inputs that lie at the same position as one of an output.

use std::ops::Deref;

use opgauge_judge::Comparison;
use opgauge_onnx::{Tensor, shape};

/// A measured output, beside the inputs that broadcast to it.
pub struct Aligned<'a> {
    output: &'a Comparison<'a>,
    /// The graph's inputs if each has an element for each of the output's, and otherwise none.
    pub inputs: Vec<&'a Tensor>,
}

impl<'a> Aligned<'a> {
    pub fn new(output: &'a Comparison<'a>, inputs: &'a [(String, Tensor)]) -> Self {
        let result = output.got.shape();
        let broadcasts = |input: &&Tensor| {
            shape::broadcast(&[input.shape(), result]).is_some_and(|it| it == result)
        };
        let mut inputs: Vec<_> = inputs.iter().map(|(_, tensor)| tensor).collect();
        if !inputs.iter().all(broadcasts) {
            inputs.clear();
        }
        Self { output, inputs }
    }

    /// The offset in one of [`Self::inputs`] of the element that lies at `offset` in the output.
    pub fn input_offset(&self, input: &Tensor, offset: usize) -> usize {
        if input.len() == self.got.len() {
            return offset;
        }
        shape::broadcast_source(input.shape(), self.got.shape(), offset)
    }
}

impl<'a> Deref for Aligned<'a> {
    type Target = Comparison<'a>;

    fn deref(&self) -> &Comparison<'a> {
        self.output
    }
}

#[cfg(test)]
mod tests {
    use opgauge_judge::{Criteria, Expected, judge};
    use opgauge_onnx::DType::F32;

    use super::*;

    #[test]
    fn inputs_are_shown_only_if_all_of_them_broadcast() {
        let zeros = |shape: &[usize]| {
            Tensor::vector(F32, vec![0.0; shape.iter().product()]).reshape(shape.to_vec()).unwrap()
        };
        let got = [zeros(&[2, 2, 3])];
        let expected = [Expected::from_tensor("y", &got[0])];
        let judgement = judge(&expected, &got, &Criteria::default());
        let offsets = |shape: &[usize]| {
            let inputs = [("a".to_owned(), got[0].clone()), ("b".to_owned(), zeros(shape))];
            let comparison = Aligned::new(&judgement.outputs[0], &inputs);
            let input = comparison.inputs.last()?;
            Some((0..12).map(|offset| comparison.input_offset(input, offset)).collect::<Vec<_>>())
        };
        assert_eq!(offsets(&[2, 2, 3]), Some((0..12).collect()));
        assert_eq!(offsets(&[2, 1, 3]), Some(vec![0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5]));
        assert_eq!(offsets(&[2, 1]), Some(vec![0, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1]));
        assert_eq!(offsets(&[2]), None);
        assert_eq!(offsets(&[1, 2, 2, 3]), None);
    }
}
