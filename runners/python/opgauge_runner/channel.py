"""The runner's end of the protocol's framing, which docs/protocol.md describes."""

import ctypes
import json
import os
import socket
import sys
from typing import Any, Dict, List, Sequence, Tuple

import numpy as np

from .tensors import BY_CODE, STORAGE, DType, Tensor

Header = Dict[str, Any]

_FLUSH_C_STREAMS = ctypes.CDLL(None).fflush
_WAIT = int(socket.MSG_WAITALL)
_BYTE = np.dtype(np.uint8)
_STRING = DType.STRING
_SMALL = 1 << 16
_TEXT = ("utf-8", "surrogateescape")
_DECODE = json.JSONDecoder().raw_decode
_ENCODE = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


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
        text = self._read(int.from_bytes(self._read(4), "little"))
        header, _ = _DECODE(text.decode("utf-8"))
        return header, [self._fill(np.empty(size, _BYTE)) for size in header.get("blobs", ())]

    def send(self, header: Header, blobs: Sequence[Any] = ()) -> None:
        """Sends a message, after everything printed so far, so that the log is complete."""
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except (AttributeError, OSError, ValueError):
                pass  # A vendor closed or replaced it.
        _FLUSH_C_STREAMS(None)

        header["blobs"] = sizes = [blob.nbytes for blob in blobs]
        text = _ENCODE(header).encode("utf-8", "replace")
        parts = [len(text).to_bytes(4, "little") + text, *blobs]
        try:
            for part in [b"".join(parts)] if sum(sizes) < _SMALL else parts:
                self._socket.sendall(part)
        except OSError:
            raise Closed from None

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            try:
                more = self._socket.recv(size - len(data), _WAIT)
            except OSError:
                more = b""
            if not more:
                raise Closed
            data += more
        return data

    def _fill(self, array: Any) -> Any:
        filled = 0
        while filled < len(array):
            try:
                count = self._socket.recv_into(array[filled:] if filled else array, 0, _WAIT)
            except OSError:
                count = 0
            if count == 0:
                raise Closed
            filled += count
        return array


def decode(description: Header, blob: Any) -> Tensor:
    """A view of `blob`, with no copy."""
    dtype, shape = BY_CODE[description["dtype"]], description["shape"]
    if dtype is _STRING:
        return Tensor(description["name"], dtype, _strings(blob).reshape(shape))
    return Tensor(description["name"], dtype, np.ndarray(shape, STORAGE[dtype], blob))


def encode(tensors: Sequence[Tensor]) -> Tuple[List[Header], List[Any]]:
    """Each tensor's description, and its blob."""
    descriptions, blobs = [], []
    for name, dtype, array in tensors:
        descriptions.append({"name": name, "dtype": dtype, "shape": array.shape})
        if dtype is _STRING:
            texts = [x if isinstance(x, bytes) else x.encode(*_TEXT) for x in array.flat]
            data = b"".join(len(text).to_bytes(4, "little") + text for text in texts)
            array = np.frombuffer(data, _BYTE)
        blobs.append(array.ravel())
    return descriptions, blobs


def _strings(blob: Any) -> Any:
    """Each string is its length in four bytes, and then its text."""
    data, start, texts = blob.tobytes(), 0, []
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4], "little")
        texts.append(data[start + 4 : end].decode(*_TEXT))
        start = end
    return np.array(texts, dtype=object)
