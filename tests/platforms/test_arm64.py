"""ARM64 Linux, under qemu. It cannot show faults in the ordering of memory between threads."""

import pytest

from tests.builds.digests import differences
from tests.platforms import emulators


@pytest.fixture(scope="module")
def arm64():
    run = emulators.arm64_python()
    assert run("-c", "import platform; print(platform.machine())").strip() == "aarch64"
    return run


def test_it_gives_the_same_bits(python, arm64):
    command = "-m", "tests.builds.digests", *emulators.CASES
    assert differences(python(*command), arm64(*command)) == []
