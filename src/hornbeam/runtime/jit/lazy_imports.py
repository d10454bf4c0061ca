"""Stand-ins for the modules that import Numba. Each imports its module when an attribute is first read.

Importing Numba takes longer than a small fit, and only compiling needs it. An intrinsic's body runs
only while compiling, so it can use these, and a process that finds its code in the cache never does.
"""

from importlib import import_module
from typing import Any


class _LazyModule:
    def __init__(self, module: str, member: str = "") -> None:
        self._module = f"hornbeam.runtime.jit.{module}"
        self._member = member

    def __getattr__(self, attribute: str) -> Any:
        module = import_module(self._module)
        return getattr(getattr(module, self._member) if self._member else module, attribute)


cgutils: Any = _LazyModule("numba_internals", "cgutils")
types: Any = _LazyModule("numba_internals", "types")
struct_types: Any = _LazyModule("compiler.struct_types")
vector_types: Any = _LazyModule("compiler.vector_types")
entries: Any = _LazyModule("compiler.entries")
