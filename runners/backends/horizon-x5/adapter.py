"""Horizon's RDK X5: compiles with hb_mapper, and runs the quantised model in its simulator."""

import json
import os
import re
from pathlib import Path
from typing import Any, Dict, List

import numpy as np
from opgauge_runner import (
    DType,
    Failed,
    Job,
    Model,
    Skipped,
    Stage,
    Tensor,
    Toolchain,
    Unsupported,
    Value,
    serve,
)
from opgauge_runner.placement import Kernel, place_kernels

ARGUMENTS = ["makertbin", "--model-type", "onnx", "--config", "config.yaml"]
NOTHING_ON_BPU = "There is no node can execute on BPU"
CALIBRATION_FAILED = re.compile("load cal data for input|onnx model inference failed")
CALIBRATION_TYPES = (DType.F32, DType.I8, DType.U8, DType.I16, DType.I32)
NODE_ROW = re.compile(r"^(\S.*?) +(BPU|CPU) +(?:id\(\d+\)|--) +(\S+)", re.MULTILINE)
OUTPUT_TABLE = re.compile(r"^Output +Cosine Similarity.*\n-+\n((?:\S.*\n)+)", re.MULTILINE)
OUTPUT_ROW = re.compile(r"^\S+ +(-?\d\.\d+) +\S+ +\S+ +\S+ *$", re.MULTILINE)


class HorizonX5(Toolchain):
    device = "BPU (bayes-e)"
    # Importing takes seconds, and hb_mapper expects a process of its own.
    fork_per_model = True

    def __init__(self, options: Dict[str, str]) -> None:
        from importlib.metadata import version

        import hbdk
        import horizon_tc_ui
        import onnx
        from horizon_nn.api import version as horizon_nn_version
        from horizon_tc_ui import hb_mapper

        self.onnx = onnx
        self.hb_mapper = hb_mapper.main
        self.simulator = horizon_tc_ui.HB_ONNXRuntime
        self.options = options
        self.version = version("rdkx5-yolo-mapper")
        self.components = {
            "hb_mapper": horizon_tc_ui.__version__,
            "hbdk": hbdk.__version__,
            "horizon_nn": str(horizon_nn_version),
        }

    def load(self, job: Job) -> Model:
        job.stage(Stage.CONVERT)
        os.chdir(job.folder())
        self.compile(job)

        job.stage(Stage.LOAD)
        quantized = os.path.join(job.folder(), "out", "model_quantized_model.onnx")
        session = self.simulator(model_file=quantized)
        names = [value.name for value in job.outputs]

        def run(inputs: List[Tensor]) -> List[Tensor]:
            fed = {t.name: t.native() for t in inputs if t.name in session.input_names}
            return [Tensor.of(name, array) for name, array in zip(names, session.run(names, fed))]

        return run

    def compile(self, job: Job) -> None:
        """Runs `hb_mapper makertbin` in the current folder, and reports what its log reveals."""
        if not job.inputs:
            raise Skipped("a model with no inputs cannot be calibrated")
        self.write_model(job)
        with open("config.yaml", "w", encoding="utf-8") as file:
            json.dump(self.config(job), file, ensure_ascii=False)
        try:
            self.hb_mapper(ARGUMENTS)
            status = None
        except SystemExit as end:
            status = end.code

        log = job.log()
        if NOTHING_ON_BPU in log:
            # It fails, but leaves a model that runs.
            job.note(f"hb_mapper: {NOTHING_ON_BPU}")
            for node in job.nodes:
                job.place(node.name, node.op, "CPU", False)
        elif status:
            if CALIBRATION_FAILED.search(log):
                refuse_uncalibratable(job)
            raise Failed("hb_mapper failed")
        else:
            kept = ("out/model.bin", "config.yaml", "input.onnx", "calibration*")
            files = [path for name in kept for path in Path(job.folder()).glob(name)]
            job.keep(list(map(str, files)), ["hb_mapper", *ARGUMENTS])
            rows = NODE_ROW.findall(log)
            place_kernels(job, [Kernel(name, op, on) for name, on, op in rows], "BPU")
            cosines = OUTPUT_ROW.findall("".join(OUTPUT_TABLE.findall(log)))
            if cosines:
                job.vendor_cosine(min(map(float, cosines)))

    def write_model(self, job: Job) -> None:
        model = self.onnx.load(job.model_path())
        # The graph's name ends up in file names and command lines.
        model.graph.name = "model"
        self.onnx.save(model, "input.onnx")

    def config(self, job: Job) -> Dict[str, Any]:
        def for_each_input(setting: str) -> str:
            return ";".join([setting] * len(job.inputs))

        names = [value.name for value in job.inputs]
        if any(re.search(r"[;\s]", name) for name in names):
            raise Skipped("hb_mapper's configuration cannot name an input with a space or a ';'")
        model: Dict[str, Any] = {
            "onnx_model": "input.onnx",
            "march": "bayes-e",
            "working_dir": "out",
            "output_model_file_prefix": "model",
        }
        forced = self.forced_nodes(job)
        if forced:
            model["node_info"] = forced
        calibration = {
            "cal_data_dir": ";".join(write_calibration(job)),
            "cal_data_type": ";".join(calibration_type(value) for value in job.inputs),
            "calibration_type": self.options["calibration"],
        }
        if self.options["precision"] == "int16":
            calibration["optimization"] = "set_all_nodes_int16"
        return {
            "model_parameters": model,
            "input_parameters": {
                "input_name": ";".join(names),
                "input_type_rt": for_each_input("featuremap"),
                "input_type_train": for_each_input("featuremap"),
                "input_layout_rt": for_each_input("NCHW"),
                "input_layout_train": for_each_input("NCHW"),
                "norm_type": for_each_input("no_preprocess"),
            },
            "calibration_parameters": calibration,
            "compiler_parameters": {"optimize_level": self.options["opt"]},
        }

    def forced_nodes(self, job: Job) -> Dict[str, Dict[str, str]]:
        forced = {}
        for target in ("bpu", "cpu"):
            ops = self.options.get(target, "").split("+")
            for node in job.nodes:
                if node.op in ops or "all" in ops:
                    if not node.name:
                        raise Skipped(f"a {node.op} node with no name cannot be forced")
                    forced[node.name] = {"ON": target.upper()}
        return forced


def calibration_type(value: Value) -> str:
    """The input's `cal_data_type`. Other types are offered as f32, for hb_mapper to decide."""
    return str(value.dtype.storage if value.dtype in CALIBRATION_TYPES else "float32")


def refuse_uncalibratable(job: Job) -> None:
    """Names the cause where hb_mapper says only that calibration failed."""
    for value in job.inputs:
        if value.dtype is not None and value.dtype not in CALIBRATION_TYPES:
            raise Unsupported(f"hb_mapper has no cal_data_type for {value.dtype.label} inputs")
        if not value.shape:
            raise Unsupported("hb_mapper cannot load calibration data for an input of rank 0")


def write_calibration(job: Job) -> List[str]:
    """Writes a folder of raw files for each input, and returns the folders."""
    folders = [f"calibration{index}" for index in range(len(job.inputs))]
    for folder in folders:
        os.mkdir(folder)
    for number, tensors in enumerate(job.calibration):
        for folder, value, tensor in zip(folders, job.inputs, tensors):
            with np.errstate(all="ignore"):
                data = tensor.array.astype(calibration_type(value))
            data.tofile(os.path.join(folder, f"{number:04}.bin"))
    return folders


if __name__ == "__main__":
    serve(HorizonX5)
