"""A custom learning rule is fitted, compared, written and read like a built-in one."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from mne_bids import BIDSPath
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from mne_perclearn import (
    InputError,
    LearningModel,
    UnsupportedError,
    read_model_fit,
    write_model_fit,
)
from mne_perclearn.behavior import LEARNING_KINDS, LearningRule
from mne_perclearn.stats import compare_models


def initialize_weight(p, state):
    state.weight = p.beta


def compute_decision(p, state, trial):
    dv = state.weight * trial.evidence
    return dv, dv + p.stick * state.last


def update_weight(p, state, trial):
    state.weight += p.rate * (1 - trial.reward)
    state.last = 2 * trial.choice - 1


RULE = LearningRule(
    "sticky",
    parameters=dict(
        beta=("log", 0.5, 1.5), rate=("log", -3.5, 2), stick=("identity", 0, 1)
    ),
    state=["weight", "last"],
    start=initialize_weight,
    decide=compute_decision,
    update=update_weight,
)
TRUE_PARAMS = dict(beta=0.8, rate=0.01, stick=0.6)
EVIDENCE = np.random.default_rng(0).choice([-1, -0.5, 0.5, 1], 864)


def simulate_choices(seed):
    return LearningModel(RULE).simulate(EVIDENCE, TRUE_PARAMS, random_state=seed)


def test_fit_matches_rule_equations():
    choice = simulate_choices(1)
    model = LearningModel(RULE).fit(EVIDENCE, choice)
    beta, rate, stick = model.params_.values()
    errors = np.append(0, np.cumsum(choice != (EVIDENCE > 0))[:-1])
    last = np.append(0, 2 * choice[:-1] - 1)
    p = 1 / (1 + np.exp(-(beta + rate * errors) * EVIDENCE - stick * last))
    assert_allclose(model.trials_[["p_positive", "last"]], np.column_stack([p, last]))
    assert model.log_likelihood_ == pytest.approx(np.log(np.abs(1 - choice - p)).sum())


def test_parameters_and_rule_are_recovered():
    evidence, params = [], []
    for choice in map(simulate_choices, range(1, 21)):
        fits = {k: LearningModel(k).fit(EVIDENCE, choice) for k in LEARNING_KINDS}
        fits["sticky"] = LearningModel(RULE).fit(EVIDENCE, choice)
        evidence.append({kind: fit.log_evidence_ for kind, fit in fits.items()})
        params.append(fits["sticky"].params_)
    assert compare_models(pd.DataFrame(evidence)).protected_exceedance["sticky"] > 0.99
    assert pd.DataFrame(params).median().to_dict() == pytest.approx(
        TRUE_PARAMS, rel=0.25
    )


def test_fit_round_trips_through_valid_derivative(tmp_path, bids_errors):
    model = LearningModel(RULE).fit(EVIDENCE, simulate_choices(1))
    path = BIDSPath(subject="01", task="facecar", root=tmp_path / "sticky")
    loaded = read_model_fit(write_model_fit(model, path))
    assert bids_errors(path.root) == []
    assert (loaded.kind, loaded.params_, loaded.priors_) == (
        "sticky",
        model.params_,
        model.priors_,
    )
    assert loaded.log_evidence_ == model.log_evidence_
    pd.testing.assert_frame_equal(loaded.trials_, model.trials_)
    with pytest.raises(InputError, match=r"set_params\(kind=rule\)"):
        loaded.simulate(EVIDENCE)
    for restored in loaded.set_params(kind=RULE), pickle.loads(pickle.dumps(model)):
        assert_array_equal(
            *(m.simulate(EVIDENCE, random_state=0) for m in (restored, model))
        )
    assert clone(model).fit(EVIDENCE, simulate_choices(1)).params_ == model.params_


def test_decide_cannot_read_current_outcome():
    rule = LearningRule(
        "reads_outcome",
        parameters=dict(gain=("log", 0, 1)),
        decide=lambda p, state, trial: (0.0, p.gain * (trial.choice - 0.5)),
    )
    with pytest.raises(UnsupportedError, match="reads no outcome"):
        LearningModel(rule).fit(EVIDENCE, simulate_choices(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(name="static"), "another name"),
        (dict(name=""), "non-empty string"),
        (dict(parameters={}), "at least one"),
        (dict(parameters=dict(beta=("sqrt", 0, 1))), "prior of 'beta'"),
        (dict(parameters=dict(beta=("log", 0, 0))), "positive sd"),
        (dict(state=["dv"]), "distinct names"),
        (dict(state=["my weight"]), "Python identifier"),
        (dict(update=1), "must be callable"),
        (dict(state=["weight"]), "(?s)does not compile.*last"),
        (dict(decide=lambda p, state, trial: 1.0), "two numbers"),
    ],
)
def test_invalid_rule_raises(change, message):
    with pytest.raises(InputError, match=message):
        LearningModel(replace(RULE, **change)).fit([1, -1], [1, 0])
