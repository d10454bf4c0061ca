import functools

import pytest

from hornbeam.learner.backends.choice import backend_for


@functools.cache
def has_gpu():
    try:
        backend_for("cuda")
    except ValueError:
        return False
    return True


@pytest.fixture
def real_gpu():
    if not has_gpu():
        pytest.skip("there is no GPU here")


@pytest.fixture
def without_gpu():
    if has_gpu():
        pytest.skip("there is a GPU here")


@pytest.fixture
def cuda(monkeypatch):
    """The device's name. Where there is no GPU, it stands for the simulator."""
    if not has_gpu():
        from tests.gpu.simulator import Simulator

        monkeypatch.setattr("hornbeam.learner.backends.gpu.Device", Simulator)
    yield "cuda"
    if not has_gpu():
        backend_for.cache_clear()
