"""A model on its way to the tasks that predict with it."""

import pickle
from functools import lru_cache

from hornbeam.api.booster import Booster


class Parcel:
    """A model as it now is. A worker's process opens it once, however many batches it is given."""

    def __init__(self, booster: Booster) -> None:
        self._content = pickle.dumps(booster)

    def open(self, n_threads: int) -> Booster:
        """The model, which other tasks share: do not change it."""
        return _opened(self._content, n_threads)


@lru_cache(maxsize=2)
def _opened(content: bytes, n_threads: int) -> Booster:
    booster: Booster = pickle.loads(content)
    booster.set_param("nthread", n_threads)
    return booster
