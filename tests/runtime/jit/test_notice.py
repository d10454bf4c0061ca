import io
import sys

import numpy as np
import pytest

import hornbeam as xgb
from hornbeam.runtime.jit import notice
from hornbeam.runtime.jit.decorators import kernel


@pytest.fixture
def compile_one(monkeypatch, tmp_path):
    """Calls a new kernel for some dtype, in a process that has said nothing yet."""

    def clear(values):
        values[0] = 0

    monkeypatch.setattr(notice, "_is_wanted", True)

    def call(dtype=float):
        with monkeypatch.context() as patch:
            patch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
            kernel(clear)(values := np.ones(1, dtype))
        assert values[0] == 0

    return call


def test_one_line_goes_to_standard_error_and_only_for_real_work(compile_one, capsys, monkeypatch):
    compile_one(float)
    compile_one(int)
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n"), output.err[:19]) == ("", 1, "hornbeam: compiling")
    monkeypatch.setattr(notice, "_is_wanted", True)
    compile_one(int)
    assert not capsys.readouterr().err


def quiet_config():
    with xgb.config_context(verbosity=0):
        pass


@pytest.mark.parametrize("ask", [quiet_config, lambda: xgb.Booster({"verbosity": 0})])
def test_a_verbosity_of_zero_silences_it(compile_one, capsys, ask):
    ask()
    compile_one()
    assert not capsys.readouterr().err


@pytest.mark.parametrize("stream", [None, io.StringIO()])
def test_a_missing_or_closed_stream_stops_nothing(compile_one, monkeypatch, stream):
    if stream:
        stream.close()
    monkeypatch.setattr(sys, "stderr", stream)
    compile_one()
