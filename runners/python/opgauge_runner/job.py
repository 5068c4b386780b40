"""One model to load, and what an adapter can report about it."""

import enum
import math
import os
import shlex
import shutil
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

from .channel import Channel, Header, decode
from .tensors import BY_CODE, Value

#: Starts the name of each job's folder, within the scratch folder.
FOLDER_PREFIX = "job"


class Stage(enum.Enum):
    CONVERT = "convert"
    LOAD = "load"
    RUN = "run"


class Node(NamedTuple):
    """A node of the top-level graph. Its name may be empty."""

    name: str
    op: str
    inputs: List[str]
    outputs: List[str]


def _value(description: Header) -> Value:
    dtype, shape = description["dtype"], description["shape"]
    return Value(description["name"], BY_CODE.get(dtype), None if shape is None else tuple(shape))


class Job:
    """A model, described so that an adapter needs no `onnx` package."""

    def __init__(self, channel: Channel, header: Header, blobs: List[Any]) -> None:
        self._channel = channel
        self._path: Optional[str] = header["path"]
        self._model: Optional[bytes] = None if self._path else blobs.pop(0).tobytes()
        self._folder: Optional[str] = None
        self._report: Header = {}

        #: The folder that is to receive the converted model, if it is wanted.
        self.keep_in: Optional[str] = header.get("keep_in")
        self.case: str = header["case"]
        self.opset: int = header["opset"]
        self.inputs = [_value(value) for value in header["inputs"]]
        #: For each input, the axes along which later sets have other sizes.
        self.dynamic_axes: List[List[int]] = header.get("dynamic_axes", [])
        self.outputs = [_value(value) for value in header["outputs"]]
        #: The kind of each input and output that is a sequence or an optional.
        self.containers: Dict[str, str] = header.get("containers", {})
        self._described_nodes: List[Header] = header["nodes"]
        self._nodes: Optional[List[Node]] = None
        data = iter(blobs)
        #: Sets of inputs for a quantiser. Empty unless the manifest says `calibration = true`.
        self.calibration = [[decode(t, next(data)) for t in s] for s in header["calibration"]]

    @property
    def nodes(self) -> List[Node]:
        if self._nodes is None:
            self._nodes = [Node(*map(it.__getitem__, Node._fields)) for it in self._described_nodes]
        return self._nodes

    def model_bytes(self) -> Optional[bytes]:
        """The serialised model, or None for one that must be read from `model_path`."""
        return self._model

    def model_path(self) -> str:
        """The model as a file. It may be the user's own, so write nothing beside it."""
        if self._path is None:
            self._path = os.path.join(self.folder(), "model.onnx")
            with open(self._path, "wb") as file:
                file.write(self._model or b"")
        return self._path

    def folder(self) -> str:
        """A folder that starts empty for this job and is removed after it."""
        if self._folder is None:
            # The scratch folder is private, so the name need only be new.
            folder = os.path.join(
                os.environ["OPGAUGE_SCRATCH"], FOLDER_PREFIX + os.urandom(4).hex()
            )
            os.mkdir(folder)
            self._folder = folder
        return self._folder

    def keep(self, files: Sequence[str], command: Sequence[str]) -> None:
        """Hands over the converted model, with a command that makes it again in that folder."""
        files = [path for path in files if os.path.exists(path)]
        if self.keep_in is None or not files:
            return
        for path in files:
            copy = shutil.copytree if os.path.isdir(path) else shutil.copy
            copy(path, os.path.join(self.keep_in, os.path.basename(path)))
        with open(os.path.join(self.keep_in, "command.sh"), "w", encoding="utf-8") as file:
            file.write(" ".join(map(shlex.quote, command)) + "\n")

    def stage(self, stage: Stage) -> None:
        """Announces what comes next, so that a crash has a stage. Loading starts in LOAD."""
        self._channel.send({"type": "stage", "stage": stage.value})
        self._channel.receive()

    def accept_dynamic_axes(self) -> None:
        """Says that the model takes other sizes along `dynamic_axes`.

        Without this, it is loaded again whenever its inputs' shapes change.
        """
        self._report["dynamic"] = True

    def log(self) -> str:
        """All that this process and its children have printed since the job began."""
        self._channel.send({"type": "read_log"})
        _, blobs = self._channel.receive()
        return str(blobs[0].tobytes().decode("utf-8", "replace"))

    def place(self, node: str, op: str, target: str, on_device: bool) -> None:
        """Records where a node runs: `target` in the vendor's words, such as BPU or CPU.

        Leave out nodes that the toolchain inserted, as one off the device makes a `fallback`.
        """
        placed = {"node": node, "op": op, "target": target, "on_device": on_device}
        self._report.setdefault("nodes", []).append(placed)

    def note(self, text: str) -> None:
        """Records something that a reader of the result should know, such as a narrowed type."""
        self._report.setdefault("notes", []).append(text)

    def vendor_cosine(self, cosine: float) -> None:
        """Records the similarity that the toolchain claims for itself."""
        if math.isfinite(cosine):
            self._report["vendor_cosine"] = float(cosine)

    def take_report(self) -> Header:
        """For the server: what has been recorded since the last call."""
        report, self._report = self._report, {}
        return report

    def close(self) -> None:
        """For the server: removes the job's folder."""
        if self._folder is not None:
            # A vendor may have moved into it.
            os.chdir(os.environ["OPGAUGE_SCRATCH"])
            try:
                # Most hold only files, and this is far less code for a new fork to touch.
                for name in os.listdir(self._folder):
                    os.unlink(f"{self._folder}/{name}")
                os.rmdir(self._folder)
            except OSError:
                shutil.rmtree(self._folder, ignore_errors=True)
