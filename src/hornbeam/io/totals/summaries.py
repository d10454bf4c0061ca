"""Finds the rows that hold a statistic of other rows, such as their mean, their maximum or their count.

A label names the statistic, and the numbers must bear it out. Such rows stand together at either end of the table, or
beside each group. Totals among them add to the evidence, but it is the search for sums that takes those out.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Rows = NDArray[np.intp]
_Statistic = Callable[[_Floats], float]

SUMMARY_ROWS = 12  # at most, at an end of the table
TOTAL = "total"
_NAME_EVIDENCE = math.log(200)  # that the numbers must give if a label may be a name, as "Max" may
_GROUPS_EVIDENCE = math.log(2e4)  # that they must give for a label that recurs, as a category does
_MOST_GROUPS_TRIED = 20  # without success, since a common category would take long to refute group by group

_WORDS = {
    "mean": "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde|среднее|平均值?",
    "median": "median[ae]?|médiane|медиана|中位数|50%",
    "lower quartile": "q1|25%",
    "upper quartile": "q3|75%",
    "deviation": r"s\.?d|std|st(?:d|andard)?\W*dev(?:iation)?|standardabweichung|écart.type|标准差",
    "variance": "var|variance|varianz|方差",
    "minimum": "min|minimum|m[ií]nimo|lowest|минимум|最小值?",
    "maximum": "max|maximum|m[aá]ximo|highest|максимум|最大值?",
    "range": "range",
    "count": "n|count|anzahl|nombre|количество|计数",
}
_LONGEST_LABEL = 40  # characters
_ANY_WORD = re.compile(rf"(?i)(?<!\w)(?:{'|'.join(_WORDS.values())})(?!\w)")
# As in "Average sales" or "Overall mean".
_LABELS = {
    name: re.compile(rf"(?i)\W*(?:(?:{words})(?:\W+\w+){{0,3}}|(?:\w+\W+){{1,2}}(?:{words}))\W*")
    for name, words in _WORDS.items()
}
_ALSO_A_NAME = re.compile(r"(?i)\W*(?:max|min|n|sd|q[13]|media|range)\W*")
_STATISTICS: dict[str, list[_Statistic]] = {
    TOTAL: [np.sum],
    "mean": [np.mean],
    "median": [np.median],
    "lower quartile": [lambda terms: float(np.quantile(terms, 0.25))],
    "upper quartile": [lambda terms: float(np.quantile(terms, 0.75))],
    "deviation": [partial(np.std, ddof=1), np.std],
    "variance": [partial(np.var, ddof=1), np.var],
    "minimum": [np.min],
    "maximum": [np.max],
    "range": [np.ptp],
    "count": [len],
}


@dataclass(frozen=True)
class Label:
    statistic: str
    may_be_a_name: bool = False
    recurs: bool = False


@dataclass(frozen=True)
class Summaries:
    evidence: float = 0.0
    proven: list[int] = field(default_factory=list)
    """The rows whose numbers are what their labels say, totals among them."""

    lookalikes: list[int] = field(default_factory=list)
    """Rows that stand with them, but whose numbers prove nothing."""


def named_statistic(text: str | None) -> str:
    """The statistic that a cell names, or else an empty string."""
    if text is None or len(text) > _LONGEST_LABEL or not _ANY_WORD.search(text):
        return ""
    return next((statistic for statistic, pattern in _LABELS.items() if pattern.fullmatch(text)), "")


def read_label(text: str, n_rows: int) -> Label:
    """Of a text that names a statistic, and that ``n_rows`` rows have."""
    is_plain = _ANY_WORD.fullmatch(text.strip(" :.*()[]")) and not _ALSO_A_NAME.fullmatch(text)
    return Label(named_statistic(text), may_be_a_name=not is_plain, recurs=n_rows > 1)


def find_summaries(values: _Floats, labels: dict[int, Label], rows: _Rows) -> Summaries:
    """The likeliest summaries among ``rows``. ``values`` is (rows, columns), and ``labels`` is keyed by row."""
    found = [Summaries()]
    if len(rows) > 2 and any(label.statistic != TOTAL for label in labels.values()):
        for order in rows, rows[::-1]:
            found += _footers(values, labels, order)
            found.append(_after_groups(values, labels, order))
    # Of equally likely ones, the first has the fewest rows.
    return max(found, key=lambda summaries: summaries.evidence)


def _footers(values: _Floats, labels: dict[int, Label], order: _Rows) -> Iterator[Summaries]:
    """For each row near the end at which the data may stop, the summaries from there on."""
    is_total = np.isin(order, [row for row, label in labels.items() if label.statistic == TOTAL])
    for start in range(len(order) - 1, max(len(order) - SUMMARY_ROWS - 1, 1), -1):
        footer = order[start:].tolist()
        named = {row: labels[row] for row in footer if row in labels}
        if footer[0] not in named or all(label.statistic == TOTAL for label in named.values()):
            continue
        terms = values[order[:start][~is_total[:start]]]
        weights = {row: _evidence(values[row], terms, label.statistic) for row, label in named.items()}
        proven = [row for row, label in named.items() if weights[row] > (_GROUPS_EVIDENCE if label.recurs else 0)]
        if footer[0] not in proven:
            continue
        evidence = sum(weights[row] for row in proven)
        # The last person in the list may be called Max, and tie for the top score.
        if [row for row in proven if named[row].may_be_a_name] == footer[:1]:
            evidence -= _NAME_EVIDENCE
        if len(proven) > 1 and 2 * len(proven) >= len(footer):  # the rest may be statistics that are not known here
            others = footer
        else:
            others = [row for row, label in named.items() if not label.may_be_a_name and not label.recurs]
        yield Summaries(evidence, proven, [row for row in others if row not in proven])


def _after_groups(values: _Floats, labels: dict[int, Label], order: _Rows) -> Summaries:
    """The summaries that follow each group under the same labels. The last ones may be of all groups."""
    named = {row: label for row, label in labels.items() if label.recurs or label.statistic == TOTAL}
    is_named = np.isin(order, list(named))
    ordinary = order[~is_named]
    # A group, its summaries, the next group and so on begin at these places.
    edges = np.r_[0, np.flatnonzero(is_named[1:] != is_named[:-1]) + 1, len(order)][int(is_named[0]) :]
    runs = (order[start:end] for start, end in pairwise(edges))
    evidence = -_GROUPS_EVIDENCE
    proven: list[int] = []
    lookalikes: list[int] = []
    for number, (group, run) in enumerate(zip(runs, runs, strict=False)):
        if number >= _MOST_GROUPS_TRIED and len(lookalikes) > len(proven):
            return Summaries()
        for row in run.tolist():
            statistic = named[row].statistic
            if statistic == TOTAL:
                continue
            weight = _evidence(values[row], values[group], statistic)
            if not weight and run[-1] == order[-1]:
                weight = _evidence(values[row], values[ordinary], statistic)
            evidence += weight
            (proven if weight else lookalikes).append(row)
    return Summaries(evidence, proven, lookalikes) if len(proven) >= max(2, 3 * len(lookalikes)) else Summaries()


def is_statistic(row: _Floats, terms: _Floats, statistic: str) -> bool:
    """Whether the row holds that statistic of the ``terms``, which are (rows, columns)."""
    return _evidence(row, terms, statistic) > 0


def _evidence(row: _Floats, terms: _Floats, statistic: str) -> float:
    """Against chance, that the row is the statistic. It is 0 unless most of the columns whose values vary agree."""
    weights = []
    for value, column in zip(row, terms.T, strict=True):
        numbers = column[~np.isnan(column)]
        if not np.isnan(value) and len(numbers) > 1 and np.ptp(numbers) > 0:
            weights.append(_cell_evidence(value, numbers, _STATISTICS[statistic]))
    return sum(weights) if 2 * np.count_nonzero(weights) > len(weights) else 0.0


def _cell_evidence(value: float, numbers: _Floats, formulas: Sequence[_Statistic]) -> float:
    n_decimals = len(np.format_float_positional(value).partition(".")[2])
    rounding = max(0.5 / 10**n_decimals, 2e-3 * abs(value)) * (1 + 1e-9)
    # Where the values lie close together, as years or grades do, rounding would explain any of them.
    slack = min(rounding, 0.1 * float(numbers.std()))
    if all(abs(value - formula(numbers)) > slack for formula in formulas):
        return 0.0
    # One of the numbers is the maximum in any case, so only further ones show that a value is common.
    share_as_close = (np.count_nonzero(np.abs(numbers - value) <= slack) - 1) / len(numbers)
    share_of_range = 2 * rounding / np.ptp(np.append(numbers, value))
    return -math.log(min(max(share_as_close, share_of_range), 0.5))
