"""The ranker."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

import narwhals
import numpy as np

from hornbeam.api.booster import Booster, as_booster
from hornbeam.api.matrix import DMatrix
from hornbeam.learner.objectives.base import LearningTask
from hornbeam.learner.objectives.registry import task_of
from hornbeam.sklearn.custom import split_metrics
from hornbeam.sklearn.model import Target, XGBModel
from hornbeam.sklearn.sets import Fields

_QID = "qid"


class XGBRanker(XGBModel):
    """Boosted trees that order the rows of each query by relevance.

        model = XGBRanker(objective="rank:ndcg").fit(X, grades, qid=query_ids)

    Queries are given by ``group`` sizes, by ``qid`` in any order, or by a frame's column named "qid".
    """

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
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> Self:
        """As ``XGBModel.fit``, with the queries of each set. ``sample_weight`` has an entry for each query."""
        common = inspect.signature(XGBModel.fit).bind(self, X, y, **kwargs)
        common.apply_defaults()
        return self._fit(
            common.arguments | {"group": group, "qid": qid, "eval_group": eval_group, "eval_qid": eval_qid}
        )

    def _target(self, y: Any, objective: str | None, earlier: Booster | None) -> Target:
        if objective is not None and task_of(objective) is not LearningTask.RANKING:
            raise ValueError(f"XGBRanker needs the objective rank:ndcg, rank:pairwise or rank:map, not {objective!r}")
        return Target(y, {"objective": objective or "rank:ndcg"})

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
        (names, metric) = split_metrics(self.eval_metric)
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
