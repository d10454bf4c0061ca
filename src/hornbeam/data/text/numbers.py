"""Numbers as people write them: with either decimal mark, grouped thousands, and a currency or another unit."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Notation
from hornbeam.data.text.column import TextColumn, find_shapes
from hornbeam.data.text.reading import Parsed

# The patterns are matched against shapes, in which 0 stays and 1 stands for any other digit.
_DIGITS = str.maketrans("23456789", "1" * 8)
_EXPONENT = r"(?:[eE](?:[+-][01]{1,3}|[01]{1,2}))?"  # 6E2001 is a flight
_BODIES = {  # the group is the thousands separator: 1,234,567 or 12,34,567 or 1 234 567 or 1'234'567
    "point": re.compile(rf"(?:1[01]{{0,2}}(?:,[01]{{2}})*(?:([, '])[01]{{3}})+|[01]*)(?:\.[01]*)?{_EXPONENT}"),
    "comma": re.compile(rf"(?:1[01]{{0,2}}(?:([. '])[01]{{3}})+|[01]*)(?:,[01]*)?{_EXPONENT}"),
}
_CURRENCY = r"[A-Z]{0,2}[$¢-¥֏؋৳฿៛₠-⃀]|(?:USD|EUR|GBP|CHF|INR|JPY|CNY|AUD|CAD|Rs\.?)(?= ?[01])"
_WORD = r"[^\W\d_]+(?:(?<=[mtn])1)?"  # with the 2 or 3 of m2, ft2 and in3
_UNIT = rf"[%‰°\"]|{_CURRENCY}|(?:sq\.? |[°/])?{_WORD}(?:[/·][01]{{0,4}} ?{_WORD})?\.?"
_NUMBER = re.compile(
    rf"(?P<hedge>[(<>~]=? ?)?(?P<sign>[+-])?(?:(?P<prefix>{_CURRENCY}|%) ?)?(?P<inner_sign>-)?"
    rf"(?P<body>[.,]?[01](?:[01., ']*[01])?[.,]?{_EXPONENT})(?P<last_sign>-)?\)?(?: ?(?P<suffix>{_UNIT}))?\)?"
)
_IS_CURRENCY = re.compile(rf"(?:{_CURRENCY})1?")
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE)
_MULTIPLES = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "bn": 1e9}  # after an amount of money
_SCALES = frozenset(
    {"%", "‰", *_MULTIPLES, "mn", "mio", "mil", "thousand", "million", "billion", "lac", "lakh", "cr", "crore"}
)
_PERCENT_MARGIN = 2  # a plain number may be a fraction up to so many times the largest in training


class _Form(NamedTuple):
    """Where the parts of a number lie in all labels of one shape."""

    looks_numeric: bool = False
    """It is meant as a number, even if it cannot be read as one, like "<5"."""

    separators: tuple[tuple[str, str], ...] = ()
    """Each decimal mark that reads it, with the thousands separator that it then has, or ""."""

    body: tuple[int, int | None] = (0, None)
    """The start and the end of the digits. The end counts from the label's, so that many shapes have one form."""

    unit: tuple[int, int | None] | None = None
    factor: float = 1.0


@lru_cache(maxsize=1 << 14)
def _form(shape: str) -> _Form:
    if _INFINITY.fullmatch(shape):
        return _Form(True, tuple((mark, "") for mark in _BODIES))
    number = _NUMBER.fullmatch(shape)
    if number is None:
        return _Form()
    bodies = {mark: pattern.fullmatch(number["body"]) for mark, pattern in _BODIES.items()}
    separators = tuple((mark, body[1] or "") for mark, body in bodies.items() if body)
    has_mark = any(mark in number["body"] for mark in ".,")
    if not separators or (number["last_sign"] and not has_mark):  # ledgers write 12.50-, but 2- may be a grade
        return _Form()
    signs = [sign for sign in number.group("sign", "inner_sign", "last_sign") if sign]
    if has_mark and number["hedge"] == "(" and shape.count(")") == 1:  # ledgers write (12.50), but (2) may be a note
        signs.append("-")
    elif number["hedge"] or ")" in shape:
        return _Form(looks_numeric=True)
    multiple = _MULTIPLES.get(number["suffix"]) if number["prefix"] not in (None, "%") else None
    if len(signs) > 1 or (number["prefix"] and number["suffix"] and not multiple):
        return _Form(looks_numeric=True)
    unit: tuple[int, int | None] | None = number.span("prefix") if number["prefix"] else None
    if number["suffix"] and not multiple:
        unit = number.start("suffix") - len(shape), number.end("suffix") - len(shape) or None
    body = number.start("body"), number.end("body") - len(shape) or None
    return _Form(True, separators, body, unit, (-1.0 if signs == ["-"] else 1.0) * (multiple or 1))


@dataclass(frozen=True)
class ParsedNumbers(Parsed):
    """The values are as written: a percentage is not yet a fraction."""

    looks_numeric: NDArray[np.bool_]
    units: NDArray[Any]
    """For each label, its unit as written, or ""."""

    is_plain: bool
    """No label has a unit, a thousands separator or a decimal comma."""


def parse_numbers(column: TextColumn) -> ParsedNumbers:
    """Read each label under both decimal marks."""
    labels = column.labels if "".join(column.labels).isascii() else list(map(_normalised, column.labels))
    shapes, shape_of = find_shapes(labels, _DIGITS)
    position_of: dict[_Form, int] = {}
    form_of = np.array([position_of.setdefault(_form(shape), len(position_of)) for shape in shapes], np.intp)[shape_of]
    forms = list(position_of)
    groups = np.split(np.argsort(form_of, kind="stable"), np.bincount(form_of).cumsum()[:-1])
    ways = {mark: np.full(len(labels), np.nan) for mark in _BODIES}
    units = np.full(len(labels), "", object)
    for form, places in zip(forms, groups, strict=False):
        texts = [labels[place] for place in places.tolist()] if form.separators else []
        if form.unit is not None:
            units[places] = list(map(itemgetter(slice(*form.unit)), texts))
        for mark, values in _values_by_mark(texts, form).items():
            ways[mark][places] = values
    looks_numeric = np.array([form.looks_numeric for form in forms], np.bool_)[form_of]
    is_plain = all(form.unit is None and ("point", "") in form.separators for form in forms)
    return ParsedNumbers(column, "decimal", ways, looks_numeric, units, is_plain)


def _values_by_mark(labels: list[str], form: _Form) -> dict[str, NDArray[np.float64]]:
    """For labels of one form. They are joined, so that each replacement is a single call."""
    bodies = "\n".join(map(itemgetter(slice(*form.body)), labels))
    by_separator = {}
    for separator in {separator for _, separator in form.separators}:
        digits = bodies.replace(separator, "").replace(",", ".").split("\n")
        by_separator[separator] = form.factor * np.fromiter(map(_to_float, digits), np.float64, len(digits))
    return {mark: by_separator[separator] for mark, separator in form.separators}


def _normalised(label: str) -> str:
    """With ASCII's digits, spaces, minus sign and apostrophe."""
    return unicodedata.normalize("NFKC", label.replace("º", "°")).replace("\u2212", "-").replace("\u2019", "'")


def _to_float(digits: str) -> float:
    try:
        return float(digits)
    except ValueError:  # thousands that are grouped with several different separators
        return np.nan


def unit_key(unit: str) -> str:
    """What the spellings of one unit share: "Days", "day" and "days." have one key, but "mW" and "MW" have two."""
    unit = unit.removesuffix(".")
    has_plain_case = unit.islower() or unit.isupper() or unit.istitle()
    if not has_plain_case or (len(unit) <= 2 and (unit[:1] in "mM" or unit[-1] in "bB")):  # milli or mega; bit or byte
        return unit
    return unit.casefold().removesuffix("s") if len(unit) > 2 and "/" not in unit else unit.casefold()


def is_currency(unit: str) -> bool:
    return bool(_IS_CURRENCY.fullmatch(unit + "1"))


def commonest_unit(parsed: ParsedNumbers) -> str:
    """The unit that most rows have, among those that have one."""
    units = sorted(set(parsed.units.tolist()) - {""})
    if len(units) < 2:
        return "".join(units)
    has_unit = parsed.units != ""
    positions = np.searchsorted(np.array(units, object), parsed.units[has_unit])
    return str(units[np.bincount(positions, parsed.column.counts[has_unit]).argmax()])


def is_unit_rare(parsed: ParsedNumbers) -> bool:
    """Whether most numbers have no unit. Zeros do not count, since they often go without."""
    is_bare = (parsed.units == "") & parsed.is_readable & (parsed.lowest != 0)
    return bool(parsed.column.counts[parsed.units != ""].sum() < parsed.column.counts[is_bare].sum())


def in_unit(parsed: ParsedNumbers, values: NDArray[np.float64], unit: str, advice: str) -> NDArray[np.float64]:
    """The values of a column that is in ``unit``, with percentages as fractions. Another unit is an error.

    A number may leave out its unit, unless that is a scale: among percentages, 5 might be 5% or 500%.
    """
    column = parsed.column
    for other in sorted(set(parsed.units.tolist()) - {""}):
        if unit_key(other) != unit_key(unit):
            expected = f"the values in {unit!r}" if unit else "this column's values, which have none"
            raise ValueError(f"{column.cite(parsed.units == other)} is in another unit than {expected}; {advice}")
    is_scale = unit in _SCALES or unit_key(unit) in _SCALES
    if is_scale and (is_bare := (parsed.units == "") & (values != 0)).any():
        lacking = "percent sign" if unit == "%" else repr(unit)
        raise ValueError(f"{column.cite(is_bare)} has no {lacking}, unlike this column's values; {advice}")
    return values / 100 if unit == "%" else values


def check_fractions(title: str, numbers: NDArray[np.float64], are_whole: bool, notation: Notation) -> None:
    """Refuse numbers, given for a column of percentages, that are not evidently its fractions."""
    largest = notation.largest or 0
    sizes = np.abs(numbers)
    limit = 0 if are_whole else min(_PERCENT_MARGIN * largest, max(largest, 1))
    if (is_doubtful := (sizes > limit) | ((sizes > 1) & (sizes == np.floor(sizes)))).any():
        number = numbers[is_doubtful.argmax()]
        raise ValueError(
            f"{title} holds the number {number:g}, but the model was trained on percentages, which it reads as "
            f"fractions of up to {notation.largest:g}; write it with its sign, as in '{number:g}%'"
        )
