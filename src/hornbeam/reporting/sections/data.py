"""The sections of a page that describe a table."""

from hornbeam.model.display.words import counted, shortened
from hornbeam.reporting.page import Bar, Card, Cards, HtmlTable, Section
from hornbeam.reporting.table_summary import TableSummary

_MOST_ROWS = 2000
_MOST_LEVELS = 6
_MOST_CORRELATED = 15


def data_sections(found: TableSummary, most_charts: int = 48) -> list[Section]:
    sections = [_columns(found), _target(found), _distributions(found, most_charts), _correlations(found)]
    return [section for section in sections if section]


def _columns(found: TableSummary) -> Section:
    header, *texts = found.column_table()
    rows: list[list[str | Bar]] = [[*row] for row in texts[:_MOST_ROWS]]
    blocks: list[str | HtmlTable] = [
        line.removesuffix(":") + "." * line.endswith(":") for line in found.understood if line[0] != " "
    ]
    if found.target is not None:
        shares = found.columns["explains"].fill_null(0)
        for row, share in zip(rows, shares, strict=False):
            row[-1] = Bar(share / (shares[0] or 1), str(row[-1]))
        outcome = "the classes' impurity" if found.classes else "the variance of the target's ranks"
        if found.roles.exposure is not None:
            outcome = "the variance of the target's rate"
        blocks.append(f"Explains: the share of {outcome} that a column accounts for alone. Near 100%, suspect a leak.")
        if found.roles.weight is not None:
            blocks.append("Explains is weighted. The other figures of the table count each row once.")
    if len(texts) > _MOST_ROWS:
        blocks.append(f"The first {_MOST_ROWS:,} columns are listed.")
    return Section("Data", [*blocks, HtmlTable(header, rows, left=(0, 1, 4))])


def _target(found: TableSummary) -> Section | None:
    from hornbeam.reporting.charts import data as charts

    if found.target is None:
        return None
    header, *rows = found.target_table()
    if found.classes:
        most = max(found.classes.values())
        bars = [Bar(count / most, row[2]) for row, count in zip(rows, found.classes.values(), strict=True)]
        return Section("Target", [HtmlTable(header, [[*row[:2], bar] for row, bar in zip(rows, bars, strict=True)])])
    shown = 1 if found.is_counts else None  # the logarithm of small counts says nothing more
    cards = [
        Card(f"{each.scale}: skew {each.moments['skew'] or 0:.2f}", charts.histogram(each.histogram))
        for each in found.distributions[:shown]
    ]
    return Section("Target", [Cards(cards), HtmlTable(header, rows[:shown]), found.advice()])


def _distributions(found: TableSummary, most: int) -> Section | None:
    """Numbers and text each have half of the room, unless the other needs less."""
    from hornbeam.reporting.charts import data as charts

    order = found.columns["column"]
    distinct = dict(found.columns.select("column", "distinct").iter_rows())
    numeric = [name for name in order if name in found.histograms][: max(most // 2, most - len(found.levels))]
    text = [name for name in order if name in found.levels][: most - len(numeric)]
    histograms = [Card(name, charts.histogram(found.histograms[name], "small")) for name in numeric]
    counts = []
    for name in text:
        levels = list(found.levels[name].items())[:_MOST_LEVELS]
        rows: list[list[str | Bar]] = [[shortened(level, 14), Bar(n / levels[0][1], f"{n:,}")] for level, n in levels]
        rest = distinct[name] - len(levels)
        counts.append(Card(name, table=HtmlTable((), rows), note=f"and {counted(rest, 'other level')}" if rest else ""))
    shown = len(numeric) + len(text)
    choice = "" if found.target is None else ", chosen by how much of the target they explain"
    part = f"{shown} of {len(order):,} columns{choice}." if shown < len(order) else ""
    return Section("Distributions", [part, Cards(histograms + counts, "small")]) if shown else None


def _correlations(found: TableSummary) -> Section | None:
    from hornbeam.reporting.charts import data as charts

    pairs = found.strongest_pairs()
    names = found.correlations.columns[:_MOST_CORRELATED]
    if not pairs:
        return None
    matrix = found.correlations.to_numpy()[: len(names), : len(names)]
    rows: list[list[str | Bar]] = [[shortened(a, 24), shortened(b, 24), Bar(abs(r), f"{r:+.2f}")] for a, b, r in pairs]
    part = f" (the first {len(names)} of {found.correlations.width:,})" * (found.correlations.width > len(names))
    cards = [
        Card(f"Numeric columns{part}", charts.heat_map(matrix, names, names, is_signed=True)),
        Card("The strongest pairs", table=HtmlTable(("Column", "With", "Pearson"), rows, left=(0, 1))),
    ]
    return Section("Correlations", [Cards(cards)])
