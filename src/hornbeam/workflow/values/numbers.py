"""Numbers as people write them: with either decimal mark, grouped thousands, a currency or a percent sign."""

from collections.abc import Callable

import numpy as np
import polars as pl

from hornbeam.workflow.source import Source

_BLANKS = r"(?i)^(?:[-.\u2013\u2014]+|none|n\.?a\.?|nan|null|#(?:DIV/0|VALUE|REF|NUM|NULL)!|#NAME\?)$"
_SYMBOL = r"[\p{Sc}%]"
_TRAILING_MINUS = r"^([0-9][0-9 ',.]*[.,][0-9]+)-$"  # as ledgers write it; without a mark, 2- may be a grade
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_GROUPS = r"(?:,[0-9]{2})*(?:,[0-9]{3})+|(?:[ '][0-9]{3})+"  # 1,234,567 or 12,34,567 or 1 234 567 or 1'234'567
_BODIES = {
    "point": rf"(?:[1-9][0-9]{{0,2}}(?:{_GROUPS})|[0-9]*)(?:\.[0-9]*)?{_EXPONENT}",
    "comma": rf"(?:[1-9][0-9]{{0,2}}(?:[. '][0-9]{{3}})+|[0-9]*)(?:,[0-9]*)?{_EXPONENT}",
}
_EITHER = f"(?:{_BODIES['point']}|{_BODIES['comma']})"
_NUMBER_LIKE = rf"^[(<>~+-]?(?:[A-Z]{{0,2}}\p{{Sc}} ?)?-?{_EITHER}\)?(?: ?{_SYMBOL}| \p{{L}}{{1,3}}[0-9]?)?$"


def without_blanks(text: pl.Series) -> pl.Series:
    """Null in place of what stands for "no value" among numbers or dates, but may be a label elsewhere."""
    blank = text.str.contains(_BLANKS)
    return text.set(blank.fill_null(False), None) if blank.any() else text


def are_plain_numbers(text: pl.Series) -> bool:
    """Whether every value is a finite number as a program writes it, which spares the patterns below."""
    return bool(np.isfinite(text.cast(pl.Float64, strict=False).to_numpy()).all())


def looks_numeric(text: pl.Series) -> bool:
    """Whether half the values, or of the distinct ones, are meant as numbers, even in a form like ``12 kg``."""
    tidy = _tidy(text)
    like = (tidy.str.contains(_NUMBER_LIKE) & tidy.str.contains("[0-9]")) | tidy.cast(float, strict=False).is_not_null()
    return like.any() and (2 * like.sum() >= len(text) or 2 * text.filter(like).n_unique() >= text.n_unique())


def _tidy(text: pl.Series) -> pl.Series:
    plain = text.str.normalize("NFKC").str.replace_many({"\u2212": "-", "\u2019": "'"})
    return plain.str.replace(_TRAILING_MINUS, "-$1")


def _read(text: pl.Series, decimal: str) -> pl.Series:
    """The values under one decimal mark, with null where the text is no number under it."""
    if decimal == "point":
        plain = text.cast(pl.Float64, strict=False)
        if plain.count() == text.count():
            return plain
    bare = _tidy(text).str.replace(f" ?{_SYMBOL} ?", "")
    valid = bare.str.contains(f"^[+-]?(?:{_BODIES[decimal]}|(?i:inf|infinity))$").fill_null(False)
    digits = bare.str.replace_all("[, ']" if decimal == "point" else "[. ']", "").str.replace(",", ".")
    values = digits.cast(pl.Float64, strict=False).set(~valid, None)
    return (values / 100).zip_with(text.str.contains("%").fill_null(False), values)


def fitting_marks(text: pl.Series) -> list[str]:
    """The decimal marks under which every value is a number."""
    return [decimal for decimal in _BODIES if _read(text, decimal).count() == text.count()]


def decimal_mark(source: Source) -> str | None:
    """The mark that the file's unambiguous columns agree on. Failing those, a comma-separated file uses the point."""
    columns = source.frame.select(pl.col(pl.String).head(1000))
    fits = (fitting_marks(without_blanks(column)) for column in columns)
    shown = {marks[0] for marks in fits if len(marks) == 1}
    if len(shown) == 1:
        return shown.pop()
    return "point" if not shown and source.separator in (",", None) else None


def parse_numbers(
    text: pl.Series, source: Source, decimal: str | None, usual_mark: Callable[[], str | None], advice: str
) -> pl.Series:
    """Integers or floats. Without ``decimal``, a column that reads under both marks follows ``usual_mark``.

    ``advice`` ends the message about a value that is no number.
    """
    if not text.head(100).str.contains(".", literal=True).any():
        whole = text.cast(pl.Int64, strict=False)
        if whole.count() == text.count():
            return whole
    decimal = decimal or source.settled.get((text.name, "decimal"))
    plain = text.cast(pl.Float64, strict=False)
    marks = [decimal] if decimal else _candidate_marks(text)
    if marks == ["point"] and plain.count() == text.count():
        source.settled[text.name, "decimal"] = "point"
        return plain
    readings = {mark: _read(text, mark) for mark in marks}
    best = max(readings.values(), key=pl.Series.count)
    if best.count() < text.count():
        raise ValueError(f"{source.cite(text, best.is_null() & text.is_not_null())} is not a number; {advice}")
    _refuse_mixed_symbols(text, source)
    fitting = [values for values in readings.values() if values.count() == text.count()]
    if len(fitting) == 1:
        source.settled[text.name, "decimal"] = next(mark for mark in readings if readings[mark] is best)
    if fitting[0].equals(fitting[-1]):
        return best
    mark = usual_mark()
    if mark is None:
        raise ValueError(
            f"{source.cite(text, fitting[0] != fitting[-1])} may have a decimal mark or a thousands separator; "
            "say which mark the file uses for decimals with --decimal point or --decimal comma"
        )
    source.settled[text.name, "decimal"] = mark
    return readings[mark]


def _candidate_marks(text: pl.Series) -> list[str]:
    """Spares the usual column a slow second reading: one value like 0.5 rules the comma out."""
    pointed = text.head(100).str.contains(r"^-?(?:0\.|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})$)").any()
    return ["point"] if pointed else list(_BODIES)


def _refuse_mixed_symbols(text: pl.Series, source: Source) -> None:
    symbols = text.str.extract(f"({_SYMBOL})")
    if symbols.count():
        first = source.settled.setdefault((text.name, "unit"), symbols.drop_nulls()[0])
        if (symbols != first).any():
            raise ValueError(f"{source.cite(text, symbols != first)} is in another unit than the values in {first!r}")
