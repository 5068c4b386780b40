"""Carrying tensors to and from a toolchain that holds them in other types than the model says."""

from typing import Any, Set

import numpy as np

from .failures import Skipped
from .job import Job
from .tensors import Tensor, Value


class Narrowing:
    """Casts at a model's boundary as an application would, and notes each kind of cast once."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._noted: Set[str] = set()

    def feed(self, tensor: Tensor, storage: Any) -> Any:
        """A C-ordered array of the type `storage`, which the converted model asks for."""
        array = self._cast(tensor.native(), storage)
        self._note(tensor, Tensor.of(tensor.name, array))
        return array

    def fetch(self, declared: Value, array: Any, untyped: bool = False) -> Tensor:
        """An output in its declared type.

        A float in place of an integer, or the reverse, is no narrowing: it is left to be judged,
        unless the toolchain's tensors are `untyped`, and so hold everything as floats.
        """
        held = Tensor.of(declared.name, array)
        if declared.dtype is None:
            return held
        if not declared.dtype.native:
            raise Skipped(f"the adapter cannot read {declared.dtype.label} tensors")
        if not untyped and (declared.dtype.storage.kind == "f") != (held.array.dtype.kind == "f"):
            return held
        tensor = Tensor.of(declared.name, self._cast(held.array, declared.dtype.storage))
        self._note(tensor, held)
        return tensor

    def _note(self, declared: Tensor, held: Tensor) -> None:
        text = f"the toolchain holds {declared.dtype.label} as {held.dtype.label}"
        if declared.dtype != held.dtype and text not in self._noted:
            self._noted.add(text)
            self._job.note(text)

    @staticmethod
    def _cast(array: Any, storage: Any) -> Any:
        with np.errstate(all="ignore"):
            return np.array(array, dtype=storage, order="C")
