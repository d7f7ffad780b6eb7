"""Mixed models against reference likelihoods, invariances and invalid input."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import multivariate_normal, ttest_1samp

from mne_perclearn import InputError, UnsupportedError
from mne_perclearn.stats import fit_mixed_model, likelihood_ratio_test

RESPONSES = [("rt", "gaussian"), ("correct", "binomial")]


def simulate_trials(seed=0, n_subjects=6, slope=0.5):
    """Subjects with unequal numbers of trials, in shuffled order."""
    rng = np.random.default_rng(seed)
    subject = rng.permutation(
        np.repeat(range(n_subjects), rng.integers(15, 40, n_subjects))
    )
    x = rng.normal(size=len(subject))
    intercepts, slopes = rng.normal([0.5, slope], 0.6, (n_subjects, 2))[subject].T
    signal = intercepts + slopes * x
    return pd.DataFrame(
        dict(
            subject=subject,
            x=x,
            rt=rng.normal(signal),
            correct=rng.logistic(signal) > 0,
        )
    )


def fit_model(data, formula="rt ~ x", **options):
    return fit_mixed_model(
        formula, data, **dict(groups="subject", re_formula="~x") | options
    )


def compute_gaussian_log_likelihood(data, coef, cov, sd):
    total = 0.0
    for _, subject_trials in data.groupby("subject"):
        X = np.column_stack([np.ones(len(subject_trials)), subject_trials.x])
        V = X @ cov @ X.T + sd**2 * np.eye(len(subject_trials))
        total += multivariate_normal.logpdf(subject_trials.rt, X @ coef, V)
    return total


def compute_laplace_log_likelihood(data, coef, cov, sd=None):
    variances, axes = np.linalg.eigh(cov)
    total = 0.0
    for _, subject_trials in data.groupby("subject"):
        X = np.column_stack([np.ones(len(subject_trials)), subject_trials.x])
        Z, sign = (
            X @ axes * np.sqrt(variances.clip(0)),
            2 * subject_trials.correct.to_numpy() - 1,
        )

        def compute_loss(u, X=X, Z=Z, sign=sign):
            margin = sign * (X @ coef + Z @ u)
            return u @ u / 2 - log_expit(margin).sum(), u - sign * expit(-margin) @ Z

        mode = minimize(compute_loss, np.zeros(2), jac=True, tol=1e-9)
        p = expit(X @ coef + Z @ mode.x)
        total -= mode.fun + np.linalg.slogdet(np.eye(2) + Z.T * p * (1 - p) @ Z)[1] / 2
    return total


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("response", "family"), RESPONSES)
def test_fit_maximizes_reference_likelihood(seed, response, family):
    data, rng = simulate_trials(seed), np.random.default_rng(seed)
    compute_reference = (
        compute_gaussian_log_likelihood
        if family == "gaussian"
        else compute_laplace_log_likelihood
    )
    result = fit_model(data, f"{response} ~ x", family=family)
    coef, cov, sd = (
        result.params.to_numpy(),
        result.random_cov.to_numpy(),
        result.residual_sd,
    )
    assert result.log_likelihood == pytest.approx(
        compute_reference(data, coef, cov, sd), abs=1e-6
    )
    for _ in range(4):
        perturbation = rng.normal(0, 0.003, 7)
        for step in perturbation, -perturbation:
            transform = np.eye(2) + step[2:6].reshape(2, 2)
            perturbed = compute_reference(
                data, coef + step[:2], transform @ cov @ transform.T, sd + step[6]
            )
            assert perturbed < result.log_likelihood


@pytest.mark.parametrize(("response", "family"), RESPONSES)
@given(seed=st.integers(0, 999), power=st.integers(-6, 6))
def test_invariant_to_row_order_labels_and_units(response, family, seed, power):
    data, scale = simulate_trials(seed), 10.0**power
    transformed = data.sample(frac=1, random_state=seed).assign(
        x=lambda t: t.x * scale,
        rt=lambda t: (t.rt + 1000) / scale,
        subject=lambda t: "s" + (9 - t.subject).astype(str),
    )
    first, second = (
        fit_model(t, f"{response} ~ x", family=family) for t in (data, transformed)
    )
    assert first.converged and second.converged
    assert second.test("x").statistic == pytest.approx(
        first.test("x").statistic, abs=1e-4
    )
    assert second.params["x"] / second.bse["x"] == pytest.approx(
        first.params["x"] / first.bse["x"], abs=1e-2
    )


def test_balanced_intercepts_match_closed_form():
    y = np.random.default_rng(0).normal(np.arange(8)[:, None], 1, (8, 5))
    data = pd.DataFrame(dict(subject=np.repeat(range(8), 5), rt=y.ravel()))
    result = fit_model(data, "rt ~ 1", re_formula=None)
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var()
    assert result.residual_sd**2 == pytest.approx(within, rel=1e-5)
    assert result.random_cov.iloc[0, 0] == pytest.approx(between - within / 5, rel=1e-5)
    interval = ttest_1samp(y.mean(axis=1), 0).confidence_interval()
    assert_allclose(result.conf_int().iloc[0], interval, rtol=1e-5)
    assert "40 observations in 8 groups" in repr(result)


def test_random_slopes_control_false_positive_rate():
    p = np.array(
        [
            [fit_model(data, re_formula=random).test("x").p for random in ("~x", "1")]
            for data in (simulate_trials(seed, 14, slope=0) for seed in range(300))
        ]
    )
    with_slopes, without_slopes = (p < 0.05).mean(axis=0)
    assert 0.02 < with_slopes < 0.1 and without_slopes > 0.3


@pytest.mark.parametrize(("response", "family"), RESPONSES)
def test_interval_coverage_with_six_subjects(response, family):
    limits = pd.DataFrame(
        fit_model(simulate_trials(seed), f"{response} ~ x", family=family)
        .conf_int()
        .loc["x"]
        for seed in range(300)
    )
    assert 0.92 < ((limits.lower < 0.5) & (limits.upper > 0.5)).mean() < 0.995


def test_incomplete_rows_are_dropped_before_transforms():
    data = simulate_trials().astype({"rt": "Float64", "subject": "Int64"})
    data["kind"] = pd.Categorical(
        np.resize(["a", "b"], len(data)), ["a", "b", "unused"]
    )
    data["my x"], data["unrelated"] = data.x, np.nan
    data.loc[0, "rt"] = data.loc[1, "subject"] = pd.NA
    data.loc[2, "kind"] = data.loc[3, "my x"] = np.nan
    formula = "rt ~ center(Q('my x')) * kind"
    incomplete, complete = (
        fit_model(data, formula),
        fit_model(data[4:], formula, groups=data.subject[4:]),
    )
    assert incomplete.n_obs == len(data) - 4 and len(incomplete.params) == 4
    assert_allclose(incomplete.params, complete.params)


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        ({}, dict(family="poisson"), InputError, "family must be"),
        ({}, dict(groups="person"), InputError, "not among"),
        ({}, dict(groups=[1, 2]), InputError, "a label for each"),
        ({}, dict(formula="rt ~ day"), InputError, "Cannot evaluate"),
        ({}, dict(formula="rt ~ x +"), InputError, "Cannot evaluate"),
        ({}, dict(formula="rt ~ my x"), InputError, "Cannot evaluate"),
        ({}, dict(formula="rt ~ x + (1 | subject)"), InputError, "re_formula"),
        ({}, dict(re_formula="(1 + x || subject)"), InputError, "lme4's notation"),
        ({}, dict(formula="~ x"), InputError, "needs a response"),
        ({}, dict(re_formula="0"), InputError, "no terms"),
        ({}, dict(family="binomial"), InputError, "0 or 1"),
        (dict(x=np.inf), {}, InputError, "infinite"),
        (dict(rt=lambda t: t.rt.astype(str)), {}, InputError, "one numeric column"),
        (dict(rt=np.nan), {}, UnsupportedError, "No row"),
        (dict(rt=1.0), {}, UnsupportedError, "always 1"),
        (dict(x=1.0), {}, UnsupportedError, "'x' is constant"),
        (dict(subject=1), {}, UnsupportedError, "two groups"),
        (dict(subject=lambda t: t.index), {}, UnsupportedError, "cannot identify"),
        (dict(rt=lambda t: 2 * t.x), {}, UnsupportedError, "exactly"),
        (dict(rt=lambda t: t.subject * t.x), {}, UnsupportedError, "exactly"),
        (
            dict(rt=lambda t: t.x > 0),
            dict(family="binomial"),
            UnsupportedError,
            "separate",
        ),
    ],
)
def test_invalid_input_raises(change, options, error, message):
    with pytest.raises(error, match=message):
        fit_model(simulate_trials().assign(**change), **options)


def test_likelihood_ratio_requires_nested_models_and_same_data():
    data = simulate_trials()
    full, reduced = fit_model(data), fit_model(data, "rt ~ 1", re_formula="1")
    assert likelihood_ratio_test(full, reduced).df == 3
    for first, second, message in [
        (reduced, full, "full model first"),
        (full, fit_model(data[1:], "rt ~ 1"), "same observations"),
        (full, fit_model(data, "I(2 * rt) ~ 1"), "same response"),
    ]:
        with pytest.raises(InputError, match=message):
            likelihood_ratio_test(first, second)
    with pytest.raises(InputError, match="one or more of"):
        full.test("day")
