#!/usr/bin/env python3
"""Checks that `opgauge explore`, with no filter, finds known defects of optimisers.

A defect counts as found when an example of some finding has its form, and passes on the control.
Exit status: 0 each is found by at least two seeds in three, 1 one is not.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, Dict, List, NamedTuple, Optional, Set

import onnx
from onnx import GraphProto, NodeProto, TensorProto


def producer(graph: GraphProto, node: NodeProto, slot: int) -> Optional[NodeProto]:
    name = node.input[slot] if slot < len(node.input) else None
    return next((other for other in graph.node if name in other.output), None)


def feeds(graph: GraphProto, first: str, second: str, slot: int) -> List[NodeProto]:
    """The nodes whose operator starts with `first`, and that feed this input of a `second`."""
    sources = [producer(graph, node, slot) for node in graph.node if node.op_type == second]
    return [source for source in sources if source and source.op_type.startswith(first)]


def stored(graph: GraphProto, name: str) -> TensorProto:
    constants = {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    constants.update((tensor.name, tensor) for tensor in graph.initializer)
    return constants.get(name, TensorProto())


def attribute(node: NodeProto, name: str, default: int) -> int:
    return next((int(given.i) for given in node.attribute if given.name == name), default)


def widening_scale(graph: GraphProto) -> bool:
    ops = {node.op_type for node in graph.node}
    if not {"Pow", "ReduceMean", "Sqrt", "Div", "Mul"} <= ops or "Sub" in ops:
        return False
    operands = [name for node in graph.node if node.op_type == "Mul" for name in node.input]
    data = [dim.dim_value for dim in graph.input[0].type.tensor_type.shape.dim]
    shapes = [list(stored(graph, name).dims) for name in operands]
    return any(
        len(shape) > len(data) or any(a > b for a, b in zip(shape[::-1], data[::-1]))
        for shape in shapes
    )


def input_channel_scales(graph: GraphProto) -> bool:
    weights = feeds(graph, "DequantizeLinear", "Conv", 1)
    return any(stored(graph, w.input[1]).dims and attribute(w, "axis", 1) % 4 == 1 for w in weights)


def lost_output(graph: GraphProto) -> bool:
    outputs = {output.name for output in graph.output}
    return any(gemm.output[0] in outputs for gemm in feeds(graph, "Gemm", "Transpose", 0))


def relu_as_limit(graph: GraphProto) -> bool:
    return bool(feeds(graph, "Relu", "Clip", 1) or feeds(graph, "Relu", "Clip", 2))


def literal_zero(graph: GraphProto) -> bool:
    """The merged Reshape loses a size of 0, whether `allowzero` or a -1 gave it."""
    sizes = [dim for value in graph.input for dim in value.type.tensor_type.shape.dim]
    is_empty = any(dim.HasField("dim_value") and dim.dim_value == 0 for dim in sizes)
    return bool(is_empty and feeds(graph, "Reshape", "Reshape", 0))


def own_bias_scale(graph: GraphProto) -> bool:
    biases = feeds(graph, "DequantizeLinear", "Conv", 2)
    return any(stored(graph, bias.input[0]).data_type == TensorProto.INT32 for bias in biases)


def transposed_reduction(graph: GraphProto) -> bool:
    return any(not attribute(n, "keepdims", 1) for n in feeds(graph, "Reduce", "Transpose", 0))


class Defect(NamedTuple):
    backend: str
    control: str
    what: str
    has_form: Callable[[GraphProto], bool]


NEW, OLD, PLAIN = "ort@1.32.0", "ort@1.25.1", "ort@1.32.0:opt=none"
DEFECTS = [
    Defect(NEW, PLAIN, "RMSNorm whose scale widens the result", widening_scale),
    Defect(NEW, PLAIN, "Conv with a weight scale for each input channel", input_channel_scales),
    Defect(NEW, PLAIN, "Gemm before a Transpose that is also an output", lost_output),
    Defect(NEW, PLAIN, "Relu as a limit of Clip", relu_as_limit),
    Defect(OLD, NEW, "two Reshapes of an empty tensor", literal_zero),
    Defect(OLD, NEW, "quantised Conv whose bias has a scale of its own", own_bias_scale),
    Defect(
        "openvino@2026.1.0", "openvino@2026.5.1", "Transpose of a reduction", transposed_reduction
    ),
]


def found(opgauge: str, out: Path, defect: Defect) -> bool:
    for model in sorted(out.glob("cases/*/model.onnx")):
        if defect.has_form(onnx.load(str(model)).graph):
            replay = [opgauge, "run", "--cases", str(model.parent), "--backend", defect.control]
            subprocess.run([*replay, "--out", str(out / "control")], capture_output=True)
            results = json.loads((out / "control/results.json").read_text())["results"]
            if [result["status"] for result in results] == ["pass"]:
                return True
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("opgauge")
    parser.add_argument("--seconds", default="180", help="for each backend and seed")
    args = parser.parse_args()
    for backend in sorted({spec.split(":")[0] for defect in DEFECTS for spec in defect[:2]}):
        subprocess.run([args.opgauge, "backends", "install", backend], check=True)
    finders: Dict[Defect, Set[int]] = {defect: set() for defect in DEFECTS}
    for backend in sorted({defect.backend for defect in DEFECTS}):
        for seed in (1, 2, 3):
            with tempfile.TemporaryDirectory() as out:
                command = [args.opgauge, "explore", "--backend", backend, "--seed", str(seed)]
                command += ["--time", args.seconds, "--jobs", "2", "--out", out]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                for defect in DEFECTS:
                    if defect.backend == backend and found(args.opgauge, Path(out), defect):
                        finders[defect].add(seed)
    for defect, seeds in finders.items():
        print(f"{len(seeds)} of 3 seeds  {defect.backend}: {defect.what}")
    return 0 if all(len(seeds) >= 2 for seeds in finders.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
