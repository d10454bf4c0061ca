"""Keeping names and labels text, whatever characters they hold."""

import json
import re

_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_ENTITY = re.compile(r"&(?=#?\w+;)")


def visible(text: str) -> str:
    """Text on one line, with an escape for each character that would steer a terminal or reorder a page."""
    return _UNSEEN.sub(lambda match: r"\u007f" if match[0] == "\x7f" else json.dumps(match[0])[1:-1], text)


def escaped(text: str) -> str:
    """Text as it stands between the quotes of a JSON string."""
    return visible(text.replace("\\", "\\\\").replace('"', '\\"'))


def dot_escaped(text: str) -> str:
    """Text as it stands between quotes for Graphviz, which would also expand HTML's entities."""
    return _ENTITY.sub("&amp;", escaped(text))
