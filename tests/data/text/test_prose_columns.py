import hashlib

import numpy as np
import pytest

from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.prose import is_prose


def column_of(pattern, n_texts=100, repeats=1):
    hashes = [hashlib.sha256(bytes([number])).hexdigest() for number in range(n_texts)]
    words = ["".join(filter(str.isalpha, digits))[:8] for digits in hashes]
    texts = [pattern.format(hash=digits, word=word) for digits, word in zip(hashes, words, strict=True)]
    return TextColumn("", texts, np.full(n_texts, repeats))


@pytest.mark.parametrize(
    "pattern",
    [
        "The {word} came late, and cold.",
        "这家店的菜很好吃,下次还会再来{word}",
        "อาหารอร่อยมากและบริการก็ดีมากเลยครับ {word}",
    ],
)
def test_sentences_in_any_script_are_prose(pattern):
    assert is_prose(column_of(pattern))
    assert is_prose(column_of(pattern, repeats=2))
    assert not is_prose(column_of(pattern, repeats=20))
    assert not is_prose(column_of(pattern, n_texts=30))


@pytest.mark.parametrize(
    "pattern",
    [
        "{hash}",
        "https://example.org/a/long/path/with/many/words/{word}",
        "https://example.org/这家店的菜很好吃下次还会再来/{word}",
        "{word}@example.org",
        "Smith, Mr. John {word}",
        "王小明{word}",
        "12 {word} Street, Springfield 62704",
        "AB-12 CD-34 EF-56 GH-78 IJ-90 {word}",
    ],
)
def test_identifiers_and_names_are_not(pattern):
    assert not is_prose(column_of(pattern))
