"""Holds `model check`, `audit` and `fix` to comparisons made without opgauge.

whole_models.py OPGAUGE MODELS [WORD...] runs the comparisons whose descriptions hold every word.
Each toolchain runs in its own Python, and its outputs are compared with ONNX Runtime's.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List, Optional

import numpy as np
import onnxruntime

OPGAUGE, MODELS, CHOSEN = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:]
MNN, QNN, LITE = "mnn@3.6.1", "qnn@2.7.0:soc=60", "mindspore-lite@2.0.0"
NAMES = ["minilm", "minilm-int8", "ocr-cls", "ocr-det", "silero", "piper"]
#: Each model that `fix` must repair, with its backend and its flags.
REPAIRS = [
    ("minilm-int8", MNN, ""),
    ("fused/minilm-4-bit", MNN, ""),
    ("fused/minilm-transformer", MNN, ""),
    ("minilm", QNN, "--shape input_ids=1x16"),
    ("ocr-cls", QNN, "--shape x=1x3x48x192"),
    ("ocr-det", QNN, "--shape x=1x3x320x320"),
    ("silero", LITE, "--shape input=1x576 --shape state=2x1x128 --freeze sr=16000"),
    ("piper", LITE, "--shape input=1x8"),
]
#: QNN's driver refuses a model of which any node would run on the CPU, unless this is left out.
STRICT = '"session.disable_cpu_ep_fallback", "1"'
SCRIPT = """
import json, sys, numpy
exec(open(sys.argv[1]).read().replace(sys.argv[2], sys.argv[3]))
model, outputs, options = json.loads(sys.argv[4])
numpy.savez("got.npz", *run(model, dict(numpy.load("feed.npz")), outputs, options))
"""


def feed(name: str, seed: int) -> Dict[str, Any]:
    random = np.random.default_rng(seed)

    def noise(*shape: int) -> Any:
        return random.uniform(-1, 1, shape).astype(np.float32)

    if "minilm" in name:
        ids = random.integers(1000, 30000, (1, 16))
        return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    if name == "silero":
        return {"input": noise(1, 576), "state": noise(2, 1, 128), "sr": np.array(16000)}
    if name == "piper":
        # With no noise, since the two sides would draw their own.
        scales = np.array([0, 1, 0], np.float32)
        ids = random.integers(1, 100, (1, 8))
        return {"input": ids, "input_lengths": np.array([8]), "scales": scales}
    if name == "ocr-cls":
        return {"x": noise(1, 3, 48, 192)}
    # Lines of dark marks, so that the detector has something to find.
    marks = np.kron(random.random((160, 160)) < 0.45, np.ones((2, 2)))
    rows, columns = np.arange(320)[:, None] % 40, np.arange(320) % 10
    image = 1 - 2 * marks * (rows > 14) * (rows < 27) * (columns < 7)
    return {"x": np.broadcast_to(image, (1, 3, 320, 320)).astype(np.float32)}


def opgauge(command: str, path: Path, backend: str, work: Path, *flags: Any) -> Any:
    arguments = ["model", command, path, "--backend", backend, "--out", work, *flags]
    subprocess.run([OPGAUGE, *map(str, arguments)], capture_output=True)
    return json.loads((work / f"{command}.json").read_text())


def error(original: Path, path: Path, backend: Any, inputs: Any, strict: bool) -> Optional[float]:
    """The worst relative error of `path` on the vendor's package, or None if it does not run."""
    session = onnxruntime.InferenceSession(str(original))
    outputs = [output.name for output in session.get_outputs()]
    taken = {declared.name for declared in onnxruntime.InferenceSession(str(path)).get_inputs()}
    home = os.environ.get("OPGAUGE_HOME", Path.home() / ".cache/opgauge")
    python = next(
        Path(home, "toolchains", backend["name"], backend["version"]).glob("**/bin/python")
    )
    driver = Path("runners/backends", backend["name"], "driver.py").resolve()
    fallback = STRICT if strict else STRICT.replace("1", "0")
    job = json.dumps([str(path), outputs, backend["options"]])
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "feed.npz"), **{k: v for k, v in inputs.items() if k in taken})
        command: List[Any] = [python, "-c", SCRIPT, driver, STRICT, fallback, job]
        # MindSpore Lite may crash as it exits, after it has answered.
        subprocess.run(command, cwd=folder, capture_output=True)
        if not Path(folder, "got.npz").exists():
            return None
        pairs = zip(session.run(None, inputs), np.load(Path(folder, "got.npz")).values())
        return float(max(np.linalg.norm(b - a) / np.linalg.norm(a) for a, b in pairs))


def limit(name: str, backend: str) -> float:
    """Between rounding and a fault. A code that tips changes the int8 model by a sixth."""
    return 0.25 if "int8" in name else 0.05 if backend == QNN else 1e-4


def check_agrees(name: str, backend: str, work: Path) -> bool:
    path, inputs = MODELS / name / "model.onnx", feed(name, 0)
    np.savez(work / "inputs.npz", **inputs)
    check = opgauge("check", path, backend, work, "--inputs", work / "inputs.npz")
    outside = error(path, path, check["backend"], inputs, False)
    print(f"{name} | {backend} | {check['status']} | {check['relative_error']} | {outside}")
    if outside is None:
        return check["status"] in ("unsupported", "error", "crash")
    is_right = outside < limit(name, backend)
    return check["status"] in (("pass", "fallback") if is_right else ("wrong", "imprecise"))


def audit_names_a_cause(name: str, backend: str, work: Path) -> bool:
    audit = opgauge("audit", MODELS / name / "model.onnx", backend, work)
    causes = ["+".join(it["ops"]) or it["message"][:60] for it in audit["blockers"]]
    print(f"{name} | {backend} | {audit['whole']['status']} | {causes}")
    traced = [cause for cause in causes if "not traced" not in cause]
    return not causes if audit["whole"]["status"] == "pass" else bool(traced)


def fix_holds(name: str, backend: str, flags: str, work: Path) -> bool:
    path = MODELS / (f"{name}.onnx" if "/" in name else f"{name}/model.onnx")
    fix = opgauge("fix", path, backend, work, *flags.split())
    outside = error(path, work / "model.onnx", fix["after"]["backend"], feed(name, 1), True)
    print(f"{name} | {backend} | {fix['outcome']} | {outside}")
    return fix["outcome"] == "repaired" and outside is not None and outside < limit(name, backend)


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(3)
    pairs = [(name, backend) for name in NAMES for backend in (MNN, QNN, LITE)]
    jobs: List[Any] = [(test, *it) for test in (check_agrees, audit_names_a_cause) for it in pairs]
    jobs += [(fix_holds, *repair) for repair in REPAIRS]
    failed = []
    for test, *arguments in jobs:
        if all(word in f"{test.__name__} {arguments}" for word in CHOSEN):
            with tempfile.TemporaryDirectory() as scratch:
                failed += [] if test(*arguments, Path(scratch)) else [arguments]
            sys.stdout.flush()
    sys.exit(f"These disagree: {failed}" if failed else 0)
