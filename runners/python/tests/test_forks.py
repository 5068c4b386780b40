"""A toolchain that has a fork for each model, and dies in it."""

import os
import resource
import signal
import socket
import unittest
from typing import Any, List

from opgauge_runner import Job, Model, Tensor, Toolchain
from opgauge_runner.channel import Channel
from opgauge_runner.server import _serve_model_in_fork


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
        if job.case == "while loading":
            die()
        return Fragile()


def replies(case: str) -> List[Any]:
    """What a `load` and an `unload` get for an answer."""
    ours, theirs = Channel.__new__(Channel), Channel.__new__(Channel)
    ours._socket, theirs._socket = socket.socketpair()
    load = {"path": "model.onnx", "case": case, "opset": 11, "calibration": []}
    with ours._socket, theirs._socket:
        ours.send({"type": "unload"})
        _serve_model_in_fork(theirs, Dying(), dict(load, inputs=[], outputs=[], nodes=[]), [])
        theirs.send({"type": "end"})
        return [it.get("kind", it["type"]) for it in (ours.receive()[0], ours.receive()[0])]


class Forks(unittest.TestCase):
    def test_a_crash_is_reported_by_the_parent(self) -> None:
        self.assertEqual(replies("while loading"), ["crash", "end"])

    def test_a_death_after_unloading_is_not_the_next_models(self) -> None:
        self.assertEqual(replies("while unloading"), ["done", "end"])
