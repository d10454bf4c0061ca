"""A pandas frame as a polars one. Polars' own conversion needs pyarrow, and refuses columns of mixed objects."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from hornbeam.data.inputs.columns import spelled


def from_pandas(frame: Any) -> pl.DataFrame:
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, again in zip(names, pd.Index(names).duplicated(), strict=True) if again]:
        raise ValueError(f"several columns are named {repeated[0]!r}; give each column its own name")
    return pl.DataFrame([_column(column).alias(name) for name, (_, column) in zip(names, frame.items(), strict=True)])


def _column(column: Any) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return pl.Series(column)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _column(column.dt.tz_convert(None))
    if dtype.kind in "Mm":
        return pl.Series(column.to_numpy().astype(f"{dtype.kind}8[us]"))
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if dtype.kind in "iu":  # nullable or sparse. As floats, long identifiers would merge
        return pl.Series(column.to_numpy(f"{dtype.kind}8", na_value=0)).set(pl.Series(column.isna().to_numpy()), None)
    if dtype.kind in "bf":
        values = column.to_numpy(np.float64, na_value=np.nan)
        return pl.Series(values, nan_to_null=True).cast(pl.Boolean if dtype.kind == "b" else pl.Float64)
    positions, labels = pd.factorize(column)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind == "f":
        labels = list(map(spelled, labels))
    text = pl.Series([*map(str, labels), None], dtype=pl.String).gather(positions)
    return text.cast(pl.Categorical) if isinstance(dtype, pd.CategoricalDtype) else text
