"""Columns that name the rows rather than describe them. A model could only learn them by heart."""

import re

_THINGS = (
    "user|customer|cust|client|account|patient|member|policy|subject|student|employee|order|session|device|product"
)
_NAME = re.compile(
    rf"(?i:(?:{_THINGS})[\W_]?(?:id|no\.?|nr\.?|num|number)$)|"
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|key)$|^id[\W_]|^(?:index|row|rownames?|no\.?|unnamed: ?0)$)"
    r"|[a-z]I[Dd]$|^ID[a-z]|[编編序][号號]$"
)
_CODE_NAME = re.compile(r"(?i)zip|postal|postcode|phone|version|(?:^|[\W_])(?:code|sku|ip)(?:$|[\W_])")
_PANDAS_INDEX = re.compile(r"__index_level_[0-9]+__")
_FEWEST_ROWS = 50
_DISTINCT_SHARE = 0.9


def is_named_like_identifier(name: str) -> bool:
    return bool(_NAME.search(name))


def is_named_like_code(name: str) -> bool:
    """Whether the name says that a column's numbers are labels: an id, a postcode, a version."""
    return is_named_like_identifier(name) or bool(_CODE_NAME.search(name))


def is_pandas_index(name: str) -> bool:
    """Whether it is what Arrow and Parquet call a frame's nameless index, whose column in a CSV file has no name."""
    return bool(_PANDAS_INDEX.fullmatch(name))


def is_identifier(n_distinct: int, n_values: int) -> bool:
    """Whether nearly every row has a value of its own, and there are enough rows to tell."""
    return n_values >= _FEWEST_ROWS and n_distinct >= _DISTINCT_SHARE * n_values
