"""Kernels check no index, so the tests that reach them run again with the checks compiled in."""

import pytest

PYTEST = "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider"
FOLDERS = (
    "runtime",
    "data",  # reading, parsing text, and binning
    "model",  # prediction, SHAP values and model files
    "learner",  # objectives, metrics and tree growth
    "io",  # parsing tables' files
    "properties",
)


def test_the_checks_are_compiled_in_when_asked_for(python):
    script = "from hornbeam.runtime.jit import machine; print(machine.target().checks_bounds)"
    assert python("-c", script, NUMBA_BOUNDSCHECK="1").split() == ["True"]
    python(*PYTEST, "tests/runtime/jit/test_failures.py", NUMBA_BOUNDSCHECK="1")


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS)
def test_no_index_is_out_of_bounds(python, folder):
    python(*PYTEST, f"tests/{folder}", NUMBA_BOUNDSCHECK="1")
