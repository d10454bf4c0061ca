"""Opens a file through the compression that its extension names: gzip, bzip2, xz, or a zip archive of one table."""

import bz2
import gzip
import io
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any, TextIO

from hornbeam.errors import listing, setting

_STREAMS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
COMPRESSED = frozenset({*_STREAMS, ".zip"})
_SAMPLE_BYTES = 1 << 23


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSED


def named_suffix(path: Path) -> str:
    """The extension before that of the compression, in lower case: ``.csv`` for ``sales.CSV.gz``."""
    return Path(path.stem if is_compressed(path) else path).suffix.lower()


def content_suffix(path: Path) -> str:
    """The extension that says which format an existing file holds. In a zip archive, it is that of the member."""
    if path.suffix.lower() != ".zip":
        return named_suffix(path)
    with _reporting_damage(path), zipfile.ZipFile(path) as archive:
        return PurePosixPath(_only_member(archive, path).filename).suffix.lower()


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file's text, with every kind of line end as a line feed."""
    with path.open("rb") as raw, _decompressed(raw, path) as file:
        try:
            text = io.TextIOWrapper(file, encoding)
        except LookupError as error:
            raise ValueError(f"the encoding {encoding!r} is not a known text encoding") from error
        try:
            yield text
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding} text; name its encoding with {setting('encoding')}, "
                "such as cp1252, gbk or utf-16"
            ) from error


def unpacked(path: Path) -> AbstractContextManager[Path]:
    """The file itself or, if it is compressed, a plain copy, for formats that are not read from start to end."""
    return copied(path) if is_compressed(path) else nullcontext(path)


@contextmanager
def copied(path: Path) -> Iterator[Path]:
    """A temporary file of what ``path`` holds, without its compression."""
    with TemporaryDirectory(prefix="hornbeam-") as folder:
        copy = Path(folder, "table")
        with path.open("rb") as raw, _decompressed(raw, path) as file, copy.open("wb") as out:
            shutil.copyfileobj(file, out)
        yield copy


def plain_size(path: Path) -> int:
    """The bytes that the file holds. Those of a large compressed file are estimated from how its start shrank."""
    size = path.stat().st_size
    if not is_compressed(path):
        return size
    with path.open("rb") as raw, _decompressed(raw, path) as file:
        n_bytes = len(file.read(_SAMPLE_BYTES))
        return n_bytes if n_bytes < _SAMPLE_BYTES else n_bytes * size // raw.tell()


@contextmanager
def compressing(file: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    """A stream that writes to ``file`` with the compression that ``path`` names, if it names one."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with (
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as out,
        ):
            yield out
    elif suffix == ".gz":  # gzip records a name, which would otherwise be that of the draft
        with gzip.GzipFile(path.stem, "wb", compresslevel=6, fileobj=file, mtime=0) as stream:
            yield stream  # type: ignore[misc]
    elif suffix in _STREAMS:
        with _STREAMS[suffix](file, "wb") as out:
            yield out
    else:
        yield file


@contextmanager
def _decompressed(raw: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with (
            _reporting_damage(path),
            zipfile.ZipFile(raw) as archive,
            archive.open(_only_member(archive, path)) as file,
        ):
            yield file
    elif suffix in _STREAMS:
        with _reporting_damage(path), _STREAMS[suffix](raw) as file:
            yield file
    else:
        yield raw


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # the system failed; gzip and bz2 report damage as an OSError without one
            raise
        raise ValueError(f"{path} is not a readable {path.suffix} file: {error}") from error


def _only_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    """The archive's one file, apart from the hidden ones that macOS adds."""
    members = [each for each in archive.infolist() if not each.is_dir()]
    members = [each for each in members if not PurePosixPath(each.filename).name.startswith(".")]
    if len(members) != 1:
        found = listing([each.filename for each in members]) or "no file"
        raise ValueError(f"{path} must hold one table, but it holds {found}; unpack it and name the table")
    if members[0].flag_bits & 1:
        raise ValueError(f"{path} is encrypted; unpack it and name the table")
    return members[0]
