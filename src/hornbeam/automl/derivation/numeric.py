"""Pairs and projections of numeric columns. They let a tree split along directions that no column has.

Sums of products use ``einsum``, since a matrix product would start the threads of a linear algebra library.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.derivation.sampling import draw_sets
from hornbeam.data.derived.computing import derived_values
from hornbeam.data.derived.features import OPERATIONS, DerivedFeatures, Pair, Projection, Scaling
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.team import Team

_Floats = NDArray[np.float64]

_MOST_TERMS = 5  # of a random projection
_WHITENING_FLOOR = 0.05  # is added to each variance, so that a direction of almost none is not blown up
_RIDGE_ROWS = 10  # for each column, the ridge penalty weighs as much as this many rows
_TRIMMED = 0.01  # the share of values at each end that do not count towards a column's spread
_DECIMALS = 3  # of a weight, where the largest is 1


def fit_scaling(values: NDArray[np.float32]) -> Scaling | None:
    """From a sample of a column. None if it has no spread that float32 can divide by."""
    ordered = np.sort(values[np.isfinite(values)]).astype(np.float64)
    if not len(ordered):
        return None
    n_trimmed = int(_TRIMMED * len(ordered))
    spread = ordered.clip(ordered[n_trimmed], ordered[-1 - n_trimmed]).std() or ordered.std()
    if not 1e-30 < spread < 1e30:
        return None
    return Scaling(float(ordered[len(ordered) // 2]), float(np.float32(1 / spread)))


class NumericFeatures:
    """Makes pairs and projections of the columns in ``scalings``, from a sample of a table's rows.

    ``odds`` says how promising each of the table's columns is.
    """

    def __init__(self, sample: Table, scalings: dict[int, Scaling], odds: _Floats) -> None:
        self._columns = np.array(list(scalings), np.intp)
        self._odds = odds[self._columns]
        each_alone = DerivedFeatures(tuple(Projection((j,), (1.0,)) for j in scalings), scalings)
        scaled = derived_values(sample, each_alone, Team(1)).astype(np.float64)
        self._centred = scaled - scaled.mean(axis=1, keepdims=True)  # (columns, rows)
        self._covariance = np.einsum("ir,jr->ij", self._centred, self._centred) / sample.n_rows

    def pairs(self, count: int, random: np.random.Generator) -> list[Pair]:
        """Up to ``count``. Columns that go together are favoured, since their difference or ratio says most."""
        spreads = np.sqrt(self._covariance.diagonal()) + 1e-9
        correlations = self._covariance / spreads / spreads[:, None]
        firsts = draw_sets(np.tile(self._odds, (count, 1)), 1, random)[:, 0]
        partner_odds = self._odds / np.sqrt(1.02 - correlations[firsts] ** 2)
        partner_odds[np.arange(count), firsts] = 0
        seconds = draw_sets(partner_odds, 1, random)[:, 0]
        columns = np.sort(self._columns[np.column_stack([firsts, seconds])]).tolist()
        operations = random.integers(len(OPERATIONS), size=count)
        pairs = (Pair(OPERATIONS[each], (a, b)) for each, (a, b) in zip(operations, columns, strict=True))
        return list(dict.fromkeys(pairs))

    def random_projections(self, count: int, random: np.random.Generator) -> list[Projection]:
        """Each of a few columns. Its direction is uniform once their correlations are taken out."""
        width = min(_MOST_TERMS, len(self._columns))
        chosen = draw_sets(np.tile(self._odds, (count, 1)), width, random)
        is_term = np.arange(width) < random.integers(2, _MOST_TERMS + 1, (count, 1))
        covariances = self._covariance[chosen[:, :, None], chosen[:, None, :]] * is_term[:, :, None] * is_term[:, None]
        roots = np.linalg.cholesky(covariances + _WHITENING_FLOOR * np.eye(width), upper=True)
        weights = np.linalg.solve(roots, (random.normal(size=(count, width)) * is_term)[:, :, None])[:, :, 0]
        return [each for own in zip(self._columns[chosen], weights, strict=True) for each in _projection(*own)]

    def principal_components(self, count: int) -> list[Projection]:
        """The directions in which the rows differ most."""
        directions = np.linalg.eigh(self._covariance).eigenvectors.T[::-1][:count]
        return [each for weights in directions for each in _projection(self._columns, weights)]

    def ridge_directions(self, targets: _Floats, is_training: NDArray[np.bool_]) -> list[Projection]:
        """A linear model of each of the (outputs, rows of the sample) ``targets``. It reads only training labels."""
        n_rows = max(int(is_training.sum()), 1)
        known = np.where(is_training, targets, 0)
        deviations = (known - known.sum(axis=1, keepdims=True) / n_rows) * is_training
        with_targets = np.einsum("ir,or->io", self._centred, deviations) / n_rows
        penalty = _RIDGE_ROWS * len(self._columns) / n_rows * np.eye(len(self._columns))
        directions = np.linalg.solve(self._covariance + penalty, with_targets).T
        return [each for weights in directions for each in _projection(self._columns, weights)]


def _projection(columns: NDArray[np.intp], weights: _Floats) -> list[Projection]:
    """The projection in this direction, with short weights; or none, if it would be one column alone."""
    rounded = (weights / (weights[np.abs(weights).argmax()] or 1)).round(_DECIMALS)
    terms = np.flatnonzero(rounded)
    return [Projection(tuple(columns[terms].tolist()), tuple(rounded[terms].tolist()))] if len(terms) > 1 else []
