"""Psychometric functions against psignifit, grid search and simulated parameters."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import ndtr, xlogy

from mne_perclearn import InputError, PsychometricFunction, UnsupportedError

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "psychometric"
CASES = json.loads((REFERENCE_DIRECTORY / "reference.json").read_text("utf-8"))
LEVELS = np.repeat([23, 32, 38, 41, 43, 47, 49, 52, 58, 67.0], 24)
TRUE_PARAMS = dict(threshold=46, sd=8, slope=0.96 / 8 / np.sqrt(2 * np.pi), lapse=0.02)


def compute_probability(x, threshold, sd, lapse):
    return lapse + (1 - 2 * lapse) * ndtr((x - threshold) / sd)


def simulate_choices(seed, x=LEVELS):
    return np.random.default_rng(seed).random(len(x)) < compute_probability(
        x, 46, 8, 0.02
    )


def compute_log_likelihood(y, *params):
    p = compute_probability(LEVELS, *params)
    return (xlogy(y, p + 1e-300) + xlogy(~y, 1 - p + 1e-300)).sum(axis=-1)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_matches_psignifit(case):
    level, k, n = pd.read_csv(REFERENCE_DIRECTORY / case["data"]).to_numpy().T
    x, y, counts = np.tile(level, 2), np.repeat([1, 0], len(level)), np.append(k, n - k)
    trials = (np.repeat(column, counts.astype(int)) for column in (x, y))
    fit, expected = (
        PsychometricFunction().fit(*trials),
        case["psignifit_binomial"]["map"],
    )
    assert fit.converged_ and fit.identified_
    assert fit.threshold_ == pytest.approx(expected["threshold"], abs=0.25)
    assert 3.2897 * fit.sd_ == pytest.approx(expected["width"], rel=0.06)
    assert fit.lapse_ == pytest.approx(expected["lambda"], abs=0.015)
    pooled = PsychometricFunction().fit(x, y, sample_weight=counts)
    pd.testing.assert_frame_equal(pooled.to_data_frame(), fit.to_data_frame())


@given(st.integers(0, 999))
def test_likelihood_exceeds_grid_search(seed):
    y = simulate_choices(seed)
    fit = PsychometricFunction().fit(LEVELS, y)
    params = fit.threshold_, fit.sd_, fit.lapse_
    assert fit.log_likelihood_ == pytest.approx(compute_log_likelihood(y, *params))
    assert_allclose(
        fit.predict_proba(LEVELS)[:, 1], compute_probability(LEVELS, *params)
    )
    difference = np.diff(
        compute_probability(fit.threshold_ + np.array([-1e-4, 1e-4]), *params)
    )
    assert fit.slope_ == pytest.approx(difference[0] / 2e-4)
    grid = np.mgrid[42:50:17j, 3:13:17j, 0:0.05:6j].reshape(3, -1, 1)
    assert compute_log_likelihood(y, *grid).max() < fit.log_likelihood_ + 1e-9


@pytest.mark.parametrize(("index", "name"), [(0, "threshold"), (1, "sd")])
def test_profile_deviance_at_limits_equals_critical_value(index, name):
    y = simulate_choices(0)
    fit = PsychometricFunction(confidence=0.9).fit(LEVELS, y)
    for limit in fit.intervals_[name]:
        bounds = [(30, 60), (1, 30), (0, 0.05)]
        bounds[index] = limit, limit
        best = minimize(
            lambda p: -compute_log_likelihood(y, *p),
            [46, 8, 0.02],
            bounds=bounds,
            tol=1e-12,
        )
        assert 2 * (fit.log_likelihood_ + best.fun) == pytest.approx(2.7055, abs=0.01)


@pytest.mark.parametrize("n_bootstrap", [0, 200])
def test_intervals_cover_true_parameters(n_bootstrap):
    x = np.tile(LEVELS, 2)
    fits = pd.concat(
        PsychometricFunction(n_bootstrap=n_bootstrap, random_state=1000 + seed)
        .fit(x, simulate_choices(seed, x))
        .to_data_frame()
        for seed in range(300)
    ).query("parameter != 'lapse'")
    true_values = fits.parameter.map(TRUE_PARAMS)
    assert_allclose(
        (fits.estimate / true_values).groupby(fits.parameter).median(), 1, atol=0.03
    )
    covered = true_values.between(fits.lower, fits.upper).groupby(fits.parameter).mean()
    assert covered.between(0.9, 0.99).all()
    spread = fits.groupby("parameter").agg(dict(estimate="std", se="mean"))
    assert_allclose(spread.se, spread.estimate, rtol=0.2)


@given(st.integers(0, 999), st.integers(-6, 6), st.sampled_from([-1, 1]))
def test_invariant_to_units_direction_and_labels(seed, power, sign):
    y, scale = simulate_choices(seed), sign * 10.0**power
    fit = PsychometricFunction().fit(LEVELS, y)
    rescaled = PsychometricFunction().fit(
        scale * (LEVELS - 500), np.where(y, "face", "car")
    )
    assert rescaled.threshold_ / scale + 500 == pytest.approx(fit.threshold_, abs=1e-3)
    assert rescaled.slope_ * scale == pytest.approx(fit.slope_, rel=1e-3)
    assert_allclose(
        np.divide(rescaled.intervals_["sd"], abs(scale)),
        fit.intervals_["sd"],
        rtol=0.01,
    )
    assert rescaled.predict([scale * (90 - 500)]).tolist() == ["face"]


@pytest.mark.parametrize("n_bootstrap", [0, 100])
@pytest.mark.parametrize(
    "y",
    [LEVELS > 45, LEVELS > 0, LEVELS < 0, np.arange(240) % 2],
    ids=["step", "ones", "zeros", "chance"],
)
def test_degenerate_choices_give_finite_unidentified_fit(y, n_bootstrap):
    fit = PsychometricFunction(n_bootstrap=n_bootstrap).fit(LEVELS, y)
    assert np.isfinite([*fit.params_.values(), fit.log_likelihood_]).all()
    assert not fit.identified_ and not fit.params_identified_["sd"]
    assert_allclose(fit.predict_proba(LEVELS)[:, 1].mean(), y.mean(), atol=1e-3)
    assert "Not identified" in fit.plot(show=False).axes[0].get_title("right")


def test_max_lapse_bounds_the_lapse_rate():
    y = np.random.default_rng(0).random(2400) < compute_probability(
        np.tile(LEVELS, 10), 46, 4, 0.15
    )
    lapses = [
        PsychometricFunction(max_lapse=m).fit(np.tile(LEVELS, 10), y).lapse_
        for m in (0, 0.05, 0.3)
    ]
    assert_allclose(lapses, [0, 0.05, 0.15], atol=0.02)


def test_plot_shows_the_curve_and_the_proportions():
    y = simulate_choices(0)
    fit = PsychometricFunction().fit(LEVELS, y)
    line, points, *_ = fit.plot(show=False).axes[0].lines
    assert_allclose(line.get_ydata(), fit.predict_proba(line.get_xdata())[:, 1])
    assert_allclose(points.get_ydata(), y.reshape(10, 24).mean(axis=1))


@pytest.mark.parametrize(
    ("options", "data", "error", "message"),
    [
        (dict(max_lapse=5), ([1, 2], [0, 1]), InputError, "max_lapse"),
        (dict(confidence=95), ([1, 2], [0, 1]), InputError, "confidence must be"),
        (dict(n_bootstrap=10**9), ([1, 2], [0, 1]), InputError, "100,000"),
        ({}, ([1, 2, 3], [0, 1, np.nan]), InputError, "y contains NaN"),
        ({}, ([1, np.nan], [0, 1]), InputError, "NaN"),
        ({}, ([1, 2, 3], [0, 1, 2]), InputError, "binary"),
        ({}, ([1, 2, 3], [0, 1]), InputError, "inconsistent numbers"),
        ({}, ([1, 2, 3], [0.1, 0.5, 0.9]), InputError, "sample_weight"),
        ({}, ([[1, 2], [3, 4]], [0, 1]), InputError, "one column"),
        ({}, ([1, 2], [0, 1], [1, -1]), InputError, "negative"),
        ({}, ([1, 1], [0, 1]), UnsupportedError, "two values"),
        ({}, ([1, 2], ["car", "car"]), UnsupportedError, "Two classes"),
    ],
)
def test_invalid_input_raises(options, data, error, message):
    with pytest.raises(error, match=message):
        PsychometricFunction(**options).fit(*data)
