"""MNN: converts with MNNConvert and runs with the Module API."""

import os
import platform
from typing import Any, Dict, List

import numpy as np
from opgauge_runner import (
    DType,
    Failed,
    Job,
    Model,
    Skipped,
    Stage,
    Tensor,
    Toolchain,
    Value,
    serve,
)
from opgauge_runner.narrowing import Narrowing

#: MNNForwardType
DEVICES = {"cpu": 0, "metal": 1, "cuda": 2, "opencl": 3, "opengl": 6, "vulkan": 7}
COMPRESS = {"none": [], "f16": ["--fp16"], "int8": ["--weightQuantBits", "8"]}
ON_X86 = platform.machine() == "x86_64"


class Mnn(Toolchain):
    # A kernel that writes out of bounds must not spoil the next case's answer.
    fork_per_model = True

    def __init__(self, options: Dict[str, str]) -> None:
        # `MNN.tools` wraps the same converter, but installs a package and uploads usage data.
        import _tools
        import MNN

        self.convert = _tools.mnnconvert
        self.nn, self.expr = MNN.nn, MNN.expr
        self.version = MNN.version()
        self.device = options["device"].upper()
        # On a GPU, MNN moves single operators to the CPU without a word.
        self.always_on_device = options["device"] == "cpu"
        self.flags = ["--optimizeLevel", options["opt"], *COMPRESS[options["compress"]]]
        self.config = {
            "backend": DEVICES[options["device"]],
            "precision": options["precision"],
            "numThread": int(options["threads"]),
        }

    def load(self, job: Job) -> Model:
        job.stage(Stage.CONVERT)
        converted = os.path.join(job.folder(), "model.mnn")
        # It returns True whatever happens.
        self.convert(self.command(job.model_path(), converted))
        if not os.path.exists(converted):
            raise Failed("MNNConvert wrote no model")
        job.keep([converted, converted + ".weight"], self.command("../model.onnx", "model.mnn"))

        job.stage(Stage.LOAD)
        runtime = self.nn.create_runtime_manager((self.config,))
        # The converter drops inputs that nothing reads, and loading fails if they are named.
        kept = self.expr.load_as_dict(converted)
        names = [value.name for value in job.inputs if value.name in kept]
        module = self.nn.load_module_from_file(
            converted, names, [value.name for value in job.outputs], runtime_manager=runtime
        )
        slots = dict(zip(names, module.get_info()["inputs"]))
        narrowing = Narrowing(job)
        job.accept_dynamic_axes()

        def run(inputs: List[Tensor]) -> List[Tensor]:
            fed = [self.variable(t, slots[t.name], narrowing) for t in inputs if t.name in slots]
            outputs = module.forward(fed)
            if len(outputs) != len(job.outputs):
                raise Failed(f"forward returned {len(outputs)} of {len(job.outputs)} outputs")
            return [
                narrowing.fetch(v, codes(v, self.array(o))) for v, o in zip(job.outputs, outputs)
            ]

        return run

    def command(self, source: str, converted: str) -> List[str]:
        files = ["--modelFile", source, "--MNNModel", converted]
        return ["MNNConvert", "-f", "ONNX", "--bizCode", "opgauge", *files, *self.flags]

    def storage(self, variable: Any) -> Any:
        expr = self.expr
        for dtype, storage in (
            (expr.float, np.float32),
            (expr.int, np.int32),
            (expr.uint8, np.uint8),
            (expr.int8, np.int8),
        ):
            if variable.dtype == dtype:
                return storage
        raise Skipped(f"MNN's Python API cannot carry a tensor of {variable.dtype}")

    def variable(self, tensor: Tensor, slot: Any, narrowing: Narrowing) -> Any:
        """An input in the type and layout of the converted model's `slot`."""
        expr = self.expr
        array = narrowing.feed(tensor, self.storage(slot))
        shape = list(array.shape)
        if array.dtype == np.int8:
            # `const` does not take this type.
            wide = expr.const(array.astype(np.int32), shape, expr.NCHW, expr.int)
            variable = expr.cast(wide, expr.int8)
            if not np.array_equal(self.array(variable), array):
                raise Skipped("this release's Python API cannot take i8 tensors")
        else:
            variable = expr.const(array, shape, expr.NCHW, slot.dtype)
        packed = slot.data_format == expr.NC4HW4
        return expr.convert(variable, expr.NC4HW4) if packed else variable

    def array(self, variable: Any) -> Any:
        if variable.data_format == self.expr.NC4HW4:
            variable = self.expr.convert(variable, self.expr.NCHW)
        if 0 in variable.shape:
            # `read` fails when there is no memory to map.
            return np.empty(variable.shape, self.storage(variable))
        return np.array(variable.read())


def codes(declared: Value, array: Any) -> Any:
    """MNNConvert makes u8 codes i8, and 128 lower. An x86 build stores them 128 higher again."""
    is_shifted = declared.dtype is DType.U8 and array.dtype == np.int8 and not ON_X86
    return array.view(np.uint8) ^ np.uint8(128) if is_shifted else array


if __name__ == "__main__":
    serve(Mnn)
