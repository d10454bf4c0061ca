"""The ranker."""

from collections.abc import Sequence
from typing import Any, Literal, Self, Unpack

import narwhals
import numpy as np

from hornbeam.api.booster import Booster, ModelSource, as_booster
from hornbeam.api.callbacks import TrainingCallback
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix import DMatrix
from hornbeam.learner.objectives.base import LearningTask
from hornbeam.learner.objectives.registry import task_of
from hornbeam.sklearn.custom import split_metrics
from hornbeam.sklearn.docstrings import with_shared_entries
from hornbeam.sklearn.fit_arguments import Fields, FitOptions, data_set, evaluation_sets
from hornbeam.sklearn.keywords import EstimatorKeywords
from hornbeam.sklearn.model import EncodedLabels, ObjectiveArgument, XGBModel

_QID = "qid"


@with_shared_entries(XGBModel)
class XGBRanker(XGBModel):
    """Gradient-boosted trees that order the rows of each query by relevance.

    A query is a group of rows that compete with one another, such as the results of one search. ``predict`` gives each
    row a score, and only the order of the scores within a query has a meaning.

    All arguments are given by keyword, and are checked by ``fit``. Those that are left out have the default shown here.

    Parameters
    ----------
    objective : str or callable, default="rank:ndcg"
        The loss that training minimises. "rank:ndcg" cares most about the top of each list, "rank:pairwise" counts all
        pairs of rows alike, and "rank:map" is for labels of 0 and 1. A function of your own takes
        ``(y_true, margins)``, and returns the loss's gradients and hessians.
    **kwargs
        As for ``XGBModel``.

    Examples
    --------
    >>> import numpy as np
    >>> from hornbeam import XGBRanker
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> grades = (3 * X[:, 0]).astype(int)
    >>> model = XGBRanker(n_estimators=20).fit(X, grades, qid=np.arange(200) // 10)
    >>> scores = model.predict([[0.1, 0.5], [0.9, 0.5], [0.5, 0.5]])
    >>> np.argsort(-scores).tolist()  # the best row first
    [1, 2, 0]
    """

    __module__ = "hornbeam"
    _kind = "ranker"
    _xgboost_class = "XGBRanker"

    def __init__(self, *, objective: ObjectiveArgument = "rank:ndcg", **kwargs: Unpack[EstimatorKeywords]) -> None:
        super().__init__(objective=objective, **kwargs)

    @with_entries_of(XGBModel.fit)
    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        group: Any = None,
        *,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | Literal["auto"] | None = "auto",
        xgb_model: ModelSource | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
    ) -> Self:
        """Train a model that orders the rows of each query.

        Say which rows form a query in exactly one way: by ``group``, by ``qid``, or by a column of ``X`` named "qid".

        Parameters
        ----------
        X
            As for ``XGBModel.fit``.
        y : array-like of shape (n_rows,)
            Each row's relevance grade. A higher grade is better.
        group : array-like of shape (n_queries,), optional
            The number of rows in each query. The rows of a query must then be next to one another.
        qid : array-like of shape (n_rows,), optional
            The id of each row's query. The rows may be in any order.
        sample_weight : array-like of shape (n_queries,) or (n_rows,), optional
            How much each query counts. Give a weight for each query, in ascending order of ``qid``, or the same weight
            for all rows of a query. By default all queries count equally.
        base_margin, eval_set
            As for ``XGBModel.fit``.
        eval_group : list of array-like, optional
            The ``group`` of each pair in ``eval_set``.
        eval_qid : list of array-like, optional
            The ``qid`` of each pair in ``eval_set``.
        verbose, xgb_model, sample_weight_eval_set, base_margin_eval_set
            As for ``XGBModel.fit``.
        feature_weights, eval_metric, early_stopping_rounds, callbacks
            As for ``XGBModel.fit``.

        Returns
        -------
        self
            This estimator, fitted.

        Examples
        --------
        >>> from hornbeam import XGBRanker
        >>> X = [[0.9], [0.2], [0.1], [0.3], [0.8]]
        >>> XGBRanker(n_estimators=5).fit(X, [2, 1, 0, 0, 1], group=[3, 2])
        XGBRanker(n_estimators=5)
        """
        training = data_set(X, y, sample_weight, base_margin, group, qid)
        evaluation = evaluation_sets(eval_set, sample_weight_eval_set, base_margin_eval_set, eval_group, eval_qid)
        options = FitOptions(verbose, xgb_model, feature_weights, eval_metric, early_stopping_rounds, callbacks)
        return self._fit(training, evaluation, options)

    def _encode_labels(self, y: Any, objective: str | None, earlier: Booster | None) -> EncodedLabels:
        if objective is not None and task_of(objective) is not LearningTask.RANKING:
            raise ValueError(f"XGBRanker needs the objective rank:ndcg, rank:pairwise or rank:map, not {objective!r}")
        return EncodedLabels(y, {"objective": objective or "rank:ndcg"})

    def _fields(self, given: Fields) -> Fields:
        features, column = _without_queries(given["data"])
        if sum(source is not None for source in (column, given["group"], given["qid"])) != 1:
            raise ValueError(
                "ranking needs the queries in exactly one form: group, qid, or a column of X named 'qid' "
                "(for eval_set: eval_group, eval_qid, or such a column)"
            )
        return given | {"data": features, "qid": given["qid"] if column is None else column}

    def _features(self, X: Any) -> Any:
        return X if isinstance(X, np.ndarray) else _without_queries(X)[0]

    @with_entries_of(fit)
    def score(self, X: Any, y: Any, *, group: Any = None, qid: Any = None) -> float:
        """Measure how well the model orders the rows of each query.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_rows, n_features)
            The rows to order. A frame may hold the queries in a column named "qid".
        y, group, qid
            As for ``XGBRanker.fit``.

        Returns
        -------
        float
            The last metric in ``eval_metric``, or else the objective's own metric, averaged over the queries.
        """
        fields = self._fields({"data": X, "label": y, "group": group, "qid": qid})
        matrix = DMatrix(**fields, missing=self.missing)
        names, metric = split_metrics(self.eval_metric)
        if metric is not None:
            return float(metric(self.predict(X), matrix)[-1][1])
        booster = Booster(model_file=as_booster(self))
        booster.set_param("eval_metric", names)
        return [*booster._scores(matrix).values()][-1]


def _without_queries(X: Any) -> tuple[Any, Any]:
    """The features, and the column of query ids if there is one."""
    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame) or _QID not in frame.columns:
        return X, None
    return frame.drop(_QID).to_native(), frame.get_column(_QID).to_native()
