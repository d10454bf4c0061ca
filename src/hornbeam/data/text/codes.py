"""Tells labels that merely contain numbers, such as "4WD" or "2A", from quantities."""

import re
from collections import defaultdict

from hornbeam.data.text.numbers import ParsedNumbers, is_currency, is_unit_rare, unit_key

_CODE = re.compile(r"[0-9]+(?:[A-Z]{1,3}|[a-z]|st|nd|rd|th)|[A-Za-z]{1,3}[0-9]+[A-Za-z]?")
_NAME = re.compile(r"[0-9.]+(?:[A-Z][A-Za-z]*|[a-z]|st|nd|rd|th| ?(?i:[ap]m|[^\W\d_]{4,}))")  # "1Story", "6 months"
_PADDED = re.compile(r"0[0-9]+[A-Za-z]+")  # no quantity is written like the postcode "010xx"
_MOST_UNITS = 5  # more different endings than this are parts of names or codes
_FEW_LEVELS = 30
_VERY_FEW_LEVELS = 12
_ROWS_TO_A_CODE = 3
_MANY_ROWS = 100  # of values that are no numbers, for them to be no stray words
_SOME_ROWS = 10  # suffice too, if they are the following share of the column
_SOME_SHARE = 0.02


def are_names(numbers: ParsedNumbers) -> bool:
    """Whether the endings of a column's numbers are parts of names rather than units."""
    units = set(numbers.units.tolist()) - {""}
    if not units or any(map(is_currency, units)):
        return False
    return _are_few_names(numbers) or _have_many_endings(numbers) or any(map(_PADDED.fullmatch, numbers.column.labels))


def _are_few_names(numbers: ParsedNumbers) -> bool:
    """A few labels that repeat, none of them a plain number: "2WD" and "4WD", or "1Story" and "SFoyer"."""
    column = numbers.column
    if len(column.labels) > _FEW_LEVELS or _ROWS_TO_A_CODE * len(column.labels) > column.n_values:
        return False
    with_unit = column.select(numbers.units != "")
    if (numbers.is_readable & (numbers.units == "") & (numbers.lowest != 0)).any():
        return False
    if (
        numbers.is_readable.all() and len(set(map(unit_key, numbers.units.tolist())) - {""}) == 1
    ):  # it could be a quantity
        return len(column.labels) <= _VERY_FEW_LEVELS and all(map(_CODE.fullmatch, with_unit.labels))
    return all(map(_NAME.fullmatch, with_unit.labels))


def _have_many_endings(numbers: ParsedNumbers) -> bool:
    """As in "1 Low", "2 High", or the seats "12A" to "40F"."""
    if len(set(numbers.units.tolist()) - {""}) < 2:
        return False
    labels_by_unit = defaultdict(list)
    for label, unit in zip(numbers.column.labels, numbers.units.tolist(), strict=True):
        labels_by_unit[unit_key(unit)].append(label)
    bare = labels_by_unit.pop("", [])
    if len(labels_by_unit) < 2 or 2 * len(bare) > len(numbers.units):
        return False
    if len(labels_by_unit) > _MOST_UNITS:
        return True
    labels = [label for group in labels_by_unit.values() for label in group]
    if all(map(_CODE.fullmatch, labels)):
        return len(labels) <= 2 * _FEW_LEVELS or len(labels_by_unit) > 3
    has_own_number = all(len(group) == 1 for group in labels_by_unit.values())
    return has_own_number and any(len(unit) > 3 for unit in labels_by_unit)


def are_codes(numbers: ParsedNumbers) -> bool:
    """Whether whole numbers are mixed with too many other labels to be a quantity, as in 1, 2, 2A or 0, 1, 2, 3+."""
    column = numbers.column
    values = numbers.lowest
    has_unit = numbers.units != ""
    is_odd = ~numbers.is_readable
    if is_unit_rare(numbers):
        is_odd |= has_unit & column.where(lambda label: label[0].isdecimal() and label[-1].isalpha())
    elif has_unit.any() and all(map(_CODE.fullmatch, column.select(has_unit).labels)):
        is_odd |= ~has_unit & (values != 0)  # a plain 1 among many 2A and 3B
    n_odd = column.counts[is_odd].sum()
    if n_odd < min(_MANY_ROWS, max(_SOME_ROWS, _SOME_SHARE * column.n_values)) or (values[~is_odd] % 1).any():
        return False
    if _ROWS_TO_A_CODE * len(column.labels) > column.n_values:
        return False
    return len(column.labels) <= _FEW_LEVELS or all(map(_CODE.fullmatch, column.select(is_odd).labels))
