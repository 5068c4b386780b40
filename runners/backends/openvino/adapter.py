"""OpenVINO: reads ONNX with its own front end, and compiles for one device."""

import re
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
    Unavailable,
    serve,
)

#: OpenVINO's names for the element types, where they are not ours.
RENAMED = {"boolean": DType.BOOL, "f8e4m3": DType.F8E4M3FN}
DTYPES = dict({dtype.label: dtype for dtype in DType}, **RENAMED)
GROUP_SIZE = "DYNAMIC_QUANTIZATION_GROUP_SIZE"
WIDE = (DType.F64, DType.I64, DType.U64)
#: The lines that an exception gains at each level that it passes through.
FRAME = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:")


class OpenVino(Toolchain):
    # Only the AUTO and HETERO devices move work elsewhere.
    always_on_device = True

    def __init__(self, options: Dict[str, str]) -> None:
        import openvino

        self.core = openvino.Core()
        self.version = openvino.get_version().split("-")[0]
        self.target = options["device"].upper()
        self.precision = options["precision"]
        self.config = {"INFERENCE_PRECISION_HINT": self.precision}
        if self.target == "CPU":
            self.config["INFERENCE_NUM_THREADS"] = options["threads"]
            # Otherwise every runner would be pinned to the same core.
            self.config["ENABLE_CPU_PINNING"] = "NO"
        try:
            name = self.core.get_property(self.target, "FULL_DEVICE_NAME")
        except RuntimeError as error:
            found = ", ".join(self.core.available_devices)
            raise Unavailable(f"no {self.target}, only {found}: {cause(error)}") from None
        self.device = f"{self.target} ({name.strip()})"
        # Otherwise activations that meet compressed weights become i8, whatever the hint.
        if GROUP_SIZE in self.core.get_property(self.target, "SUPPORTED_PROPERTIES"):
            self.config[GROUP_SIZE] = "0"

    def load(self, job: Job) -> Model:
        try:
            job.stage(Stage.CONVERT)
            model = self.core.read_model(job.model_path())
            job.stage(Stage.LOAD)
            compiled = self.core.compile_model(model, self.target, self.config)
            request = compiled.create_infer_request()
        except Exception as error:
            raise Failed(cause(error)) from None
        self.note_precision(compiled, job)
        slots = input_slots(compiled, job)
        job.accept_dynamic_axes()

        def run(inputs: List[Tensor]) -> List[Tensor]:
            try:
                for slot, index in enumerate(slots):
                    write(request.get_input_tensor(slot), inputs[index])
                request.infer(share_outputs=True)
            except RuntimeError as error:
                raise Failed(cause(error)) from None
            return [read(v.name, request.get_output_tensor(i)) for i, v in enumerate(job.outputs)]

        return run

    def note_precision(self, compiled: Any, job: Job) -> None:
        used = compiled.get_property("INFERENCE_PRECISION_HINT").to_string()
        if used != self.precision:
            job.note(f"this device computes in {used}, not {self.precision}")
        if self.target == "CPU":
            # The ports keep the declared types, so the narrowing shows only in the kernels.
            declared = {value.dtype for value in job.inputs}
            for dtype in (dtype for dtype in WIDE if dtype in declared):
                if dtype.label not in kernel_precisions(compiled):
                    job.note(f"no kernel computes in {dtype.label}: it is narrowed inside")


def kernel_precisions(compiled: Any) -> List[str]:
    layers = [op.get_rt_info() for op in compiled.get_runtime_model().get_ordered_ops()]
    return [
        layer["runtimePrecision"].astype(str)
        for layer in layers
        if layer["layerType"].astype(str) not in ("Input", "Output", "Const", "Convert", "Reorder")
    ]


def input_slots(compiled: Any, job: Job) -> List[int]:
    """For each of the compiled model's inputs, the index of the job's. Unused ones may be gone."""
    if len(compiled.inputs) == len(job.inputs):
        # By position, as an input that flows straight to an output takes that one's name.
        return list(range(len(job.inputs)))
    index = {value.name: position for position, value in enumerate(job.inputs)}
    slots = [next((index[n] for n in port.names if n in index), -1) for port in compiled.inputs]
    if -1 in slots:
        raise Skipped("the compiled model's inputs cannot be matched with the case's")
    return slots


def write(slot: Any, tensor: Tensor) -> None:
    held = slot.element_type.to_string()
    if DTYPES.get(held) is not tensor.dtype:
        raise Skipped(f"the compiled model takes {tensor.name} as {held}")
    slot.shape = list(tensor.array.shape)
    if tensor.array.size:
        slot.data.reshape(-1).view(np.uint8)[:] = np.frombuffer(tensor.packed(), np.uint8)


def read(name: str, slot: Any) -> Tensor:
    held = slot.element_type.to_string()
    if held not in DTYPES:
        raise Skipped(f"the adapter cannot read {name}, which has type {held}")
    data = slot.data.tobytes() if slot.size else b""
    return Tensor.from_packed(name, DTYPES[held], tuple(slot.shape), data)


def cause(error: Exception) -> str:
    """An exception's text on one line, without the source positions."""
    return " ".join(FRAME.sub("", str(error)).split()) or str(error)


if __name__ == "__main__":
    serve(OpenVino)
