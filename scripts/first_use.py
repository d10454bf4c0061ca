"""A new user's first jobs, in the working folder. check_release.py runs it where Hornbeam has no extras."""

import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse

import hornbeam
from hornbeam.runtime.jit.cache import PRECOMPILED
from hornbeam.runtime.jit.decorators import all_entry_points


def command(line: str, status: int = 0) -> str:
    program = Path(sys.executable).with_name("hornbeam")
    done = subprocess.run([program, *line.split()], capture_output=True, text=True, check=False)
    assert done.returncode == status, f"hornbeam {line}:\n{done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def flats(n_rows: int, seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    area, town = random.uniform(25, 160, n_rows).round(1), random.choice(["Ayr", "Bath", "Ely"], n_rows)
    price = area * np.where(town == "Bath", 5, 3) + random.normal(0, 10, n_rows)
    return pl.DataFrame({"id": np.arange(n_rows), "area": area, "town": town, "price": price})


def assert_learned(predictions: np.ndarray, table: pl.DataFrame) -> None:
    prices = table["price"].to_numpy()
    assert np.mean((predictions - prices) ** 2) < 0.02 * prices.var()


def fit_without_compiling(table: pl.DataFrame) -> None:
    """The cache is empty, so the code must have come with the package."""
    booster = hornbeam.train({}, hornbeam.DMatrix(table["area", "town"], table["price"]), 100)
    assert_learned(booster.inplace_predict(table), table)
    compiled = [entry.cache.name for entry in all_entry_points if entry.cache.folder not in (None, PRECOMPILED)]
    assert not compiled, f"the package came without the code of {compiled}"


def use_the_commands(known: pl.DataFrame, new: pl.DataFrame) -> None:
    known.write_csv("flats.csv")
    new.drop("price").write_csv("new-flats.csv")
    assert command("--version").split() == ["hornbeam", version("hornbeam")]
    command("train flats.csv --target price --model price.json")
    command("predict price.json new-flats.csv --output predictions.csv")
    assert_learned(pl.read_csv("predictions.csv")["prediction"].to_numpy(), new)
    assert "town" in command("inspect price.json")
    assert "town" in command("explore flats.csv --target price")


def use_the_library(known: pl.DataFrame, new: pl.DataFrame) -> hornbeam.Booster:
    matrix = hornbeam.DMatrix(known["area", "town"], known["price"])
    hornbeam.train({}, matrix, 50).save_model("model.ubj")
    booster = hornbeam.Booster(model_file="model.ubj")
    assert_learned(booster.inplace_predict(new), new)
    assert len(hornbeam.cv({}, matrix, 5)["test-rmse-mean"]) == 5
    sparse = scipy.sparse.csr_array(known["area", "town"].to_dummies("town").to_numpy())
    assert_learned(hornbeam.train({}, hornbeam.DMatrix(sparse, known["price"]), 50).inplace_predict(sparse), known)
    return booster


def ask_for_extras(booster: hornbeam.Booster, table: pl.DataFrame) -> None:
    """Each feature must name what it lacks."""
    Path("flats.xlsx").write_bytes(b"PK")
    Path("flats.libsvm").write_text("1 0:1\n")
    lines = {
        "train flats.csv --target price --model m.json --report m.html": "jinja2",
        "tune flats.csv --target price --model m.json --strategy search": "optuna",
        "explore flats.xlsx": "python-calamine",
        "explore flats.libsvm": "scikit-learn",
    }
    for line, wanted in lines.items():
        assert wanted in (message := command(line, status=1)), message
    features: list[tuple[Callable[[], object], str]] = [
        (lambda: hornbeam.XGBRegressor, "scikit-learn"),
        (lambda: hornbeam.AutoRegressor, "scikit-learn"),
        (lambda: hornbeam.spark, "[spark]"),
        (lambda: hornbeam.dask, "[dask]"),
        (lambda: hornbeam.plot_tree(booster), "matplotlib"),
        (lambda: hornbeam.plot_importance(booster), "matplotlib"),
        (lambda: hornbeam.to_graphviz(booster), "graphviz"),
        (lambda: hornbeam.interpret.explanation(booster, table), "shap"),
        (lambda: hornbeam.train({"device": "cuda"}, hornbeam.DMatrix(table["area"], table["price"])), "cuda1"),
        (booster.trees_to_dataframe, "pandas"),
        (booster.to_xgboost, "xgboost"),
    ]
    for feature, wanted in features:
        try:
            message = f"{feature()} came without {wanted}"
        except (ModuleNotFoundError, ValueError) as error:
            message = str(error)
        assert wanted in message.partition("install ")[2], message


if __name__ == "__main__":
    assert Path(hornbeam.__file__).is_relative_to(sys.prefix), "this is not the installed Hornbeam"
    known, new = flats(2000, seed=0), flats(200, seed=1)
    fit_without_compiling(known)
    use_the_commands(known, new)
    ask_for_extras(use_the_library(known, new), new)
