import io
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from itertools import combinations

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest

import hornbeam as xgb
from hornbeam.model.formats.escapes import visible
from tests.model.display.models import AWKWARD, awkward, chain, table, trained
from tests.model.formats.examples import fixture


@pytest.fixture(autouse=True)
def _without_windows():
    mpl.use("agg")
    yield
    plt.close("all")


def svg_texts(data):
    return [element.text for element in ET.fromstring(data).iter("{http://www.w3.org/2000/svg}text")]


def rendered_texts(ax):
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(stream := io.BytesIO(), format="svg")
    return svg_texts(stream.getvalue())


@pytest.mark.parametrize(("options", "kind"), [({}, "gain"), ({"importance_type": "total_cover"}, "total_cover")])
def test_bars_are_the_scores_that_the_axis_names(options, kind):
    booster = trained()
    ax = xgb.plot_importance(booster, **options)
    bars = {label.get_text(): bar.get_width() for label, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)}
    assert bars == booster.get_score(importance_type=kind)
    assert list(bars.values()) == sorted(bars.values())
    assert ax.get_xlabel().lower().startswith(kind.replace("_", " "))


def test_many_features_are_cut_short_in_plain_sight():
    scores = {f"x{i}": i for i in range(500)}
    assert xgb.plot_importance(scores).get_ylabel() == "Top 30 of 500 features"
    ax = xgb.plot_importance(scores, ax=plt.subplots()[1], max_num_features=2, values_format="{v:.1f}", xlim=(0, 600))
    assert ([text.get_text() for text in ax.texts], ax.get_xlim()) == (["498.0", "499.0"], (0, 600))


@pytest.mark.parametrize("rankdir", [None, "TB", "LR", "BT", "RL"])
def test_a_big_tree_is_legible_and_nothing_overlaps(rankdir):
    ax = xgb.plot_tree(trained(1, max_depth=12, reg_lambda=0), rankdir=rankdir, with_stats=True)
    ax.figure.draw_without_rendering()
    boxes = [patch.get_window_extent() for patch in ax.patches]
    assert len(boxes) > 12
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert max(ax.figure.get_size_inches()) < 23
    for text in ax.texts:
        assert text.get_fontsize() >= 6.9
        if not text.get_text().startswith(("yes", "no,")) and text.get_text() != "no":
            assert any(
                box.containsx(text.get_window_extent().x0) and box.contains(*text.get_window_extent().p1)
                for box in boxes
            )


def test_the_room_on_given_axes_decides_how_much_is_drawn():
    booster = trained(1, max_depth=5)
    small, large = (xgb.plot_tree(booster, ax=plt.subplots(figsize=(size, size))[1]) for size in (5, 25))
    assert 3 < len(small.patches) < len(large.patches) == booster.get_dump()[0].count("\n")
    assert ("dashed" in small.get_title(), "dashed" in large.get_title()) == (True, False)


def test_a_full_tree_of_the_default_depth_is_drawn_whole():
    booster = trained(1, reg_lambda=0)
    assert len(xgb.plot_tree(booster).patches) == booster.get_dump()[0].count("\n") > 100


def test_trees_of_any_shape_are_drawn():
    assert len(xgb.plot_tree(trained(gamma=1e9)).patches) == 1
    assert "f0 < 5000" in rendered_texts(xgb.plot_tree(chain(3000), node=5000, max_depth=2))
    assert any(text.startswith("[") for text in rendered_texts(xgb.plot_tree(fixture("vectors.ubj"))))


def test_awkward_names_and_labels_are_drawn_as_text():
    booster = awkward()
    assert set(map(visible, AWKWARD)) <= set(rendered_texts(xgb.plot_importance(booster)))
    for number, name in enumerate(AWKWARD):
        assert f"{visible(name)} < 1" in rendered_texts(xgb.plot_tree(booster, tree_idx=number))


def test_graphviz_gets_category_names_and_options():
    options = {"rankdir": "LR", "yes_color": "green", "leaf_node_params": {"shape": "box"}, "size": "7,7"}
    source = xgb.to_graphviz(trained(), num_trees=1, with_stats=True, **options).source
    for part in ("town in {", "York", 'rankdir="LR"', 'size="7,7"', '"yes" color="green"', 'shape="box" ]', "gain="):
        assert part in source


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot program is not installed")
def test_graphviz_draws_awkward_names_as_text():
    booster = awkward()
    for number, name in enumerate(AWKWARD):
        assert f"{visible(name)} < 1" in svg_texts(xgb.to_graphviz(booster, tree_idx=number).pipe(format="svg"))


def test_graphviz_attributes_do_not_stop_plot_tree():
    with pytest.warns(UserWarning, match="ignores size"):
        ax = xgb.plot_tree(trained(max_depth=1), size="7,7", leaf_node_params={"shape": "box", "fillcolor": "red"})
    assert ax.patches[-1].get_facecolor() == (1, 0, 0, 1)


def test_xgboosts_estimators_are_plotted(xgboost):
    model = xgboost.XGBRegressor(n_estimators=2, max_depth=2).fit(*table())
    assert "York" in " ".join(rendered_texts(xgb.plot_tree(model)))
    assert "York" in xgb.to_graphviz(model.get_booster()).source
    assert "town" in rendered_texts(xgb.plot_importance(model))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: xgb.plot_tree(trained(), tree_idx=3), "has 3 trees"),
        (lambda: xgb.plot_tree(trained(), tree_idx=1, num_trees=2), "give one"),
        (lambda: xgb.plot_tree(trained(), rankdir="up"), "TB, LR"),
        (lambda: xgb.plot_tree(trained(), max_leaves=0), "1 or more"),
        (lambda: xgb.plot_importance(trained(gamma=1e9)), "no tree has a split"),
        (lambda: xgb.plot_importance([1, 2]), "found list"),
    ],
)
def test_errors_name_the_cause_and_leave_no_figure(action, message):
    with pytest.raises(ValueError, match=message):
        action()
    assert not plt.get_fignums()


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match="pip install graphviz"):
        xgb.to_graphviz(trained())


def test_importing_hornbeam_imports_no_optional_package():
    code = "import sys, hornbeam; print({'matplotlib', 'graphviz', 'pandas', 'xgboost'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
