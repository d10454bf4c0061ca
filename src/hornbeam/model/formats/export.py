"""Handing a model to XGBoost."""

import math
import re
from typing import Any

from hornbeam.model.formats import files
from hornbeam.model.formats.writing import differences_in_xgboost
from hornbeam.model.model import Model
from hornbeam.runtime.optional import require


def to_xgboost(model: Model) -> Any:
    """An ``xgboost.Booster``, unless it would score the model's own training data differently."""
    causes = differences_in_xgboost(model)
    if not math.isnan(missing := model.schema.missing):
        causes.append(
            f"its Booster cannot remember missing={missing:g} "
            "(train with NaN instead, or load the saved file there and pass missing to every call)"
        )
    if causes:
        raise ValueError(f"XGBoost would score this model differently: {'; '.join(causes)}")
    xgboost = require("xgboost", "to_xgboost")
    has_labels = any(not levels.coded for levels in model.schema.categories.values())
    version = [int(part) for part in re.findall(r"\d+", xgboost.__version__)[:2]]
    if version < [3, 1] and (has_labels or model.forest.n_outputs > 1):
        raise ValueError(
            f"XGBoost {xgboost.__version__} would score this model differently: "
            "category labels and several outputs need version 3.1 or later"
        )
    return xgboost.Booster(model_file=bytearray(files.dumps(model, "ubj")))
