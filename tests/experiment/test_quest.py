"""QUEST against Psychtoolbox, and against observers with a known threshold."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from mne_perclearn import InputError
from mne_perclearn.experiment import InterleavedQuest, Quest

REFERENCE_DIR = Path(__file__).parents[1] / "reference" / "quest"
CASES = json.loads((REFERENCE_DIR / "reference.json").read_text("utf-8"))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_matches_psychtoolbox(case):
    parameters = case["parameters"]
    quest = Quest(
        parameters["tGuess"],
        parameters["tGuessSd"],
        p_threshold=parameters["pThreshold"],
        extent=parameters["range"],
        **{name: parameters[name] for name in ("beta", "delta", "gamma", "grain")},
    )

    def get_estimates():
        quantiles = map(quest.quantile, (0.05, 0.5, 0.95))
        return [
            quest.mean(),
            quest.mode(),
            quest.sd(),
            quest.next_intensity(),
            *quantiles,
        ]

    trace = [get_estimates()]
    for trial in pd.read_csv(REFERENCE_DIR / case["data"]).itertuples():
        quest.update(trial.intensity, trial.response)
        trace.append(get_estimates())
    names = "mean", "mode", "sd", "quantile", "q05", "q50", "q95"
    assert_allclose(np.transpose(trace), [case[n] for n in names], atol=1e-4, rtol=0)
    assert quest.quantile_order == pytest.approx(case["quantileOrder"], abs=1e-4)


def test_posterior_stays_finite_after_long_runs_and_extreme_responses():
    quest = Quest(0, 1, delta=0)
    for _ in range(2000):
        quest.update(0.5, True)
    for intensity in 2.4, 1e6, -1e6:
        quest.update(intensity, False)
    assert quest.posterior.sum() == pytest.approx(1) and np.isfinite(quest.mean())


def test_each_staircase_converges_to_its_category_threshold():
    # The observer is a cumulative Gaussian, whereas the staircase assumes a Weibull.
    rng, sds = np.random.default_rng(0), {"radial": 8.0, "concentric": 20.0}
    thresholds = []
    for _ in range(60):
        block = InterleavedQuest(list(sds), guess=15, max_level=45, random_state=rng)
        order = []
        for category, level in block:
            assert 0 < level <= 45
            block.update(rng.random() < ndtr(level / sds[category]))
            order.append(category)
        assert Counter(order) == {"radial": 40, "concentric": 40}
        assert 20 < (np.array(order[1:]) != order[:-1]).sum() < 60
        thresholds.append(block.thresholds)
    accuracy = ndtr(pd.DataFrame(thresholds) / pd.Series(sds))
    assert_allclose(accuracy.median(), 0.8, atol=0.04)


def test_miss_is_ignored_and_presented_level_is_used():
    block = InterleavedQuest(["a"], guess={"a": 10}, max_level=45)
    trials, expected = iter(block), Quest(1.0, 0.5)
    first = next(trials)
    block.update(None)
    assert next(trials) == first
    block.update(False, level=20)
    expected.update(np.log10(20), False)
    assert_allclose(block.staircases["a"].posterior, expected.posterior)


def test_each_trial_needs_exactly_one_update():
    block = InterleavedQuest(["a", "b"], guess=10, max_level=45)
    with pytest.raises(InputError, match="no trial to update"):
        block.update(True)
    with pytest.raises(InputError, match="after each trial"):
        list(block)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Quest(0, 0), "positive"),
        (lambda: Quest(0, 1, p_threshold=80), "between chance"),
        (lambda: Quest(0, 1, grain=1e-9), "1,000,000"),
        (lambda: Quest(0, 1).update(-np.inf, True), "intensity .* must be finite"),
        (lambda: Quest(0, 1).update(0, "yes"), "bool"),
        (lambda: Quest(0, 1).quantile(95), "from 0 to 1"),
        (lambda: InterleavedQuest("ab", guess=1, max_level=2), "distinct"),
        (
            lambda: InterleavedQuest(["a"], guess=-1, max_level=2),
            "guess must be above 0",
        ),
        (lambda: InterleavedQuest(["a"], guess=1, max_level=2, n_trials=0), "n_trials"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(InputError, match=message):
        call()
