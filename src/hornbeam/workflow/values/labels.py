"""The levels of a text column, and the different spellings that stand for one level."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from hornbeam.workflow.source import Source, fold

_LONGEST_CODE = 2  # in codes this short, such as the genotypes AA and Aa, letter case often carries the meaning


def find_levels(text: pl.Series, counts: Mapping[str, int], source: Source, case: str | None) -> list[str]:
    """The sorted levels. Of spellings that differ only in letter case and the like, the commonest is the level."""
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
    text = _with_padding(text, levels, source)
    matched = text.cast(pl.Enum(levels), strict=False)
    if matched.null_count() == text.null_count():
        return matched
    strangers = text.filter(matched.is_null()).drop_nulls()
    folded = {} if case == "keep" else {fold(level): level for level in levels}
    labels = strangers.unique().sort().to_list()
    respelled = {label: folded[fold(label)] for label in labels if fold(label) in folded}
    source.notes.count(
        f"Column {text.name!r}: other spellings of a label are merged with it, unless --case keep is given",
        int(strangers.is_in(list(respelled)).sum()),
        list(respelled),
    )
    unknown = [label for label in labels if label not in respelled]
    event = f"Column {text.name!r}: labels not seen in training count as missing"
    source.notes.count(event, int(strangers.is_in(unknown).sum()), unknown)
    return (text.replace(respelled) if respelled else text).cast(pl.Enum(levels), strict=False)


def _with_padding(text: pl.Series, levels: Sequence[str], source: Source) -> pl.Series:
    """A file's labels have lost their padding, which the levels of a model from elsewhere may have."""
    padded = {level.strip(): level for level in levels if level != level.strip()}
    if not padded:
        return text
    shared = [label for label, count in Counter(map(str.strip, levels)).items() if count > 1]
    if shared and (unclear := text.is_in(shared).fill_null(False)).any():
        raise ValueError(
            f"{source.cite(text, unclear)} stands for several of the model's levels, which differ only in their "
            "padding; train on labels without it, or predict with hornbeam.Booster in Python"
        )
    return text.replace(padded)
