"""Runs a model with onnx2tf and LiteRT alone. `shrink` copies these functions into its scripts."""

import os
import sys
from typing import Any, Dict, List

import numpy as np


def convert(source: str, shapes: Dict[str, List[int]], flat: bool) -> List[Any]:
    """Writes out/NAME_float32.tflite, with tensors named input_K and output_K.

    Gives each output's shape, where it is known. NAME is `m`, or `flat` for a twin whose outputs
    are flattened. Only the twin gains nodes, since even an Identity can upset onnx2tf.
    """
    import onnx
    import onnx2tf
    from onnx.helper import make_node, make_tensor_value_info

    def rename(graph: Any, names: Dict[str, str]) -> None:
        for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            value.name = names.get(value.name, value.name)
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    rename(attribute.g, names)

    model = onnx.load(source)
    graph = model.graph
    for default in [tensor for tensor in graph.initializer if tensor.name in shapes]:
        graph.initializer.remove(default)
    for value in (value for value in graph.input if value.name in shapes):
        kind = value.type.tensor_type.elem_type
        value.CopyFrom(make_tensor_value_info(value.name, kind, shapes[value.name]))
    large = sum(tensor.ByteSize() for tensor in graph.initializer) > 2**30
    inferred = model if large else onnx.shape_inference.infer_shapes(model)

    # onnx2tf would change some names by rules of its own.
    names = {name: f"input_{k}" for k, name in enumerate(shapes)}
    results: List[Any] = []
    for k, (value, typed) in enumerate(zip(graph.output, inferred.graph.output)):
        kind, name = typed.type.tensor_type, f"output_{k}"
        shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in kind.shape.dim]
        results.append(shape if kind.HasField("shape") and -1 not in shape else None)
        value.CopyFrom(typed)
        if flat:
            size = -1 if results[k] is None else int(np.prod(shape))
            graph.initializer.append(onnx.numpy_helper.from_array(np.array([size]), f"size_{k}"))
            graph.node.append(make_node("Reshape", [value.name, f"size_{k}"], [name]))
            graph.value_info.append(value)
            value.CopyFrom(make_tensor_value_info(name, kind.elem_type, [max(size, 0) or None]))
        elif names.setdefault(value.name, name) != name:
            graph.node.append(make_node("Identity", [value.name], [name]))
            value.name = name
    rename(graph, names)
    path = "flat.onnx" if flat else "m.onnx"
    onnx.save(model, path, save_as_external_data=large)
    onnx2tf.convert(
        input_onnx_file_path=path,
        output_folder_path="out",
        keep_shape_absolutely_input_names=[f"input_{k}" for k in range(len(shapes))],
        not_use_onnxsim=True,
        verbosity="error",
    )
    return results


def recoded(array: Any, dtype: Any) -> Any:
    """onnx2tf may hold u8 codes as i8, with a zero point that is 128 lower."""
    swapped = {array.dtype, np.dtype(dtype)} == {np.dtype("u1"), np.dtype("i1")}
    return np.asarray(array.view("u1") ^ np.uint8(128)).view(dtype) if swapped else array


def restored(array: Any, shape: Any, witness: Any) -> Any:
    """An output in the model's own layout, or None if there is no telling which that is.

    onnx2tf may move an output's channels without saying so. Where the shape leaves that in doubt,
    `witness()` gives this output as the CPU computes it, and the same from the flat twin.
    """
    if shape == [] and array.size == 1:
        return array.reshape(())
    axes = list(range(array.ndim))
    moved = [[0, array.ndim - 1, *axes[1:-1]], [0, *axes[2:], 1]] if array.ndim > 2 else []
    orders = [o for o in [axes, *moved] if shape in (None, [array.shape[axis] for axis in o])]
    views = [array.transpose(order) for order in orders] or [array]
    if all(np.array_equal(view, views[0], equal_nan=True) for view in views[1:]):
        return views[0]
    plain, flat = witness()
    if plain.shape != array.shape or flat.size != array.size:
        return None
    for order, view in zip(orders, views):
        if np.allclose(plain.transpose(order).ravel(), flat.ravel(), 1e-5, 0, equal_nan=True):
            return view
    return None


def converter_python() -> str:
    """onnx2tf pins an older LiteRT, so opgauge gives it an environment of its own."""
    own = os.path.join(sys.prefix, "converter", "bin", "python")
    return own if os.path.exists(own) else sys.executable


def interpret(path: str, options: Dict[str, str]) -> Any:
    """Gives the inputs' types, and a function from inputs to outputs, all by name."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=int(options["threads"]))
    interpreter.allocate_tensors()
    slots = {slot["name"]: slot for slot in interpreter.get_input_details()}

    def infer(inputs: Dict[str, Any]) -> Dict[str, Any]:
        for name, array in inputs.items():
            array = array.reshape(slots[name]["shape"]) if array.ndim == 0 else array
            interpreter.set_tensor(slots[name]["index"], array)
        interpreter.invoke()
        details = interpreter.get_output_details()
        return {slot["name"]: interpreter.get_tensor(slot["index"]) for slot in details}

    return {name: slot["dtype"] for name, slot in slots.items()}, infer


def accelerate(path: str, options: Dict[str, str]) -> Any:
    """The same with CompiledModel, which alone offers the GPU and f16, but fixes all shapes."""
    from ai_edge_litert import compiled_model as litert

    settings = litert.Options(litert.HardwareAccelerator.CPU)
    settings.cpu_options.num_threads = int(options["threads"])
    if options["device"] == "gpu":
        settings.hardware_accelerators |= litert.HardwareAccelerator.GPU
        settings.gpu_options.enforce_f32 = options["precision"] == "f32"
    else:
        settings.cpu_options.xnnpack_flags = 4  # TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16
    compiled = litert.CompiledModel.from_file(path, options=settings)
    signature = compiled.get_signature_by_index(0)
    sources = dict(zip(signature["inputs"], compiled.create_input_buffers(0)))
    sinks = dict(zip(signature["outputs"], compiled.create_output_buffers(0)))

    def read(sink: Any) -> Any:
        held = sink.get_tensor_details()
        return sink.read(int(np.prod(held["shape"])), held["dtype"]).reshape(held["shape"])

    def infer(inputs: Dict[str, Any]) -> Dict[str, Any]:
        for name, array in inputs.items():
            sources[name].write(array)
        compiled.run_by_index(0, list(sources.values()), list(sinks.values()))
        return {name: read(sink) for name, sink in sinks.items()}

    slots = compiled.get_input_tensor_details(signature["key"])
    return {name: slot["dtype"] for name, slot in slots.items()}, infer


def run(model: str, inputs: Dict[str, Any], outputs: List[str], options: Dict[str, str]) -> Any:
    import functools
    import inspect
    import json
    import subprocess

    def converted(flat: bool) -> Any:
        shapes = {name: list(array.shape) for name, array in inputs.items()}
        script = "import json, numpy as np\nfrom typing import Any, Dict, List\n"
        script += inspect.getsource(convert) + f"shapes = convert({model!r}, {shapes!r}, {flat})\n"
        script += "with open('shapes.json', 'w') as file: json.dump(shapes, file)"
        subprocess.check_call([converter_python(), "-c", script])
        with open("shapes.json") as file:
            return json.load(file)

    def answers(load: Any, name: str) -> Any:
        types, infer = load(f"out/{name}_float32.tflite", options)
        arrays = {f"input_{k}": array for k, array in enumerate(inputs.values())}
        results = infer({n: recoded(arrays[n], held).astype(held) for n, held in types.items()})
        return [results[f"output_{k}"] for k in range(len(outputs))]

    def witness(k: int) -> Any:
        converted(flat=True)
        return answers(interpret, "m")[k], answers(interpret, "flat")[k]

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    shapes = converted(flat=False)
    plain = (options["device"], options["precision"]) == ("cpu", "f32")
    arrays = enumerate(answers(interpret if plain else accelerate, "m"))
    return [restored(array, shapes[k], functools.partial(witness, k)) for k, array in arrays]
