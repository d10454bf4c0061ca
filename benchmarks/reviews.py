"""Food reviews, scored on held-out rows: ``hornbeam train`` on the raw table, against TF-IDF with ``XGBClassifier``."""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from hornbeam.cli.main import main as run_command


def timed_command(*arguments: str) -> float:
    began = time.process_time()
    if run_command(list(arguments)):
        raise RuntimeError(f"hornbeam {arguments[0]} failed")
    return time.process_time() - began


def by_hornbeam(training: pd.DataFrame, test: pd.DataFrame) -> tuple[float, float, float]:
    """The AUC, and the CPU seconds to train and to predict. The command trains twice, since it scores itself too."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        training.to_parquet("training.parquet", index=False)
        test.to_parquet("test.parquet", index=False)
        to_train = timed_command("train", "training.parquet", "--target", "score", "--model", "model.ubj")
        to_predict = timed_command("predict", "model.ubj", "test.parquet", "--output", "out.csv", "--probabilities")
        probabilities = pd.read_csv("out.csv")["probability_great"]
    return roc_auc_score(test["score"] == "great", probabilities), to_train, to_predict


def by_tf_idf(training: pd.DataFrame, test: pd.DataFrame) -> tuple[float, float, float]:
    began = time.process_time()
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), XGBClassifier(n_jobs=1))
    model.fit(training["review"], training["score"] == "great")
    trained = time.process_time()
    probabilities = model.predict_proba(test["review"])[:, 1]
    predicted = time.process_time()
    return roc_auc_score(test["score"] == "great", probabilities), trained - began, predicted - trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, required=True, help="the folder of real tables")
    table = pd.read_parquet(parser.parse_args().tables / "food_reviews.parquet")
    training, test = train_test_split(table, test_size=0.2, stratify=table["score"], random_state=0)
    print(f"{'':24}{'AUC':>7}{'train, CPU s':>14}{'predict, CPU s':>16}")
    for name, contender in ("hornbeam train", by_hornbeam), ("TF-IDF, XGBClassifier", by_tf_idf):
        auc, to_train, to_predict = contender(training, test)
        print(f"{name:24}{auc:7.3f}{to_train:14.1f}{to_predict:16.2f}")


if __name__ == "__main__":
    main()
