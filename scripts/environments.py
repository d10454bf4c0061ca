"""Makes the project's virtual environments, and installs into them what a task needs.

Like ``tasks.py``, it also runs on a Python that is too old for Hornbeam.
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
ONLY_WHEELS = "--only-binary=numba,llvmlite,numpy,scipy"
"""Makes pip fail at once on a Python that these have no wheels for."""


def program_in(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def version_of(python: Path) -> tuple[int, ...]:
    """Empty for what does not run, such as an inactive pyenv shim, and for a pre-release."""
    answer = subprocess.run([python, "--version"], capture_output=True, text=True, check=False)
    match = re.fullmatch(r"Python (\d+)\.(\d+)\.(\d+)\+?", answer.stdout.strip())
    return tuple(map(int, match.groups())) if match else ()


def find_pythons() -> list[Path]:
    """The supported interpreters among this one, those on the PATH and pyenv's, newest first."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]
    named = (path for folder in folders if os.access(folder, os.R_OK) for path in folder.glob("python3*"))
    found = {path.resolve() for path in named if re.fullmatch(r"python3(\.\d+)?", path.name)}
    found.add(Path(sys.executable).resolve())
    versions = {path: version_of(path) for path in sorted(found) if os.access(path, os.X_OK)}
    return sorted((path for path in versions if versions[path] >= OLDEST), key=versions.__getitem__, reverse=True)


def run(*command: str | Path, **variables: str | Path) -> None:
    """Run a command in the project's folder, with more environment variables."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    subprocess.run([str(word) for word in command], cwd=PROJECT, env=environment, check=True)


class Environment:
    """A virtual environment in the project's folder, with an editable install of Hornbeam.

    A new one gets the Python that the variable ``PYTHON`` names, or else the newest for which Numba has wheels.
    """

    def __init__(self, name: str = ".venv") -> None:
        self.folder = PROJECT / name
        self.python = program_in(self.folder, "python")
        if self.folder.exists():
            self._install_hornbeam()
        else:
            self._create()

    def _create(self) -> None:
        chosen = os.environ.get("PYTHON")
        for python in [Path(chosen)] if chosen else find_pythons():
            print(f"Setting up {self.folder.name} with {python}", flush=True)
            try:
                run(python, "-m", "venv", self.folder)
                self._install_hornbeam()
                return
            except (OSError, subprocess.CalledProcessError) as error:
                print(error, file=sys.stderr)
                shutil.rmtree(self.folder, ignore_errors=True)
        sys.exit("Set-up failed. It needs Python 3.11 or later with the venv module, and access to PyPI.")

    def _install_hornbeam(self) -> None:
        self.install("pip", "pip>=25.1")  # the first with --group
        self.install("installed", ONLY_WHEELS, "--editable", ".")

    def _is_done(self, step: str) -> bool:
        stamp = self.folder / f".{step}"
        return stamp.exists() and stamp.stat().st_mtime >= (PROJECT / "pyproject.toml").stat().st_mtime

    def install(self, step: str, *arguments: str | Path) -> None:
        """Run ``pip install``, unless the step of this name has run since pyproject.toml last changed."""
        if not self._is_done(step):
            print(f"{self.folder.name}: pip install", *arguments, flush=True)
            self.run("pip", "install", "--quiet", "--disable-pip-version-check", *arguments)
            (self.folder / f".{step}").touch()

    def install_apart(self, group: str, *options: str) -> Path:
        """Install a dependency group into a folder that Python does not search unless told to, and return that."""
        target = self.folder / group
        if not self._is_done(group):
            shutil.rmtree(target, ignore_errors=True)
        self.install(group, "--target", target, "--no-warn-conflicts", "--group", group, *options)
        return target

    def run(self, module: str, *arguments: str | Path, **variables: str | Path) -> None:
        run(self.python, "-m", module, *arguments, **variables)
