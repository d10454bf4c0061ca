"""The callback that saves the model as it grows."""

import os
import pickle
import re
from pathlib import Path

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks.base import EvalsLog, TrainingCallback
from hornbeam.learner.params.readers import whole
from hornbeam.model.formats.atomic import write_atomically
from hornbeam.runtime.parallel.current import current_reducer


class TrainingCheckPoint(TrainingCallback):
    """Saves ``model_100.ubj`` after round 100, counted from 0, and so on. A file is whole or absent.

    Of several workers, only the first writes.
    """

    def __init__(
        self, directory: str | os.PathLike[str], name: str = "model", as_pickle: bool = False, interval: int = 100
    ) -> None:
        self.directory = Path(directory).expanduser()
        self.name = name
        self.interval = whole(1)("interval", interval)
        self._suffix = ".pkl" if as_pickle else ".ubj"

    def latest(self) -> Path | None:
        """The file with the most rounds, or None if there is none. Unless it is a pickle, it suits ``xgb_model``."""
        pattern = re.compile(rf"{re.escape(self.name)}_(\d+){re.escape(self._suffix)}")
        found = {int(match[1]): path for path in self.directory.glob("*") if (match := pattern.fullmatch(path.name))}
        return found[max(found)] if found else None

    def before_training(self, model: Booster) -> Booster:
        if not isinstance(model, Booster):
            raise ValueError("TrainingCheckPoint saves one model, but cv trains several; see cv's details=True")
        self.directory.mkdir(parents=True, exist_ok=True)
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        number = model.num_boosted_rounds() - 1
        if number and number % self.interval == 0 and current_reducer().rank == 0:
            content = pickle.dumps(model) if self._suffix == ".pkl" else bytes(model.save_raw())
            write_atomically(self.directory / f"{self.name}_{number}{self._suffix}", content)
        return False
