"""Build the sdist and the wheel into dist/, check their contents, and try Hornbeam in clean environments."""

import argparse
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path
from zipfile import ZipFile

from scripts.install import PROJECT, find_pythons

METADATA = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
STEM = f"hornbeam-{METADATA['version']}"
SDIST, WHEEL = PROJECT / "dist" / f"{STEM}.tar.gz", PROJECT / "dist" / f"{STEM}-py3-none-any.whl"
ROUTES = {
    "wheel": [str(WHEEL)],
    "git": [f"git+{PROJECT.as_uri()}"],
    "lower-bounds": [str(WHEEL), *(needed.replace(">=", "==") for needed in METADATA["dependencies"])],
}


def run(*command: str | Path, folder: Path = PROJECT) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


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
        installed = folder / "env" / "bin" / "python"
        run(installed, "-m", "pip", "install", "--only-binary=numba,llvmlite,numpy,scipy", *ROUTES[route])
        run(
            "env",
            "-u",
            "PYTHONPATH",
            "-u",
            "NUMBA_CACHE_DIR",
            installed,
            PROJECT / "scripts/first_use.py",
            folder=folder,
        )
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
        for python in (
            pythons[:1] if route == "lower-bounds" else pythons
        ):  # old packages have no wheels for a new Python
            try_out(python, route)


if __name__ == "__main__":
    main()
