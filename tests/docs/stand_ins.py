"""What the manual's examples take to be the reader's own: a small table of flats, in each form that they use."""

from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam

N_ROWS, N_NEW = 600, 100
TOWNS = {"Ayr": 0.6, "Bath": 1.5, "Ely": 1.0, "Hull": 0.7, "York": 1.4}


def flats_table(n_rows):
    random = np.random.default_rng(0)
    area = random.integers(25, 160, n_rows)
    rooms = area // 30 + random.integers(1, 3, n_rows)
    lift, town = random.random(n_rows) < 0.4, random.choice(list(TOWNS), n_rows)
    price = 3000 * area * pd.Series(town).map(TOWNS) * (1 + lift / 10) * random.lognormal(0, 0.15, n_rows)
    return pd.DataFrame(
        {"area": area, "rooms": rooms, "lift": lift, "town": pd.Categorical(town), "price": price.round(-3)}
    )


def supply():
    """Writes the reader's files into the working folder, and returns the reader's variables."""
    table = flats_table(N_ROWS + N_NEW).rename_axis("id")
    flats, new = table[:N_ROWS], table[N_ROWS:]
    frame, prices, new_frame = flats.drop(columns="price"), flats["price"], new.drop(columns="price")
    flats.to_csv("flats.csv")
    new.to_csv("held-out.csv")
    new_frame.to_csv("new-flats.csv")
    parts = {"flats": flats, "train/1": flats[::2], "train/2": flats[1::2], "valid/1": new}
    for name, rows in parts.items():
        Path(name).parent.mkdir(exist_ok=True)
        rows.to_parquet(f"{name}.parquet", index=False)
    is_dear = prices > prices.median()
    booster = hornbeam.train({"objective": "binary:logistic"}, hornbeam.DMatrix(frame, is_dear), 50)
    booster.save_model("model.json")
    return {
        "frame": frame,
        "prices": prices,
        "answers": np.where(is_dear, "yes", "no"),
        "new_frame": new_frame,
        "X": frame.drop(columns="town").to_numpy(np.float32),
        "y": prices.to_numpy(),
        "X_new": new_frame.drop(columns="town").to_numpy(np.float32),
        "grades": pd.qcut(prices, 4, labels=False).to_numpy(),
        "query_ids": np.arange(N_ROWS) % 30,
        "booster": booster,
    }
