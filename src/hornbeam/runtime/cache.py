"""The disk cache of compiled kernels.

Numba's own cache watches only the file that defines a function, numbers its entries in a shared
index that processes race for, and raises where nothing is writable. Here an entry is one file,
named after everything its machine code depends on and put in place atomically.
"""

import hashlib
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, config, serialize

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORTED_AT = time.time()
_IMPORT = re.compile(r"^from (hornbeam[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    """A module's source, and the files of the package's modules that it imports."""
    source = path.read_bytes()
    if _IMPORTED_AT <= path.stat().st_ctime <= time.time():
        source += uuid.uuid4().hex.encode()  # an upgrade under a running process: this may not be what it imported
    candidates = []
    for module, names in _IMPORT.findall(source.decode()):
        stem = _SOURCE_ROOT.joinpath(*module.split("."))
        candidates.append(stem)
        if stem.is_dir():
            candidates += [stem / name for name in re.findall(r"\w+", names)]
    files = (candidate.with_suffix(".py") for candidate in candidates)
    return source, [file for file in files if file.is_file()]


@cache
def source_digest(path: Path) -> str:
    """A hash of a module and of all that it imports from the package, directly or not."""
    reached = [path]
    for file in reached:
        reached += [other for other in dict.fromkeys(_read_module(file)[1]) if other not in reached]
    return hashlib.sha256(b"".join(_read_module(file)[0] for file in reached)).hexdigest()[:16]


class KernelCache(caching.NullCache):
    """Keeps one function's compiled forms. A cache that cannot be used only costs a compilation."""

    def __init__(self, function: Callable[..., Any], variant: str = "") -> None:
        self._function = function
        self._name = "-".join(filter(None, (function.__qualname__.replace(".<locals>", ""), variant)))

    @cached_property
    def _folder(self) -> Path:
        """Numba's choice: NUMBA_CACHE_DIR, else beside the source, else the user's cache folder."""
        return Path(caching.CompileResultCacheImpl(self._function).locator.get_cache_path())

    @cached_property
    def _version(self) -> str:
        """Names the sources: the function's own, and those of the helpers it closes over."""
        functions = [self._function]
        for function in functions:
            enclosed = (getattr(cell.cell_contents, "py_func", None) for cell in function.__closure__ or ())
            functions += filter(None, enclosed)
        return "".join(map(source_digest, sorted({Path(function.__code__.co_filename) for function in functions})))

    def _entry_name(self, facts: tuple[Any, ...]) -> str:
        checks_bounds = vars(config)["BOUNDSCHECK"]  # Numba sets it from the environment
        key = hashlib.sha256(repr((facts, checks_bounds, numba.__version__, sys.version)).encode()).hexdigest()[:16]
        return f"{Path(self._function.__code__.co_filename).stem}.{self._name}.{self._version}.{key}.nbc"

    def read(self, facts: tuple[Any, ...]) -> Any:
        """What was written for the same sources and facts, or None. A read-only install may hold it too."""
        installed = Path(self._function.__code__.co_filename).with_name("__pycache__")
        folders = [] if vars(config)["CACHE_DIR"] else [installed]
        with suppress(RuntimeError):  # Numba found no writable folder
            folders.append(self._folder)
        for folder in folders:
            with suppress(OSError, RuntimeError, EOFError, pickle.UnpicklingError):
                return pickle.loads((folder / self._entry_name(facts)).read_bytes())
        return None

    def write(self, facts: tuple[Any, ...], payload: Any) -> None:
        """Keep a compiled form, and drop those of older sources."""
        with suppress(OSError, RuntimeError):  # RuntimeError: Numba found no writable folder
            entry = self._folder / self._entry_name(facts)
            for older in self._folder.glob(entry.name.split(self._version)[0] + "*"):
                if self._version not in older.name:
                    older.unlink(missing_ok=True)
            draft = entry.with_suffix(f".{uuid.uuid4().hex}")
            try:
                draft.write_bytes(serialize.dumps(payload))
                draft.replace(entry)
            finally:
                draft.unlink(missing_ok=True)

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = self.read((signature, context.codegen().magic_tuple()))
        return payload and compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._name} refers to an address of this process, so it cannot be cached")
        self.write((signature, result.target_context.codegen().magic_tuple()), result._reduce())
