//! Rescales the squares under a normalisation's root.

use opgauge_onnx::proto::NodeProto;

use super::rescale::{Behind, Known};
use crate::rules::{Site, Term};

/// The root of a mean or a sum of squares, however it is spelt. All that lies between the squares and
/// the root is computed again, divided by the square of each row's size.
pub(super) struct Root<'s> {
    site: &'s Site<'s>,
    behind: &'s Behind<'s>,
    /// The size of each row, with the reduced axes and as the reduction leaves it.
    sizes: [Term<'s>; 2],
}

impl<'s> Root<'s> {
    /// `chain` receives the values that are computed again.
    pub fn write(
        site: &'s Site<'s>,
        behind: &'s Behind<'s>,
        chain: &mut Vec<String>,
    ) -> Option<()> {
        let (node, x) = (site.step.node, site.input(0)?);
        let mut power = match (node.op_type.as_str(), behind.get(node.output[0].as_str())?.exponent)
        {
            ("Sqrt", _) => 0.5,
            (_, exponent) => exponent.filter(|it| it.abs() == 0.5)?,
        };
        let mut under = node.input[0].as_str();
        if let Some(inverse) = behind.get(under).filter(|it| it.node.op_type == "Reciprocal") {
            (under, power) = (&inverse.node.input[0], -power);
        }
        let (base, (axes, keeps)) = Self::squared(behind, under, None)?;
        let size = site
            .term(base.to_owned(), x.dtype)
            .apply("Abs", &[])
            .along("ReduceMax", &axes)
            .apply("Max", &[x.number(1.0)]);
        let root = Self {
            site,
            behind,
            sizes: [size, if keeps { size } else { size.along("Squeeze", &axes) }],
        };
        let result = root.scaled(under, 1, chain)?.apply("Sqrt", &[]) * root.sizes[1];
        if power > 0.0 { result } else { x.number(1.0) / result }.give(0)
    }

    /// What is squared and then reduced on the way to a value, and how it is reduced.
    fn squared(
        behind: &'s Behind,
        name: &str,
        reduced: Option<&(Vec<i64>, bool)>,
    ) -> Option<(&'s str, (Vec<i64>, bool))> {
        let known = behind.get(name)?;
        let (reduced, input) = (known.reduces.as_ref().or(reduced), &known.node.input);
        match known.node.op_type.as_str() {
            _ if known.is_square() => Some((&input[0], reduced?.clone())),
            "Abs" | "Add" | "Clip" | "Div" | "Identity" | "Max" | "Mul" | "ReduceMean"
            | "ReduceSum" | "Relu" | "Sub" => {
                input.iter().take(2).find_map(|name| Self::squared(behind, name, reduced))
            }
            _ => None,
        }
    }

    /// The value over the square of the size. `side` is 0 before the reduction and 1 after it.
    fn scaled(&self, name: &str, side: usize, chain: &mut Vec<String>) -> Option<Term<'s>> {
        let (known, site) = (self.behind.get(name)?, self.site);
        let (node, side) =
            (known.node, if known.reduces.is_some() { side.checked_sub(1)? } else { side });
        let (size, term) =
            (self.sizes[side], |name: &String| site.term(name.clone(), self.sizes[0].dtype));
        chain.push(name.to_owned());
        let mut input = node.input.clone();
        match (node.op_type.as_str(), &known.is_data[..]) {
            ("Mul", _) if known.is_square() => input.fill((term(&node.input[0]) / size).name()),
            ("ReduceSumSquare", _) => {
                let (x, (axes, keeps)) = (term(&input[0]) / size, known.reduces.as_ref()?);
                return Some((x * x).reduce("ReduceSum", axes, *keeps));
            }
            _ if known.is_square() => input[0] = (term(&node.input[0]) / size).name(),
            (
                "Abs" | "Div" | "Identity" | "Mul" | "ReduceMean" | "ReduceSum" | "Relu",
                [true] | [true, false],
            ) => {
                input[0] = self.scaled(&input[0], side, chain)?.name();
            }
            ("Mul", [false, true]) => input[1] = self.scaled(&input[1], side, chain)?.name(),
            ("Clip", [true, false]) => {
                return Some(
                    self.scaled(&input[0], side, chain)?
                        .apply("Max", &[term(&input[1]) / size / size]),
                );
            }
            ("Add" | "Max" | "Sub", is_data) => {
                for (name, &is_data) in input.iter_mut().zip(is_data) {
                    *name = if is_data {
                        self.scaled(name, side, chain)?
                    } else {
                        term(name) / size / size
                    }
                    .name();
                }
            }
            _ => return None,
        }
        let result = site.fresh(size.dtype);
        site.push(NodeProto { input, output: vec![result.name()], ..node.clone() });
        Some(result)
    }
}

impl Known<'_> {
    fn is_square(&self) -> bool {
        let (op, input) = (self.node.op_type.as_str(), &self.node.input);
        op == "ReduceSumSquare"
            || self.exponent == Some(2.0)
            || (op == "Mul" && input[0] == input[1])
    }
}
