"""The disk cache of compiled kernels.

Numba's own cache watches only the file that defines a function, numbers its entries in a shared
index that processes race for, and raises where nothing is writable. Here an entry is one file,
named after everything its machine code depends on and put in place atomically.
"""

import hashlib
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, config, serialize

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (hornbeam[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    """A module's source, and the files of the package's modules that it imports."""
    source = path.read_bytes()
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
        self._sources = [function, *(cell.cell_contents for cell in function.__closure__ or ())]

    @cached_property
    def _folder(self) -> Path:
        """Numba's choice: NUMBA_CACHE_DIR, else beside the source, else the user's cache folder."""
        return Path(caching.CompileResultCacheImpl(self._function).locator.get_cache_path())

    @cached_property
    def _version(self) -> str:
        """Names the sources: the function's own, and those of the functions it closes over."""
        functions = (getattr(source, "py_func", source) for source in self._sources)
        files = {Path(f.__code__.co_filename) for f in functions if hasattr(f, "__code__")}
        return "".join(map(source_digest, sorted(files)))

    def _entry(self, signature: Any, context: Any) -> Path:
        checks_bounds = vars(config)["BOUNDSCHECK"]  # Numba sets it from the environment
        facts = (signature, context.codegen().magic_tuple(), checks_bounds, numba.__version__, sys.version)
        key = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
        return self._folder / f"{Path(self._function.__code__.co_filename).stem}.{self._name}.{self._version}.{key}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            payload = pickle.loads(self._entry(signature, context).read_bytes())
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return None
        return compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._name} refers to an address of this process, so it cannot be cached")
        with suppress(OSError, RuntimeError):  # RuntimeError: Numba found no writable folder
            entry = self._entry(signature, result.target_context)
            for older in self._folder.glob(entry.name.split(self._version)[0] + "*"):
                if self._version not in older.name:
                    older.unlink(missing_ok=True)
            draft = entry.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(serialize.dumps(result._reduce()))
            draft.replace(entry)
