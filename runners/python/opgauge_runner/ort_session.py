"""Running an ONNX Runtime session on tensors of every type, whatever its execution provider."""

import ctypes
from typing import Any, List

import numpy as np

from . import containers
from .failures import Skipped
from .job import Job
from .placement import Kernel
from .server import Model
from .tensors import DType, Tensor

_NARROW = ("bfloat16", "float8", "float6", "float4", "int4", "int2")


def session_model(session: Any, job: Job) -> Model:
    """Wraps an `onnxruntime.InferenceSession`."""
    job.accept_dynamic_axes()
    names = [output.name for output in job.outputs]
    narrow_outputs = any(kind in o.type for o in session.get_outputs() for kind in _NARROW)

    def run(inputs: List[Tensor]) -> List[Tensor]:
        if narrow_outputs or not all(tensor.dtype.native for tensor in inputs):
            if job.containers or any(v.dtype is DType.STRING for v in job.inputs + job.outputs):
                raise Skipped("the Python API cannot mix narrow types with sequences or strings")
            values = session.run_with_ort_values(names, {t.name: _to_value(t) for t in inputs})
            return [_from_value(name, value) for name, value in zip(names, values)]
        arrays = session.run(names, containers.gather(job, inputs, Tensor.native))
        return containers.flatten(job, arrays, Tensor.of)

    return run


def assigned_kernels(session: Any, provider: str, device: str) -> List[Kernel]:
    """Each kernel, on `device` if `provider` took it. `get_providers` lists one that took none."""
    return [
        Kernel(node.name, node.op_type, device if part.ep_name == provider else "CPU")
        for part in session.get_provider_graph_assignment_info()
        for node in part.get_nodes()
    ]


def _to_value(tensor: Tensor) -> Any:
    from onnxruntime import OrtValue

    if tensor.dtype.native:
        return OrtValue.ortvalue_from_numpy(tensor.array)
    try:
        value = OrtValue.ortvalue_from_shape_and_type(tensor.array.shape, int(tensor.dtype))
    except Exception as error:
        raise Skipped(
            f"this release's Python API cannot take {tensor.dtype.label} tensors"
        ) from error
    data = tensor.packed()
    if data:
        ctypes.memmove(value.data_ptr(), data, len(data))
    return value


def _from_value(name: str, value: Any) -> Tensor:
    dtype, shape = DType(value.element_type()), tuple(value.shape())
    if dtype.native:
        # The array may borrow memory that dies with the value.
        return Tensor.of(name, value.numpy().copy())
    size = (int(np.prod(shape, dtype=np.int64)) * dtype.bits + 7) // 8
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return Tensor.from_packed(name, dtype, shape, data)
