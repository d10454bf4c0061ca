"""The multiplier that the hash functions of this folder share."""

import numpy as np

HASH_MIXER = np.uint64(0x9E3779B97F4A7C15)
"""2**64 divided by the golden ratio. A product with it has well-mixed high bits, which is called Fibonacci hashing."""
