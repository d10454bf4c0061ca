import importlib.util
import math
import sys
import time
from pathlib import Path
from unittest import mock

import pytest

from hornbeam.runtime.jit import cache, notice

KERNEL = "from hornbeam.runtime.jit.decorators import kernel\n@kernel\ndef add(x) -> int:\n    return x + {}\n"
TOP = """
from hornbeam.middle import a
from hornbeam.folder import (  # (unused)
    first,
    second as other,
)
from hornbeam.front import name
import os, hornbeam.whole
if TYPE_CHECKING:
    from hornbeam.unused_type import Type
def factory():
    from hornbeam.inner import d
    return '''
from hornbeam.unused_text import e
'''
"""
SOURCES = {
    "top.py": TOP,
    "middle.py": "from hornbeam.folder.deep import b\n",
    "folder/deep.py": "from hornbeam.top import c\n",
    "front/__init__.py": "from hornbeam.front.behind import name\n",
} | dict.fromkeys(
    [
        *("folder/first.py", "folder/second.py", "front/behind.py", "whole.py", "inner.py"),
        *("folder/unused.py", "unused_type.py", "unused_text.py"),
    ],
    "",
)


def forget_sources(imported_at=math.inf):
    cache._IMPORTED_AT = imported_at
    cache.source_digest.cache_clear()
    cache._read_module.cache_clear()
    cache._file_of.cache_clear()
    cache._import_index.cache_clear()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HORNBEAM_PRECOMPILED", "0")
    yield
    forget_sources()


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SOURCE_ROOT", tmp_path)
    for name, source in SOURCES.items():
        path = tmp_path / "hornbeam" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    return tmp_path / "hornbeam"


def digest_and_parses(package):
    """As a new process finds it, and the number of sources that it has to parse."""
    forget_sources()
    with mock.patch.object(cache.ast, "parse", wraps=cache.ast.parse) as parse:
        return cache.source_digest(package / "top.py"), parse.call_count


@pytest.mark.parametrize("edited", SOURCES)
def test_the_key_follows_imports(package, edited):
    before, _ = digest_and_parses(package)
    (package / edited).write_text(SOURCES[edited] + "LIMIT = 2\n")
    after, n_parsed = digest_and_parses(package)
    assert (after == before, n_parsed) == ((True, 0) if "unused" in edited else (False, 1))


def test_an_import_that_is_added_is_followed(package):
    digest_and_parses(package)
    (package / "middle.py").write_text(SOURCES["middle.py"] + "import hornbeam.folder.unused\n")
    before, _ = digest_and_parses(package)
    (package / "folder/unused.py").write_text("LIMIT = 2\n")
    assert digest_and_parses(package)[0] != before


def test_a_damaged_index_of_imports_is_made_again(package):
    first = digest_and_parses(package)
    (index,) = cache.folders()[0].iterdir()
    index.write_bytes(index.read_bytes()[:100])
    assert [digest_and_parses(package) for _ in range(2)] == [first, (first[0], 0)]


def test_a_source_that_changed_after_the_import_matches_no_entry(tmp_path):
    path, digests = tmp_path / "upgraded.py", set()
    path.write_text("")
    for imported_at in (0, 0, math.inf):
        forget_sources(imported_at)
        digests.add(cache.source_digest(path))
    assert len(digests) == 3


def test_a_source_that_was_overwritten_on_windows_is_noticed(tmp_path):
    """There, ``st_ctime`` is when the file was created."""
    forget_sources(imported_at=time.time() - 60)
    for age, is_noticed in (30, True), (90, False):
        with mock.patch.object(Path, "stat", return_value=mock.Mock(st_ctime=0, st_mtime=time.time() - age)):
            assert cache._changed_since_import(tmp_path) is is_noticed


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes a kernel that adds a number, and imports it as a new process would."""

    def load_kernel(addend):
        path = tmp_path / "adding.py"
        path.write_text(KERNEL.format(addend))
        forget_sources()
        specification = importlib.util.spec_from_file_location("adding", path)
        module = importlib.util.module_from_spec(specification)
        monkeypatch.setitem(sys.modules, "adding", module)
        specification.loader.exec_module(module)
        return module.add

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return load_kernel


def result_and_hit(kernel):
    with mock.patch.object(notice, "announce") as announce:
        return kernel(1), not announce.called


def test_a_kernel_compiles_once_for_each_version_of_its_source(load):
    assert [result_and_hit(load(addend)) for addend in (1, 1, 2, 2)] == [(2, False), (2, True), (3, False), (3, True)]


def test_a_kernel_compiles_again_with_another_compiler(load, monkeypatch):
    load(1)(1)
    monkeypatch.setattr(cache, "tools_digest", lambda: "another Numba")
    assert result_and_hit(load(1)) == (2, False)


def test_long_names_get_files_of_their_own_that_fit_a_path_on_windows(load):
    function = load(1).function
    variants = [letter + "x" * 200 for letter in "ab"]
    for variant in variants:
        assert cache.KernelCache(function, variant).fetch((), variant.upper) == variant.upper()
    lengths = [len(entry.name) for entry in cache.folders()[0].glob("*.nbc")]
    assert len(lengths) == 2
    assert max(lengths) <= 80


def test_installs_that_share_a_folder_keep_each_others_entries(load):
    assert [result_and_hit(load(addend)) for addend in (1, 2, 1)] == [(2, False), (3, False), (2, True)]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:100], lambda whole: whole[:200] + bytes(300) + whole[500:]],
    ids=["empty", "cut off", "zeros within"],
)
def test_a_damaged_entry_is_replaced(load, damage):
    load(1)(1)
    (entry,) = cache.folders()[0].glob("adding.*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [result_and_hit(load(1)) for _ in range(2)] == [(2, False), (2, True)]


def test_a_folder_that_cannot_be_written_only_costs_a_compilation(load, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "adding.py" / "below a file"))
    assert [result_and_hit(load(1)) for _ in range(2)] == [(2, False)] * 2
