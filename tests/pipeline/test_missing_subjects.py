"""Each test and finding names the subjects and sessions that it does not use."""

import re
import shutil

import numpy as np
import pytest

from mne_perclearn import InputError, simulation

COLUMNS = ["subject", "session", "category", "strength", "choice", "response_time"]


@pytest.fixture
def simulated_trials():
    return simulation.simulate_trials(5, n_sessions=2, n_trials=80)[COLUMNS]


def select_session(trials, subject, session):
    return (trials["subject"] == subject) & (trials["session"] == session)


def get_missing(tests):
    return tests["missing"].fillna("").sort_index()


def test_complete_study_names_no_subject(reference_dataset):
    missing = get_missing(reference_dataset.read_tests())
    assert set(missing[~missing.str.contains("no identified estimate")]) == {""}


def test_empty_columns_and_absent_session_are_named(analyze_table, simulated_trials):
    simulated_trials.loc[select_session(simulated_trials, "01", "2"), "strength"] = (
        np.nan
    )
    simulated_trials.loc[simulated_trials["subject"] == "02", "response_time"] = np.nan
    results = analyze_table(
        simulated_trials[~select_session(simulated_trials, "03", "2")]
    )
    missing, text = get_missing(results.tests), results.text
    assert missing["accuracy", "session"] == "session 2 of sub-01: no strength"
    assert missing["response_time", "session"] == (
        "session 2 of sub-01: no strength; sub-02: no response time"
    )
    assert missing["d_prime", "change"] == "sub-03: only one session"
    assert missing["mean_dv", "2-1"] == (
        "sub-01: no strength in session 2; sub-03: only one session"
    )
    for pattern in (
        r"training \([^:]*log-odds[^:]*; without session 2 of sub-01: no strength\)",
        r"% of subjects\) \(without session 2 of sub-01: no strength\)",
    ):
        assert re.search(pattern, text)
    # In each test, n_subjects and the subjects named as missing add up to five.
    for row in results.tests.fillna({"missing": ""}).itertuples():
        clauses = [c for c in row.missing.split("; ") if c.startswith("sub-")]
        absent = re.findall(r"sub-\d+", " ".join(clauses))
        assert row.n_subjects + len(absent) == 5, row


def test_column_empty_in_one_session_of_all_subjects_is_named(analyze_table):
    trials = simulation.simulate_trials(3, n_trials=80)[COLUMNS]
    trials.loc[trials["session"] == "3", "strength"] = np.nan
    results = analyze_table(trials)
    expected = "session 3 of all subjects: no strength"
    assert get_missing(results.tests)["accuracy", "session"] == expected


def test_subjects_without_group_or_excluded_are_named(convert_table, simulated_trials):
    dataset = convert_table(simulated_trials)
    groups = ["a", "a", "b", "n/a", "b"]
    dataset.edit_table("participants.tsv", lambda table: table.assign(arm=groups))
    settings = {
        "analysis": {"between": "arm"},
        "trials": {"exclude": "subject == '05'"},
    }
    dataset.run_pipeline(settings=settings)
    missing = get_missing(dataset.read_tests())
    unlabelled = "sub-04: no arm in participants.tsv"
    expected = f"{unlabelled}; sub-05: excluded by the study file"
    assert missing["accuracy", "session:group"] == expected
    assert missing["model_accuracy", "r"] == expected
    assert missing["d_prime", "change[group=a]"] == unlabelled
    assert "sub-04" not in missing["model_comparison_all", "two_rates"]


def test_condition_of_other_subjects_is_not_missing(analyze_table, simulated_trials):
    simulated_trials["condition"] = np.where(
        simulated_trials["subject"] < "04", "near", "far"
    )
    results = analyze_table(simulated_trials)
    assert results.tests.loc[("d_prime", "change[condition=near]"), "n_subjects"] == 3
    assert get_missing(results.tests)["d_prime", "change[condition=near]"] == ""


def test_unreadable_table_is_named_on_a_second_run(convert_table, simulated_trials):
    dataset = convert_table(simulated_trials)
    subject_directory = dataset.bids / "sub-05"
    backup = shutil.move(subject_directory, dataset.bids.parent)
    dataset.run_pipeline()
    shutil.move(backup, subject_directory)
    next(subject_directory.rglob("*_beh.tsv")).write_bytes(b"")
    with pytest.raises(InputError, match="sub-05"):
        dataset.run_pipeline()
    expected = "sub-05: unreadable table of trials"
    assert get_missing(dataset.read_tests())["accuracy", "session"] == expected


def test_absent_and_unreadable_recordings_are_named(analyzed_dataset):
    for path in analyzed_dataset.bids.glob("sub-01/ses-2/eeg/*facecar_eeg.[ev]*"):
        path.unlink()
    (header,) = analyzed_dataset.bids.glob("sub-02/ses-1/eeg/*facecar_eeg.vhdr")
    header.write_bytes(b"")
    with pytest.raises(InputError, match="Some of the work failed"):
        analyzed_dataset.run_pipeline()
    missing = get_missing(analyzed_dataset.read_tests())
    expected = (
        "session 2 of sub-01: no recording; "
        "session 1 of sub-02: the step Preprocessing failed"
    )
    for analysis in "peak_az", "spread", "dv_regression", "graded_prediction_error":
        assert set(missing[analysis]) == {expected}
    assert missing["accuracy", "session"] == ""
    (slopes,) = re.findall(
        r"the slopes for the choice were.*?no link", analyzed_dataset.read_report_text()
    )
    assert slopes.count("without session 2 of sub-01: no recording") == 1
