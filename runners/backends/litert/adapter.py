"""LiteRT: converts with onnx2tf, and runs on the CPU or with WebGPU."""

import functools
import json
import os
import re
import subprocess
from typing import Any, Callable, Dict, List

import driver
from opgauge_runner import Failed, Job, Model, Skipped, Stage, Tensor, Toolchain, Unavailable, serve
from opgauge_runner.failures import check_exit
from opgauge_runner.narrowing import Narrowing

#: The GPU delegate prints this only if it leaves something out. `is_fully_accelerated` cannot
#: replace it, since that counts XNNPACK as acceleration.
LEFT_OUT = re.compile(
    r"not supported by GPU delegate:\n(.*?)^(No|\d+) operations will run on the GPU", re.S | re.M
)
ON_GPU = "Initializing WebGPU-based API from graph"

Answers = Callable[[List[Tensor]], List[Any]]


class Converter:
    """The process that `converter.py` runs in."""

    def __init__(self) -> None:
        program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "converter.py")
        replies, theirs = os.pipe()
        command = [driver.converter_python(), "-u", program, str(theirs)]
        self.process: Any = subprocess.Popen(command, 0, stdin=subprocess.PIPE, pass_fds=[theirs])
        os.close(theirs)
        self.replies = os.fdopen(replies, "rb", buffering=0)
        self.version = json.loads(self.replies.readline() or "null")
        if self.version is None:
            raise Unavailable(f"onnx2tf does not start under {command[0]}")

    def convert(self, job: Job, flat: bool) -> List[Any]:
        shapes = {value.name: value.shape for value in job.inputs}
        request = dict(model=job.model_path(), folder=job.folder(), shapes=shapes, flat=flat)
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        check_exit("onnx2tf", int(self.replies.readline() or -9))
        with open(os.path.join(job.folder(), "shapes.json")) as file:
            return list(json.load(file))


class LiteRt(Toolchain):
    def __init__(self, options: Dict[str, str]) -> None:
        import ai_edge_litert
        import ai_edge_litert.interpreter

        self.options = options
        self.version = ai_edge_litert.__version__
        self.device = "CPU"
        self.on_gpu = options["device"] == "gpu"
        # A kernel that writes out of bounds must not spoil the next case. A driver cannot fork.
        self.always_on_device = self.fork_per_model = not self.on_gpu
        if self.on_gpu:
            self.require_gpu()
        self.converter = Converter()
        self.components = {"onnx2tf": self.converter.version}

    def load(self, job: Job) -> Model:
        job.stage(Stage.CONVERT)
        shapes = self.converter.convert(job, flat=False)

        job.stage(Stage.LOAD)
        narrowing = Narrowing(job)

        def opened(load: Any, name: str) -> Answers:
            path = os.path.join(job.folder(), "out", f"{name}_float32.tflite")
            types, infer = load(path, self.options)

            def feed(tensor: Tensor, held: Any) -> Any:
                recoded = Tensor.of(tensor.name, driver.recoded(tensor.native(), held))
                return narrowing.feed(recoded, held)

            def answers(inputs: List[Tensor]) -> List[Any]:
                named = {f"input_{k}": tensor for k, tensor in enumerate(inputs)}
                outputs = infer({name: feed(named[name], held) for name, held in types.items()})
                if any(f"output_{k}" not in outputs for k in range(len(shapes))):
                    raise Failed("the converted model has lost an output")
                return [outputs[f"output_{k}"] for k in range(len(shapes))]

            return answers

        @functools.lru_cache(maxsize=None)
        def witnesses() -> List[Answers]:
            self.converter.convert(job, flat=True)
            return [opened(driver.interpret, name) for name in ("m", "flat")]

        def fetch(k: int, array: Any, inputs: List[Tensor]) -> Tensor:
            value = job.outputs[k]
            try:
                array = driver.restored(
                    array, shapes[k], lambda: [w(inputs)[k] for w in witnesses()]
                )
            except (Failed, RuntimeError, ValueError):
                array = None
            if array is None:
                raise Skipped(f"the adapter cannot tell which layout onnx2tf gave {value.name}")
            held = array if value.dtype is None else driver.recoded(array, value.dtype.storage)
            return narrowing.fetch(value, held)

        plain = not self.on_gpu and self.options["precision"] == "f32"
        answers = opened(driver.interpret if plain else driver.accelerate, "m")
        if self.on_gpu:
            self.place(job)

        def run(inputs: List[Tensor]) -> List[Tensor]:
            try:
                arrays = answers(inputs)
            except (RuntimeError, ValueError) as error:
                if "Unsupported dtype" in str(error):
                    raise Skipped(f"CompiledModel's Python API has an {error}") from None
                if "Custom allocation is too small" in job.log():
                    raise Skipped("CompiledModel needs an output's size in advance") from None
                raise
            return [fetch(k, array, inputs) for k, array in enumerate(arrays)]

        return run

    def place(self, job: Job) -> None:
        """The delegate names the kinds of operation that it leaves out, but no nodes."""
        log = job.log()
        if "adapterType=CPU" in log and not self.simulated:
            raise Unavailable(f"LiteRT passed over the {self.device} for a software driver")
        left_out = LEFT_OUT.search(log)
        for op in sorted(set(re.findall(r"^(\w+):", left_out.group(1) if left_out else "", re.M))):
            job.place("", op, "CPU", False)
        if ON_GPU in log:
            job.place("", "delegate", "GPU", True)
        elif not left_out and "operations will run on the GPU" in log:
            job.place("", "the graph", "CPU", False)


if __name__ == "__main__":
    serve(LiteRt)
