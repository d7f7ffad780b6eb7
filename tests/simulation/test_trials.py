"""The simulated effects can be recovered from the trial table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mne_perclearn import InputError
from mne_perclearn.simulation import Effects, simulate_trials


def simulate_large_study(effects):
    return simulate_trials(200, 3, 288, effects=effects)


def compute_distance_and_sd(trials, column):
    """Return the distance between the categories, and the SD within a stimulus."""
    means = trials.pivot_table(column, "session", "category")
    cells = trials.groupby(["session", "subject", "category", "strength"])[column]
    return (means["face"] - means["car"]).to_numpy(), (
        cells.std().groupby("session").mean().to_numpy()
    )


def compute_sensitivity(trials):
    rates = trials.groupby(["session", "subject", "strength"])["correct"].mean()
    rates = rates.clip(upper=0.99)
    return rates.apply(stats.norm.ppf).groupby("session").mean().to_numpy()


def test_sensitivity_rises_and_response_time_falls():
    trials = simulate_large_study(Effects())
    first, middle, last = compute_sensitivity(trials)
    assert first < middle < last
    assert last / first == pytest.approx(1.5, abs=0.06)
    sessions = trials.groupby("session")
    assert sessions["response_time"].mean().is_monotonic_decreasing
    assert trials.groupby("strength")["correct"].mean().diff().iloc[-1] > 0.04
    np.testing.assert_allclose(
        sessions["correct"].mean(), sessions["true_accuracy"].mean(), atol=0.01
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1, 1, 1, 1]),
        ({"early_gain": 1.4}, [1.4, 1, 1, 1]),
        ({"late_gain": 1.6}, [1, 1, 1.6, 1]),
        ({"late_noise": 0.6}, [1, 1, 1, 0.6]),
    ],
)
def test_each_effect_changes_only_its_measure(changes, expected):
    trials = simulate_large_study(Effects.none(**changes))
    measured = [
        *compute_distance_and_sd(trials, "true_early"),
        *compute_distance_and_sd(trials, "true_late"),
    ]
    # The standard error of a ratio is about 0.015 with 200 subjects.
    np.testing.assert_allclose([m[-1] / m[0] for m in measured], expected, atol=0.06)
    first, _, last = compute_sensitivity(trials)
    assert last / first == pytest.approx(1, abs=0.06)


def test_latency_shifts_match_effects():
    trials = simulate_large_study(Effects.none(early_shift=0.02, late_shift=-0.06))
    means = trials.groupby("session")[
        ["true_early_latency", "true_late_latency"]
    ].mean()
    np.testing.assert_allclose(
        means.loc["3"] - means.loc["1"], [0.02, -0.06], atol=3e-3
    )


@pytest.mark.parametrize("link", [0, 0.5])
def test_link_correlates_only_late_amplitude_with_choice(link):
    trials = simulate_large_study(Effects(link=link)).dropna(subset="choice")
    trials["face"] = (trials["choice"] == "face").astype(float)
    columns = ["face", "true_early", "true_late"]
    cells = trials.groupby(["subject", "session", "category", "strength"])[columns]
    _, early, late = (trials[columns] - cells.transform("mean")).corr()["face"]
    assert abs(early) < 0.015
    # Dichotomizing a normal variable near 80:20 keeps about 0.7 of a correlation.
    assert late == pytest.approx(0.7 * link, abs=0.03)


@pytest.mark.parametrize(
    ("feedback", "outcome", "graded"),
    [("graded", True, True), ("outcome", True, False), ("none", False, False)],
)
def test_feedback_amplitude_matches_feedback_effect(feedback, outcome, graded):
    trials = simulate_large_study(Effects(feedback=feedback))
    error, correct = trials.groupby("reward")["true_feedback"].mean()
    assert (abs(error - correct) > 0.2) == outcome
    rewarded = trials[trials["reward"] == 1]
    columns = ["true_delta", "true_feedback"]
    within = rewarded[columns] - rewarded.groupby("subject")[columns].transform("mean")
    assert (abs(within.corr().iloc[0, 1]) > 0.015) == graded


@given(st.integers(1, 3), st.integers(1, 4), st.integers(1, 40), st.integers(0, 99))
def test_trial_table_invariants_hold(n_subjects, n_sessions, n_trials, seed):
    trials = simulate_trials(n_subjects, n_sessions, n_trials, random_state=seed)
    assert len(trials) == n_subjects * n_sessions * n_trials
    assert not trials.duplicated(["subject", "session", "run", "trial"]).any()
    answered = trials.dropna(subset="choice")
    assert (answered["correct"] == (answered["choice"] == answered["category"])).all()
    assert (trials["reward"] == trials["correct"].fillna(0)).all()
    assert (trials["choice"].isna() == trials["response_time"].isna()).all()
    for _, rows in trials.groupby(["subject", "session"]):
        response = rows["onset"] + rows["response_time"].fillna(0.1)
        times = np.column_stack([rows["onset"], response, rows["feedback_onset"]])
        assert (np.diff(times.ravel()) > 0).all()
        assert np.ptp(rows.value_counts(["category", "strength"])) <= 1
    single_subject = simulate_trials(1, n_sessions, n_trials, random_state=seed)
    pd.testing.assert_frame_equal(single_subject, trials[trials["subject"] == "01"])


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: simulate_trials(0),
        lambda: simulate_trials(10**6),
        lambda: simulate_trials(strengths=[]),
        lambda: simulate_trials(strengths=[0]),
        lambda: Effects(learning=0),
        lambda: Effects(late_shift=-60),
        lambda: Effects(link=2),
        lambda: Effects(feedback="yes"),
    ],
)
def test_invalid_study_parameters_raise(invalid_call):
    with pytest.raises(InputError):
        invalid_call()
