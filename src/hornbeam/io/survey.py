"""Fits a schema to a raw table, from one look at each of its parts.

This is training's half of reading: it decides which columns are features, and what each holds. The values themselves
are then read by that schema, exactly as they will be in prediction.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.data.inputs.columns import InputColumn
from hornbeam.data.inputs.levels import distinct_values
from hornbeam.data.inputs.long_integers import check_told_apart, has_long_values
from hornbeam.data.schema import MAX_LEVELS, PLAIN, PROSE, Categories, Notation, ReadingRules, Schema
from hornbeam.data.table import Table
from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.fitting import TextKind, feature_type, find_kind, fit_notation, noteworthy_mark
from hornbeam.data.text.identifiers import is_identifier, is_named_like_identifier, is_pandas_index
from hornbeam.data.text.labels import find_levels, fold
from hornbeam.data.text.notes import Notes
from hornbeam.data.text.prose import is_prose
from hornbeam.data.text.reading import Reading
from hornbeam.errors import listing, setting
from hornbeam.io.cells import in_part, observe_marks, read_cells, title_of
from hornbeam.io.columns import labels_as_text
from hornbeam.io.source import ReadOptions, Source

_SAMPLED_LABELS = 2000  # from each part, once a column has more labels than a feature may have levels
_UNREAD_PROSE = (
    "Columns of prose left out: {}. Their words are derived features, which only training without settings makes, in "
    "memory and above the effort 'fast'; {text} takes a column as categories."
)


@dataclass
class _Seen:
    """What the parts so far have shown of one column: text, or else values with a type."""

    text: TextColumn | None = None
    is_sampled: bool = False
    """``text`` lacks some of the labels, since there were too many."""

    declared: list[str] | None = None
    """The levels that its type declares, if they are the same in every part."""

    feature_type: str | None = None
    """Set once it has had a value that is not text."""

    kind: str | None = None
    ids: list[list[float]] = field(default_factory=list)
    """Its values, if it is named like an identifier or holds long integers."""

    def add_text(self, text: TextColumn, declared: list[str] | None) -> None:
        if self.text is None:
            self.text = text
            self.declared = declared
            return
        self.declared = declared if declared == self.declared else None
        if len(self.text.labels) > MAX_LEVELS:
            self.is_sampled = True
            text = text.select(np.arange(len(text.labels)) % (len(text.labels) // _SAMPLED_LABELS + 1) == 0)
        self.text = self.text.joined(text)

    def add_values(self, column: InputColumn, may_be_id: bool) -> None:
        values = column.values
        if values.dtype.kind == "f" and values[0] != values[0] and np.isnan(values).all():
            return
        self.feature_type = column.feature_type if self.feature_type in (None, column.feature_type) else "float"
        self.kind = column.kind
        if column.exact is not None:
            self.ids.append([value for value in column.exact() if value is not None])
        elif may_be_id:
            self.ids.append(values[values == values].tolist())


@dataclass(frozen=True)
class _Feature:
    """One column's entries in the schema."""

    feature_type: str
    notation: Notation = PLAIN
    kind: str | None = None
    levels: list[str] | None = None


class Survey:
    """Of the columns ``names``. Those in ``text`` are categorical, and those in ``keep`` are no identifiers."""

    def __init__(
        self, names: Sequence[str], options: ReadOptions, reading: Reading, text: Collection[str], keep: Collection[str]
    ) -> None:
        self._rules = options.rules()
        self._reading = reading
        self._text = set(text)
        self._kept = {*text, *keep}
        self._seen = {name: _Seen() for name in names}
        self._marks: dict[str, str | None] = {name: None for name in names if name not in self._text}
        self._first_part: pl.DataFrame | None = None

    def add(self, source: Source) -> dict[str, InputColumn]:
        """Look at a part. Returns its columns, for a caller that has no other parts."""
        reading = self._reading = in_part(self._reading, source)
        if self._first_part is None:
            self._first_part = source.frame
        cells = read_cells(source, list(self._seen), self._marks, self._rules.markers, reading)
        for name, column in cells.items():
            levels = _as_text(column) if name in self._text or column.categories is not None else None
            if levels is None:
                self._seen[name].add_values(column, name not in self._kept and is_named_like_identifier(name))
                continue
            positions, categories = levels
            text = TextColumn.of(title_of(name), categories.labels, positions, reading.rows).stripped()
            is_declared = column.categories is not None and column.categories.declared
            self._seen[name].add_text(
                text.select(text.is_label(self._rules.markers)), text.labels if is_declared else None
            )
        return cells

    def keep_spelling(self, name: str) -> None:
        """Take a column's plain numbers as text too, from the next part on."""
        self._marks.pop(name, None)

    def restart_if_mixed(self) -> bool:
        """Whether a column was plain numbers in one part and other text in another. All parts must then come again."""
        mixed = [name for name, seen in self._seen.items() if seen.text and seen.text.labels and seen.feature_type]
        for name in mixed:
            self.keep_spelling(name)
        if mixed:
            self._seen = {name: _Seen() for name in self._seen}
        return bool(mixed)

    def findings(self) -> dict[str, TextKind]:
        """What each column of text holds, unless it has no values."""
        found = {}
        for name, seen in self._seen.items():
            if seen.text is not None and seen.text.labels:
                is_text = name in self._text or seen.declared is not None
                found[name] = TextKind("text") if is_text else find_kind(seen.text, self._reading)
        return found

    def text_of(self, name: str) -> TextColumn | None:
        return self._seen[name].text

    def fit(
        self,
        notes: Notes,
        findings: Mapping[str, TextKind] | None = None,
        advice: str | None = None,
        prose: bool = False,
    ) -> Schema:
        """The schema of all columns but the empty ones and the identifiers. ``advice`` is for unreadable values.

        ``prose`` is whether the model will derive features from free text. If not, such columns are left out too.
        """
        findings = self.findings() if findings is None else findings
        self._consult_other_columns(findings.values())
        features = {}
        empty = []
        identifiers = []
        unread = []
        for name, seen in self._seen.items():
            finding = findings.get(name)
            holds_prose = name not in self._text and _holds_prose(seen, finding)
            if finding is None and seen.feature_type is None:
                empty.append(name)
            elif holds_prose and prose:
                features[name] = _Feature("float", kind=PROSE)
            elif holds_prose and name not in self._kept:
                unread.append(name)
            elif name not in self._kept and _names_rows(name, seen, finding):
                identifiers.append(name)
            else:
                features[name] = self._fit_feature(name, finding, advice or self._reading.advice(is_training=True))
        codes = [name for name in features if name in findings and findings[name].kind == "codes"]
        for names, sentence in (
            (empty, "Columns without values left out: {}."),
            (identifiers, "Columns left out as identifiers: {}; {keep} keeps one."),
            (unread, _UNREAD_PROSE),
            (codes, "Columns that mix numbers with other codes are taken as categories: {}."),
        ):
            if names:
                notes.append(sentence.format(listing(names), keep=setting("keep"), text=setting("text")))
        return _schema(features, self._rules)

    def check_learnable(self, schema: Schema) -> None:
        """Refuse a fitted numeric feature whose integers are too long to be told apart."""
        for feature, name in enumerate(schema.names or ()):
            for integers in filter(None, self._seen[name].ids if feature not in schema.categories else ()):
                check_told_apart(title_of(name), integers)

    def _consult_other_columns(self, findings: Collection[TextKind]) -> None:
        """If numbers such as 21.558 leave the decimal mark open, columns that are no features may show it."""
        assert self._first_part is not None
        numbers = [finding.parsed for finding in findings if finding.kind == "number" and finding.parsed]
        if all(parsed.shown() or not parsed.is_ambiguous.any() for parsed in numbers):
            return
        observe_marks(self._first_part.drop(self._seen), self._rules.markers, self._reading)

    def _fit_feature(self, name: str, finding: TextKind | None, advice: str) -> _Feature:
        seen = self._seen[name]
        reading = self._reading
        title = title_of(name)
        if finding is None:
            assert seen.feature_type is not None
            if seen.kind is not None or seen.feature_type == "i":
                order = reading.date_order if seen.kind == "datetime" else None
                return _Feature(seen.feature_type, Notation(date_order=order), seen.kind)
            return _Feature(seen.feature_type, Notation(noteworthy_mark(reading.infer(title, "decimal"), reading)))
        if finding.kind == "boolean":
            return _Feature("i")
        if finding.parsed is None:
            return _Feature("c", levels=self._levels(name))
        notation, values = fit_notation(finding.parsed, reading, advice)
        if finding.kind == "number" and has_long_values(values):
            seen.ids.append(
                [int(label) for label in finding.parsed.column.labels if label.removeprefix("-").isdecimal()]
            )
        return _Feature(feature_type(finding, notation, values), notation, finding.time_kind)

    def _levels(self, name: str) -> list[str]:
        """Sorted, or else as declared, so that a frame's own codes are their positions. An id's must have been seen."""
        seen = self._seen[name]
        assert seen.text is not None
        if seen.is_sampled:
            raise ValueError(f"{title_of(name)} has more than {MAX_LEVELS:,} labels; name it in {setting('drop')}")
        levels = find_levels(seen.text, self._reading.case)
        if seen.declared is None or is_named_like_identifier(name) or len(seen.declared) > MAX_LEVELS:
            return levels
        chosen = set(levels)
        taken = set(map(fold, levels)) if self._rules.merges_spellings else set()  # other spellings are no levels
        declared = [label for label in dict.fromkeys(seen.declared) if label not in self._rules.marker_set]
        return [label for label in declared if label in chosen or fold(label) not in taken]


def _as_text(column: InputColumn) -> tuple[NDArray[np.intp], Categories]:
    """Any column as positions among labels of text."""
    if column.exact is not None:
        column = column.as_exact_levels()
    if column.categories is None:
        positions, labels = distinct_values(Table(Schema(1), len(column.values), {0: column.values}), 0)
    else:
        positions = column.values
        labels = column.categories.labels
    if column.feature_type == "i":
        return positions, Categories(np.array(["false", "true"], object)[labels.astype(np.intp)])
    return positions, Categories(np.array(labels_as_text(labels, column.kind), object))


def _holds_prose(seen: _Seen, finding: TextKind | None) -> bool:
    """A column whose type declares levels keeps them, unless nearly every row has its own."""
    if finding is None or finding.kind != "text" or seen.text is None:
        return False
    may_be_prose = seen.declared is None or is_identifier(len(seen.text.labels), seen.text.n_values)
    return may_be_prose and is_prose(seen.text)


def _names_rows(name: str, seen: _Seen, finding: TextKind | None) -> bool:
    """Whether a column is an identifier: nearly all its values differ, and it is text or is named like one."""
    if is_pandas_index(name):
        return True
    if finding is None:
        values = [value for part in seen.ids for value in part]
        are_ids = is_named_like_identifier(name) and seen.kind is None and all(value % 1 == 0 for value in values)
        return are_ids and is_identifier(len(set(values)), len(values))
    assert seen.text is not None
    if finding.kind == "number" and finding.parsed is not None:
        is_candidate = is_named_like_identifier(name) and not (finding.parsed.lowest % 1 > 0).any()
    else:
        is_candidate = finding.kind == "text"
    return is_candidate and is_identifier(len(seen.text.labels), seen.text.n_values)


def _schema(features: Mapping[str, _Feature], rules: ReadingRules) -> Schema:
    numbered = dict(enumerate(features.values()))
    return Schema(
        len(features),
        tuple(features),
        tuple(feature.feature_type for feature in features.values()),
        {j: Categories(np.array(each.levels, object)) for j, each in numbered.items() if each.levels is not None},
        {j: each.kind for j, each in numbered.items() if each.kind is not None},
        rules=replace(rules, notations={j: each.notation for j, each in numbered.items() if each.notation != PLAIN}),
    )
