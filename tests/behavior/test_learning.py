"""Learning models on simulated, degenerate, real and invalid data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from mne_perclearn import InputError, LearningModel, UnsupportedError
from mne_perclearn.behavior import LEARNING_KINDS
from mne_perclearn.stats import compare_models

EVIDENCE = np.random.default_rng(0).choice([-37.5, -32.5, 32.5, 37.5], 864)
TRUE_PARAMS = {
    "two_rates": dict(beta=1.5, alpha_positive=0.02, alpha_negative=0.1),
    "one_rate": dict(beta=1.5, alpha=0.05),
    "single_weight": dict(beta=1.5, rate=0.1, bias=0.3),
    "static": dict(beta=1.5, bias=0.3),
    "curve": dict(beta=0.5, beta_final=2.5, tau=0.2, bias=0.3),
}


def simulate_choices(kind="curve", seed=0, evidence=EVIDENCE):
    return LearningModel(kind).simulate(evidence, TRUE_PARAMS[kind], random_state=seed)


@pytest.mark.parametrize("kind", LEARNING_KINDS)
def test_parameters_are_recovered(kind):
    evidence = np.tile(EVIDENCE, 3)
    fits = pd.concat(
        LearningModel(kind)
        .fit(evidence, simulate_choices(kind, seed, evidence))
        .to_data_frame()
        for seed in range(100, 160)
    )
    true_values = fits.parameter.map(TRUE_PARAMS[kind])
    ratio = (fits.estimate / true_values).groupby(fits.parameter).median()
    assert_allclose(ratio, 1, atol=0.25)
    assert (
        true_values.between(fits.lower, fits.upper).groupby(fits.parameter).mean().min()
        > 0.85
    )


@pytest.mark.parametrize("kind", ["two_rates", "single_weight", "static", "curve"])
def test_generating_kind_has_highest_exceedance(kind):
    evidence = [
        {
            k: LearningModel(k).fit(EVIDENCE, choice).log_evidence_
            for k in LEARNING_KINDS
        }
        for choice in (simulate_choices(kind, seed) for seed in range(100, 114))
    ]
    assert compare_models(pd.DataFrame(evidence)).exceedance.idxmax() == kind


@pytest.mark.parametrize("prior_sd", [None, 100])
@pytest.mark.parametrize("kind", LEARNING_KINDS)
@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        (EVIDENCE > 0, "all correct"),
        (EVIDENCE < 0, "below chance"),
        (np.random.default_rng(1).random(864) < 0.5, "at chance"),
        (np.random.default_rng(2).random(864) < 0.8, "at chance"),
        (np.ones(864), "all the same"),
        (np.zeros(864), "all the same"),
    ],
)
def test_degenerate_choices_give_finite_unidentified_fit(
    kind, prior_sd, choice, reason
):
    model = LearningModel(kind, prior_sd=prior_sd).fit(EVIDENCE, choice)
    table = model.to_data_frame()
    assert np.isfinite(table[["estimate", "se", "lower", "upper"]]).all(axis=None)
    assert np.isfinite(model.trials_).all(axis=None)
    assert np.isfinite([model.log_likelihood_, model.log_evidence_]).all()
    assert not model.identified_ and not table.identified.any()
    assert model.degenerate_ == reason


@pytest.mark.parametrize("kind", LEARNING_KINDS)
def test_biased_guessing_is_classified_as_chance(kind):
    rng = np.random.default_rng(0)
    mostly_positive, choice = rng.choice([-1, 1, 1, 1], 864), rng.random(864) < 0.8
    for evidence in mostly_positive, np.abs(EVIDENCE):
        assert LearningModel(kind).fit(evidence, choice).degenerate_ == "at chance"


def test_rate_is_unidentified_without_feedback():
    choice = simulate_choices("single_weight")
    assert LearningModel("single_weight").fit(EVIDENCE, choice).identified_
    model = LearningModel("single_weight").fit(EVIDENCE, choice, np.full(864, np.nan))
    assert model.params_identified_ == dict(beta=True, rate=False, bias=True)


@given(st.sampled_from(LEARNING_KINDS), st.integers(1, 999), st.integers(-6, 6))
def test_invariant_to_units_and_positive_category(kind, seed, power):
    choice = simulate_choices(seed=seed)
    model = LearningModel(kind).fit(EVIDENCE, choice)
    mirrored = LearningModel(kind).fit(-EVIDENCE * 10.0**power, 1 - choice)
    assert mirrored.log_evidence_ == pytest.approx(model.log_evidence_, abs=0.02)
    assert_allclose(mirrored.trials_.dv, -model.trials_.dv, rtol=0.01, atol=1e-3)


def test_evidence_scale_and_flat_priors():
    choice = simulate_choices("static")
    normalized, raw = (
        LearningModel("static", evidence_scale=scale, prior_sd=100).fit(
            EVIDENCE, choice
        )
        for scale in (None, 1)
    )
    assert (normalized.evidence_scale_, raw.evidence_scale_) == (37.5, 1)
    assert normalized.params_["beta"] == pytest.approx(
        37.5 * raw.params_["beta"], rel=1e-3
    )
    assert raw.priors_["beta"] == dict(transform="log", mean=0.5, sd=100)
    assert_array_equal(
        normalized.simulate(EVIDENCE / 2, random_state=0),
        raw.simulate(EVIDENCE / 2, random_state=0),
    )


def test_input_containers_are_equivalent_and_not_mutated():
    choice = simulate_choices()
    choice[5] = np.nan
    expected = LearningModel().fit(EVIDENCE, choice).params_
    column = pd.Series(choice, index=np.arange(864)[::-1])
    for equivalent in (
        column,
        column.astype("boolean"),
        column.astype("Int64"),
        [None if np.isnan(c) else c for c in choice],
    ):
        assert (
            LearningModel().fit(pd.DataFrame(EVIDENCE), equivalent).params_ == expected
        )
    assert_array_equal(column, choice)


def test_curve_fits_rat_data_best(real_data):
    rat = pd.read_csv(real_data / "behavior" / "rat.csv")
    fits = {
        k: LearningModel(k).fit(rat.s1 - rat.s2, rat.y == 2) for k in LEARNING_KINDS
    }
    assert all(fit.converged_ for fit in fits.values())
    for kind in "one_rate", "two_rates":
        assert fits["curve"].log_evidence_ > fits[kind].log_evidence_ + 20
    accuracy = rat[["correct"]].assign(
        fitted=(fits["curve"].trials_.p_positive - (rat.s1 < rat.s2)).abs()
    )
    assert_allclose(accuracy[:4000].mean(), 0.59, atol=0.015)
    assert_allclose(accuracy[-4000:].mean(), 0.68, atol=0.015)


def test_learning_rates_are_unidentified_in_numerosity_data(real_data):
    data = pd.read_csv(real_data / "behavior" / "numerosity.csv")
    evidence = []
    for _, subject_trials in data.groupby("subID"):
        fits = {
            k: LearningModel(k).fit(subject_trials.ratio, subject_trials.resp)
            for k in LEARNING_KINDS
        }
        assert (
            all(fit.converged_ for fit in fits.values()) and fits["static"].identified_
        )
        assert not any(
            fits[k].identified_ for k in ("two_rates", "one_rate", "single_weight")
        )
        evidence.append([fit.log_evidence_ for fit in fits.values()])
    assert compare_models(evidence).protected_exceedance.max() < 0.5


@pytest.mark.parametrize(
    ("options", "data", "error", "message"),
    [
        (dict(kind="two"), ([1, -1], [1, 0]), InputError, "kind must be"),
        (dict(evidence_scale=0), ([1, -1], [1, 0]), InputError, "positive number"),
        (dict(prior_sd="wide"), ([1, -1], [1, 0]), InputError, "positive number"),
        ({}, ([1, -1], [1, 2]), InputError, "not 2"),
        ({}, ([1, -1], ["face", "car"]), InputError, "one number per trial"),
        ({}, ([1, -1], [1]), InputError, "for 2 trials"),
        ({}, ([], []), InputError, "one number per trial"),
        ({}, ([1, np.nan], [1, 0]), InputError, "index 1"),
        ({}, ([1, -1], [1, 0], [1, -1]), InputError, "between 0 and 1"),
        ({}, ([0, 0], [1, 0]), UnsupportedError, "zero on every trial"),
        ({}, ([1, -1], [np.nan, np.nan]), UnsupportedError, "NaN on every trial"),
    ],
)
def test_invalid_input_raises(options, data, error, message):
    with pytest.raises(error, match=message):
        LearningModel(**options).fit(*data)


def test_simulate_requires_fit_or_valid_params():
    model = LearningModel("one_rate")
    with pytest.raises(NotFittedError, match="pass params"):
        model.simulate(EVIDENCE)
    with pytest.raises(InputError, match=r"\['beta', 'alpha'\]"):
        model.simulate(EVIDENCE, dict(beta=1))
    with pytest.raises(InputError, match="alpha cannot be 2"):
        model.simulate(EVIDENCE, dict(beta=1, alpha=2))
