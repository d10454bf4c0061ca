"""Another version of Numba, which lies with its own llvmlite and NumPy in the folder that OTHER_NUMBA names."""

import os
from pathlib import Path

import pytest

from tests.builds.digests import differences


@pytest.fixture(scope="module")
def other_python(python):
    folder = Path(os.environ["OTHER_NUMBA"])
    search_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))

    def run(*arguments):
        return python(*arguments, PYTHONPATH=search_path, HORNBEAM_PRECOMPILED="0")

    assert Path(run("-c", "import numba; print(numba.__file__)").strip()).is_relative_to(folder)
    return run


def test_every_kernel_compiles(other_python):
    assert "The cache is ready" in other_python("-m", "hornbeam", "warmup")


def test_it_gives_the_same_bits(python, other_python):
    assert differences(python("-m", "tests.builds.digests"), other_python("-m", "tests.builds.digests")) == []


def test_the_compiler_passes_its_tests(other_python):
    other_python("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", "tests/runtime", "tests/gpu/test_ptx.py")
