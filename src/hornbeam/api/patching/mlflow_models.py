"""Making the models that MLflow logs in a patched process work on a server, which is not patched.

``mlflow.xgboost`` logs a model file and requires XGBoost, which is right for most models. Some must bring Hornbeam and
the patch with them: those whose data the real XGBoost cannot read or would score differently, and pipelines, which hold
Hornbeam's objects.
"""

import inspect
import io
import json
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from hornbeam.api.booster import Booster, as_booster
from hornbeam.api.patching.hooks import after_import
from hornbeam.data.schema import NO_RULES, Schema
from hornbeam.model.formats.labels import portable_names


def adapt_mlflow() -> None:
    after_import("mlflow.models", _name_hornbeam_by_url)
    after_import("mlflow.xgboost", lambda: _log_hornbeam_if("mlflow.xgboost", _differs_in_xgboost))
    after_import("mlflow.sklearn", lambda: _log_hornbeam_if("mlflow.sklearn", _holds_a_booster))


def _requirement() -> str:
    """Hornbeam is not on PyPI, where its bare name would fetch nothing, or somebody else's package."""
    from importlib.metadata import distribution

    installed = distribution("hornbeam")
    record = installed.read_text("direct_url.json")
    if record is None:  # it came from an index, which must be the team's own
        return f"hornbeam=={installed.version}"
    origin = json.loads(record)
    if checkout := origin.get("vcs_info"):
        return f"hornbeam @ {checkout['vcs']}+{origin['url']}@{checkout['commit_id']}"
    return f"hornbeam @ {origin['url']}"


def _name_hornbeam_by_url() -> None:
    """Wrap the function from which all of MLflow's flavors get their requirements."""
    models = vars(sys.modules["mlflow.models"])
    infer = models["infer_pip_requirements"]

    @wraps(infer)
    def infer_with_url(*arguments: Any, **options: Any) -> list[str]:
        return [_requirement() if line.startswith("hornbeam==") else line for line in infer(*arguments, **options)]

    models["infer_pip_requirements"] = infer_with_url


def _log_hornbeam_if(flavor: str, needs_hornbeam: Callable[[Any], bool]) -> None:
    """Wrap a flavor's ``save_model``, which ``log_model`` and autologging call too."""
    module = vars(sys.modules[flavor])
    save = module["save_model"]

    @wraps(save)
    def save_with_hornbeam(*arguments: Any, **options: Any) -> Any:
        call = inspect.signature(save).bind(*arguments, **options)
        if needs_hornbeam(call.args[0]):
            _add_hornbeam(call.arguments)
        return save(*call.args, **call.kwargs)

    module["save_model"] = save_with_hornbeam


def _add_hornbeam(arguments: dict[str, Any]) -> None:
    """MLflow puts the files of ``code_paths`` on the server's import path. Requirements given in full are kept."""
    patch_file = sys.modules["xgboost"].__file__
    arguments["code_paths"] = list(dict.fromkeys([*(arguments.get("code_paths") or ()), patch_file]))
    if arguments.get("pip_requirements") is None and arguments.get("conda_env") is None:
        extra = arguments.get("extra_pip_requirements") or []
        extra = [f"-r {extra}"] if isinstance(extra, str) else list(extra)  # a string is a file's path
        if not any(line.startswith("hornbeam") for line in extra):
            extra.append(_requirement())
        arguments["extra_pip_requirements"] = extra


def _differs_in_xgboost(model: Any) -> bool:
    if not hasattr(model, "to_xgboost"):  # XGBoost has no counterpart of an Auto estimator
        return True
    try:
        booster = as_booster(model)
        booster.to_xgboost()  # this refuses a value of ``missing``, which XGBoost does not read from a file
        model.to_xgboost()
    except ValueError:
        return True
    return _needs_converted_data(booster._model.schema)


def _needs_converted_data(schema: Schema) -> bool:
    """Whether XGBoost would want the model's columns in another form than they had in training.

    All category labels count. XGBoost takes them only in a categorical column of strings or int64, and a model's file
    does not say whether its column was one. A server also gets plain values, and XGBoost takes plain numbers for codes.
    """
    names = schema.names or ()
    return (
        any(not levels.coded for levels in schema.categories.values())
        or bool(schema.kinds)  # dates, times and durations
        or portable_names(names) != list(names)
        or schema.rules != NO_RULES  # Hornbeam parses or cleans some values
    )


def _holds_a_booster(model: Any) -> bool:
    """Pickling visits every object that saving would."""
    import cloudpickle

    class Search(cloudpickle.Pickler):  # type: ignore[misc]
        found = False

        def persistent_id(self, value: object) -> str | None:
            self.found |= isinstance(value, Booster)
            return "left out" if self.found else None

    search = Search(io.BytesIO())
    search.dump(model)
    return search.found
