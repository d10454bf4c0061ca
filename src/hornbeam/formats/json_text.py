"""Documents as JSON, in the dialect that XGBoost reads."""

import json
import re
from typing import Any

import numpy as np

from hornbeam.formats.document import MAX_NESTING, DamagedModelError, Objects


def decode(text: bytes) -> Any:
    if b"\\u" in text:  # XGBoost leaves a backslash unescaped before a "u", as in C:\users
        text = re.sub(rb"\\\\|\\(?=u(?![0-9a-fA-F]{4}))", rb"\\\\", text)
    try:
        return json.loads(text)
    except RecursionError:
        raise DamagedModelError(f"it is nested more than {MAX_NESTING} deep") from None
    except ValueError as error:
        raise DamagedModelError(f"its JSON is malformed or cut short ({error})") from None


def encode(document: Any) -> bytes:
    return _text(document).encode()


def _text(value: Any) -> str:
    if isinstance(value, Objects):
        return _text(value.listed())
    if isinstance(value, dict):
        return "{" + ",".join(f"{_text(key)}:{_text(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_text, value)) + "]"
    if not isinstance(value, np.ndarray):
        return json.dumps(value, ensure_ascii=False)  # XGBoost does not decode \u escapes
    if value.dtype.kind != "f":
        return json.dumps(value.tolist(), separators=(",", ":"))
    with np.printoptions(legacy=False):  # the fewest digits that give the same float32 back
        digits = ",".join(value.astype(str).tolist())
    return "[" + digits.replace("inf", "Infinity").replace("nan", "NaN") + "]"
