"""The checks that `board` runs, in its scratch folder. It signals only what its sshd started."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, Dict, List

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPGAUGE, SSHD = sys.argv[1], int(sys.argv[2])
LOCAL, BOARD = "ort@1.32.0", "ort@1.32.0:host=board"
SMOKE = ["--tier", "smoke", "--jobs", "1", "--timeout", "10"]
MISBEHAVING = """
import os, time

def prepare(model):
    op = model.graph.node[0].op_type
    print("now preparing", op)
    {"Sin": lambda: time.sleep(600), "Cos": os.abort, "Tan": lambda: os._exit(255)}[op]()
"""


def opgauge(*arguments: str, status: int = 0) -> str:
    done = subprocess.run([OPGAUGE, *arguments], capture_output=True, text=True)
    assert done.returncode == status, (arguments, done)
    return done.stdout + done.stderr


def results(folder: str) -> Dict[str, Any]:
    """Everything but what names the backend or the time."""
    run = json.loads(Path(folder, "results.json").read_text())
    blank = dict.fromkeys(["backend", "finding", "timings", "log"])
    return {r["case"]: {**r, **blank} for r in run["results"]}


def assert_same(got: Dict[str, Any], expected: Dict[str, Any]) -> None:
    differing = [(got.get(case), row) for case, row in expected.items() if got.get(case) != row]
    assert expected and not differing, differing[:1]


def children(process: int) -> List[int]:
    listed = subprocess.run(["pgrep", "-P", str(process)], capture_output=True).stdout
    return [int(word) for word in listed.split()]


def descendants(process: int) -> List[int]:
    return [it for child in children(process) for it in [child, *descendants(child)]]


def send(number: int, word: bytes) -> List[int]:
    """Signals those of the sshd's descendants that have `word` in their command line."""
    found = [it for it in descendants(SSHD) if word in Path(f"/proc/{it}/cmdline").read_bytes()]
    assert found, f"no {word!r} is running"
    for process in found:
        os.kill(process, number)
    return found


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def connections() -> int:
    return Path("sshd.log").read_text().count("Accepted publickey")


def disturbed(out: str, disturb: Callable[[], Any], status: int = 0) -> Any:
    """Runs the smoke tier on the board, and calls `disturb` after the first few cases."""
    command = [OPGAUGE, "run", *SMOKE, "--backend", BOARD, "--out", out]
    run = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    wait_until(lambda: sum(it.read_bytes().count(b"\n") for it in Path(out).glob("*.jsonl")) > 5)
    before, result = connections(), disturb()
    assert run.wait() == status
    assert status or connections() > before, "the run was over too soon to be disturbed"
    return result


def write_large_case() -> None:
    """A Gather from 275 MB of weights, which is more than a message carries, plus 8 MB of input."""
    table = np.arange(1050 * 65536, dtype=np.int32).reshape(1050, 65536)
    rows, x = np.arange(1049, 0, -33), np.ones((32, 65536), np.int32)
    x_info, y_info = (helper.make_tensor_value_info(it, 6, x.shape) for it in "xy")
    nodes = [helper.make_node("Gather", "tr", "g"), helper.make_node("Add", "gx", "y")]
    weights = [numpy_helper.from_array(table, "t"), numpy_helper.from_array(rows, "r")]
    graph = helper.make_graph(nodes, "large", [x_info], [y_info], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    data = Path("large/test_data_set_0")
    data.mkdir(parents=True)
    onnx.save(model, "large/model.onnx")
    onnx.save_tensor(numpy_helper.from_array(x, "x"), str(data / "input_0.pb"))
    onnx.save_tensor(numpy_helper.from_array(table[rows] + 1, "y"), str(data / "output_0.pb"))


def main() -> None:
    print("A toolchain is installed on the board with the spec that runs it.")
    assert f"opgauge backends install {BOARD}" in opgauge("backends", "check", BOARD, status=3)
    opgauge("backends", "install", LOCAL, BOARD)
    assert "machine" in opgauge("backends", "check", BOARD)

    print("The smoke tier gives the same results as it does here.")
    opgauge("run", *SMOKE, "--backend", LOCAL, "--out", "local")
    opgauge("run", *SMOKE, "--backend", BOARD, "--out", "remote")
    expected = results("local")
    assert_same(results("remote"), expected)

    print("A killed runner costs nothing but a note on one case.")
    disturbed("killed", lambda: send(signal.SIGKILL, b"adapter.py"))
    got = results("killed")
    noted = [case for case, row in got.items() if row != expected[case]]
    assert len(noted) <= 1 and all(got[it]["status"] == expected[it]["status"] for it in got), noted

    print("A connection that is cut, or goes silent, leaves no mark on any result.")
    disturbed("cut", lambda: send(signal.SIGKILL, b"sshd"))
    assert_same(results("cut"), expected)
    for process in disturbed("silent", lambda: send(signal.SIGSTOP, b"sshd")):
        os.kill(process, signal.SIGCONT)
    assert_same(results("silent"), expected)

    print("Timeouts, crashes and exits are reported as they are here.")
    Path("misbehaving.py").write_text(MISBEHAVING)
    spec = f"python:module=misbehaving,exe={sys.executable}"
    cases = ["--tier", "smoke", "--timeout", "2", "Sin/*", "Cos/*", "Tan/*"]
    opgauge("run", *cases, "--backend", spec, "--out", "bad-local")
    opgauge("run", *cases, "--backend", spec + ",host=board", "--out", "bad-remote")
    assert {row["status"] for row in results("bad-remote").values()} == {"timeout", "crash"}
    assert_same(results("bad-remote"), results("bad-local"))

    print("A large model arrives whole.")
    write_large_case()
    opgauge("run", "--cases", "large", "--expect", "stored", "--backend", BOARD, "--out", "big")
    assert [row["status"] for row in results("big").values()] == ["pass"]

    print("Nothing is left on the board.")
    wait_until(lambda: not descendants(SSHD) and not os.listdir("board-tmp"))

    print("A board that stays away is unavailable, and the run can be resumed.")
    keys, hidden = Path("user_key.pub"), Path("hidden")
    disturbed("gone", lambda: (keys.rename(hidden), send(signal.SIGKILL, b"sshd")), status=3)
    assert_same(expected, results("gone"))
    hidden.rename(keys)
    opgauge("run", *SMOKE, "--backend", BOARD, "--out", "gone", "--resume")
    assert_same(results("gone"), expected)

    assert "is removed" in opgauge("backends", "remove", BOARD)
    print("All of that holds.")


if __name__ == "__main__":
    main()
