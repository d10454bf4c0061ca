"""Reads the formats that programs write, whose columns have names and types: Parquet, Feather and JSON Lines.

Every row is a record, so nothing is searched for titles or totals. Each reader yields frames of equal types.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from hornbeam.data.text.labels import spelled_among_text
from hornbeam.io.compression import content_suffix, open_text, unpacked

PARQUET = frozenset({".parquet", ".pq"})
FEATHER = frozenset({".feather", ".arrow", ".ipc"})
JSON_LINES = frozenset({".jsonl", ".ndjson", ".json"})
_BYTES_PER_CELL = 4
_SAMPLE_LINES = 10
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_columnar(path: Path, part_size: int | None) -> Iterator[pl.DataFrame]:
    """A Parquet or Feather file, or a folder of Parquet files, in frames of about ``part_size`` bytes."""
    with _scanned(path) as scans:
        width = max(len(scans[0].collect_schema()), 1)
        lengths = [_length(scan) for scan in scans]
        step = max(part_size // (_BYTES_PER_CELL * width) if part_size else sum(lengths), 1)
        pending: list[pl.LazyFrame] = []  # small files are joined, so that a part is a fair sample of the table
        n_pending = 0
        for scan, length in zip(scans, lengths, strict=True):
            for start in range(0, length, step):
                pending.append(scan.slice(start, step))
                n_pending += min(step, length - start)
                if n_pending >= step:
                    yield pl.concat(pending).collect()
                    pending = []
                    n_pending = 0
        if pending:
            yield pl.concat(pending).collect()


def count_cells(path: Path) -> int:
    """Of a table that ``read_columnar`` reads."""
    with _scanned(path) as scans:
        return sum(map(_length, scans)) * len(scans[0].collect_schema())


def read_json_lines(path: Path, encoding: str, part_size: int | None) -> Iterator[pl.DataFrame]:
    """One object to a line. A column's type fits its values in all lines, so parts take a first pass to find it."""
    try:
        if part_size is None:
            for text in _lines(path, encoding, None):
                yield _in_order(_read_lines(text, None), text)
            return
        samples = (pl.read_ndjson(text, infer_schema_length=None).clear() for text in _lines(path, encoding, part_size))
        schema = pl.concat([pl.DataFrame(), *samples], how="diagonal_relaxed").schema
        first_text = None
        for text in _lines(path, encoding, part_size):
            first_text = first_text or text
            yield _in_order(_read_lines(text, schema), first_text)
    except pl.exceptions.PolarsError as error:
        fault = _first_fault(path, encoding) or error
        raise ValueError(f"{path} is not a readable JSON Lines file, with one object on each line: {fault}") from error


def _read_lines(text: bytes, schema: pl.Schema | None) -> pl.DataFrame:
    """Polars makes text of the numbers in a column that also has text, so those are told apart by a second reading."""
    frame = pl.read_ndjson(text, schema=schema, infer_schema_length=None)
    has_numbers = (each for each in frame.select(pl.col(pl.String)) if each.str.contains(r"^-?[0-9]+\.[0-9]{3}$").any())
    if names := [column.name for column in has_numbers]:
        records = [json.loads(line) or {} for line in text.splitlines() if line.strip()]
        for name in names:
            typed = [row for row, record in enumerate(records) if isinstance(record.get(name), float)]
            labels = pl.Series([spelled_among_text(records[row][name]) for row in typed], dtype=pl.String)
            frame = frame.with_columns(frame[name].scatter(typed, labels))
    return frame


def _in_order(frame: pl.DataFrame, first_text: bytes) -> pl.DataFrame:
    """The columns of the fullest early line, then the others by name. Polars' order changes from run to run."""
    lines = filter(bytes.strip, islice(io.BytesIO(first_text), _SAMPLE_LINES))
    names = max((list(json.loads(line) or ()) for line in lines), key=len, default=[])
    return frame[names + sorted({*frame.columns} - {*names})]


def _first_fault(path: Path, encoding: str) -> str | None:
    """The first line that is no JSON object, since polars' errors name none."""

    def refuse(constant: str) -> None:
        raise ValueError(f"JSON has no {constant}; write null")

    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip() and not isinstance(
                    json.loads(line.removeprefix("\ufeff"), parse_constant=refuse), dict
                ):
                    return f"line {number} is not an object"
            except (ValueError, RecursionError) as error:
                return f"line {number}, {line.strip()!r:.40}: {getattr(error, 'msg', error)}"
    return None


def _lines(path: Path, encoding: str, part_size: int | None) -> Iterator[bytes]:
    with open_text(path, encoding) as file:
        while text := file.read(part_size or -1) + file.readline():
            if not text.isspace():
                yield text.removeprefix("\ufeff").encode()


def _length(scan: pl.LazyFrame) -> int:
    return int(scan.select(pl.len()).collect().item())


@contextmanager
def _scanned(path: Path) -> Iterator[list[pl.LazyFrame]]:
    """One scan for each of the table's files."""
    if path.is_dir():
        with _reporting_damage(path, "folder of Parquet files"):
            yield _scan_folder(path)
        return
    is_feather = content_suffix(path) in FEATHER
    kind = "Feather file" if is_feather else "Parquet file"
    with unpacked(path) as plain, plain.open("rb") as file, _reporting_damage(path, kind):
        yield [pl.scan_ipc(file) if is_feather else pl.scan_parquet(file)]


@contextmanager
def _reporting_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if getattr(error, "errno", None):  # the system failed; polars reports some damage as an OSError without one
            raise
        raise ValueError(f"{path} is not a readable {kind}: {error}") from error


def _scan_folder(folder: Path) -> list[pl.LazyFrame]:
    """The parts that Spark, Dask or pyarrow wrote. A subfolder named ``year=2024`` gives its rows that column."""
    files = _parquet_files(folder)
    scans = []
    for file in files:
        partitions = (name.split("=", 1) for name in file.relative_to(folder).parent.parts if "=" in name)
        values = {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in partitions}
        with _reporting_damage(file, "Parquet file"):
            scan = pl.scan_parquet(file.absolute(), glob=False, hive_partitioning=False)
            stored = scan.collect_schema()
        added = [pl.lit(value, pl.String).alias(key) for key, value in values.items() if key not in stored]
        scans.append(scan.with_columns(added))
    schemas = [scan.collect_schema() for scan in scans]
    for file, schema in zip(files, schemas, strict=True):
        if odd := sorted(set(schema) ^ set(schemas[0])):
            raise ValueError(
                f"{folder} is not one table: only one of {files[0].relative_to(folder)} and "
                f"{file.relative_to(folder)} has the column {odd[0]!r}; name a single file"
            )
    # A column may be whole numbers or all null in one file, and fractions in the next.
    common = pl.concat([pl.DataFrame(schema=schema) for schema in schemas], how="diagonal_relaxed").schema
    return [
        scan if schema == common else scan.select(pl.col(name).cast(dtype) for name, dtype in common.items())
        for scan, schema in zip(scans, schemas, strict=True)
    ]


def _parquet_files(folder: Path) -> list[Path]:
    """In the order of their names, with part 9 before part 10. As in Spark, a leading dot or underscore hides one."""
    if (folder / "_delta_log").exists():
        raise ValueError(f"{folder} is a Delta table, whose files include deleted rows; export it as plain Parquet")

    def is_hidden(name: str) -> bool:
        return name.startswith(".") or (name.startswith("_") and "=" not in name)

    def natural_order(file: Path) -> list[str]:
        return [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name) for name in file.parts]

    files = [file for file in folder.rglob("*") if file.suffix.lower() in PARQUET and file.is_file()]
    files = [file for file in files if not any(map(is_hidden, file.relative_to(folder).parts))]
    if not files:
        raise ValueError(f"{folder} is a folder without Parquet files; name the file that holds the table")
    return sorted(files, key=natural_order)
