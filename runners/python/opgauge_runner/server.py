"""The loop that answers the supervisor's requests with a toolchain."""

import gc
import glob
import linecache
import mmap
import os
import shutil
import signal
import sys
import time
import traceback
from typing import Any, Callable, Dict, List, Optional, Sequence

from . import vulkan
from .channel import Channel, Closed, Header, decode, encode
from .failures import Failed, Unavailable
from .job import FOLDER_PREFIX, Job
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
    #: Serve from a fork until it crashes, so that a restart need not import the toolchain again.
    #: Only for one that opens no device in `__init__`.
    fork_per_crash = False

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
        forks = toolchain.fork_per_model or (toolchain.fork_per_crash and _has_one_thread())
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
                "forks": forks,
            }
        )
        # The vendor's imports stay for good, so the collector need not walk them again.
        gc.freeze()
        if "OPGAUGE_WARM_UP" in os.environ and hello["options"].get("threads", "1") == "1":
            # The supervisor starts with a harmless model. Forks inherit what qemu translates for
            # it, but would not inherit a pool of threads.
            _serve_model(channel, toolchain)
        while True:
            (_serve_in_fork if forks else _serve_model)(channel, toolchain)
    except Closed:
        os._exit(0)


def _has_one_thread() -> bool:
    """Whether a fork would certainly lose no thread. Only Linux says."""
    return len(glob.glob("/proc/self/task/*")) == 1


def _machine() -> Header:
    try:
        with open("/proc/cpuinfo", errors="replace") as file:
            lines = {line: None for line in file if line.startswith(_CPU_KEYS)}
    except OSError:
        lines = {}
    return {"os": os.uname().sysname, "arch": os.uname().machine, "cpuinfo": "".join(lines)}


def _serve_model(channel: Channel, toolchain: Toolchain, phase: Any = None) -> None:
    """Answers a `load` request and every `run` up to the `unload` that always follows.

    The first byte of `phase` is set as each phase begins.
    """
    phase = bytearray(1) if phase is None else phase
    phase[0] = _TALKING
    job = Job(channel, *channel.receive())
    server = os.getpid()
    model: Any = None
    inputs: Optional[List[Tensor]] = None
    while True:
        reply: Header = {"type": "done"}
        data: List[Any] = []
        phase[0] = _WORKING
        start = time.perf_counter()
        try:
            if inputs is None:
                model = toolchain.load(job)
            else:
                reply["outputs"], data = encode(model(inputs))
            end = time.perf_counter()
        except (Exception, SystemExit) as error:
            end = time.perf_counter()
            reply = _failure(error)
        reply["seconds"] = end - start
        if os.getpid() != server:
            os._exit(0)  # The toolchain forked, and its child has returned here too.
        phase[0] = _TALKING
        reply.update(job.take_report())
        channel.send(reply, data)
        request, blobs = channel.receive()
        if request["type"] == "unload":
            break
        inputs = list(map(decode, request["inputs"], blobs))
    phase[0] = _UNLOADED
    if toolchain.fork_per_model and isinstance(phase, mmap.mmap):
        job.close()
        os._exit(0)  # Quicker than the model's own teardown.
    del model
    job.close()


def _serve_in_fork(channel: Channel, toolchain: Toolchain) -> None:
    """Serves from a child process for as long as that lives.

    If the toolchain crashes there, this process says so and lives on. A death after `unload` is
    passed over, since it would count against the next model. Any other is repeated here for the
    supervisor to see.
    """
    with mmap.mmap(-1, 1) as shared:
        child = os.fork()
        if child == 0:
            try:
                while True:
                    _serve_model(channel, toolchain, shared)
            except Closed:
                os._exit(0)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(1)
        _, status = os.waitpid(child, 0)
        phase = shared[0]
    if status != 0:
        for folder in glob.glob(f"{glob.escape(os.environ['OPGAUGE_SCRATCH'])}/{FOLDER_PREFIX}*"):
            shutil.rmtree(folder, ignore_errors=True)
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
    os._exit(os.WEXITSTATUS(status))


def _failure(error: BaseException) -> Header:
    if isinstance(error, Failed):
        return {"type": "failed", "kind": error.kind, "message": str(error)}
    # Apart from the log, so that patterns never match an adapter's own source lines.
    return {
        "type": "failed",
        "kind": "error",
        "message": f"{type(error).__name__}: {error}",
        "detail": _traceback(error),
    }


def _traceback(error: BaseException) -> str:
    """Python's own takes longer than most refusals, as it parses each line to underline it."""
    if error.__cause__ or error.__context__:
        return traceback.format_exc()
    lines = ["Traceback (most recent call last):\n"]
    for frame, number in traceback.walk_tb(error.__traceback__):
        path, name = frame.f_code.co_filename, frame.f_code.co_name
        source = linecache.getline(path, number or 0).strip()
        lines.append(f'  File "{path}", line {number}, in {name}\n    {source}\n')
    return "".join(lines + traceback.format_exception_only(type(error), error))
