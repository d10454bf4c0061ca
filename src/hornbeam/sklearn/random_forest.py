"""Random forests: a single round of many trees."""

import inspect
from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator

from hornbeam.learner.params.table import ALIASES
from hornbeam.sklearn.classifier import XGBClassifier
from hornbeam.sklearn.model import XGBRegressor
from hornbeam.sklearn.parameters import one_of


class _RandomForest(BaseEstimator):  # type: ignore[misc]
    """Put before an estimator among the bases, it makes ``n_estimators`` the number of parallel trees."""

    def __init__(
        self,
        *,
        learning_rate: float | None = 1.0,
        subsample: float | None = 0.8,
        colsample_bynode: float | None = 0.8,
        reg_lambda: float | None = 1e-5,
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
        params = super().get_xgb_params()
        defaults = inspect.signature(_RandomForest).parameters
        for name in {ALIASES.get(spelling) for spelling in params} & params.keys() & defaults.keys():
            if params[name] == defaults[name].default:  # so that eta=0.5 replaces the default learning_rate
                params[name] = None
        n_trees = one_of({"n_estimators": self.n_estimators, "num_parallel_tree": self.num_parallel_tree})
        return dict(params, num_parallel_tree=super().get_num_boosting_rounds() if n_trees is None else n_trees)

    def _restore(self, values: Mapping[str, Any], kept: set[str]) -> None:
        n_trees = self.get_booster()._model.n_parallel_trees
        counts = {"num_boost_round": n_trees, "num_parallel_tree": None}  # the same thing, in a forest
        super()._restore({**values, **counts}, kept if kept.isdisjoint(counts) else kept.union(counts))

    def get_num_boosting_rounds(self) -> int:
        if self.early_stopping_rounds:
            raise ValueError("a random forest is a single round, so early_stopping_rounds cannot shorten it")
        return 1


class XGBRFRegressor(_RandomForest, XGBRegressor):
    """The mean of ``n_estimators`` regression trees, each on its own sample of rows and features."""

    _xgboost_class = "XGBRFRegressor"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)


class XGBRFClassifier(_RandomForest, XGBClassifier):
    """A classifier whose margin is the mean of ``n_estimators`` trees, each on its own sample."""

    _xgboost_class = "XGBRFClassifier"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
