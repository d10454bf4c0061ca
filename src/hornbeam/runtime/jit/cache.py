"""The disk cache of compiled code.

Numba's own cache watches only the file that defines a function, numbers its entries in a shared
index that processes race for, and raises where nothing is writable. Here an entry is one file,
named after everything its machine code depends on and put in place atomically. It has zlib's
checksum, since a power cut can leave zeros in a file of the right length.

Machine code depends on its module's source and on all that the module imports from the package.
Parsing those sources would slow every start, so their imports are kept in an index beside the entries.

A wheel comes with the entries of common jobs, which ``scripts/precompile.py`` makes. They have a
folder of their own, which is read after the cache and never written. Their names leave out the
versions of Python, Numba and llvmlite, because a wheel is seldom built with its user's versions. That is
safe since Python calls the code as plain C functions, and every subroutine that the code calls comes with it.
"""

import ast
import dis
import hashlib
import marshal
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
from types import CodeType
from typing import Any

import llvmlite

from hornbeam.runtime.jit import machine, notice
from hornbeam.runtime.parallel.interrupts import ctrl_c_deferred

PRECOMPILED = Path(__file__).parents[2] / "_precompiled"
USE_PRECOMPILED = "HORNBEAM_PRECOMPILED"
"""The environment variable that is 0 if that folder is to be ignored."""

IMPORT_INDEX = "imports.index"
_SOURCE_ROOT = Path(__file__).parents[3]
_SUFFIX = Path(__file__).suffix  # ".pyc" in an install without sources
_LOADER: Any = __spec__.loader  # it reads the package's files, also from a zip file
_INSTALLED = Path(__file__).parents[2] / "__pycache__"
_COMPILER = Path(__file__).with_name("compiler") / f"entries{_SUFFIX}"
_IMPORTED_AT = time.time()
_PYC_HEADER_BYTES = 16
_MAX_STEM_CHARACTERS = 40  # Windows allows a path 260 characters, and its site-packages alone can take 140

_Imports = list[tuple[str, tuple[str, ...]]]
"""For each import statement, the module, and the names that are taken from it."""


def folders() -> list[Path]:
    """Where entries are looked for. They are written to the first that takes them."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "hornbeam")]
    with suppress(RuntimeError):  # a user without a home
        return [_INSTALLED, Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hornbeam")]
    return [_INSTALLED]


def _read(path: Path) -> bytes | None:
    try:
        return bytes(_LOADER.get_data(str(path)) if path.is_relative_to(_SOURCE_ROOT) else path.read_bytes())
    except OSError:
        return None


def _load(name: str, precompiled_names: list[str]) -> Iterator[tuple[Path, Any]]:
    """Each sound file of these names, in the cache and then among the precompiled ones, and what it holds."""
    paths = [folder / name for folder in folders()]
    if machine.is_switched_on(USE_PRECOMPILED, default=True):
        paths += [PRECOMPILED / each for each in precompiled_names]
    for path in paths:
        try:
            content = pickle.loads(zlib.decompress(_read(path) or b""))
        except zlib.error:
            continue
        yield path, content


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
    """The imports in a syntax tree, wherever they stand, except those for type checkers only."""
    imports: _Imports = []
    if isinstance(node, ast.Import):
        imports = [(alias.name, ()) for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        imports = [(node.module or "", tuple(alias.name for alias in node.names))]
    elif not isinstance(node, ast.expr):
        is_for_types = isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"
        for child in getattr(node, "orelse", ()) if is_for_types else ast.iter_child_nodes(node):
            imports += _parse_imports(child)
    return imports


def _disassemble_imports(code: CodeType) -> _Imports:
    """The imports in bytecode, and in that of the functions and classes that it defines."""
    imports: _Imports = []
    names = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            imports.append((instruction.argval, names or ()))
        elif instruction.opname == "LOAD_CONST":  # the last one before an import has the names that it takes
            names = instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            imports += _disassemble_imports(constant)
    return imports


def _imports_from_package(path: Path, source: bytes) -> _Imports:
    if path.suffix == ".pyc":
        imports = _disassemble_imports(marshal.loads(source[_PYC_HEADER_BYTES:]))
    else:
        imports = _parse_imports(ast.parse(source))
    return [(module, names) for module, names in imports if module.partition(".")[0] == "hornbeam"]


class _ImportIndex:
    """The imports of the sources that were parsed before, by this process or another.

    Each file's imports are kept with a hash of its source. So an index that is stale, or that loses a
    race between two writers, only causes some files to be parsed again.
    """

    def __init__(self) -> None:
        self._files: dict[tuple[str, bytes], _Imports] = {}
        self._has_changed = False
        for _, files in _load(IMPORT_INDEX, [IMPORT_INDEX]):
            self._files |= files

    def imports_of(self, path: Path, source: bytes, source_hash: bytes) -> _Imports:
        name = str(path).removeprefix(str(_SOURCE_ROOT))  # installs in other folders share the index
        if (name, source_hash) not in self._files:
            self._files = {key: imports for key, imports in self._files.items() if key[0] != name}
            self._files[name, source_hash] = _imports_from_package(path, source)
            self._has_changed = True
        return self._files[name, source_hash]

    def save(self) -> None:
        if self._has_changed:
            _store(IMPORT_INDEX, self._files)
            self._has_changed = False


_import_index = cache(_ImportIndex)


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    """A hash of a module's source, and the files of the package's modules that it imports."""
    source = _read(path)
    if source is None or _changed_since_import(path):
        return os.urandom(32), []  # the source that this process runs is unknown, so no entry may match
    source_hash = hashlib.sha256(source).digest()
    imports = _import_index().imports_of(path, source, source_hash)
    return source_hash, list(dict.fromkeys(file for each in imports for file in _imported_files(*each)))


def _changed_since_import(path: Path) -> bool:
    """Whether the package was upgraded under this process.

    An installer may set a file's ``st_mtime``, but not its ``st_ctime``. On Windows that is the time of creation.
    """
    status = Path(getattr(_LOADER, "archive", path)).stat()
    return any(_IMPORTED_AT <= moment <= time.time() for moment in (status.st_ctime, status.st_mtime))


def _imported_files(module: str, names: tuple[str, ...]) -> list[Path]:
    """The files that an import takes names from. A package's name is a module, or comes from its ``__init__.py``."""
    own = _file_of(module)
    if own and own.stem != "__init__":
        return [own]
    files = [_file_of(f"{module}.{name}") or own for name in names] or [own]
    return [file for file in files if file]


@cache
def _file_of(module: str) -> Path | None:
    stem = module.replace(".", "/")
    for name in (stem, f"{stem}/__init__"):
        if _read(file := _SOURCE_ROOT / f"{name}{_SUFFIX}") is not None:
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
def tools_digest() -> str:
    """Tells versions of the compiler apart without importing Numba."""
    numba: Any = find_spec("numba")
    numba_version = numba.loader.get_data(str(Path(numba.origin).with_stem("_version")))
    return _digest((sys.version, llvmlite.__version__, numba_version))


class KernelCache:
    """Keeps one function's machine code. A cache that cannot be used only costs a compilation."""

    def __init__(self, function: Callable[..., Any], variant: str = "") -> None:
        self._function = function
        name = f"{function.__module__}.{function.__qualname__}".replace(".<locals>", "")
        self.name = "-".join(filter(None, (name.removeprefix("hornbeam."), variant)))
        self._stem = _shortened(self.name)
        self.folder: Path | None = None
        """Where the last code was found or kept, if anywhere."""
        self.files: dict[str, Path] = {}
        """The entries that were found or kept, by the names that they would have as precompiled ones."""

    @cached_property
    def _version(self) -> str:
        """Names the sources: the function's own, those of the helpers it closes over, and the compiler's."""
        functions = [self._function]
        for function in functions:
            enclosed = (getattr(cell.cell_contents, "py_func", None) for cell in function.__closure__ or ())
            functions += filter(None, enclosed)
        paths = sorted({Path(function.__globals__["__file__"]) for function in functions})
        return _digest([source_digest(path) for path in (*paths, _COMPILER)])

    def _name_for(self, *facts: Any) -> str:
        header_size = object.__basicsize__  # code reads NumPy's objects, whose header a free-threaded Python enlarges
        return f"{self._stem}.{self._version}.{_digest((facts, header_size))}.nbc"

    def fetch(self, facts: tuple[Any, ...], make: Callable[[], Any], baseline_facts: tuple[Any, ...] = ()) -> Any:
        """The code for these sources and facts, such as argument types. If there is none, ``make`` compiles it.

        Precompiled code for ``baseline_facts`` will do too.
        """
        with machine.lock:
            name = self._name_for(facts, tools_digest())
            precompiled_name = self._name_for(facts)
            for path, code in _load(name, [precompiled_name, self._name_for(baseline_facts)]):
                self.folder = path.parent
                self.files[precompiled_name] = path
                return code
            notice.announce()
            with ctrl_c_deferred():
                code = make()
                self.folder = _store(name, code)
                if self.folder:
                    self.files[precompiled_name] = self.folder / name
                if self.folder == _INSTALLED:  # any other folder may serve other installs
                    self._remove_older_entries()
            return code

    def _remove_older_entries(self) -> None:
        for entry in _INSTALLED.glob(f"{self._stem}.*.nbc"):
            if self._version not in entry.name:
                with suppress(OSError):
                    entry.unlink()


def _shortened(name: str) -> str:
    """The start of a function's file names. A long name keeps its end, and a hash stands for the rest."""
    if len(name) <= _MAX_STEM_CHARACTERS:
        return name
    prefix = f"{_digest(name)[:8]}-"
    return prefix + name[len(prefix) - _MAX_STEM_CHARACTERS :]


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
