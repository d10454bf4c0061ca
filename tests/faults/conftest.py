import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

import pytest

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture
def start():
    """Starts a script in a new Python, which does not outlive the test."""

    def start_script(script, *arguments, **environment):
        command = [sys.executable, "-u", "-c", dedent(script), *map(str, arguments)]
        settings = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
        child = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=settings, cwd=Path(__file__).parents[2]
        )
        children.enter_context(child)
        children.callback(child.kill)
        return child

    with ExitStack() as children:
        yield start_script


@pytest.fixture
def finish():
    """Waits for a script to succeed, and gives the words that it printed."""

    def finish_script(child):
        output = child.communicate(timeout=600)[0]
        assert child.returncode == 0
        return output.split()

    return finish_script
