"""Plain values as JSON. Reading one runs no code, unlike reading a pickle."""

import io
import json
from base64 import b64decode, b64encode
from typing import Any

import numpy as np


def encode(value: Any) -> bytes:
    return json.dumps(_tagged(value)).encode()


def decode(text: bytes | bytearray) -> Any:
    return json.loads(text, object_hook=_untagged)


def _tagged(value: Any) -> Any:
    """What JSON would lose or change becomes an object whose one key names its type."""
    match value:
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            np.save(file := io.BytesIO(), value, allow_pickle=False)
            return {"array" if isinstance(value, np.ndarray) else "scalar": b64encode(file.getvalue()).decode()}
        case None | int() | float() | str():
            return value
        case bytes() | bytearray():
            return {"bytes": b64encode(value).decode()}
        case list():
            return [_tagged(item) for item in value]
        case tuple():
            return {"tuple": _tagged(list(value))}
        case dict():
            return {"dict": [_tagged(list(pair)) for pair in value.items()]}
    raise ValueError(
        f"workers exchange no pickles, so {value!r:.60} cannot be sent; "
        "use numbers, text, bytes, numeric arrays, and lists, tuples and dicts of those"
    )


def _untagged(tagged: dict[str, Any]) -> Any:
    ((kind, content),) = tagged.items()
    if kind in ("tuple", "dict"):
        return tuple(content) if kind == "tuple" else dict(content)
    if kind == "bytes":
        return b64decode(content)
    array = np.load(io.BytesIO(b64decode(content)), allow_pickle=False)
    return array if kind == "array" else array[()]
