"""Plants sets of four faults in ONNX Runtime, and counts how well the findings separate them.

    measure.py OPGAUGE [--sets N] [--seed N] [--others] [--least SHARE]

The truth comes from runs with one fault each: a fault accounts for the cases that pass without it
and give a wrong answer with it alone. This interpreter needs onnx, onnxruntime and numpy.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Dict, List, Set, Tuple

Fault = Dict[str, Any]

UNARY = "Abs Neg Sin Cos Exp Tanh Sqrt Log Sigmoid Erf Elu LeakyRelu Softsign".split()
BINARY = "Add Sub Mul Div".split()
REDUCE = "ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare".split()
POOLS = "AveragePool MaxPool LpPool".split()
SUMS = [*REDUCE, "MatMul", "Gemm", "CumSum", "GlobalAveragePool", "Softmax"]
AXES = "Softmax LogSoftmax Hardmax LpNormalization ArgMax Flatten".split()
ALPHAS = "Elu LeakyRelu HardSigmoid Selu ThresholdedRelu Gemm".split()
ANY = [*UNARY, *BINARY, *SUMS, "Transpose", "AveragePool"]

#: The faults that tests/tester seeds, each with operators that it can be planted in.
TESTERS: List[Fault] = [
    {"kind": "attribute ignored", "name": "keepdims", "ops": [*REDUCE, "ArgMax"]},
    {"kind": "attribute ignored", "name": "alpha", "ops": ALPHAS},
    {"kind": "attribute ignored", "name": "axis", "ops": AXES},
    {"kind": "attribute ignored", "name": "strides", "ops": [*POOLS, "Conv"]},
    {"kind": "wrong default", "name": "keepdims", "value": 0, "ops": [*REDUCE, "ArgMax"]},
    {"kind": "wrong default", "name": "alpha", "value": 0.4, "ops": ALPHAS},
    {"kind": "input ignored", "name": "B", "ops": ["Conv", "ConvTranspose", "RNN", "GRU"]},
    {"kind": "lost precision", "ops": ANY},
    {"kind": "bad tail", "ops": ANY},
    {"kind": "swallowed NaN", "ops": [*UNARY, *BINARY, *REDUCE]},
    {"kind": "narrowed integer", "ops": [*BINARY, "Abs", "Neg", "Max", "ReduceSum", "Transpose"]},
    {"kind": "dropped term", "ops": SUMS},
]
OTHERS: List[Fault] = [
    {"kind": "scaled", "ops": ANY},
    {"kind": "clamped", "ops": [*BINARY, "Abs", "Neg", "Exp", "MatMul", "ReduceSum"]},
    {"kind": "squeezed", "ops": [*REDUCE, *POOLS, "GlobalAveragePool"]},
    {"kind": "garbage in f16", "ops": ANY},
    {"kind": "garbage when broadcasting", "ops": [*BINARY, "Max", "Min"]},
    {"kind": "swapped operands", "ops": ["Sub", "Div", "Less", "Greater"]},
    {"kind": "error when empty", "ops": [*UNARY, *BINARY]},
]
MISSES = ("wrong", "imprecise", "error")


def draw(dice: random.Random, pool: List[Fault]) -> List[Fault]:
    """Four faults in three operators each, two of which share an operator."""
    while True:
        faults = [dict(it, ops=dice.sample(it["ops"], 3)) for it in dice.sample(pool, 4)]
        if len({op for fault in faults for op in fault["ops"]}) < 12:
            return faults


def run(
    opgauge: str, out: Path, faults: List[Fault], ops: Set[str], *flags: str
) -> Tuple[Dict[str, str], List[Any]]:
    backend = f"python:module=planted,exe={sys.executable}"
    command = [opgauge, "run", "--backend", backend, "--op", ",".join(sorted(ops)), *flags]
    environment = dict(os.environ, PLANTED=json.dumps(faults), ORT_DISABLE_TELEMETRY="1")
    subprocess.run(
        [*command, "--jobs", "1", "--replace", "--out", str(out)],
        cwd=Path(__file__).parent,
        env=environment,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    results = json.loads((out / "results.json").read_text())["results"]
    findings = json.loads((out / "findings.json").read_text())["findings"]
    return {result["case"]: result["status"] for result in results}, findings


def measure(opgauge: str, work: Path, faults: List[Fault]) -> Counter[str]:
    ops = {op for fault in faults for op in fault["ops"]}
    clean, _ = run(opgauge, work / "clean", [], ops, "--no-experiments")
    truth: Dict[str, Set[int]] = {}
    for number, fault in enumerate(faults):
        alone, _ = run(opgauge, work / "alone", [fault], set(fault["ops"]), "--no-experiments")
        for case, status in alone.items():
            if status in MISSES and clean[case] == "pass":
                truth.setdefault(case, set()).add(number)
    together, findings = run(opgauge, work / "together", faults, ops)

    tally: Counter[str] = Counter(sets=1)
    shares: Dict[int, List[int]] = {}
    for finding in findings:
        own = [truth[it] for it in finding["cases"] if it in truth and together[it] in MISSES]
        if not own:
            continue
        # A case that two faults reach may be in the finding of either.
        number, agreeing = Counter(n for causes in own for n in causes).most_common(1)[0]
        shares.setdefault(number, []).append(agreeing)
        tally.update(findings=1, mixed=agreeing < len(own), cases=len(own))
        kind = " ".join(filter(None, [faults[number]["kind"], faults[number].get("name")]))
        stray = f", {len(own) - agreeing} of other faults" if agreeing < len(own) else ""
        print(f"  {kind}: {len(own)} cases{stray}: {finding['title']} [{finding['example']}]")
    tally.update(faults=len(shares), whole=sum(len(it) == 1 for it in shares.values()))
    tally.update(gathered=sum(map(max, shares.values())))
    tally.update(exact=tally["findings"] == len(shares) and not tally["mixed"])
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("opgauge", type=os.path.abspath)
    parser.add_argument("--sets", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--others", action="store_true", help="plant faults that the tester lacks")
    parser.add_argument("--least", type=float, default=0.95, help="of cases in their main finding")
    parser.add_argument("--keep", type=os.path.abspath, help="where to keep the runs")
    arguments = parser.parse_args()
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(arguments.seed, arguments.seed + arguments.sets):
            faults = draw(random.Random(seed), OTHERS if arguments.others else TESTERS)
            print(f"Set {seed}: {json.dumps(faults)}", flush=True)
            total += measure(arguments.opgauge, Path(arguments.keep or scratch, str(seed)), faults)
    share = total["gathered"] / total["cases"]
    print(
        f"{total['exact']} of {total['sets']} sets gave one finding for each fault, none mixed. "
        f"{total['whole']} of {total['faults']} faults gave one finding. "
        f"{total['mixed']} of {total['findings']} findings were mixed. "
        f"{share:.1%} of {total['cases']} failures were in their fault's main finding."
    )
    sys.exit(share < arguments.least)


if __name__ == "__main__":
    main()
