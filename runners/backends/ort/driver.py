"""Runs a model with ONNX Runtime alone. `shrink` copies this function into its scripts."""

import os
from typing import Any, Dict, List


def run(model: str, inputs: Dict[str, Any], outputs: List[str], options: Dict[str, str]) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    level = {"none": "DISABLE_ALL"}.get(options["opt"], "ENABLE_" + options["opt"].upper())
    settings = ort.SessionOptions()
    settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, "ORT_" + level)
    settings.intra_op_num_threads = int(options["threads"])
    if options["device"] == "webgpu":
        import onnxruntime_ep_webgpu as webgpu

        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
        ort.register_execution_provider_library(webgpu.get_ep_name(), webgpu.get_library_path())
        devices = [d for d in ort.get_ep_devices() if d.ep_name == webgpu.get_ep_name()]
        settings.add_provider_for_devices(devices[:1], {})
        return ort.InferenceSession(model, settings, enable_fallback=False).run(outputs, inputs)
    return ort.InferenceSession(model, settings, ["CPUExecutionProvider"]).run(outputs, inputs)
