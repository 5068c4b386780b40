//! Internal to opgauge: the embedded tract backend.

use opgauge_onnx::{Bytes, DType};
use opgauge_runners::{Context, Engine, Fault, Info, Inputs, Load, Model, Stage, Value};
use tract_onnx::prelude::*;
use tract_onnx::tract_core::ops::unimpl::UnimplementedOp;
use tract_onnx::tract_hir::infer::Factoid;

/// The version that the workspace pins.
const VERSION: &str = "0.23.10";

const TYPES: [(DType, DatumType); 13] = [
    (DType::String, DatumType::String),
    (DType::Bool, DatumType::Bool),
    (DType::F16, DatumType::F16),
    (DType::F32, DatumType::F32),
    (DType::F64, DatumType::F64),
    (DType::I8, DatumType::I8),
    (DType::I16, DatumType::I16),
    (DType::I32, DatumType::I32),
    (DType::I64, DatumType::I64),
    (DType::U8, DatumType::U8),
    (DType::U16, DatumType::U16),
    (DType::U32, DatumType::U32),
    (DType::U64, DatumType::U64),
];

/// tract has one error type, so a refusal is known by its wording.
const REFUSALS: &[&str] = &[
    "unsupported",
    "not supported",
    "does not support",
    "only support",
    "only bits=",
    "requires unpacked",
    "unimplemented",
    "not implemented",
    "unknown datumtype",
    "unknown onnx tensorproto.datatype",
    "is not a number",
    "must be floating point",
    "can not be typed",
    // It takes axes, shapes and the like only as constants.
    "a const",
    "be const",
    "not const",
    "expect constant",
    "input is variable",
    "must be a known",
    "to be determined",
    "neither sizes nor scales makes sense",
];

pub struct Tract(tract_onnx::Onnx);

struct Plan(Arc<TypedRunnableModel>);

impl Default for Tract {
    fn default() -> Self {
        Self(tract_onnx::onnx())
    }
}

impl Engine for Tract {
    fn start(&mut self, _: &mut Context) -> Result<Info, Fault> {
        Ok(Info {
            version: Some(VERSION.to_owned()),
            device: Some("CPU".to_owned()),
            always_on_device: true,
            strings: true,
            ..Info::default()
        })
    }

    fn load(&mut self, load: Load, context: &mut Context) -> Result<Box<dyn Model>, Fault> {
        context.stage(Stage::Convert);
        let parsed = match &load.path {
            Some(path) => self.0.model_for_path(path),
            None => self.0.model_for_read(&mut &load.bytes[..]),
        };
        let model = parsed.map_err(fault)?;
        if let Some(op) = model.nodes().iter().find_map(|node| node.op_as::<UnimplementedOp>()) {
            return Err(Fault::unsupported(tract_onnx::tract_core::ops::Op::name(op)));
        }
        let mut objection = None;
        if load.dynamic_axes.iter().any(|axes| !axes.is_empty()) {
            match plan(model.clone(), &load.inputs, &load.dynamic_axes, context) {
                Ok(plan) => {
                    context.accept_dynamic_axes();
                    return Ok(Box::new(plan));
                }
                Err(fault) => objection = Some(fault.message),
            }
            context.stage(Stage::Convert);
        }
        let plan = plan(model, &load.inputs, &[], context)?;
        let note = |cause| format!("loaded once for each shape, as symbolic sizes fail: {cause}");
        context.report.notes.extend(objection.map(note));
        Ok(Box::new(plan))
    }
}

/// Dynamic axes stay symbolic, and every other axis takes the size that will be fed.
fn plan(
    mut model: InferenceModel,
    inputs: &[Value],
    dynamic_axes: &[Vec<usize>],
    context: &mut Context,
) -> Result<Plan, Fault> {
    for (index, input) in inputs.iter().enumerate() {
        let (Some(dtype), Some(shape)) = (input.dtype, &input.shape) else { continue };
        let mut dims: Vec<TDim> = shape.iter().map(|size| size.to_dim()).collect();
        for &axis in dynamic_axes.get(index).into_iter().flatten() {
            let declared = model.input_fact(index).map_err(fault)?.shape.dim(axis);
            let fresh = || model.symbols.sym(&format!("input{index}_axis{axis}")).into();
            dims[axis] = declared.and_then(|dim| dim.concretize()).unwrap_or_else(fresh);
        }
        let fact = InferenceFact::dt_shape(datum_type(dtype)?, dims);
        model.set_input_fact(index, fact).map_err(fault)?;
    }
    let typed = model.into_typed().map_err(fault)?;
    context.stage(Stage::Load);
    typed.into_optimized().and_then(|model| model.into_runnable()).map(Plan).map_err(fault)
}

impl Model for Plan {
    fn run(&mut self, inputs: Inputs, _: &mut Context) -> Result<Vec<opgauge_onnx::Tensor>, Fault> {
        let mut sizes = SymbolValues::default();
        for (index, (_, tensor)) in inputs.iter().enumerate() {
            let declared = &self.0.model().input_fact(index).map_err(fault)?.shape;
            for (dim, &size) in declared.iter().zip(tensor.shape()) {
                if let TDim::Sym(symbol) = dim {
                    sizes.set(symbol, size as i64);
                }
            }
        }
        let inputs = inputs.iter().map(|(_, tensor)| to_tract(tensor));
        let outputs = self.0.run(inputs.collect::<Result<_, _>>()?).map_err(fault)?;
        outputs.iter().map(|tensor| from_tract(tensor, &sizes)).collect()
    }
}

fn fault(error: TractError) -> Fault {
    // The outer layers name a node by its number and dump its state; the cause says what is wrong.
    let cause = error.root_cause().to_string();
    let lower = cause.to_lowercase();
    if REFUSALS.iter().any(|words| lower.contains(words)) {
        return Fault::unsupported(cause);
    }
    eprintln!("{error:#}");
    Fault::error(cause)
}

fn datum_type(dtype: DType) -> Result<DatumType, Fault> {
    let found = TYPES.iter().find(|(ours, _)| *ours == dtype);
    found.map(|&(_, theirs)| theirs).ok_or_else(|| Fault::unsupported(format!("no type {dtype}")))
}

fn to_tract(tensor: &opgauge_onnx::Tensor) -> Result<TValue, Fault> {
    if tensor.dtype() == DType::String {
        let texts = tensor.strings().map(|text| String::from_utf8(text.into()));
        let texts = texts.collect::<Result<_, _>>().map_err(Fault::skipped)?;
        let array = tract_ndarray::ArrayD::from_shape_vec(tensor.shape(), texts);
        return Ok(array.map_err(Fault::skipped)?.into_tvalue());
    }
    let zeros = Tensor::zero_dt(datum_type(tensor.dtype())?, tensor.shape());
    let mut theirs = zeros.map_err(Fault::skipped)?;
    if !tensor.is_empty() {
        theirs.as_bytes_mut().copy_from_slice(tensor.bytes());
    }
    Ok(theirs.into())
}

fn from_tract(tensor: &Tensor, sizes: &SymbolValues) -> Result<opgauge_onnx::Tensor, Fault> {
    // tract keeps sizes in a symbolic type of its own, where ONNX has i64.
    if tensor.datum_type() == DatumType::TDim {
        let dims = tensor.to_plain_array_view::<TDim>().map_err(fault)?;
        let known = dims.map(|dim| dim.eval(sizes)).into_tensor();
        return from_tract(known.cast_to::<i64>().map_err(fault)?.as_ref(), sizes);
    }
    if tensor.datum_type() == DatumType::String {
        let texts = tensor.to_plain_array_view::<String>().map_err(Fault::skipped)?;
        let ours = opgauge_onnx::Tensor::from_strings(tensor.shape().to_vec(), texts.iter());
        return ours.map_err(Fault::skipped);
    }
    let theirs = tensor.datum_type().unquantized();
    let (dtype, _) = (TYPES.iter().find(|(_, known)| *known == theirs))
        .ok_or_else(|| Fault::skipped(format!("the adapter cannot return {theirs:?} tensors")))?;
    let data = match tensor.len() {
        0 => Bytes::new(),
        _ => Bytes::copy_from_slice(tensor.as_bytes()),
    };
    opgauge_onnx::Tensor::from_bytes(*dtype, tensor.shape().to_vec(), data).map_err(Fault::skipped)
}
