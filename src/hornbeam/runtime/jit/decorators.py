"""The three ways a function is compiled.

- ``@helper``: called only by other compiled code, and inlined there.
- ``@kernel``: called from Python with arrays and scalars, without the GIL.
- ``@task``: ``function(state, item, worker)``, run for many items by a ``Team``.

``subroutines.py`` has a fourth, for code that is rarely needed or has many callers.

Everything is loaded from the cache at first use, and Numba is imported only to compile what is not
there. Compiled code neither allocates nor counts references: Python owns every buffer. No fast-math
flag is set unless a function asks for it, since NaN means missing and results must not depend on
the processor.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from hornbeam.runtime.jit import machine
from hornbeam.runtime.jit.cache import KernelCache
from hornbeam.runtime.jit.failures import failure_of
from hornbeam.runtime.jit.lazy_imports import entries

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Helper:
    """A function that compiled code can call and Python cannot."""

    def __init__(self, function: Callable[..., Any], fast_math: tuple[str, ...] = ()) -> None:
        self.py_func = function
        self.fast_math = fast_math
        self.__name__ = function.__name__

    def __call__(self, *_: Any) -> Any:
        raise TypeError("a helper can be called from compiled code only; its py_func is plain Python")


def helper(function: _Function) -> _Function:
    """Compile a function into its compiled callers. Calling it from Python is an error."""
    return cast(_Function, Helper(function))


def summing_helper(function: _Function) -> _Function:
    """A helper whose own floating-point sums may be reordered and fused, so that they vectorise."""
    return cast(_Function, Helper(function, ("reassoc", "contract", "nsz")))


class Code(NamedTuple):
    """What the cache holds for a function and one set of argument types."""

    symbol: str
    object_file: bytes
    requests: list[bytes]
    """Names the subroutines that it may call, with their argument types: see ``Subroutine.request``."""


class EntryPoint:
    """A function with machine code of its own, compiled once for each set of argument types."""

    def __init__(self, function: Callable[..., Any], variant: str = "") -> None:
        self.function = function
        self.cache = KernelCache(function, variant)
        self.addresses: dict[Any, int] = {}
        self.requests: list[bytes] = []
        all_entry_points.append(self)

    def address_of(self, signature: Any, role: str, arguments: Any) -> int:
        """Load the code for the argument types that ``signature`` names, and compile it first if need be.

        ``role`` and ``arguments`` are passed to ``entries.build``.
        """
        with machine.lock:
            if signature not in self.addresses:
                code = self.cache.fetch(
                    (signature, machine.target()),
                    lambda: entries.build(self.function, role, arguments),
                    baseline_facts=(signature, machine.baseline_target()),
                )
                self.addresses[signature] = machine.load(code.symbol, code.object_file)
                self.requests += code.requests
            return self.addresses[signature]


all_entry_points: list[EntryPoint] = []
"""The kernels, tasks and subroutines of every module that has been imported."""


class Kernel(EntryPoint):
    """Takes arrays, numbers and tuples of numbers of one type, and returns nothing or the number that is annotated."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._calls: dict[Any, Callable[..., int]] = {}
        result = function.__annotations__.get("return")
        self._result = None if result is None else np.dtype(result)

    def __call__(self, *arguments: Any) -> Any:
        arrays = [np.asarray(argument) for argument in arguments]
        signature = tuple(
            [
                (array.dtype, array.ndim, array.flags.c_contiguous, len(given) if type(given) is tuple else 0)
                for array, given in zip(arrays, arguments, strict=True)
            ]
        )
        if (call := self._calls.get(signature)) is None:
            prototype = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.py_object] * (1 + len(arrays)))
            call = self._calls[signature] = prototype(self.address_of(signature, "kernel", signature))
        result = None if self._result is None else np.empty((), self._result)
        if call(result, *arrays):
            raise failure_of(self.function)
        return None if result is None else result.item()


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. Each new set of argument types compiles again."""
    return cast(_Function, Kernel(function))


class Task(EntryPoint):
    """A compiled function of a ``Struct`` and some integers, called through its address.

    The first parameter's annotation names the ``Struct``. A task made by a factory passes a
    ``variant`` that tells it from the factory's other products in the cache.
    """

    # Python 3.11's cached_property holds a lock while it waits, which a forked child would inherit.
    _address = 0
    _call: Callable[..., int] | None = None

    @property
    def address(self) -> int:
        """The entry point: a C function that takes the state's address and returns 1 if it raises, else 0."""
        if not self._address:
            struct = self.function.__annotations__[self.function.__code__.co_varnames[0]]
            self._address = self.address_of((), "task", struct)
        return self._address

    @property
    def call(self) -> Callable[..., int]:
        """``call(state_address, *integers)``; it releases the GIL."""
        if self._call is None:
            words = [ctypes.c_int64] * self.function.__code__.co_argcount
            self._call = ctypes.CFUNCTYPE(ctypes.c_int32, *words)(self.address)
        return self._call


task = Task
