"""Rows of totals are left out wherever they stand and whatever they are called, and ordinary rows never are."""

import os
import threading

import numpy as np
import polars as pl
import pytest

from hornbeam.io import delimited
from hornbeam.io.formats import read_parts, read_source
from hornbeam.io.source import ReadOptions
from hornbeam.io.totals import parts


class Total(list):
    """A row that must be left out."""


@pytest.fixture
def left_out(tmp_path, monkeypatch):
    """The positions of the rows that are left out, which are the same for a whole read and for one in parts."""
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 2000)

    def left_out(rows, separator=",", **options):
        lines = [[f"c{j}" for j in range(len(rows[0]))], *rows]
        (path := tmp_path / "t.csv").write_text("".join(separator.join(map(str, line)) + "\n" for line in lines))
        whole = read_source(path, ReadOptions(**options))
        in_parts = list(read_parts(path, ReadOptions(**options), 2000))
        assert pl.concat(part.frame for part in in_parts).equals(whole.frame)
        assert list(in_parts[-1].notes) == list(whole.notes)
        return sorted({*range(len(rows))} - {*(whole.rows - 2)})

    return left_out


def totals_in(rows):
    return [position for position, row in enumerate(rows) if isinstance(row, Total)]


def layouts(label, group_size):
    random = np.random.default_rng(0)

    def group(n_rows):
        amounts = random.lognormal(4, 1, n_rows).round(2)
        return [[f"shop {random.integers(999)}", int(random.integers(1, 99)), amount] for amount in amounts]

    def total(*groups):
        rows = [row for each in groups for row in each]
        return Total([label(random), sum(row[1] for row in rows), round(sum(row[2] for row in rows), 2)])

    a, b, c, d = (group(group_size + extra) for extra in (3, 0, 5, 1))
    closed = [*a, total(a), *b, total(b), *c, total(c), *d, total(d)]
    grand = total(a, b, c, d)
    return {
        "last": [*a, total(a)],
        "first": [total(a), *a],
        "first and last": [total(a), *a, total(a)],
        "above a note": [*a, total(a), ["Source: a survey", "", ""]],
        "above later rows": [*a, *b, total(a, b), *c],
        "subtotals": closed,
        "subtotals and total": [*closed, grand],
        "total above subtotals": [grand, *closed],
        "headings": [grand, total(a), *a, total(b), *b, total(c), *c, total(d), *d],
        "three levels": [*a, total(a), *b, total(b), total(a, b), *c, total(c), *d, total(d), total(c, d), grand],
    }


LABELS = {
    "English": lambda _: "Total",
    "unknown word": lambda _: "Cyfanswm",
    "empty": lambda _: "",
    "each its own": lambda random: f"region {random.integers(10**6)}",
}


@pytest.mark.parametrize("group_size", [8, 700])
@pytest.mark.parametrize("label", LABELS.values(), ids=LABELS)
def test_totals_are_found_anywhere_under_any_label(left_out, label, group_size):
    for name, rows in layouts(label, group_size).items():
        assert left_out(rows) == totals_in(rows), name


@pytest.mark.parametrize("label", ["Total", "Yhteensä", "合计", "Итого:", "Grand total"])
def test_a_known_label_settles_small_sums(left_out, label):
    rows = [["a", 1], ["b", 2], [label, 3], ["c", 3], [label, 3], [label, 6]]
    assert left_out(rows) == [2, 4, 5]
    assert left_out(rows, totals="keep") == []


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (";", ["1.204,50", "950,25", "21.558,00", "17,10", "23.729,85"]),
        (";", ["1.204", "950", "21.558", "17", "23.729"]),
        (";", ["1 204,5 €", "950,2 €", "21 558,0 €", "17,1 €", "23 729,8 €"]),
        (",", ['"$1,204.50"', "($950.25)", '"$21,558.00"', "$17.10", '"$21,829.35"']),
        (",", ["1204.5", "950.3", "21558.0", "17.1", "23730.0"]),  # each was rounded on its own
    ],
)
def test_sums_are_read_as_people_write_numbers(left_out, separator, cells):
    rows = [[name, cell, n] for name, cell, n in zip("abcde", cells, [312, 45, 877, 161, 1395], strict=True)]
    assert left_out(rows, separator) == [4]
    assert left_out([row[:2] for row in rows], separator, totals="drop") == [4]


@pytest.mark.parametrize(("n_rows", "place"), [(20, 7), (3000, 2980)])
@pytest.mark.parametrize("label", ["Total", "World"])
def test_a_total_may_be_sorted_among_the_rows_that_it_sums(left_out, label, n_rows, place):
    amounts = np.random.default_rng(0).integers(10, 999, (n_rows, 2))
    rows = [[f"place {i}", *each] for i, each in enumerate(amounts.tolist())]
    rows.insert(place, [label, *amounts.sum(axis=0).tolist()])
    assert left_out(rows) == [place]


def test_a_sorted_total_in_an_earlier_part_is_put_to_the_user(left_out):
    amounts = np.random.default_rng(0).integers(10, 999, 3000).tolist()
    rows = [[each] for each in (*amounts[:1000], sum(amounts), *amounts[1000:])]
    with pytest.raises(ValueError, match="row 1002 looks like a row of totals"):
        left_out(rows)
    assert left_out(rows, totals="drop") == [1000]


def test_shuffled_powers_of_two_have_no_total(left_out):
    assert left_out(2 ** np.random.default_rng(0).permutation(36)[:, None]) == []


def test_a_total_may_leave_some_columns_unsummed(left_out):
    rows = [[2001 + i, 17.5 + i % 4, 100.25 + i * i] for i in range(12)]
    assert left_out([*rows, ["all years", 19.0, sum(row[2] for row in rows)]]) == [12]


def test_large_groups_are_found_although_the_last_column_is_not_summed(left_out):
    amounts = np.random.default_rng(0).integers(1, 999, (3, 900)).tolist()
    rows = [row for group in amounts for row in (*(["a", each, 2024] for each in group), Total(["b", sum(group), ""]))]
    assert left_out(rows) == totals_in(rows)
    ordinary = [["a", each] for each in amounts[0]]
    assert left_out([*ordinary, ["Mean", np.mean(amounts[0]).round(1)]], totals="drop") == [900]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_pipe_is_searched_too(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 2000)
    os.mkfifo(pipe := tmp_path / "t.csv")
    amounts = np.random.default_rng(0).integers(1, 999, 3000).tolist()
    text = "".join(f"{cell}\n" for cell in ["amount", sum(amounts), *amounts])
    threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
    frame = pl.concat(part.frame for part in read_parts(pipe, ReadOptions(), 2000))
    assert frame["amount"].cast(int).to_list() == amounts


@pytest.mark.parametrize("last", [["Total", 9999], ["Average", 30]])
def test_a_summary_that_is_no_sum_is_put_to_the_user(left_out, last):
    rows = [["a", 10], ["b", 25], ["c", 55], last]
    with pytest.raises(ValueError, match=r"row 5 looks like a row of totals.*totals='drop'.*totals='keep'"):
        left_out(rows)
    assert left_out(rows, totals="drop") == [3]
    assert left_out(rows, totals="keep") == left_out(rows, skip_footer=0) == []


def ledger(n_customers, columns):
    """Each customer's invoices, and then a payment of their sum, with these further columns."""
    random = np.random.default_rng(0)
    rows = []
    for customer in range(n_customers):
        amounts = (random.integers(1000, 90000, random.integers(2, 6)) / 100).tolist()
        for kind, amount in [*(("invoice", each) for each in amounts), ("payment", round(sum(amounts), 2))]:
            cells = {
                "date": np.datetime64("2023-01-01") + np.timedelta64(len(rows), "D"),
                "age": random.integers(20, 60),
                "days": round(random.normal(50 if kind == "payment" else 10, 3), 1),
                "clerk": random.choice(["Ann", "Bob", "Cy", "Di", "Ed"]),
                "gross": round(amount * 1.2, 2),
                "product": "" if kind == "payment" else "paper",
            }
            rows.append([f"c{customer}", kind, amount, *(cells[name] for name in columns.split())])
    return rows


@pytest.mark.parametrize("n_customers", [10, 150])
@pytest.mark.parametrize("columns", ["date age days", "clerk age days", "gross date clerk age days"])
def test_payments_with_values_of_their_own_are_data(left_out, n_customers, columns):
    rows = ledger(n_customers, columns)
    assert left_out(rows) == left_out(rows[::-1]) == left_out(rows, totals="drop") == []


@pytest.mark.parametrize("columns", ["date", "age", "clerk", "gross date", "product date age days"])
def test_payments_that_may_be_totals_are_put_to_the_user(left_out, columns):
    with pytest.raises(ValueError, match="looks like a row of totals"):
        left_out(ledger(40, columns))


@pytest.mark.parametrize("n_customers", [10, 150])
def test_the_total_of_a_ledger_is_left_out_and_its_payments_are_not(left_out, n_customers):
    rows = ledger(n_customers, "date age days")
    total = ["Total", "", round(sum(row[2] for row in rows), 2), "", "", ""]
    assert left_out([*rows, total]) == [len(rows)]


@pytest.mark.parametrize("label", LABELS.values(), ids=LABELS)
def test_subtotals_may_hold_means_ratios_counts_and_their_group_s_values(left_out, label):
    random = np.random.default_rng(0)
    rows = []
    for month in range(1, 13):
        units = random.integers(1, 99, random.integers(2, 6))
        sales = (units * random.uniform(5, 20, len(units))).round(2)
        ages = random.integers(20, 60, len(units))
        for day, (n, amount, age) in enumerate(zip(units, sales, ages, strict=True), 1):
            rows.append(["shop", f"2023-{month}-{day}", month, amount, round(amount / n, 2), age, age, 1 + age % 2])
        figures = [sales.sum().round(2), round(sales.sum() / units.sum(), 2), ages.mean().round(), ages.max()]
        rows.append(Total([label(random), rows[-1][1], month, *figures, len(units)]))
    assert left_out(rows) == totals_in(rows)


STATISTICS = {
    "Total": np.sum,
    "Average": np.mean,
    "Average per shop": np.mean,
    "Mittelwert": np.mean,
    "Median": np.median,
    "Std": lambda column: np.std(column, ddof=1),
    "Std. dev.": np.std,
    "Min": np.min,
    "Max": np.max,
    "Count": len,
    "25%": lambda column: np.quantile(column, 0.25),
    "Skew": lambda _: 0.37,
}


def shops(n_rows, n_columns=3, seed=0):
    numbers = np.random.default_rng(seed).integers(30, 3000, (n_rows, n_columns))
    return [[f"s{i % 40}", *each] for i, each in enumerate(numbers.tolist())]


def summaries(rows, labels):
    columns = list(zip(*rows, strict=True))[1:]
    return [Total([label, *(round(STATISTICS[label](column), 2) for column in columns)]) for label in labels]


@pytest.mark.parametrize("n_rows", [20, 700])
@pytest.mark.parametrize(
    "labels",
    [
        ["Total", "Average", "Median", "Std", "Min", "Max"],
        ["Total", "Count"],
        ["Count", "Total"],
        ["Average", "Max"],
        ["Min", "Max"],
        ["Min", "Max", "Average", "Total"],
        ["Count", "Mittelwert", "Std. dev.", "25%"],
        ["Average per shop", "Total"],
    ],
    ids="-".join,
)
def test_rows_of_statistics_are_left_out(left_out, labels, n_rows):
    data = shops(n_rows)
    footer = summaries(data, labels)
    numbered = [[i, *row[1:]] for i, row in enumerate(data)]
    for rows in [*data, *footer], [*footer, *data], [*data, *footer, ["Source", "", "", ""]], [*numbered, *footer]:
        assert left_out(rows) == left_out(rows, totals="drop") == totals_in(rows)
    assert left_out([*data, *footer], totals="keep") == []


def test_statistics_may_fill_one_column_of_a_large_table(left_out):
    data = shops(700, n_columns=10)
    footer = [[row[0], *[""] * 7, row[8], "", ""] for row in summaries(data, ["Average", "Median", "Max"])]
    assert left_out([*data, *footer]) == [700, 701, 702]


@pytest.mark.parametrize("labels", [["Total", "Average"], ["Min", "Max", "Total"], ["Average"]], ids="-".join)
@pytest.mark.parametrize("group_size", [6, 300])
def test_each_group_may_have_its_statistics(left_out, labels, group_size):
    groups = [shops(group_size + seed, seed=seed) for seed in range(4)]
    rows = [row for group in groups for row in (*group, *summaries(group, labels))]
    # In parts, the first large group has been read before its statistics are known for what they are.
    options = {"totals": "drop"} if group_size > 100 else {}
    assert left_out(rows, **options) == totals_in(rows)
    rows += summaries([row for group in groups for row in group], labels)
    assert left_out(rows, **options) == totals_in(rows)


@pytest.mark.parametrize("label", ["Total", "Cyfanswm"])
def test_statistics_may_follow_subtotals(left_out, label):
    groups = [shops(8, seed=seed) for seed in range(4)]
    rows = [row for group in groups for row in (*group, Total([label, *summaries(group, ["Total"])[0][1:]]))]
    rows += summaries([row for group in groups for row in group], ["Average", "Min", "Max"])
    assert left_out(rows) == totals_in(rows)


@pytest.mark.parametrize("labels", [["Max"], ["Median"], ["Count"], ["Average", "Skew", "Max"]], ids="-".join)
def test_a_lone_or_unknown_statistic_is_put_to_the_user(left_out, labels):
    rows = [*shops(30), *summaries(shops(30), labels)]
    with pytest.raises(ValueError, match="looks like a row of totals"):
        left_out(rows)
    assert left_out(rows, totals="drop") == totals_in(rows)


@pytest.mark.parametrize("names", [["Max"], ["Min"], ["Min", "Max"], ["Max Weber"], ["N"], ["Average"]], ids="-".join)
def test_a_record_may_be_named_like_a_statistic(left_out, names):
    data = shops(40)
    for row, name in zip(data[-len(names) :], names, strict=True):
        row[0] = name
    assert left_out(data) == left_out(data[::-1]) == []
    for labels in ["Total"], ["Average", "Total"], ["Median", "Count"]:
        rows = [*data, *summaries(data, labels)]
        assert left_out(rows) == totals_in(rows)


@pytest.mark.parametrize("n_rows", [10, 700])
def test_max_may_tie_for_the_top_grade(left_out, n_rows):
    data = [*([f"pupil {i}", 1 + i * i % 7 % 5] for i in range(n_rows)), ["Max", 5]]
    assert left_out(data) == []
    assert left_out([*data, *summaries(data, ["Total", "Average"])], totals="drop") == [n_rows + 1, n_rows + 2]


def test_a_label_of_a_statistic_needs_rows_of_numbers(left_out):
    assert left_out([["Max", "", 1], ["Min", "", ""], ["Mean", "", ""]]) == []


def test_a_category_may_be_named_like_a_statistic(left_out):
    random = np.random.default_rng(0)
    for _ in range(60):
        numbers = random.integers(0, random.choice([2, 5, 100]), (random.choice([30, 200]), random.integers(1, 4)))
        levels = ["Good", "Poor", "Fair", random.choice(["Average", "max", "min", "median", "N"])]
        assert left_out([[random.choice(levels), *row] for row in numbers.tolist()]) == []


def test_the_total_row_of_an_excel_table_is_left_out_although_it_was_never_computed(tmp_path):
    table = pl.DataFrame({"name": ["a", "b", "c"], "n": [4, 9, 0]})
    for column_totals in True, False:
        table.write_excel(tmp_path / "t.xlsx", column_totals=column_totals)
        assert read_source(tmp_path / "t.xlsx", ReadOptions()).frame.equals(table)


def test_the_rows_are_reported(tmp_path):
    (tmp_path / "t.csv").write_text("Sales\n\nname,n\na,1\nb,2\nTotal,3\nc,3\nTotal,3\nTotal,6\n")
    notes = list(read_source(tmp_path / "t.csv", ReadOptions()).notes)
    assert notes[-1] == "Totals of other rows are left out, unless totals='keep' is given (3 rows): 6, 8, 9."


def fibonacci(n_rows, first, second):
    values = [first, second]
    while len(values) < n_rows:
        values.append(values[-1] + values[-2])
    return np.array(values)


@pytest.mark.parametrize("n_rows", [4, 6, 9, 30])
def test_sequences_have_no_totals(left_out, n_rows):
    count = np.arange(n_rows)
    tables = [
        [fibonacci(n_rows, 1, 1)],
        [fibonacci(n_rows, 137, 412), fibonacci(n_rows, 305, 88), fibonacci(n_rows, 71, 953)],
        [2**count, 3.17 * 2**count],
        [(count + 1) / 3, (count + 1) / 7, count / 9],
        [count % 3 + 1, (count % 3 + 1) * 12.37],
        [137 + count % 5, np.cumsum(137 + count % 5)],
    ]
    for columns in tables:
        rows = np.column_stack(columns).tolist()
        assert left_out(rows) == left_out(rows[::-1]) == []


def test_small_whole_numbers_and_a_level_named_total_are_ordinary(left_out):
    random = np.random.default_rng(0)
    for _ in range(100):
        rows = random.integers(0, random.choice([4, 10, 100]), (random.integers(4, 30), random.integers(1, 5))).tolist()
        assert left_out(rows) == []
        assert left_out([[["Shell", "Total", "BP"][i % 3], *row] for i, row in enumerate(rows * 3)]) == []
    assert left_out([["Shell", 380], ["BP", 240], ["Eni", 130], ["Total", 260]]) == []


@pytest.mark.parametrize(
    "column",
    [
        lambda counts: (counts * 0.2).astype(np.float32).astype(float),
        lambda counts: np.sin(counts * np.pi / 6),
        lambda counts: np.log1p(counts % 8),
    ],
    ids=["float32 tenths", "sines", "logarithms"],
)
def test_few_values_with_many_digits_add_up_by_chance(left_out, column):
    random = np.random.default_rng(0)
    for _ in range(60):
        assert left_out(column(random.integers(0, 24, (random.choice([8, 20]), 2))).tolist()) == []


def test_a_large_ordinary_table_is_not_searched(left_out, monkeypatch):
    heights = []
    find_totals = parts.find_totals
    monkeypatch.setattr(parts, "find_totals", lambda *table: heights.append(len(table[0])) or find_totals(*table))
    random = np.random.default_rng(0)
    columns = np.arange(5000), random.normal(size=5000), random.integers(0, 2, 5000), random.lognormal(size=5000)
    assert left_out(np.column_stack(columns).round(3).tolist()) == []
    assert max(heights) == 500


def test_real_tables_have_no_totals(shared_data, tmp_path):
    for path in sorted(shared_data.rglob("*.parquet")):
        for n_rows in 6, 1000:
            table = pl.read_parquet(path, n_rows=n_rows)
            table.write_csv(tmp_path / "t.csv")
            assert read_source(tmp_path / "t.csv", ReadOptions()).frame.shape == table.shape, path.name
