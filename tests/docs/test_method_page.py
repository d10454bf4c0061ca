"""The page that derives the method is true of the code."""

import re
from pathlib import Path

import pytest

import hornbeam
from tests.docs.pages import text_of
from tests.learner.growth.plain import saved_trees

PAGE = text_of("docs/method.md")


def test_the_table_has_each_splits_sums_and_gain():
    lines = re.findall(r"^\| \d\.5 .*", PAGE, re.MULTILINE)
    assert len(lines) == 4
    for line in lines:
        threshold, left_g, left_h, right_g, right_h, gain = map(float, line.strip("|").split("|"))
        matrix = hornbeam.DMatrix([[float(x > threshold)] for x in range(1, 6)], [1, 3, 2, 8, 12])
        root, left, right = saved_trees(hornbeam.train({"base_score": 4, "eta": 1}, matrix, 1))[0]
        assert root.gain == pytest.approx(gain, abs=0.005)
        assert (left.cover, right.cover) == (left_h, right_h)
        assert (left.value, right.value) == pytest.approx((-left_g / (left_h + 1), -right_g / (right_h + 1)))


def test_the_functions_that_it_points_to_exist():
    pointers = re.findall(r"\| `(\S+\.py)` \| `(\w+)` \|", PAGE)
    assert pointers
    for file, function in pointers:
        assert f"def {function}(" in (Path(hornbeam.__file__).parent / file).read_text()
