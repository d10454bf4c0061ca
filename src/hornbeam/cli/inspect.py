"""Show a model's summary and feature importance, its derived features, or any of its trees."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from hornbeam.cli.arguments import positive
from hornbeam.data.derived.features import SCALED_BOUND
from hornbeam.model.display.derived import ranked_formulas, scaling_formulas
from hornbeam.model.display.folding import ShownNode, fold_tree, heading, tree_at
from hornbeam.model.display.summary import facts, ranking
from hornbeam.model.display.words import counted, rounded
from hornbeam.model.formats import files
from hornbeam.model.importance import MEANINGS
from hornbeam.model.model import Model

_BAR_WIDTH = 16
_NAME_WIDTH = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model file from Hornbeam or XGBoost")
    add("--importance", choices=MEANINGS, default="total_gain", help="what ranks the features (default: total_gain)")
    add("--top", type=positive, default=20, metavar="N", help="the number of features to list (default: 20)")
    add("--derived", action="store_true", help="list all derived features instead, with their whole formulas")
    add = parser.add_argument_group("one tree").add_argument
    add("--tree", type=int, metavar="N", help="show this tree instead; the first is 0 and the last is -1")
    add("--node", type=int, metavar="N", help="start from this node (default: the root)")
    add("--depth", type=positive, metavar="N", help="fold what lies more than N splits down")


def run(arguments: argparse.Namespace) -> None:
    model = files.load(arguments.model, lambda model: model.base_score)  # nothing is predicted, so no link is needed
    shows_tree = not (arguments.tree is arguments.node is arguments.depth is None)
    if arguments.derived and shows_tree:
        raise ValueError("--derived lists the features of all trees, so leave out --tree, --node and --depth")
    if arguments.derived:
        lines = list(_derived(model, arguments.importance))
    elif not shows_tree:
        lines = [*_summary(model), *_importance(model, arguments.importance, arguments.top)]
    else:
        number = arguments.tree or 0
        entries = fold_tree(model.tree_schema, tree_at(model, number), arguments.node or 0, arguments.depth)
        lines = [heading(model, number), *_branches(entries)]
    print("\n".join(lines))


def _symbols(fine: str, plain: str) -> str:
    return fine if (sys.stdout.encoding or "").lower().startswith("utf") else plain


def _summary(model: Model) -> list[str]:
    return [f"{label:<13}{text}" for label, text in facts(model).items()]


def _importance(model: Model, kind: str, top: int) -> Iterator[str]:
    ranked = ranking(model, kind, _NAME_WIDTH)
    if not ranked:
        return
    kinds = list(dict.fromkeys([kind, "total_gain", "gain", "weight"]))
    rows = [["feature", *kinds, "share", ""]]
    for name, share, scores in ranked[:top]:
        bar = _symbols("█", "#") * round(_BAR_WIDTH * share / (ranked[0].share or 1))
        rows.append([name, *(rounded(scores[shown]) for shown in kinds), f"{share:.1%}", bar])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"\nImportance by {kind} ({MEANINGS[kind]}):"
    for name, *numbers, bar in rows:
        yield "  ".join(["", name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), bar]).rstrip()
    if len(ranked) > top:
        yield f"  and {counted(len(ranked) - top, 'other')}; --top {len(ranked)} lists all"
    if model.derived is not None:
        yield "A derived feature's importance is divided among its columns; --derived lists those features."


def _derived(model: Model, kind: str) -> Iterator[str]:
    ranked = ranked_formulas(model, kind)
    if not ranked:
        yield "The model has no derived features."
        return
    rows = [(kind, "formula"), *((rounded(score), text) for score, text in ranked)]
    width = max(len(score) for score, _ in rows)
    yield f"{counted(len(ranked), 'derived feature')}, by {kind} ({MEANINGS[kind]}):"
    for score, text in rows:
        yield f"  {score:>{width}}  {text}"
    if scalings := scaling_formulas(model):
        yield f"\nA scaled column is d / sqrt(1 + (d / {SCALED_BOUND:g})^2), or 0 where the column is missing:"
        for text in scalings:
            yield f"  {text}"


def _branches(entries: list[ShownNode]) -> Iterator[str]:
    fork, corner, upright, dash = list(_symbols("├└│─", "|`|-"))
    margins = {entries[0]: ("", "")}  # what precedes an entry's own line, and the lines below it
    for entry in entries:
        own, below = margins.pop(entry)
        if entry.children:
            margins[entry.children[0]] = f"{below}{fork}{dash} ", f"{below}{upright}  "
            margins[entry.children[1]] = f"{below}{corner}{dash} ", f"{below}   "
        answer = entry.answer and f"{entry.answer}: "
        yield f"{own}{answer}{entry.text}  [node {entry.node.number}, {entry.statistics}]"
