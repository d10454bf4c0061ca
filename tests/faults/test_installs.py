"""The kernel cache under real processes, with a copy of the package and one tiny kernel in it."""

import os
import shutil
from pathlib import Path

import pytest

import hornbeam

HELPER = """
from hornbeam.runtime.jit.decorators import helper
@helper
def amount():
    return {}
"""
KERNEL = """
from hornbeam.amounts import amount
from hornbeam.runtime.jit.decorators import kernel
@kernel
def add(number) -> int:
    return number + amount()
"""
IMPORT = "import sys\nfrom hornbeam.adding import add\n"
REPORT = "print(add(1), 'compiled' if 'numba' in sys.modules else 'loaded')\n"
WITHOUT_PRIVILEGE = """
import ctypes
assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
"""  # gives up all capabilities, so that permissions bind root too


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "site" / "hornbeam"
    runtime = Path(hornbeam.__file__).with_name("runtime")
    shutil.copytree(runtime, folder / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in {"__init__": "", "amounts": HELPER.format(1), "adding": KERNEL}.items():
        (folder / f"{name}.py").write_text(source)
    (tmp_path / "home").mkdir()
    return folder


@pytest.fixture
def launch(start, package, tmp_path):
    places = {"PYTHONPATH": package.parent, "HOME": tmp_path / "home", "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    return lambda script, *arguments: start(script, *arguments, **places)


def test_four_processes_fill_an_empty_cache(launch, finish, package, tmp_path):
    meet = "import os, sys, time\nos.mkdir(f'{sys.argv[1]}/{os.getpid()}')\n"
    meet += "while len(os.listdir(sys.argv[1])) < 4: time.sleep(0.001)\n"
    children = [launch(IMPORT + meet + REPORT, tmp_path / "home") for _ in range(4)]
    assert [finish(child)[0] for child in children] == ["2"] * 4
    assert [file.suffix for file in package.glob("__pycache__/adding.add.*")] == [".nbc"]
    assert finish(launch(IMPORT + REPORT)) == ["2", "loaded"]


def test_an_upgrade_that_keeps_sizes_and_dates_leaves_no_stale_code(launch, finish, package):
    def run():
        return finish(launch("import sys; sys.dont_write_bytecode = True\n" + IMPORT + REPORT))

    assert run() == ["2", "compiled"]
    old = (path := package / "amounts.py").stat()
    path.write_text(HELPER.format(7))
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert run() == ["8", "compiled"]
    assert len(list(package.glob("__pycache__/adding.add.*"))) == 1


@pytest.mark.parametrize(("home_mode", "second_run"), [(0o755, "loaded"), (0o555, "compiled")])
def test_a_read_only_install_caches_at_home_or_not_at_all(launch, finish, package, tmp_path, home_mode, second_run):
    package.chmod(0o555)
    (tmp_path / "home").chmod(home_mode)
    runs = [finish(launch(WITHOUT_PRIVILEGE + IMPORT + REPORT)) for _ in range(2)]
    assert runs == [["2", "compiled"], ["2", second_run]]
    assert not (package / "__pycache__").exists()


def test_a_full_disk_leaves_nothing_in_the_cache(launch, finish, package):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert finish(launch(IMPORT + limit + REPORT)) == ["2", "compiled"]
    assert not list(package.glob("__pycache__/adding.add.*"))


def test_a_cache_that_came_with_a_read_only_install_is_used(launch, finish, package, tmp_path):
    assert finish(launch(IMPORT + REPORT)) == ["2", "compiled"]
    for folder in package, package / "__pycache__", tmp_path / "home":
        folder.chmod(0o555)
    assert finish(launch(WITHOUT_PRIVILEGE + IMPORT + REPORT)) == ["2", "loaded"]
