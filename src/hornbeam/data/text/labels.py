"""The levels of a text column, and the different spellings that stand for one level."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Categories
from hornbeam.data.text.column import TRUTHS, TextColumn
from hornbeam.errors import setting

SEVERAL = -2
"""In place of a position: the label is another spelling of more than one level."""

_LONGEST_CODE = 2  # in codes this short, such as the genotypes AA and Aa, letter case often carries the meaning
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0")
_THREE_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_INTERVAL = re.compile(r"([(\[])([-+.0-9einf]+), ?([-+.0-9einf]+)([)\]])")
_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}(\.[0-9]*)?|(\.[0-9]+))([eE][+-]?[0-9]+)?")


def fold(text: str) -> str:
    """What remains of a name or label without its letter case, character width, padding and full stop."""
    text = text.replace("_x000D_", " ")  # how a workbook writes a carriage return
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def spelled(number: Any) -> str:
    """The same text for an integer and its float, since one missing row turns the former into the latter."""
    return str(number).removesuffix(".0")


def spelled_among_text(number: Any) -> str:
    """A typed number in a column of text. 1.234 gets a further 0, so that it is never read as 1,234."""
    text = spelled(number)
    return text + "0" if _THREE_DECIMALS.fullmatch(text) else text


def _canonical(label: str) -> str:
    """What remains of a label without what programs add: padding, and the ".0" of "3.0" and "(0.0, 7.5]"."""
    label = label.strip()
    if whole := _WHOLE_FLOAT.fullmatch(label):
        return whole[1]
    if label.endswith("0") and _THREE_DECIMALS.fullmatch(label[:-1]):
        return label[:-1]
    if interval := _INTERVAL.fullmatch(label):
        with suppress(ValueError):
            return f"{interval[1]}{spelled(float(interval[2]))}, {spelled(float(interval[3]))}{interval[4]}"
    return label


def find_levels(column: TextColumn, case: str | None) -> list[str]:
    """The sorted levels. Of spellings that differ only in letter case and the like, the commonest is the level."""
    counts: Counter[str] = Counter()
    for label, count in zip(column.labels, column.counts.tolist(), strict=True):
        counts[label] += count
    if case == "keep":
        return sorted(counts)
    spellings = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings[fold(label)].append(label)
    for key, labels in spellings.items():
        if case is None and len(labels) > 1 and len(key) <= _LONGEST_CODE:
            raise ValueError(
                f"{column.cite(column.where(labels[1].__eq__))} may or may not mean the same as {labels[0]!r}; "
                f"use {setting('case', 'fold')} to merge such spellings, "
                f"or {setting('case', 'keep')} to tell them apart"
            )
    return sorted(labels[0] for labels in spellings.values())


class _Lookups:
    """The ways to find one feature's text levels other than by their exact labels. Each is made at first need."""

    def __init__(self, labels: list[str]) -> None:
        self._labels = labels
        self._made: dict[object, dict[Any, int]] = {}

    def by(self, key: Callable[[str], Any]) -> dict[Any, int]:
        """From what a function makes of a label to its position, or to ``SEVERAL``."""
        return self.made(key, lambda: list(map(key, self._labels)))

    def made(self, name: object, make_keys: Callable[[], Sequence[Any]]) -> dict[Any, int]:
        if name not in self._made:
            found: dict[Any, int] = {}
            for position, key in enumerate(make_keys()):
                if key is not None and key == key:
                    found[key] = SEVERAL if key in found else position
            self._made[name] = found
        return self._made[name]


_lookups: WeakKeyDictionary[Categories, _Lookups] = WeakKeyDictionary()


def _lookups_of(levels: Categories) -> _Lookups:
    if levels not in _lookups:
        _lookups[levels] = _Lookups(levels.labels.tolist())
    return _lookups[levels]


def find_respelled(label: str, levels: Categories, merges_spellings: bool) -> int:
    """The position of the level that a label spells in another way, or -1, or ``SEVERAL``."""
    lookups = _lookups_of(levels)
    position = levels.position_of.get(label.strip(), -1)
    for key in (str.strip, _canonical, fold) if merges_spellings else (str.strip, _canonical):
        if position == -1:
            position = lookups.by(key).get(key(label), -1)
    if (
        position == -1
        and len(levels.labels) <= len(TRUTHS)
        and (by_number := positions_by_value(levels)).keys() <= {0, 1}
    ):
        is_truth = any(text.strip().lower() in TRUTHS for text in (label, *levels.labels.tolist()))
        return by_number.get(_as_number(label), -1) if is_truth else -1
    return position


def shares_padding(label: str, levels: Categories) -> bool:
    """Whether several levels are this label but for their padding."""
    return _lookups_of(levels).by(str.strip).get(label) == SEVERAL


def positions_by_value(levels: Categories, kind: str | None = None) -> dict[Any, int]:
    """The numbers, or with a ``kind`` the times, that text levels spell, each with its position or ``SEVERAL``."""
    lookups = _lookups_of(levels)
    if kind is None:
        return lookups.by(_as_number)
    from hornbeam.data.text.dates import parse_span

    if kind != "datetime":
        return lookups.by(parse_span)
    return lookups.made(kind, lambda: _as_datetimes(levels.labels.tolist()).tolist())


def _as_number(label: str) -> float | None:
    """A whole number stays an ``int``, with all its digits."""
    label = label.strip()
    if number := _PLAIN_NUMBER.fullmatch(label):
        return float(label) if any(number.groups()) else int(label)
    return TRUTHS.get(label.lower())


def _as_datetimes(labels: list[str]) -> NDArray[np.float64]:
    from hornbeam.data.text.dates import POSIX_LAST_YEAR, parse_dates

    column = TextColumn.of_labels("", labels)
    return parse_dates(column, ["year-first"], POSIX_LAST_YEAR).ways["year-first"]
