"""Draws the README's chart from a training run's record: python -m benchmarks.chart results.json docs/speed.svg."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.measure import Measurement
from benchmarks.report import fastest_rival, typical


def draw(results: dict[str, dict[str, list[Measurement]]]) -> Figure:
    """Each case's speed, as a multiple of XGBoost's."""
    speeds = {
        case: [typical(runs["xgboost"]).seconds / typical(runs[name]).seconds for name in ("hornbeam", rival)]
        for case, runs in results.items()
        if (rival := fastest_rival(runs))
    }
    cases = sorted(speeds, key=speeds.__getitem__)
    own, rivals = zip(*map(speeds.__getitem__, cases), strict=True)
    figure = Figure((8.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.bar(cases, own, color="#2f7d5b", label="Hornbeam"), fmt="%.1f", fontsize=8)
    axes.bar(cases, rivals, width=0.4, color="#f0b64a", label="The fastest of XGBoost, LightGBM and hessboost")
    axes.set_xticks(range(len(cases)), cases, rotation=50, ha="right", rotation_mode="anchor")
    axes.set_ylabel("Training speed (XGBoost = 1)")
    axes.margins(x=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, help="written by python -m benchmarks --json")
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args(argv)
    results = {
        case: {library: [Measurement(**run) for run in own] for library, own in runs.items()}
        for case, runs in json.loads(arguments.record.read_bytes())["results"].items()
    }
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        draw(results).savefig(arguments.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
