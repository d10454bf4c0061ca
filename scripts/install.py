"""Install Hornbeam in a virtual environment: install.py FOLDER [PYTHON].

A new environment gets the newest Python, on the PATH or in pyenv, for which Numba has wheels.
An existing one is kept. This script itself runs on older Pythons too.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
OLDEST = (3, 11)


def version_of(python: Path) -> tuple[int, ...]:
    """Empty for what does not run, such as an inactive pyenv shim, and for a pre-release."""
    answer = subprocess.run([python, "--version"], capture_output=True, text=True, check=False)
    match = re.fullmatch(r"Python (\d+)\.(\d+)\.(\d+)\+?", answer.stdout.strip())
    return tuple(map(int, match.groups())) if match else ()


def find_pythons() -> list[Path]:
    """Supported interpreters, newest first."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]
    named = (path for folder in folders if os.access(folder, os.R_OK) for path in folder.glob("python3*"))
    found = {path.resolve() for path in named if re.fullmatch(r"python3(\.\d+)?", path.name)}
    versions = {path: version_of(path) for path in sorted(found) if os.access(path, os.X_OK)}
    return sorted((path for path in versions if versions[path] >= OLDEST), key=versions.__getitem__, reverse=True)


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, check=False).returncode == 0


def install(folder: Path) -> bool:
    pip = (str(folder / "bin" / "python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    wheels = "--only-binary=numba,llvmlite,numpy,scipy"
    return succeeds(*pip, "pip>=25.1") and succeeds(*pip, wheels, "--editable", PROJECT)  # 25.1 has --group


def main(folder: Path, pythons: list[Path]) -> str | None:
    """Returns the reason for a failure."""
    if folder.exists():
        return None if install(folder) else f"Could not install into {folder}. Remove it to start afresh."
    for python in pythons or find_pythons():
        print(f"Setting up {folder} with {python}", flush=True)
        if succeeds(python, "-m", "venv", folder) and install(folder):
            return None
        shutil.rmtree(folder, ignore_errors=True)
    return "Set-up failed. It needs Python 3.11 or later with the venv module, and access to PyPI."


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
