"""The derivatives of the robust, count and survival losses, against plain float64 versions of the losses."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import huber

from hornbeam.learner.objectives.base import ObjectiveSettings, TrainingLabels
from hornbeam.learner.objectives.quantiles import weighted_quantiles
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.runtime.parallel.team import Team

N_ROWS = 9001  # two blocks and a part
NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def derivatives(name, margins, labels, weights=None, **settings):
    objective = OBJECTIVES[name](ObjectiveSettings(**settings))
    margins, labels = (np.atleast_2d(values).astype("f4") for values in (margins, labels))
    results = []
    for n_threads in (1, 3):
        state = objective.bind(margins, TrainingLabels(labels, weights))
        state.compute(Team(n_threads), 0, 0)
        results.append(np.array([state.gradients, state.hessians]).squeeze())
    np.testing.assert_array_equal(*results)
    return results[0]


def differences(loss, margins, direction=1.0, step=1e-4):
    below, at, above = (loss(margins + sign * step * direction) for sign in (-1, 0, 1))
    return (above - below) / (2 * step), (above - 2 * at + below) / step**2


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return rng.uniform(-0.5, 2, N_ROWS), rng.uniform(0.1, 4, N_ROWS), rng.uniform(0.5, 2, N_ROWS).astype("f4")


def tweedie(power):
    return lambda m, y: np.exp((2 - power) * m) / (2 - power) - y * np.exp((1 - power) * m) / (1 - power)


@pytest.mark.parametrize(
    ("name", "settings", "loss", "is_newton"),
    [
        ("count:poisson", {}, lambda m, y: np.exp(m) - y * m, False),
        ("reg:gamma", {}, lambda m, y: m + y * np.exp(-m), False),
        ("reg:tweedie", {}, tweedie(1.5), True),
        ("reg:tweedie", {"tweedie_variance_power": 1.2}, tweedie(1.2), False),
        ("reg:pseudohubererror", {"huber_slope": 2}, lambda m, y: 4 * np.sqrt(1 + (m - y) ** 2 / 4), False),
        ("reg:expectileerror", {"expectile_alpha": [0.8]}, lambda m, y: abs(0.8 - (m > y)) * (m - y) ** 2 / 2, False),
    ],
)
def test_gradients_match_finite_differences(rows, name, settings, loss, is_newton):
    margins, labels, weights = rows
    gradients, hessians = derivatives(name, margins, labels, weights, **settings)
    first, second = differences(lambda m: weights * loss(m, labels), margins)
    np.testing.assert_allclose(gradients, first, rtol=1e-5, atol=3e-5)
    assert (hessians > 0).all()
    if is_newton:
        np.testing.assert_allclose(hessians, second, rtol=1e-4)


def test_hinge_gradients_are_those_of_the_rounded_loss(rows):
    margins, sides = rows[0], np.where(rows[1] > 2, 1, -1)
    first, _ = differences(lambda m: huber(1, np.maximum(1 - sides * m, 0)), margins)
    np.testing.assert_allclose(derivatives("binary:hinge", margins, sides > 0)[0], first, atol=3e-5)


def test_squared_log_gradients_are_a_multiple_of_the_true_ones_and_never_overshoot(rows):
    margins, labels, weights = rows
    gradients, hessians = derivatives("reg:squaredlogerror", margins, labels, weights)
    first, _ = differences(lambda m: weights * (np.log1p(m) - np.log1p(labels)) ** 2 / 2, margins)
    scale = np.exp(2 * np.average(np.log1p(labels), weights=weights))
    np.testing.assert_allclose(gradients, scale * first, rtol=1e-5, atol=1e-5)
    assert (abs(gradients / hessians) <= 1.01 * abs(margins - labels) + 1e-6).all()


@pytest.mark.parametrize(("name", "level"), [("reg:absoluteerror", 0.5), ("reg:quantileerror", 0.3)])
def test_absolute_and_quantile_gradients_start_as_a_multiple_of_the_true_ones(rows, name, level):
    margins, labels, weights = rows
    gradients, hessians = derivatives(name, *rows, quantile_alpha=[level])
    off_the_kink = abs(margins - labels) > 0.01
    multiples = (gradients / (weights * ((margins > labels) - level)))[off_the_kink]
    np.testing.assert_allclose(multiples, multiples[0], rtol=1e-4)
    assert multiples[0] == pytest.approx(2 * np.median(abs(labels - np.median(labels))), rel=0.25)
    np.testing.assert_array_equal(hessians, weights)


def test_a_wide_gap_between_expectiles_takes_the_gradient_that_the_level_below_lacks(rows):
    labels, weights = 40 * rows[1], rows[2]
    margins = np.random.default_rng(1).uniform(20, 40, (3, N_ROWS))
    levels = np.array([[0.2], [0.5], [0.9]])
    own, _ = differences(lambda m: weights * abs(levels - (m > labels)) * (m - labels) ** 2 / 2, margins.cumsum(axis=0))
    gradients, _ = derivatives("reg:expectileerror", margins, [labels] * 3, weights, expectile_alpha=[0.2, 0.5, 0.9])
    np.testing.assert_allclose(gradients.cumsum(axis=0), own, atol=1e-4)


def test_cox_derivatives_match_finite_differences_with_tied_times():
    rng = np.random.default_rng(2)
    margins, times, is_event = rng.normal(size=N_ROWS), rng.integers(1, 30, N_ROWS), rng.random(N_ROWS) < 0.6
    at_risk, n_events = times >= np.arange(1, 30)[:, None], np.bincount(times[is_event])[1:]
    gradients, hessians = derivatives("survival:cox", margins, np.where(is_event, times, -times))
    for row in range(20):
        direction = np.arange(N_ROWS) == row
        first, second = differences(
            lambda m: n_events @ np.log(at_risk @ np.exp(m)) - m @ is_event, margins, direction, 1e-2
        )
        wanted = first, max(second, abs(first) / 4)
        np.testing.assert_allclose([gradients[row], hessians[row]], wanted, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("noise", NOISES)
def test_aft_derivatives_match_finite_differences_under_every_censoring(noise):
    rng, law = np.random.default_rng(3), NOISES[noise]
    margins, lower = rng.uniform(-1.5, 1.5, (2, N_ROWS)).astype("f4").astype("f8")
    upper = lower + rng.choice([0, 0.001, 0.1, 1, np.inf], N_ROWS)
    lower[(rng.random(N_ROWS) < 0.2) & (upper < np.inf)] = -np.inf

    def loss(m):
        a, b = (lower - m) / 1.5, (upper - m) / 1.5
        return -np.log(np.where(a == b, law.pdf(np.clip(a, -9, 9)), law.sf(a) - law.sf(b)))

    found = derivatives(
        "survival:aft", margins, [lower, upper], aft_loss_distribution=noise, aft_loss_distribution_scale=1.5
    )
    first, second = differences(loss, margins, step=1e-2)
    least = np.minimum(abs(first) / 1.5 / 4, 1 / 1.5**2)
    np.testing.assert_allclose(found, [first, np.maximum(second, least)], rtol=1e-3, atol=5e-4)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("bounds", [(0, 0), (0, 1), (0, 0.04), (0, np.inf), (-np.inf, 0)], ids=str)
def test_aft_pulls_a_distant_margin_towards_its_bounds(noise, bounds):
    margins = np.array([-1e4, -200, -70, -25, -7, 7, 25, 70, 200, 1e4])
    labels = np.repeat(np.array(bounds)[:, None], len(margins), 1)
    gradients, hessians = derivatives("survival:aft", margins, labels, aft_loss_distribution=noise)
    pulls = (margins > bounds[1]).astype(int) - (margins < bounds[0])
    np.testing.assert_array_equal(np.sign(gradients) * (abs(gradients) > 0.5), pulls)
    assert ((hessians > 0) & (hessians <= 1 + abs(gradients))).all()
    assert (abs(gradients) <= 45 * hessians).all()


def test_weighted_quantiles_are_those_of_repeated_rows():
    rng, levels = np.random.default_rng(4), [0, 0.1, 0.5, 0.77, 1]
    values, counts = rng.normal(size=500), rng.integers(3, size=500)
    wanted = np.quantile(values.repeat(counts), levels, method="inverted_cdf")
    np.testing.assert_array_equal(weighted_quantiles(values, counts.astype("f4"), levels), wanted)
    np.testing.assert_array_equal(weighted_quantiles(values.repeat(counts), None, levels), wanted)
