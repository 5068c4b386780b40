//! The sizes of symbolic dimensions: from `--shape`, from the data given, or by default.

use std::collections::HashMap;
use std::str::FromStr;

use opgauge_onnx::did_you_mean;
use opgauge_onnx::proto::{Dimension, ValueInfoProto};
use opgauge_runners::Inputs;

use crate::Error;

// The sizes in each made-up sample. Kernels work in blocks, so faults come and go with them.
const BATCH: [usize; 3] = [1, 1, 2];
/// The first has enough tokens for attention and its mask to matter.
const SEQUENCE: [usize; 3] = [8, 17, 3];
/// The height and width of an image, which survive five halvings.
const SIDES: [[usize; 2]; 3] = [[64, 64], [64, 96], [32, 32]];
/// Sides and lengths that models with a table of positions are often built for.
pub(super) const CUSTOMARY: [usize; 14] =
    [224, 256, 384, 512, 518, 112, 128, 96, 28, 77, 299, 640, 1024, 3000];

/// `NAME=1x8` for an input, or `NAME=8` for a symbolic dimension.
#[derive(Clone, Debug)]
pub struct ShapeArg {
    name: String,
    sizes: Vec<usize>,
}

impl FromStr for ShapeArg {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "expected an input's sizes, such as input_ids=1x8, or a symbol's: batch=1";
        let (name, sizes) = text.rsplit_once('=').ok_or(FORM)?;
        let sizes = sizes.split(['x', 'X', '×', ',']).map(|size| size.trim().parse());
        Ok(Self { name: name.to_owned(), sizes: sizes.collect::<Result<_, _>>().or(Err(FORM))? })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Sizes {
    /// Which of the usual sizes a dimension has, if nothing says.
    sample: usize,
    /// What it has instead, in a model that does not take the usual sizes.
    customary: Option<usize>,
    symbols: HashMap<String, usize>,
    inputs: HashMap<String, Vec<usize>>,
}

impl Sizes {
    /// The sizes that the data of some inputs imply.
    pub fn of(declared: &[&ValueInfoProto], given: &Inputs) -> Self {
        let mut sizes = Self::default();
        for (name, tensor) in given {
            let dims = declared.iter().find(|input| input.name == *name).and_then(|it| it.dims());
            sizes.learn(dims.unwrap_or_default(), tensor.shape());
        }
        sizes
    }

    pub(super) fn for_sample(self, sample: usize, customary: Option<usize>) -> Self {
        Self { sample, customary, ..self }
    }

    /// Gives an input its sizes, and so its symbols theirs wherever else they occur. An open second
    /// dimension gets the `channels`.
    pub(super) fn settle(&mut self, input: &ValueInfoProto, channels: Option<usize>) {
        let Some((dims, mut shape)) = input.dims().zip(self.shape(input)) else { return };
        let is_open = |dim: &Dimension| {
            dim.size().is_none() && symbol(dim).is_none_or(|it| !self.symbols.contains_key(it))
        };
        if let Some(count) = channels.filter(|_| dims.get(1).is_some_and(is_open)) {
            shape[1] = count;
        }
        self.learn(dims, &shape);
        self.inputs.entry(input.name.clone()).or_insert(shape);
    }

    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty() && self.inputs.is_empty()
    }

    /// Declares each of the value's dimensions whose size is known.
    pub fn declare(&self, value: &mut ValueInfoProto) {
        if let (Some(shape), Ok(Some(dtype))) = (self.inputs.get(&value.name), value.dtype()) {
            value.r#type = ValueInfoProto::new("", dtype, shape).r#type;
        }
        for dim in value.dims_mut() {
            let known = |term: &str| self.symbols.get(term).copied().or(term.parse().ok());
            let sum = |it: &str| known(it).or(it.split('+').map(str::trim).map(known).sum());
            if let Some(size) = symbol(dim).and_then(sum) {
                *dim = Dimension::fixed(size);
            }
        }
    }

    fn learn(&mut self, dims: &[Dimension], shape: &[usize]) {
        for (dim, &size) in dims.iter().zip(shape) {
            if let Some(symbol) = symbol(dim) {
                self.symbols.entry(symbol.to_owned()).or_insert(size);
            }
        }
    }

    pub(super) fn obey(
        &mut self,
        declared: &[&ValueInfoProto],
        given: &Inputs,
        shapes: &[ShapeArg],
    ) -> Result<(), Error> {
        let dims = declared.iter().flat_map(|input| input.dims().unwrap_or_default());
        let symbols: Vec<_> = dims.filter_map(symbol).collect();
        for ShapeArg { name, sizes } in shapes {
            let fault = |cause: String| Err(Error::Shape { name: name.clone(), cause });
            if let Some(input) = declared.iter().find(|input| input.name == *name) {
                let data = given.iter().find(|(given, _)| given == name);
                if let Some((_, data)) = data.filter(|(_, data)| data.shape() != sizes) {
                    return fault(format!("its data in --inputs is {:?}", data.shape()));
                }
                if let Some(dims) = input.dims().filter(|dims| !fits(dims, sizes)) {
                    return fault(format!("the model declares it as [{}]", spelt(dims)));
                }
                self.learn(input.dims().unwrap_or_default(), sizes);
                self.inputs.insert(name.clone(), sizes.clone());
            } else if symbols.contains(&name.as_str()) {
                let [size] = sizes[..] else { return fault("a symbol takes one size".into()) };
                if let Some(other) = self.symbols.insert(name.clone(), size).filter(|&n| n != size)
                {
                    return fault(format!("the inputs given already make it {other}"));
                }
            } else {
                let names = declared.iter().map(|input| input.name.as_str());
                let hint = did_you_mean(name, names.chain(symbols.iter().copied()));
                return fault(format!("the model has no such input or symbolic dimension{hint}"));
            }
        }
        Ok(())
    }

    /// The shape of a declared value, unless even its rank is unknown.
    pub fn shape(&self, value: &ValueInfoProto) -> Option<Vec<usize>> {
        if let Some(shape) = self.inputs.get(&value.name) {
            return Some(shape.clone());
        }
        let dims = value.dims()?;
        let size = |(axis, dim): (usize, &Dimension)| {
            let usual = match axis {
                // Nothing ties a nameless batch to that of another input.
                0 if dims.len() > 1 => 1,
                2.. if dims.len() > 3 && symbol(dim).is_none_or(|name| !is_sequence(name)) => {
                    self.customary.unwrap_or(SIDES[self.sample][axis % 2])
                }
                _ => self.customary.unwrap_or(SEQUENCE[self.sample]),
            };
            dim.size().unwrap_or_else(|| symbol(dim).map_or(usual, |name| self.size(name, usual)))
        };
        Some(dims.iter().enumerate().map(size).collect())
    }

    /// Exporters write sums, such as `past_sequence_length + sequence_length`.
    fn size(&self, symbol: &str, usual: usize) -> usize {
        let term = |term: &str| {
            let known = self.symbols.get(term).copied().or(term.parse().ok());
            known.unwrap_or(match term.to_lowercase() {
                name if name.contains("batch") => BATCH[self.sample],
                name if is_sequence(&name) => self.customary.unwrap_or(SEQUENCE[self.sample]),
                _ => usual,
            })
        };
        let sum = || symbol.split('+').map(str::trim).map(term).fold(0, usize::saturating_add);
        self.symbols.get(symbol).copied().unwrap_or_else(sum)
    }
}

fn is_sequence(symbol: &str) -> bool {
    symbol.contains("seq")
}

fn symbol(dim: &Dimension) -> Option<&str> {
    dim.dim_param.as_deref().filter(|name| !matches!(*name, "" | "?"))
}

fn fits(dims: &[Dimension], sizes: &[usize]) -> bool {
    dims.len() == sizes.len()
        && dims.iter().zip(sizes).all(|(dim, &size)| dim.size().is_none_or(|fixed| fixed == size))
}

fn spelt(dims: &[Dimension]) -> String {
    let spell = |dim: &Dimension| {
        dim.size().map_or_else(|| symbol(dim).unwrap_or("?").to_owned(), |size| size.to_string())
    };
    dims.iter().map(spell).collect::<Vec<_>>().join(", ")
}
