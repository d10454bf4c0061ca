import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def python():
    """Runs Python with more environment variables, since a process compiles in only one way. Returns its output."""

    def run(*arguments, **variables):
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=Path(__file__).parents[2],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
