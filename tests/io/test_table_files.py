import errno
import os

import polars as pl
import pytest

from hornbeam.io.formats import check_output, write_table

LABELS = pl.DataFrame({"text": ["=1+1", "@home", "-x", "-1", "+", "<=50K"], "number": [-1.5] * 6})


def test_text_in_a_csv_is_no_formula(tmp_path):
    assert write_table([LABELS], tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written["text"].to_list() == ["'=1+1", "'@home", "'-x", "-1", "+", "<=50K"]
    assert written["number"].equals(LABELS["number"])


def test_parquet_keeps_text_unchanged(tmp_path):
    assert not write_table([LABELS], tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(LABELS)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_table([LABELS], tmp_path / "out.csv")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "old"}


def test_an_input_is_not_an_output_under_any_name(tmp_path):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to("in.csv")
    with pytest.raises(ValueError, match="also an input"):
        check_output(tmp_path / "link.csv", [tmp_path / "in.csv"])
