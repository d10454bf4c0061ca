"""Lets a docstring take the entries of shared arguments from the one call that describes them.

In the source, where editors read it, such an entry points to the other call:

    label, weight
        As for ``DMatrix``.

``@with_entries_of(DMatrix)`` puts that call's full entries in its place, for ``help()`` and the API reference.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

_Documented = TypeVar("_Documented")

_POINTER = re.compile(r"^(\S.*)\n    As for ``([\w.]+)``\.$", re.MULTILINE)
_ENTRY = re.compile(r"^(\*{0,2}\w+)(?: : .*)?(?:\n+    .*)+", re.MULTILINE)


def with_entries_of(*sources: Any) -> Callable[[_Documented], _Documented]:
    """A decorator that replaces each pointer to one of the sources, which it names by its ``__qualname__``."""
    by_name = {source.__qualname__: source for source in sources}

    def full_entries(pointer: re.Match[str]) -> str:
        entries = parameter_entries(by_name[pointer[2]])
        return "\n".join(entries[name] for name in pointer[1].split(", "))

    def decorate(documented: _Documented) -> _Documented:
        if documented.__doc__:  # python -OO removes docstrings
            documented.__doc__ = _POINTER.sub(full_entries, inspect.cleandoc(documented.__doc__))
        return documented

    return decorate


def parameter_entries(source: Any) -> dict[str, str]:
    """The text of each entry in the section "Parameters", by its argument's name."""
    rest = inspect.cleandoc(source.__doc__).partition("Parameters\n----------\n")[2]
    section = rest.partition("\n---")[0]
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(section)}
