"""Reading of external BIDS datasets, without modifying them."""

import json

import numpy as np
import pandas as pd
import pytest

from mne_perclearn import InputError
from mne_perclearn.io import find_study, session_numbers

EVENTS = """
events.stimulus = { face = ["f"], car = ["c"] }
events.response = { face = ["left"], car = ["right"] }
"""
ROWS = pd.DataFrame({"onset": [1, 3], "category": ["face", "car"], "choice": "car"})


def make_events(*rows, columns=("onset", "trial_type")):
    return pd.DataFrame(list(rows), columns=list(columns))


def make_session_files(subjects):
    """Return the files for ``{subject: {session: day or None}}``."""
    files = {}
    for subject, days in subjects.items():
        for session, day in days.items():
            start = f"sub-{subject}/ses-{session}/"
            name = f"sub-{subject}_ses-{session}"
            files[f"{start}eeg/{name}_task-fc_events.tsv"] = ROWS
            if day:
                scan = f"eeg/{name}_task-fc_eeg.edf\t2024-03-{day:02}T10:00:00"
                files[f"{start}{name}_scans.tsv"] = f"filename\tacq_time\n{scan}\n"
    return files


def test_missing_cells_and_rows_out_of_order_lose_no_trial(read_external_trials):
    table = make_events(
        (5, "f", 0.3),
        (5.5, "left", None),
        (1, "c", None),
        (None, "f", 0.1),
        (2, None, None),
        (3, "c", 0.2),
        (3.25, "right", None),
        columns=["onset", "trial_type", "strength"],
    )
    with pytest.warns(RuntimeWarning, match=r"events\.tsv: rows 6 have no marker"):
        trials = read_external_trials(table, EVENTS)
    assert trials["category"].tolist() == ["car", "face", "car", "face"]
    expected = [
        [1, np.nan, np.nan],
        [np.nan, 0.1, np.nan],
        [3, 0.2, 0.25],
        [5, 0.3, 0.5],
    ]
    np.testing.assert_allclose(trials[["onset", "strength", "response_time"]], expected)


def test_an_edited_canonical_table_keeps_its_trial_numbers(read_external_trials):
    table = make_events(
        (9, "stimulus/face", 4, "face", None),
        (1, "stimulus/car", 1, "face", 0.5),
        (5, None, 3, "car", 0.25),
        columns=["onset", "trial_type", "trial", "category", "response_time"],
    )
    with pytest.warns(RuntimeWarning, match="`category` differs from `trial_type`"):
        trials = read_external_trials(table)
    assert trials["trial"].tolist() == [1, 3, 4]
    assert trials["category"].tolist() == ["car", "car", "face"]
    np.testing.assert_allclose(trials["response_time"], [0.5, 0.25, np.nan])


@pytest.mark.parametrize("numbers", [None, [1, None, 2]])
def test_canonical_names_need_no_study_file_or_numbers(read_external_trials, numbers):
    table = make_events(
        (1, "stimulus/car"), (1.5, "response/face"), (3, "stimulus/face")
    )
    trials = read_external_trials(table.assign(trial=numbers) if numbers else table)
    assert trials[["trial", "correct", "response_time"]].fillna(-1).values.tolist() == [
        [1, 0, 0.5],
        [2, -1, -1],
    ]


def test_milliseconds_need_a_sidecar_or_the_study_file(read_external_trials):
    table = ROWS.assign(response_time=[512, 640])
    with pytest.raises(InputError, match=r"events\.tsv: .*milliseconds"):
        read_external_trials(table)
    trials = read_external_trials(
        table, 'columns.response_time = "response_time / 1000"'
    )
    assert trials["response_time"].tolist() == [0.512, 0.64]


def test_most_specific_sidecar_sets_units(read_external_trials):
    def format_sidecar(name):
        return "\ufeff" + json.dumps({"response_time": {"Units": name}})

    trials = read_external_trials(
        {
            "task-fc_events.json": format_sidecar("ms"),
            "task-other_events.json": format_sidecar("s"),
            "sub-1/eeg/sub-1_task-fc_events.tsv": ROWS.assign(response_time=500),
            "sub-2/eeg/sub-2_task-fc_events.tsv": ROWS.assign(response_time=0.25),
            "sub-2/sub-2_task-fc_events.json": format_sidecar("s"),
            "derivatives/x/sub-3/eeg/sub-3_task-fc_events.tsv": ROWS,
        }
    )
    assert trials["response_time"].tolist() == [0.5, 0.5, 0.25, 0.25]


def test_root_events_are_inherited_by_every_run(read_external_trials):
    files = {f"sub-{x}/eeg/sub-{x}_task-fc_eeg.edf": b"" for x in "12"}
    assert len(read_external_trials({"task-fc_events.tsv": ROWS, **files})) == 4


def test_beh_table_is_joined_with_events(read_external_trials):
    def read_with_log(log, text=""):
        table = make_events((1, "f"), (3, "c"), (5, "f")).assign(trial=[1, 2, 3])
        files = {
            "sub-1/eeg/sub-1_task-fc_events.tsv": table,
            "sub-1/beh/sub-1_task-fc_beh.tsv": pd.DataFrame(log),
        }
        return read_external_trials(
            files, 'events.stimulus = { face = "f", car = "c" }\n' + text
        )

    assert read_with_log({"trial": [1, 2, 3], "choice": "car"})["correct"].tolist() == [
        0,
        1,
        0,
    ]
    with pytest.raises(InputError, match=r"beh\.tsv: the two files differ in `trial`"):
        read_with_log({"trial": [2, 1, 3], "choice": "car"})
    longer = {"shown": ["car", "face", "car", "face"], "rating": [1, 2, 3, 4]}
    with pytest.raises(InputError, match="4 trials and the recording 3"):
        read_with_log(longer, 'columns.category = "shown"')


@pytest.mark.parametrize(
    ("subjects", "text", "expected"),
    [
        ({"1": {"10": None, "2": None}}, "", {"2": 2, "10": 10}),
        (
            {"1": {"1": 1, "3": 9}, "2": {"1": 2, "2": 3, "3": 4}},
            "",
            {"1": 1, "2": 2, "3": 3},
        ),
        ({"1": {"1": None, "3": None}}, "", {"1": 1, "3": 3}),
        ({"1": {"post": 9, "pre": 1}, "2": {"post": 4}}, "", {"pre": 1, "post": 2}),
        ({"1": {"1": 9, "2": 1}}, "", {"2": 1, "1": 2}),
        (
            {"1": {"post": None, "01": None, "pre": None}},
            'trials.sessions = ["PRE", 1, 2, "ses-post"]',
            {"pre": 1, "01": 2, "post": 4},
        ),
    ],
)
def test_session_order_and_numbers(lab, read_external_trials, subjects, text, expected):
    trials = read_external_trials(make_session_files(subjects), text)
    config = lab.write_file("study.toml", text)
    days = session_numbers(lab.bids, find_study(lab.bids, config))
    assert list(days.items()) == list(expected.items())
    for _, subject_trials in trials.groupby("subject"):
        assert subject_trials["session"].map(days).is_monotonic_increasing


@pytest.mark.parametrize("subjects", [None, ["2"]])
def test_undated_subject_follows_study_session_order(read_external_trials, subjects):
    files = make_session_files({"1": {"1": 9, "2": 1}, "2": {"1": None, "2": None}})
    trials = read_external_trials(files, subjects=subjects)
    assert trials.query("subject == '2'")["session"].unique().tolist() == ["2", "1"]


def test_subject_dates_apply_if_study_session_order_is_unknown(read_external_trials):
    files = make_session_files({"1": {"a": 1, "b": 2}, "2": {"a": 2, "b": 1}})
    keys = read_external_trials(files)[["subject", "session"]].drop_duplicates()
    assert keys["session"].tolist() == ["a", "b", "b", "a"]


@pytest.mark.parametrize(
    ("subjects", "listed"),
    [
        ({"1": {"post": None, "pre": None}}, None),
        ({"1": {"a": 1, "b": 2}, "2": {"a": 2, "b": 1}}, None),
        ({"1": {"a": 1, "b": 2}}, ["a"]),
    ],
)
def test_unknown_session_order_raises(lab, read_external_trials, subjects, listed):
    read_external_trials(make_session_files(subjects))
    with pytest.raises(InputError, match=r"`sessions` under \[trials\]"):
        session_numbers(
            lab.bids, find_study(lab.bids, {"trials": {"sessions": listed}})
        )


def test_test_session_labels_are_normalized(lab, read_external_trials):
    read_external_trials(make_session_files({"1": {"01": 1, "Post": 2}}))
    study = find_study(lab.bids, {"trials": {"test_sessions": [1, "ses-post", "x"]}})
    assert study.trials.test_sessions == ["01", "Post", "x"]


def test_subject_subset_uses_categories_of_all_subjects(read_external_trials):
    files = {
        "sub-01/beh/sub-01_task-fc_beh.tsv": ROWS.assign(correct=1).drop(
            columns="choice"
        ),
        "sub-02/beh/sub-02_task-fc_beh.tsv": "category\tcorrect\nface\t0\n",
    }
    trials = read_external_trials(files, "trials.infer_choice = true", subjects=["2"])
    assert trials[["subject", "choice"]].values.tolist() == [["02", "car"]]
    with pytest.raises(InputError, match="no subject '9'"):
        read_external_trials(files, subjects=["9"])


@pytest.mark.parametrize(
    ("files", "text", "message"),
    [
        (
            make_events((1, "f")).assign(trial=1, response_time=0.5),
            "",
            "`mne-perclearn init`",
        ),
        (
            make_events((1, "f")),
            EVENTS + 'events.column = "value"',
            "no column 'value'",
        ),
        (make_events((1, "f")), EVENTS, "stimulus marker 'c'"),
        (ROWS.drop(columns="onset"), "", "no `onset` column"),
        ("onset\tcategory\n1\tface\n2", "", "row 3 has 1 cells"),
        (ROWS, 'task = "fcc"', "Did you mean 'fc'"),
        (ROWS, 'trials.select = "onset > 9"', "has no trials"),
        (ROWS.assign(choice=["j", "f"]), "", r"'f', 'j' are not among the categories"),
        ({"README": ""}, "", "is not a BIDS dataset"),
        ({"sub-1/eeg/sub-1_task-a_eeg.edf": b""}, "", r"_eeg\.edf: .*no events\.tsv"),
        ({f"sub-1/eeg/sub-1_task-{x}_events.tsv": ROWS for x in "ab"}, "", "`task`"),
        (
            {f"sub-1/eeg/sub-1_task-a_acq-{x}_events.tsv": ROWS for x in "ab"},
            "",
            "same subject, session and run",
        ),
        (
            {"sub-1/eeg/sub-1_task-a_events.tsv": ROWS, "events.json": "{"},
            "",
            r"events\.json: this is not valid JSON",
        ),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_invalid_dataset_raises_with_cause(read_external_trials, files, text, message):
    with pytest.raises(InputError, match=message):
        read_external_trials(files, text)
