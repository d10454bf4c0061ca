"""Finds a column's values among a model's levels.

Values are matched by label. The difficulty is numbers without a name or a type, as in a bare array: they may be labels,
or positions among the labels, such as pandas' ``.cat.codes``. Where both could be meant, they are refused.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.inputs.columns import recode
from hornbeam.data.inputs.levels import distinct_values
from hornbeam.data.schema import Categories, ReadingRules
from hornbeam.data.table import Table
from hornbeam.data.text.column import USUAL_MARKERS, TextColumn
from hornbeam.data.text.labels import SEVERAL, find_respelled, positions_by_value, shares_padding, spelled
from hornbeam.data.text.reading import Reading
from hornbeam.errors import listing, setting

NO_LEVEL = -3
"""In place of a position: the label marks a missing value, or is itself a position that the model lacks."""


class Match(NamedTuple):
    """A column in terms of its own distinct labels, and where each of those is among the model's levels."""

    positions: NDArray[Any]
    """For each row, the position of its label, or -1."""

    labels: NDArray[Any]
    """As the model would hold them: text if its levels are text."""

    found: NDArray[np.intp]
    """For each label, its position among the model's levels, or -1 if it is new, or ``NO_LEVEL``."""


def level_positions(
    table: Table, feature: int, target: Categories, rules: ReadingRules, reading: Reading
) -> NDArray[Any]:
    """For each row, the position of its level among the model's, or -1."""
    match = match_levels(table, feature, target, rules, reading)
    if reading.notes is not None:
        _note_changes(table.schema.describe(feature), match, target, reading)
    found = np.maximum(match.found, -1)
    if not target.unknown_is_missing:
        found[match.found == -1] = len(target.labels)
    is_unchanged = len(found) > 1 and np.array_equal(found, np.arange(len(found)))
    return match.positions if is_unchanged else recode(match.positions, found)


def match_levels(table: Table, feature: int, target: Categories, rules: ReadingRules, reading: Reading) -> Match:
    """Text has been read as numbers by now, unless the model's levels are text."""
    schema = table.schema
    source = schema.categories.get(feature)
    if source is None:
        if not target.coded and schema.missing in target.position_of:  # a declared level is never the marker
            table = replace(table, schema=replace(schema, missing=math.nan))
        positions, labels = distinct_values(table, feature)
    else:
        positions = table.columns[feature]
        labels = source.labels
        if source.coded and (kept := labels != schema.missing).sum() < len(labels):
            positions = recode(positions, np.where(kept, kept.cumsum() - 1, -1))
            labels = labels[kept]
    if not len(target.labels) and not target.coded:
        return Match(positions, labels, np.full(len(labels), -1))
    if source is not None and source.is_text:
        title = schema.describe(feature)
        return Match(positions, labels, _find_text(title, positions, labels, target, rules, reading))
    if positions.max() < 0 and (source is None or target.is_text):
        return Match(positions, labels[:0], np.empty(0, np.intp))
    if source is None:
        _check_precision(table, feature, labels, target)
    if target.is_text:
        return _numbers_among_text(table, feature, positions, labels, target)
    found = _find_numbers(labels, target.position_of)
    if not target.coded and (source is None or source.coded):
        _refuse_positions(table, feature, labels, found, target.position_of, target)
    elif target.coded and source is not None and not source.coded:
        _refuse_labels(target, source, schema.describe(feature))
    return Match(positions, labels, found)


def _find_text(
    title: str, positions: NDArray[Any], labels: NDArray[Any], target: Categories, rules: ReadingRules, reading: Reading
) -> NDArray[np.intp]:
    """A label is the level of the same text, or else the one level that it spells in another way."""
    position_of = target.position_of
    markers = rules.marker_set
    found = []
    for label in labels.tolist():
        position = position_of.get(label, -1)
        if markers and label.strip() in markers:
            position = NO_LEVEL
        elif position < 0:
            position = find_respelled(label, target, rules.merges_spellings)
        elif reading.lost_padding and shares_padding(label, target):
            position = SEVERAL
        found.append(position)
    result = np.array(found, np.intp)
    if SEVERAL in found:
        column = TextColumn.of(title, labels, positions, reading.rows)
        is_unclear = (column.counts > 0) & column.where(lambda label: shares_padding(label, target))
        if reading.lost_padding and is_unclear.any():
            raise ValueError(
                f"{column.cite(is_unclear)} stands for several of the model's levels, which differ only in their "
                "padding; train on labels without it, or predict from a frame or a Parquet file"
            )
        result[result == SEVERAL] = -1
    return result


def _find_numbers(numbers: NDArray[Any], position_of: Mapping[Any, int]) -> NDArray[np.intp]:
    """Each number's position, or -1. A fraction that one side holds in float32 is found too: its 0.1 is another."""
    found = np.array([position_of.get(number, -1) for number in numbers.tolist()], np.intp)
    if numbers.dtype.kind != "f" or found.min(initial=0) >= 0:
        return found
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32)
        unmatched = np.flatnonzero((found == -1) & (rounded != np.floor(rounded))).tolist()
        known_by_rounded = {float(np.float32(known)): known for known in position_of} if unmatched else {}
    for i in unmatched:
        known = known_by_rounded.get(float(rounded[i]))
        if known is not None and float(rounded[i]) in (float(numbers[i]), known):
            found[i] = position_of[known]
    return found


def _numbers_among_text(
    table: Table, feature: int, positions: NDArray[Any], numbers: NDArray[Any], target: Categories
) -> Match:
    """A number is the level that spells it, or else in a bare array a position."""
    schema = table.schema
    title = table.schema.describe(feature)
    source = schema.categories.get(feature)
    is_bare = _is_bare(table, feature)
    position_of = {} if is_bare and takes_positions(target) else positions_by_value(target, schema.kinds.get(feature))
    if not position_of and (not is_bare or (numbers != np.floor(numbers)).any()):
        raise ValueError(
            f"{title} holds numbers, but the model's levels are text "
            f"({listing(target.labels.tolist(), 6)}); pass the labels, or their positions in a bare array"
        )
    found = _find_numbers(numbers, position_of)
    if (found == SEVERAL).any():
        number = spelled(numbers[(found == SEVERAL).argmax()])
        raise ValueError(f"{title} holds the number {number}, which several of the model's levels spell; pass text")
    if position_of and (source is None or source.coded):
        _refuse_positions(table, feature, numbers, found, position_of, target)
    elif is_bare:
        is_position = (numbers >= 0) & (numbers < len(target.labels))
        found = np.where(is_position, numbers, NO_LEVEL).astype(np.intp)
    return Match(positions, np.array(list(map(spelled, numbers.tolist())), object), found)


def _is_bare(table: Table, feature: int) -> bool:
    """Whether a feature's numbers come from an array, or were declared to be codes, rather than from a frame."""
    source = table.schema.categories.get(feature)
    return table.schema.types is None if source is None else source.coded


def takes_positions(levels: Categories) -> bool:
    """Whether a bare array holds positions among these levels: they are text, and none could be taken for a number."""
    return levels.is_text and all(label == position for label, position in positions_by_value(levels).items())


def labels_overlap_positions(position_of: Mapping[Any, int], n_levels: int) -> bool:
    """Whether some number is both one level's label and another's position, as 6 is among the months 1 to 12."""
    return any(
        0 <= label < n_levels and label % 1 == 0 and label != position for label, position in position_of.items()
    )


def _refuse_positions(
    table: Table,
    feature: int,
    numbers: NDArray[Any],
    found: NDArray[np.intp],
    position_of: Mapping[Any, int],
    target: Categories,
) -> None:
    """Numbers are labels. They are refused if they suit only as positions, or are bare and could be either."""
    n_levels = len(target.labels)
    are_positions = (found < 0).any() and np.isin(numbers, np.arange(n_levels)).all()
    if are_positions or (_is_bare(table, feature) and labels_overlap_positions(position_of, n_levels)):
        raise ValueError(
            f"{table.schema.describe(feature)} holds {listing(numbers.tolist(), 6)}, which may be positions or labels: "
            f"the model's levels are {listing(target.labels.tolist(), 6)}; pass the labels in a frame's categorical "
            "column, which pandas.Categorical.from_codes makes of positions"
        )


def _refuse_labels(target: Categories, source: Categories, title: str) -> None:
    """A model's bare codes are labels too. XGBoost's file lists only those that split, so it shows less."""
    codes = target.labels
    found = _find_numbers(codes, source.position_of)
    differs = found < 0 if target.unknown_is_missing else found != codes
    if differs.any() and np.isin(codes, np.arange(len(source.labels))).all():
        raise ValueError(
            f"{title} has the levels {listing(source.labels.tolist(), 6)}, and the model's bare codes "
            f"({listing(codes.tolist(), 6)}) may be their positions or labels; pass the codes it was trained on"
        )


def _check_precision(table: Table, feature: int, numbers: NDArray[Any], target: Categories) -> None:
    """Refuse floats too long to say which whole-numbered level they were."""
    dtype = table.type_of(feature)
    if dtype.kind != "f" or not target.unknown_is_missing:  # XGBoost's own codes are float32
        return
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    long = numbers[np.abs(numbers) >= limit]
    if len(long):
        known = positions_by_value(target) if target.is_text else target.position_of
        lost = [label for label in known if abs(label) >= limit and float(dtype.type(label)) != label]
        if np.isin(long, np.array(lost, dtype)).any():
            raise ValueError(
                f"{table.schema.describe(feature)} is {dtype}, which cannot hold the model's levels, such as "
                f"{spelled(lost[0])}; pass them as integers, or in a categorical column"
            )


def _note_changes(title: str, match: Match, target: Categories, reading: Reading) -> None:
    assert reading.notes is not None
    known = target.position_of
    if all(map(known.__contains__, match.labels.tolist())):
        return
    column = TextColumn.of(title, match.labels, match.positions)
    title = title[0].upper() + title[1:]
    is_new = (match.found == -1) & ~column.where(lambda label: str(label).strip() in USUAL_MARKERS)
    events = {f"{title}: labels not seen in training count as missing": is_new}
    if target.is_text:
        levels = target.labels[np.maximum(match.found, 0)].tolist()
        differs = [label.strip() != level.strip() for label, level in zip(column.labels, levels, strict=True)]
        event = f"{title}: other spellings of a label are merged with it, unless {setting('case', 'keep')} is given"
        events = {event: (match.found >= 0) & differs} | events
    for event, chosen in events.items():
        changed = column.select(chosen & (column.counts > 0))
        reading.notes.count(event, changed.n_values, sorted(changed.labels))
