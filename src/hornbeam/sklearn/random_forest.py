"""Random forests: a single round of ``n_estimators`` parallel trees."""

from collections.abc import Mapping
from typing import Any, Unpack

from hornbeam.learner.params.table import ALIASES
from hornbeam.sklearn.classifier import XGBClassifier
from hornbeam.sklearn.docstrings import with_shared_entries
from hornbeam.sklearn.keywords import EstimatorKeywords
from hornbeam.sklearn.model import ObjectiveArgument, XGBModel, XGBRegressor
from hornbeam.sklearn.parameters import one_of

_DEFAULTS = {"learning_rate": 1.0, "subsample": 0.8, "colsample_bynode": 0.8, "reg_lambda": 1e-5}


class _RandomForest(XGBModel):
    """A base, to be listed before a boosted estimator, that turns it into a random forest.

    Parameters
    ----------
    n_estimators : int, optional
        The number of trees in the forest, for each output. The default is 100.
    learning_rate : float, default=1.0
        The factor by which the mean of the trees is multiplied. A forest has only one round, so leave it at 1.
    subsample : float, default=0.8
        The share of the rows that is drawn for each tree, without replacement.
    colsample_bynode : float, default=0.8
        The share of the features that is drawn for each node.
    reg_lambda : float, default=1e-05
        The L2 penalty on the leaves' values.
    num_parallel_tree : int, optional
        Another name for ``n_estimators`` in a forest.
    early_stopping_rounds : int, optional
        It is refused, because a forest is trained in a single round.
    """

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
        """Get this forest's parameters in the form that ``hornbeam.train`` takes.

        Returns
        -------
        dict
            The parameters by name, with the number of trees as ``num_parallel_tree``.
        """
        params = super().get_xgb_params()
        given_by_alias = {ALIASES.get(spelling) for spelling in params}
        for name, default in _DEFAULTS.items():
            if name in given_by_alias and params[name] == default:  # so that eta=0.5 replaces the default learning_rate
                params[name] = None
        n_trees = one_of({"n_estimators": self.n_estimators, "num_parallel_tree": self.num_parallel_tree})
        return params | {"num_parallel_tree": super().get_num_boosting_rounds() if n_trees is None else n_trees}

    def get_num_boosting_rounds(self) -> int:
        """Get the number of rounds that ``fit`` trains.

        Returns
        -------
        int
            Always 1, because all trees of a forest are grown in the same round.
        """
        if self.early_stopping_rounds:
            raise ValueError("a random forest is a single round, so early_stopping_rounds cannot shorten it")
        return 1

    def _restore(self, values: Mapping[str, Any], kept: set[str]) -> None:
        """Take the loaded model's number of trees as ``n_estimators``.

        In a forest that means the same as ``num_parallel_tree``, so if the user gave either, both are kept.
        """
        counts = {"num_boost_round": self.get_booster()._model.n_parallel_trees, "num_parallel_tree": None}
        super()._restore({**values, **counts}, kept if kept.isdisjoint(counts) else kept.union(counts))


@with_shared_entries(_RandomForest, XGBRegressor)
class XGBRFRegressor(_RandomForest, XGBRegressor):
    """A random forest that predicts one or several numeric targets.

    It averages ``n_estimators`` trees, each grown on its own sample of the rows and features. Unlike boosted trees,
    they do not correct one another, so a forest usually needs a higher ``max_depth`` than the default.

    All arguments are given by keyword, and are checked by ``fit``. Those that are left out have the default shown here.

    Parameters
    ----------
    **kwargs
        As for ``XGBRegressor``.

    Examples
    --------
    >>> from hornbeam import XGBRFRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = XGBRFRegressor(n_estimators=50, max_depth=8).fit(X, y)
    >>> model.apply(X).shape  # a leaf for each row in each tree
    (442, 50)
    """

    __module__ = "hornbeam"
    _xgboost_class = "XGBRFRegressor"

    def __init__(
        self, *, objective: ObjectiveArgument = "reg:squarederror", **kwargs: Unpack[EstimatorKeywords]
    ) -> None:
        super().__init__(objective=objective, **kwargs)


@with_shared_entries(_RandomForest, XGBClassifier)
class XGBRFClassifier(_RandomForest, XGBClassifier):
    """A random forest that predicts one of two or more classes.

    It averages the margins of ``n_estimators`` trees, each grown on its own sample of the rows and features. That is a
    single step of boosting, so its probabilities stay further from 0 and 1 than the shares of votes in scikit-learn's
    forest do. It takes the same labels as ``XGBClassifier``.

    All arguments are given by keyword, and are checked by ``fit``. Those that are left out have the default shown here.

    Parameters
    ----------
    **kwargs
        As for ``XGBClassifier``.

    Examples
    --------
    >>> from hornbeam import XGBRFClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = XGBRFClassifier(n_estimators=50).fit(X, y)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2]]).tolist()
    [0]
    """

    __module__ = "hornbeam"
    _xgboost_class = "XGBRFClassifier"

    def __init__(
        self, *, objective: ObjectiveArgument = "binary:logistic", **kwargs: Unpack[EstimatorKeywords]
    ) -> None:
        super().__init__(objective=objective, **kwargs)
