"""The sentences that tell a user what was left out or changed while a table was read."""

from collections.abc import Iterator, Sequence

from hornbeam.errors import listing


class Notes:
    """The parts of one file share their notes, and add up their counts."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, list[object]]] = {}

    def append(self, sentence: str) -> None:
        self._entries[sentence] = 0, []

    def count(self, event: str, n_rows: int, examples: Sequence[object] = ()) -> None:
        if n_rows:
            earlier, known = self._entries.get(event, (0, []))
            self._entries[event] = earlier + n_rows, list(dict.fromkeys([*known, *examples[:4]]))[:4]

    def __iter__(self) -> Iterator[str]:
        for event, (n_rows, examples) in self._entries.items():
            shown = f": {listing(examples[:3])}{' and others' * (len(examples) > 3)}" if examples else ""
            yield f"{event} ({n_rows:,} row{'s' * (n_rows > 1)}){shown}." if n_rows else event
