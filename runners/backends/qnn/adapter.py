"""Qualcomm QNN, as a plug-in execution provider of ONNX Runtime."""

import json
import os
import platform
from typing import Any, Dict, List

from opgauge_runner import Job, Model, Toolchain, Unavailable, serve
from opgauge_runner.ort_session import assigned_kernels, session_model
from opgauge_runner.placement import Kernel, place_kernels

QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")
COMPILE = """
import onnxruntime as ort, onnxruntime_qnn as qnn
ort.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
settings = ort.SessionOptions()
for key, value in {entries}.items():
    settings.add_session_config_entry(key, value)
devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.get_ep_name()]
options = dict({options}, backend_path=qnn.get_qnn_{device}_path())
settings.add_provider_for_devices(devices, options)
ort.InferenceSession("../model.onnx", settings)
"""


class Qnn(Toolchain):
    def __init__(self, options: Dict[str, str]) -> None:
        import onnxruntime as ort
        import onnxruntime_qnn as qnn

        ort.disable_telemetry_events()
        self.ort = ort
        self.version = qnn.__version__
        self.components = {"onnxruntime": ort.__version__}
        qairt = getattr(qnn.build_and_package_info, "qnn_version", None)
        if qairt:
            self.components["qairt"] = qairt

        self.provider = qnn.get_ep_name()
        ort.register_execution_provider_library(self.provider, qnn.get_library_path())
        devices = [d for d in ort.get_ep_devices() if d.ep_name == self.provider]
        if not devices:
            raise Unavailable(f"{self.provider} lists no device")

        self.target = options["device"].upper()
        self.device = self.target + (f", SoC {options['soc']}" if "soc" in options else "")
        # Only the x86-64 wheel holds the simulator.
        self.simulated = platform.machine() == "x86_64"
        refuse = options["cpu_fallback"] == "refuse"
        self.io_on_cpu = options["io_quantization"] == "cpu" and not refuse
        library = qnn.get_qnn_htp_path() if self.target == "HTP" else qnn.get_qnn_gpu_path()
        provider_options = {
            "backend_path": library,
            "htp_graph_finalization_optimization_mode": options["opt"],
            "offload_graph_io_quantization": str(int(self.io_on_cpu)),
        }
        if "soc" in options:
            provider_options["soc_model"] = options["soc"]

        self.devices, self.provider_options = devices, provider_options
        self.entries = {
            "session.record_ep_graph_assignment_info": "1",
            "session.disable_cpu_ep_fallback": str(int(refuse)),
        }
        self.settings = self.session_options(self.entries)

    def session_options(self, entries: Dict[str, str]) -> Any:
        settings = self.ort.SessionOptions()
        settings.intra_op_num_threads = 1
        for key, value in entries.items():
            settings.add_session_config_entry(key, value)
        settings.add_provider_for_devices(self.devices, self.provider_options)
        return settings

    def load(self, job: Job) -> Model:
        settings, context = self.settings, ""
        if job.keep_in:
            context = os.path.join(job.folder(), "model_ctx.onnx")
            settings = self.session_options({**self.entries, **context_entries(context)})
        # With its fallback enabled, a graph that fails to finalise is silently run on the CPU.
        session = self.ort.InferenceSession(
            job.model_bytes() or job.model_path(), settings, enable_fallback=False
        )
        job.keep([context], ["python", "-c", self.compiling_script()])
        place_kernels(job, self.kernels(session, job), self.target)
        return session_model(session, job)

    def compiling_script(self) -> str:
        options = {k: v for k, v in self.provider_options.items() if k != "backend_path"}
        entries = context_entries("model_ctx.onnx")
        return COMPILE.format(
            entries=json.dumps(entries), options=json.dumps(options), device=self.target.lower()
        )

    def kernels(self, session: Any, job: Job) -> List[Kernel]:
        kernels = assigned_kernels(session, self.provider, self.target)
        if not self.io_on_cpu or all(node.op in QUANTIZERS for node in job.nodes):
            return kernels
        inner = without_boundary(kernels, job)
        if len(inner) < len(kernels):
            job.note("the graph's inputs are quantised and its outputs dequantised on the CPU")
        return inner


def context_entries(path: str) -> Dict[str, str]:
    """The settings that make a session write its compiled graphs, as one ONNX file."""
    return {"ep.context_enable": "1", "ep.context_embed_mode": "1", "ep.context_file_path": path}


def without_boundary(kernels: List[Kernel], job: Job) -> List[Kernel]:
    """Leaves out one kernel for each node that `io_quantization=cpu` keeps off the device."""
    inputs = {value.name for value in job.inputs}
    outputs = {value.name for value in job.outputs}
    boundary = [
        node
        for node in job.nodes
        if (node.op == "QuantizeLinear" and node.inputs[0] in inputs)
        or (node.op == "DequantizeLinear" and node.outputs[0] in outputs)
    ]
    names = {node.name for node in job.nodes if node.name}
    kernels = list(kernels)
    for node in boundary:
        alike = [k for k in kernels if k.target == "CPU" and k.op == node.op]
        # Moving a Transpose past the node, ONNX Runtime remakes it under a name of its own.
        own = [k for k in alike if k.name == node.name] or [k for k in alike if k.name not in names]
        if own:
            kernels.remove(own[0])
    return kernels


if __name__ == "__main__":
    serve(Qnn)
