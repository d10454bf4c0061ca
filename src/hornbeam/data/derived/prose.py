"""Computes the features of columns of prose. Each row's values come from its own text alone."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import HasWord, ProseFeature, TextScore, Vocabulary, WordCount
from hornbeam.data.derived.terms import TermIndex, terms_in_parts
from hornbeam.data.table import Table

_indexes: WeakKeyDictionary[Vocabulary, TermIndex] = WeakKeyDictionary()


def index_of(vocabulary: Vocabulary) -> TermIndex:
    return _indexes.get(vocabulary) or _indexes.setdefault(vocabulary, TermIndex.of(vocabulary.terms))


def inverse_lengths(sums_of_squares: NDArray[np.float32]) -> NDArray[np.float32]:
    """What a ``TextScore`` multiplies each text's sum of weights by."""
    return np.asarray(1 / np.sqrt(np.maximum(sums_of_squares, 1)))


class ProsePlan:
    """The features of one column of prose, by their place among the derived features."""

    def __init__(self, column: int, features: Mapping[int, ProseFeature], vocabulary: Vocabulary | None) -> None:
        """``vocabulary`` is the one that the column's scores share."""
        self._column = column
        self._vocabulary = vocabulary
        self._places = list(features)
        self._counts = [at for at, each in enumerate(features.values()) if isinstance(each, WordCount)]
        self._scores = {at: each for at, each in enumerate(features.values()) if isinstance(each, TextScore)}
        self._words = {at: each.term for at, each in enumerate(features.values()) if isinstance(each, HasWord)}
        self._word_index = TermIndex.of(list(self._words.values()))
        self._squares = None if vocabulary is None else vocabulary.rarities**2

    def write(self, table: Table, derived: NDArray[np.float32]) -> None:
        """Write the features to their lines of the (derived features, rows) array."""
        texts = [text or "" for text in table.texts[self._column].tolist()]
        position_of = {text: position for position, text in enumerate(dict.fromkeys(texts))}
        parts = []
        for found in terms_in_parts(list(position_of)):
            values = np.empty((len(self._places), len(found.n_words)), np.float32)
            values[self._counts] = found.n_words
            values[list(self._words)] = self._word_index.presence(found)[0].toarray().T
            if self._vocabulary is not None:
                presence = index_of(self._vocabulary).presence(found)[0]
                factors = inverse_lengths(presence @ self._squares)
                for at, score in self._scores.items():
                    values[at] = presence @ score.weights * factors
            parts.append(values)
        derived[self._places] = np.hstack(parts)[:, list(map(position_of.__getitem__, texts))]
