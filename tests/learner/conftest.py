import pytest

from hornbeam.runtime.parallel import cpus


@pytest.fixture
def many_cpus(monkeypatch):
    """Lifts the cap on threads, so that a small machine runs as many as a test asks for."""
    monkeypatch.setattr(cpus, "usable_cpus", lambda: 8)
