"""The matrices that are made from a ``DataIter``, and keep no raw values."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix.matrix import FOR_ITERATORS, DMatrix, check_split_mode, checked_max_bin, open_batches
from hornbeam.api.matrix.quantile import QuantileDMatrix
from hornbeam.api.matrix.streamed import StreamedMargins
from hornbeam.data.binning.binned import Binned
from hornbeam.data.info import Info
from hornbeam.data.inputs.conform import conform, extend
from hornbeam.data.parts.batches import FIELDS, Batches, DataIter
from hornbeam.data.parts.outline import Outline
from hornbeam.data.parts.pages import BlockBinner
from hornbeam.data.parts.spill_store import DiskShelf, Shelf
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.learner.backends.cpu import CPU, Processor
from hornbeam.model.prediction.running import RunningMargins
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.runtime.parallel.team import Team, team


class BatchedMatrix(QuantileDMatrix):
    """What ``QuantileDMatrix(iterator)`` makes: its bins are in memory, and its values come from the iterator."""

    _shelves: Callable[[], Shelf]

    def __init__(
        self,
        data: DataIter,
        label: Any = None,
        *,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        data_split_mode: int = 0,
        **fields: Any,
    ) -> None:
        self.max_bin = checked_max_bin(max_bin, ref)
        check_split_mode(data_split_mode)
        for unknown in fields.keys() - FIELDS:
            raise TypeError(f"a matrix takes no argument {unknown!r}")
        self._choose_shelves(data)
        self._batches = batches = open_batches(data, missing, feature_names, feature_types)
        self._hold(Table(batches.schema, batches.n_rows), batches.info.updated(label=label, **fields), nthread)
        if ref is None and current_reducer().size == 1:
            with team(nthread) as threads:
                self.binned(self.max_bin, threads)

    def _choose_shelves(self, source: DataIter) -> None:
        self._shelves = Shelf

    @property
    def table(self) -> Table:
        """All values at once, from running the iterator again."""
        return self._batches.gather()

    def _outline(self) -> Outline:
        return self._batches.outline

    def parts(self) -> Iterator[DMatrix]:
        """Consecutive rows as ordinary matrices, each valid until the next is asked for."""
        start = 0
        for block in self._batches.blocks():
            part = DMatrix.__new__(DMatrix)
            rows = slice(start, start + block.n_rows)
            margins = None if self.info.base_margin is None else self.info.base_margin[rows]
            part._hold(block, Info(block.n_rows, self.num_col(), base_margin=margins), self.nthread)
            start += block.n_rows
            yield part

    def binned(self, max_bin: int, team: Team, schema: Schema | None = None, processor: Processor = CPU) -> Binned:
        key = max_bin, schema or self.fitted_schema(), processor
        if processor is not CPU or (self._bins is not None and self._bins[0] == key):
            return super().binned(max_bin, team, schema, processor)
        self._bins = None  # frees the old bins first
        read = partial(_conformed_blocks, self._batches, key[1])
        binner = BlockBinner(read, self.num_row(), self.info.row_weights, team)
        binner.choose_bins(self.num_col() if schema is None else schema.n_features, max_bin, self._shelves())
        self._bins = key, self._encode(binner)
        return self._bins[1]

    def _encode(self, binner: BlockBinner) -> Binned:
        return binner.in_memory()

    def extended(self, schema: Schema) -> Schema:
        is_alike = schema.names == self.schema.names and not self._batches.is_sparse
        declared = set(self.schema.categories if is_alike else ())  # every block has all levels of these
        for block in self._batches.blocks():
            schema = extend(schema, block)
            if schema.categories.keys() <= declared and not schema.rules.empty:
                break
        return schema

    def running_margins(self, schema: Schema, margins: NDArray[np.float32], processor: Processor) -> RunningMargins:
        read = partial(_conformed_blocks, self._batches, schema)  # the result must keep no hold on this matrix
        next(read())  # refuses features that do not suit the model
        return StreamedMargins(read, self._shelves, margins)

    def _retitle(self, change: Callable[[Table], Table]) -> None:
        self._batches = self._batches.retitled(change)
        self._hold(Table(self._batches.schema, self.num_row()), self.info, self.nthread)

    def num_nonmissing(self) -> int:
        return sum(part.num_nonmissing() for part in self.parts())

    def __reduce__(self) -> Any:
        raise TypeError(
            "a matrix that reads from a DataIter cannot be pickled or copied; make it again where it is used"
        )


class ExtMemQuantileDMatrix(BatchedMatrix):
    """A matrix whose bins lie in pages on disk, for tables larger than memory.

        train = ExtMemQuantileDMatrix(Files(cache_prefix="scratch/pages"))
        valid = ExtMemQuantileDMatrix(OtherFiles(cache_prefix="scratch/pages"), ref=train)

    It gives the model that the same rows give in memory, bit for bit. The pages are in a private file
    without a name, which is gone once the matrix or the process is. With ``ref`` it is taken for an
    evaluation set, which needs no bins. ``max_quantile_batches`` and ``cache_host_ratio`` have no effect.
    """

    _shelves: Callable[[], DiskShelf]

    def __init__(
        self,
        data: DataIter,
        *,
        missing: float | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        cache_host_ratio: float | None = None,
    ) -> None:
        if not isinstance(data, DataIter):
            raise ValueError(f"ExtMemQuantileDMatrix takes a DataIter, not {type(data).__name__}; or use a DMatrix")
        super().__init__(data, missing=missing, nthread=nthread, max_bin=max_bin, ref=ref)

    def _choose_shelves(self, source: DataIter) -> None:
        prefix = Path(source.cache_prefix or tempfile.gettempdir()).resolve()
        self._shelves = partial(DiskShelf, str(prefix if prefix.is_dir() else prefix.parent))
        self._shelves()  # refuses a folder that cannot be written to, before any data is read

    @property
    def table(self) -> Table:
        raise ValueError(
            "this needs all of the table in memory, but an ExtMemQuantileDMatrix only predicts, is scored, and trains "
            "with tree_method='hist' on one machine's CPU; use a QuantileDMatrix, or a DMatrix without a cache_prefix"
        )

    def _encode(self, binner: BlockBinner) -> Binned:
        return binner.in_pages(self._shelves())


class CachedMatrix(ExtMemQuantileDMatrix):
    """What ``DMatrix(iterator)`` makes if there is a ``cache_prefix``. It takes that class's arguments."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        BatchedMatrix.__init__(self, *arguments, **options)


FOR_ITERATORS.update({QuantileDMatrix: BatchedMatrix, DMatrix: CachedMatrix})


def _conformed_blocks(batches: Batches, schema: Schema) -> Iterator[Table]:
    return map(partial(conform, schema=schema), batches.blocks())
