"""The loop that answers the supervisor's requests with a toolchain."""

import gc
import mmap
import os
import signal
import sys
import time
import traceback
from typing import Any, Callable, Dict, List, Optional, Sequence

from . import vulkan
from .channel import Channel, Closed, Header, decode, encode
from .failures import Failed, Unavailable
from .job import Job
from .tensors import Tensor

PROTOCOL = 1
_CPU_KEYS = ("model name", "flags", "Features", "CPU part")
_TALKING, _WORKING, _UNLOADED = range(3)
#: The signals by which a toolchain's own faults end it, in the supervisor's words.
_CRASHES: Dict[int, str] = {
    signal.SIGSEGV: "SIGSEGV (segmentation fault)",
    signal.SIGABRT: "SIGABRT (abort)",
    signal.SIGBUS: "SIGBUS (bus error)",
    signal.SIGFPE: "SIGFPE (arithmetic fault)",
}

#: A loaded model: from inputs in the order of `job.inputs` to outputs in that of `job.outputs`.
Model = Callable[[List[Tensor]], Sequence[Tensor]]


class Toolchain:
    """One configuration of a toolchain, made from its options with the defaults filled in.

    Import the vendor's package in `__init__`: any exception there makes the backend unavailable.
    """

    #: The version that the toolchain itself reports.
    version: Optional[str] = None
    #: The device really in use, in a few words.
    device: Optional[str] = None
    #: Whether that device is only imitated, where the manifest cannot know.
    simulated: Optional[bool] = None
    #: Other versions worth recording, by component.
    components: Optional[Dict[str, str]] = None
    #: Every node certainly runs on the requested device, as with a CPU engine on the CPU.
    #: Otherwise placement is unknown until `Job.place` is called.
    always_on_device = False
    #: Inputs and outputs may be arrays of Python strings. Otherwise such a case is skipped.
    strings = False
    #: Likewise for sequences and optionals, which the module `containers` takes apart.
    containers = False
    #: Load and run each model in a fork, for toolchains that are slow to import and keep state.
    fork_per_model = False

    def load(self, job: Job) -> Model:
        """Converts and loads a model. The result may be called many times."""
        raise NotImplementedError

    def require_gpu(self) -> None:
        """Sets `device` and `simulated` for an engine that reaches the GPU through Vulkan."""
        self.device = "GPU"
        if sys.platform != "linux":
            return
        gpu = vulkan.best()
        if gpu is None:
            raise Unavailable(
                "no Vulkan driver offers a device; install your GPU's, or a software one with "
                "`opgauge backends install` and this spec"
            )
        self.device, self.simulated = f"GPU ({gpu.name})", gpu.software


def serve(make: Callable[[Dict[str, str]], Toolchain]) -> None:
    """Serves the toolchain until the supervisor goes away."""
    channel = Channel()
    # Vendors write into the current folder.
    os.chdir(os.environ["OPGAUGE_SCRATCH"])
    try:
        hello, _ = channel.receive()
        try:
            toolchain = make(hello["options"])
        except Exception as error:
            channel.send(_failure(error))
            return
        channel.send(
            {
                "type": "ready",
                "protocol": PROTOCOL,
                "version": toolchain.version,
                "device": toolchain.device,
                "simulated": toolchain.simulated,
                "machine": _machine(),
                "components": toolchain.components or {},
                "always_on_device": toolchain.always_on_device,
                "strings": toolchain.strings,
                "containers": toolchain.containers,
            }
        )
        # The vendor's imports stay for good, so the collector need not walk them again.
        gc.freeze()
        serve_model = _serve_model_in_fork if toolchain.fork_per_model else _serve_model
        if "OPGAUGE_WARM_UP" in os.environ and hello["options"].get("threads", "1") == "1":
            # The supervisor starts with a harmless model. Forks inherit what qemu translates for
            # it, but would not inherit a pool of threads.
            _serve_model(channel, toolchain, *channel.receive())
        while True:
            serve_model(channel, toolchain, *channel.receive())
    except Closed:
        os._exit(0)


def _machine() -> Header:
    try:
        with open("/proc/cpuinfo", errors="replace") as file:
            lines = {line: None for line in file if line.startswith(_CPU_KEYS)}
    except OSError:
        lines = {}
    return {"os": os.uname().sysname, "arch": os.uname().machine, "cpuinfo": "".join(lines)}


def _serve_model(
    channel: Channel,
    toolchain: Toolchain,
    load: Header,
    blobs: List[Any],
    enter: Callable[[int], None] = lambda phase: None,
) -> None:
    """Answers a `load` request and every `run` up to the `unload` that always follows.

    `enter` is told each phase as it begins.
    """
    job = Job(channel, load, blobs)
    server = os.getpid()

    def answer(work: Callable[[], Sequence[Tensor]]) -> None:
        start = time.perf_counter()
        data: List[Any] = []
        enter(_WORKING)
        try:
            encoded = [encode(tensor) for tensor in work()]
            reply: Header = {"type": "done", "outputs": [header for header, _ in encoded]}
            data = [blob for _, blob in encoded]
        except (Exception, SystemExit) as error:
            reply = _failure(error)
        if os.getpid() != server:
            os._exit(0)  # The toolchain forked, and its child has returned here too.
        enter(_TALKING)
        channel.send(dict(reply, seconds=time.perf_counter() - start, **job.take_report()), data)

    loaded: List[Model] = []

    def load_model() -> Sequence[Tensor]:
        loaded.append(toolchain.load(job))
        return []

    answer(load_model)
    while True:
        request, blobs = channel.receive()
        if request["type"] == "unload":
            break
        inputs = [decode(header, blob) for header, blob in zip(request["inputs"], blobs)]
        answer(lambda: loaded[0](inputs))  # noqa: B023
    enter(_UNLOADED)
    loaded.clear()
    job.close()


def _serve_model_in_fork(
    channel: Channel, toolchain: Toolchain, load: Header, blobs: List[Any]
) -> None:
    """The same in a child process.

    If the toolchain crashes there, this process says so and lives on. A death after `unload` is
    passed over, since it would count against the next model. Any other is repeated here for the
    supervisor to see.
    """
    shared = mmap.mmap(-1, 1)
    child = os.fork()
    if child == 0:
        try:
            _serve_model(channel, toolchain, load, blobs, lambda it: shared.__setitem__(0, it))
            os._exit(0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
    _, status = os.waitpid(child, 0)
    with shared:
        phase = shared[0]
    if phase == _UNLOADED:
        return
    crash = _CRASHES.get(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None
    if crash and phase == _WORKING:
        message = f"the process was killed by {crash}"
        channel.send({"type": "failed", "kind": "crash", "message": message})
        channel.receive()  # The `unload` that follows every failure.
        return
    if os.WIFSIGNALED(status):
        if os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    if status != 0:
        os._exit(os.WEXITSTATUS(status) or 1)


def _failure(error: BaseException) -> Header:
    if isinstance(error, Failed):
        return {"type": "failed", "kind": error.kind, "message": str(error)}
    # Apart from the log, so that patterns never match an adapter's own source lines.
    return {
        "type": "failed",
        "kind": "error",
        "message": f"{type(error).__name__}: {error}",
        "detail": traceback.format_exc(),
    }
