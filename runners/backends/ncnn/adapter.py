"""ncnn: converts with pnnx, and runs on the CPU or with Vulkan."""

import os
import re
from typing import Any, Dict, List

import driver
import numpy as np
from opgauge_runner import (
    Failed,
    Job,
    Model,
    Stage,
    Tensor,
    Toolchain,
    Unavailable,
    Unsupported,
    Value,
    serve,
)
from opgauge_runner.failures import check_exit
from opgauge_runner.narrowing import Narrowing

#: pnnx says this of an attribute or a shape that it cannot express, and converts without it.
WARNING = re.compile(r"^(?:unsupported|fallback|todo|ignore) .*|^.* not supported.*", re.MULTILINE)
#: Layers that only name or share a tensor.
PLUMBING = ("Input", "Split", "Noop", "MemoryData")


class Ncnn(Toolchain):
    def __init__(self, options: Dict[str, str]) -> None:
        import ncnn

        self.options = options
        self.version = ncnn.__version__
        self.has_batches = hasattr(ncnn.Mat, "batch")
        self.device = "CPU"
        # A kernel that writes out of bounds must not spoil the next case. A driver cannot fork.
        self.always_on_device = self.fork_per_model = options["device"] == "cpu"
        if options["device"] == "gpu":
            self.require_gpu()
            if ncnn.get_gpu_count() == 0:
                raise Unavailable(f"ncnn does not accept {self.device}")
            gpu = ncnn.get_gpu_info(ncnn.get_default_gpu_index())
            self.device, self.simulated = f"GPU ({gpu.device_name()})", gpu.type() == 3

    def load(self, job: Job) -> Model:
        job.stage(Stage.CONVERT)
        os.chdir(job.folder())
        examples = [value.example() for value in job.inputs]
        check_exit("pnnx", driver.convert(job.model_path(), examples))
        for warning in WARNING.findall(job.log()):
            job.note(f"pnnx: {warning.strip()}")
        net = driver.new_net(self.options)
        # Only here does it show that pnnx left an operator unconverted.
        if net.load_param("m.param") != 0:
            raise Failed("ncnn cannot read the graph that pnnx wrote")
        axes = driver.batch_axes()
        for k, value in enumerate(job.inputs):
            self.check_shape(value, axes.get(f"in{k}", -1))
        for k, value in enumerate(job.outputs):
            self.check_shape(value, axes.get(f"out{k}", -1))

        job.stage(Stage.LOAD)
        if net.load_model("m.bin") != 0:
            raise Failed("ncnn cannot load the weights that pnnx wrote")
        if self.options["device"] == "gpu":
            place(net, job)
        narrowing = Narrowing(job)
        storages = [driver.storage(net, f"in{k}") for k in range(len(job.inputs))]

        def run(inputs: List[Tensor]) -> List[Tensor]:
            arrays = [narrowing.feed(tensor, held) for tensor, held in zip(inputs, storages)]
            outputs = driver.infer(net, axes, arrays, len(job.outputs))
            return [
                narrowing.fetch(value, unwrapped(value, array), untyped=True)
                for value, array in zip(job.outputs, outputs)
            ]

        return run

    def check_shape(self, value: Value, batch_axis: int) -> None:
        shape = value.shape or ()
        if 0 in shape:
            raise Unsupported("ncnn takes an empty tensor for a failure")
        if len(shape) - (batch_axis >= 0) > 4:
            raise Unsupported("an ncnn tensor has at most four dimensions and a batch")
        if 0 <= batch_axis < len(shape) and shape[batch_axis] > 1 and not self.has_batches:
            raise Unsupported("this release of ncnn has no batches")


def unwrapped(declared: Value, array: Any) -> Any:
    """ncnn has no rank 0, and holds a scalar as a vector."""
    return np.reshape(array, ()) if declared.shape == () and array.shape == (1,) else array


def place(net: Any, job: Job) -> None:
    """pnnx renames every node, so the layers are placed under their own names."""
    if not net.opt.use_vulkan_compute:
        raise Unavailable("ncnn found no usable Vulkan device, and would have used the CPU")
    layers = [layer for layer in net.layers() if layer.type not in PLUMBING] or net.layers()
    for layer in layers:
        on_gpu = bool(layer.support_vulkan)
        job.place(layer.name, layer.type, "GPU" if on_gpu else "CPU", on_gpu)


if __name__ == "__main__":
    serve(Ncnn)
