"""A booster together with what it takes to read a file for it and to name its predictions.

The description is one of the model's extras, so the file stays in XGBoost's format.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import polars as pl
from numpy.typing import NDArray

from hornbeam.booster import Booster, ModelSource
from hornbeam.objectives.chances import as_chances
from hornbeam.workflow.columns import Column, Kind
from hornbeam.workflow.scores import class_probabilities
from hornbeam.workflow.source import ReadOptions
from hornbeam.workflow.target import Target

_EXTRA = "table"
_REMEMBERED = ("missing", "not_missing", "case")  # these say what values mean; the others, how one file was saved


@dataclass(frozen=True)
class TableModel:
    booster: Booster
    columns: Sequence[Column]
    target: Target
    options: ReadOptions

    def described(self) -> Booster:
        """The booster, with the description put in it."""
        self.booster.model.extras[_EXTRA] = {
            "columns": [asdict(column) for column in self.columns],
            "target": asdict(self.target),
            "options": {name: getattr(self.options, name) for name in _REMEMBERED},
        }
        return self.booster

    def save(self, path: str | os.PathLike[str]) -> None:
        self.described().save_model(path)

    @classmethod
    def load(cls, path: ModelSource) -> Self:
        booster = Booster(model_file=path)
        stored = booster.model.extras.get(_EXTRA)
        if stored is None:
            raise ValueError(
                f"{path!s} was not made by `hornbeam train`, so it does not say how to read a file; "
                "use hornbeam.Booster in Python"
            )
        try:
            columns = [Column(column["name"], Kind(column["kind"]), column["levels"]) for column in stored["columns"]]
            return cls(booster, columns, Target(**stored["target"]), ReadOptions(**stored["options"]))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path!s} has a damaged description of its columns ({error!r})") from error

    def check_predicts(self, probabilities: bool) -> None:
        if probabilities and not self.target.classes:
            raise ValueError("--probabilities needs a classification model, and this one is for regression")

    def values(self, features: pl.DataFrame) -> NDArray[Any]:
        """The predictions of a regression, or a classifier's probabilities."""
        predictions = self.booster.inplace_predict(features)
        return as_chances(self.booster.model.objective, predictions) if self.target.classes else predictions

    def predict(self, features: pl.DataFrame, probabilities: bool = False) -> pl.DataFrame:
        """A column ``prediction`` of values or class labels and, on request, one of probabilities per class."""
        classes = self.target.classes
        self.check_predicts(probabilities)
        predictions = self.values(features)
        if not classes:
            return pl.DataFrame({"prediction": predictions})
        chances = class_probabilities(predictions)
        columns = {"prediction": pl.Series(classes).gather(chances.argmax(axis=1))}
        if probabilities:
            columns |= {f"probability_{label}": pl.Series(chances[:, i]) for i, label in enumerate(classes)}
        return pl.DataFrame(columns)


def has_description(booster: Booster) -> bool:
    return _EXTRA in booster.model.extras
