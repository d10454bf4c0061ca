"""Columns that name the rows rather than describe them. A model could only learn them by heart."""

import re

import polars as pl

_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|key)$|^id[\W_]|^(?:index|row|rownames?|no\.?|unnamed: ?0)$)"
    r"|[a-z]I[Dd]$|^ID[a-z]|[编編序][号號]$"
)
_PANDAS_INDEX = re.compile(r"__index_level_[0-9]+__")
_FEWEST_ROWS = 50
_DISTINCT_SHARE = 0.9


def is_named_like_identifier(name: str) -> bool:
    return bool(_NAME.search(name))


def is_pandas_index(name: str) -> bool:
    """Whether it is what Arrow and Parquet call a frame's nameless index, whose column in a CSV file has no name."""
    return bool(_PANDAS_INDEX.fullmatch(name))


def is_identifier(values: pl.Series) -> bool:
    """Nearly every row has a value of its own, and it is text, or a whole number under a name such as ``id``."""
    if values.count() < _FEWEST_ROWS:
        return False
    if values.dtype != pl.String and not (is_named_like_identifier(values.name) and (values % 1 == 0).all()):
        return False
    # A glance at the first rows spares most columns the full count.
    return all(part.drop_nulls().n_unique() >= _DISTINCT_SHARE * part.count() for part in (values.head(200), values))
