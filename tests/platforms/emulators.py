"""Sets up the Pythons of other platforms under build/, and runs them. Remove a platform's folder to start afresh."""

import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]

# Compiling under an emulator is slow, so these are a few of the problems in tests/builds/digests.py.
CASES = (
    "large",
    "hist, frame",
    "hist, sparse",
    "lossguide, frame",
    "exact",
    "logistic",
    "tweedie",
    "one_output_per_tree",
    "ranking",
    "auto, fast",
    "auto, default",
)


def run(*command, **variables):
    """Returns the output. Wine's Python needs pipes for all three streams."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        command, cwd=ROOT, env=environment, input="", capture_output=True, errors="replace", check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def require(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    assert not missing, f"{' and '.join(missing)} must be installed: see docs/development.md"


@contextmanager
def made_whole(folder):
    """Remove a folder whose set-up fails, so that the next run does not take it for finished."""
    folder.mkdir(parents=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder)
        raise


def install_wheels(folder, python_version, platforms, *more):
    """Hornbeam's dependencies, and those of the cases, for another platform."""
    options = ["--target", folder, "--only-binary=:all:", "--no-compile", "--python-version", python_version]
    options += [f"--platform={name}" for name in platforms]
    run(sys.executable, "-m", "pip", "install", *options, *DEPENDENCIES, "pandas", "scikit-learn", *more)


def _unpack_debian_arm64(folder):
    """apt keeps its lists in the folder, so the system's own are not touched."""
    state = folder / "apt"
    for name in "lists", "archives":
        (state / name / "partial").mkdir(parents=True)
    (state / "status").touch()
    settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=1"]
    settings += [f"Dir::State={state}", f"Dir::State::status={state / 'status'}", f"Dir::Cache={state}"]
    apt = ["apt-get", "--yes", *(f"--option={setting}" for setting in settings)]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6", "libgomp1")
    for package in state.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, folder / "system")


def arm64_python():
    """A function that runs Debian's Python for ARM64 under qemu, and returns its output."""
    require("qemu-aarch64-static", "apt-get")
    folder = ROOT / "build" / "arm64"
    system = folder / "system"
    interpreter = system / "usr/bin/python3"
    if not folder.exists():
        with made_whole(folder):
            _unpack_debian_arm64(folder)
            version = interpreter.resolve().name.removeprefix("python")
            platforms = [f"manylinux{glibc}_aarch64" for glibc in ("_2_28", "_2_27", "_2_24", "2014")]
            install_wheels(folder / "packages", version, platforms)
    variables = {
        "PYTHONHOME": system / "usr",
        "PYTHONPATH": f"{ROOT / 'src'}:{folder / 'packages'}",
        "NUMBA_CACHE_DIR": folder / "cache",
        "OPENBLAS_CORETYPE": "NEOVERSEN1",  # in place of any that is set for the host
    }
    emulator = "qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", system
    return lambda *arguments: run(*emulator, interpreter, *arguments, **variables)


def _add_random_numbers_library(home):
    """polars needs a function of Windows 10 that Wine 8 lacks. This library forwards it to an older one."""
    definition = home / "bcryptprimitives.def"
    definition.write_text("LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    run("ld", "-m", "i386pep", "--shared", "-e", "0", definition, "-o", definition.with_suffix(".dll"))


def windows_python():
    """A function that runs conda-forge's Python for Windows under Wine, and returns its output."""
    require("wine", "micromamba", "ld")
    folder = ROOT / "build" / "windows"
    home = folder / "python"
    variables = {
        "WINEPREFIX": folder / "wine",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",  # Microsoft's C library; no offer to fetch Mono or Gecko
        "PYTHONPATH": f"Z:{ROOT / 'src'}",
        "NUMBA_CACHE_DIR": f"Z:{folder / 'cache'}",
    }
    if not folder.exists():
        with made_whole(folder):
            run("micromamba", "create", "-y", "-p", home, "--platform", "win-64", "-c", "conda-forge", "python=3.12")
            (home / "DLLs/_wmi.pyd").unlink()  # it crashes under Wine 8, and Python does without it
            _add_random_numbers_library(home)
            # pip reads requirements' markers for the host, so it would leave out the last two.
            more = "pyarrow", "pytest", "python-calamine", "xlsxwriter", "colorama", "tzdata"
            install_wheels(home / "Lib/site-packages", "3.12", ["win_amd64"], *more)
            run("wine", "winecfg", "-v", "win10", **variables)
    return lambda *arguments: run("wine", home / "python.exe", *arguments, **variables)
