from itertools import pairwise

import numpy as np
import pytest

from hornbeam.data.derived.terms import MOST_CHARACTERS, TermIndex, find_terms, terms_in_parts


def terms_of(text):
    found = find_terms([text])
    return found.spelled(np.arange(len(found.hashes)))


def plainly(words):
    runs = [f" {word} "[start : start + 4] for word in words if len(word) > 2 for start in range(len(word) - 1)]
    return [*(f" {word} " for word in words), *(f" {a} {b} " for a, b in pairwise(words)), *runs]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Not  TASTY, I don\u2019t\nlike it!", ["not", "tasty", "i", "don't", "like", "it", "!"]),
        ("很好吃。ＯＫ😀", ["很", "好", "吃", "ok", "😀"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
        ("Größe\ud800\x00ДА", ["grösse", "да"]),
        ("...", []),
        ("", []),
    ],
)
def test_the_terms_are_words_pairs_and_runs(text, words):
    assert sorted(terms_of(text)) == sorted(plainly(words))


def test_only_the_start_of_a_long_text_is_read():
    assert find_terms(["a " * MOST_CHARACTERS, "\ufdfa" * MOST_CHARACTERS]).n_words.max() == MOST_CHARACTERS // 2


def test_an_index_counts_each_known_term_once():
    presence, _ = TermIndex.of([" good ", "tast", " not good "]).presence(
        find_terms(["good good", "", "Not good taste"])
    )
    assert presence.toarray().tolist() == [[1, 0, 0], [0, 0, 0], [1, 1, 1]]


def test_parts_cover_every_text_in_order():
    counts = np.random.default_rng(0).integers(2000, size=300)
    parts = list(terms_in_parts(["ab " * count for count in counts]))
    assert len(parts) > 1
    assert np.array_equal(np.concatenate([part.n_words for part in parts]), counts)
