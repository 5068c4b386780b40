"""Sequences and optionals, which travel flat: a length, and then that many tensors.

Here they are as ONNX's Python APIs have them: a sequence is a list, and an optional is what it
holds, or None.
"""

from typing import Any, Callable, Dict, List, Sequence

import numpy as np

from .failures import Failed
from .job import Job
from .tensors import Tensor

_LENGTH = ".length"


def gather(job: Job, inputs: List[Tensor], convert: Callable[[Tensor], Any]) -> Dict[str, Any]:
    """Each of the graph's inputs by name, in order, with its tensors converted."""
    values: Dict[str, Any] = {}
    rest = iter(inputs)
    for tensor in rest:
        name = tensor.name[: -len(_LENGTH)]
        if not tensor.name.endswith(_LENGTH) or name not in job.containers:
            values[tensor.name] = convert(tensor)
        elif tensor.array < 0:
            values[name] = None
        else:
            items = [convert(next(rest)) for _ in range(int(tensor.array))]
            values[name] = items[0] if job.containers[name] == "optional" else items
    return values


def flatten(
    job: Job, outputs: Sequence[Any], convert: Callable[[str, Any], Tensor]
) -> List[Tensor]:
    """The tensors of the graph's outputs, each made by `convert` from a name and an array."""
    flat: List[Tensor] = []
    for index, output in enumerate(outputs):
        name = job.outputs[index].name if index < len(job.outputs) else f"output {index}"
        kind = job.containers.get(name)
        if kind is None:
            flat.append(convert(name, output))
            continue
        items = [] if output is None else [output] if kind == "optional" else output
        if not isinstance(items, (list, tuple)):
            raise Failed(f"{name} is a {type(output).__name__}, not a sequence")
        length = np.array(-1 if output is None else len(items), np.int64)
        flat.append(Tensor.of(name + _LENGTH, length))
        flat.extend(convert(f"{name}[{k}]", item) for k, item in enumerate(items))
    return flat
