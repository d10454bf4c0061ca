"""The names that other packages import from ``xgboost.compat``."""

from importlib.util import find_spec

PANDAS_INSTALLED = find_spec("pandas") is not None
SKLEARN_INSTALLED = find_spec("sklearn") is not None
