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


@pytest.mark.parametrize(
    "path",
    [
        "tests/model/formats/test_saving.py",
        "tests/io/test_formats.py",
        "tests/io/test_table_files.py",
        "tests/runtime/parallel",
        "tests/distributed/test_channel.py",
        "tests/distributed/test_collective.py",
    ],
)
def test_files_threads_and_links_pass_their_tests(windows, path):
    needs_links = "test_an_input_is_not_an_output_under_any_name"  # Wine 8 only pretends to make a symbolic link
    windows("-X", "utf8", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", f"not {needs_links}", path)
