"""Build the sdist and the wheel into dist/, check their contents, and try Hornbeam in clean environments."""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path
from zipfile import ZipFile

from scripts.environments import ONLY_WHEELS, PROJECT, find_pythons, program_in

METADATA = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
STEM = f"hornbeam-{METADATA['version']}"
SDIST, WHEEL = PROJECT / "dist" / f"{STEM}.tar.gz", PROJECT / "dist" / f"{STEM}-py3-none-any.whl"
ROUTES = {
    "wheel": [str(WHEEL)],
    "git": [f"hornbeam @ git+{PROJECT.as_uri().replace('file://', 'file://localhost')}"],  # old pips need the host
    "lower-bounds": [str(WHEEL), *(needed.replace(">=", "==") for needed in METADATA["dependencies"])],
}


def run(*command: str | Path, folder: Path = PROJECT) -> str:
    """Run a command without the developer's own module path and cache, and return its output."""
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def expect_files(archive: Path, found: set[str], wanted: set[str]) -> None:
    if found != wanted:
        sys.exit(f"{archive.name} lacks {sorted(wanted - found)}, and should not have {sorted(found - wanted)}")
    print(f"{archive.name} has its {len(found)} files", flush=True)


def build() -> None:
    """The wheel is built from the sdist. Each must hold what git tracks, and the wheel its precompiled code too."""
    run(sys.executable, "-m", "build")
    tracked = set(run("git", "ls-files").splitlines())
    with tarfile.open(SDIST) as sdist:
        expect_files(SDIST, {name.removeprefix(f"{STEM}/") for name in sdist.getnames()}, tracked | {"PKG-INFO"})
    package = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    records = ("METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE")
    with ZipFile(WHEEL) as wheel:
        found = {name for name in wheel.namelist() if not name.startswith("hornbeam/_precompiled/")}
        expect_files(WHEEL, found, package | {f"{STEM}.dist-info/{name}" for name in records})


def try_out(python: Path, route: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(python, "-m", "venv", folder / "env")
        installed = program_in(folder / "env", "python")
        run(installed, "-m", "pip", "install", ONLY_WHEELS, *ROUTES[route])
        run(installed, PROJECT / "scripts/first_use.py", folder=folder)
        print(f"{run(installed, '--version').strip()}, {route}: works", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pythons", nargs="+", type=Path, help="oldest first (default: the oldest and newest found)")
    parser.add_argument("--routes", nargs="*", choices=ROUTES, default=list(ROUTES), help="default: all")
    arguments = parser.parse_args()
    found = find_pythons()
    pythons = arguments.pythons or list(dict.fromkeys([found[-1], found[0]]))
    build()
    for route in arguments.routes:
        # Old packages have no wheels for a new Python.
        for python in pythons[:1] if route == "lower-bounds" else pythons:
            try_out(python, route)


if __name__ == "__main__":
    main()
