"""Yang et al.'s models against global search, simulated parameters and real data."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.optimize import differential_evolution, minimize
from scipy.special import log_ndtr
from scipy.stats import norm

from mne_perclearn import InputError, UncertaintyModel, UnsupportedError
from mne_perclearn.behavior import UNCERTAINTY_KINDS

STIMULI = [(angle, 1.0) for angle in (23, 32, 38, 41, 43, 47, 49, 52, 58, 67)] + [
    (angle, signal) for angle in (0, 90) for signal in (0.05, 0.09, 0.16, 0.28, 0.48)
]
X = np.repeat(STIMULI, 24, axis=0)
TRUE_PARAMS = dict(mu=47, alpha=250, beta=6, delta=11)
BOUNDS = [(20, 70), (10, 2000), (0, 30), (0, 40)]
NESTING = ["single_simple", "double_simple", "single_full", "double_full"]


def simulate_choices(seed, X=X, **changes):
    """Draw a percept and a criterion on each trial, and compare them."""
    mu, alpha, beta, delta = (TRUE_PARAMS | changes).values()
    rng = np.random.default_rng(seed)
    percept = rng.normal(X[:, 0], alpha * np.exp(-beta * X[:, 1]))
    return percept > rng.normal(mu, delta, len(X))


def compute_loss(params, y):
    mu, alpha, beta, delta = np.asarray(params)[..., None]
    z = (X[:, 0] - mu) / np.hypot(delta, alpha * np.exp(-beta * X[:, 1]))
    return -log_ndtr(np.where(y, z, -z)).sum(axis=-1)


def test_probability_is_the_integral_over_the_criterion():
    fit = UncertaintyModel().fit(X, simulate_choices(0))
    mu, alpha, beta, delta = fit.params_.values()
    for angle, signal in (52, 0.4), (0, 0.1), (90, 0.28):
        percept, criterion = (
            norm(angle, alpha * np.exp(-beta * signal)),
            norm(mu, delta),
        )
        p = quad(lambda c, a=percept, b=criterion: a.sf(c) * b.pdf(c), -50, 150)[0]
        assert fit.predict_proba([[angle, signal]])[0, 1] == pytest.approx(p)


@pytest.mark.parametrize(("kind", "n"), [*zip(NESTING, [3, 4, 7, 8], strict=True)])
def test_likelihood_and_information_criteria(kind, n):
    y = simulate_choices(0)
    fit = UncertaintyModel(kind).fit(X, y)
    deviance = -2 * np.log(fit.predict_proba(X)[range(480), y.astype(int)]).sum()
    assert fit.converged_ and fit.n_parameters_ == n
    assert_allclose(
        [-2 * fit.log_likelihood_, fit.aic_, fit.bic_],
        [deviance, deviance + 2 * n, deviance + n * np.log(480)],
    )
    sd_axes = fit.plot(show=False).axes[1]
    total = np.hypot(fit.sigma_, fit.params_.get("delta", 0))
    assert_allclose(sd_axes.lines[0].get_ydata(), total)
    assert bool(sd_axes.get_title("right")) != fit.identified_


@pytest.mark.parametrize(("seed", "delta"), [*enumerate([0, 3, 11, 20])])
def test_likelihood_matches_global_search(seed, delta):
    y = simulate_choices(seed, delta=delta, beta=4)
    fit = UncertaintyModel().fit(X, y)
    search = differential_evolution(
        compute_loss,
        BOUNDS,
        (y,),
        rng=0,
        tol=1e-6,
        vectorized=True,
        updating="deferred",
    )
    assert fit.log_likelihood_ == pytest.approx(-search.fun, abs=1e-3)


@pytest.mark.parametrize(("index", "name"), [*enumerate(TRUE_PARAMS)])
def test_profile_deviance_at_limits_equals_critical_value(index, name):
    y = simulate_choices(0)
    fit = UncertaintyModel().fit(X, y)
    for limit in fit.intervals_[name]:
        bounds = [*BOUNDS[:index], (limit, limit), *BOUNDS[index + 1 :]]
        best = minimize(
            compute_loss, list(TRUE_PARAMS.values()), (y,), bounds=bounds, tol=1e-12
        )
        assert 2 * (fit.log_likelihood_ + best.fun) == pytest.approx(3.8415, abs=0.01)


def test_likelihood_is_monotonic_over_nested_models():
    rng = np.random.default_rng(0)
    for seed in range(200):
        # Includes observers near chance or ceiling, and very short sessions.
        values = rng.uniform([20, 1, -1, 0], [70, 400, 12, 25])
        stimuli = np.repeat(STIMULI, rng.choice([2, 6, 24]), axis=0)
        y = simulate_choices(
            seed, stimuli, **dict(zip(TRUE_PARAMS, values, strict=True))
        )
        fits = [UncertaintyModel(kind).fit(stimuli, y) for kind in NESTING]
        for smaller, larger in pairwise(fit.log_likelihood_ for fit in fits):
            assert larger > smaller - 1e-9
        assert fits[2].log_likelihood_ == fits[3].log_likelihood_


@pytest.mark.parametrize(("n_copies", "bias"), [(1, 0.15), (5, 0.05)])
def test_parameters_are_recovered_and_intervals_cover_them(n_copies, bias):
    # With 480 trials maximum likelihood puts alpha and beta about 10% too high.
    stimuli = np.tile(X, (n_copies, 1))
    fits = pd.concat(
        UncertaintyModel().fit(stimuli, simulate_choices(seed, stimuli)).to_data_frame()
        for seed in range(400)
    )
    true_values = fits.parameter.map(TRUE_PARAMS)
    ratio = (fits.estimate / true_values).groupby(fits.parameter).median()
    assert_allclose(ratio, 1, atol=bias)
    covered = true_values.between(fits.lower, fits.upper).groupby(fits.parameter).mean()
    assert covered.between(0.91, 0.98).all()
    spread = fits.groupby("parameter").agg(dict(estimate="std", se="mean"))
    assert_allclose(*spread.loc[["mu", "delta"]].to_numpy().T, rtol=0.15)


def test_double_full_reports_totals_and_no_delta():
    double, single = (
        UncertaintyModel(k).fit(X, simulate_choices(0))
        for k in ("double_full", "single_full")
    )
    assert double.params_["total_sd_0.16"] == single.params_["sigma_0.16"]
    assert "delta" not in double.params_
    assert not double.params_identified_["delta"] and not double.identified_


@pytest.mark.parametrize("levels", [[1.0], [0.2, 1.0]])
def test_only_mu_is_identified_with_few_signal_levels(levels):
    stimuli = np.repeat([(a, s) for a in range(0, 91, 10) for s in levels], 100, axis=0)
    fit = UncertaintyModel().fit(stimuli, simulate_choices(0, stimuli))
    assert fit.params_identified_ == dict(mu=True, alpha=False, beta=False, delta=False)
    assert fit.to_data_frame().se[1:].isna().all()


def test_delta_is_unidentified_with_constant_sigma():
    stimuli = np.repeat(
        [(a, s) for a in range(0, 91, 10) for s in (0.1, 0.3, 0.5, 1)], 12, axis=0
    )
    fits = [
        UncertaintyModel().fit(stimuli, simulate_choices(s, stimuli, alpha=10, beta=0))
        for s in range(60)
    ]
    assert np.mean([fit.params_identified_["delta"] for fit in fits]) < 0.15


@pytest.mark.parametrize("kind", UNCERTAINTY_KINDS)
@pytest.mark.parametrize(
    "y",
    [X[:, 0] > 45, X[:, 1] > 0, X[:, 1] < 0, np.arange(480) % 2],
    ids=["correct", "ones", "zeros", "chance"],
)
def test_degenerate_choices_give_finite_unidentified_fit(kind, y):
    fit = UncertaintyModel(kind).fit(X, y)
    assert np.isfinite([*fit.params_.values(), fit.log_likelihood_]).all()
    assert np.isfinite(fit.predict_proba(X)).all() and not fit.identified_
    assert not any(
        identified
        for name, identified in fit.params_identified_.items()
        if name != "mu"
    )


@given(st.integers(0, 999), st.integers(-6, 6))
def test_invariant_to_units(seed, power):
    y, scale = simulate_choices(seed), [10.0**power, 100]
    fit, rescaled = (UncertaintyModel().fit(stimuli, y) for stimuli in (X, X * scale))
    assert_allclose(rescaled.predict_proba(X * scale), fit.predict_proba(X), atol=1e-4)
    assert rescaled.params_["beta"] == pytest.approx(fit.params_["beta"], rel=1e-3)


def test_binned_proportions_preserve_trial_counts():
    stimuli = np.random.default_rng(0).uniform([0, 0], [90, 1], (3000, 2))
    y = simulate_choices(1, stimuli)
    fit = UncertaintyModel().fit(stimuli, y)
    table = fit.proportions(max_points=4)
    assert len(table) == 16 and table.n_trials.sum() == 3000
    assert table.n_trials @ table.observed == pytest.approx(y.sum())
    assert table.n_trials @ table.fitted == pytest.approx(
        fit.predict_proba(stimuli)[:, 1].sum()
    )
    with pytest.raises(UnsupportedError, match="at most 30"):
        UncertaintyModel("single_full").fit(stimuli, y)


def test_log_likelihoods_on_orientation_data(real_data):
    data = pd.read_csv(real_data / "behavior" / "orientation.csv").query("Task == 'A'")
    expected = dict(
        double_simple=[-1063.83, -1207.02, -1129.47, -1083.99],
        single_simple=[-1075.39, -1217.42, -1136.81, -1093.18],
    )
    for kind, values in expected.items():
        for subject, value in enumerate(values, 1):
            subject_trials = data[data.Subj_idx == subject]
            stimuli = np.column_stack(
                [subject_trials.Orientation, (7 - subject_trials.Difficulty) / 6]
            )
            fit = UncertaintyModel(kind).fit(stimuli, subject_trials.Response == 2)
            assert fit.log_likelihood_ == pytest.approx(value, abs=0.05)


def test_invalid_input_raises():
    y = simulate_choices(0)
    for model, data, message in [
        (UncertaintyModel("double"), (X, y), "kind must be"),
        (UncertaintyModel(), (X[:, :1], y), "two columns"),
        (UncertaintyModel(), (X * [1, -1], y), "unsigned"),
        (UncertaintyModel(), (X, ~y), "lower features"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(*data)
    with pytest.raises(InputError, match=r"not 0\.7"):
        UncertaintyModel("single_full").fit(X, y).predict([[45, 0.7]])
