"""The levels of a text column, and the different spellings that stand for one level."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from hornbeam.workflow.source import Source, fold, listing

_LONGEST_CODE = 2  # in codes this short, such as the genotypes AA and Aa, letter case often carries the meaning


def find_levels(text: pl.Series, source: Source, case: str | None) -> list[str]:
    """The sorted levels. Of spellings that differ only in letter case and the like, the commonest is the level."""
    counts = dict(text.drop_nulls().alias("label").value_counts().iter_rows())
    if case == "keep":
        return sorted(counts)
    spellings = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings[fold(label)].append(label)
    for key, labels in spellings.items():
        if case is None and len(labels) > 1 and len(key) <= _LONGEST_CODE:
            raise ValueError(
                f"{source.cite(text, text == labels[1])} may or may not mean the same as {labels[0]!r}; "
                "use --case fold to merge such spellings, or --case keep to tell them apart"
            )
    return sorted(labels[0] for labels in spellings.values())


def match_levels(text: pl.Series, levels: Sequence[str], source: Source, case: str | None) -> pl.Series:
    """An Enum of the levels. Another spelling of a level is that level, and anything else is missing."""
    matched = text.cast(pl.Enum(levels), strict=False)
    strangers = text.filter(matched.is_null()).drop_nulls()
    if strangers.is_empty():
        return matched
    folded = {} if case == "keep" else {fold(level): level for level in levels}
    labels = strangers.unique().sort().to_list()
    respelled = {label: folded[fold(label)] for label in labels if fold(label) in folded}
    if respelled:
        label, level = next(iter(respelled.items()))
        source.notes.append(
            f"Column {text.name!r}: spellings of one label are merged, such as {label!r:.40} into {level!r:.40}; "
            "--case keep tells them apart."
        )
    if unknown := [label for label in labels if label not in respelled]:
        source.notes.append(
            f"Column {text.name!r}: labels not seen in training count as missing "
            f"({strangers.is_in(unknown).sum():,} rows): {listing(unknown, 3)}."
        )
    return (text.replace(respelled) if respelled else text).cast(pl.Enum(levels), strict=False)
