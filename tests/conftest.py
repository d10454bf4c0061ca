import re
import sys
from pathlib import Path

import pytest

from hornbeam.runtime.jit import notice

notice.silence()  # or the first test that compiles would find it in its output

# The reasons for a skip that no installing would remove.
UNAVOIDABLE_SKIPS = [
    "there is (no|a) GPU here",
    "could not import '(cupy|torch)'",  # for a GPU's arrays
    "the folder of real tables is not here",
    "this processor lacks",
    "network namespaces need root",
    "these Pythons start no thread",
    "this polars reads periods",
    "SCIPY_ARRAY_API is not set|does not have a decision_function",  # scikit-learn's checks that do not apply
    *(["(?i:xgboost)"] if sys.version_info < (3, 12) else []),
]


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail tests that lack something that can be installed")


def fail_if_avoidably_skipped(report, config):
    if config.getoption("strict_skips") and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if not re.search("|".join(UNAVOIDABLE_SKIPS), reason):
            report.outcome = "failed"
            report.longrepr = f"{reason}\nInstall what it needs in .ci/run, or list the reason in tests/conftest.py."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_if_avoidably_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_avoidably_skipped((yield), collector.config)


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
