"""Holds `opgauge model` to what it must find in real models: models.py OPGAUGE MODELS."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Dict, List

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

OPGAUGE, MODELS = sys.argv[1], Path(sys.argv[2])
SMOLLM, MINILM = MODELS / "smollm2/model.onnx", MODELS / "minilm/model.onnx"
KOKORO, FUSED = MODELS / "kokoro/model.onnx", MODELS / "fused"
#: "The capital of France is", in SmolLM2's vocabulary.
PROMPT = [504, 3575, 282, 4649, 314]


def model(command: str, path: Path, out: Path, *arguments: str) -> Any:
    """Runs `opgauge model COMMAND`, and returns its record."""
    subprocess.run(
        [OPGAUGE, "model", command, str(path), "--out", str(out), *arguments], check=True
    )
    return json.loads((out / f"{command}.json").read_text())


def ops(nodes: List[Any], *statuses: str) -> List[str]:
    return [node["op"] for node in nodes if node["status"] in statuses]


def feed(tokens: List[int]) -> Dict[str, Any]:
    ids = np.array([tokens], np.int64)
    positions = np.arange(len(tokens), dtype=np.int64)[None]
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": positions}


def continuation(count: int) -> List[int]:
    """The prompt, and the tokens that ONNX Runtime picks after it on the original model."""
    session, tokens = onnxruntime.InferenceSession(str(SMOLLM)), list(PROMPT)
    for _ in range(count):
        tokens.append(int(session.run(None, feed(tokens))[0][0, -1].argmax()))
    return tokens


def picks(backend: str, options: Any, tokens: List[int], work: Path) -> List[int]:
    """The token that the fixed model picks after each of `tokens`, run without opgauge."""
    name, version = backend.split("@")
    home = os.environ.get("OPGAUGE_HOME", Path.home() / ".cache/opgauge")
    python = next(Path(home, "toolchains", name, version).glob("**/bin/python"))
    np.savez(work / "feed.npz", **feed(tokens))
    script = (
        "import json, sys, numpy, driver\n"
        "inputs, options = dict(numpy.load('feed.npz')), json.loads(sys.argv[2])\n"
        "numpy.save('logits.npy', driver.run(sys.argv[1], inputs, ['logits'], options)[0])"
    )
    subprocess.run(
        [str(python), "-B", "-c", script, str(work / "model.onnx"), json.dumps(options)],
        cwd=work,
        env={"PYTHONPATH": str(Path("runners/backends", name).resolve())},
        check=True,
    )
    return list(np.load(work / "logits.npy")[0].argmax(-1))


def smollm_is_fixed_for(backend: str, work: Path) -> None:
    audit = model("audit", SMOLLM, work, "--backend", backend)
    assert ops(audit["nodes"], "unsupported").count("IsNaN") == 30
    after = model("fix", SMOLLM, work, "--backend", backend)["after"]
    assert after["whole"]["status"] in ("pass", "imprecise"), after["blockers"]
    tokens = continuation(12)
    picked = picks(backend, after["backend"]["options"], tokens[:-1], work)
    assert picked[len(PROMPT) - 1 :] == tokens[len(PROMPT) :], (picked, tokens)


def smollm_overflows_f16_at_a_square(work: Path) -> None:
    layers = model("layers", SMOLLM, work, "--as", "f16")
    assert layers["first_culprit"] == "/model/layers.3/input_layernorm/Pow"


def smollm_in_f16_picks_the_same_tokens(work: Path) -> None:
    tokens = continuation(12)
    np.savez(work / "inputs.npz", **feed(tokens[:-1]))
    given = ["--inputs", str(work / "inputs.npz")]
    # ONNX Runtime keeps f32 between nodes. The difference is from the reference, which does not.
    fix = model("fix", SMOLLM, work, "--as", "f16", "--backend", "ort", *given)
    assert fix["difference_top1"] == 1, fix["difference"]


def minilm_has_no_culprit_but_a_planted_one(work: Path) -> None:
    arguments = ["--shape", "input_ids=1x128", "--backend"]
    assert model("layers", MINILM, work, *arguments, "ort")["first_culprit"] is None
    # ONNX Runtime, with Tanh in the place of one Erf.
    victim = "/encoder/layer.3/intermediate/intermediate_act_fn/Erf"
    (work / "planted.py").write_text(
        "import onnxruntime.backend\n"
        "def prepare(model):\n"
        "    for node in model.graph.node:\n"
        f"        node.op_type = 'Tanh' if node.name == {victim!r} else node.op_type\n"
        "    return onnxruntime.backend.prepare(model)\n"
    )
    os.environ["PYTHONPATH"] = str(work)
    layers = model(
        "layers", MINILM, work, *arguments, f"python:module=planted,exe={sys.executable}"
    )
    assert [culprit["nodes"] for culprit in layers["culprits"]] == [[victim]]


def every_node_is_measured(path: Path, work: Path, *arguments: str) -> None:
    nodes = model("layers", path, work, "--as", "f16", *arguments)["nodes"]
    assert nodes and not ops(nodes, "skipped"), (path, ops(nodes, "skipped"))


def the_reference_agrees(path: Path, inputs: Dict[str, Any], work: Path) -> Any:
    """The reference's first output, once it is known to be near ONNX Runtime's."""
    data = work / "in/case/test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, work / "in/case/model.onnx")
    session = onnxruntime.InferenceSession(str(path))
    for position, declared in enumerate(session.get_inputs()):
        tensor = numpy_helper.from_array(inputs[declared.name], declared.name)
        onnx.save_tensor(tensor, data / f"input_{position}.pb")
    command = ["export", "--profile", "onnx", "--cases", work / "in", "--out", work / "out"]
    subprocess.run([OPGAUGE, *map(str, command)], check=True)
    ours = numpy_helper.to_array(onnx.load_tensor(work / "out/case/test_data_set_0/output_0.pb"))
    theirs = session.run(None, inputs)[0]
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(f"{path.name}: the reference is {error:.1e} from ONNX Runtime")
    assert error < 1e-4
    return ours


def minilm_is_followed_after_each_of_onnx_runtimes_tools(work: Path) -> None:
    ids = np.array([[101, 1996, 3007, 1997, 2605, 2003, 102, 0]])
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    np.savez(work / "inputs.npz", **inputs)
    paths = sorted(FUSED.glob("minilm-*.onnx"))
    assert len(paths) == 8
    for path in paths:
        given = ["--inputs", str(work / "inputs.npz")]
        every_node_is_measured(path, work / path.stem, *given)
        if "dynamic" in path.name or "static" in path.name:
            # One activation that rounds to another code moves all that follows, so go node by node.
            nodes = model("layers", path, work / "on-ort", "--backend", "ort", *given)["nodes"]
            assert not ops(nodes, "imprecise", "wrong", "error", "skipped"), path
        else:
            the_reference_agrees(path, inputs, work)


def kokoro_is_followed(work: Path) -> None:
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    speed = np.array([4], np.float32)
    np.savez(work / "inputs.npz", input_ids=np.array([[0, 50, 83, 0]]), style=style, speed=speed)
    every_node_is_measured(KOKORO, work / "layers", "--inputs", str(work / "inputs.npz"))


def smollm_in_4_bits_picks_onnx_runtimes_tokens(work: Path) -> None:
    path = FUSED / "smollm2-4-bit.onnx"
    session = onnxruntime.InferenceSession(str(path))
    caches = [declared.name for declared in session.get_inputs()[2:]]

    def after(past: List[Any], tokens: List[int]) -> Dict[str, Any]:
        mask = np.ones((1, past[0].shape[2] + len(tokens)), np.int64)
        return {"input_ids": np.array([tokens]), "attention_mask": mask, **dict(zip(caches, past))}

    empty = [np.zeros((1, 3, 0, 64), np.float32)] * len(caches)
    tokens, step = list(PROMPT), after(empty, PROMPT)
    for _ in range(12):
        last, (logits, *past) = step, session.run(None, step)
        tokens.append(int(logits[0, -1].argmax()))
        step = after(past, tokens[-1:])
    # All the tokens as one prompt, and then the last step again, from ONNX Runtime's cache.
    picked = the_reference_agrees(path, after(empty, tokens[:-1]), work)[0].argmax(-1)
    assert list(picked[len(PROMPT) - 1 :]) == tokens[len(PROMPT) :], (picked, tokens)
    assert the_reference_agrees(path, last, work).argmax() == tokens[-1]
    print("Both pick", tokens[len(PROMPT) :])
    np.savez(work / "inputs.npz", **last)
    every_node_is_measured(path, work / "layers", "--inputs", str(work / "inputs.npz"))


def a_model_of_over_2_gb_is_audited_and_fixed(work: Path) -> None:
    width, depth = 8192, 9
    random = np.random.default_rng(0)
    nodes = [helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"x{k + 1}"]) for k in range(depth)]
    nodes.append(helper.make_node("Trilu", [f"x{depth}", "k"], ["y"], name="triangle"))
    weights = [numpy_helper.from_array(np.array(2**63 - 1), "k")]
    with open(work / "weights.bin", "wb") as file:
        for k in range(depth):
            data = (random.random((width, width), np.float32) - 0.5) / 26
            weight = onnx.TensorProto(name=f"w{k}", dims=data.shape, data_type=1)
            weight.data_location = onnx.TensorProto.EXTERNAL
            where = {"location": "weights.bin", "offset": file.tell(), "length": data.nbytes}
            for key, value in where.items():
                weight.external_data.add(key=key, value=str(value))
            data.tofile(file)
            weights.append(weight)
    x, y = (helper.make_tensor_value_info(name, 1, [2, width]) for name in ("x0", "y"))
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    large = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
    (work / "large.onnx").write_bytes(large.SerializeToString())
    assert (work / "weights.bin").stat().st_size > 2**31

    assert ops(model("audit", work / "large.onnx", work)["nodes"], "wrong") == ["Trilu"]
    assert model("fix", work / "large.onnx", work / "out")["after"]["whole"]["status"] == "pass"
    session = onnxruntime.InferenceSession(str(work / "out/model.onnx"))
    assert not session.run(None, {"x0": np.ones((2, width), np.float32)})[0].any()


if __name__ == "__main__":
    checks: List[Callable[[Path], None]] = [
        lambda work: smollm_is_fixed_for("mnn@3.6.1", work),
        lambda work: smollm_is_fixed_for("mindspore-lite@2.0.0", work),
        smollm_overflows_f16_at_a_square,
        smollm_in_f16_picks_the_same_tokens,
        minilm_has_no_culprit_but_a_planted_one,
        minilm_is_followed_after_each_of_onnx_runtimes_tools,
        kokoro_is_followed,
        smollm_in_4_bits_picks_onnx_runtimes_tokens,
        a_model_of_over_2_gb_is_audited_and_fixed,
    ]
    for check in checks:
        with tempfile.TemporaryDirectory() as folder:
            check(Path(folder))
