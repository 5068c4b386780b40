"""The runner's end of the protocol's framing, which docs/protocol.md describes."""

import ctypes
import json
import os
import socket
import struct
import sys
from typing import Any, Dict, List, Sequence, Tuple

import numpy as np

from .tensors import DType, Tensor

Header = Dict[str, Any]

_LIBC = ctypes.CDLL(None)
_SMALL = 1 << 16
_TEXT = ("utf-8", "surrogateescape")
_DECODE = json.JSONDecoder().raw_decode
_ENCODE = json.JSONEncoder(ensure_ascii=False).encode


class Closed(BaseException):
    """The supervisor has gone. Not an `Exception`, so that no adapter swallows it."""


class Channel:
    """Messages over the socket that the supervisor passed as standard input."""

    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        self._socket.settimeout(None)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)

    def receive(self) -> Tuple[Header, List[Any]]:
        """The next header and its blobs. Never reads ahead, as a fork may share the socket."""
        (length,) = struct.unpack("<I", self._fill(bytearray(4)))
        header, _ = _DECODE(self._fill(bytearray(length)).decode("utf-8"))
        return header, [self._fill(np.empty(size, np.uint8)) for size in header.get("blobs", ())]

    def send(self, header: Header, blobs: Sequence[Any] = ()) -> None:
        """Sends a message, after everything printed so far, so that the log is complete."""
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except (AttributeError, OSError, ValueError):
                pass  # A vendor closed or replaced it.
        _LIBC.fflush(None)

        sizes = [blob.nbytes for blob in blobs]
        text = _ENCODE(dict(header, blobs=sizes)).encode("utf-8", "replace")
        parts = [struct.pack("<I", len(text)) + text, *blobs]
        try:
            for part in [b"".join(parts)] if sum(sizes) < _SMALL else parts:
                self._socket.sendall(part)
        except OSError:
            raise Closed from None

    def _fill(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        while len(rest):
            try:
                count = self._socket.recv_into(rest, 0, socket.MSG_WAITALL)
            except OSError:
                count = 0
            if count == 0:
                raise Closed
            rest = rest[count:]
        return buffer


def decode(description: Header, blob: Any) -> Tensor:
    """A view of `blob`, with no copy."""
    dtype = DType(description["dtype"])
    if dtype is DType.STRING:
        return Tensor(description["name"], dtype, _strings(blob).reshape(description["shape"]))
    return Tensor(
        description["name"], dtype, blob.view(dtype.storage).reshape(description["shape"])
    )


def encode(tensor: Tensor) -> Tuple[Header, Any]:
    description = {"name": tensor.name, "dtype": tensor.dtype, "shape": tensor.array.shape}
    if tensor.dtype is DType.STRING:
        texts = [x if isinstance(x, bytes) else x.encode(*_TEXT) for x in tensor.array.flat]
        data = b"".join(len(text).to_bytes(4, "little") + text for text in texts)
        return description, np.frombuffer(data, np.uint8)
    return description, np.ascontiguousarray(tensor.array).reshape(-1).view(np.uint8)


def _strings(blob: Any) -> Any:
    """Each string is its length in four bytes, and then its text."""
    data, start, texts = blob.tobytes(), 0, []
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4], "little")
        texts.append(data[start + 4 : end].decode(*_TEXT))
        start = end
    return np.array(texts, dtype=object)
