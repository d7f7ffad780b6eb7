"""A small study runs the analyses that it supports, and gives a reason for others."""

import shutil

import numpy as np
import pytest

from mne_perclearn import simulation

COLUMNS = ["subject", "session", "category", "strength", "choice", "response_time"]


def list_analyses(dataset):
    return set(dataset.read_tests().index.unique("analysis"))


def test_one_session_has_no_session_effects(analyzed_dataset):
    for directory in analyzed_dataset.bids.glob("sub-*/ses-2"):
        shutil.rmtree(directory)
    analyzed_dataset.run_pipeline()
    assert {"choice_regression", "graded_prediction_error"} <= list_analyses(
        analyzed_dataset
    )
    assert (
        not analyzed_dataset.read_tests()
        .index.unique("term")
        .str.contains("session")
        .any()
    )
    assert "two sessions" in analyzed_dataset.read_report_text()


def test_one_subject_has_only_within_subject_tests(analyzed_dataset):
    analyzed_dataset.run_pipeline(participant_label="01")
    assert (
        analyzed_dataset.read_tests().loc[
            ("choice_regression", "late"), "statistic_name"
        ]
        == "z"
    )
    assert "accuracy" not in list_analyses(analyzed_dataset)
    assert "Mean accuracy was" in analyzed_dataset.read_report_text()
    assert (
        "It needs two subjects, or one with 5 sessions"
        in analyzed_dataset.read_report_text()
    )


def make_event_filter(trial_types, columns):
    def drop_events(events):
        events = events[~events["trial_type"].str.startswith(trial_types)]
        return events.drop(columns=events.columns.intersection(columns))

    return drop_events


@pytest.mark.parametrize(
    ("trial_types", "columns", "supported", "unsupported", "reason"),
    [
        (
            ("feedback",),
            ["reward", "feedback_onset"],
            "dv_regression",
            "prediction_error",
            "The trials have no feedback onset",
        ),
        (
            ("feedback", "response"),
            ["reward", "feedback_onset", "choice", "correct", "response_time"],
            "mean_distance",
            "choice_regression",
            "The trials have no choice",
        ),
    ],
)
def test_missing_events_skip_only_dependent_analyses(
    analyzed_dataset, trial_types, columns, supported, unsupported, reason
):
    for path in analyzed_dataset.bids.glob("sub-*/*/eeg/*facecar_events.tsv"):
        analyzed_dataset.edit_table(
            str(path.relative_to(analyzed_dataset.bids)),
            make_event_filter(trial_types, columns),
        )
    analyzed_dataset.run_pipeline()
    assert supported in list_analyses(
        analyzed_dataset
    ) and unsupported not in list_analyses(analyzed_dataset)
    assert reason in analyzed_dataset.read_report_text()
    assert not list(analyzed_dataset.root.rglob("*feedback*.*"))


def test_behavior_with_one_strength_tests_only_session(convert_table, bids_errors):
    dataset = convert_table(simulation.simulate_trials(5, strengths=[35])[COLUMNS])
    dataset.run_pipeline()
    assert dataset.read_tests().loc["accuracy"].index.tolist() == ["session"]
    assert "There are no EEG or MEG recordings" in dataset.read_report_text()
    assert bids_errors(dataset.root) == []


def test_continuous_strength_is_tested_and_binned(analyze_table):
    trials = simulation.simulate_trials(5, strengths=np.linspace(5, 50, 144))
    results = analyze_table(trials[COLUMNS])
    assert results.tests.loc[("accuracy", "strength"), "lower"] > 0
    assert results.tests.loc[("model_accuracy", "r"), "df"] == 5 * 3 * 3 - 2


def test_canonical_dataset_needs_no_study_file(raw_dataset):
    (raw_dataset.bids / "code" / "perclearn.toml").unlink()
    raw_dataset.run_pipeline(None, "participant", participant_label="01")
    assert len(raw_dataset.read_table("sub-01_ses-1*desc-stimulus_decoding.tsv")) == 111
