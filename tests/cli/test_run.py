"""``hornbeam run`` is compared with ``python`` on the same programs."""

import subprocess
import sys

import pytest

DESCRIBE = """
import atexit, sys, warnings
print(__name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path[0], sys.stdout.errors)
warnings.warn("shown in Python's way")
"""
PROGRAMS = {
    "describe": DESCRIBE + "atexit.register(lambda: print(vars(sys.modules['__main__']) is globals()))",
    "status": "raise SystemExit(7)",
    "failure": "def fail():\n    raise ValueError('mine')\nfail()",
    "syntax": "def (",
    "interrupt": "raise KeyboardInterrupt",
}
HORNBEAM = ["-m", "hornbeam", "run"]


def outcome(folder, *words):
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_script_runs_as_under_python(name, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs" / "job.py").write_text(PROGRAMS[name])
    words = ["jobs/job.py", "--help", "-m", "--", "--version", "two words"]
    assert outcome(tmp_path, *HORNBEAM, *words) == outcome(tmp_path, *words)


def test_a_module_runs_as_under_python(tmp_path):
    (tmp_path / "job.py").write_text(DESCRIBE)
    words = ["-m", "job", "-h", "--", "x"]
    assert outcome(tmp_path, *HORNBEAM, *words) == outcome(tmp_path, *words)


def test_the_script_and_its_spawned_workers_get_hornbeam(tmp_path):
    (tmp_path / "job.py").write_text(
        "import multiprocessing, xgboost, hornbeam\n"
        "def probe():\n"
        "    return xgboost.Booster is hornbeam.Booster\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        print(probe(), pool.apply(probe))\n"
    )
    assert outcome(tmp_path, *HORNBEAM, "job.py") == (0, "True True\n", "")


@pytest.mark.parametrize(("words", "message"), [([], "name the program"), (["absent.py"], "no file 'absent.py'")])
def test_a_missing_program_is_named(words, message, tmp_path):
    status, _, error = outcome(tmp_path, *HORNBEAM, *words)
    assert status == 2
    assert message in error
