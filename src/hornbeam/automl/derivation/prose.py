"""The features of a column of prose: a linear score for each target, the presence of telling words, and the length.

A score is a ridge regression on the TF-IDF vector of a text's terms. Like a target statistic, it never sees a row's own
label: a training row's value comes from other folds of the training rows, and a validation row's from the training rows
alone. The saved model has the regression on all rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.derivation.target_statistics import Target
from hornbeam.data.derived.features import HasWord, ProseFeature, TextScore, Vocabulary, WordCount
from hornbeam.data.derived.prose import inverse_lengths
from hornbeam.data.derived.terms import TermIndex, find_terms, is_words, terms_in_parts, text_lengths
from hornbeam.data.splitting.splitter import Rows

_Floats = NDArray[np.floating[Any]]

_SAMPLE_CHARACTERS = 4_000_000  # of the texts from which the terms are chosen
_MOST_TERMS = 50_000
_FEWEST_TEXTS = 2  # that have a term
_RUN_WEIGHT = 0.4  # of a run of characters against a word, which has several runs
_PENALTY = 2.0
_STEPS = 12  # of conjugate gradients
_SCORE_FOLDS = 5
_MOST_WORDS = 24  # whose presence is a feature
_BEYOND_CHANCE = 4.0  # standard errors, by which the mean target of a word's rows must differ from the average
_DECIMALS = 3  # that the model keeps


class ProseFeatures:
    """Makes the features of one column, whose ``texts`` are strings or None. The ``weights`` are about 1."""

    def __init__(
        self,
        column: int,
        texts: NDArray[np.object_],
        targets: Sequence[Target],
        weights: NDArray[np.float64],
        random: np.random.Generator,
    ) -> None:
        from scipy.sparse import vstack

        self._columns = (column,)
        self._weights = weights.astype(np.float32)
        own = [text or "" for text in texts.tolist()]
        terms = _common_terms(list(dict.fromkeys(own)), random)
        index = TermIndex.of(terms)
        parts = [(index.presence(found)[0], found.n_words) for found in terms_in_parts(own)]
        self._presence = vstack([presence for presence, _ in parts], "csr")
        self._n_words = np.concatenate([n_words for _, n_words in parts])
        self._is_words = np.array(list(map(is_words, terms)), bool)
        rarities = (1 + np.log(len(own) / self._presence.sum(axis=0))) * np.where(self._is_words, 1, _RUN_WEIGHT)
        self._vocabulary = Vocabulary(tuple(terms), rarities.round(_DECIMALS).astype(np.float32))
        self._factors = inverse_lengths(self._presence @ self._vocabulary.rarities**2)[:, None]
        self._targets: dict[TextScore, _Floats] = {}
        for output, values in targets if terms else ():
            target = values.astype(np.float32)
            fitted = self._regress(target, self._weights[:, None])[:, 0].round(_DECIMALS)
            self._targets[TextScore(self._columns, output, self._vocabulary, fitted)] = target
        self._scores_by_split: dict[tuple[TextScore, bytes], _Floats] = {}

    def features(self, train_rows: Rows) -> list[ProseFeature]:
        """The words are chosen by the labels of ``train_rows`` alone."""
        weights = np.zeros_like(self._weights)
        weights[train_rows] = self._weights[train_rows]
        errors = np.sqrt(self._presence.T @ weights**2 + 1)
        evidence = np.zeros(len(errors))
        for target in self._targets.values():
            sums = self._presence.T @ (weights * (target - np.average(target, weights=weights)))
            evidence = np.maximum(evidence, np.abs(sums) / errors * self._is_words)
        chosen = np.argsort(-evidence, kind="stable")[:_MOST_WORDS]
        words = [HasWord(self._columns, self._vocabulary.terms[at]) for at in chosen if evidence[at] > _BEYOND_CHANCE]
        return [*self._targets, WordCount(self._columns), *words]

    def without_own_labels(self, feature: ProseFeature, train_rows: Rows, inner_folds: Rows) -> _Floats:
        """A feature's (rows,) values. ``inner_folds`` has a number for each of the training rows."""
        if isinstance(feature, WordCount):
            return self._n_words.astype(np.float32)
        if isinstance(feature, HasWord):
            chosen = np.zeros(len(self._is_words), np.float32)
            chosen[self._vocabulary.terms.index(feature.term)] = 1
            return np.asarray(self._presence @ chosen)
        key = feature, train_rows.tobytes()  # the members have the same splits, so they share this work
        if key not in self._scores_by_split:
            folds = np.full(len(self._weights), _SCORE_FOLDS)  # the last regression leaves out no training row
            folds[train_rows] = inner_folds % _SCORE_FOLDS
            weights = np.zeros((len(folds), _SCORE_FOLDS + 1), np.float32)
            weights[train_rows] = self._weights[train_rows, None]
            weights[np.arange(len(folds)), folds] = 0
            scores = self._presence @ self._regress(self._targets[feature], weights) * self._factors
            self._scores_by_split[key] = scores[np.arange(len(folds)), folds]
        return self._scores_by_split[key]

    def _regress(self, target: _Floats, weights: _Floats) -> _Floats:
        """(terms, regressions) weights for a ``TextScore``, from the (rows, regressions) weights of the rows."""
        rarities = self._vocabulary.rarities[:, None]
        tiny = np.finfo(np.float32).tiny

        def by_term(by_row: _Floats) -> _Floats:
            return np.asarray(rarities * (self._presence.T @ (self._factors * weights * by_row)))

        means = (weights * target[:, None]).sum(axis=0) / np.maximum(weights.sum(axis=0), tiny)
        residual = by_term(target[:, None] - means)
        direction = residual
        solution = np.zeros_like(residual)
        size = (residual**2).sum(axis=0)
        for _ in range(_STEPS):
            change = by_term(self._factors * (self._presence @ (rarities * direction))) + _PENALTY * direction
            step = size / np.maximum((direction * change).sum(axis=0), tiny)
            solution += step * direction
            residual = residual - step * change
            earlier_size = np.maximum(size, tiny)
            size = (residual**2).sum(axis=0)
            direction = residual + size / earlier_size * direction
        return np.asarray(solution * rarities)


def _common_terms(texts: Sequence[str], random: np.random.Generator) -> list[str]:
    """The terms that occur in the most of some distinct texts, as a sample of those shows."""
    order = random.permutation(len(texts))
    sample = order[np.cumsum(text_lengths(texts)[order]) <= _SAMPLE_CHARACTERS]
    found = find_terms([texts[at] for at in sample])
    hashes, n_occurrences = np.unique(found.hashes, return_counts=True)
    presence, occurrences = TermIndex(hashes[n_occurrences >= _FEWEST_TEXTS]).presence(found)
    n_texts = presence.sum(axis=0)
    commonest = np.argsort(-n_texts, kind="stable")[:_MOST_TERMS]
    return found.spelled(occurrences[commonest[n_texts[commonest] >= _FEWEST_TEXTS]])
