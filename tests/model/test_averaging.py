import numpy as np
import pytest

import hornbeam as hb
from hornbeam.model.averaging import Calibration, average


@pytest.mark.parametrize("centre", [0, 1e9])
def test_the_margin_is_the_weighted_mean(centre):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 2)) + np.array([0, 1.7e9])  # the second column needs float64
    y = centre + np.column_stack([X[:, 0], X[:, 1] - 1.7e9])
    matrix = hb.DMatrix(X, y)
    members = [hb.train({}, matrix.slice(np.arange(start, start + 200)), n) for start, n in ((0, 3), (200, 9))]
    whole = hb.train({}, matrix, 0)
    whole._model.forest = average([each._model.forest for each in members], [0.25, 0.75], whole._model.forest)
    expected = 0.25 * members[0].predict(matrix) + 0.75 * members[1].predict(matrix)
    np.testing.assert_allclose(whole.predict(matrix), expected, rtol=0, atol=1e-5)
    assert whole.num_boosted_rounds() == 12
    gains = [each.get_score(importance_type="total_gain")["f0"] for each in (*members, whole)]
    assert gains[2] == pytest.approx(0.25 * gains[0] + 0.75 * gains[1])


@pytest.mark.parametrize("slope", [0, 0.5, 1.2])
def test_a_calibration_goes_into_the_leaves(slope):
    X = np.random.default_rng(0).normal(size=(300, 2))
    matrix = hb.DMatrix(X, np.digitize(X[:, 0], [-1, 0.5]))
    params = {"objective": "multi:softprob", "num_class": 3}
    member = hb.train(params, matrix.slice(np.arange(200)), 4)
    centre = np.array([0.3, -1, 2])
    whole = hb.train(params, matrix, 0)
    whole._model.forest = average([member._model.forest], [1], whole._model.forest, Calibration(slope, centre))
    expected = centre + slope * (member.predict(matrix, output_margin=True) - centre)
    np.testing.assert_allclose(whole.predict(matrix, output_margin=True), expected, atol=1e-5)
