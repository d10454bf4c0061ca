"""The section with a model's scores and facts."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.automl.any_model import shap_scale
from hornbeam.automl.model import TableModel
from hornbeam.automl.new_rows import NewRowScores
from hornbeam.automl.scores import class_probabilities
from hornbeam.data.table import Table
from hornbeam.interpret import shap_values
from hornbeam.io.columns import as_frame
from hornbeam.model.display.folding import heading
from hornbeam.model.display.summary import facts, ranking
from hornbeam.model.display.words import counted, rounded, shortened
from hornbeam.reporting.page import Bar, Card, Cards, HtmlTable, Section
from hornbeam.reporting.profile import Floats, histogram, in_plain_units

from hornbeam.automl.tuning.trials import Step
from hornbeam.automl.tuning.tune import Tuning
from hornbeam.reporting.charts import data as charts



def overview(
    model: TableModel, scores: Mapping[str, Mapping[str, float]], origin: str, new_rows: Sequence[NewRowScores]
) -> Section:
    """``scores`` has those of the model first, and then those of its rivals."""
    cards = [Card("Scores", table=_score_table(scores), note=origin)] if scores else []
    for each in new_rows:
        table = _score_table({"The model": each.scores, "A constant": each.constant_scores})
        title = "Scores on the latest rows" if each.kind == "time" else "Scores on new ids"
        cards.append(Card(title, table=table, note=f"On {each.title}."))
    cards.append(Card("Model", table=HtmlTable((), list(facts(model.booster._model).items()), left=(0, 1))))
    return Section("Summary", ["" if scores else origin, Cards(cards)])


def _score_table(scores: Mapping[str, Mapping[str, float]]) -> HtmlTable:
    names = list(next(iter(scores.values())))
    rows = [
        [who, *(f"{of[name]:,.5g}" if abs(of[name]) < 1e4 else rounded(of[name]) for name in names)]
        for who, of in scores.items()
    ]
    return HtmlTable(["", *names], rows, best=0)


