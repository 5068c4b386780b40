"""Runs a model with OpenVINO alone. `shrink` copies this function into its scripts."""

import os
from typing import Any, Dict, List


def run(model: str, inputs: Dict[str, Any], outputs: List[str], options: Dict[str, str]) -> Any:
    os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", CI="true")
    import openvino

    config = {"INFERENCE_PRECISION_HINT": options["precision"]}
    core, device = openvino.Core(), options["device"].upper()
    if "DYNAMIC_QUANTIZATION_GROUP_SIZE" in core.get_property(device, "SUPPORTED_PROPERTIES"):
        config["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = "0"
    compiled = core.compile_model(model, device, config)
    return list(compiled(list(inputs.values())).to_tuple())
