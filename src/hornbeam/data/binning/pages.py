"""Bin codes that lie on disk.

A page holds the codes of some consecutive rows, laid out as if they were a table of their own.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from numpy.typing import NDArray

from hornbeam.data.binning.encode import Codes
from hornbeam.data.spill_store import DiskSpillStore
from hornbeam.runtime.parallel.background import background_thread


class Pages:
    """The ``codes`` of a table on disk. Page ``i`` holds the rows ``rows[i]``."""

    def __init__(self, store: DiskSpillStore, rows: list[slice]) -> None:
        self._store = store
        self.rows = rows
        store.read_in_bulk()
        self.codes = [Codes(*store.get(number)) for number in range(len(rows))]

    def visit(self, needed: Callable[[Codes], Iterable[NDArray[Any]]], backwards: bool) -> Iterator[int]:
        """Yield each page's number. While the caller works on one, a thread frees the last and reads the next.

        ``needed`` picks the arrays of a page that are worth reading ahead.
        """
        order = range(len(self.rows))[:: -1 if backwards else 1]

        def read_ahead(place: int) -> None:
            if place:
                self._store.release(order[place - 1])
            if place + 1 < len(order):
                self._store.fetch(needed(self.codes[order[place + 1]]))

        self._store.fetch(needed(self.codes[order[0]]))
        if len(order) == 1:
            yield 0
            return
        for place, number in enumerate(order):
            with background_thread(partial(read_ahead, place)):
                yield number
        self._store.release(order[-1])
