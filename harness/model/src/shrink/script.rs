//! Writes a Python script that shows a failure with nothing but the vendor's package.

use opgauge_engine::Check;
use opgauge_onnx::{DType, Scalar, Tensor};
use opgauge_runners::Backend;

use crate::Piece;

/// The script, or why there can be none.
pub(super) fn write(
    piece: &Piece,
    task: Option<&Check>,
    backend: &Backend,
) -> Result<String, String> {
    let name = backend.name();
    let driver = backend.driver().ok_or(format!("there is no script for {name}"))?;
    let inputs = piece.inputs.iter().map(|(name, it)| Ok(entry(name, &array(it)?)));
    let mut expected = Vec::new();
    if let Some(check) = task {
        let nearest: Vec<_> = check.expected()[0].iter().map(|it| it.to_tensor()).collect();
        // The script compares with the rounded value, so that rounding is added to the bound.
        let bounds: Vec<Vec<f64>> = check.judgement(0, &nearest, |judgement| {
            let outputs = judgement.outputs.iter();
            outputs.map(|it| it.elements.iter().map(|it| it.bound + it.error).collect()).collect()
        });
        for ((output, nearest), bounds) in check.expected()[0].iter().zip(&nearest).zip(bounds) {
            let bounds = Tensor::from_values(DType::F64, output.shape.clone(), bounds);
            let bounds = array(&bounds.map_err(|error| error.to_string())?)?;
            expected.push(entry(&output.name, &format!("({}, {bounds})", array(nearest)?)));
        }
    }
    let options =
        backend.options().iter().filter(|(key, _)| !["exe", "host"].contains(&key.as_str()));
    let outputs = piece.model.graph.output.iter().map(|output| text(&output.name));
    let data = format!(
        "OPTIONS = {{\n{}}}\nINPUTS = {{\n{}}}\nOUTPUTS = [{}]\n\
         # The true values of each output, and how far from each a sound kernel may be.\n\
         EXPECTED = {{\n{}}}\n",
        options.map(|(key, value)| entry(key, &text(value))).collect::<String>(),
        inputs.collect::<Result<String, String>>()?,
        outputs.collect::<Vec<_>>().join(", "),
        expected.concat()
    );
    Ok(format!(include_str!("reproduce.py.in"), data = data, driver = body(driver)))
}

/// A driver without its docstring and the imports that the script has.
fn body(driver: &str) -> &str {
    driver.split_once("\n\n\n").map_or(driver, |(_, functions)| functions)
}

fn entry(key: &str, value: &str) -> String {
    format!("    {}: {value},\n", text(key))
}

/// JSON's strings are Python's too.
fn text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn array(tensor: &Tensor) -> Result<String, String> {
    let dtype = tensor.dtype();
    let numpy = match dtype.name().split_at(1) {
        ("b", "ool") => "bool".to_owned(),
        ("f", bits @ ("16" | "32" | "64")) => format!("float{bits}"),
        ("i", bits) if dtype.bits() >= 8 => format!("int{bits}"),
        ("u", bits) if dtype.bits() >= 8 => format!("uint{bits}"),
        _ => return Err(format!("there is no script, since NumPy has no {dtype}")),
    };
    let number = |value: Scalar| match value {
        Scalar::Float(x) if x.is_nan() => "nan".to_owned(),
        Scalar::Float(x) if dtype == DType::F32 => format!("{:?}", x as f32),
        other => other.to_string(),
    };
    let values: Vec<_> = tensor.values().map(number).collect();
    Ok(format!("np.array([{}], \"{numpy}\").reshape({:?})", values.join(", "), tensor.shape()))
}
