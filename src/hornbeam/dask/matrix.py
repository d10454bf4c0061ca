"""XGBoost's handles to a data set that lies on the workers."""

from collections.abc import Iterable
from typing import Any

from distributed import Client

from hornbeam.api.matrix.matrix import checked_max_bin
from hornbeam.dask.partitions import client_or_default, lazy_parts
from hornbeam.distributed.local_data import CachePrefix, checked_cache_prefix, count_rows
from hornbeam.errors import unsupported


class DaskDMatrix:
    """Computes Dask arrays or frames, and keeps their partitions on the workers for as long as it lives.

        train = DaskDMatrix(client, frame[features], frame["price"])

    The arguments are those of ``DMatrix``. Those with an entry for each row are Dask collections too.
    A query's rows may lie in any partitions. ``cache_prefix`` names a folder on the workers: training then writes
    the partitions there one by one, and works from pages on disk, as with an ``ExtMemQuantileDMatrix``.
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
        return sum(self.sizes)

    def num_col(self) -> int:
        return int(self._n_columns)


class DaskQuantileDMatrix(DaskDMatrix):
    """A ``DaskDMatrix`` with a ``max_bin``. Evaluation sets need no bins, so ``ref`` only passes that on."""

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        max_quantile_batches: int | None = None,
        **arguments: Any,
    ) -> None:
        if ref is not None and not isinstance(ref, DaskDMatrix):
            raise ValueError(f"ref must be the training DaskDMatrix, not {type(ref).__name__}")
        inherited: Any = ref and ref.options.get("max_bin")
        self.max_bin = checked_max_bin(inherited if max_bin is None else max_bin, None)
        super().__init__(client, data, label, **arguments)
        self.options["max_bin"] = self.max_bin
