"""The finished trials, kept in a file so that an interrupted search can go on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hornbeam.automl.fitting.validation import Task
from hornbeam.automl.tuning.result import Trial
from hornbeam.model.formats.atomic import write_atomically

_FORMAT = "hornbeam tuning 2"
_WAY_OUT = "delete it to start afresh, or name another state file"


class State:
    """Without a ``path``, the trials are only remembered."""

    def __init__(self, path: Path | None, task: Task, settings: Mapping[str, Any]) -> None:
        self.trials: list[Trial] = []
        self._path = path
        if path is not None:
            self._heading = {"format": _FORMAT, "data": _digest(task), "settings": json.loads(json.dumps(settings))}
            if path.exists():
                self._load(path)

    def find(self, parameters: Mapping[str, Any]) -> Trial | None:
        return next((trial for trial in self.trials if trial.parameters == parameters), None)

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        if self._path is not None:
            write_atomically(self._path, json.dumps(self._heading | {"trials": self.trials}, default=asdict).encode())

    def _load(self, path: Path) -> None:
        try:
            stored = json.loads(path.read_bytes())
            heading = {name: stored[name] for name in self._heading}
            settings = dict(heading["settings"])
            self.trials = [Trial(**trial) for trial in stored["trials"]]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is not the state of a search; name another state file") from None
        if heading["format"] != _FORMAT:
            raise ValueError(f"{path} is from another version of Hornbeam; {_WAY_OUT}")
        ours = dict(self._heading["settings"])
        for name in sorted(ours.keys() | settings.keys()):
            if settings.get(name) != ours.get(name):
                raise ValueError(
                    f"{path} is from a search with {name}={settings.get(name)}, not {ours.get(name)}; {_WAY_OUT}"
                )
        if heading["data"] != self._heading["data"]:
            raise ValueError(f"{path} is from a search on other data, groups or times; {_WAY_OUT}")


def _digest(task: Task) -> str:
    """A hash of every value that training sees. It must outlast the process, which polars' own do not promise."""
    dataset = task.dataset
    digest = hashlib.sha256(repr((dataset.features.schema, dataset.target, task.splitter.kind)).encode())
    for values in (*dataset.features, pl.Series(dataset.labels), pl.Series(task.splitter.keys)):
        digest.update(np.packbits(values.is_null().to_numpy()).tobytes())
        digest.update(values.to_physical().drop_nulls().to_numpy().tobytes())
    if task.splitter.together is not None:
        digest.update(task.splitter.together.tobytes())
    return digest.hexdigest()
