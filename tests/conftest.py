import importlib.metadata
import re
import sys
from pathlib import Path

import pytest
from packaging.version import Version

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


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "newest_xgboost: needs XGBoost 3.5, and is left out where an older one is installed"
    )


def has_old_xgboost():
    installed = next(importlib.metadata.distributions(name="xgboost"), None)  # 3.5 has no package xgboost-cpu
    return installed is None or Version(installed.version) < Version("3.5")


@pytest.hookimpl(tryfirst=True)  # before -m reads the markers
def pytest_collection_modifyitems(config, items):
    """Mark the tests that compare with XGBoost. Those that need 3.5 run in `make test-newest-xgboost`.

    A run that asks for the marked tests keeps those too, so it fails if it has been given an older XGBoost.
    """
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if "xgboost" in item.fixturenames or any(isinstance(each, str) and each == "xgboost" for each in parameters):
            item.add_marker("xgboost")
    if has_old_xgboost() and config.getoption("markexpr") != "xgboost":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("newest_xgboost")])
        items[:] = [item for item in items if not item.get_closest_marker("newest_xgboost")]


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
