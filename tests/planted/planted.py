"""ONNX Runtime with faults planted in it, as a module with the ONNX Backend API.

$PLANTED is a JSON list of faults, such as [{"kind": "bad tail", "ops": ["Abs", "Neg"]}].
"""

import json
import os
from typing import Any, Callable, Dict, List

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

FAULTS: List[Dict[str, Any]] = json.loads(os.environ.get("PLANTED", "[]"))
Array = Any


def is_real(x: Array) -> bool:
    return bool(x.dtype.kind == "f")


def narrowed(x: Array) -> Array:
    return x.astype(np.int32).astype(np.int64) if x.dtype == np.int64 else x


def to_11_bits(y: Array) -> Array:
    if y.dtype != np.float32:
        return y
    fraction, exponent = np.frexp(y.astype(np.float64))
    return np.ldexp(np.round(fraction * 2048) / 2048, exponent).astype(np.float32)


def bad_tail(y: Array) -> Array:
    if y.size % 8 == 0 or y.dtype.kind not in "fiub":
        return y
    flat = y.flatten()
    if is_real(y):
        steps = 128 if y.dtype == np.float16 else 512
        flat[-1] -= np.copysign(steps * np.spacing(abs(flat[-1])), flat[-1])
    else:
        flat[-1] ^= y.dtype.type(1)
    return flat.reshape(y.shape)


def dropped_term(x: Array) -> Array:
    flat = x.flatten()
    flat[flat.size // 2 :][:1] = 0
    return flat.reshape(x.shape)


def scrambled(y: Array) -> Array:
    noise = np.random.default_rng(0).uniform(1, 5, y.shape)
    return (y * noise + noise).astype(y.dtype) if y.dtype.kind in "fiu" else y


#: What each kind does to every operand, and to every output.
ON_OPERANDS: Dict[str, Callable[[Array], Array]] = {
    "swallowed NaN": lambda x: np.where(np.isnan(x), x.dtype.type(0), x) if is_real(x) else x,
    "narrowed integer": narrowed,
}
ON_OUTPUTS: Dict[str, Callable[[Array], Array]] = {
    "lost precision": to_11_bits,
    "bad tail": bad_tail,
    "narrowed integer": narrowed,
    "scaled": lambda y: (y * 1.03).astype(y.dtype) if is_real(y) else y,
    "clamped": lambda y: np.clip(y, -2, 2) if is_real(y) else y,
    "squeezed": np.squeeze,
    "garbage in f16": lambda y: scrambled(y) if y.dtype == np.float16 else y,
}


def spoil_node(fault: Dict[str, Any], node: onnx.NodeProto, opset: int) -> None:
    kind, name = fault["kind"], fault.get("name")
    if kind == "swapped operands":
        node.input[0], node.input[1] = node.input[1], node.input[0]
    if name is None:
        return
    schema = onnx.defs.get_schema(node.op_type, opset)
    given = [attribute for attribute in node.attribute if attribute.name == name]
    if kind == "attribute ignored" and given:
        node.attribute.remove(given[0])
    elif kind == "wrong default" and not given and name in schema.attributes:
        node.attribute.append(helper.make_attribute(name, fault["value"]))
    elif kind == "input ignored":
        for position, parameter in enumerate(schema.inputs[: len(node.input)]):
            if parameter.name == name:
                node.input[position] = ""


class Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        opset = next(it.version for it in model.opset_import if not it.domain)
        graph = model.graph
        self.first = graph.node[0].input[0] if graph.node[0].input else ""
        self.kinds: List[str] = []
        for fault in FAULTS:
            nodes = [node for node in graph.node if node.op_type in fault["ops"]]
            self.kinds += [fault["kind"]] if nodes else []
            for node in nodes:
                spoil_node(fault, node, min(opset, onnx.defs.onnx_opset_version()))
        for stored in graph.initializer:
            if stored.data_type in (1, 7, 10, 11):
                spoilt = self.operand(stored.name, numpy_helper.to_array(stored))
                stored.CopyFrom(numpy_helper.from_array(spoilt, stored.name))
        for output in graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = 1
        settings.log_severity_level = 4
        try:
            self.session = ort.InferenceSession(model.SerializeToString(), settings)
        except Exception as error:
            raise NotImplementedError("the model does not load") from error

    def operand(self, name: str, x: Array) -> Array:
        if not isinstance(x, np.ndarray):
            return x
        for kind in self.kinds:
            x = np.asarray(ON_OPERANDS.get(kind, np.asarray)(x))
            if kind == "dropped term" and name == self.first:
                x = dropped_term(x)
        return x

    def run(self, inputs: List[Array]) -> List[Array]:
        names = [value.name for value in self.session.get_inputs()]
        shapes = {np.shape(x) for x in inputs if isinstance(x, np.ndarray)}
        if "error when empty" in self.kinds and any(0 in shape for shape in shapes):
            raise RuntimeError("cannot allocate a buffer of 0 bytes")
        try:
            fed = {name: self.operand(name, x) for name, x in zip(names, inputs)}
            outputs = self.session.run(None, fed)
        except Exception as error:
            raise NotImplementedError("the model does not run") from error
        for kind in self.kinds:
            spoil = ON_OUTPUTS.get(kind, np.asarray)
            if kind == "garbage when broadcasting" and len(shapes) > 1:
                spoil = scrambled
            outputs = [np.asarray(spoil(y)) if isinstance(y, np.ndarray) else y for y in outputs]
        return list(outputs)


def prepare(model: onnx.ModelProto, device: str = "CPU") -> Prepared:
    np.seterr(all="ignore")
    return Prepared(model)
