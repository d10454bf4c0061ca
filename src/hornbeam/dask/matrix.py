"""XGBoost's handles to a data set that lies on the workers."""

from collections.abc import Iterable
from typing import Any

from distributed import Client

from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix.matrix import checked_max_bin
from hornbeam.dask.partitions import client_or_default, lazy_parts
from hornbeam.distributed.local_data import CachePrefix, checked_cache_prefix, count_rows
from hornbeam.errors import unsupported


class DaskDMatrix:
    """A data set whose rows stay on the workers of a Dask cluster, for ``hornbeam.dask.train``.

    Making one computes the Dask collections. Their partitions then stay on the workers for as long as this object
    lives. Every argument with an entry for each row must be a Dask collection with the same partitions as ``data``
    and, if both are frames, the same index. Arrays of known sizes are rechunked to match.

    Parameters
    ----------
    client : distributed.Client or None
        The cluster's client, or None for the current one. It must not be asynchronous.
    data : Dask array or DataFrame of shape (n_rows, n_features)
        The features.
    label : Dask array, Series or DataFrame, optional
        The target of each row. Training needs it.
    weight : Dask array or Series, optional
        How much each row counts. By default every row has a weight of 1.
    base_margin : Dask array, Series or DataFrame, optional
        Each row's starting margin, in place of the base score.
    missing : float, optional
        A value in the features that stands for a missing one. NaN always does.
    silent : bool, default=False
        It has no effect.
    feature_names : list of str, optional
        The features' names. By default a frame's column names are used.
    feature_types : list of str, optional
        Each column's type, where "c" marks a column of category codes. By default the types are taken from the data.
    group : None, optional
        It is refused on Dask. Pass ``qid`` instead.
    qid : Dask array or Series, optional
        For ranking, the id of each row's query. A query's rows may lie in any partitions.
    label_lower_bound : Dask array or Series, optional
        For the objective "survival:aft", the lower end of each row's survival time.
    label_upper_bound : Dask array or Series, optional
        For the objective "survival:aft", the upper end of each row's survival time.
    feature_weights : array-like of shape (n_features,), optional
        Each feature's relative chance of being drawn by the ``colsample`` parameters. By default the chances are equal.
    enable_categorical : bool, default=True
        It has no effect, because categorical columns are always accepted.
    cache_prefix : str or path, optional
        A folder on the workers. With one, each worker writes its rows there and trains from disk, which needs less
        memory and gives the same model. By default the rows are held in memory.

    Examples
    --------
    Here ``client`` is a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam.dask import DaskDMatrix
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> matrix = DaskDMatrix(client, X, label=10 * X[:, 0])  # doctest: +SKIP
    >>> matrix.num_row(), matrix.num_col()  # doctest: +SKIP
    (1000, 3)
    """

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        cache_prefix: CachePrefix = None,
    ) -> None:
        if group is not None:
            raise unsupported("group on Dask; pass qid, with a query's id for each row")
        self.cache_prefix = checked_cache_prefix(cache_prefix)
        cluster = client_or_default(client)
        bounds = {"label_lower_bound": label_lower_bound, "label_upper_bound": label_upper_bound}
        parts = lazy_parts(data, label=label, weight=weight, base_margin=base_margin, qid=qid, **bounds)
        if len(shape := data.shape) != 2:
            raise ValueError(f"the data must have rows and columns, but its shape is {shape}")
        self.parts: list[Any] = cluster.compute(parts, optimize_graph=False)
        self.sizes: list[int] = cluster.gather(cluster.map(count_rows, self.parts))
        self.has_queries = qid is not None
        self.has_base_margin = base_margin is not None
        self._n_columns = shape[1]
        self.options = {"missing": missing, "feature_names": feature_names, "feature_types": feature_types}
        self.options["feature_weights"] = getattr(feature_weights, "compute", lambda: feature_weights)()

    def num_row(self) -> int:
        """Count the rows.

        Returns
        -------
        int
            The number of rows in all partitions together.
        """
        return sum(self.sizes)

    def num_col(self) -> int:
        """Count the columns.

        Returns
        -------
        int
            The number of features.
        """
        return int(self._n_columns)


@with_entries_of(DaskDMatrix)
class DaskQuantileDMatrix(DaskDMatrix):
    """A ``DaskDMatrix`` that also sets the number of bins into which its features are divided.

    Parameters
    ----------
    client, data, label
        As for ``DaskDMatrix``.
    max_bin : int, optional
        The greatest number of bins for a numeric feature. By default it is that of ``ref``, or else 256.
    ref : DaskDMatrix, optional
        For an evaluation set, the training matrix. It only passes its ``max_bin`` on.
    max_quantile_batches : int, optional
        It has no effect.
    weight, base_margin, missing, silent, feature_names, feature_types, group, qid
        As for ``DaskDMatrix``.
    label_lower_bound, label_upper_bound, feature_weights, enable_categorical, cache_prefix
        As for ``DaskDMatrix``.

    Examples
    --------
    Here ``client`` is a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam.dask import DaskQuantileDMatrix
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> DaskQuantileDMatrix(client, X, label=10 * X[:, 0], max_bin=64).num_row()  # doctest: +SKIP
    1000
    """

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        max_quantile_batches: int | None = None,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        cache_prefix: CachePrefix = None,
    ) -> None:
        if ref is not None and not isinstance(ref, DaskDMatrix):
            raise ValueError(f"ref must be the training DaskDMatrix, not {type(ref).__name__}")
        inherited: Any = ref and ref.options.get("max_bin")
        self.max_bin = checked_max_bin(inherited if max_bin is None else max_bin, None)
        super().__init__(
            client,
            data,
            label,
            weight=weight,
            base_margin=base_margin,
            missing=missing,
            silent=silent,
            feature_names=feature_names,
            feature_types=feature_types,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
            enable_categorical=enable_categorical,
            cache_prefix=cache_prefix,
        )
        self.options["max_bin"] = self.max_bin
