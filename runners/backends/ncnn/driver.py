"""Runs a model with pnnx and ncnn alone. `shrink` copies these functions into its scripts."""

import os
import sys
from typing import Any, Dict, List

import numpy as np


def convert(model: str, inputs: List[Any]) -> int:
    """Writes m.param, m.bin and m.py into the current folder, and gives pnnx's exit status."""
    import glob
    import subprocess

    # The package's Python wrapper needs torch, so its program is called directly.
    places = glob.glob(glob.escape(sys.prefix) + "/converter/lib/*/site-packages") + sys.path
    found = [path for path in (place + "/pnnx/pnnx" for place in places) if os.path.isfile(path)]
    # Only as files can it be given examples of rank 0. It reads just their shapes and types.
    examples = [f"in{k}.npy" for k in range(len(inputs))]
    for path, array in zip(examples, inputs):
        np.save(path, array)
    flags = ["fp16=0", "ncnnparam=m.param", "ncnnbin=m.bin", "ncnnpy=m.py", "pnnxparam=p.param"]
    flags += ["pnnxbin=p.bin", "pnnxpy=p.py", "pnnxonnx=p.onnx"]
    flags += ["input=" + ",".join(examples)] if inputs else []
    return subprocess.call([*(found or ["pnnx"])[:1], model, *flags])


def batch_axes() -> Dict[str, int]:
    """The axis, if any, that each of in0, out0 and so on has outside ncnn's own dimensions.

    That depends on the graph, and only the example that pnnx writes tells it.
    """
    import re

    with open("m.py") as file:
        found = re.findall(r"\b((?:in|out)\d+)\b.*(?:batch_index=|squeeze\()(\d+)", file.read())
    return {name: int(axis) for name, axis in found if axis != "233"}


def new_net(options: Dict[str, str]) -> Any:
    import ncnn

    net = ncnn.Net()
    half = options["precision"] == "f16"
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = half
    net.opt.use_vulkan_compute = options["device"] == "gpu"
    net.opt.num_threads = int(options["threads"])
    return net


def storage(net: Any, name: str) -> Any:
    """A Mat has no type. Embed reads its indices as i32, and every other layer reads f32."""
    blobs = {index for index, blob in enumerate(net.blobs()) if blob.name == name}
    for layer in net.layers():
        if blobs.intersection(layer.bottoms):
            if layer.type == "Embed":
                return np.int32
            if layer.type in ("Split", "Reshape", "Flatten", "Squeeze", "ExpandDims"):
                blobs.update(layer.tops)
    return np.float32


def infer(net: Any, axes: Dict[str, int], inputs: List[Any], count: int) -> List[Any]:
    import ncnn

    has_batches = hasattr(ncnn.Mat, "batch")
    outputs = []
    # An input that pnnx joined straight to an output has taken that one's name.
    blobs = {it.name: net.blobs()[it.tops[0]].name for it in net.layers() if it.type == "Input"}
    with net.create_extractor() as extractor:
        for k, array in enumerate(map(np.atleast_1d, inputs)):
            name = blobs.get(f"in{k}")
            if name is None:
                continue
            if name not in axes:
                mat = ncnn.Mat(array)
            elif has_batches:
                mat = ncnn.Mat(array, batch_index=axes[name])
            else:
                mat = ncnn.Mat(array.squeeze(axes[name]))
            extractor.input(name, mat.clone())
        for name in (f"out{k}" for k in range(count)):
            status, mat = extractor.extract(name)
            if status != 0 or mat.empty():
                raise RuntimeError(f"extracting {name} gave status {status} and no data")
            if name not in axes:
                outputs.append(np.array(mat.numpy()))
            elif has_batches:
                outputs.append(np.array(mat.numpy(batch_index=axes[name])))
            else:
                outputs.append(np.expand_dims(np.array(mat.numpy()), axes[name]))
    return outputs


def run(model: str, inputs: Dict[str, Any], outputs: List[str], options: Dict[str, str]) -> Any:
    if convert(model, list(inputs.values())) != 0:
        raise RuntimeError("pnnx failed")
    net = new_net(options)
    if net.load_param("m.param") != 0 or net.load_model("m.bin") != 0:
        raise RuntimeError("ncnn cannot load what pnnx wrote")
    arrays = [x.astype(storage(net, f"in{k}")) for k, x in enumerate(inputs.values())]
    return infer(net, batch_axes(), arrays, len(outputs))
