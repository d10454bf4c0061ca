"""State that Python and compiled code share through one pointer.

A ``Struct`` subclass declares typed fields. Python reads and writes them as attributes, and so
does a task, on any thread, at the cost of a load. Passing the same arrays as arguments would cost
more per call than one depth of a small tree takes to grow.

    class Sums(Struct):
        values = Array(np.float32, 2)
        scale = Float()

A loop should read a field into a local first: LLVM cannot know that the loop's stores do not change it.
"""

import ctypes
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hornbeam.runtime.jit.intrinsics import intrinsic
from hornbeam.runtime.jit.lazy_imports import types

_Value = TypeVar("_Value")


def address_of(array: Any) -> int:
    """Where a NumPy or CuPy array begins."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


class Field(Generic[_Value]):
    """One attribute of a ``Struct``, kept in ``words`` 64-bit words from word ``offset``."""

    words = 1
    offset: int

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def __get__(self, state: "Struct", owner: type) -> _Value:
        return state.__dict__[self.name]  # type: ignore[no-any-return]

    def __set__(self, state: "Struct", value: _Value) -> None:
        raise NotImplementedError


class Int(Field[int]):
    """A 64-bit integer, which tasks may also write."""

    def __get__(self, state: "Struct", owner: type) -> int:
        return state._integers[self.offset]

    def __set__(self, state: "Struct", value: int) -> None:
        state._integers[self.offset] = value


class Float(Field[float]):
    """A float64, which tasks may also write."""

    def __get__(self, state: "Struct", owner: type) -> float:
        return state._floats[self.offset]

    def __set__(self, state: "Struct", value: float) -> None:
        state._floats[self.offset] = value


class Array(Field[NDArray[Any]]):
    """A C-contiguous array, which may hold records. It is empty until it is set.

    For a GPU kernel it is a CuPy array, in which a record is a last axis of bytes.
    """

    def __init__(self, dtype: DTypeLike, ndim: int = 1) -> None:
        self.dtype = np.dtype(dtype)
        self.ndim = ndim
        self.words = 1 + ndim

    def __set__(self, state: "Struct", value: NDArray[Any]) -> None:
        as_bytes = self.dtype.names and value.dtype == np.uint8 and value.shape[self.ndim :] == (self.dtype.itemsize,)
        if not (value.flags.c_contiguous and (as_bytes or (value.dtype == self.dtype and value.ndim == self.ndim))):
            raise TypeError(f"{self.name} must be a contiguous {self.ndim}-D array of {self.dtype}")
        state.__dict__[self.name] = value
        for offset, word in enumerate((address_of(value), *value.shape[: self.ndim]), self.offset):
            state._integers[offset] = word


_Other = TypeVar("_Other", bound="Struct")


class Ref(Field[_Other]):
    """Another ``Struct``, by reference."""

    def __init__(self, kind: type[_Other]) -> None:
        self.kind = kind

    def __repr__(self) -> str:
        return f"{self.name}: {layout_of(self.kind)}"

    def __set__(self, state: "Struct", value: _Other) -> None:
        state.__dict__[self.name] = value
        state._integers[self.offset] = value.address


class Struct:
    """Base class of shared state. Keyword arguments set fields; the rest start as zero or empty."""

    _fields: ClassVar[dict[str, Field[Any]]] = {}
    n_words: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        for base in cls.__bases__[1:]:  # only the first base's fields keep their offsets
            for name, field in vars(base)["_fields"].items():
                setattr(cls, name, copy(field))
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        for field in own.values():
            field.offset = cls.n_words
            cls.n_words += field.words
        cls._fields = cls._fields | own

    def __init__(self, **values: Any) -> None:
        memory = (ctypes.c_int64 * self.n_words)()
        self.address = ctypes.addressof(memory)
        self._integers = memoryview(memory).cast("B").cast("q")
        self._floats = memoryview(memory).cast("B").cast("d")
        for name, value in values.items():
            self._fields[name].__set__(self, value)

    @cached_property
    def record(self) -> NDArray[Any]:
        """A view of the fields as one record, which a GPU kernel takes by value."""
        return np.frombuffer(self._integers, f"V{8 * self.n_words}")

    def __reduce__(self) -> Any:
        raise TypeError(f"{type(self).__name__} holds addresses of this process and cannot be copied")


def layout_of(struct: type[Struct]) -> str:
    """A class's name and fields in words, so that cached code is never used with other fields."""
    return f"{struct.__module__}.{struct.__qualname__}{list(struct._fields.values())}"


@intrinsic
def struct_at(_: Any, address: Any, like: Any) -> Any:
    """The ``Struct`` whose ``address`` this is. It must be of the same class as ``like``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(like))

    return like(types.int64, like), emit
