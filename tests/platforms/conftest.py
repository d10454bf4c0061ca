"""These tests download other builds of Python or Numba, so `make test` leaves them out. Each file has its own task."""

from tests.builds.conftest import python  # noqa: F401
