"""A schema's reading rules as part of the ``hornbeam`` attribute. docs/model-files.md specifies them."""

from dataclasses import asdict, replace
from typing import Any

from hornbeam.data.schema import DATE_ORDERS, NO_RULES, Notation, ReadingRules
from hornbeam.data.text.column import USUAL_MARKERS
from hornbeam.model.formats.document import Document, by_feature, list_of, member, require

_NOTATION_TYPES = {"decimal": str, "unit": str, "largest": float, "date_order": str, "last_year": int}
_FLAGS = ("merges_spellings", "merges_names", "lacks_notations")


def needs_format_2(rules: ReadingRules) -> bool:
    """Whether a reader that ignored these rules could misread a table. Without ``empty``, it only refuses more."""
    return replace(rules, empty=frozenset()) != NO_RULES


def write_rules(rules: ReadingRules) -> Document:
    """Only what differs from the defaults."""
    document: Document = {
        "notations": {int(j): _without_defaults(asdict(notation)) for j, notation in rules.notations.items()},
        "markers": list(rules.markers),
        "empty": sorted(map(int, rules.empty)),
    }
    return {key: value for key, value in (document | {flag: getattr(rules, flag) for flag in _FLAGS}).items() if value}


def _without_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "")}


def read_rules(document: Document, n_features: int) -> ReadingRules:
    if not document:
        return NO_RULES
    empty = list_of(document, "empty", int)
    require(all(0 <= j < n_features for j in empty), "an empty feature is not among its features")
    notations = by_feature(document, "notations", dict, n_features) if "notations" in document else {}
    return ReadingRules(
        notations={j: read_notation(fields) for j, fields in notations.items()},
        markers=tuple(list_of(document, "markers", str)),
        empty=frozenset(empty),
        **{flag: member(document, flag, bool, False) for flag in _FLAGS},
    )


def read_notation(fields: Document) -> Notation:
    given: dict[str, Any] = {
        name: member(fields, name, kind) for name, kind in _NOTATION_TYPES.items() if fields.get(name) is not None
    }
    notation = Notation(**given)
    require(notation.decimal in (None, "point", "comma"), "a feature has an unknown decimal mark")
    require(notation.date_order in (None, *DATE_ORDERS), "a feature has an unknown order of dates")
    require(abs(notation.last_year or 0) < 20_000, "a feature's last year is out of range")
    require(notation.unit != "%" or notation.largest is not None, "a feature of percentages lacks their size")
    return notation


def rules_of_format_1(options: Document) -> ReadingRules:
    """Format 1 kept three of the flags for reading among the extras, for the command line alone."""
    markers = USUAL_MARKERS.union(list_of(options, "missing", str)).difference(list_of(options, "not_missing", str))
    return ReadingRules(
        markers=tuple(sorted(markers)),
        merges_spellings=options.get("case") != "keep",
        merges_names=True,
        lacks_notations=True,
    )


def take_rules_of_format_1(extras: Document) -> ReadingRules | None:
    """Remove a description of the columns from the extras, and return its rules. The schema has all the rest."""
    table = extras.get("table")
    if not isinstance(table, dict) or "options" not in table:
        return None
    extras["table"] = {"target": member(table, "target", dict)}
    return rules_of_format_1(member(table, "options", dict))
