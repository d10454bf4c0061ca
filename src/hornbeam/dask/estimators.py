"""The scikit-learn estimators, for Dask's arrays and frames."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NoReturn, Self, Unpack

from distributed import Client
from numpy.typing import NDArray

from hornbeam.api.booster import Booster, as_booster
from hornbeam.api.docstrings import with_entries_of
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
from hornbeam.sklearn.docstrings import with_shared_entries
from hornbeam.sklearn.fit_arguments import Fields, FitOptions, is_same
from hornbeam.sklearn.keywords import EstimatorKeywords
from hornbeam.sklearn.model import IterationRange, ObjectiveArgument


class DaskKeywords(EstimatorKeywords, total=False):
    """The constructors' keyword arguments, for editors and type checkers."""

    coll_cfg: Config | None
    cache_prefix: CachePrefix


@with_entries_of(DaskDMatrix)
class DaskScikitLearnBase(DistributedEstimator):
    """The base class of the Dask estimators, which describes the arguments that they add to the local ones.

    Parameters
    ----------
    coll_cfg : hornbeam.collective.Config, optional
        The network settings for the workers, such as ports and time-outs.
    cache_prefix
        As for ``DaskDMatrix``.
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
        """The Dask client that ``fit`` uses: the current one, unless you assign another. It is not pickled."""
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

    @with_entries_of(XGBModel.predict)
    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> Any:
        """Predict each row lazily, one partition at a time.

        Parameters
        ----------
        X : Dask array or DataFrame of shape (n_rows, n_features)
            The rows to predict, with the features that the model was trained on.
        output_margin, validate_features
            As for ``XGBModel.predict``.
        base_margin : Dask array, Series or DataFrame, optional
            Each row's starting margin, in place of the base score. It needs the same partitions as ``X``.
        iteration_range
            As for ``XGBModel.predict``.

        Returns
        -------
        Dask array or Series
            What the local estimator would predict: values, labels or ranking scores. It is a series if ``X`` is a frame
            and each row has one value. Call its ``compute`` to get the result.
        """
        options = {"output_margin": output_margin, "iteration_range": iteration_range}
        return self._map("predict", X, validate_features, base_margin, **options)

    @with_entries_of(predict)
    def apply(self, X: Any, iteration_range: IterationRange = None) -> Any:
        """Find, lazily, the leaf that each row reaches in each tree.

        Parameters
        ----------
        X, iteration_range
            As for ``DaskScikitLearnBase.predict``.

        Returns
        -------
        Dask array of shape (n_rows, n_trees)
            Each leaf's number among the nodes of its tree.
        """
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


@with_shared_entries(DaskScikitLearnBase, XGBRegressor)
class DaskXGBRegressor(DaskScikitLearnBase, XGBRegressor):
    """``XGBRegressor`` for data that is spread over a Dask cluster.

    ``fit`` takes Dask arrays or frames in place of local ones, and trains on the workers that hold them. Predictions
    are lazy Dask collections. It uses Dask's current client, unless you set the property ``client``.

    Parameters
    ----------
    **kwargs
        As for ``XGBRegressor``.

    Examples
    --------
    These lines need a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam.dask import DaskXGBRegressor
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> model = DaskXGBRegressor(n_estimators=20).fit(X, 10 * X[:, 0])  # doctest: +SKIP
    >>> model.predict(X).compute().shape  # doctest: +SKIP
    (1000,)
    """

    __module__ = "hornbeam.dask"
    _local = XGBRegressor

    def __init__(self, *, objective: ObjectiveArgument = "reg:squarederror", **kwargs: Unpack[DaskKeywords]) -> None:
        super().__init__(objective=objective, **kwargs)


@with_shared_entries(DaskScikitLearnBase, XGBClassifier)
class DaskXGBClassifier(DaskScikitLearnBase, XGBClassifier):
    """``XGBClassifier`` for data that is spread over a Dask cluster.

    ``fit`` takes Dask arrays or frames in place of local ones, and trains on the workers that hold them. Predictions
    are lazy Dask collections. It uses Dask's current client, unless you set the property ``client``. The classes are
    those of all workers' rows together.

    Parameters
    ----------
    **kwargs
        As for ``XGBClassifier``.

    Examples
    --------
    These lines need a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam.dask import DaskXGBClassifier
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> model = DaskXGBClassifier(n_estimators=20).fit(X, X[:, 0] > 0.5)  # doctest: +SKIP
    >>> model.predict_proba(X).compute().shape  # doctest: +SKIP
    (1000, 2)
    """

    __module__ = "hornbeam.dask"
    _local = XGBClassifier

    def __init__(self, *, objective: ObjectiveArgument = "binary:logistic", **kwargs: Unpack[DaskKeywords]) -> None:
        super().__init__(objective=objective, **kwargs)

    @with_entries_of(DaskScikitLearnBase.predict)
    def predict_proba(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> Any:
        """Predict, lazily, each row's probability of belonging to each class.

        Parameters
        ----------
        X, validate_features, base_margin, iteration_range
            As for ``DaskScikitLearnBase.predict``.

        Returns
        -------
        Dask array of shape (n_rows, n_classes)
            The probabilities, with the columns in the order of ``classes_``.
        """
        return self._map("predict_proba", X, validate_features, base_margin, iteration_range=iteration_range)


@with_shared_entries(DaskScikitLearnBase, XGBRanker)
class DaskXGBRanker(DaskScikitLearnBase, XGBRanker):
    """``XGBRanker`` for data that is spread over a Dask cluster.

    ``fit`` takes Dask arrays or frames in place of local ones, and trains on the workers that hold them. Predictions
    are lazy Dask collections. It uses Dask's current client, unless you set the property ``client``.

    Give the queries as ``qid``, or as a column of ``X`` named "qid". ``group`` is refused. Rows are moved so that each
    query lies whole on one worker.

    Parameters
    ----------
    allow_group_split : bool, default=False
        It has no effect, because queries are always kept whole.
    **kwargs
        As for ``XGBRanker``.

    Examples
    --------
    These lines need a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam.dask import DaskXGBRanker
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> queries = da.arange(1000, chunks=250) // 10
    >>> model = DaskXGBRanker(n_estimators=20).fit(X, da.floor(3 * X[:, 0]), qid=queries)  # doctest: +SKIP
    >>> model.predict(X).compute().shape  # doctest: +SKIP
    (1000,)
    """

    __module__ = "hornbeam.dask"
    _local = XGBRanker

    def __init__(
        self,
        *,
        objective: ObjectiveArgument = "rank:ndcg",
        allow_group_split: bool = False,
        **kwargs: Unpack[DaskKeywords],
    ) -> None:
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

    @with_entries_of(XGBRanker.score)
    def score(self, X: Any, y: Any, *, group: Any = None, qid: Any = None) -> NoReturn:
        """Refuse to score, because that would gather all rows on one machine.

        Pass the rows to ``fit`` as ``eval_set`` instead, and read ``evals_result()``.

        Parameters
        ----------
        X, y, group, qid
            As for ``XGBRanker.score``.

        Raises
        ------
        ValueError
            Always.
        """
        raise unsupported("DaskXGBRanker.score; pass the rows to fit as eval_set, and read evals_result()")


@with_shared_entries(DaskScikitLearnBase, XGBRFRegressor)
class DaskXGBRFRegressor(DaskXGBRegressor, XGBRFRegressor):
    """``XGBRFRegressor`` for data that is spread over a Dask cluster.

    ``fit`` takes Dask arrays or frames in place of local ones, and trains on the workers that hold them. Predictions
    are lazy Dask collections. It uses Dask's current client, unless you set the property ``client``.

    Parameters
    ----------
    **kwargs
        As for ``XGBRFRegressor``.

    Examples
    --------
    These lines need a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam.dask import DaskXGBRFRegressor
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> model = DaskXGBRFRegressor(n_estimators=20).fit(X, 10 * X[:, 0])  # doctest: +SKIP
    >>> model.predict(X).compute().shape  # doctest: +SKIP
    (1000,)
    """

    __module__ = "hornbeam.dask"

    def __init__(self, *, objective: ObjectiveArgument = "reg:squarederror", **kwargs: Unpack[DaskKeywords]) -> None:
        # Not inherited, so that the signature has the forest's defaults.
        super().__init__(objective=objective, **kwargs)


@with_shared_entries(DaskScikitLearnBase, XGBRFClassifier)
class DaskXGBRFClassifier(DaskXGBClassifier, XGBRFClassifier):
    """``XGBRFClassifier`` for data that is spread over a Dask cluster.

    ``fit`` takes Dask arrays or frames in place of local ones, and trains on the workers that hold them. Predictions
    are lazy Dask collections. It uses Dask's current client, unless you set the property ``client``.

    Parameters
    ----------
    **kwargs
        As for ``XGBRFClassifier``.

    Examples
    --------
    These lines need a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam.dask import DaskXGBRFClassifier
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> model = DaskXGBRFClassifier(n_estimators=20).fit(X, X[:, 0] > 0.5)  # doctest: +SKIP
    >>> model.predict_proba(X).compute().shape  # doctest: +SKIP
    (1000, 2)
    """

    __module__ = "hornbeam.dask"

    def __init__(self, *, objective: ObjectiveArgument = "binary:logistic", **kwargs: Unpack[DaskKeywords]) -> None:
        # Not inherited, so that the signature has the forest's defaults.
        super().__init__(objective=objective, **kwargs)
