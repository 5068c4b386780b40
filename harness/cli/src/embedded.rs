//! The backends that run inside this executable, when it is started again as their runner.

use opgauge_onnx::proto::ModelProto;
use opgauge_onnx::{Tensor, model};
use opgauge_reference::{Emulation, Error, ErrorModel, Expected, evaluate};
use opgauge_runners::{Context, Engine, Fault, Info, Inputs, Load, Model};

/// If this process was started as the runner of a built-in backend, serves it and exits.
/// `main` must call this first.
#[doc(hidden)]
pub fn serve_builtin() {
    opgauge_runners::serve_own_if_asked();
    opgauge_runners::serve_if_asked("reference", |options| {
        let asked = options.get("variant").map(String::as_str);
        let variant = Emulation::VARIANTS.into_iter().find(|(name, _)| Some(*name) == asked);
        Ok(Reference(ErrorModel { emulation: variant.map(|it| it.1), ..ErrorModel::default() }))
    });
    #[cfg(feature = "tract")]
    opgauge_runners::serve_if_asked("tract", |_| Ok(opgauge_tract::Tract::default()));
    #[cfg(not(feature = "tract"))]
    opgauge_runners::decline_if_asked(
        "tract",
        "this opgauge was built without its `tract` feature",
    );
}

/// The reference as a backend: true values, each rounded once to its output's type, or else
/// rounded at every step as one of the correct variants does.
struct Reference(ErrorModel);

struct Decoded(ModelProto, ErrorModel);

impl Engine for Reference {
    fn start(&mut self, _: &mut Context) -> Result<Info, Fault> {
        Ok(Info {
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            device: Some("CPU".to_owned()),
            always_on_device: true,
            strings: true,
            containers: true,
            ..Info::default()
        })
    }

    fn load(&mut self, load: Load, context: &mut Context) -> Result<Box<dyn Model>, Fault> {
        context.accept_dynamic_axes();
        let model = match &load.path {
            Some(path) => model::read(path).map_err(Fault::error)?,
            None => model::decode(load.bytes).map_err(Fault::error)?,
        };
        Ok(Box::new(Decoded(model, self.0.clone())))
    }
}

impl Model for Decoded {
    fn run(&mut self, inputs: Inputs, _: &mut Context) -> Result<Vec<Tensor>, Fault> {
        match evaluate(&self.0, &inputs, &self.1) {
            Ok(outputs) => Ok(outputs.iter().map(Expected::to_tensor).collect()),
            Err(Error::Unsupported(cause)) => Err(Fault::unsupported(cause)),
            Err(Error::Declined(cause)) => Err(Fault::skipped(cause)),
            Err(Error::Invalid(cause) | Error::Panicked(cause)) => Err(Fault::error(cause)),
        }
    }
}
