from benchmarks import cold_start


def test_each_kind_of_run_learns_and_is_reported(xgboost, capsys):
    cold_start.main(["--jobs", "native", "--repeats", "1", "--warm-repeats", "1"])
    _, *rows = capsys.readouterr().out.splitlines()
    assert [row[:18].strip() for row in rows] == ["xgboost", "hornbeam, warm", "hornbeam, first"]
    assert all(float(row.split()[-1]) > 0.98 for row in rows)
