"""Tells the user, once, why a first run is slow."""

import sys
from contextlib import suppress

_TEXT = "hornbeam: compiling for this machine, which takes a few seconds; later runs use the cache\n"
_is_wanted = True


def silence() -> None:
    """Say nothing in this process. Any of its threads may be the one that compiles."""
    global _is_wanted  # noqa: PLW0603
    _is_wanted = False


def announce() -> None:
    """Write the notice to standard error, if there is one that can be written to."""
    if _is_wanted and sys.stderr:
        with suppress(OSError, ValueError):
            sys.stderr.write(_TEXT)
            sys.stderr.flush()
    silence()
