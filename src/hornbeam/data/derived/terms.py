"""Finds the terms of texts: their words, their pairs of neighbouring words, and the runs of characters in their words.

A text is first put in a *plain form*: in lower case, with one space before and after each word. Each Chinese or
Japanese character, each symbol, "!" and "?" is a word by itself, and other punctuation is dropped. Every term is then
a piece of that form, so "Not tasty." has " not ", " tasty ", " not tasty ", " not", "not ", " tas", "tast" and so on.

A term stands for itself by a 64-bit hash. Two terms with one hash are too unlikely to allow for.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import IDEOGRAPHS
from hornbeam.data.derived.lookup import find_slot, hash_table
from hornbeam.data.hashing import HASH_MIXER
from hornbeam.runtime.jit.decorators import helper, kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_Characters = NDArray[np.uint32]
_Hashes = NDArray[np.uint64]
_Places = NDArray[np.int64]

MOST_CHARACTERS = 10_000
"""No more than this is read of one text."""

_RUN = 4  # characters, which may include the space at either end of a word
_PART_CHARACTERS = 1 << 18  # of the texts that are taken at one time
_GAP, _LETTER, _ALONE = range(3)
_SPACE = ord(" ")
_IS_ALONE = re.compile(f"[{IDEOGRAPHS}!?]")


class Terms(NamedTuple):
    """Every occurrence of a term in some texts, one text after another."""

    characters: _Characters
    """The code points of the texts' plain forms."""

    spans: NDArray[np.int32]
    """(occurrences, 2): where each starts and stops in ``characters``."""

    hashes: _Hashes
    starts: _Places
    """(texts + 1,): where each text's occurrences start."""

    n_words: _Places
    """(texts,)"""

    def spelled(self, occurrences: NDArray[np.intp]) -> list[str]:
        plain = self.characters.tobytes().decode("utf-32-le")
        return [plain[start:stop] for start, stop in self.spans[occurrences].tolist()]


class TermIndex:
    """Finds some terms in texts. A term's *number* is its place among ``hashes``."""

    def __init__(self, hashes: _Hashes) -> None:
        self._n_terms = len(hashes)
        self._slots = hash_table(hashes, np.arange(1, len(hashes) + 1, dtype=np.float32))

    @classmethod
    def of(cls, terms: Sequence[str]) -> "TermIndex":
        characters, starts = _code_points(terms)
        return cls(_hashes(characters, np.column_stack([starts[:-1], starts[1:]]).astype(np.int32)))

    def presence(self, found: Terms) -> tuple["csr_array", _Places]:
        """A (texts, terms) matrix with 1 where a text has a term, and an occurrence of each term, or -1."""
        from scipy.sparse import csr_array

        numbers = np.empty(len(found.hashes), np.int32)
        starts = np.zeros(len(found.starts), np.int32)
        latest = np.full(self._n_terms, -1, np.int64)
        _list_known(found.hashes, found.starts, *self._slots, latest, numbers, starts)
        entries = np.ones(starts[-1], np.float32), numbers[: starts[-1]].copy(), starts
        return csr_array(entries, shape=(len(starts) - 1, self._n_terms)), latest


def is_words(term: str) -> bool:
    """Whether a term is a whole word or a pair of words, and not a run of characters."""
    return term.startswith(" ") and term.endswith(" ")


def text_lengths(texts: Sequence[str]) -> _Places:
    """How many characters are read of each text."""
    return np.fromiter(map(len, texts), np.int64, len(texts)).clip(max=MOST_CHARACTERS)


def terms_in_parts(texts: Sequence[str]) -> Iterator[Terms]:
    """``find_terms`` for consecutive texts, since the terms take many times the memory of their text."""
    parts = np.cumsum(text_lengths(texts) + 1) // _PART_CHARACTERS
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(parts)) + 1).tolist(), len(texts)]):
        yield find_terms(texts[start:stop])


def find_terms(texts: Sequence[str]) -> Terms:
    folded = [unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold() for text in texts]
    written, text_starts = _code_points([text[:MOST_CHARACTERS].replace("\u2019", "'") for text in folded])
    used = np.flatnonzero(np.bincount(written))
    classes = np.zeros(used.max(initial=0) + 1, np.uint8)
    classes[used] = list(map(_class_of, used.tolist()))
    characters = np.empty(2 * len(written) + len(texts), np.uint32)
    plain_starts = np.zeros(len(texts) + 1, np.int64)
    _write_plain(written, text_starts, classes, characters, plain_starts)
    characters = characters[: plain_starts[-1]]
    spans = np.empty((len(characters), 2), np.int32)  # a word of n characters and its space end at most n + 1 terms
    starts = np.zeros(len(texts) + 1, np.int64)
    n_words = np.zeros(len(texts), np.int64)
    _list_terms(characters, plain_starts, spans, starts, n_words)
    spans = spans[: starts[-1]]
    return Terms(characters, spans, _hashes(characters, spans), starts, n_words)


def _code_points(texts: Sequence[str]) -> tuple[_Characters, _Places]:
    """The texts end to end, and where each starts."""
    encoded = "".join(texts).encode("utf-32-le", "surrogatepass")
    return np.frombuffer(encoded, np.uint32).copy(), np.cumsum([0, *map(len, texts)], dtype=np.int64)


@lru_cache(maxsize=1 << 16)
def _class_of(code_point: int) -> int:
    character = chr(code_point)
    category = unicodedata.category(character)
    if _IS_ALONE.match(character) or category in ("So", "Sc"):  # such as emoji and currency signs
        return _ALONE
    return _LETTER if category[0] in "LMN" or character == "'" else _GAP


def _hashes(characters: _Characters, spans: NDArray[np.int32]) -> _Hashes:
    hashes = np.empty(len(spans), np.uint64)
    _hash_spans(characters, spans, hashes)
    return hashes


@kernel
def _write_plain(
    written: _Characters, starts: _Places, classes: NDArray[np.uint8], plain: _Characters, plain_starts: _Places
) -> None:
    """Write each text's plain form to ``plain``, and where it starts to ``plain_starts``."""
    end = 0
    for text in range(len(starts) - 1):
        plain[end] = _SPACE
        end += 1
        for character in written[starts[text] : starts[text + 1]]:
            kind = classes[character]
            if kind != _LETTER:
                end = _end_word(plain, end)
            if kind != _GAP:
                plain[end] = character
                end += 1
            if kind == _ALONE:
                end = _end_word(plain, end)
        end = _end_word(plain, end)
        plain_starts[text + 1] = end


@helper
def _end_word(plain: _Characters, end: int) -> int:
    """Add a space unless there is one, and return the new end."""
    if plain[end - 1] == _SPACE:
        return end
    plain[end] = _SPACE
    return end + 1


@kernel
def _list_terms(
    plain: _Characters, plain_starts: _Places, spans: NDArray[np.int32], starts: _Places, n_words: _Places
) -> None:
    """Write the last three arguments, which are fields of ``Terms``."""
    count = 0
    for text in range(len(n_words)):
        word = plain_starts[text]  # the space before the present word
        previous = -1  # the space before the word before it
        for at in range(word + 1, plain_starts[text + 1]):
            ends_word = plain[at] == _SPACE
            run = at + 1 - _RUN
            if run > word or (run == word and not ends_word):
                count = _add_span(spans, count, run, at + 1)
            if ends_word:
                count = _add_span(spans, count, word, at + 1)
                if previous >= 0:
                    count = _add_span(spans, count, previous, at + 1)
                n_words[text] += 1
                previous = word
                word = at
        starts[text + 1] = count


@helper
def _add_span(spans: NDArray[np.int32], count: int, start: int, stop: int) -> int:
    spans[count, 0] = start
    spans[count, 1] = stop
    return count + 1


@kernel
def _hash_spans(characters: _Characters, spans: NDArray[np.int32], hashes: _Hashes) -> None:
    for term in range(len(hashes)):
        mixed = HASH_MIXER
        for at in range(spans[term, 0], spans[term, 1]):
            mixed = (mixed ^ np.uint64(characters[at])) * HASH_MIXER
            mixed ^= mixed >> np.uint64(32)
        hashes[term] = (mixed * HASH_MIXER) | np.uint64(1)


@kernel
def _list_known(
    hashes: _Hashes,
    starts: _Places,
    slot_hashes: _Hashes,
    slot_values: NDArray[np.float32],
    latest: _Places,
    numbers: NDArray[np.int32],
    number_starts: NDArray[np.int32],
) -> None:
    """Write the numbers of each text's known terms, once each, and keep each term's ``latest`` occurrence."""
    count = 0
    for text in range(len(starts) - 1):
        for occurrence in range(starts[text], starts[text + 1]):
            number = np.int64(slot_values[find_slot(hashes[occurrence], slot_hashes)]) - 1
            if number >= 0 and latest[number] < starts[text]:
                latest[number] = occurrence
                numbers[count] = number
                count += 1
        number_starts[text + 1] = count
