"""The section with a model's scores and facts."""

from collections.abc import Mapping

from hornbeam.model.display.summary import facts
from hornbeam.model.display.words import rounded
from hornbeam.reporting.content import ReportContent
from hornbeam.reporting.page import Card, Cards, HtmlTable, Section


def overview(content: ReportContent) -> Section:
    """The content's ``scores`` are those of the model first, and then those of its rivals."""
    scores = content.scores
    origin = content.origin
    cards = [Card("Scores", table=_score_table(scores), note=origin)] if scores else []
    for each in content.new_row_scores:
        table = _score_table({"The model": each.scores, "A constant": each.constant_scores})
        title = "Scores on the latest rows" if each.kind == "time" else "Scores on new ids"
        cards.append(Card(title, table=table, note=f"On {each.title}."))
    cards.append(Card("Model", table=HtmlTable((), list(facts(content.model.booster._model).items()), left=(0, 1))))
    return Section("Summary", ["" if scores else origin, Cards(cards)])


def score_text(score: float) -> str:
    return f"{score:,.5g}" if abs(score) < 1e4 else rounded(score)


def _score_table(scores: Mapping[str, Mapping[str, float]]) -> HtmlTable:
    """A row for each metric, and a column for each model."""
    rows = [[name, *(score_text(of[name]) for of in scores.values())] for name in next(iter(scores.values()))]
    return HtmlTable(["", *scores], rows)
