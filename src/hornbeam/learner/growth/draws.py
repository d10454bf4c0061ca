"""Random draws as hashes of (seed, round, output, number).

No stream is kept, so a draw is the same on any thread or machine, and after a save and a load.
"""

import hashlib
from typing import Any

import numpy as np

from hornbeam.runtime.jit.decorators import helper

_STRIDE = 0x9E3779B1


def tree_key(*identity: Any) -> int:
    """A 32-bit key for one purpose in one tree."""
    return int.from_bytes(hashlib.blake2s(repr(identity).encode(), digest_size=4).digest(), "little")


def key_from(key: int, first: int) -> int:
    """The key under which number ``i`` draws what number ``first + i`` does under this one."""
    return (key + first * _STRIDE) % 2**32


@helper
def draw(key: int, number: int) -> Any:
    """A uniform 32-bit integer. The mixing constants are Chris Wellons's "lowbias32"."""
    bits = np.uint32(number * _STRIDE + key)
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.int64(np.uint32(bits ^ (bits >> np.uint32(16))))
