"""Finds the rows that repeat one another, and so must share a fold.

A model that is tested on a copy of a training row looks better than it is. But equal rows are not always copies:
two yes-or-no columns allow only four rows, new rows will equal them too, and holding one of the four out would
hide a whole case from training. So equal rows count as repeats only where chance does not explain them.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.blocks import join_tables
from hornbeam.data.hashing import HASH_MIXER
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.splitting.key_columns import is_unique_per_row, named_ids
from hornbeam.data.splitting.scanning import blocks, chosen_blocks
from hornbeam.data.table import Table

_Rows = NDArray[np.intp]
_Hashes = NDArray[np.uint64]
_QUICK_CHECK_FEATURES = 4
_SAMPLE_ROWS = 1 << 15  # the sample from which the frequency of each value is estimated
_BEYOND_CHANCE = 4  # times as many equal rows as independent columns would give
_FEWEST_SETS = 10  # or there would be too few to split into folds
_SETS_PER_COPY = 5  # 15 rows three times each are copies, but 12 rows ten times each are all possible cases
_MOSTLY = 0.9
_SMALL_SET = 20  # rows; a larger set of equal rows is a common case, unless it consists of exact copies
_LARGEST_SHARE = 0.05  # of all rows; a larger set is a common case even so
_RARE_LABEL_SHARE = 0.02
_COMPARED_ROWS = 2000  # the sample in which to look for columns that differ between copies
_FEWEST_PAIRS = 20
_MOST_CHANCE_AGREEMENT = 0.6  # a column in which more pairs of any rows agree is no sign of copies


def find_repeats(data: MatrixData) -> _Rows | None:
    """For each row, the first row that it repeats, or else itself. None if no row repeats another.

    An id that each row has to itself is not compared, and neither are a few columns in which copies differ. Rows with
    the same prose and the same label repeat one another whatever their other columns hold.
    """
    labels = _label_hashes(data)
    searches = [_equal_rows(data, labels), *(_equal_texts(data, feature, labels) for feature in data.schema.prose)]
    findings = [firsts for firsts in searches if firsts is not None]
    return _joined(findings) if findings else None


def _joined(findings: list[_Rows]) -> _Rows:
    """For each row, the first row that it is linked to through any of the findings."""
    if len(findings) == 1:
        return findings[0]
    from scipy.sparse import coo_array, csgraph

    n_rows = len(findings[0])
    links = np.tile(np.arange(n_rows), len(findings)), np.concatenate(findings)
    graph = coo_array((np.ones(len(links[0]), bool), links), (n_rows, n_rows))
    return _first_equal(csgraph.connected_components(graph, directed=False)[1].astype(np.uint64))


def _equal_texts(data: MatrixData, feature: int, labels: _Hashes) -> _Rows | None:
    """As ``find_repeats``, by one column of prose. A model can learn a text's label from its words alone.

    A text whose rows differ in their labels, such as a product's description, is an ordinary feature.
    """
    n_rows = data.n_rows
    hashes = _row_hashes(data, [feature])
    first_equal = _first_equal(hashes)
    n_equal, n_copies = (np.bincount(firsts)[firsts] for firsts in (first_equal, _first_equal(hashes + labels)))
    is_copy = (n_equal > 1) & (n_copies == n_equal) & (n_equal <= max(_SMALL_SET, _LARGEST_SHARE * n_rows))
    return np.where(is_copy, first_equal, np.arange(n_rows)) if is_copy.any() else None


def _equal_rows(data: MatrixData, labels: _Hashes) -> _Rows | None:
    """As ``find_repeats``, by all the features together."""
    n_rows = data.n_rows
    schema = data.schema
    ids = named_ids(data)
    features: Sequence[int] = range(schema.n_features)
    if ignored := {key.feature for key in ids if is_unique_per_row(key)}:
        features = [j for j in features if j not in ignored]
    if ignored := _differing_in_copies(data, features, labels):
        features = [j for j in features if j not in ignored]
    few = features[:: max(len(features) // _QUICK_CHECK_FEATURES, 1)][:_QUICK_CHECK_FEATURES]
    if not features or _are_distinct(_row_hashes(data, few)):  # a few columns settle most tables
        return None
    hashes = _row_hashes(data, features)
    if _are_distinct(hashes):
        return None
    first_equal = _first_equal(hashes)
    first_copy = _first_equal(hashes + labels)
    named = {*schema.categories, *(key.feature for key in ids)}
    is_repeat = _has_repeated_features(data, features, named, first_equal, first_copy)
    is_one_number = len(features) == 1 and features[0] not in named
    is_copy = _has_repeated_label(labels, first_equal, first_copy, is_one_number)
    firsts = np.select([is_repeat, is_copy], [first_equal, first_copy], np.arange(n_rows))
    n_sets = np.count_nonzero(firsts == np.arange(n_rows))
    is_list_of_cases = n_sets < max(_FEWEST_SETS, _SETS_PER_COPY * n_rows / n_sets)
    return None if is_list_of_cases or n_sets == n_rows else firsts


def _differing_in_copies(data: MatrixData, features: Sequence[int], labels: _Hashes) -> set[int]:
    """Columns such as a line number or the time of an import, which tell apart rows that are otherwise copies.

    Rows with the same rare label give them away, if they agree beyond chance in more columns than they differ in.
    """
    # A sample by label, so that a row comes with all its copies.
    rows = np.flatnonzero(labels % np.uint64(1 + len(labels) // _COMPARED_ROWS) == 0)
    _, sets, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    rows = rows[((sizes > 1) & (sizes <= _SMALL_SET))[sets]]
    firsts = _first_equal(labels[rows])
    later = np.flatnonzero(firsts != np.arange(len(rows)))
    if len(later) < _FEWEST_PAIRS:
        return set()
    sample = join_tables([block for _, block in chosen_blocks(data, rows)])
    if sample.sparse is not None:  # most of its columns agree in any two rows
        return set()
    random_rows = np.random.default_rng(0).permutation(len(rows))
    differing = set()
    n_agreeing = 0
    for feature, (_, _, hashes) in zip(features, _cells(sample, features), strict=True):
        if np.mean(hashes[later] == hashes[firsts[later]]) < _MOSTLY:
            differing.add(feature)
        elif np.mean(hashes == hashes[random_rows]) < _MOST_CHANCE_AGREEMENT:
            n_agreeing += 1
    return differing if n_agreeing > len(differing) else set()


def _has_repeated_features(
    data: MatrixData, features: Sequence[int], named: Collection[int], first_equal: _Rows, first_copy: _Rows
) -> NDArray[np.bool_]:
    """Whether each row is in a set with equal features that chance does not explain. The labels may differ."""
    n_rows = len(first_equal)
    sizes = np.bincount(first_equal, minlength=n_rows)
    firsts = np.flatnonzero(sizes > 1)
    sizes = sizes[firsts]
    probabilities, level_shares = _probabilities(data, features, named, firsts)
    is_repeated = sizes >= _BEYOND_CHANCE * n_rows * probabilities
    has_one_label = np.bincount(first_copy, minlength=n_rows)[firsts] == sizes
    if np.count_nonzero(is_repeated & has_one_label) >= _MOSTLY * np.count_nonzero(is_repeated):
        is_repeated &= sizes <= max(_SMALL_SET, _LARGEST_SHARE * n_rows)
    else:
        # These are separate observations. Those that make up much of a level, such as a town with its population,
        # are how that level is learned.
        is_repeated &= (sizes <= _SMALL_SET) & (sizes < n_rows * level_shares / 4)
    return np.isin(first_equal, firsts[is_repeated])


def _has_repeated_label(
    labels: _Hashes, first_equal: _Rows, first_copy: _Rows, is_one_number: bool
) -> NDArray[np.bool_]:
    """Whether each row has a copy with the same rare label. That gives copies away even if the features are common.

    It shows nothing where the features decide the label. But a single numeric feature never looks rarer than chance,
    so there the label is the only sign.
    """
    n_rows = len(labels)
    n_equal, n_copies, n_with_label = (
        np.bincount(firsts)[firsts] for firsts in (first_equal, first_copy, _first_equal(labels))
    )
    if not is_one_number and np.mean((n_copies == n_equal)[n_equal > 1]) >= _MOSTLY:
        return np.zeros(n_rows, bool)
    is_rare = n_with_label <= np.maximum(n_copies, _RARE_LABEL_SHARE * n_rows)
    is_beyond_chance = n_copies >= _BEYOND_CHANCE * n_equal * (n_with_label / n_rows)
    found: NDArray[np.bool_] = is_rare & is_beyond_chance & (n_copies <= _SMALL_SET / 2)
    return found


def _probabilities(
    data: MatrixData, features: Sequence[int], named: Collection[int], rows: _Rows
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """How common the values of some rows are, which must ascend.

    Returns the share of rows that would equal each if the columns were independent, and the share of rows that have
    its rarest value among the ``named`` features (infinite if there are none).
    """
    n_rows = data.n_rows
    sampled = np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False))
    sample = join_tables([block for _, block in chosen_blocks(data, sampled)])
    counted = [np.unique(hashes, return_counts=True) for _, _, hashes in _cells(sample, features)]
    log_probabilities = np.zeros(len(rows))
    level_shares = np.full(len(rows), np.inf)
    for span, block in chosen_blocks(data, rows):
        for (feature, entry_rows, hashes), (known, counts) in zip(_cells(block, features), counted, strict=True):
            shares = _counts_of(hashes, known, counts) / sample.n_rows
            if feature in block.texts:  # only a stock phrase, such as "no comment", repeats by chance
                shares = np.where(shares * sample.n_rows > _SMALL_SET, shares, 1 / n_rows**2)
            _add(log_probabilities[span], entry_rows, np.log(shares))
            if feature in named:
                np.minimum(level_shares[span], shares, out=level_shares[span])
    return np.exp(log_probabilities), level_shares


def _counts_of(hashes: _Hashes, known: _Hashes, counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each hash's count among the sorted ``known`` ones. One that the sample missed counts once."""
    if not len(known):  # a sparse sample may store nothing
        return np.ones(len(hashes), np.intp)
    places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
    return np.where(known[places] == hashes, counts[places], 1)


def _row_hashes(data: MatrixData, features: Sequence[int]) -> _Hashes:
    """Equal for rows that are equal in these features. Others collide once in 2**64 pairs, which does no harm."""
    totals = np.zeros(data.n_rows, np.uint64)
    for span, block in blocks(data):
        for _, entry_rows, hashes in _cells(block, features):
            _add(totals[span], entry_rows, hashes)
    return totals


def _cells(table: Table, features: Sequence[int]) -> Iterator[tuple[int | None, _Rows | None, _Hashes]]:
    """A hash of each value and its column: ``(feature, None, hashes)`` for each feature in turn.

    A sparse matrix gives all of its stored entries at once, as ``(None, the row of each, hashes)``.
    """
    if table.sparse is None:
        yield from ((j, None, _hashed(table.values(j), np.array([j]))) for j in features)
        return
    entries = table.sparse.tocoo()
    values = entries.data.astype(np.float64)
    values[values == table.missing_marker(-1, entries.dtype)] = np.nan
    is_kept = ~np.isnan(values) if np.isnan(table.absent) else values != table.absent
    if len(features) < table.schema.n_features:
        is_kept &= np.isin(entries.col, features)
    yield None, entries.row[is_kept], _hashed(values[is_kept], entries.col[is_kept])


def _add(totals: NDArray[Any], entry_rows: _Rows | None, values: NDArray[Any]) -> None:
    """Add each value to its row's entry in ``totals``."""
    if entry_rows is None:
        totals += values
    else:
        np.add.at(totals, entry_rows, values)


def _label_hashes(data: MatrixData) -> _Hashes:
    if (labels := data.info.label) is None:
        return np.zeros(data.n_rows, np.uint64)
    labels = labels.reshape(len(labels), -1).astype(np.float64)
    totals: NDArray[Any] = _hashed(labels, data.schema.n_features + np.arange(labels.shape[1])).sum(axis=1)
    return totals


def _hashed(values: NDArray[np.float64], columns: NDArray[Any]) -> _Hashes:
    """SplitMix64's mixing of each value's bits and its column. All NaNs are one value, and so are 0 and -0."""
    bits: NDArray[Any] = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    bits += (columns.astype(np.uint64) + np.uint64(1)) * HASH_MIXER
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def _are_distinct(hashes: _Hashes) -> bool:
    ordered = np.sort(hashes)
    return bool((ordered[1:] != ordered[:-1]).all())


def _first_equal(hashes: _Hashes) -> _Rows:
    """For each row, the first with the same hash."""
    _, firsts, sets = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[sets]
