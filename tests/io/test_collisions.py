"""A user's labels and column names never collide with the package's."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from mne_perclearn import InputError, read_trials
from mne_perclearn.io import (
    Study,
    evaluate,
    find_study,
    read_participants,
    read_study,
    session_numbers,
)

SINGLE_LOG = 'convert.logs = "all.csv"\n'
ROWS = pd.DataFrame({"category": ["face", "car"], "choice": "car"})
COLUMN_NAMES = [
    *("excluded", "late", "group", "marker", "role", "label", "row", "clock", "block"),
    *("duration", "value", "sample", "trial_type", "channel", "HED", "stim_file"),
    *("log_duration", "log_log_sample", "log_trial", "log_onset", "_selected"),
]


def make_numeric_log(subjects):
    """Return 12 trials per subject, of which every fourth is a miss."""
    index = pd.MultiIndex.from_product([subjects, range(12)], names=["subject", "item"])
    log = index.to_frame(index=False).assign(category=lambda x: x["item"] % 2)
    return log.assign(choice=log["category"].mask(log["item"] % 4 == 3), comment=None)


@pytest.mark.parametrize("subject", ["SD", "Total", "Mean"])
@pytest.mark.parametrize("order", ["subject", "item"])
def test_subject_named_like_summary_keeps_all_trials(lab, subject, order):
    log = make_numeric_log(["AB", subject, "XY"]).sort_values(order, kind="stable")
    lab.write_file("all.csv", log.to_csv(index=False) + "Average,5.5,,0.5,\n")
    trials = lab.convert_and_read(base=SINGLE_LOG)
    expected = dict.fromkeys(["AB", subject, "XY"], 12)
    assert trials["subject"].value_counts().to_dict() == expected


def test_summary_rows_are_dropped_beside_subject_of_same_name(lab):
    text = "subject,item,category,choice,comment\n"
    for subject in ("AB", "SD", "XY"):
        text += make_numeric_log([subject]).to_csv(index=False, header=False)
        text += "Mean,5.5,,,\nSD,3.6,,,\n"
    lab.write_file("all.csv", text)
    trials = lab.convert_and_read(base=SINGLE_LOG)
    assert trials["subject"].value_counts().to_dict() == {"AB": 12, "SD": 12, "XY": 12}


def test_participant_named_like_summary_keeps_row(lab):
    lab.write_file("all.csv", make_numeric_log(["AB", "SD"]))
    lab.write_file("people.csv", "id,age,weight\nAB,20,70\nSD,30,\nMean,25,\n")
    lab.convert_sources(base=SINGLE_LOG + 'convert.participants = "people.csv"')
    assert read_participants(lab.bids)["age"].tolist() == [20, 30]


@pytest.mark.parametrize("has_recording", [False, True])
@pytest.mark.parametrize("names", [COLUMN_NAMES, ["log_duration", "log_trial"]])
def test_log_columns_keep_their_names_and_values(lab, has_recording, names):
    trials = lab.make_trials()
    columns = {name: trials["item"] + 100 * i for i, name in enumerate(names)}
    lab.write_session(trials=trials.assign(**columns, trial=trials.index + 7))
    actual = lab.convert_and_read("" if has_recording else "convert.recordings = []")
    pd.testing.assert_frame_equal(
        actual[names], pd.DataFrame(columns), check_dtype=False
    )
    assert actual["trial"].tolist() == list(range(1, 41))
    assert actual["log_log_trial"].tolist() == list(range(7, 47))


def test_overridden_columns_are_renamed(lab):
    log = ROWS.assign(shown=["car", "face"], log_category=[1, 2], Correct=["j", "f"])
    lab.write_file("all.csv", log.drop(columns="choice"))
    text = 'columns = { category = "shown", correct = "" }'
    trials = lab.convert_and_read(text, SINGLE_LOG)
    assert trials["category"].tolist() == ["car", "face"] and "correct" not in trials
    assert trials["log_category"].tolist() == [1, 2]
    assert trials["log_log_category"].tolist() == ["face", "car"]
    assert trials["log_Correct"].tolist() == ["j", "f"]


def test_entity_column_is_kept_only_if_it_differs_from_path(lab):
    lab.write_session(trials=lab.make_trials().assign(subject=1, session="training"))
    trials = lab.convert_and_read()
    assert "log_subject" not in trials
    assert set(trials["session"]) == {"1"}
    assert set(trials["log_session"]) == {"training"}


def test_beh_column_is_kept_beside_events_column(read_external_trials):
    files = {
        "sub-1/eeg/sub-1_task-a_events.tsv": ROWS.assign(onset=[1, 2], duration=0),
        "sub-1/beh/sub-1_task-a_beh.tsv": ROWS.assign(duration=[50, 80]),
    }
    assert read_external_trials(files)["log_duration"].tolist() == [50, 80]


@pytest.mark.parametrize("labels", [["sub-1", "sub-002"], [1, 2]])
def test_participants_match_directories(lab, read_external_trials, labels):
    files = {f"sub-{x}/beh/sub-{x}_task-a_beh.tsv": ROWS for x in ("01", "02")}
    table = pd.DataFrame({"participant_id": labels, "group": ["a", "b"]})
    trials = read_external_trials(files | {"participants.tsv": table}, subjects=[2])
    assert set(trials["subject"]) == {"02"}
    assert read_participants(lab.bids).values.tolist() == [["01", "a"], ["02", "b"]]


@pytest.mark.parametrize("text", ["", "trials.sessions = ['ses-2', '001']"])
def test_session_spellings_are_unified_across_subjects(lab, text):
    for subject, labels in enumerate([("01", "02"), ("1", "2"), ("01", "02")]):
        for label, day in zip(labels, (9, 1), strict=True):
            stem = f"sub-{subject}/ses-{label}/%ssub-{subject}_ses-{label}_"
            lab.write_file(stem % "beh/" + "task-a_beh.tsv", ROWS, lab.bids)
            scans = f"filename\tacq_time\nses-{label}\t2024-03-0{day}T10:00:00\n"
            lab.write_file(stem % "" + "scans.tsv", scans, lab.bids)
    study = find_study(lab.bids, tomllib.loads(text))
    assert session_numbers(lab.bids, study) == {"02": 1, "01": 2}
    expected = ["02", "02", "01", "01"] * 3
    assert read_trials(lab.bids, study)["session"].tolist() == expected


def test_session_listed_in_two_spellings_raises(lab):
    with pytest.raises(InputError, match="a session twice"):
        read_study(lab.write_file("study.toml", "trials.sessions = [1, 'ses-01']"))


@pytest.mark.parametrize(
    ("label", "index"),
    [("1", 0), ("'sub-01'", 0), ("'p2'", 1), ("'P002'", 1), ("'c0.5'", 3)],
)
def test_expressions_compare_normalized_labels(label, index):
    table = pd.DataFrame({"x": ["01", "P02", "c0.05", "c0.5"]})
    assert np.flatnonzero(evaluate(f"x == {label}", table)).tolist() == [index]


@pytest.mark.parametrize("name", ["positive", "choice", "C"])
def test_component_and_contrast_names_are_unrestricted(name):
    tables = {"components": {name: [0, 1]}, "contrasts": {name: {"by": "correct"}}}
    analysis = Study(analysis=tables).analysis
    assert list(analysis.components) == list(analysis.contrasts) == [name]
