"""Documents as JSON, in the dialect that XGBoost reads.

The trees go through orjson, which handles arrays of float32 many times faster than the standard library does.
The dialect's ``Infinity`` and ``NaN`` are not JSON, so what holds them is left to the standard library.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.formats.document import MAX_NESTING, Counts, DamagedModelError, Encoded, ObjectsToWrite, RaggedArray
from hornbeam.model.formats.interleaving import Column, interleave
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.jit.intrinsics import unsigned

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))  # XGBoost does not decode \u escapes
_COMMA = ord(",")
_Part = TypeVar("_Part")


def decode(text: bytes | bytearray, has_trees: bool = False) -> Any:
    # XGBoost leaves a backslash unescaped before a "u", as in C:\users. Python finds one byte much faster than two.
    if b"\\u" in text[text.find(b"\\") : text.rfind(b"\\") + 2]:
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


def encode_in_parts(value: Any) -> Iterator[bytes | memoryview]:
    if isinstance(value, Encoded):
        yield from value.parts
    elif isinstance(value, ObjectsToWrite):
        yield b"["
        yield interleave(value.size, [*_pieces(value.members), b","])[:-1]
        yield b"]"
    elif isinstance(value, dict):
        yield from _object(value, encode_in_parts)
    elif isinstance(value, list) and dict in map(type, value):
        distinct = {id(item): item for item in value}  # such as the labels of a numeric feature, which all share
        encoded = {identity: b"".join(encode_in_parts(item)) for identity, item in distinct.items()}
        yield b"[" + b",".join(encoded[id(item)] for item in value) + b"]"
    else:
        yield _text(value)


def _object(members: dict[str, Any], encode: Callable[[Any], Iterator[_Part]]) -> Iterator[bytes | _Part]:
    yield b"{"
    for i, key in enumerate(sorted(members)):
        yield b"," * (i > 0) + _text(key) + b":"
        yield from encode(members[key])
    yield b"}"


def _text(value: Any) -> bytes:
    return _ENCODER.encode(value.tolist() if isinstance(value, np.ndarray) else value).encode()


def _pieces(member: Any) -> Iterator[bytes | Column]:
    """A member of ``ObjectsToWrite``, for ``interleave``."""
    if isinstance(member, RaggedArray):
        yield from (b"[", _column(member.values, member.lengths), b"]") if len(member.values) else [b"[]"]
    elif isinstance(member, dict):
        yield from _object(member, _pieces)
    elif isinstance(member, Counts):
        yield from (b'"', *_pieces(member.values), b'"')
    elif isinstance(member, np.ndarray):
        yield _column(member, np.ones(len(member), np.int64))
    else:
        yield _text(member)


def _column(values: NDArray[Any], lengths: NDArray[np.int64]) -> Column:
    """The text of each run of numbers, with commas between them."""
    import orjson

    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
        text = text.replace(b"null", b"%b") % tuple(map(_text, values[~is_finite].tolist()))
    characters = np.frombuffer(text, np.uint8)[1:]
    joined = np.empty(len(characters), np.uint8)
    n_characters = np.zeros(len(lengths), np.int64)
    _cut_list(characters, lengths, joined, n_characters)
    return Column(joined, n_characters, writes_counts=False)


@kernel
def _cut_list(
    text: NDArray[np.uint8], lengths: NDArray[np.int64], joined: NDArray[np.uint8], n_characters: NDArray[np.int64]
) -> None:
    """Cut the text of a list into runs of ``lengths`` numbers, dropping the comma or the bracket after each run.

    text : the list, without its opening bracket.
    joined : written, the texts of the runs end to end.
    n_characters : (runs,) zeros, written: the length of each.
    """
    start = 0
    n_joined = 0
    for run in range(len(lengths)):
        if lengths[run] == 0:
            continue
        end = start
        wanted = lengths[run]
        while wanted > 0 and end < len(text):
            # Each number takes two characters with its comma, so a step this long cannot pass the last comma.
            step = min(2 * wanted - 1, len(text) - end)
            for i in range(step):
                wanted -= text[unsigned(end + i)] == _COMMA
            end += step
        n_characters[run] = end - 1 - start
        for i in range(end - 1 - start):
            joined[unsigned(n_joined + i)] = text[unsigned(start + i)]
        n_joined += end - 1 - start
        start = end
