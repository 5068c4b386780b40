"""Runs a model with MindSpore Lite alone. `shrink` copies this function into its scripts."""

from typing import Any, Dict, List

import numpy as np


def run(model: str, inputs: Dict[str, Any], outputs: List[str], options: Dict[str, str]) -> Any:
    import mindspore_lite as lite

    converter = lite.Converter()
    converter.save_type = lite.ModelType.MINDIR
    converter.input_format = lite.Format.NCHW
    converter.optimize = options["opt"]
    converter.convert(lite.FmkType.ONNX, model, "m")
    context = lite.Context()
    context.target = [options["device"]]
    context.cpu.thread_num = int(options["threads"])
    half = "enforce_fp16" if options["device"] == "ascend" else "preferred_fp16"
    precision = half if options["precision"] == "f16" else "enforce_fp32"
    getattr(context, options["device"]).precision_mode = precision
    built = lite.Model()
    built.build_from_file("m.mindir", lite.ModelType.MINDIR, context)
    slots = built.get_inputs()
    if any(-1 in slot.shape for slot in slots):
        built.resize(slots, [list(inputs[slot.name].shape) for slot in slots])
        slots = built.get_inputs()
    for slot in slots:
        slot.set_data_from_numpy(inputs[slot.name].astype(slot.dtype.name.lower()))
    return [np.array(output.get_data_to_numpy()) for output in built.predict(slots)]
