"""Measures opgauge beside its baselines, and prints the table in docs/speed.md."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper
from usage import Usage, in_turn, measure

ORT = ["--backend", "ort@1.32.0"]
BASELINES = [sys.executable, Path(__file__).with_name("baselines.py")]
JOBS = len(os.sched_getaffinity(0))
TOKENS = 128
ROUNDS = 5


class Row(NamedTuple):
    work: str
    baseline: str
    ours: str
    ratio: str
    target: str
    met: bool


class Bench(NamedTuple):
    """Where things are."""

    release: Path
    node_tests: Path
    minilm: Path
    smollm2: Path
    scratch: Path
    #: How often the standard tier is measured on each backend.
    repeats: int

    def opgauge(self, *arguments: Any) -> List[Any]:
        return [self.release / "opgauge", *arguments, "--out", self.scratch / arguments[0]]


def faster(work: str, baseline: float, ours: float, least: float) -> Row:
    ratio = baseline / ours
    times = f"{baseline:.2f} s", f"{ours:.2f} s"
    return Row(work, *times, f"{ratio:.1f}× faster", f"{least}× faster", ratio >= least)


def within(work: str, baseline: float, ours: float, unit: str, most: float) -> Row:
    ratio, digits = ours / baseline, 2 if unit == "s" else 0
    sizes = f"{baseline:.{digits}f} {unit}", f"{ours:.{digits}f} {unit}"
    return Row(work, *sizes, f"{ratio:.2f}×", f"at most {most}×", ratio <= most)


def node_tests(bench: Bench) -> Iterator[Row]:
    loop = [*BASELINES, "node-tests", bench.node_tests]
    run = bench.opgauge("run", "--cases", bench.node_tests, "--no-experiments", *ORT)
    baseline, ours = in_turn([loop, run], ROUNDS)
    yield faster("the official node tests", baseline.wall, ours.wall, 2)


def standard(bench: Bench, backend: str, most: float) -> Row:
    def once() -> Row:
        run = bench.opgauge("run", "--no-experiments", "--backend", backend)
        wall = measure(run).wall
        # With every core busy, the backend's clock would also count its waits for one.
        measure([*run, "--jobs", 1])
        results = json.loads((bench.scratch / "run/results.json").read_text())["results"]
        inside = sum(row["timings"]["backend_s"] for row in results if row.get("timings"))
        return within(f"the standard tier on `{backend}`", inside / JOBS, wall, "s", most)

    rows = sorted((once() for _ in range(bench.repeats)), key=lambda row: float(row.ratio[:-1]))
    return rows[len(rows) // 2]


def ort(bench: Bench) -> Iterator[Row]:
    yield standard(bench, ORT[1], 1.8)


def tract(bench: Bench) -> Iterator[Row]:
    yield standard(bench, "tract", 1.5)


def mnn(bench: Bench) -> Iterator[Row]:
    yield standard(bench, "mnn@3.6.1", 2)


def sweep(bench: Bench) -> Iterator[Row]:
    command = bench.opgauge("sweep", "Sin", "--dtype", "f32", *ORT)
    baseline, ours = in_turn([[*BASELINES, "sweep", JOBS], command], 1)
    record = json.loads((bench.scratch / "sweep/sweep.json").read_text())
    if record["inputs"] != 1 << 32 or abs(record["max_ulp"] / float(baseline.output) - 1) > 1e-6:
        raise SystemExit(f"the sweeps disagree: {record['max_ulp']} and {baseline.output}")
    yield faster("all f32 inputs of Sin", baseline.wall, ours.wall, 4)


def sentence() -> Dict[str, Any]:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, TOKENS))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def minilm_folder(bench: Bench, name: str) -> Path:
    """all-MiniLM-L6-v2 and one sentence, as a test folder."""
    folder = bench.scratch / name
    (folder / "test_data_set_0").mkdir(parents=True)
    (folder / "model.onnx").symlink_to(bench.minilm.resolve())
    for index, (name, array) in enumerate(sentence().items()):
        path = folder / f"test_data_set_0/input_{index}.pb"
        onnx.save_tensor(numpy_helper.from_array(array, name), str(path))
    return folder


def reference(bench: Bench) -> Iterator[Row]:
    folder = minilm_folder(bench, "minilm")
    values = [bench.release / "examples/values", folder]
    baseline, ours = in_turn([[*BASELINES, "reference", folder], values], ROUNDS)
    yield faster("the reference on all-MiniLM-L6-v2", baseline.wall, ours.wall, 2)


def layers(bench: Bench) -> Iterator[Row]:
    from polygraphy.json import save_json

    ours_in, theirs_in, saved = (bench.scratch / name for name in ("in.npz", "in.json", "out.json"))
    np.savez(ours_in, **sentence())
    save_json([sentence()], str(theirs_in))
    polygraphy = ["polygraphy", "run", bench.minilm, "--onnxrt", "--onnx-outputs", "mark", "all"]
    polygraphy += ["--load-inputs", theirs_in]
    commands = [
        [*polygraphy, "--save-outputs", saved],
        [*polygraphy, "--load-outputs", saved],
        bench.opgauge("model", "layers", bench.minilm, "--inputs", ours_in, *ORT),
    ]
    save, compare, ours = in_turn(commands, 3)
    yield faster("`model layers` on all-MiniLM-L6-v2", save.wall + compare.wall, ours.wall, 3)


def check(bench: Bench) -> Iterator[Row]:
    folder = minilm_folder(bench, "checked")
    command = bench.opgauge("model", "check", bench.minilm, "--inputs", folder, *ORT)
    plain, ours = in_turn([[bench.release / "examples/values", folder], command], 3)
    record = json.loads((bench.scratch / "model/check.json").read_text())
    own = ours.wall - record["load_s"] - record["latency_s"]
    yield within("`model check`, beside one pass of the reference", plain.wall, own, "s", 10)


def audit(bench: Bench) -> Iterator[Row]:
    """Each real model with made-up inputs, on the slowest of three toolchains."""
    for name in ("minilm", "minilm-int8", "ocr-cls", "ocr-det", "silero", "piper"):
        path = bench.minilm.parent.parent / name / "model.onnx"
        seconds, slowest = max(
            (measure(bench.opgauge("model", "audit", path, "--backend", backend)).wall, backend)
            for backend in ("mnn@3.6.1", "qnn@2.7.0:soc=60", "mindspore-lite@2.0.0")
        )
        work = f"`model audit` of {name}, on {slowest}"
        yield Row(work, "", f"{seconds:.0f} s", "", "60 s", seconds < 60)


def shrink(bench: Bench) -> Iterator[Row]:
    """700 nodes on 4 MB each. ONNX Runtime 1.22.0 loses the padding before the MaxPool."""
    nodes, pads = [], numpy_helper.from_array(np.array([0, 0, 1, 1] * 2), "pads")
    for k in range(700):
        op, more = {350: ("Pad", ["pads"]), 351: ("MaxPool", [])}.get(k, ("Neg", []))
        window: Dict[str, Any] = {"kernel_shape": [3, 3]} if op == "MaxPool" else {}
        nodes.append(onnx.helper.make_node(op, [f"x{k}", *more], [f"x{k + 1}"], **window))
    x, y = (onnx.helper.make_tensor_value_info(n, 1, [1, 16, 256, 256]) for n in ("x0", "x700"))
    graph = onnx.helper.make_graph(nodes, "deep", [x], [y], [pads])
    imports = [onnx.helper.make_opsetid("", 13)]
    path, data = bench.scratch / "deep.onnx", bench.scratch / "deep.npy"
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=imports), path)
    np.save(data, np.random.default_rng(0).normal(size=(1, 16, 256, 256)).astype(np.float32))
    command = bench.opgauge("shrink", path, "--inputs", data, "--backend", "ort@1.22.0")
    peak = measure(command, True).own_peak / 1e6
    yield Row("memory of `shrink` on 700 nodes", "", f"{peak:.0f} MB", "", "1 GB", peak < 1000)


def fix(bench: Bench) -> Iterator[Row]:
    command = bench.opgauge("model", "fix", bench.minilm, "--backend", "mnn@3.6.1", "--check")
    size, peak = bench.minilm.stat().st_size / 1e6, measure(command, True).own_peak / 1e6
    sizes, work = (f"{size:.0f} MB", f"{peak:.0f} MB"), "memory of `model fix` on all-MiniLM-L6-v2"
    yield Row(work, *sizes, f"{peak / size:.2f}×", "3× and 300 MB", peak <= 3 * size + 300)


def memory(bench: Bench) -> Iterator[Row]:
    peak = measure(bench.opgauge("model", "layers", bench.smollm2, *ORT), True).own_peak
    size = bench.smollm2.stat().st_size
    yield within("memory of `model layers` on SmolLM2-135M", size / 1e6, peak / 1e6, "MB", 2.5)


def scaling(bench: Bench) -> Iterator[Row]:
    def run(cases: int, elements: int) -> List[Any]:
        path = bench.scratch / f"Sin-{cases}-{elements}.toml"
        inputs = f"inputs = [{{ shape = [{elements}], uniform = [-9, 9] }}]"
        entries = [f'[[case]]\nname = "case-{index}"\n{inputs}\n' for index in range(cases)]
        defaults = '[defaults]\nopsets = [11]\ndtypes = ["f32"]\n'
        path.write_text('op = "Sin"\n' + defaults + "".join(entries))
        return bench.opgauge("run", "--cases", path, *ORT)

    commands = [run(300, 20_000), run(3000, 20_000), run(300, 200_000)]
    small, many, large = in_turn(commands, 3, memory=True)
    yield within("ten times the cases: our time", small.own_cpu, many.own_cpu, "s", 11)
    yield within("ten times the elements: our time", small.own_cpu, large.own_cpu, "s", 11)
    # Keeping each case's input alone would add 80 kB a case.
    added = (many.own_peak - small.own_peak) / (3000 - 300) / 1e3
    sizes = f"{small.own_peak / 1e6:.0f} MB", f"{many.own_peak / 1e6:.0f} MB"
    work = "ten times the cases: our memory"
    yield Row(work, *sizes, f"{added:.1f} kB a case", "only the rows", added < 20)
    work = "ten times the elements: our memory"
    yield within(work, small.own_peak / 1e6, large.own_peak / 1e6, "MB", 10)


def explore(bench: Bench) -> Iterator[Row]:
    def rate(graphs: int, usage: Usage) -> float:
        statuses = json.loads((bench.scratch / "explore/explore.json").read_text())["statuses"]
        unjudged = statuses["unsupported"] + statuses["inconclusive"] + statuses["skipped"]
        return float(graphs - unjudged) / usage.wall

    cases = measure(bench.opgauge("run", *ORT)).wall
    cases = len(json.loads((bench.scratch / "run/results.json").read_text())["results"]) / cases
    few = measure(bench.opgauge("explore", "--count", 5_000, *ORT), True)
    many = measure(bench.opgauge("explore", "--count", 50_000, *ORT), True)
    graphs = rate(50_000, many)
    rates = f"{cases:.0f} cases a second", f"{graphs:.0f} graphs a second", f"{graphs / cases:.2f}×"
    yield Row("`explore`", *rates, "0.25×, and 300", graphs >= max(300, cases / 4))
    work = "ten times the graphs: our memory"
    yield within(work, few.own_peak / 1e6, many.own_peak / 1e6, "MB", 1.25)


WORKS: List[Callable[[Bench], Iterator[Row]]]
WORKS = [
    node_tests,
    ort,
    tract,
    mnn,
    sweep,
    reference,
    layers,
    check,
    audit,
    shrink,
    fix,
    memory,
    scaling,
    explore,
]


def main() -> int:
    names = [work.__name__ for work in WORKS]
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--release", "--node-tests", "--minilm", "--smollm2"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=3, help="of the standard tier")
    parser.add_argument("rows", nargs="*", help=f"some of: {' '.join(names)}")
    args = parser.parse_args()
    # Printing a backtrace for each of tract's panics would count as the backend's own time.
    os.environ.pop("RUST_BACKTRACE", None)
    if not set(args.rows) <= set(names):
        parser.error(f"the rows are {', '.join(names)}")
    print("| work | baseline | opgauge | ratio | target | met |\n|---|---|---|---|---|---|")
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        paths = args.release, args.node_tests, args.minilm, args.smollm2, Path(scratch)
        bench = Bench(*paths, args.repeats)
        for work in (work for work in WORKS if work.__name__ in (args.rows or names)):
            for row in work(bench):
                print("|", " | ".join([*row[:-1], "yes" if row.met else "**no**"]), "|", flush=True)
                met &= row.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
