from tests.docs.reader import follow_page

TRAIN = """
import sys, xgboost
xgboost.train({}, xgboost.DMatrix([[0], [1]], [0, 1]), int(sys.argv[2])).save_model("trained.json")
"""


def test_a_reader_can_follow(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    follow_page("docs/switching.md", tmp_path)
    assert (tmp_path / "trained.json").exists()
    assert (tmp_path / "served" / "code" / "xgboost.py").exists()
