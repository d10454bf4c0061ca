"""Random forests: a single round of ``n_estimators`` parallel trees."""

from collections.abc import Mapping
from typing import Any

from hornbeam.learner.params.table import ALIASES
from hornbeam.sklearn.classifier import XGBClassifier
from hornbeam.sklearn.docstrings import with_parameters
from hornbeam.sklearn.model import XGBModel, XGBRegressor
from hornbeam.sklearn.parameters import one_of

_DEFAULTS = {"learning_rate": 1.0, "subsample": 0.8, "colsample_bynode": 0.8, "reg_lambda": 1e-5}


@with_parameters("reg:squarederror", **_DEFAULTS)
class XGBRFRegressor(XGBRegressor):
    """The mean of ``n_estimators`` regression trees, each on its own sample of rows and features.

    {parameters}

    Examples
    --------
    >>> model = XGBRFRegressor(n_estimators=200, max_depth=10).fit(frame, prices)
    """

    __module__ = "hornbeam"
    _xgboost_class = "XGBRFRegressor"

    def __init__(
        self,
        *,
        learning_rate: float | None = _DEFAULTS["learning_rate"],
        subsample: float | None = _DEFAULTS["subsample"],
        colsample_bynode: float | None = _DEFAULTS["colsample_bynode"],
        reg_lambda: float | None = _DEFAULTS["reg_lambda"],
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            subsample=subsample,
            colsample_bynode=colsample_bynode,
            reg_lambda=reg_lambda,
            **kwargs,
        )

    def get_xgb_params(self) -> dict[str, Any]:
        return _forest_params(self, super().get_xgb_params())

    def get_num_boosting_rounds(self) -> int:
        return _one_round(self)

    def _restore(self, values: Mapping[str, Any], kept: set[str]) -> None:
        super()._restore(*_with_tree_count(self, values, kept))


@with_parameters("binary:logistic", **_DEFAULTS)
class XGBRFClassifier(XGBClassifier):
    """A classifier whose margin is the mean of ``n_estimators`` trees, each on its own sample.

    {parameters}

    Examples
    --------
    >>> model = XGBRFClassifier(n_estimators=200, max_depth=10).fit(frame, answers)
    """

    __module__ = "hornbeam"
    _xgboost_class = "XGBRFClassifier"

    def __init__(
        self,
        *,
        learning_rate: float | None = _DEFAULTS["learning_rate"],
        subsample: float | None = _DEFAULTS["subsample"],
        colsample_bynode: float | None = _DEFAULTS["colsample_bynode"],
        reg_lambda: float | None = _DEFAULTS["reg_lambda"],
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            subsample=subsample,
            colsample_bynode=colsample_bynode,
            reg_lambda=reg_lambda,
            **kwargs,
        )

    def get_xgb_params(self) -> dict[str, Any]:
        return _forest_params(self, super().get_xgb_params())

    def get_num_boosting_rounds(self) -> int:
        return _one_round(self)

    def _restore(self, values: Mapping[str, Any], kept: set[str]) -> None:
        super()._restore(*_with_tree_count(self, values, kept))


def _forest_params(forest: XGBModel, params: dict[str, Any]) -> dict[str, Any]:
    """A boosted estimator's parameters for ``train``, with ``n_estimators`` as the number of parallel trees."""
    given_by_alias = {ALIASES.get(spelling) for spelling in params}
    for name, default in _DEFAULTS.items():
        if name in given_by_alias and params[name] == default:  # so that eta=0.5 replaces the default learning_rate
            params[name] = None
    n_trees = one_of({"n_estimators": forest.n_estimators, "num_parallel_tree": forest.num_parallel_tree})
    return params | {"num_parallel_tree": XGBModel.get_num_boosting_rounds(forest) if n_trees is None else n_trees}


def _one_round(forest: XGBModel) -> int:
    if forest.early_stopping_rounds:
        raise ValueError("a random forest is a single round, so early_stopping_rounds cannot shorten it")
    return 1


def _with_tree_count(forest: XGBModel, values: Mapping[str, Any], kept: set[str]) -> tuple[dict[str, Any], set[str]]:
    """The arguments of ``_restore``, with the loaded model's number of trees as ``n_estimators``.

    In a forest that means the same as ``num_parallel_tree``, so if the user gave either, both are kept.
    """
    counts = {"num_boost_round": forest.get_booster()._model.n_parallel_trees, "num_parallel_tree": None}
    return {**values, **counts}, kept if kept.isdisjoint(counts) else kept.union(counts)
