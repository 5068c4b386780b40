"""MindSpore Lite: converts to MindIR and runs it with the Python API."""

import os
from typing import Any, Dict, List

import numpy as np
from opgauge_runner import Failed, Job, Model, Skipped, Stage, Tensor, Toolchain, serve
from opgauge_runner.narrowing import Narrowing


class MindSporeLite(Toolchain):
    # The converter keeps its list of refused operators, and much else, from model to model.
    fork_per_model = True

    def __init__(self, options: Dict[str, str]) -> None:
        import mindspore_lite

        self.lite = mindspore_lite
        self.options = options
        self.version = mindspore_lite.__version__
        self.device = options["device"].upper()
        self.always_on_device = options["device"] == "cpu"

    def load(self, job: Job) -> Model:
        job.stage(Stage.CONVERT)
        converted = self.convert(job)

        job.stage(Stage.LOAD)
        model = self.lite.Model()
        # By path, since a large model keeps its weights in a second file.
        model.build_from_file(converted, self.lite.ModelType.MINDIR, self.context())
        narrowing = Narrowing(job)
        # The converter also reads a dimension of 0 as unknown.
        dynamic = any(-1 in slot.shape for slot in model.get_inputs())
        if dynamic:
            job.accept_dynamic_axes()

        def run(inputs: List[Tensor]) -> List[Tensor]:
            outputs = model.predict(feed(model, inputs, narrowing, dynamic))
            if len(outputs) != len(job.outputs):
                raise Failed(f"predict returned {len(outputs)} of {len(job.outputs)} outputs")
            # Outputs keep their order, but not always their names.
            return [narrowing.fetch(v, array_of(o)) for v, o in zip(job.outputs, outputs)]

        return run

    def convert(self, job: Job) -> str:
        converter = self.lite.Converter()
        # In an .ms file, 4-D inputs become NHWC while still reporting NCHW.
        converter.save_type = self.lite.ModelType.MINDIR
        converter.input_format = self.lite.Format.NCHW
        converter.optimize = self.options["opt"]
        stem = os.path.join(job.folder(), "model")
        converter.convert(self.lite.FmkType.ONNX, job.model_path(), stem)
        flags = ["--fmk=ONNX", "--saveType=MINDIR", "--inputDataFormat=NCHW"]
        flags += [f"--optimize={self.options['opt']}", "--modelFile=../model.onnx"]
        made = [stem + end for end in (".mindir", "_graph.mindir", "_variables")]
        job.keep(made, ["converter_lite", *flags, "--outputFile=model"])
        return stem + (".mindir" if os.path.exists(stem + ".mindir") else "_graph.mindir")

    def context(self) -> Any:
        context = self.lite.Context()
        context.target = [self.options["device"]]
        context.cpu.thread_num = int(self.options["threads"])
        target = getattr(context, self.options["device"])
        # Each device refuses the other's word for f16.
        half = "enforce_fp16" if self.options["device"] == "ascend" else "preferred_fp16"
        target.precision_mode = half if self.options["precision"] == "f16" else "enforce_fp32"
        return context


def feed(model: Any, inputs: List[Tensor], narrowing: Narrowing, dynamic: bool) -> List[Any]:
    """The model's input tensors, filled by name."""
    by_name = {tensor.name: tensor for tensor in inputs}
    slots: List[Any] = model.get_inputs()
    for slot in slots:
        if slot.name not in by_name:
            raise Skipped(f"the converted model has an input, {slot.name}, that the case lacks")
    shapes = [list(by_name[slot.name].array.shape) for slot in slots]
    if dynamic and shapes != [list(slot.shape) for slot in slots]:
        model.resize(slots, shapes)
        slots = model.get_inputs()
    for slot in slots:
        array = narrowing.feed(by_name[slot.name], storage(slot))
        if array.size:
            slot.set_data_from_numpy(array)
    return slots


def storage(tensor: Any) -> Any:
    try:
        return np.dtype(tensor.dtype.name.lower())
    except (AttributeError, TypeError):
        raise Skipped(f"the Python API has no type for {tensor.name}") from None


def array_of(tensor: Any) -> Any:
    if 0 in tensor.shape:
        return np.empty(tensor.shape, storage(tensor))
    return np.array(tensor.get_data_to_numpy())


if __name__ == "__main__":
    serve(MindSporeLite)
