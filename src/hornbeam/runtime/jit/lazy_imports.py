"""Numba's modules for the bodies of intrinsics, imported only once something has to be compiled."""

from importlib import import_module
from typing import Any


class _LateModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


cgutils: Any = _LateModule("numba.core.cgutils")
types: Any = _LateModule("numba.core.types")
struct_types: Any = _LateModule("hornbeam.runtime.jit.compiler.struct_types")
vector_types: Any = _LateModule("hornbeam.runtime.jit.compiler.vector_types")
entries: Any = _LateModule("hornbeam.runtime.jit.compiler.entries")
