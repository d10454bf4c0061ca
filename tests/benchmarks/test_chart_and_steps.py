import json
from dataclasses import asdict
from xml.etree import ElementTree as ET

from benchmarks import chart, generated, histograms, report
from benchmarks.measure import Measurement


def runs_of(**seconds):
    return {library: [Measurement(own, None, None, 1.0)] for library, own in seconds.items()}


RESULTS = {"first": runs_of(hornbeam=1, xgboost=7, lightgbm=2), "second": runs_of(hornbeam=1, xgboost=8, lightgbm=9)}


def test_each_case_has_its_own_fastest_rival():
    ratios = report.against_fastest(RESULTS)
    assert (round(ratios["speed"], 9), ratios["worst speed"]) == (4, 2)


def test_the_chart_shows_each_case_and_its_speed(tmp_path):
    record, picture = tmp_path / "results.json", tmp_path / "speed.svg"
    record.write_text(json.dumps({"results": RESULTS}, default=asdict))
    chart.main([str(record), str(picture)])
    assert {"first", "second", "7.0", "8.0"} <= set(ET.parse(picture).getroot().itertext())


def test_the_rows_of_histograms_are_counted():
    totals = histograms.time_steps(generated.dense(2000, 20).with_parameters(max_depth=1), rounds=3)
    assert (totals["rows"], totals["additions"], totals["root additions"]) == (6000, 120_000, 120_000)
