"""ONNX Runtime with its CPU or WebGPU execution provider."""

import os
from typing import Dict

from opgauge_runner import Job, Model, Toolchain, Unavailable, serve
from opgauge_runner.ort_session import assigned_kernels, session_model
from opgauge_runner.placement import place_kernels

LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


class OnnxRuntime(Toolchain):
    strings = True
    containers = True
    device = "CPU"

    def __init__(self, options: Dict[str, str]) -> None:
        import onnxruntime as ort

        ort.disable_telemetry_events()
        self.ort = ort
        self.version = ort.__version__
        self.settings = ort.SessionOptions()
        self.settings.graph_optimization_level = getattr(
            ort.GraphOptimizationLevel, LEVELS[options["opt"]]
        )
        self.settings.intra_op_num_threads = int(options["threads"])
        self.settings.inter_op_num_threads = 1
        self.always_on_device = self.fork_per_crash = options["device"] == "cpu"
        if options["device"] == "webgpu":
            self.add_webgpu()

    def add_webgpu(self) -> None:
        from importlib.metadata import version

        import onnxruntime_ep_webgpu as webgpu

        self.require_gpu()
        if self.simulated:
            os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
        self.components = {"onnxruntime-ep-webgpu": version("onnxruntime-ep-webgpu")}
        self.provider = webgpu.get_ep_name()
        self.ort.register_execution_provider_library(self.provider, webgpu.get_library_path())
        devices = [d for d in self.ort.get_ep_devices() if d.ep_name == self.provider]
        if not devices:
            raise Unavailable(f"{self.provider} does not accept the {self.device}")
        self.settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        self.settings.add_provider_for_devices(devices[:1], {})

    def load(self, job: Job) -> Model:
        model = job.model_bytes() or job.model_path()
        if self.always_on_device:
            session = self.ort.InferenceSession(model, self.settings, ["CPUExecutionProvider"])
            # Otherwise a failed run is silently tried again in a new session.
            session.disable_fallback()
        else:
            session = self.ort.InferenceSession(model, self.settings, enable_fallback=False)
            place_kernels(job, assigned_kernels(session, self.provider, "GPU"), "GPU")
        return session_model(session, job)


if __name__ == "__main__":
    serve(OnnxRuntime)
