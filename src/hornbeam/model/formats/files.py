"""Saving and loading models, and handing one to XGBoost."""

import math
import os
import re
import warnings
from pathlib import Path
from typing import Any

from hornbeam.errors import ModelNotFoundError
from hornbeam.model.formats import json_text, ubjson
from hornbeam.model.formats.additions import ATTRIBUTE
from hornbeam.model.formats.atomic import replacing
from hornbeam.model.formats.document import Document, member, plain
from hornbeam.model.formats.reading import InterceptRule, from_document
from hornbeam.model.formats.writing import Encoder, differences_in_xgboost, to_document
from hornbeam.model.model import Model
from hornbeam.runtime.optional import require

_ENCODERS: dict[str, Encoder] = {"json": json_text.encode_in_parts, "ubj": ubjson.encode_in_parts}
_EXPECTED = "expected a model in JSON or UBJSON, as save_model writes it"
_LOOKALIKES = {
    rb"\Z": "nothing: it is empty",
    rb"\x80[\x02-\x05]": "a pickle; if you trust it, unpickle it and call save_model on the result",
    rb'booster\[|\d+:(\[|leaf)|digraph|[\[\s]*\{\s*"nodeid"': "a dump of trees, which cannot be loaded",
    rb"binf|CONFIG-offset|(?s:.{36})\0{64}": "XGBoost's old binary format; load it in XGBoost 2.1 and save it as JSON",
}


def dumps(model: Model, encoding: str, warn: bool = True) -> bytes:
    """A model as "json" or "ubj". It warns if XGBoost would score the model differently.

    Bytes that only Hornbeam will read, such as a pickle's, need no warning.
    """
    return b"".join(encode_in_parts(model, encoding, warn))


def encode_in_parts(model: Model, encoding: str, warn: bool = True) -> list[bytes | memoryview]:
    """As ``dumps``, but not yet joined, which saves the caller a copy of the whole file."""
    if encoding not in _ENCODERS:
        raise ValueError(f"a model's format is 'json' or 'ubj', not {encoding!r}")
    if warn and (causes := differences_in_xgboost(model)):
        message = f"Hornbeam reloads this model exactly, but XGBoost would score it differently: {'; '.join(causes)}"
        warnings.warn(message, stacklevel=3)
    try:
        encode = _ENCODERS[encoding]
        return list(encode(to_document(model, encode)))
    except UnicodeEncodeError as error:
        text = error.object[max(error.start - 20, 0) : error.end + 20]
        raise ValueError(f"a name, label or attribute is not valid Unicode, near {text!r}; change it to save") from None


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write JSON if the name ends in .json, and UBJSON otherwise. A failure leaves any old file whole."""
    parts = encode_in_parts(model, "json" if Path(path).suffix.lower() == ".json" else "ubj")
    with replacing(path) as file:
        file.writelines(parts)


def to_xgboost(model: Model) -> Any:
    """An ``xgboost.Booster``, unless it would score the model's own training data differently."""
    causes = differences_in_xgboost(model)
    if model.derived is not None:
        causes.append(
            "it cannot compute the model's derived features "
            "(train with effort='fast', or load the saved file there and give it the estimator's features(frame))"
        )
    if not math.isnan(missing := model.schema.missing):
        causes.append(
            f"its Booster cannot remember missing={missing:g} "
            "(train with NaN instead, or load the saved file there and pass missing to every call)"
        )
    if causes:
        raise ValueError(f"XGBoost would score this model differently: {'; '.join(causes)}")
    xgboost = require("xgboost", "to_xgboost")
    has_labels = any(not levels.coded for levels in model.schema.categories.values())
    version = [int(part) for part in re.findall(r"\d+", xgboost.__version__)[:2]]
    if version < [3, 1] and (has_labels or model.forest.n_outputs > 1):
        raise ValueError(
            f"XGBoost {xgboost.__version__} would score this model differently: "
            "category labels and several outputs need version 3.1 or later"
        )
    return xgboost.Booster(model_file=bytearray(dumps(model, "ubj")))


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview, intercept_of: InterceptRule) -> Model:
    """Read a model from a path or from bytes, in either encoding, whatever its name.

    XGBoost stores ``base_score`` before the link, which only the objective knows. So for a file
    without Hornbeam's exact intercept, ``intercept_of(model)`` must return the (outputs,) margin
    that ``model.base_score`` stands for. The rest of that model is complete.
    """
    if isinstance(source, memoryview):
        source = bytes(source)
    data = source if isinstance(source, bytes | bytearray) else _read(Path(source))
    return from_document(_decode(data), intercept_of)


def load_pickled(data: bytes | bytearray, intercept_of: InterceptRule) -> tuple[Model, Document | None, list[int]]:
    """The model, the configuration and XGBoost's version, from the bytes that a pickle of its ``Booster`` holds.

    The configuration is None for a model that came from Hornbeam: XGBoost never read that model's parameters.
    """
    if not data.startswith(b"{L"):
        raise ValueError(
            "this pickle is from XGBoost 1.5 or earlier; open it with that version, and call save_model('model.json')"
        )
    document = ubjson.decode(data)
    model = from_document(member(document, "Model", dict), intercept_of)
    is_ours = ATTRIBUTE in document["Model"]["learner"].get("attributes", {})
    config = None if is_ours else plain(member(document, "Config", dict))
    return model, config, plain(document["Model"]["version"])


def _read(path: Path) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except FileNotFoundError as error:
        raise ModelNotFoundError(error.errno, error.strerror, error.filename) from None


def _decode(data: bytes | bytearray) -> Document:
    """Both encodings are told by their first bytes, which also show that they hold an object."""
    if re.match(rb"\{[iUIlL]", data):
        document: Document = ubjson.decode(data)
    elif re.match(rb'\s*\{(?!\s*"nodeid")\s*["}]', data):
        document = json_text.decode(data, has_trees=True)
    else:
        found = (kind for pattern, kind in _LOOKALIKES.items() if re.match(pattern, data))
        raise ValueError(f"{_EXPECTED}, but found {next(found, f'data that begins {bytes(data[:20])!r}')}")
    learner = document.get("learner")
    if learner is None:
        raise ValueError(
            f"{_EXPECTED}, but found an object without a 'learner'; its keys begin {list(document)[:5]!r:.99}"
        )
    if isinstance(learner, dict) and "learner_train_param" in learner:
        raise ValueError(f"{_EXPECTED}, but found the output of save_config, which has no trees")
    return document
