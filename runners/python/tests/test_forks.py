"""A toolchain that is served from a fork, and dies in it."""

import os
import resource
import signal
import socket
import tempfile
import unittest
from typing import Any, List

from opgauge_runner import Job, Model, Tensor, Toolchain
from opgauge_runner.channel import Channel
from opgauge_runner.server import _serve_in_fork


def die() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), signal.SIGSEGV)


class Fragile:
    def __call__(self, inputs: List[Tensor]) -> List[Tensor]:
        return []

    def __del__(self) -> None:
        die()


class Dying(Toolchain):
    def load(self, job: Job) -> Model:
        job.folder()
        if job.case == "while loading":
            die()
        return Fragile() if job.case == "while unloading" else lambda inputs: []


def replies(toolchain: Toolchain, *cases: str) -> List[Any]:
    """What one fork answers to a `load` and an `unload` for each case."""
    ours, theirs = Channel.__new__(Channel), Channel.__new__(Channel)
    ours._socket, theirs._socket = socket.socketpair()
    with ours._socket, theirs._socket:
        for case in cases:
            load = {"path": "model.onnx", "case": case, "opset": 11, "calibration": []}
            ours.send(dict(load, inputs=[], outputs=[], nodes=[]))
            ours.send({"type": "unload"})
        _serve_in_fork(theirs, toolchain)
        theirs.send({"type": "end"})
        answers = iter(lambda: ours.receive()[0], {"type": "end", "blobs": []})
        return [it.get("kind", it["type"]) for it in answers]


class Forks(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        self.addCleanup(self.scratch.cleanup)
        os.environ["OPGAUGE_SCRATCH"] = self.scratch.name

    def test_a_crash_is_reported_by_the_parent_which_removes_the_jobs_files(self) -> None:
        self.assertEqual(replies(Dying(), "sound", "while loading"), ["done", "crash"])
        self.assertEqual(os.listdir(self.scratch.name), [])

    def test_a_death_after_unloading_is_not_the_next_models(self) -> None:
        self.assertEqual(replies(Dying(), "while unloading", "sound"), ["done"])

    def test_a_fork_for_each_model_serves_only_one(self) -> None:
        toolchain = Dying()
        toolchain.fork_per_model = True
        self.assertEqual(replies(toolchain, "sound", "sound"), ["done"])
