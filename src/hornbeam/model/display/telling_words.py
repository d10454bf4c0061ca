"""The words of a column of prose that move a model's predictions most."""

import numpy as np

from hornbeam.data.derived.features import TextScore, as_written
from hornbeam.data.derived.prose import index_of
from hornbeam.data.derived.terms import find_terms, is_words
from hornbeam.model.model import Model


def telling_words(model: Model, column: int, n: int) -> dict[int | None, list[tuple[str, float]]]:
    """Up to ``n`` words or pairs of words for each of a column's scores, the most telling first.

    The key is a class's position if there are more than two, and else None. A word's weight is what it adds to the
    score, with its runs of characters, times the square root of the share of rows that have it. So a positive weight
    raises the prediction, or that class.
    """
    features = () if model.derived is None else model.derived.features
    scores = [each for each in features if isinstance(each, TextScore) and each.columns == (column,)]
    if not scores:
        return {}
    vocabulary = scores[0].vocabulary
    numbers = [number for number, term in enumerate(vocabulary.terms) if is_words(term)]
    terms = [vocabulary.terms[number] for number in numbers]
    is_single = np.array([term.count(" ") == 2 for term in terms], bool)
    with_runs = index_of(vocabulary).presence(find_terms(terms))[0]
    shares = np.exp(1 - vocabulary.rarities[numbers])
    found: dict[int | None, list[tuple[str, float]]] = {}
    for score in scores:
        weights = np.where(is_single, with_runs @ score.weights, score.weights[numbers]) * np.sqrt(shares)
        ranked = np.argsort(-np.abs(weights), kind="stable")[:n]
        found.setdefault(score.output, [(as_written(terms[at]), float(weights[at])) for at in ranked])
    return found
