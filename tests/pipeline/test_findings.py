"""Simulated effects are reported in the expected sentence, and absent ones are not."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mne_perclearn.simulation import Effects, simulate_trials
from mne_perclearn.stats import fit_session_trend

SCRIPT = Path(__file__).parents[2] / "validation" / "null_rates.py"
analyze_true_amplitudes = runpy.run_path(str(SCRIPT))["analyze_true_amplitudes"]


@pytest.fixture
def analyze_effects(index_results):
    """A function that simulates a study with ``effects``, and analyzes it."""
    return lambda effects: index_results(
        analyze_true_amplitudes(simulate_trials(effects=effects))
    )


def test_default_effects_match_diaz(analyze_effects):
    text = analyze_effects(Effects()).text
    for expected in (
        "Accuracy rose with training",
        "Response time fell with training",
        "a change in decision processing",
        "The Late component's peak time moved earlier",
        "For the Late component training brought a gain.",
        "The Late amplitude predicted the choice trial by trial",
        "Az rose with training in a cluster",
    ):
        assert expected in text


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        ({"late_gain": 1.6}, "For the Late component training brought a gain."),
        (
            {"late_noise": 0.6},
            "For the Late component training brought a fall in noise.",
        ),
        ({"early_gain": 1.6}, "a change in sensory processing"),
        ({}, "no evidence that training changed the strength of any component"),
    ],
)
def test_single_effect_is_attributed_correctly(analyze_effects, effect, expected):
    assert expected in analyze_effects(Effects.none(**effect)).text


def test_confounds_pass_only_the_published_tests(analyze_effects):
    results = analyze_effects(Effects(link=0, feedback="outcome"))
    p, text = results.tests["p"], results.text
    assert p["choice_regression", "late"] < 0.001
    assert p["prediction_error", "q4-q3"] < 0.001
    assert "no evidence that the Late amplitude predicted the choice" in text
    assert "no evidence that the activity after feedback grew" in text


def test_graded_prediction_error_is_detected_with_four_strengths():
    trials = simulate_trials(strengths=(15, 25, 35, 45))
    findings = analyze_true_amplitudes(trials).findings.set_index("hypothesis")
    assert findings.loc["prediction_error", "conclusion"] == "supported"
    sentence = findings.loc["prediction_error", "sentence"]
    assert sentence.startswith("The activity after feedback grew")


@pytest.mark.parametrize("n_sessions", [2, 4])
def test_corrected_test_equals_t_test_of_subject_slopes(n_sessions):
    rng, sessions = np.random.default_rng(0), np.arange(n_sessions)
    y = rng.normal(0, 3, (6, 1)) + rng.normal(0.5, 1, (6, 1)) * sessions
    y += rng.normal(0, 0.1, y.shape)
    table = pd.DataFrame(
        {"subject": np.repeat(list("abcdef"), n_sessions), "y": y.ravel()}
    ).assign(session=np.tile(sessions, 6), session_number=np.tile(sessions, 6))
    (row,) = fit_session_trend(table, "y")
    test = stats.ttest_1samp(np.polyfit(sessions, y.T, 1)[0], 0)
    assert row.p_corrected == pytest.approx(test.pvalue, rel=1e-3)
    assert (row.lower, row.upper) == pytest.approx(test.confidence_interval(), rel=1e-3)
    assert row.p < row.p_corrected


def test_p_value_agrees_with_interval_for_two_subjects():
    rng, sessions = np.random.default_rng(0), [1, 2, 1, 2]
    for _ in range(60):
        y = rng.normal(size=4) + 4 * np.array(sessions)
        table = pd.DataFrame(
            {
                "subject": list("aabb"),
                "session": sessions,
                "session_number": sessions,
                "y": y,
            }
        )
        (row,) = fit_session_trend(table, "y")
        assert row.p_corrected >= 0.05 or row.lower > 0


def test_group_and_condition_interactions_are_tested():
    learners = simulate_trials(8, effects=Effects.none(learning=2))
    controls = simulate_trials(8, effects=Effects.none(), random_state=1)
    trials = pd.concat([learners, controls.assign(subject="b" + controls["subject"])])
    trials = trials.reset_index(drop=True)
    trials["condition"] = np.where(trials["trial"] % 2, "odd", "even")
    groups = {s: "b" if "b" in s else "a" for s in trials["subject"].unique()}
    table = analyze_true_amplitudes(trials, groups=groups).tests
    table = table.set_index(["analysis", "term"])
    row = table.loc["accuracy", "session:group"]
    assert row["estimate"] < 0 and row["p_corrected"] < 0.01
    assert ("spread", "session:condition") in table.index
