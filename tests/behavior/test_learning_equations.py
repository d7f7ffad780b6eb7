"""The learning models against a pure-Python implementation of their equations."""

from math import exp, isnan, log, nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit, logsumexp
from scipy.stats import norm

from mne_perclearn import LearningModel
from mne_perclearn.behavior import LEARNING_KINDS

BETA, ALPHA, BIAS = (np.exp, 0.5, 1.5), (expit, -3.5, 2), (np.positive, 0, 1)
PRIORS = {
    "two_rates": dict(beta=BETA, alpha_positive=ALPHA, alpha_negative=ALPHA),
    "one_rate": dict(beta=BETA, alpha=ALPHA),
    "single_weight": dict(beta=BETA, rate=(np.exp, -3.5, 2), bias=BIAS),
    "static": dict(beta=BETA, bias=BIAS),
    "curve": dict(beta=BETA, beta_final=BETA, tau=(np.exp, -1, 1.5), bias=BIAS),
}
INVERSE = {np.exp: np.log, expit: logit, np.positive: np.positive}


def compute_sigmoid(z):
    return 1 / (1 + exp(-z)) if z > -700 else 0.0


def run_reference_model(kind, p, evidence, choice, reward):
    """Return the log likelihood, and a dict of values per trial."""
    v, n, weight, rows = {1: 0.5, 0: 0.5}, {1: -0.5, 0: -0.5}, p["beta"], []
    margins = []
    for i, (E, c, r) in enumerate(zip(evidence, choice, reward, strict=True)):
        if kind in ("two_rates", "one_rate"):
            gap = {k: abs(v[k] - n[1 - k]) for k in (0, 1)}
            dv = E * gap[int(E > 0)]
            z = p["beta"] * dv
            weights = dict(
                signal_positive=v[1],
                signal_negative=v[0],
                noise_positive=n[1],
                noise_negative=n[0],
            )
        else:
            if kind == "curve":
                remaining = exp(-i / len(evidence) / p["tau"])
                weight = p["beta_final"] + (p["beta"] - p["beta_final"]) * remaining
            dv = weight * E
            z, weights = dv - p["bias"], dict(weight=weight)
        ev = compute_sigmoid(abs(z))
        delta = nan if isnan(c) else r - ev
        rows.append(
            dict(p_positive=compute_sigmoid(z), dv=dv, ev=ev, delta=delta, **weights)
        )
        if not isnan(c):
            margins.append(z if c else -z)
        if isnan(delta):
            continue
        if kind == "single_weight":
            weight += p["rate"] * delta
        elif kind in ("two_rates", "one_rate"):
            name = (
                "alpha"
                if kind == "one_rate"
                else f"alpha_{'positive' if c else 'negative'}"
            )
            change = p[name] * delta * E**2 * gap[c]
            v[c] += change
            n[1 - c] -= change
    return log_expit(margins).sum(), rows


def simulate_learner(seed, n_trials=400):
    """Simulate increasing sensitivity, misses, and incorrect or missing feedback."""
    rng = np.random.default_rng(seed)
    evidence = rng.choice([-1, -0.6, -0.3, 0, 0.3, 0.6, 1], n_trials)
    evidence[0] = 1
    choice = 1.0 * (rng.logistic(np.linspace(1, 4, n_trials) * evidence) > 0.2)
    reward = 1.0 * ((choice == (evidence > 0)) ^ (rng.random(n_trials) < 0.05))
    choice[1:][rng.random(n_trials - 1) < 0.05] = nan
    reward[rng.random(n_trials) < 0.05] = nan
    return evidence, choice, reward


def make_log_posterior(kind, data):
    """Return the log of likelihood times prior, on the scales where that is normal."""
    to_natural, mean, sd = zip(*PRIORS[kind].values(), strict=True)
    data = [column.tolist() for column in data]

    def compute_log_posterior(point):
        p = {
            name: float(f(x))
            for name, f, x in zip(PRIORS[kind], to_natural, point, strict=True)
        }
        return (
            run_reference_model(kind, p, *data)[0] + norm.logpdf(point, mean, sd).sum()
        )

    return compute_log_posterior


def get_transformed_mode(model):
    priors = PRIORS[model.kind]
    return np.array([INVERSE[priors[name][0]](x) for name, x in model.params_.items()])


@pytest.mark.parametrize("kind", LEARNING_KINDS)
@given(seed=st.integers(0, 999), n_trials=st.sampled_from([1, 7, 200, 1000, 2001]))
def test_likelihood_and_trial_values(kind, seed, n_trials):
    data = simulate_learner(seed, n_trials)
    model = LearningModel(kind).fit(*data)
    log_likelihood, rows = run_reference_model(kind, model.params_, *data)
    assert list(model.params_) == list(PRIORS[kind])
    assert model.log_likelihood_ == pytest.approx(log_likelihood, abs=1e-8)
    pd.testing.assert_frame_equal(model.trials_, pd.DataFrame(rows), rtol=0, atol=1e-8)
    assert_array_equal(model.predict_proba(*data)[:, 1], model.trials_.p_positive)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", LEARNING_KINDS)
def test_mode_gradient_errors_and_laplace_evidence(kind, seed):
    data = simulate_learner(seed)
    model, f = LearningModel(kind).fit(*data), make_log_posterior(kind, data)
    mode = get_transformed_mode(model)
    steps = 2e-3 * np.eye(len(mode))
    gradient = [(f(mode + a) - f(mode - a)) / 4e-3 for a in steps]
    precision = (
        -np.array(
            [
                [
                    f(mode + a + b)
                    - f(mode + a - b)
                    - f(mode - a + b)
                    + f(mode - a - b)
                    for a in steps
                ]
                for b in steps
            ]
        )
        / 4e-3**2
    )
    covariance = np.linalg.inv(precision)
    posterior_sd = np.sqrt(covariance.diagonal())
    assert model.converged_
    assert_allclose(covariance @ gradient / posterior_sd, 0, atol=1e-3)
    laplace = f(mode) + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    assert model.log_evidence_ == pytest.approx(laplace, abs=0.01)
    for (name, (to_natural, *_)), x, sd in zip(
        PRIORS[kind].items(), mode, posterior_sd, strict=True
    ):
        slope = (to_natural(x + 1e-4) - to_natural(x - 1e-4)) / 2e-4
        assert model.standard_errors_[name] == pytest.approx(slope * sd, rel=0.01)
        limits = INVERSE[to_natural](np.array(model.intervals_[name]))
        assert_allclose((limits - x) / sd, [-1.96, 1.96], rtol=0.01)

    _, mean, sd = zip(*PRIORS[kind].values(), strict=True)
    for start in np.random.default_rng(seed).normal(
        mean, np.divide(sd, 2), (2, len(mode))
    ):
        assert -minimize(lambda x: -f(x), start, tol=1e-3).fun < f(mode) + 1e-5


def test_log_evidence_matches_numerical_integral():
    data = simulate_learner(0)
    model, f = LearningModel("static").fit(*data), make_log_posterior("static", data)
    step = 0.06
    grid = step * np.stack(np.mgrid[-10:11, -10:11], axis=-1).reshape(-1, 2)
    integral = logsumexp([f(get_transformed_mode(model) + x) for x in grid]) + 2 * log(
        step
    )
    assert model.log_evidence_ == pytest.approx(integral, abs=0.02)


@pytest.mark.parametrize("kind", LEARNING_KINDS)
def test_simulation_matches_reference_model(kind):
    evidence = simulate_learner(0)[0]
    params = {
        name: to_natural(mean + 0.5)
        for name, (to_natural, mean, _) in PRIORS[kind].items()
    }
    choice = LearningModel(kind).simulate(evidence, params, random_state=3)
    reward = np.where(evidence == 0, nan, choice == (evidence > 0))
    rows = pd.DataFrame(run_reference_model(kind, params, evidence, choice, reward)[1])
    assert_array_equal(choice, np.random.default_rng(3).random(400) < rows.p_positive)
    default, explicit = (
        LearningModel(kind).fit(evidence, choice, r) for r in (None, reward)
    )
    assert default.params_ == explicit.params_


def test_held_out_score_updates_weights_on_earlier_trials():
    data = simulate_learner(0)
    early = [column[:300] for column in data]
    model = LearningModel("single_weight").fit(*early)
    total, training = (
        run_reference_model(model.kind, model.params_, *d)[0] for d in (data, early)
    )
    expected = (total - training) / np.isfinite(data[1][300:]).sum()
    assert model.score(*data, start=300) == pytest.approx(expected)
