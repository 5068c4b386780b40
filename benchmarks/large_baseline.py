"""Times `opgauge report` on 140,000 results, without a baseline and with one of 40,000 ids.

usage: benchmarks/large_baseline.py OPGAUGE
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 3


def write_run(folder: Path, results: int, known: int) -> None:
    """The first `known` results are wrong, and the baseline lists each of them by its id."""
    ids = [f"Op{at % 200}/11/f32/case,n={at}" for at in range(results)]
    rows = [
        {
            "case": case,
            "backend": "npu@1",
            "ops": [case.split("/")[0]],
            "opset": 11,
            "dtype": "f32",
            "status": "wrong" if at < known else "pass",
            "placement": "device",
            "metrics": {"max_abs": 1.0 if at < known else 0.0},
        }
        for at, case in enumerate(ids)
    ]
    run = {"format": 1, "backends": [{"id": "npu@1", "status": "ok"}], "results": rows}
    (folder / "results.json").write_text(json.dumps(run))
    entries = (
        f'[[known]]\nstatus = "wrong"\ncases = {json.dumps(ids[op:known:200])}\n'
        for op in range(200)
    )
    (folder / "known.toml").write_text("format = 2\n" + "".join(entries))


def cpu_seconds(command: list[str], folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    report = [str(Path(sys.argv[1]).resolve()), "report", "results.json", "--out", "out"]
    for results, known in [(14_000, 4_000), (140_000, 40_000)]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_run(folder, results, known)
            plain, gated = (
                statistics.median(cpu_seconds(report + gate, folder) for _ in range(ROUNDS))
                for gate in ([], ["--baseline", "known.toml"])
            )
        print(f"{results:,} results: {plain:.2f} s of CPU; against {known:,} ids: {gated:.2f} s")


if __name__ == "__main__":
    main()
