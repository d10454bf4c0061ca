"""Windows on x86-64, under Wine."""

import pytest

from tests.builds.digests import differences
from tests.platforms import emulators


@pytest.fixture(scope="module")
def windows():
    run = emulators.windows_python()
    assert run("-c", "import sys; print(sys.platform)").strip() == "win32"
    return run


def test_it_gives_the_same_bits(python, windows):
    command = "-m", "tests.builds.digests", *emulators.CASES
    assert differences(python(*command), windows(*command)) == []
