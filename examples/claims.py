"""From a raw table of insurance claims to tuned predictions by id: python -m examples.claims FOLDER [ROWS].

The table is a generated look-alike of Kaggle's Allstate Claims Severity: 116 text columns, 14 numbers
and a skewed `loss`, scored by MAE. Its errors are not comparable with published ones.
"""

import sys
from pathlib import Path

from benchmarks.generated import claims_table
from examples.shell import hornbeam


def main(folder: Path, n_rows: int = 30_000) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    known, new, model = folder / "claims.csv", folder / "new-claims.csv", folder / "claims.json"
    table = claims_table(n_rows + n_rows // 4).round({"loss": 2}).rename_axis("id")
    table[:n_rows].to_csv(known)
    table[n_rows:].drop(columns="loss").to_csv(new)

    hornbeam("explore", known, "--target", "loss")
    job = (known, "--target", "loss", "--metric", "mae", "--param", "target_transform=log")
    hornbeam("cv", *job)
    hornbeam("tune", *job, "--model", model, "--report", folder / "claims.html")
    hornbeam("predict", model, new, "--output", folder / "predictions.csv", "--id", "id")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
