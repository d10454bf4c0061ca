from benchmarks import cold_start


def test_each_kind_of_run_learns_and_is_reported(xgboost, capsys):
    cold_start.main(["--jobs", "native", "--repeats", "1", "--warm-repeats", "1"])
    rows = capsys.readouterr().out.splitlines()[1:5]
    assert [row[:18].strip() for row in rows] == ["xgboost", "hornbeam, warm", "hornbeam, first", "hornbeam, cold"]
    assert [rows[i].split()[-2] for i in (0, 1, 3)] == ["no", "no", "yes"]
    assert all(float(row.split()[-1]) > 0.98 for row in rows)
