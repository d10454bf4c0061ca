"""The three ways a function is compiled, and the options they share.

- ``@helper``: called only by other compiled code, and inlined there.
- ``@kernel``: called from Python with arrays and scalars, without the GIL.
- ``@task``: ``function(state, item, worker)``, run for many items by a ``Team``.

``pieces.py`` has a fourth, for code that is rarely needed or has many callers.

Everything compiles at first use. Numba's runtime is switched off, so compiled code neither
allocates nor counts references: Python owns every buffer. No fast-math flag is set unless a
function asks for it, since NaN means missing and results must not depend on the processor.
"""

import ctypes
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core.compiler_lock import global_compiler_lock

from hornbeam.runtime.cache import KernelCache
from hornbeam.runtime.inline import InlineCompiler, InlineDispatcher

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_ADDRESS = ctypes.c_void_p
_alive: list[Any] = []

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a compiling thread
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def helper(function: _Function, **options: Any) -> _Function:
    """Compile a function into its compiled callers. Calling it from Python is an error."""
    settings = _OPTIONS | {"nopython": True, "no_cpython_wrapper": True, "forceinline": True} | options
    return cast(_Function, InlineDispatcher(function, {}, settings, InlineCompiler))


def summing_helper(function: _Function) -> _Function:
    """A helper whose floating-point sums may be reordered and fused, so that they vectorise."""
    return helper(function, fastmath={"reassoc", "contract", "nsz"})


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. Each new set of argument types compiles again."""
    compiled: Any = njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return cast(_Function, compiled)


def compile_apart(function: Callable[..., Any], variant: str, signature: Any) -> int:
    """The entry point of a function that has no wrapper for Python."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    dispatcher: Any = njit(**options)(function)
    dispatcher._cache = KernelCache(function, variant)
    with global_compiler_lock:
        dispatcher.compile(signature)
        (compiled,) = dispatcher.overloads.values()
        _alive.append(compiled)
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


class Task:
    """A compiled function of a ``Struct`` and some integers, called through its address.

    The first parameter's annotation names the ``Struct``. A task made by a factory passes a
    ``variant`` that tells it from the factory's other products in the cache.
    """

    def __init__(self, function: Callable[..., None], variant: str = "") -> None:
        self.function = function
        self.variant = variant

    @cached_property
    def address(self) -> int:
        """The entry point, under Numba's convention: it returns a non-zero status if it raises."""
        code = self.function.__code__
        state = self.function.__annotations__[code.co_varnames[0]]
        arguments = (state.numba_type, *[types.int64] * (code.co_argcount - 1))
        return compile_apart(self.function, self.variant, arguments)

    @cached_property
    def call(self) -> Callable[..., int]:
        """``call(result_slot, error_slot, state_address, *integers)``; it releases the GIL."""
        integers = [ctypes.c_int64] * (self.function.__code__.co_argcount - 1)
        return ctypes.CFUNCTYPE(ctypes.c_int32, _ADDRESS, _ADDRESS, _ADDRESS, *integers)(self.address)


task = Task
