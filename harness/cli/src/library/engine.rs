//! The one trait through which a Rust engine is measured.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use opgauge_runners as runners;

use super::{DType, Tensor};

/// An inference engine written in Rust.
///
/// It runs in a child process, so a panic, a segmentation fault or a hang costs one case.
pub trait Engine: 'static {
    /// A model that is ready to run.
    type Model;

    /// Prepares an ONNX model, which then gets all of a case's data sets, whatever their sizes.
    ///
    /// An engine that asks for an input's [`Port::shape`] is taken to fix the sizes, and is asked
    /// to load the model again when they change.
    fn load(&mut self, graph: &Graph) -> Result<Self::Model, Fault>;

    /// Takes a tensor for each of [`Graph::inputs`], and gives one for each of [`Graph::outputs`].
    fn run(&mut self, model: &mut Self::Model, inputs: &[Tensor]) -> Result<Vec<Tensor>, Fault>;
}

/// An ONNX model to load.
#[derive(Debug)]
pub struct Graph {
    load: runners::Load,
    shapes_asked: AtomicBool,
}

impl Graph {
    /// The content of its `.onnx` file.
    pub fn bytes(&self) -> &[u8] {
        &self.load.bytes
    }

    /// The inputs that will be fed, in order.
    pub fn inputs(&self) -> impl Iterator<Item = Port<'_>> {
        self.load.inputs.iter().map(|value| Port { value, shape_asked: Some(&self.shapes_asked) })
    }

    /// Its outputs, in order.
    pub fn outputs(&self) -> impl Iterator<Item = Port<'_>> {
        self.load.outputs.iter().map(|value| Port { value, shape_asked: None })
    }
}

/// An input or an output of a [`Graph`], as the model declares it.
#[derive(Clone, Copy, Debug)]
pub struct Port<'a> {
    value: &'a runners::Value,
    shape_asked: Option<&'a AtomicBool>,
}

impl<'a> Port<'a> {
    /// Its name in the graph.
    pub fn name(self) -> &'a str {
        &self.value.name
    }

    /// Its element type, which is always known for an input.
    pub fn dtype(self) -> Option<DType> {
        self.value.dtype.map(DType)
    }

    /// Its shape. For an input this is always known, and once it has been asked for, the loaded
    /// model gets no other.
    pub fn shape(self) -> Option<&'a [usize]> {
        self.shape_asked.inspect(|asked| asked.store(true, Ordering::Relaxed));
        self.value.shape.as_deref()
    }
}

/// Why an engine has no answer. `?` turns any error into [`Fault::error`].
#[derive(Debug)]
pub struct Fault(runners::Fault);

impl Fault {
    /// The engine declines the operator, the type or the opset.
    pub fn unsupported(message: impl fmt::Display) -> Self {
        Self(runners::Fault::unsupported(message))
    }

    /// The engine should have managed, and failed.
    pub fn error(message: impl fmt::Display) -> Self {
        Self(runners::Fault::error(message))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl<E: std::error::Error> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::error(error)
    }
}

/// If this process was started as the runner `name`, serves the engine and exits.
pub(super) fn serve_if_asked<E: Engine>(name: &str, make: impl FnOnce() -> E) {
    runners::serve_if_asked(name, |_| Ok(Served(Rc::new(RefCell::new(make())))));
}

struct Served<E>(Rc<RefCell<E>>);

struct Loaded<E: Engine> {
    model: E::Model,
    engine: Rc<RefCell<E>>,
}

impl<E: Engine> runners::Engine for Served<E> {
    fn start(&mut self, _: &mut runners::Context) -> Result<runners::Info, runners::Fault> {
        Ok(runners::Info::default())
    }

    fn load(
        &mut self,
        load: runners::Load,
        context: &mut runners::Context,
    ) -> Result<Box<dyn runners::Model>, runners::Fault> {
        if load.path.is_some() {
            return Err(runners::Fault::skipped("the model is too large to pass as bytes"));
        }
        let graph = Graph { load, shapes_asked: AtomicBool::new(false) };
        let model = self.0.borrow_mut().load(&graph).map_err(|fault| fault.0)?;
        if !graph.shapes_asked.into_inner() {
            context.accept_dynamic_axes();
        }
        Ok(Box::new(Loaded { model, engine: Rc::clone(&self.0) }))
    }
}

impl<E: Engine> runners::Model for Loaded<E> {
    fn run(
        &mut self,
        inputs: runners::Inputs,
        _: &mut runners::Context,
    ) -> Result<Vec<opgauge_onnx::Tensor>, runners::Fault> {
        let inputs: Vec<Tensor> = inputs.into_iter().map(|(_, tensor)| Tensor(tensor)).collect();
        let outputs = self.engine.borrow_mut().run(&mut self.model, &inputs);
        Ok(outputs.map_err(|fault| fault.0)?.into_iter().map(|tensor| tensor.0).collect())
    }
}
