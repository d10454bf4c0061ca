"""Helpers that are compiled and cached apart from their callers, when they are first reached.

Write ``@subroutine`` in place of ``@helper``, and call it in the same way::

    @subroutine
    def search_levels(state: Buffers, tile: Any, cells: Planes) -> float: ...

    if feature.categorical:
        gain = search_levels(state, tile, cells)

The caller holds only an empty slot. The first call to reach it asks Python for the address, so
data that never takes the branch never waits for its code, and all callers share one compilation.

- Arguments are positional, and anything a helper takes, except other functions. Each set of
  argument types compiles once. Constants do not reach the body: wrap a helper for each variant.
- The result must be annotated as ``None``, ``bool``, ``int``, ``float``, a NumPy number, or a tuple of them.
- A call costs a few nanoseconds and stops vectorising, so put the loop inside the subroutine.
- A factory passes a ``variant`` that tells its products apart: ``subroutine(function, "uint8")``.
- On a GPU, a subroutine is inlined like a helper.
"""

import ctypes
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm

from hornbeam.runtime.jit.cache import tools_digest
from hornbeam.runtime.jit.decorators import EntryPoint, Helper
from hornbeam.runtime.parallel import interrupts

_Function = TypeVar("_Function", bound=Callable[..., Any])
FILL_SLOT = "hornbeam_fill_slot"


class Subroutine(Helper):
    """A helper with an entry point of its own."""

    def __init__(self, function: Callable[..., Any], variant: str) -> None:
        super().__init__(function)
        self.entry = EntryPoint(function, variant)
        _subroutines[self.entry.cache.name] = self

    def request(self, argument_types: Any) -> bytes:
        """The bytes by which a caller's code names this subroutine and its argument types.

        The types are pickled twice, so that a request can be read without importing Numba. Another
        version of the compiler may pass them in another way, so a caller gets only what its own version compiled.
        """
        described = repr(argument_types), tools_digest()
        return pickle.dumps((self.entry.cache.name, described, pickle.dumps(argument_types)))


_subroutines: dict[str, Subroutine] = {}


def subroutine(function: _Function, variant: str = "") -> _Function:
    """Compile a function apart from its compiled callers, when one of them first reaches it."""
    return cast(_Function, Subroutine(function, variant))


def address_for(request: bytes) -> int:
    """Load or compile what a request names."""
    name, described, argument_types = pickle.loads(request)
    return _subroutines[name].entry.address_of(described, "subroutine", argument_types)


def _fill_slot(start: int, length: int, slot: Any, is_repeated: bool) -> None:
    """Called by compiled code, which fails if the slot stays empty.

    A pending Ctrl-C is raised on entering this function, before the ``try``, and ctypes drops it. So compiled
    code calls a second time if the slot is still empty, with ``is_repeated``, which stands for that Ctrl-C.
    """
    try:
        if is_repeated and interrupts.on_main_thread():
            interrupts.keep(KeyboardInterrupt())
        if not interrupts.is_failing():
            slot[0] = address_for(ctypes.string_at(start, length))
    except BaseException as error:  # noqa: BLE001 (it is raised once compiled code has returned)
        interrupts.keep(error)


_callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)(
    _fill_slot
)
llvm.add_symbol(FILL_SLOT, ctypes.cast(_callback, ctypes.c_void_p).value)
