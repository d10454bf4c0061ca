"""Keeping shap's ``TreeExplainer`` right in a patched process.

Without background data it asks the booster for SHAP values. With it, it reads the model's file and walks the trees
itself, and it checks the values only against that walk. So whatever it misses in the file would give wrong values with
no error. That is supplied here, and a model that the walk cannot follow is refused.

Either way shap reads rows by position, so they are first put in the model's terms, as ``shap_inputs`` describes.
"""

import copy
import math
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster
from hornbeam.api.patching.hooks import after_import
from hornbeam.api.patching.shap_inputs import encode_rows, in_frame_order, is_data_frame, moved_columns
from hornbeam.errors import listing
from hornbeam.model.model import Model
from hornbeam.model.tree import LEAF, join_nodes

_MODULE = "shap.explainers._tree"


def adapt_shap() -> None:
    after_import(_MODULE, _adapt_trees)


def _adapt_trees() -> None:
    _complete_models()
    _guard_walks()
    _match_rows()


def _guard_walks() -> None:
    """Wrap the two ways to shap's own walk: an explainer with background data, and its model's ``predict``."""
    module = sys.modules[_MODULE]
    construct = module.TreeExplainer.__init__
    predict = module.TreeEnsemble.predict

    @wraps(construct)
    def construct_if_sound(explainer: Any, model: Any, data: Any = None, *arguments: Any, **options: Any) -> None:
        ours = _model_of(model)
        masker = None if ours is None else _as_masker(data)
        if ours is None or masker is None:
            construct(explainer, model, data, *arguments, **options)
            return
        _check_walkable(ours)
        background = _background_rows(masker)
        columns = moved_columns(ours.schema, background)
        encoded = copy.copy(masker)
        encoded.data = encode_rows(ours, _select(background, columns), _missing_of(model))
        encoded.data_dtypes = []  # shap refuses a categorical type, but only codes are left
        construct(explainer, model, encoded, *arguments, **options)
        explainer.masker = masker  # shap saves this, and constructs the explainer from it again
        explainer._has_moved_background = columns is not None
        if is_data_frame(data):
            vars(explainer).setdefault("data_feature_names", list(data.columns))

    @wraps(predict)
    def predict_if_sound(ensemble: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if (model := _model_of(ensemble)) is not None:
            _check_walkable(model)
            X = encode_rows(model, _select(X, moved_columns(model.schema, X)), _missing_of(ensemble))
        return predict(ensemble, X, *arguments, **options)

    module.TreeExplainer.__init__ = construct_if_sound
    module.TreeEnsemble.predict = predict_if_sound


def _as_masker(background: Any) -> Any:
    """The masker that shap would make of background data. None if there is no data, or if shap refuses its type."""
    from scipy.sparse import issparse

    independent = sys.modules["shap.maskers"].Independent
    if is_data_frame(background) or isinstance(background, np.ndarray | dict) or issparse(background):
        return independent(background)
    return background if type(background) is independent else None


def _background_rows(masker: Any) -> Any:
    """A masker keeps a frame's values apart from its names and types. This puts them together again."""
    if not masker.output_dataframe:
        return masker.data
    frame = sys.modules["pandas"].DataFrame(masker.data, columns=masker.feature_names)
    return frame.infer_objects().astype(dict(getattr(masker, "data_dtypes", {})))


def _match_rows() -> None:
    """Wrap the two methods that compute values. Calling an explainer leads to one of them."""
    explainer = sys.modules[_MODULE].TreeExplainer
    explainer.shap_values = _by_name(explainer.shap_values, n_feature_axes=1)
    explainer.shap_interaction_values = _by_name(explainer.shap_interaction_values, n_feature_axes=2)


def _by_name(explain: Callable[..., Any], n_feature_axes: int) -> Callable[..., Any]:
    """The method, taking a frame's columns in any order and giving its values in that order."""

    @wraps(explain)
    def explain_by_name(explainer: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        model = _model_of(explainer.model)
        if model is None:
            return explain(explainer, X, *arguments, **options)
        if getattr(explainer, "_has_moved_background", False) and not is_data_frame(X):
            raise ValueError(
                f"the background data does not have just the model's columns, {listing(model.schema.names or (), 6)}, "
                "in that order, so the order of these rows' columns is unclear; pass them as a pandas DataFrame"
            )
        columns = moved_columns(model.schema, X)
        rows = _select(X, columns)
        if explainer.data is not None:  # otherwise shap asks the booster, which matches the labels itself
            rows = encode_rows(model, rows, _missing_of(explainer.model))
        values = explain(explainer, rows, *arguments, **options)
        return values if columns is None else in_frame_order(np.asarray(values), columns, X.shape[1], n_feature_axes)

    return explain_by_name


def _select(rows: Any, columns: list[int] | None) -> Any:
    return rows if columns is None else rows.iloc[:, columns]


def _complete_models() -> None:
    """Give shap's copy of a model the dropout weights, the exact starting margin and the way to read numbers."""
    module = sys.modules[_MODULE]
    load = module.XGBTreeModelLoader.__init__
    construct = module.TreeEnsemble.__init__

    @wraps(load)
    def load_whole(loader: Any, xgb_model: Any) -> None:
        load(loader, xgb_model)
        if (model := _model_of(xgb_model)) is not None:
            forest = model.forest
            loader.values = [values * tree.weight for values, tree in zip(loader.values, forest.trees, strict=True)]
            loader.base_score = forest.intercept.astype(np.float64) + (0 if forest.offset is None else forest.offset)

    @wraps(construct)
    def construct_with_missing(ensemble: Any, *arguments: Any, **options: Any) -> None:
        construct(ensemble, *arguments, **options)
        if (model := _model_of(ensemble)) is None:
            return
        ensemble.input_dtype = np.float32  # the trees compare in it, and a conversion would unmark encoded rows
        if model.schema.categories:
            ensemble.missing_value = np.nan  # encoded rows hold NaN already, and a category's code may equal the marker
        elif not math.isnan(model.schema.missing):
            ensemble.missing_value = np.float32(model.schema.missing)

    module.XGBTreeModelLoader.__init__ = load_whole
    module.TreeEnsemble.__init__ = construct_with_missing


def _model_of(given: Any) -> Model | None:
    """The model in whatever shap was given, or in its own ``TreeEnsemble``. None if it is another library's."""
    booster = getattr(given, "original_model", given)
    booster = booster.get_booster() if hasattr(booster, "get_booster") else booster
    return booster._model if isinstance(booster, Booster) else None


def _missing_of(given: Any) -> float | None:
    """An estimator's own value for missing, from the estimator or from shap's ``TreeEnsemble`` of it."""
    settings = getattr(given, "_xgb_dmatrix_props", {})
    missing: float | None = settings.get("missing", getattr(given, "missing", None))
    return missing


def _check_walkable(model: Model) -> None:
    if obstacle := _obstacle(model):
        raise ValueError(
            f"shap would walk the trees itself, and it cannot {obstacle}. "
            "Leave out the background data, or give shap.Explainer the model's predict method"
        )


def _obstacle(model: Model) -> str | None:
    """What shap's walk would have to do for this model, and cannot."""
    if model.derived is not None:
        return "compute this model's derived features, which effort='fast' does without"
    if model.exposure_name is not None:
        return f"apply the exposure {model.exposure_name!r}"
    if model.metadata.needs_base_margin:
        return "add the base_margin that this model was trained with, until you call its set_default_base_margin"
    nodes = join_nodes(model.forest.trees)
    if np.isin(nodes["feature"][nodes["left"] != LEAF], list(model.forest.precise)).any():
        return "split in float64, as this model does for columns such as timestamps and ids"
    return None
