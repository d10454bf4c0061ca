"""A model as HTML for notebooks: no scripts or style sheets, and colours that suit light and dark themes."""

from html import escape

from hornbeam.model.display.folding import fold_tree, heading
from hornbeam.model.display.summary import facts, ranking
from hornbeam.model.display.words import counted, rounded
from hornbeam.model.model import Model

_MOST_FEATURES = 10
_MOST_LEAVES = 32
_NAME_WIDTH = 48
_CELL = "padding:1px 14px 1px 0;border:none;vertical-align:top;text-align:"
_TABLE = '<table style="border-collapse:collapse;border:none;margin:2px 0 10px;font-size:inherit;width:auto">'


def model_html(model: Model) -> str:
    rows = [_row([_faint(label), _text(text)], n_left=2) for label, text in facts(model).items()]
    parts = ["<b>Hornbeam Booster</b>", _TABLE, *rows, "</table>", _importance(model), _first_tree(model)]
    return f'<div class="tex2jax_ignore mathjax_ignore" style="font-size:13px;max-width:960px">{"".join(parts)}</div>'


def _text(text: str) -> str:
    """Notebooks read what lies between dollar signs, or after a backslash, as mathematics if it is in one element."""
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _faint(text: str) -> str:
    return f'<span style="opacity:.65">{_text(text)}</span>'


def _row(cells: list[str], n_left: int) -> str:
    parts = (f'<td style="{_CELL}{"left" if i < n_left else "right"}">{cell}</td>' for i, cell in enumerate(cells))
    return f'<tr style="background:none">{"".join(parts)}</tr>'


def _importance(model: Model) -> str:
    ranked = ranking(model, "total_gain", _NAME_WIDTH)
    if not ranked:
        return ""
    rows = [_row([_faint(label) for label in ("Feature", "Share of total gain", "Mean gain", "Splits")], n_left=2)]
    for name, share, scores in ranked[:_MOST_FEATURES]:
        length = 180 * share / (ranked[0].share or 1)
        bar = f'<span style="display:inline-block;height:10px;width:{length:.0f}px;background:#3f83bd"></span>'
        cells = [_text(name), f"{bar} {share:.1%}", rounded(scores["gain"]), rounded(scores["weight"])]
        rows.append(_row(cells, n_left=2))
    if rest := ranked[_MOST_FEATURES:]:
        share = sum(feature.share for feature in rest)
        rows.append(_row([_faint(counted(len(rest), "other")), _faint(f"{share:.1%}"), "", ""], n_left=2))
    return f"{_TABLE}{''.join(rows)}</table>"


def _first_tree(model: Model) -> str:
    """Branches that open on a click."""
    if not model.forest.trees:
        return ""
    entries = fold_tree(model.tree_schema, model.forest.trees[0], max_leaves=_MOST_LEAVES, width=_NAME_WIDTH)
    branches: dict[int, str] = {}
    for entry in reversed(entries):
        text = _text(entry.text)
        text = f"<b>{text}</b>" if entry.node.is_leaf else f"<i>{text}</i>" if entry.is_folded else text
        line = f"{_faint(entry.answer + ': ') if entry.answer else ''}{text} {_faint(f'({entry.statistics})')}"
        below = "".join(branches[child.node.number] for child in entry.children)
        branches[entry.node.number] = _opening(line, below, entry.node.depth < 2) if below else f"<div>{line}</div>"
    return _opening(_text(heading(model, 0)), branches[0], is_open=False)


def _opening(line: str, below: str, is_open: bool) -> str:
    return (
        f'<details{" open" * is_open}><summary style="cursor:pointer;display:list-item">{line}</summary>'
        f'<div style="margin-left:4px;padding-left:14px;border-left:1px solid #8886">{below}</div></details>'
    )
