"""The modules named ``xgboost`` and ``xgboost.*``, which hold Hornbeam's own classes and functions."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

XGBOOST_VERSION = "3.5.0"  # the metadata in the folder ``path`` repeats it

_SOURCES = {
    "xgboost": "hornbeam",
    "xgboost.callback": "hornbeam.callback",
    "xgboost.collective": "hornbeam.collective",
    "xgboost.compat": "hornbeam.api.patching.compat",
    "xgboost.config": "hornbeam.config",
    "xgboost.core": "hornbeam.core",
    "xgboost.dask": "hornbeam.dask",
    "xgboost.interpret": "hornbeam.interpret",
    "xgboost.objective": "hornbeam.objective",
    "xgboost.plotting": "hornbeam.plotting",
    "xgboost.sklearn": "hornbeam.sklearn",
    "xgboost.spark": "hornbeam.spark",
    "xgboost.spark.estimator": "hornbeam.spark",
    "xgboost.tracker": "hornbeam.tracker",
    "xgboost.training": "hornbeam.training",
}
"""Each stand-in, and the module whose names it has."""

_RENAMED = {
    "xgboost.core": ("Booster", "DMatrix", "ExtMemQuantileDMatrix", "QuantileDMatrix"),
    "xgboost.sklearn": ("XGBClassifier", "XGBModel", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker", "XGBRegressor"),
}
"""The classes that give XGBoost's module as theirs, since many tools know a model by the text of its class's name."""

_TRAIN_USERS = {"xgboost": "hornbeam", "xgboost.sklearn": "hornbeam.sklearn.model"}
"""The stand-ins whose ``train`` MLflow replaces to record training, and where Hornbeam's users and ``fit`` find it."""


class _TrainingModule(ModuleType):
    """Replacing its ``train`` replaces Hornbeam's too."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "train":
            setattr(sys.modules[_TRAIN_USERS[self.__name__]], name, value)


class StandInImporter:
    """Finds and makes the stand-ins. Any other submodule of ``xgboost`` is not found, even if XGBoost is installed."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in _SOURCES:
            return None
        is_package = any(other.startswith(f"{name}.") for other in _SOURCES)
        origin = Path(__file__).with_name("path") / "xgboost.py"
        spec = ModuleSpec(name, self, origin=str(origin), is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _TrainingModule(spec.name) if spec.name in _TRAIN_USERS else ModuleType(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        source = import_module(_SOURCES[module.__name__])
        # The names are copied, because tools that replace a function look for it in the module's dictionary.
        vars(module).update(
            {
                name: value
                for name, value in vars(source).items()
                if not name.startswith("_") and not isinstance(value, ModuleType)
            },
            __doc__=source.__doc__,
        )
        for name in _RENAMED.get(module.__name__, ()):
            renamed = getattr(module, name)
            renamed.__module__ = _ModuleName(module.__name__)
        if module.__name__ == "xgboost":
            _complete_package(module, source)
        if module.__name__ == "xgboost.core":
            vars(module)["__getattr__"] = _refuse_c_library
        if module.__name__ == "xgboost.sklearn":
            estimators = vars(sys.modules[_TRAIN_USERS[module.__name__]])
            vars(module).update({name: estimators[name] for name in ("Booster", "DMatrix", "QuantileDMatrix", "train")})


class _ModuleName(str):
    """A class's ``__module__`` that reads as XGBoost's, but is pickled as Hornbeam's.

    A pickle holds Hornbeam's state, so it must find Hornbeam's class in a process without the patch.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("hornbeam",)


def _complete_package(package: ModuleType, hornbeam: ModuleType) -> None:
    estimators = _RENAMED["xgboost.sklearn"]
    vars(package).update(
        __version__=XGBOOST_VERSION,
        __all__=[name for name in hornbeam.__all__ if name in vars(package)] + ["RabitTracker", *estimators],
        __getattr__=partial(_lazy_name, hornbeam),
        __dir__=lambda: sorted({*vars(package), *package.__all__}),
    )
    import_module("xgboost.core")


def _refuse_c_library(name: str) -> NoReturn:
    """onnxmltools imports ``_LIB``. Python would replace the message of an ``AttributeError``."""
    if name == "_LIB":
        raise ImportError(
            "Hornbeam is standing in for XGBoost, and has no C library for this package to call. "
            "To export a model to ONNX, call its to_onnx()"
        )
    raise _absent("xgboost.core", name)


def _absent(module: str, name: str) -> AttributeError:
    return AttributeError(f"module {module!r} has no attribute {name!r} (Hornbeam is standing in for XGBoost)")


def _lazy_name(hornbeam: ModuleType, name: str) -> Any:
    """A submodule, or one of the names that Hornbeam imports at first use."""
    if f"xgboost.{name}" in _SOURCES:
        return import_module(f"xgboost.{name}")
    if name.startswith("_") or not hasattr(hornbeam, name):
        raise _absent("xgboost", name)
    value = getattr(hornbeam, name)
    setattr(sys.modules["xgboost"], name, value)
    return value
