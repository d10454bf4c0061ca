"""The disk cache of compiled code.

Numba's own cache watches only the file that defines a function, numbers its entries in a shared
index that processes race for, and raises where nothing is writable. Here an entry is one file,
named after everything its machine code depends on and put in place atomically. It has zlib's
checksum, since a power cut can leave zeros in a file of the right length.
"""

import hashlib
import os
import pickle
import re
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite

from hornbeam.runtime.jit import machine, notice
from hornbeam.runtime.parallel.interrupts import ctrl_c_deferred

_SOURCE_ROOT = Path(__file__).parents[3]
_INSTALLED = Path(__file__).parents[2] / "__pycache__"
_COMPILER = Path(__file__).with_name("compiler") / "entries.py"
_IMPORTED_AT = time.time()
_IMPORT = re.compile(r"\nfrom (hornbeam[\w.]*) import (\([^)]*|.*)")


def folders() -> list[Path]:
    """Where entries are looked for. They are written to the first that takes them."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "hornbeam")]
    with suppress(RuntimeError):  # a user without a home
        return [_INSTALLED, Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hornbeam")]
    return [_INSTALLED]


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    """A module's source, and the files of the package's modules that it imports."""
    source = path.read_bytes()
    if _IMPORTED_AT <= path.stat().st_ctime <= time.time():
        source += os.urandom(8).hex().encode()  # an upgrade under a running process: not what it imported
    imports = _IMPORT.findall("\n" + source.decode())
    return source, list(dict.fromkeys(file for each in imports for file in _imported_files(_SOURCE_ROOT, *each)))


@cache
def _imported_files(root: Path, module: str, names: str) -> list[Path]:
    """The files that ``from module import names`` reads. Most such lines stand in many modules."""
    stem = root.joinpath(*module.split("."))
    stems = [stem / name for name in re.findall(r"\w+", names)] if stem.is_dir() else [stem]
    return [file for each in stems if (file := each.with_suffix(".py")).is_file()]


@cache
def source_digest(path: Path) -> str:
    """A hash of a module and of all that it imports from the package, directly or not."""
    reached = [path]
    seen = {path}
    for file in reached:
        others = [other for other in _read_module(file)[1] if other not in seen]
        reached += others
        seen.update(others)
    return hashlib.sha256(b"".join(_read_module(file)[0] for file in reached)).hexdigest()[:16]


@cache
def _tools() -> tuple[Any, ...]:
    """Tells versions of the compiler apart without importing Numba."""
    numba: Any = find_spec("numba")
    return sys.version, llvmlite.__version__, Path(numba.origin).with_name("_version.py").read_bytes()


class KernelCache:
    """Keeps one function's compiled forms. A cache that cannot be used only costs a compilation."""

    def __init__(self, function: Callable[..., Any], variant: str = "") -> None:
        self._function = function
        name = f"{function.__module__}.{function.__qualname__}".replace(".<locals>", "")
        self.name = "-".join(filter(None, (name.removeprefix("hornbeam."), variant)))
        self.folder: Path | None = None
        """Where the last form was found or kept, if anywhere."""

    @cached_property
    def _version(self) -> str:
        """Names the sources: the function's own, those of the helpers it closes over, and the compiler's."""
        functions = [self._function]
        for function in functions:
            enclosed = (getattr(cell.cell_contents, "py_func", None) for cell in function.__closure__ or ())
            functions += filter(None, enclosed)
        paths = sorted({Path(function.__code__.co_filename) for function in functions})
        return _digest([source_digest(path) for path in (*paths, _COMPILER)])

    def fetch(self, facts: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """What was kept for the same sources and facts, or else what ``make`` compiles, which is kept."""
        with machine.lock:
            name = f"{self.name}.{self._version}.{_digest((facts, _tools()))}.nbc"
            for folder in folders():
                with suppress(OSError, zlib.error):
                    payload = pickle.loads(zlib.decompress((folder / name).read_bytes()))
                    self.folder = folder
                    return payload
            notice.announce()
            with ctrl_c_deferred():
                payload = make()
                self.folder = None
                for folder in folders():
                    with suppress(OSError):
                        self._write(folder / name, payload)
                        self.folder = folder
                        break
            return payload

    def _write(self, entry: Path, payload: Any) -> None:
        """The entries of older sources go, except from a folder that other installs may share."""
        entry.parent.mkdir(parents=True, exist_ok=True)
        for older in entry.parent.glob(f"{self.name}.*.nbc") if entry.parent == _INSTALLED else ():
            if self._version not in older.name:
                older.unlink(missing_ok=True)
        draft = entry.with_suffix(f".{os.urandom(8).hex()}")
        try:
            draft.write_bytes(zlib.compress(pickle.dumps(payload), level=0))
            draft.replace(entry)
        finally:
            draft.unlink(missing_ok=True)


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
