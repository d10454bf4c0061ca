import numpy as np
import pytest

from hornbeam.data.partition import GATHER_ROWS, partition_many_rows
from hornbeam.model.tree import to_words
from hornbeam.runtime.jit.decorators import kernel


@kernel
def partition(column, first, length, words, is_set, source, target, scratch) -> int:
    return partition_many_rows(column, (first, length, words), is_set, source, target, scratch, False)


@pytest.mark.parametrize("is_set", [False, True], ids=["range", "set"])
@pytest.mark.parametrize("n_codes", [2, 33, 256, 257, 512, 513, 5000])  # around the sets that fit in a vector
def test_every_row_goes_to_its_side_once(n_codes, is_set):
    random = np.random.default_rng(n_codes)
    column = random.integers(n_codes, size=3000).astype(np.uint16)
    first, length = (0, n_codes) if is_set else (n_codes // 3, n_codes // 2)
    codes = np.arange(n_codes)
    is_right = random.random(n_codes) < 0.5 if is_set else (first <= codes) & (codes < first + length)
    words = to_words(np.append(is_right, np.zeros(512, bool)))
    for n_rows in (0, 1, 7, 8, 9, 16, 31, GATHER_ROWS, 2999):
        source = random.permutation(3000)[:n_rows].astype(np.uint32)
        target = np.empty_like(source)
        n_right = partition(column, first, length, words, is_set, source, target, np.empty(GATHER_ROWS, np.uint16))
        goes_right = is_right[column[source]]
        assert sorted(target[: n_rows - n_right]) == sorted(source[~goes_right])
        assert sorted(target[n_rows - n_right :]) == sorted(source[goes_right])
