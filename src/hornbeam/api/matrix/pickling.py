"""A matrix's data as a pickle holds it: built-in types and arrays, so that no inner class is named."""

from dataclasses import fields
from typing import Any

from hornbeam.data.info import Info
from hornbeam.data.matrix_data import DEFAULT_MAX_BIN, MatrixData
from hornbeam.data.schema import Categories, Notation, ReadingRules, Schema
from hornbeam.data.sources import BatchSource, BorrowedSource, TableSource
from hornbeam.data.table import Table

State = dict[str, Any]


def pack(data: MatrixData) -> State:
    """The values and fields. The bins are left out, and are made again when they are needed."""
    if isinstance(data.source, BatchSource):
        raise TypeError(
            "a matrix that reads from a DataIter cannot be pickled or copied; make it again where it is used"
        )
    rules = data.schema.rules
    schema = _fields_of(data.schema)
    schema["categories"] = {j: _fields_of(levels) for j, levels in data.schema.categories.items()}
    schema["rules"] = _fields_of(rules) | {"notations": {j: _fields_of(each) for j, each in rules.notations.items()}}
    return {
        "table": _fields_of(data.table()) | {"schema": schema},
        "is_borrowed": isinstance(data.source, BorrowedSource),
        "info": _fields_of(data.info),
        "nthread": data.nthread,
        "max_bin": data.max_bin,
    }


def unpack(state: State) -> MatrixData:
    """The reverse of ``pack``."""
    packed = state["table"]["schema"]
    categories = {j: Categories(**levels) for j, levels in packed["categories"].items()}
    notations = {j: Notation(**each) for j, each in packed["rules"]["notations"].items()}
    rules = ReadingRules(**packed["rules"] | {"notations": notations})
    schema = Schema(**packed | {"categories": categories, "rules": rules})
    table = Table(**state["table"] | {"schema": schema})
    source = BorrowedSource(table, state["nthread"]) if state["is_borrowed"] else TableSource(table)
    return MatrixData(source, Info(**state["info"]), state["nthread"], state["max_bin"])


def take_earlier_form(attributes: State) -> MatrixData:
    """Remove the data from the attributes of a matrix that 0.1.0 or 0.2.0 pickled, and return it."""
    table = Table(**vars(attributes.pop("_table")))  # so that later fields get their defaults
    nthread = attributes.pop("nthread")
    source = BorrowedSource(table, nthread) if "_fingerprint" in attributes else TableSource(table)
    for name in ("_fingerprint", "_bins", "_fitted"):
        attributes.pop(name, None)
    return MatrixData(source, attributes.pop("info"), nthread, attributes.pop("max_bin", DEFAULT_MAX_BIN))


def _fields_of(record: Any) -> State:
    """As ``dataclasses.asdict``, but it copies no array."""
    return {field.name: getattr(record, field.name) for field in fields(record)}
