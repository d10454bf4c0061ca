"""The disk cache of compiled code.

Numba's own cache watches only the file that defines a function, numbers its entries in a shared
index that processes race for, and raises where nothing is writable. Here an entry is one file,
named after everything its machine code depends on and put in place atomically. It has zlib's
checksum, since a power cut can leave zeros in a file of the right length.

Machine code depends on its module's source and on all that the module imports from the package.
Parsing those sources would slow every start, so their imports are kept in an index beside the entries.
"""

import ast
import hashlib
import os
import pickle
import sys
import time
import zlib
from collections.abc import Callable, Iterator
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
_IMPORT_INDEX = "imports.index"

_Imports = list[tuple[str, tuple[str, ...]]]
"""For each import statement, the module, and the names that are taken from it."""


def folders() -> list[Path]:
    """Where entries are looked for. They are written to the first that takes them."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "hornbeam")]
    with suppress(RuntimeError):  # a user without a home
        return [_INSTALLED, Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hornbeam")]
    return [_INSTALLED]


def _load(name: str) -> Iterator[tuple[Path, Any]]:
    """Each folder that has a sound file of this name, and what the file holds."""
    for folder in folders():
        try:
            content = pickle.loads(zlib.decompress((folder / name).read_bytes()))
        except (OSError, zlib.error):
            continue
        yield folder, content


def _store(name: str, content: Any) -> Path | None:
    """Write a file atomically to the first folder that takes it, and return that folder, if any."""
    for folder in folders():
        draft = (folder / name).with_suffix(f".{os.urandom(8).hex()}")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(zlib.compress(pickle.dumps(content), level=0))
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
            return folder
    return None


def _parse_imports(node: ast.AST) -> _Imports:
    """The imports from the package in a syntax tree, wherever they stand, except those for type checkers only."""
    imports: _Imports = []
    if isinstance(node, ast.Import):
        imports = [(alias.name, ()) for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        imports = [(node.module or "", tuple(alias.name for alias in node.names))]
    elif not isinstance(node, ast.expr):
        is_for_types = isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"
        for child in getattr(node, "orelse", ()) if is_for_types else ast.iter_child_nodes(node):
            imports += _parse_imports(child)
    return [(module, names) for module, names in imports if module.partition(".")[0] == "hornbeam"]


class _ImportIndex:
    """The imports of the sources that were parsed before, by this process or another.

    Each file's imports are kept with a hash of its source. So an index that is stale, or that loses a
    race between two writers, only causes some files to be parsed again.
    """

    def __init__(self) -> None:
        self._files: dict[tuple[str, bytes], _Imports] = {}
        self._has_changed = False
        for _, files in _load(_IMPORT_INDEX):
            self._files |= files

    def imports_of(self, path: Path, source: bytes, source_hash: bytes) -> _Imports:
        name = str(path).removeprefix(str(_SOURCE_ROOT))  # installs in other folders share the index
        if (name, source_hash) not in self._files:
            self._files = {key: imports for key, imports in self._files.items() if key[0] != name}
            self._files[name, source_hash] = _parse_imports(ast.parse(source))
            self._has_changed = True
        return self._files[name, source_hash]

    def save(self) -> None:
        if self._has_changed:
            _store(_IMPORT_INDEX, self._files)
            self._has_changed = False


_import_index = cache(_ImportIndex)


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    """A hash of a module's source, and the files of the package's modules that it imports."""
    source = path.read_bytes()
    source_hash = hashlib.sha256(source).digest()
    imports = _import_index().imports_of(path, source, source_hash)
    if _IMPORTED_AT <= path.stat().st_ctime <= time.time():
        source_hash = os.urandom(32)  # an upgrade under a running process: this is not the source that it imported
    return source_hash, list(dict.fromkeys(file for each in imports for file in _imported_files(*each)))


def _imported_files(module: str, names: tuple[str, ...]) -> list[Path]:
    """The files that an import takes names from. A package's name is a module, or comes from its ``__init__.py``."""
    own = _file_of(module)
    if own and own.name != "__init__.py":
        return [own]
    files = [_file_of(f"{module}.{name}") or own for name in names] or [own]
    return [file for file in files if file]


@cache
def _file_of(module: str) -> Path | None:
    stem = module.replace(".", "/")
    for name in (f"{stem}.py", f"{stem}/__init__.py"):
        if (file := _SOURCE_ROOT / name).is_file():
            return file
    return None


@cache
def source_digest(path: Path) -> str:
    """A hash of a module and of all that it imports from the package, directly or not."""
    reached = [path]
    seen = {path}
    with machine.lock:
        for file in reached:
            others = [other for other in _read_module(file)[1] if other not in seen]
            reached += others
            seen.update(others)
        _import_index().save()
    return hashlib.sha256(b"".join(_read_module(file)[0] for file in reached)).hexdigest()[:16]


@cache
def _tools() -> tuple[Any, ...]:
    """Tells versions of the compiler apart without importing Numba."""
    numba: Any = find_spec("numba")
    return sys.version, llvmlite.__version__, Path(numba.origin).with_name("_version.py").read_bytes()


class KernelCache:
    """Keeps one function's machine code. A cache that cannot be used only costs a compilation."""

    def __init__(self, function: Callable[..., Any], variant: str = "") -> None:
        self._function = function
        name = f"{function.__module__}.{function.__qualname__}".replace(".<locals>", "")
        self.name = "-".join(filter(None, (name.removeprefix("hornbeam."), variant)))
        self.folder: Path | None = None
        """Where the last code was found or kept, if anywhere."""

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
        """The cached code for these sources and facts, such as argument types. Without any, ``make`` compiles it."""
        with machine.lock:
            name = f"{self.name}.{self._version}.{_digest((facts, _tools()))}.nbc"
            for folder, code in _load(name):
                self.folder = folder
                return code
            notice.announce()
            with ctrl_c_deferred():
                code = make()
                self.folder = _store(name, code)
                if self.folder == _INSTALLED:  # any other folder may serve other installs
                    self._remove_older_entries()
            return code

    def _remove_older_entries(self) -> None:
        for entry in _INSTALLED.glob(f"{self.name}.*.nbc"):
            if self._version not in entry.name:
                with suppress(OSError):
                    entry.unlink()


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
