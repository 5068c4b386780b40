"""Tensors as adapters see them: NumPy arrays with an ONNX element type."""

import enum
from typing import Any, Dict, NamedTuple, Optional, Tuple

import numpy as np

from .failures import Skipped


class DType(enum.IntEnum):
    """An element type, numbered as in ONNX's `TensorProto.DataType`."""

    F32 = 1
    U8 = 2
    I8 = 3
    U16 = 4
    I16 = 5
    I32 = 6
    I64 = 7
    STRING = 8
    BOOL = 9
    F16 = 10
    F64 = 11
    U32 = 12
    U64 = 13
    BF16 = 16
    F8E4M3FN = 17
    F8E4M3FNUZ = 18
    F8E5M2 = 19
    F8E5M2FNUZ = 20
    U4 = 21
    I4 = 22
    F4E2M1 = 23
    F8E8M0 = 24
    U2 = 25
    I2 = 26
    F6E2M3 = 27
    F6E3M2 = 28

    @property
    def label(self) -> str:
        """The name that messages use, such as `f16`."""
        return self.name.lower()

    @property
    def native(self) -> bool:
        """Whether NumPy has this type."""
        return self in _NATIVE

    @property
    def storage(self) -> Any:
        """The NumPy type of a tensor's array: the type itself, or an integer for its bits."""
        return STORAGE[self]

    @property
    def bits(self) -> int:
        return _SUB_BYTE.get(self) or int(8 * self.storage.itemsize)


_NATIVE = {
    DType.F16: np.dtype("f2"),
    DType.F32: np.dtype("f4"),
    DType.F64: np.dtype("f8"),
    DType.I8: np.dtype("i1"),
    DType.I16: np.dtype("i2"),
    DType.I32: np.dtype("i4"),
    DType.I64: np.dtype("i8"),
    DType.U8: np.dtype("u1"),
    DType.U16: np.dtype("u2"),
    DType.U32: np.dtype("u4"),
    DType.U64: np.dtype("u8"),
    DType.BOOL: np.dtype("?"),
    DType.STRING: np.dtype("O"),
}
#: An enum's own look-ups are slow, and these are made for every tensor.
BY_CODE = {dtype.value: dtype for dtype in DType}
STORAGE: Dict[DType, Any] = {it: _NATIVE.get(it, np.dtype("u1")) for it in DType}
STORAGE[DType.BF16] = np.dtype("u2")
_OF_NUMPY = {storage: dtype for dtype, storage in _NATIVE.items()}
_SUB_BYTE = {
    DType.U4: 4,
    DType.I4: 4,
    DType.F4E2M1: 4,
    DType.U2: 2,
    DType.I2: 2,
    DType.F6E2M3: 6,
    DType.F6E3M2: 6,
}


class Value(NamedTuple):
    """A graph input or output as declared. An input's type and shape are always known."""

    name: str
    dtype: Optional[DType]
    shape: Optional[Tuple[int, ...]]

    def example(self) -> Any:
        """For a converter that wants one: an input's shape and type, in no memory."""
        dtype = self.dtype or DType.F32
        zeros = np.broadcast_to(np.zeros((), dtype.storage), self.shape or ())
        return Tensor(self.name, dtype, zeros).native()


class Tensor(NamedTuple):
    """`array` has the type `dtype.storage`. A sub-byte element takes the low bits of one byte."""

    name: str
    dtype: DType
    array: Any

    @staticmethod
    def of(name: str, array: Any) -> "Tensor":
        """Wraps an array of one of NumPy's own types."""
        array = np.asarray(array)
        dtype = _OF_NUMPY.get(array.dtype)
        if dtype is not None and not array.dtype.hasobject:
            return Tensor(name, dtype, array)
        if array.dtype.kind in "SU":
            array = array.astype(object)
        if array.dtype.kind == "O" and not all(isinstance(x, (str, bytes)) for x in array.flat):
            raise Skipped(f"the adapter cannot return {name}, which holds neither numbers nor text")
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if array.dtype not in _OF_NUMPY:
            raise Skipped(f"the adapter cannot return {name}, which has type {array.dtype}")
        return Tensor(name, _OF_NUMPY[array.dtype], array)

    def native(self) -> Any:
        """The array, for toolchains that take only NumPy's types. Skips the case otherwise."""
        if self.dtype not in _NATIVE:
            raise Skipped(f"the adapter cannot pass {self.dtype.label} tensors to this toolchain")
        return self.array

    def packed(self) -> bytes:
        """The elements as ONNX lays them out in memory, with sub-byte ones sharing bytes."""
        if self.dtype.bits >= 8:
            return bytes(self.array.tobytes())
        bits = np.unpackbits(self.array.reshape(-1, 1), axis=1, bitorder="little")
        return bytes(np.packbits(bits[:, : self.dtype.bits], bitorder="little").tobytes())

    @staticmethod
    def from_packed(name: str, dtype: DType, shape: Tuple[int, ...], data: bytes) -> "Tensor":
        """The inverse of `packed`."""
        flat = np.frombuffer(data, dtype.storage)
        if dtype.bits < 8:
            count = int(np.prod(shape, dtype=np.int64))
            bits = np.unpackbits(flat, bitorder="little")[: count * dtype.bits]
            flat = np.packbits(bits.reshape(count, dtype.bits), axis=1, bitorder="little")
        return Tensor(name, dtype, flat.reshape(shape))
