"""A user's own module with the ONNX Backend API."""

import contextlib
import importlib
import os
import sys
from typing import Any, Dict, Iterator, List

import numpy as np
from opgauge_runner import (
    DType,
    Failed,
    Job,
    Model,
    Tensor,
    Toolchain,
    Unavailable,
    Unsupported,
    containers,
    serve,
)

STARTED_IN = os.getcwd()


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """Turns the API's two ways of declining a model into ours."""
    try:
        yield
    except SystemExit as ending:
        # A converter may exit to say that it failed, but an engine that exits has died.
        os._exit(ending.code if isinstance(ending.code, int) else 1)
    except Exception as error:
        if isinstance(error, NotImplementedError) or "NotSupposedTo" in type(error).__name__:
            raise Unsupported(str(error) or type(error).__name__) from error
        raise


class BackendApi(Toolchain):
    strings = True
    containers = True

    def __init__(self, options: Dict[str, str]) -> None:
        # The user's module must find itself, and its own files, as from their prompt.
        os.chdir(STARTED_IN)
        sys.path[0] = STARTED_IN
        import onnx

        self.onnx = onnx
        self.module = importlib.import_module(options["module"])
        if not hasattr(self.module, "prepare"):
            raise Unavailable(f"the module {options['module']} has no function `prepare`")
        self.device = options.get("device")
        supports = getattr(self.module, "supports_device", None)
        if self.device and supports and not supports(self.device):
            raise Unavailable(f"{options['module']} does not support the device {self.device}")
        package = sys.modules[options["module"].split(".")[0]]
        self.version = str(getattr(package, "__version__", "")) or None
        self.components = {"onnx": onnx.__version__}

    def load(self, job: Job) -> Model:
        data = job.model_bytes()
        model = self.onnx.load_from_string(data) if data else self.onnx.load(job.model_path())
        with refusals():
            prepared = self.module.prepare(model, *([self.device] if self.device else []))
        job.accept_dynamic_axes()

        def run(inputs: List[Tensor]) -> List[Tensor]:
            arrays = list(containers.gather(job, inputs, self.to_array).values())
            with refusals():
                outputs = prepared.run(arrays)
            if isinstance(outputs, dict):
                outputs = [outputs[output.name] for output in job.outputs]
            elif not isinstance(outputs, (list, tuple)):
                outputs = [outputs]
            return containers.flatten(job, outputs, self.from_array)

        return run

    def numpy_type(self, dtype: DType) -> Any:
        """The `ml_dtypes` type that this release of `onnx` uses for a narrow type, if any."""
        with contextlib.suppress(KeyError, AttributeError):
            found = self.onnx.helper.tensor_dtype_to_np_dtype(int(dtype))
            if found.type.__module__.startswith("ml_dtypes"):
                return found
        return None

    def to_array(self, tensor: Tensor) -> Any:
        narrow = None if tensor.dtype.native else self.numpy_type(tensor.dtype)
        return tensor.native() if narrow is None else tensor.array.view(narrow)

    def from_array(self, name: str, output: Any) -> Tensor:
        array = np.asarray(output)
        if array.dtype.kind == "O" and not all(isinstance(x, (str, bytes)) for x in array.flat):
            raise Failed(f"{name} is a {type(output).__name__}, not an array of numbers or strings")
        if array.dtype.type.__module__.startswith("ml_dtypes"):
            dtype = DType(self.onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
            return Tensor(name, dtype, array.view(dtype.storage))
        return Tensor.of(name, array)


if __name__ == "__main__":
    serve(BackendApi)
