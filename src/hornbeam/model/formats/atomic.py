"""Writing a file so that a crash or a full disk leaves the old one whole."""

import errno
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_OPEN_FILES_ARE_LOCKED = sys.platform == "win32"
_LOCKED_SECONDS = 5.0


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside the file, then take its place. Its permissions stay, and so does a link to it."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # a pipe or a device must not be replaced
        with given.open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(given))
    draft = target.with_name(f".hornbeam-{uuid.uuid4().hex}.tmp")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, target)
    except OSError as error:
        if error.errno is None or str(error.filename or draft) not in (str(draft), str(target)):
            raise  # it concerns a file that the caller was reading
        raise OSError(error.errno, error.strerror, str(given)) from None  # the user's name, not the draft's
    finally:
        if draft.exists():
            draft.unlink()


def _replace(draft: Path, target: Path) -> None:
    """Windows cannot replace a file while it is open, so wait for a reader or a virus scanner to close it."""
    deadline = time.monotonic() + _LOCKED_SECONDS
    while True:
        try:
            draft.replace(target)
            return
        except PermissionError:
            if not _OPEN_FILES_ARE_LOCKED:
                raise
        if time.monotonic() >= deadline:
            problem = f"Cannot replace the file, which has probably been open elsewhere for {_LOCKED_SECONDS:g} seconds"
            raise PermissionError(errno.EACCES, problem, str(target))
        time.sleep(0.01)
