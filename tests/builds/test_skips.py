"""With ``--strict-skips``, as in CI, a test may not be skipped for want of something that can be installed."""

import subprocess
import sys
from pathlib import Path

import pytest

SAMPLE = """
import pytest
def test_program(): pytest.skip("dot is not installed")
@pytest.mark.skipif(True, reason="chromium is not on PATH")
def test_marked(): pass
def test_gpu(): pytest.skip("there is no GPU here")
def test_tables(shared_data): pass
@pytest.mark.xfail
def test_known(): assert False
"""


@pytest.mark.parametrize(
    ("options", "summary"),
    [([], "5 skipped, 1 xfailed in"), (["--strict-skips"], "1 failed, 2 skipped, 1 xfailed, 2 errors in")],
)
def test_only_what_cannot_be_installed_may_be_missing(tmp_path, options, summary):
    folder = tmp_path / "checkout" / "tests"
    folder.mkdir(parents=True)
    (folder / "conftest.py").write_bytes((Path(__file__).parents[1] / "conftest.py").read_bytes())
    (folder / "test_sample.py").write_text(SAMPLE)
    (folder / "test_package.py").write_text("import pytest\npytest.importorskip('no_such_package')\n")
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors", *options]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.stdout.splitlines()[-1].startswith(summary), result.stdout
