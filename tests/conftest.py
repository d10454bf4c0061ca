from pathlib import Path

import pytest

from hornbeam.runtime.jit import notice

notice.silence()  # or the first test that compiles would find it in its output


@pytest.fixture(scope="session")
def xgboost():
    """The oracle, which needs Python 3.12."""
    return pytest.importorskip("xgboost", minversion="3.4")


@pytest.fixture(scope="session")
def shared_data():
    """A folder of real tables beside the checkout. Their licences keep them out of it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the folder of real tables is not here")
    return folder
