"""Feature names and category labels, within what XGBoost can hold."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.model.formats.document import DamagedModelError, Document, integers, list_of, member, require, starts_of

_INTEGER_TYPES = dict(enumerate(map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")), start=9))
_TYPE_NUMBERS = {dtype: number for number, dtype in _INTEGER_TYPES.items()}
_PARSERS: dict[str, Callable[[str], Any]] = {"bool": {"True": True, "False": False}.__getitem__, "uint64": int}
_PARSERS |= dict.fromkeys(("float16", "float32", "float64"), float)
_AS_SIGNED = bytes(byte ^ 0x80 for byte in range(256))  # XGBoost 3.4 compares labels as signed bytes
_REFUSED_IN_NAMES = re.compile(r"[\[\]<\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def portable_names(names: tuple[str, ...]) -> list[str]:
    """The names with "_" for each character that XGBoost refuses, and a number if two would then clash."""
    taken = set(names)
    portable = list(names)
    for i, name in enumerate(names):
        if _REFUSED_IN_NAMES.search(name):
            portable[i] = _REFUSED_IN_NAMES.sub("_", name)
            while portable[i] in taken:
                portable[i] += f"_{i}"
            taken.add(portable[i])
    return portable


def _is_stored_as_text(labels: NDArray[Any]) -> bool:
    """XGBoost's labels are strings or integers that fit an int64, so floats and booleans must become strings."""
    return labels.dtype.kind in "fb" or (labels.dtype == np.uint64 and bool((labels >= 2**63).any()))


def types_stored_as_text(schema: Schema) -> dict[int, str]:
    """The features whose labels a file must hold as text, with the types that they really have."""
    return {j: levels.labels.dtype.name for j, levels in schema.categories.items() if _is_stored_as_text(levels.labels)}


def parse_labels(labels: NDArray[Any], type_name: str) -> NDArray[Any]:
    """Labels that a file holds as text, in the type that they really have."""
    try:
        with np.errstate(over="ignore"):
            return np.array(list(map(_PARSERS[type_name], labels.tolist())), type_name)
    except (KeyError, ValueError, OverflowError):
        raise DamagedModelError(f"a category label does not spell a {type_name!r:.40}") from None


def write_labels(schema: Schema) -> Document:
    """XGBoost's ``cats``, which lists every feature or none."""
    labelled = {j: levels.labels for j, levels in schema.categories.items() if not levels.coded and len(levels.labels)}
    blank = {"offsets": np.empty(0, np.int32), "values": np.empty(0, np.int8), "utf8_bytes": np.empty(0, np.uint8)}
    columns = [blank] * (schema.n_features if labelled else 0)
    counts = np.zeros(len(columns), np.int64)
    orders = [np.empty(0, np.intp)]
    for j, labels in sorted(labelled.items()):
        as_integers = labels.dtype.kind in "iu" and not _is_stored_as_text(labels)
        columns[j], order = _integer_column(labels) if as_integers else _text_column(labels)
        counts[j] = len(labels)
        orders.append(order)
    segments = starts_of(counts) if labelled else counts
    return {"enc": columns, "feature_segments": segments.astype("i4"), "sorted_idx": np.concatenate(orders, dtype="i4")}


def _integer_column(labels: NDArray[Any]) -> tuple[Document, NDArray[np.intp]]:
    stored = labels if labels.dtype == np.uint8 else labels.astype(f"i{labels.itemsize}")  # UBJSON's only unsigned type
    return {"type": _TYPE_NUMBERS[labels.dtype], "values": stored}, labels.argsort()


def _text_column(labels: NDArray[Any]) -> tuple[Document, NDArray[np.intp]]:
    texts = [str(label).encode(errors="surrogatepass") for label in labels.tolist()]
    offsets = starts_of(np.array([len(text) for text in texts])).astype(np.int32)
    order = np.array([text.translate(_AS_SIGNED) for text in texts], object).argsort()
    data = np.frombuffer(b"".join(texts), np.uint8)
    column = {"offsets": offsets, "values": data.view(np.int8)}
    if all(texts[i] < texts[j] for i, j in pairwise(order.tolist())):
        column["utf8_bytes"] = data  # XGBoost 3.5 warns without this key, but with it needs the unsigned order
    return column, order


def read_labels(cats: Document, n_features: int) -> dict[int, NDArray[Any]]:
    """The labels of the features that have any."""
    columns = list_of(cats, "enc", dict)
    found = {}
    require(len(columns) in (0, n_features), f"it has category labels for {len(columns)} of {n_features} features")
    for j, column in enumerate(columns):
        if j > 0 and column is columns[j - 1] and j - 1 not in found:
            continue  # the decoder shares equal neighbours
        if "offsets" in column:
            labels = _read_texts(column)
        else:
            dtype = _INTEGER_TYPES.get(member(column, "type", int))
            require(dtype is not None, f"the labels of feature {j} are of an unknown type")
            labels = integers(column, "values").astype(dtype)
        if len(labels):
            found[j] = labels
    return found


def _read_texts(column: Document) -> NDArray[Any]:
    offsets = integers(column, "offsets").tolist()
    data = integers(column, "utf8_bytes" if "utf8_bytes" in column else "values").astype(np.uint8).tobytes()
    bounds = [0, *offsets, len(data)]
    require(bounds == sorted(bounds), "the offsets of its category labels are out of order")
    try:
        texts = [data[start:end].decode(errors="surrogatepass") for start, end in pairwise(offsets)]
    except UnicodeDecodeError:
        raise DamagedModelError("a category label is not UTF-8") from None
    return np.array(texts, object)
