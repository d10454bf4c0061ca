"""The scikit-learn estimators, for Dask's arrays and frames."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NoReturn, Self

from distributed import Client
from numpy.typing import NDArray

from hornbeam.api.booster import Booster, as_booster
from hornbeam.api.matrix import DMatrix
from hornbeam.collective import Config
from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.partitions import client_or_default
from hornbeam.dask.predicting import map_rows
from hornbeam.dask.training import run_job
from hornbeam.distributed.estimator import DistributedEstimator
from hornbeam.distributed.local_data import CachePrefix
from hornbeam.errors import unsupported
from hornbeam.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor
from hornbeam.sklearn.fit_arguments import Fields, FitOptions, is_same
from hornbeam.sklearn.model import IterationRange


class DaskScikitLearnBase(DistributedEstimator):
    """``fit`` takes Dask collections, and predictions are lazy ones. ``client`` is Dask's default unless it is set.

    ``coll_cfg`` is a ``collective.Config``, and ``cache_prefix`` is as for ``DaskDMatrix``.
    """

    _local: ClassVar[type[XGBModel]] = XGBModel
    _client: Client | None = None
    coll_cfg: Config | None = None  # XGBoost's estimators had none before version 3.0
    cache_prefix: CachePrefix = None  # for estimators that were pickled without one

    def __init__(self, *, coll_cfg: Config | None = None, cache_prefix: CachePrefix = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.coll_cfg = coll_cfg
        self.cache_prefix = cache_prefix

    @property
    def client(self) -> Any:
        return client_or_default(self._client)

    @client.setter
    def client(self, client: Client | None) -> None:
        self._client = client

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_client"}

    def _fit(self, training: Fields, evaluation: list[Fields], options: FitOptions) -> Self:
        sets = [training, *(other for other in evaluation if not is_same(other, training))]
        if any(fields["label"] is None for fields in sets):
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        watched = [next(place for place, fields in enumerate(sets) if is_same(fields, other)) for other in evaluation]
        if options.xgb_model is not None:  # a path is the client's, so it is read here
            options = replace(options, xgb_model=as_booster(options.xgb_model))
        matrices = [DaskDMatrix(self.client, **self._fields(fields), cache_prefix=self.cache_prefix) for fields in sets]
        booster, history = run_job(self.client, matrices, partial(self._fit_local, watched, options), self.coll_cfg)
        self._set_booster(booster)
        if history:
            self.evals_result_ = history
        return self

    def _map(self, name: str, X: Any, by_name: bool, base_margin: Any, **options: Any) -> Any:
        method = partial(_call, self._local, self.missing, name, options)
        return map_rows(self.get_booster(), method, X, base_margin, by_name, most_frame_axes=1)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> Any:
        """A Dask series if ``X`` is a frame and each row has one value, or else a Dask array."""
        options = {"output_margin": output_margin, "iteration_range": iteration_range}
        return self._map("predict", X, validate_features, base_margin, **options)

    def apply(self, X: Any, iteration_range: IterationRange = None) -> Any:
        """The leaf that each row reaches in each tree."""
        method = partial(_leaves, self.missing, self._iteration_range(iteration_range))
        return map_rows(self.get_booster(), method, self._features(X), None, True, most_frame_axes=1)


def _call(
    kind: type[XGBModel], missing: Any, name: str, options: Fields, booster: Booster, data: Any, **further: Any
) -> Any:
    estimator = kind(missing=missing)
    estimator._set_booster(booster)
    return getattr(estimator, name)(data, **options, **further)


def _leaves(
    missing: Any, rounds: tuple[int, int], booster: Booster, data: Any, base_margin: None, validate_features: bool
) -> NDArray[Any]:
    matrix = DMatrix(data, missing=missing)
    return booster.predict(matrix, pred_leaf=True, validate_features=validate_features, iteration_range=rounds)


class DaskXGBRegressor(DaskScikitLearnBase, XGBRegressor):
    """``XGBRegressor`` on a Dask cluster."""

    __module__ = "hornbeam.dask"
    _local = XGBRegressor


class DaskXGBClassifier(DaskScikitLearnBase, XGBClassifier):
    """``XGBClassifier`` on a Dask cluster. Its classes are those of all workers' rows."""

    __module__ = "hornbeam.dask"
    _local = XGBClassifier

    def predict_proba(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> Any:
        """A Dask array, with a column for each of ``classes_``."""
        return self._map("predict_proba", X, validate_features, base_margin, iteration_range=iteration_range)


class DaskXGBRanker(DaskScikitLearnBase, XGBRanker):
    """``XGBRanker`` on a Dask cluster. Queries are always kept whole, whatever ``allow_group_split`` says."""

    __module__ = "hornbeam.dask"
    _local = XGBRanker

    def __init__(self, *, objective: Any = "rank:ndcg", allow_group_split: bool = False, **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)
        self.allow_group_split = allow_group_split

    def _fields(self, given: Fields) -> Fields:
        data = given["data"]
        has_column = "qid" in getattr(data, "columns", ())
        if has_column == (given["qid"] is not None) and given["group"] is None:
            raise ValueError("ranking needs the queries in exactly one form: qid, or a column of X named 'qid'")
        return given | {"data": self._features(data), "qid": data["qid"]} if has_column else given

    def _features(self, X: Any) -> Any:
        return X.drop(columns="qid") if "qid" in getattr(X, "columns", ()) else X

    def score(self, X: Any, y: Any, *, group: Any = None, qid: Any = None) -> NoReturn:
        """Refused, since it would gather the rows."""
        raise unsupported("DaskXGBRanker.score; pass the rows to fit as eval_set, and read evals_result()")


class DaskXGBRFRegressor(DaskXGBRegressor, XGBRFRegressor):
    """``XGBRFRegressor`` on a Dask cluster."""

    __module__ = "hornbeam.dask"


class DaskXGBRFClassifier(DaskXGBClassifier, XGBRFClassifier):
    """``XGBRFClassifier`` on a Dask cluster."""

    __module__ = "hornbeam.dask"
