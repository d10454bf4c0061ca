"""Telling objects of the real XGBoost from ours, without importing it."""

import sys


def refuse_xgboost_object(value: object, name: str) -> None:
    """Raise an error that names the remedies, if the value is an instance of the real XGBoost's class of that name.

    ``name`` is the same in both packages, as "DMatrix" or "callback.TrainingCallback" is.
    """
    theirs = _class_in("xgboost", name)
    if theirs is not None and theirs is not _class_in("hornbeam", name) and isinstance(value, theirs):
        raise ValueError(
            f"this {type(value).__name__} is an xgboost.{name} of the real XGBoost, which Hornbeam cannot use; use "
            f"hornbeam.{name}, or call hornbeam.patch_xgboost() before xgboost is imported"
        )


def _class_in(package: str, name: str) -> type | None:
    found: object = sys.modules.get(package)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else None
