"""The report's statistics, against scikit-learn's or a slow and obvious version."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from hornbeam.reporting.losses import ABSOLUTE_ERROR, Loss
from hornbeam.reporting.outcomes import Outcomes, ThresholdCurve, by_period, by_tenth, gini, tenths_of


def claims(n_rows, n_rates=50):
    """Counts, predicted by their true means."""
    random = np.random.default_rng(0)
    rates = random.choice(random.lognormal(-1, 0.7, n_rates).astype(np.float32), n_rows)
    exposures = random.uniform(0.02, 1, n_rows)
    means = rates * exposures
    return Outcomes(random.poisson(means) * 1.0, means, random.integers(1, 4, n_rows) * 1.0, exposures)


@pytest.fixture
def flags():
    random = np.random.default_rng(0)
    probabilities = random.uniform(size=500).round(2)
    labels = random.binomial(1, probabilities) * 1.0
    return Outcomes(labels, probabilities, random.uniform(0.1, 3, 500), np.ones(500))


def test_the_curves_are_those_of_scikit_learn(flags):
    curve = ThresholdCurve.of(flags)
    given = flags.labels, flags.predictions
    expected = metrics.roc_curve(*given, sample_weight=flags.weights, drop_intermediate=False)
    np.testing.assert_allclose([curve.false_positive_rate, curve.recall, curve.thresholds], expected)
    assert curve.roc_area == pytest.approx(metrics.roc_auc_score(*given, sample_weight=flags.weights))
    assert curve.average_precision == pytest.approx(
        metrics.average_precision_score(*given, sample_weight=flags.weights)
    )


@pytest.mark.parametrize("threshold", [0, 0.3, 0.555, 0.9])
def test_a_threshold_flags_the_rows_at_or_above_it(flags, threshold):
    curve = ThresholdCurve.of(flags)
    for name in ("precision", "recall", "f1", "accuracy"):
        score = getattr(metrics, f"{name}_score")
        expected = score(flags.labels, flags.predictions >= threshold, sample_weight=flags.weights)
        assert getattr(curve, name)[curve.position(threshold)] == pytest.approx(expected)


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_deviances_are_those_of_scikit_learn(power):
    found = claims(300)
    found = found.take(found.labels > 0) if power == 2 else found
    expected = metrics.mean_tweedie_deviance(found.labels, found.predictions, sample_weight=found.weights, power=power)
    assert Loss("deviance", power).mean(found) == pytest.approx(expected)


def test_the_other_losses_are_those_of_scikit_learn(flags):
    given = {"y_true": flags.labels, "y_pred": flags.predictions, "sample_weight": flags.weights}
    assert ABSOLUTE_ERROR.mean(flags) == pytest.approx(metrics.mean_absolute_error(**given))
    assert Loss("squared error").mean(flags) == pytest.approx(metrics.mean_squared_error(**given))
    by_class = np.column_stack([1 - flags.predictions, flags.predictions])
    expected = metrics.log_loss(flags.labels, by_class, sample_weight=flags.weights)
    assert Loss("log loss").mean(Outcomes(flags.labels, by_class, flags.weights, flags.exposures)) == pytest.approx(
        expected
    )


def test_gini_compares_every_claim_with_every_unit_of_exposure():
    found = claims(300, n_rates=8)
    rates = found.rates.round(9)
    amounts = found.weights * found.labels
    pairs = amounts @ np.sign(rates[:, None] - rates) @ found.sizes
    assert gini(found) == pytest.approx(pairs / amounts.sum() / found.sizes.sum())
    constant = Outcomes(found.labels, 0.125 * found.exposures, found.weights, found.exposures)
    assert gini(constant) == pytest.approx(0, abs=1e-12)


def test_the_true_model_looks_sound_in_tenths_of_equal_exposure():
    found = claims(50_000, n_rates=5000)
    tenths = by_tenth(found)
    np.testing.assert_allclose(tenths["size"] / found.sizes.sum(), 0.1, atol=0.002)
    top = found.take(tenths_of(found) == 9)
    assert tenths["actual"][9] == pytest.approx(np.average(top.labels / top.exposures, weights=top.sizes))
    assert tenths["predicted"][9] == pytest.approx(np.average(top.rates, weights=top.sizes))
    assert tenths["error"][9] == pytest.approx(np.sqrt(top.weights**2 @ top.predictions) / top.sizes.sum(), rel=0.05)
    assert ((tenths["actual"] - tenths["predicted"]).abs() < 3 * tenths["error"]).all()


@pytest.mark.parametrize("are_dates", [True, False])
def test_many_times_are_averaged_in_periods(are_dates):
    found = claims(4800)
    hours = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(4800)]
    periods = by_period(found, pl.Series(hours if are_dates else np.arange(4800.0)))
    first = found.take(np.arange(24))
    assert periods.height in (200, 201)
    assert periods["rows"].sum() == 4800
    assert periods["predicted"][0] == pytest.approx(np.average(first.rates, weights=first.sizes))
