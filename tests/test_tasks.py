"""The project's own tasks, which `make` and `python -m scripts.tasks` both run."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

import hornbeam
from scripts import environments, tasks

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The commands that a task runs in a project with an empty .venv. pytest fails with status 3."""
    (tmp_path / ".venv").mkdir()
    (tmp_path / "pyproject.toml").touch()
    os.utime(tmp_path / "pyproject.toml", (0, 0))
    lines = []

    def record(_python, _flag, *words, **_):
        lines.append(" ".join(map(str, words)))
        if words[0] == "pytest":
            raise subprocess.CalledProcessError(3, words)

    monkeypatch.setattr(environments, "PROJECT", tmp_path)
    monkeypatch.setattr(environments, "run", record)
    return lines


def test_make_has_every_task():
    listed = re.search(r"TASKS =(.*?)\n\n", (ROOT / "Makefile").read_text("utf-8"), re.DOTALL)[1]
    assert re.findall(r"[\w-]+", listed) == list(tasks.TASKS)


def test_a_task_passes_on_its_arguments_and_returns_the_status(commands):
    assert tasks.main(["test", "-x", "tests/docs"]) == 3
    assert commands[-1].endswith(" -x tests/docs")


def test_packages_are_installed_again_only_when_the_project_changes(commands, tmp_path):
    def installs():
        commands.clear()
        assert tasks.main(["demo"]) == 0
        return sum(line.startswith("pip install") for line in commands)

    assert [installs(), installs()] == [3, 0]
    os.utime(tmp_path / "pyproject.toml", (2**31 - 1, 2**31 - 1))
    assert installs() == 3


def test_the_package_has_the_projects_version():
    assert hornbeam.__version__ == PYPROJECT["project"]["version"]


def test_the_oldest_numba_that_is_tested_is_the_oldest_that_is_allowed():
    allowed = re.search(r"numba>=([\d.]+)", " ".join(PYPROJECT["project"]["dependencies"]))[1]
    assert PYPROJECT["dependency-groups"]["oldest-numba"][0].startswith(f"numba=={allowed}.0;")
