"""`hornbeam train` from disk gives what it gives in memory."""

import json

import numpy as np
import polars as pl
import pytest

from hornbeam.automl import paging
from hornbeam.cli.main import main
from hornbeam.io import delimited
from hornbeam.io.source import ReadOptions
from hornbeam.runtime.parallel import cpus

N_ROWS = 1500


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(paging, "PART_BYTES", 10_000)
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 10_000)


@pytest.fixture
def flats():
    """Later rows bring new labels, other spellings, fractions, and a column's first values."""
    random, row = np.random.default_rng(0), np.arange(N_ROWS)
    town, area = row // 400 + random.integers(0, 2, N_ROWS), random.integers(20, 90, N_ROWS) + (row > 900) / 2
    price = area * (1 + town) + random.normal(size=N_ROWS)
    return pl.DataFrame(
        {
            "id": row,
            "town": [
                name.upper() if i < 100 else name
                for i, name in enumerate(np.array(["Oslo", "Bergen", "Molde", "Alta", "Bodo"])[town].tolist())
            ],
            "area": area,
            "floor": pl.Series(np.where(row > 1000, row % 7, np.nan), nan_to_null=True),
            "lift": row % 3 == 0,
            "sold": np.datetime64("2020-01-01") + row % 300,
            "unused": pl.Series([None] * N_ROWS, dtype=pl.Float64),
            "price": pl.Series(np.where((row % 50 == 7) | (row // 320 == 2), np.nan, price), nan_to_null=True),
        }
    )


def train(path, capsys, *flags, target="price"):
    model = path.with_name("model.json")
    status = main(["train", str(path), "--target", target, "--model", str(model), *flags])
    output = capsys.readouterr()
    return (json.loads(model.read_bytes()), output.out.splitlines()) if not status else output.err


@pytest.mark.parametrize(
    ("name", "target", "flags"),
    [
        ("flats.csv", "price", ["--eta", "0.5"]),
        ("flats.parquet", "price", ["--rounds", "5"]),
        ("flats.csv", "town", ["--rounds", "5"]),
    ],
)
def test_the_model_and_the_account_are_those_of_memory(name, target, flags, flats, tmp_path, capsys):
    path = tmp_path / name
    flats.write_csv(path) if name.endswith("csv") else flats.write_parquet(path)
    expected, account = train(path, capsys, *flags, target=target)
    model, lines = train(path, capsys, *flags, "--external-memory", target=target)
    assert model == expected
    assert sorted(line for line in lines if "pages on disk" not in line) == sorted(account)
    assert len(lines) == len(account) + 1


def test_a_file_too_large_for_memory_goes_to_disk_by_itself(flats, tmp_path, capsys, monkeypatch):
    flats.write_parquet(path := tmp_path / "flats.parquet")
    assert not paging.exceeds_memory(path)
    monkeypatch.setattr(paging, "usable_memory", flats.estimated_size)
    assert any("pages on disk" in line for line in train(path, capsys)[1])
    assert "--report needs the table in memory" in train(path, capsys, "--report", str(tmp_path / "report.html"))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("area", "large", "column 'area', row 1402: 'large' is not a number"),
        ("code", "AA", "row 1402: 'AA' may or may not"),
    ],
)
def test_a_late_fault_is_named_by_its_row(column, value, message, flats, tmp_path, capsys):
    text = flats.with_columns(pl.col("area").cast(pl.String), code=pl.lit("Aa"))
    text[1400, column] = value
    text.write_csv(path := tmp_path / "flats.csv")
    assert message in train(path, capsys, "--external-memory")


def test_other_formats_are_refused(tmp_path, capsys):
    (path := tmp_path / "rows.libsvm").write_text("1 0:1\n0 1:1\n")
    assert "reads CSV, TSV, Parquet" in train(path, capsys, "--external-memory", target="label")


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")]
)
def test_a_container_limits_the_memory(line, file, tmp_path):
    (tmp_path / "membership").write_text(line)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / file).write_text("4096\n")
    assert cpus.usable_memory(tmp_path, tmp_path / "membership") == 4096


def test_a_label_seen_only_in_rows_whose_target_is_marked_missing_is_no_level(tmp_path):
    (tmp_path / "t.csv").write_text("town,price\n" + "Oslo,1.5\nAlta,2.5\nBodo,NA\n" * 9)
    schema = paging.read_paged_dataset(tmp_path / "t.csv", "price", ReadOptions()).table.schema
    assert schema.categories[0].labels.tolist() == ["Alta", "Oslo"]
