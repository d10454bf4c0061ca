"""A page's shell lines. Those of ``hornbeam`` are run; those that install or take minutes are only checked."""

import argparse
import itertools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
import warnings
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest

from hornbeam.cli.main import main
from scripts.tasks import TASKS
from tests.docs.pages import ROOT, text_of

EXTRAS = set(tomllib.loads(text_of("pyproject.toml"))["project"]["optional-dependencies"])
_OUTPUT_FLAGS = ("--model", "--output", "--report")


def commands_in(code):
    """Each command's words, without comments and without the variables set before it."""
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [list(itertools.dropwhile(re.compile(r"[A-Z_]+=").match, words)) for words in lines if words]


def follow(words):
    match [Path(words[0]).name, *words[1:]]:
        case ["hornbeam", "run", *arguments]:  # it takes over its process
            _run_python(["-m", "hornbeam", "run", *arguments])
        case ["python", script, *arguments] if script.endswith(".py") and Path(script).exists():  # the page wrote it
            _run_python([script, *arguments])
        case ["hornbeam", *arguments] | ["python", "-m", "hornbeam", *arguments]:
            _run_hornbeam(arguments)
        case ["pip", "install", *arguments] | ["python", "-m", "pip", "install", *arguments]:
            check_install(arguments)
        case ["make", *arguments]:
            _check_make(arguments)
        case ["python" | "python3", "-m", "scripts.tasks", task, *arguments]:
            assert task in TASKS
            if task == "bench":
                _check_options("benchmarks", arguments)
        case ["python", "-m", module, *arguments] if module.startswith("benchmarks"):
            _check_options(module, arguments)
        case ["python", "-m", module, *_]:
            assert find_spec(module), f"there is no module {module}"
        case _:
            pytest.fail(f"nothing here knows how to check `{shlex.join(words)}`")


def _run_python(arguments):
    finished = subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True)
    sys.stdout.write(finished.stdout)


def _run_hornbeam(arguments):
    outputs = [Path(name) for flag, name in itertools.pairwise(arguments) if flag in _OUTPUT_FLAGS]
    for output in outputs:
        output.unlink(missing_ok=True)
    assert main(arguments) == 0
    assert all(output.stat().st_size for output in outputs)


def check_install(arguments):
    for requirement in arguments:
        if ours := re.match(r"(\.|hornbeam)(?:\[(.*?)\])?( @ )?", requirement):
            assert ours[1] == "." or ours[3], "Hornbeam is not on PyPI, so it needs a path or a URL"
            assert set(re.findall(r"\w+", ours[2] or "")) <= EXTRAS


def _check_make(arguments):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    # Only the path is passed on, or the variables of a `make test` around these tests would reach this make.
    environment = {"PATH": os.environ["PATH"]}
    command = ["make", "--dry-run", *arguments]
    plan = subprocess.run(command, cwd=ROOT, env=environment, check=True, capture_output=True, text=True)
    for line in plan.stdout.splitlines():
        follow(shlex.split(line))


def _check_options(module, arguments):
    """Runs a benchmark as far as the parsing of its options."""
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, *_):
        parse(parser, arguments)
        sys.exit("parsed")

    Path("DIR").mkdir(exist_ok=True)
    with (
        patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),  # that a test has imported the module
        pytest.raises(SystemExit, match="parsed"),
    ):
        runpy.run_module(module, run_name="__main__")
