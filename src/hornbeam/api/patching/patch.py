"""The switch that makes ``import xgboost`` give Hornbeam."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

from hornbeam.api.patching.hooks import after_import, install_finder
from hornbeam.api.patching.mlflow_models import adapt_mlflow
from hornbeam.api.patching.modules import StandInImporter
from hornbeam.api.patching.shap_explainers import adapt_shap

_FOLDER = str(Path(__file__).with_name("path"))


def patch_xgboost() -> None:
    """Make ``import xgboost`` give Hornbeam, so that code and tools written for XGBoost run without edits.

    Call it before importing anything that imports XGBoost, which need not be installed. It lasts until the process
    ends, and changes nothing on disk. A second call does nothing.

    It also holds in the workers of joblib and Dask, and in those that ``multiprocessing`` starts afterwards. It does
    not reach Spark's workers, or programs that ``subprocess`` starts.

    Raises
    ------
    RuntimeError
        If the real XGBoost has already been imported.

    Examples
    --------
    >>> import hornbeam
    >>> hornbeam.patch_xgboost()
    >>> import xgboost
    >>> xgboost.Booster is hornbeam.Booster
    True
    """
    if (imported := sys.modules.get("xgboost")) is not None:
        if isinstance(getattr(imported, "__loader__", None), StandInImporter):
            return
        raise RuntimeError(
            "the real XGBoost has already been imported, so Hornbeam cannot stand in for it. Call "
            "hornbeam.patch_xgboost() before importing xgboost or any package that does, or start the program with "
            "`hornbeam run`. In a notebook, restart the kernel and run `%load_ext hornbeam` first"
        )
    sys.modules.pop("xgboost", None)  # None there forbids the import
    install_finder(StandInImporter())
    import_module("xgboost")
    after_import("hornbeam.sklearn", _stand_in_for_estimators)
    adapt_mlflow()
    adapt_shap()
    if _FOLDER not in sys.path:  # otherwise this process is a worker, and its parent has done the rest
        # New workers inherit sys.path. Its first entry stays the script's folder, unless that would hide ours.
        sys.path.insert(0 if PathFinder.find_spec("xgboost", sys.path[:1]) else 1, _FOLDER)
        _restart_joblib_workers()
        after_import("distributed", lambda: import_module("hornbeam.api.patching.dask_workers").patch_all_clients())


def _stand_in_for_estimators() -> None:
    """Tools such as shap look for this module in ``sys.modules``, even if the estimator came from ``hornbeam``."""
    if "xgboost.sklearn" not in sys.modules:  # to wait for another thread that is importing it could deadlock
        import_module("xgboost.sklearn")


def _restart_joblib_workers() -> None:
    """Let the workers that joblib keeps between calls finish and end. Its next call starts new ones."""
    for name in ("joblib.externals.loky", "loky"):
        if name in sys.modules and sys.modules["multiprocessing"].active_children():
            sys.modules[name].get_reusable_executor(reuse=True).shutdown(wait=True)


def load_ipython_extension(shell: object) -> None:
    """``%load_ext hornbeam`` calls ``patch_xgboost``."""
    patch_xgboost()
