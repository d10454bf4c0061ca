"""The ranker."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import narwhals
import numpy as np

from hornbeam.api.booster import Booster, ModelSource, as_booster
from hornbeam.api.callbacks import TrainingCallback
from hornbeam.api.matrix import DMatrix
from hornbeam.learner.objectives.base import LearningTask
from hornbeam.learner.objectives.registry import task_of
from hornbeam.sklearn.custom import split_metrics
from hornbeam.sklearn.docstrings import with_parameters
from hornbeam.sklearn.fit_arguments import Fields, FitOptions, data_set, evaluation_sets
from hornbeam.sklearn.model import EncodedLabels, XGBModel

_QID = "qid"


@with_parameters("rank:ndcg")
class XGBRanker(XGBModel):
    """Boosted trees that order the rows of each query by relevance.

    {parameters}

    Examples
    --------
    >>> model = XGBRanker(objective="rank:ndcg").fit(X, grades, qid=query_ids)
    >>> order = model.predict(rows_of_one_query).argsort()[::-1]
    """

    __module__ = "hornbeam"
    _kind = "ranker"
    _xgboost_class = "XGBRanker"

    def __init__(self, *, objective: str | Callable[..., Any] | None = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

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
        """Train on queries, which are given by ``group``, by ``qid``, or by a frame's column named "qid".

        The arguments that are not listed here are as in ``XGBModel.fit``.

        Parameters
        ----------
        y : array of shape (n_rows,)
            Relevance grades. Higher is better.
        group : array of shape (n_queries,), optional
            The number of rows of each query, if each query's rows are together.
        qid : array of shape (n_rows,), optional
            Each row's query, in any order.
        sample_weight : array of shape (n_queries,), optional
        eval_group, eval_qid : list of arrays, optional
            The queries of each pair in ``eval_set``.

        Returns
        -------
        self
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

    def score(self, X: Any, y: Any, *, group: Any = None, qid: Any = None) -> float:
        """The last of ``eval_metric``, or else the objective's own metric."""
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
