"""A worker's parts, in memory and on disk."""

import gc
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

import hornbeam
from hornbeam.distributed.estimator import DistributedEstimator
from hornbeam.distributed.local_data import LocalData, checked_cache_prefix
from hornbeam.sklearn.fit_arguments import FitOptions
from tests.distributed.jobs import results

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1200, 3)).round(3)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(town=np.where(X[:, 1] > 0, "leeds", "bath"))
FRAME.loc[1100:, "town"] = "york"
CLASSES = np.array(["low", "middle", "high"])[np.digitize(X[:, 0] + X[:, 1], [-1, 1])]
FORMS = {
    "array": X.__getitem__,
    "sparse": lambda rows: csr_array(np.maximum(X[rows], 0)),
    "pandas": FRAME.iloc.__getitem__,
    "arrow": lambda rows: pa.Table.from_pandas(FRAME.iloc[rows], preserve_index=False),
}


class Classifier(DistributedEstimator, hornbeam.XGBClassifier):
    pass


def fitted(form, bounds, cache_prefix, **options):
    """Each worker trains on its rows in batches of 200, and only the first has rows to evaluate on."""

    def local_data(start, stop):
        batches = (slice(first, min(first + 200, stop)) for first in range(start, stop, 200))
        parts = ({"data": FORMS[form](rows), "label": CLASSES[rows], "weight": 1 + X[rows, 2] ** 2} for rows in batches)
        return LocalData.from_parts(parts, {}, cache_prefix)

    def work(rank):
        data_sets = [local_data(bounds[rank], bounds[rank + 1]), local_data(0, 0 if rank else 300)]
        booster, history = Classifier(n_estimators=3, n_jobs=1, **options)._fit_local([0, 1], FitOptions(), data_sets)
        return booster.get_dump(with_stats=True), history

    return results(len(bounds) - 1, work)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bounds", [(0, 1200), (0, 500, 500, 1200)])
@pytest.mark.parametrize("options", [{}, {"validation_fraction": 0.2, "max_bin": 32, "subsample": 0.8}])
def test_the_model_from_disk_is_that_from_memory(tmp_path, form, bounds, options):
    assert fitted(form, bounds, str(tmp_path), **options) == fitted(form, bounds, None, **options)
    assert not list(tmp_path.iterdir())


def test_a_part_leaves_memory_once_it_is_on_disk(tmp_path):
    local = LocalData({}, str(tmp_path))
    features = X.copy()
    reference = weakref.ref(features)
    with local.filling():
        local.append({"data": features, "label": X[:, 0]})
    del features
    gc.collect()
    assert reference() is None
    matrix = local.take_matrix()
    assert matrix.num_row() == len(X)
    with pytest.raises(ValueError, match="needs all of the table in memory"):
        matrix.get_data()


def test_a_bad_cache_prefix_is_named(tmp_path):
    with pytest.raises(OSError, match=r"cannot write pages to .*absent"):
        LocalData({}, str(tmp_path / "absent" / "pages"))
    with pytest.raises(ValueError, match="cache_prefix must name a folder"):
        checked_cache_prefix(True)
