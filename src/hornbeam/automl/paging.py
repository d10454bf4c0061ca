"""A file too large for memory, read for training a part at a time.

One reading takes the target, and another fits the schema. The last converts the parts and stores them on disk, so
that training can go through them many times without parsing.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix, ExtMemQuantileDMatrix
from hornbeam.automl.dataset import Dataset, check_has_features, keep_labelled, read_labelled_roles, read_labels
from hornbeam.automl.roles import NO_ROLES, RoleNames
from hornbeam.data.batches import DataIter
from hornbeam.data.spill_store import DiskSpillStore
from hornbeam.data.table import Table
from hornbeam.data.text.notes import Notes
from hornbeam.io.cells import new_reading, observe_marks, read_features
from hornbeam.io.formats import is_read_in_parts, memory_to_train, read_parts
from hornbeam.io.source import ReadOptions, Source, one_or_several
from hornbeam.io.table import new_survey
from hornbeam.runtime.parallel.cpus import usable_memory

PART_BYTES = 1 << 23


def exceeds_memory(path: Path) -> bool:
    return is_read_in_parts(path) and memory_to_train(path) > usable_memory()


@dataclass(frozen=True)
class PagedDataset(Dataset):
    """``table`` has the schema but no rows: those are on the store, as compressed Arrow tables."""

    store: DiskSpillStore
    is_paged = True

    def account(self, inferred: bool) -> list[str]:
        return [*super().account(inferred), f"Training from pages on disk, in {tempfile.gettempdir()}."]

    def matrix(self, nthread: int | None) -> DMatrix:
        return _PagedMatrix(_StoredParts(self, np.ones(len(self.labels), bool)), nthread=nthread)


class _StoredParts(DataIter):
    """The chosen rows of each part."""

    def __init__(self, dataset: PagedDataset, chosen: NDArray[np.bool_]) -> None:
        super().__init__()
        self.dataset = dataset
        self._chosen = chosen

    def reset(self) -> None:
        self._number = self._start = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        store = self.dataset.store
        if self._number == len(store):
            return False
        part = pl.read_ipc(store.get(self._number)[0].tobytes())
        store.release(self._number)
        rows = slice(self._start, self._start + part.height)
        if (part := part.filter(self._chosen[rows])).height:
            table = Table(self.dataset.table.schema, part.height, {j: each.to_numpy() for j, each in enumerate(part)})
            chosen = self._start + np.flatnonzero(self._chosen[rows])
            input_data(data=table, label=self.dataset.labels[chosen], weight=self.dataset.roles.take(chosen).weights)
        else:
            input_data(data=part)
        self._number = self._number + 1
        self._start = rows.stop
        return True


class _PagedMatrix(ExtMemQuantileDMatrix):
    def __init__(self, parts: _StoredParts, nthread: int | None) -> None:
        super().__init__(parts, nthread=nthread)
        self._dataset = parts.dataset

    def slice(self, rindex: Any, allow_groups: bool = False) -> DMatrix:
        """The rows must ascend."""
        chosen = np.zeros(self.num_row(), bool)
        chosen[rindex] = True
        return ExtMemQuantileDMatrix(_StoredParts(self._dataset, chosen), nthread=self.nthread, ref=self)


def read_paged_dataset(
    path: Path,
    target: str,
    options: ReadOptions,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
    roles: RoleNames = NO_ROLES,
    validation: Any = None,
) -> PagedDataset:
    """As ``read_dataset``. Only the target and the columns with a role stay in memory."""
    if validation is not None:
        raise ValueError("--validation needs the table in memory, but this one is trained on from disk; leave it out")
    if not is_read_in_parts(path):
        raise ValueError(f"--external-memory reads CSV, TSV, Parquet, Feather and JSON Lines, but not {path.suffix}")
    parts = partial(read_parts, path, options, PART_BYTES)
    store = DiskSpillStore(tempfile.gettempdir())
    reading = new_reading(options)
    with store.filling():
        first = next(parts())
        target = first.find(target)
        text = [first.find(name) for name in one_or_several(text)]
        names = roles.found_in(first, target)
        whole = _whole_columns(parts(), [target, *names.given().values()])
        observe_marks(first.frame, options.rules().markers, reading)  # the target alone may not show its mark
        described, labels = read_labels(whole, target, task, target in text, options, reading)
        values = read_labelled_roles(whole, labels, names, options, reading)
        unused = [target, *one_or_several(drop), *names.not_features()]
        survey = new_survey(first, options, reading, unused, text, names.keeping_time(options).keep)
        is_surveyed = False
        while not is_surveyed:
            for source in _labelled(parts(), labels, path):
                survey.add(source)
            is_surveyed = not survey.restart_if_mixed()
        schema = survey.fit(whole.notes)
        check_has_features(schema, whole.notes)
        survey.check_learnable(schema)
        for source in _labelled(parts(), labels, path):
            table = read_features(source, schema.names or (), schema, reading)
            columns = pl.DataFrame({str(j): table.stored(j) for j in range(schema.n_features)})
            store.put([np.frombuffer(columns.write_ipc(None, compression="lz4").getbuffer(), np.uint8)])
    notes = list(dict.fromkeys([*source.notes, *whole.notes]))
    return PagedDataset(Table(schema, 0), labels[~np.isnan(labels)], described, notes, store, roles=values)


def _whole_columns(parts: Iterator[Source], names: list[str]) -> Source:
    """All rows of some columns."""
    values = []
    rows = []
    for source in parts:
        values.append(source.frame[names].rechunk())
        rows.append(source.rows)
    return replace(source, frame=pl.concat(values), rows=pl.concat(rows), notes=Notes())


def _labelled(parts: Iterator[Source], labels: NDArray[np.float64], path: Path) -> Iterator[Source]:
    """The parts without their rows that have no label. Those that are left without rows are skipped."""
    start = 0
    for source in parts:
        rows = slice(start, start + source.frame.height)
        start = rows.stop
        if start > len(labels):
            break
        keep_labelled(source, labels[rows])
        if not source.frame.is_empty():
            yield source
    if start != len(labels):
        raise ValueError(f"{path} changed while it was being read")
