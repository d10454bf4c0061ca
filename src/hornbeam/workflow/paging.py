"""A file too large for memory, read for training a part at a time.

One reading settles the target, each column's kind and the levels. A second converts the parts, and
shelves them on disk, so that training can go through them many times without parsing.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.data.parts.batches import DataIter
from hornbeam.data.parts.shelves import DiskShelf
from hornbeam.data.schema import MAX_LEVELS
from hornbeam.dmatrix import DMatrix, ExtMemQuantileDMatrix
from hornbeam.runtime.cpus import usable_memory
from hornbeam.workflow.columns import Column, ColumnReader, Kind
from hornbeam.workflow.dataset import Dataset, check_has_columns, keep_labelled, read_labels
from hornbeam.workflow.files.formats import is_csv_or_parquet, memory_to_train, read_parts
from hornbeam.workflow.source import Notes, ReadOptions, Source, one_or_several
from hornbeam.workflow.table import ADVICE, note_left_out, read_columns
from hornbeam.workflow.values.labels import find_levels

PART_BYTES = 1 << 23


def exceeds_memory(path: Path) -> bool:
    return is_csv_or_parquet(path) and memory_to_train(path) > usable_memory()


@dataclass(frozen=True)
class PagedDataset(Dataset):
    """``features`` has the columns but no rows: those are on the shelf, as compressed Arrow tables."""

    shelf: DiskShelf
    is_paged = True

    def account(self, inferred: bool) -> list[str]:
        return [*super().account(inferred), f"Training from pages on disk, in {tempfile.gettempdir()}."]

    def matrix(self, nthread: int | None) -> DMatrix:
        return _PagedMatrix(_Parts(self, np.ones(len(self.labels), bool)), nthread=nthread)


class _Parts(DataIter):
    """The chosen rows of each part."""

    def __init__(self, dataset: PagedDataset, chosen: NDArray[np.bool_]) -> None:
        super().__init__()
        self.dataset, self._chosen = dataset, chosen

    def reset(self) -> None:
        self._number = self._start = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        shelf = self.dataset.shelf
        if self._number == len(shelf):
            return False
        part = pl.read_ipc(shelf.get(self._number)[0].tobytes())
        shelf.release(self._number)
        rows = slice(self._start, self._start + part.height)
        input_data(data=part.filter(self._chosen[rows]), label=self.dataset.labels[rows][self._chosen[rows]])
        self._number, self._start = self._number + 1, rows.stop
        return True


class _PagedMatrix(ExtMemQuantileDMatrix):
    def __init__(self, parts: _Parts, nthread: int | None) -> None:
        super().__init__(parts, nthread=nthread)
        self._dataset = parts.dataset

    def slice(self, rindex: Any, allow_groups: bool = False) -> DMatrix:
        """The rows must ascend."""
        chosen = np.zeros(self.num_row(), bool)
        chosen[rindex] = True
        return ExtMemQuantileDMatrix(_Parts(self._dataset, chosen), nthread=self.nthread, ref=self)


@dataclass
class _Levels:
    """How often each label of a text column has been seen, and in which row first."""

    counts: Counter[str] = field(default_factory=Counter)
    rows: dict[str, int] = field(default_factory=dict)

    def add(self, text: pl.Series, rows: pl.Series) -> None:
        seen = pl.DataFrame({"label": text, "row": rows}).drop_nulls().group_by("label").agg(pl.len(), pl.min("row"))
        for label, count, row in seen.iter_rows():
            self.counts[label] += count
            self.rows.setdefault(label, row)
        if len(self.counts) > MAX_LEVELS:
            raise ValueError(f"column {text.name!r} has more than {MAX_LEVELS:,} labels; name it in --drop")

    def column(self, name: str, case: str | None) -> Column:
        text = pl.Series(name, list(self.rows), pl.String)
        examples = Source(text.to_frame(), pl.Series(list(self.rows.values())))
        return Column(name, Kind.TEXT, find_levels(text, self.counts, examples, case))


class _Survey:
    """A column's kind, and whether it is an identifier, is judged in the first part where it has values."""

    def __init__(self, first: Source, options: ReadOptions, drop: Sequence[str], text: Sequence[str]) -> None:
        unused = set(map(first.find, drop))
        self._options, self._text = options, set(map(first.find, text))
        self._names = [name for name in first.frame.columns if name not in unused]
        self._empty, self._kinds = list(self._names), dict[str, Kind]()
        self._levels: dict[str, _Levels] = {}

    def add(self, source: Source) -> None:
        reader = ColumnReader(replace(source, notes=Notes()), self._options)  # the second reading makes the notes
        if ready := {name for name in self._empty if name in self._text or reader.kind(name)}:
            others = [name for name in source.frame.columns if name not in ready]
            _, columns = read_columns(reader, others, list(self._text), self._options.keep)
            self._kinds |= {column.name: column.kind for column in columns}
            self._levels |= {column.name: _Levels() for column in columns if column.kind is Kind.TEXT}
            self._empty = [name for name in self._empty if name not in ready]
        for name, levels in self._levels.items():
            levels.add(reader.text(name), source.rows)

    def columns(self, notes: Notes) -> list[Column]:
        left_out = [name for name in self._names if name not in self._kinds]
        note_left_out(notes, self._empty, [name for name in left_out if name not in self._empty])
        return [
            self._levels[name].column(name, self._options.case) if name in self._levels else Column(name, kind)
            for name in self._names
            if (kind := self._kinds.get(name))
        ]


def read_paged_dataset(
    path: Path,
    target: str,
    options: ReadOptions,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
) -> PagedDataset:
    """As ``read_dataset``. Only the target stays in memory."""
    if not is_csv_or_parquet(path):
        raise ValueError(f"--external-memory reads CSV, TSV and Parquet files, but not {path.suffix} ones")
    parts, shelf = partial(read_parts, path, options, PART_BYTES), DiskShelf(tempfile.gettempdir())
    with shelf.filling():
        first = next(parts())
        target, text = first.find(target), [first.find(name) for name in one_or_several(text)]
        survey = _Survey(first, options, [target, *one_or_several(drop)], text)
        whole = _target_column(parts(), target, options, survey)
        described, labels = read_labels(ColumnReader(whole, options), target, task, target in text)
        columns, start = survey.columns(whole.notes), 0
        check_has_columns(columns, whole.notes)
        for source in parts():
            rows, start = slice(start, start + source.frame.height), start + source.frame.height
            if start > len(labels):
                break
            keep_labelled(source, labels[rows])
            if source.frame.is_empty():
                continue
            reader = ColumnReader(source, options)
            features = pl.DataFrame([reader.read(column, ADVICE) for column in columns])
            shelf.put([np.frombuffer(features.write_ipc(None, compression="lz4").getbuffer(), np.uint8)])
        if start != len(labels):
            raise ValueError(f"{path} changed while it was being read")
    notes = list(dict.fromkeys([*source.notes, *whole.notes]))
    return PagedDataset(features.clear(), labels[~np.isnan(labels)], columns, described, options, notes, shelf)


def _target_column(parts: Iterator[Source], target: str, options: ReadOptions, survey: _Survey) -> Source:
    """All rows of the target alone. The survey sees each part on the way."""
    values, rows = [], []
    for source in parts:
        values.append(source.frame[target].rechunk())
        rows.append(source.rows)
        if (filled := ColumnReader(source, options).text(target).is_not_null()).any():
            survey.add(replace(source, frame=source.frame.filter(filled), rows=source.rows.filter(filled)))
    return replace(source, frame=pl.concat(values).to_frame(), rows=pl.concat(rows), notes=Notes())
