//! `--freeze`: an input that is to hold one value for good.

use std::path::Path;
use std::str::FromStr;

use opgauge_onnx::proto::GraphProto;
use opgauge_onnx::{DType, Scalar, Tensor, did_you_mean};

use super::files::arrays_in;
use crate::Error;

/// `NAME=16000`, `NAME=0.5,1,0.8` or `NAME=FILE`.
#[derive(Clone, Debug)]
pub struct Frozen {
    name: String,
    text: String,
}

impl FromStr for Frozen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, text) = text.rsplit_once('=').ok_or("expected NAME=VALUE, such as sr=16000")?;
        Ok(Self { name: name.to_owned(), text: text.trim().to_owned() })
    }
}

impl Frozen {
    /// The input's name, and its value in the type and shape that the graph declares.
    pub(super) fn value(&self, graph: &GraphProto) -> Result<(String, Tensor), Error> {
        let fault = |cause: String| Error::Freeze { name: self.name.clone(), cause };
        let Some(input) = graph.input.iter().find(|input| input.name == self.name) else {
            let hint = did_you_mean(&self.name, graph.input.iter().map(|it| it.name.as_str()));
            return Err(fault(format!("the model has no such input{hint}")));
        };
        let tensor = if Path::new(&self.text).is_file() {
            let arrays = <[_; 1]>::try_from(arrays_in(Path::new(&self.text))?);
            let [(_, only)] = arrays.map_err(|_| fault("the file must hold one array".into()))?;
            only
        } else {
            let dtype = input.dtype().ok().flatten().filter(|&dtype| dtype != DType::String);
            let dtype = dtype.ok_or_else(|| fault("it is not a tensor of numbers".into()))?;
            let words = self.text.split(',').map(|word| word.trim_matches([' ', '[', ']']));
            let values: Vec<_> =
                words.map(|it| number(it, dtype)).collect::<Result<_, _>>().map_err(fault)?;
            let dims = input.dims().unwrap_or_default().iter();
            let mut shape: Vec<_> = dims.clone().map(|dim| dim.size().unwrap_or(1)).collect();
            if let Some(open) = dims.clone().rposition(|dim| dim.size().is_none()) {
                shape[open] = values.len().div_ceil(shape.iter().product::<usize>().max(1));
            }
            let count = opgauge_onnx::element_count(&shape).map_err(|it| fault(it.to_string()))?;
            if values.len() != 1 && values.len() != count {
                return Err(fault(format!("it takes {count} values, not {}", values.len())));
            }
            let values = values.into_iter().cycle().take(count);
            Tensor::from_values(dtype, shape, values).map_err(|it| fault(it.to_string()))?
        };
        input.admit(&tensor).map_err(|error| fault(error.to_string()))?;
        Ok((self.name.clone(), tensor))
    }
}

fn number(word: &str, dtype: DType) -> Result<Scalar, String> {
    let whole = word.to_lowercase().parse::<bool>().map(i128::from).or(word.parse::<i128>());
    let value = match dtype.integer_range() {
        Some(range) => whole.ok().filter(|n| range.contains(n)).map(Scalar::Int),
        None => word.parse().ok().map(Scalar::Float),
    };
    value.ok_or_else(|| format!("`{word}` is neither a value of type {dtype} nor a file"))
}
