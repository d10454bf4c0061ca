"""Helpers that are compiled and cached apart from their callers, when they are first reached.

Write ``@piece`` in place of ``@helper``, and call it in the same way::

    @piece
    def search_levels(state: Buffers, tile: Any, cells: Planes) -> float: ...

    if feature.categorical:
        gain = search_levels(state, tile, cells)

The caller holds only an empty slot. The first call to reach it asks Python for the address, so
data that never takes the branch never waits for its code, and all callers share one compilation.

- Arguments are positional, and anything a helper takes, except other functions. Each set of
  argument types compiles once. Constants do not reach the body: wrap a helper for each variant.
- The result must be annotated as ``None``, ``bool``, ``int``, ``float``, a NumPy number, or a tuple of them.
- A call costs a few nanoseconds and stops vectorising, so put the loop inside the piece.
- A factory passes a ``variant`` that tells its products apart: ``piece(function, "uint8")``.
"""

import ctypes
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_args

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from hornbeam.runtime.intrinsics import call_llvm, intrinsic
from hornbeam.runtime.jit import compile_apart

_Function = TypeVar("_Function", bound=Callable[..., Any])
_WORD = ir.IntType(64)
_pieces: dict[str, tuple[Callable[..., Any], str]] = {}
_addresses: dict[bytes, int] = {}
failures: list[BaseException] = []


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))
def _fill_slot(start: int, length: int, slot: Any) -> None:
    request = ctypes.string_at(start, length)
    try:
        if request not in _addresses and not failures:
            name, signature = pickle.loads(request)
            _addresses[request] = compile_apart(*_pieces[name], signature)
        slot[0] = _addresses.get(request, 0)
    except BaseException as error:  # noqa: BLE001 (the team raises it, once compiled code has returned)
        failures.append(error)


llvm.add_symbol("hornbeam_fill_slot", ctypes.cast(_fill_slot, ctypes.c_void_p).value)


def _result_type(annotation: Any) -> Any:
    if parts := get_args(annotation):
        return types.Tuple([_result_type(part) for part in parts])
    return types.none if annotation is None else numba.from_dtype(np.dtype(annotation))


def piece(function: _Function, variant: str = "") -> _Function:
    """Compile a function apart from its compiled callers, when one of them first reaches it."""
    name = f"{function.__module__}.{function.__qualname__}.{variant}"
    _pieces[name] = function, variant

    def define(_: Any, *given: Any) -> Any:
        own = _result_type(function.__annotations__["return"])(*map(types.unliteral, given))

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            request = pickle.dumps((name, own))
            slot = cgutils.add_global_variable(builder.module, _WORD, "slot")
            slot.linkage, slot.initializer = "internal", _WORD(0)
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
                text = context.insert_const_bytes(builder.module, request)
                call_llvm(builder, "hornbeam_fill_slot", ir.VoidType(), [text, _WORD(len(request)), slot])
                with builder.if_then(cgutils.is_null(builder, builder.load(slot))):
                    context.call_conv.return_exc(builder)
            kind = context.call_conv.get_function_type(own.return_type, own.args)
            callee = builder.inttoptr(builder.load(slot), kind.as_pointer())
            values = cgutils.unpack_tuple(builder, arguments[0])
            status, result = context.call_conv.call_function(builder, callee, own.return_type, own.args, values)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return result

        return own.return_type(types.StarArgTuple.from_types(own.args)), emit

    return cast(_Function, intrinsic(define))
