import importlib.util
import math
import sys
from unittest import mock

import pytest

from hornbeam.runtime.jit import cache, notice

KERNEL = "from hornbeam.runtime.jit.decorators import kernel\n@kernel\ndef add(x) -> int:\n    return x + {}\n"
SOURCES = {
    "top.py": "from hornbeam.middle import a\nfrom hornbeam.folder import (\n    first,\n    second,\n)\n",
    "middle.py": "from hornbeam.folder.deep import b\n",
    "folder/deep.py": "from hornbeam.top import c\n",
    "folder/first.py": "",
    "folder/second.py": "",
    "folder/unused.py": "",
}


def forget_sources(imported_at=math.inf):
    cache._IMPORTED_AT = imported_at
    cache.source_digest.cache_clear()
    cache._read_module.cache_clear()


@pytest.mark.parametrize("edited", SOURCES)
def test_the_key_follows_imports(tmp_path, monkeypatch, edited):
    monkeypatch.setattr(cache, "_SOURCE_ROOT", tmp_path)
    package = tmp_path / "hornbeam"
    (package / "folder").mkdir(parents=True)
    for name, source in SOURCES.items():
        (package / name).write_text(source)
    forget_sources()
    before = cache.source_digest(package / "top.py")
    (package / edited).write_text(SOURCES[edited] + "LIMIT = 2\n")
    forget_sources()
    assert (cache.source_digest(package / "top.py") == before) == ("unused" in edited)


def test_a_source_that_changed_after_the_import_matches_no_entry(tmp_path):
    path, digests = tmp_path / "upgraded.py", set()
    path.write_text("")
    for imported_at in (0, 0, math.inf):
        forget_sources(imported_at)
        digests.add(cache.source_digest(path))
    assert len(digests) == 3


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

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return load_kernel


def result_and_hit(kernel):
    with mock.patch.object(notice, "announce") as announce:
        return kernel(1), not announce.called


def test_a_kernel_compiles_once_for_each_version_of_its_source(load):
    assert [result_and_hit(load(addend)) for addend in (1, 1, 2, 2)] == [(2, False), (2, True), (3, False), (3, True)]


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
