"""Documents as JSON, in the dialect that XGBoost reads.

The trees go through orjson, which handles arrays of float32 many times faster than the standard library does.
The dialect's ``Infinity`` and ``NaN`` are not JSON, so what holds them is left to the standard library.
"""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from hornbeam.model.formats.document import MAX_NESTING, DamagedModelError, ObjectsToWrite, RaggedArray


def decode(text: bytes, has_trees: bool = False) -> Any:
    if b"\\u" in text:  # XGBoost leaves a backslash unescaped before a "u", as in C:\users
        text = re.sub(rb"\\\\|\\(?=u(?![0-9a-fA-F]{4}))", rb"\\\\", text)
    if has_trees:
        import orjson

        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    try:
        return json.loads(text)
    except RecursionError:
        raise DamagedModelError(f"it is nested more than {MAX_NESTING} deep") from None
    except ValueError as error:
        raise DamagedModelError(f"its JSON is malformed or cut short ({error})") from None


def encode(document: Any) -> bytes:
    return _text(document).encode()


def _text(value: Any) -> str:
    if isinstance(value, ObjectsToWrite):
        return _objects_text(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{_text(key)}:{_text(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_text, value)) + "]"
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))  # XGBoost does not decode \u escapes


def _objects_text(objects: ObjectsToWrite) -> str:
    import orjson

    def items_of(member: RaggedArray | list[Any]) -> list[Any]:
        if not isinstance(member, RaggedArray):
            return member
        arrays = RaggedArray(np.ascontiguousarray(member.values), member.lengths).split()
        if np.isfinite(member.values).all():
            return arrays
        return [array if np.isfinite(array).all() else orjson.Fragment(_text(array)) for array in arrays]

    rows = zip(*map(items_of, objects.members.values()), strict=True)
    listed = [dict(zip(objects.members, row, strict=True)) for row in rows]
    return orjson.dumps(listed, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_SORT_KEYS).decode()
