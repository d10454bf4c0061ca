"""The kernel cache under real processes, with a copy of the package and one tiny kernel in it."""

import compileall
import os
import shutil
from pathlib import Path

import pytest

import hornbeam
from hornbeam.runtime.jit import machine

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
    places |= {"HORNBEAM_PRECOMPILED": None, "NUMBA_BOUNDSCHECK": None}
    return lambda script, *arguments, **variables: start(script, *arguments, **places | variables)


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


def zipped(package):
    return shutil.make_archive(package.parent.with_name("files"), "zip", package.parent)


def without_sources(package):
    folder = package.parent.with_name("bytecode")
    shutil.copytree(package, folder / "hornbeam", dirs_exist_ok=True)
    compileall.compile_dir(folder, force=True, legacy=True, quiet=1)
    for source in folder.rglob("*.py"):
        source.unlink()
    return folder


@pytest.mark.parametrize("pack", [zipped, without_sources])
def test_a_zip_file_or_bytecode_is_cached_until_a_helper_changes(launch, finish, package, pack):
    runs = []
    for amount in 1, 7:
        (package / "amounts.py").write_text(HELPER.format(amount))
        path = pack(package)
        runs += [finish(launch(IMPORT + REPORT, PYTHONPATH=path)) for _ in range(2)]
    assert runs == [["2", "compiled"], ["2", "loaded"], ["8", "compiled"], ["8", "loaded"]]


@pytest.fixture
def precompile(launch, finish, package, tmp_path):
    """Gives the package the code that a build would, after some lines and with some variables."""

    def build(prelude="", **variables):
        keep = f"""
from hornbeam.runtime.jit.decorators import all_entry_points
import shutil
for entry in all_entry_points:
    for name, path in entry.cache.files.items():
        shutil.copy(path, "{package}/_precompiled/" + name)
"""
        (package / "_precompiled").mkdir()
        finish(launch(prelude + IMPORT + REPORT + keep, NUMBA_CACHE_DIR=tmp_path / "build", **variables))

    return build


def test_precompiled_code_is_read_whatever_the_cache_and_from_a_zip_file(launch, finish, precompile, package, tmp_path):
    precompile()
    for variables in {}, {"NUMBA_CACHE_DIR": tmp_path / "home"}, {"PYTHONPATH": zipped(package)}:
        assert finish(launch(IMPORT + REPORT, **variables)) == ["2", "loaded"]
    assert not list((tmp_path / "home").rglob("*.nbc"))


@pytest.mark.skipif(not machine.baseline_target(), reason="this processor lacks AVX2")
def test_a_baselines_code_stands_in_for_the_processors_own(launch, finish, precompile):
    precompile(NUMBA_CPU_NAME=machine.baseline_target().cpu)
    assert finish(launch(IMPORT + REPORT)) == ["2", "loaded"]


@pytest.mark.parametrize(
    "variables", [{"NUMBA_BOUNDSCHECK": 1}, {"NUMBA_CPU_NAME": "generic"}, {"HORNBEAM_PRECOMPILED": 0}], ids=str
)
def test_precompiled_code_is_ignored_under_other_settings(launch, finish, precompile, variables):
    precompile()
    assert finish(launch(IMPORT + REPORT, **variables)) == ["2", "compiled"]


def test_precompiled_code_is_ignored_once_the_source_changes(launch, finish, precompile, package):
    precompile()
    (package / "amounts.py").write_text(HELPER.format(70))
    assert finish(launch(IMPORT + REPORT)) == ["71", "compiled"]


def test_another_compilers_code_is_used_but_never_linked_with_this_ones(launch, finish, precompile, package):
    subroutine = "from hornbeam.runtime.jit.subroutines import subroutine\n@subroutine\ndef amount() -> int: return 1"
    (package / "amounts.py").write_text(subroutine)
    (package / "other.py").write_text(KERNEL)
    precompile("import llvmlite; llvmlite.__version__ += '.1'\n")
    assert finish(launch(IMPORT + REPORT)) == ["2", "loaded"]
    assert finish(launch(IMPORT.replace("adding", "other") + REPORT)) == ["2", "compiled"]
    assert len(list(package.glob("__pycache__/amounts.amount.*"))) == 1


def test_damaged_precompiled_code_is_compiled_again(launch, finish, precompile, package):
    precompile()
    for file in (package / "_precompiled").iterdir():
        file.write_bytes(file.read_bytes()[:100])
    assert finish(launch(IMPORT + REPORT)) == ["2", "compiled"]
