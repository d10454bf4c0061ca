"""Tells prose, such as reviews and notes, from labels and identifiers."""

import re

import numpy as np

from hornbeam.data.schema import MAX_LEVELS
from hornbeam.data.text.column import TextColumn

_FEWEST_TEXTS = 50
_MOST_REPEATS = 3  # of the median text; sentences that repeat more often are learned better as levels
_FEWEST_WORDS = 5  # on average; names and addresses have fewer
_SAMPLE_TEXTS = 500
_SAMPLE_CHARACTERS = 500  # of each text
_CODE = re.compile(r"[0-9_@=/\\]")
_LETTER = re.compile(r"[^\W\d_]")
_CHARACTERS_PER_WORD = {  # in the scripts that put no spaces between words
    re.compile("[\u3040-\u30ff\u3400-\u9fff]"): 2,  # Chinese and Japanese
    re.compile("[\u0e00-\u109f\u1780-\u17ff]"): 5,  # Thai, Lao, Tibetan, Burmese and Khmer
}


def is_prose(column: TextColumn) -> bool:
    """Whether a column has many texts that seldom repeat, and that are mostly made of words."""
    n_texts = len(column.labels)
    if n_texts < _FEWEST_TEXTS or (n_texts <= MAX_LEVELS and np.median(column.counts) > _MOST_REPEATS):
        return False
    sample = column.labels[:: n_texts // _SAMPLE_TEXTS + 1]
    words = [_count_words(piece) for text in sample for piece in text[:_SAMPLE_CHARACTERS].split()]
    return sum(words) >= max(_FEWEST_WORDS * len(sample), len(words) / 2)


def _count_words(piece: str) -> float:
    """In a piece of text without spaces. A number, a code or a web address has none."""
    if "://" in piece:
        return 0
    unspaced = sum(len(script.findall(piece)) / length for script, length in _CHARACTERS_PER_WORD.items())
    return unspaced or float(bool(_LETTER.search(piece)) and not _CODE.search(piece))
