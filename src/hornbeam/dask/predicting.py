"""Lazy predictions, partition by partition."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed
from distributed import Client, Future
from numpy.typing import NDArray

from hornbeam.api.booster import Booster, as_booster
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix import DMatrix
from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.partitions import lazy_parts
from hornbeam.distributed.job import SerializedBooster
from hornbeam.distributed.local_data import Part, count_rows

Method = Callable[..., NDArray[Any]]
"""``method(booster, data, base_margin=..., validate_features=...)`` predicts some rows."""


@with_entries_of(Booster.predict)
def predict(
    client: Client | None,
    model: Any,
    data: Any,
    *,
    missing: float = math.nan,
    validate_features: bool = True,
    output_margin: bool = False,
    pred_leaf: bool = False,
    pred_contribs: bool = False,
    approx_contribs: bool = False,
    pred_interactions: bool = False,
    training: bool = False,
    iteration_range: tuple[int, int] = (0, 0),
    strict_shape: bool = False,
) -> Any:
    """Predict the rows of a Dask collection lazily, or explain the predictions.

    Parameters
    ----------
    client : distributed.Client or None
        It is not used, because the result is computed later, by whichever client you ask.
    model : Booster, dict or Future
        The model: a ``Booster``, the result of ``hornbeam.dask.train``, or a future of either.
    data : Dask array, Dask DataFrame or DaskDMatrix
        The rows to predict.
    missing : float, default=nan
        A value in the features that stands for a missing one. NaN always does. A ``DaskDMatrix`` uses its own instead.
    validate_features, output_margin, pred_leaf, pred_contribs, approx_contribs, pred_interactions
        As for ``Booster.predict``.
    training, iteration_range, strict_shape
        As for ``Booster.predict``.

    Returns
    -------
    Dask array, Series or DataFrame
        What ``Booster.predict`` gives for each partition. A frame gives a series or a frame with the same index, unless
        the result has more than two axes. Everything else gives an array.

    Examples
    --------
    Here ``client`` is a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam import dask as dxgb
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> output = dxgb.train(client, {}, dxgb.DaskDMatrix(client, X, 10 * X[:, 0]))  # doctest: +SKIP
    >>> dxgb.predict(client, output, X, pred_contribs=True).compute().shape  # doctest: +SKIP
    (1000, 4)
    """
    options = {
        "output_margin": output_margin,
        "pred_leaf": pred_leaf,
        "pred_contribs": pred_contribs,
        "approx_contribs": approx_contribs,
        "pred_interactions": pred_interactions,
        "training": training,
        "iteration_range": iteration_range,
        "strict_shape": strict_shape,
    }
    method = partial(_through_matrix, options)
    if not isinstance(data, DaskDMatrix):
        return map_rows(_booster(model), partial(method, missing=missing), data, None, validate_features)
    booster = _booster(model)
    own = {name: data.options[name] for name in ("missing", "feature_names", "feature_types")}
    sample = _sample(booster, method, data.has_base_margin)
    blocks = _blocks(booster, partial(method, **own), data.parts, sample, validate_features)
    return _as_array(blocks, data.sizes, sample)


@with_entries_of(Booster.predict, Booster.inplace_predict, predict)
def inplace_predict(
    client: Client | None,
    model: Any,
    data: Any,
    *,
    validate_features: bool = True,
    base_margin: Any = None,
    predict_type: str = "value",
    missing: float = math.nan,
    iteration_range: tuple[int, int] = (0, 0),
    strict_shape: bool = False,
) -> Any:
    """Predict the rows of a Dask collection lazily, without making a matrix of each partition first.

    Parameters
    ----------
    client, model
        As for ``predict``.
    data : Dask array or DataFrame
        The rows to predict.
    validate_features
        As for ``Booster.predict``.
    base_margin : Dask array, Series or DataFrame, optional
        Each row's starting margin, in place of the base score. It needs the same partitions as ``data``.
    predict_type : {"value", "margin"}, default="value"
        Whether to return predictions, or the raw scores before the objective turns them into probabilities or amounts.
    missing
        As for ``Booster.inplace_predict``.
    iteration_range, strict_shape
        As for ``Booster.predict``.

    Returns
    -------
    Dask array, Series or DataFrame
        The predictions. An array gives an array, and a frame gives a series or a frame with the same index.

    Examples
    --------
    Here ``client`` is a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam import dask as dxgb
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> output = dxgb.train(client, {}, dxgb.DaskDMatrix(client, X, 10 * X[:, 0]))  # doctest: +SKIP
    >>> dxgb.inplace_predict(client, output, X).compute().shape  # doctest: +SKIP
    (1000,)
    """
    method = partial(
        Booster.inplace_predict,
        predict_type=predict_type,
        missing=missing,
        iteration_range=iteration_range,
        strict_shape=strict_shape,
    )
    return map_rows(_booster(model), method, data, base_margin, validate_features)


def _booster(model: Any) -> Booster:
    model = model.result() if isinstance(model, Future) else model
    return as_booster(model["booster"] if isinstance(model, Mapping) else model)


def _through_matrix(
    options: dict[str, Any], booster: Booster, data: Any, validate_features: bool, **fields: Any
) -> NDArray[Any]:
    return booster.predict(DMatrix(data, **fields), validate_features=validate_features, **options)


def map_rows(
    booster: Booster, method: Method, data: Any, base_margin: Any, by_name: bool, most_frame_axes: int = 2
) -> Any:
    """A Dask collection of ``method``'s results."""
    parts = lazy_parts(data, base_margin=base_margin)
    sample = _sample(booster, method, base_margin is not None)
    is_array = isinstance(data, da.Array)
    if is_array or sample.ndim > most_frame_axes:
        sizes = data.chunks[0] if is_array else [math.nan] * len(parts)
        return _as_array(_blocks(booster, method, parts, sample, by_name), sizes, sample)
    blocks = _blocks(booster, method, parts, sample, by_name, indexed=True)
    return dd.from_delayed(blocks, _with_index(sample, data._meta.index), data.divisions, verify_meta=False)


def _sample(booster: Booster, method: Method, has_base_margin: bool) -> NDArray[Any]:
    """A result without rows, found from a row of missing values. That also checks the options at once."""
    row = np.full((1, booster.num_features()), np.nan, np.float32)
    if (exposure := booster._model.metadata.exposure_feature) is not None:
        row[0, exposure] = 1  # a missing one is refused
    margin = np.zeros((1, booster._model.forest.n_outputs), np.float32) if has_base_margin else None
    return method(booster, row, base_margin=margin, validate_features=False)[:0]


def _blocks(
    booster: Booster, method: Method, parts: list[Any], sample: NDArray[Any], by_name: bool, indexed: bool = False
) -> list[Any]:
    serialized = delayed(SerializedBooster(booster))
    task = delayed(partial(_predict_part, method, sample, by_name, indexed))
    return [task(serialized, part) for part in parts]


def _predict_part(
    method: Method, sample: NDArray[Any], by_name: bool, indexed: bool, serialized: SerializedBooster, part: Part
) -> Any:
    values = sample
    data = part["data"]
    if count_rows(part):
        booster = serialized.load(n_threads=1)  # Dask runs a task on each of a worker's threads
        values = method(booster, data, base_margin=part.get("base_margin"), validate_features=by_name)
    return _with_index(values, data.index) if indexed else values


def _with_index(values: NDArray[Any], index: Any) -> Any:
    return pd.Series(values, index, name="prediction") if values.ndim == 1 else pd.DataFrame(values, index)


def _as_array(blocks: list[Any], sizes: Any, sample: NDArray[Any]) -> Any:
    shapes = [(size, *sample.shape[1:]) for size in sizes]
    return da.concatenate([da.from_delayed(*pair, meta=sample) for pair in zip(blocks, shapes, strict=True)])
