"""Every example in the manual runs, and prints what its page shows."""

from subprocess import CalledProcessError

import pytest

from tests.docs import pages
from tests.docs.pages import PAGES, TUTORIALS, blocks_of, pictures_of, text_of
from tests.docs.reader import follow_page

# These are followed where their session, device or packages are set up.
ELSEWHERE = {
    "docs/dask.md": "tests/dask/test_dask_jobs.py",
    "docs/gpu.md": "tests/gpu/test_gpu_training.py",
    "docs/spark.md": "tests/spark/test_spark_jobs.py",
    "docs/switching.md": "tests/tools/test_switching_page.py",
}


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page) and page not in (*ELSEWHERE, *TUTORIALS)])
def test_a_reader_can_follow(page, tmp_path):
    follow_page(page, tmp_path)


@pytest.mark.filterwarnings("ignore:.*it predicts for an exposure of 1")  # the pricing tutorial explains it
@pytest.mark.parametrize("page", TUTORIALS)
def test_a_tutorial_runs_and_draws_the_pictures_that_it_shows(page, tmp_path, request):
    if "import xgboost" in text_of(page):
        request.getfixturevalue("xgboost")  # its scripts would fail without it, and not be skipped
    follow_page(page, tmp_path)
    assert {file.name for file in tmp_path.glob("*.png")} == {file.name for file in pictures_of(page)}


@pytest.mark.parametrize(("page", "tests"), ELSEWHERE.items())
def test_the_other_pages_are_followed_elsewhere(page, tests):
    assert f'follow_page("{page}"' in text_of(tests)


def test_the_first_example_learns(tmp_path):
    assert follow_page("README.md", tmp_path)["accuracy"] > 0.97


@pytest.mark.parametrize(
    ("language", "code", "failure"),
    [
        ("python", "np.zeros(3)", NameError),
        ("python", "print(1)\n```\n\n```text\n2", AssertionError),
        ("python", ">>> 1\n2", AssertionError),
        ("python", "# job.py\n1 / 0\n```\n\n```sh\npython job.py", CalledProcessError),
        ("python", "# job.py\nprint(1)\n```\n\n```sh\npython job.py\n```\n\n```text\n2", AssertionError),
        ("sh", "hornbeam inspect absent.json", AssertionError),
        ("sh", 'pip install "hornbeam[plot]"', AssertionError),
        ("sh", 'pip install ".[plots]"', AssertionError),
        ("sh", "python -m benchmarks --round-count 3", AssertionError),
        ("sh", "hornbean inspect model.json", pytest.fail.Exception),
        ("py", "1", pytest.fail.Exception),
    ],
)
def test_a_wrong_example_is_noticed(language, code, failure, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "text_of", lambda page: f"```{language}\n{code}\n```\n")
    with pytest.raises(failure):
        follow_page("page.md", tmp_path)
