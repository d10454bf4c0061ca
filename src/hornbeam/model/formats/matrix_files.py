"""The files that a ``DMatrix`` reads: LIBSVM and CSV text, and its own binary form.

The binary form is a NumPy archive, without pickles: a JSON header with the schema, and the arrays.
"""

import io
import json
import math
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.info import FLOAT_FIELDS, Info
from hornbeam.data.inputs.tables import to_table, with_names, with_types
from hornbeam.data.reader import READABLE_TYPES
from hornbeam.data.schema import Categories, Schema
from hornbeam.data.table import Table
from hornbeam.model.formats.atomic import write_atomically
from hornbeam.runtime.optional import require

_VERSION = 1
_FIELDS = (*FLOAT_FIELDS, "qid")
_SPARSE_PARTS = ("data", "indices", "indptr")
_OPTIONS = {None: (), "libsvm": ("indexing_mode",), "csv": ("label_column", "weight_column", "delimiter")}
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, SyntaxError, TokenError)
_HEADER_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError)

Fields = dict[str, Any]
"""Labels and the like, unchecked, under the names of ``Info.updated``."""


def read_matrix(source: str | os.PathLike[str], missing: float | None) -> tuple[Table, Fields]:
    """The contents of a binary file, or of a text file named as in ``train.txt?format=libsvm``."""
    name = os.fspath(source)
    name, _, query = (name, "", "") if Path(name).exists() else name.partition("?")
    path = Path(name).expanduser()
    options = dict(parse_qsl(query))
    kind = options.pop("format", None)
    if kind not in _OPTIONS or options.keys() - _OPTIONS[kind]:
        known = " and ".join(f"format={kind} (with {', '.join(names)})" for kind, names in _OPTIONS.items() if kind)
        raise ValueError(f"cannot read {name} with the options {query!r}; there are {known}")
    if kind is None:
        return _read_binary(path)
    try:
        return _read_libsvm(path, options, missing) if kind == "libsvm" else _read_csv(path, options, missing)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"cannot read {path} as {kind}: {error}") from error


def read_libsvm(path: Path, zero_based: bool | str = True, offset: int = 0, length: int = -1) -> tuple[Any, Any, Any]:
    """The sparse features, labels and query ids of the lines in ``length`` bytes from ``offset``, or of all."""
    require("sklearn", "reading LIBSVM", "scikit-learn")
    from sklearn.datasets import load_svmlight_file

    # To read a range of bytes, scikit-learn must be told the width. Any will do, since a sparse matrix is made.
    width = 2**31 - 1 if length > 0 else None
    features, label, qid = load_svmlight_file(
        path, n_features=width, zero_based=zero_based, query_id=True, offset=offset, length=length
    )
    if width:
        features.resize(len(label), features.indices.max(initial=0) + 1)
    return features, label, qid


def _read_libsvm(path: Path, options: Mapping[str, str], missing: float | None) -> tuple[Table, Fields]:
    mode = _whole_number("indexing_mode", options.get("indexing_mode", 0), -1, 1)
    features, label, qid = read_libsvm(path, "auto" if mode < 0 else not mode)
    table = to_table(features, missing=missing)
    return replace(table, schema=replace(table.schema, open_ended=True)), {"label": label, "qid": qid}


def _read_csv(path: Path, options: Mapping[str, str], missing: float | None) -> tuple[Table, Fields]:
    import polars as pl

    with path.open("rb") as file:
        try:
            text = pl.read_csv(file, has_header=False, separator=options.get("delimiter", ","), infer_schema=False)
            values = text.select(pl.all().str.strip_chars().replace("", None).cast(pl.Float64)).to_numpy()
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"it must hold only numbers, without a header: {str(error).splitlines()[0]}") from error
    columns = {
        field: _whole_number(option, options[option], 0, values.shape[1] - 1)
        for field in ("label", "weight")
        if (option := f"{field}_column") in options
    }
    table = to_table(np.delete(values, list(columns.values()), axis=1), missing=missing)
    return table, {field: values[:, j] for field, j in columns.items()}


def write_binary(path: str | os.PathLike[str], table: Table, info: Info) -> None:
    """Write the binary form. If that fails, a file that was already at ``path`` stays as it was."""
    table = table.on_host()
    schema = table.schema
    levels = {j: [each.labels.tolist(), each.coded] for j, each in schema.categories.items()}
    header = vars(schema) | {"version": _VERSION, "n_rows": table.n_rows, "categories": levels}
    header["plain_text"] = [j for j, each in schema.categories.items() if not each.declared]
    header.pop("rules", None)  # only a model's schema has any
    arrays: dict[str, Any] = {name: getattr(info, name) for name in _FIELDS}
    arrays |= {f"column {j}": v for j, v in table.columns.items()}
    arrays |= {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), "dense": table.dense}
    if info.group_starts is not None and info.qid is None:
        arrays["group"] = np.diff(info.group_starts)
    if table.sparse is not None:
        arrays |= {part: getattr(table.sparse, part) for part in _SPARSE_PARTS}
    content = io.BytesIO()
    np.savez(content, **{name: array for name, array in arrays.items() if array is not None})
    write_atomically(path, content.getvalue())


def _read_binary(path: Path) -> tuple[Table, Fields]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as members:
                if sum(_declared_bytes(members, name) for name in members.namelist()) > path.stat().st_size:
                    raise ValueError("its arrays declare more bytes than it has")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            table = _checked_table(json.loads(arrays["header"].tobytes()), arrays)
        except _ARCHIVE_ERRORS + _HEADER_ERRORS as error:
            raise ValueError(
                f"{path} is not a file from Hornbeam's save_binary ({error}); "
                "for text, add ?format=libsvm or ?format=csv to its name"
            ) from error
    return table, {name: arrays.get(name) for name in (*_FIELDS, "group")}


def _declared_bytes(archive: zipfile.ZipFile, name: str) -> int:
    """The size that an array's header claims. NumPy would allocate that much before finding the file too short."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return abs(math.prod(shape)) * max(dtype.itemsize, 1)


def _checked_table(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Table:
    """Kernels check no index, so all that they rely on is checked here."""
    if header["version"] != _VERSION:
        raise ValueError(f"its version is {header['version']!r:.20}")
    n_rows = _whole_number("n_rows", header["n_rows"], 1, 2**40)
    n_features = _whole_number("columns", header["n_features"], 1, 2**31 - 1)
    shape = n_rows, n_features
    columns = {int(name.split()[1]): array for name, array in arrays.items() if name.startswith("column ")}
    categories = {int(j): _levels(labels, coded) for j, (labels, coded) in header["categories"].items()}
    dense = arrays.get("dense")
    sparse = None
    if "indptr" in arrays:
        from scipy.sparse import csr_array

        matrix = csr_array(tuple(arrays[part] for part in _SPARSE_PARTS), shape)
        matrix.check_format(full_check=True)
        sparse = to_table(matrix).sparse
    if not (
        (dense is None or (dense.shape == shape and dense.dtype in READABLE_TYPES))
        and (dense is not None or sparse is not None or len(columns) == n_features)
        and all(0 <= j < n_features and v.shape == (n_rows,) and v.dtype in READABLE_TYPES for j, v in columns.items())
        and all(_are_positions(columns[j], len(levels.labels)) for j, levels in categories.items())
    ):
        raise ValueError("its arrays do not match its header")
    types = header["types"] and tuple(header["types"])
    kinds = {int(j): kind for j, kind in header["kinds"].items()}
    schema = Schema(n_features, None, types, categories, kinds, float(header["missing"]))
    schema = replace(schema, open_ended=bool(header["open_ended"]))
    table = with_types(with_names(Table(schema, n_rows, columns, dense, sparse), header["names"]), types)
    plain_text = {j: replace(categories[j], declared=not categories[j].is_text) for j in header.get("plain_text", ())}
    return replace(table, schema=replace(table.schema, categories=table.schema.categories | plain_text))


def _whole_number(name: str, value: object, least: int, most: int) -> int:
    """An integer in a range, from an option's text or from a header."""
    if not (re.fullmatch(r"-?[0-9]{1,18}", text := str(value)) and least <= int(text) <= most):
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(text)


def _levels(labels: list[Any], coded: bool) -> Categories:
    is_text = set(map(type, labels)) == {str}
    array = np.array(labels, object if is_text else None)
    are_codes = not labels or (array.dtype.kind in "iuf" and 0 <= array.min() <= array.max() < 2**63)
    are_labels = array.ndim == 1 and (is_text or array.dtype.kind in "biuf") and len(set(labels)) == len(labels)
    if not are_labels or (coded and not are_codes):
        raise ValueError("a column's levels are not distinct labels of one type")
    return Categories(array, bool(coded))


def _are_positions(column: NDArray[Any], n_levels: int) -> bool:
    return bool(column.dtype.kind == "i" and column.min() >= -1 and column.max() < n_levels)
