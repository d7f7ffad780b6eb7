"""Public recordings, logs and event trees, against what their sources document."""

import tomllib

import mne
import numpy as np
import pandas as pd
import pytest

from mne_perclearn import InputError, convert_to_bids, read_trials
from mne_perclearn.io import find_study, list_recordings, read_recording

N170 = """
[events]
column = "value"
stimulus = { face = ["1-40"], car = ["41-80"] }
response = { correct = [201], incorrect = [202] }
"""


@pytest.fixture(autouse=True, scope="module")
def _assert_sources_unchanged(real_data, make_lab):
    hash_files = make_lab().hash_files
    before = hash_files(real_data)
    yield
    assert hash_files(real_data) == before


def read_trials_with_toml(root, text, **options):
    return read_trials(root, tomllib.loads(text), **options)


def convert_and_read(source, root, text):
    convert_to_bids(source, root, tomllib.loads(text))
    return read_trials(root)


def test_erp_core_has_categories_and_no_choice(real_data):
    trials = read_trials_with_toml(
        real_data / "events/erpcore-n170", N170 + 'other = ["101-180"]'
    )
    assert trials["category"].value_counts().to_dict() == {"face": 3200, "car": 3200}
    assert trials["subject"].nunique() == 40
    assert "choice" not in trials
    assert trials["response_time"].iloc[0] == pytest.approx(15.7129 - 15.0498)


def test_erp_core_other_stimuli_end_the_trial(real_data):
    root = real_data / "events/erpcore-n170"
    with pytest.raises(InputError, match=r"marker '1\d\d'.*`other`.*`ignore`"):
        read_trials_with_toml(root, N170)
    missed = [
        read_trials_with_toml(root, N170 + f'{key} = ["101-180"]')["correct"]
        .isna()
        .sum()
        for key in ("other", "ignore")
    ]
    assert missed[0] - missed[1] >= 42


def test_go_no_go_with_milliseconds(real_data):
    trials = read_trials_with_toml(
        real_data / "events/ds002680",
        """
        [events]
        column = "value"
        stimulus = { target = ["*_target"], distractor = ["*_distractor"] }
        response = { correct = ["correct"], incorrect = ["incorrect"] }
        [columns]
        condition = "value"
        [values.condition]
        animal = ["animal_*"]
        memory = ["easy_*", "difficult_*", "nonanimal_*"]
        [trials]
        no_response = "distractor"
        """,
        subjects=["002"],
    )
    assert list(trials["run"].unique()[:13]) == [str(run) for run in range(1, 14)]
    first = trials[trials["session"] == "01"]
    assert len(first) == 1300
    assert first["response_time"].iloc[0] == pytest.approx(0.335)
    assert (first["choice"] == "target").sum() == 643 + 26
    assert (first["condition"] == "animal").sum() == 500
    assert (first["correct"] == (first["choice"] == first["category"])).all()


def test_rows_per_trial_with_accuracy_but_no_choice(real_data):
    root = real_data / "events/ds002158"
    trials = read_trials_with_toml(
        root,
        """
        columns = { category = "stim_side", correct = "choice_accuracy" }
        values.correct = { correct = ["cor"], incorrect = ["err"] }
        trials.infer_choice = true
        """,
    )
    files = root.glob("sub-*/ses-*/func/*_events.tsv")
    assert len(trials) == sum(len(pd.read_csv(file, sep="\t")) for file in files)
    assert trials["choice"].tolist()[:3] == ["left", "right", "right"]


def test_markers_are_joined_with_beh_table(real_data):
    root = real_data / "events/ds004147"
    trials = read_trials_with_toml(
        root,
        """
        [events]
        column = "value"
        stimulus = ["S2", "S12", "S22", "S32"]
        response = { left = [4, 14, 24, 34], right = [5, 15, 25, 35] }
        feedback = { correct = [6, 16, 26, 36], incorrect = [7, 17, 27, 37] }
        ignore = [3, 13, 23, 33]
        [columns]
        response_time = "rt / 1000"
        correct = "optimal"
        [values.correct]
        1 = [1]
        0 = [0]
        "n/a" = [-1]
        """,
    )
    assert (trials.groupby("subject").size() == 432).all()
    valid = trials.dropna(subset="reward")
    assert (valid["reward"] == valid["outcome"]).all()
    assert (valid["choice"] == valid["response"].map({1: "left", 2: "right"})).all()


def test_rows_timed_at_the_response(real_data):
    root = real_data / "events/eeg_matchingpennies"
    text = """
        columns.category = "hand_raised"
        columns.feedback_onset = "feedback_onset_approx"
        """
    trials = read_trials_with_toml(root, text, subjects=["05"])
    assert trials["trial"].tolist() == list(range(1, 301))
    assert trials["response_time"].iloc[1] == pytest.approx(0.1)
    assert trials["feedback_onset"].iloc[0] == pytest.approx(18.2239333)
    assert not any(r.signal for r in list_recordings(root, find_study(root)))


def test_rows_per_event_with_no_trial_type(real_data):
    root = real_data / "events/eeg_ds003645s_hed_demo"
    trials = read_trials_with_toml(
        root,
        """
        task = "FacePerception"
        [events]
        column = "event_type"
        stimulus = ["show_face*"]
        response = ["*_press"]
        ignore = ["show_circle", "show_cross"]
        [columns]
        category = "face_type"
        """,
    )
    files = root.rglob("*FacePerception*events.tsv")
    events = pd.concat(pd.read_csv(file, sep="\t") for file in files)
    assert len(trials) == events["event_type"].str.startswith("show_face").sum()
    assert trials["response_time"].iloc[1] == pytest.approx(27.89709091 - 27.24981818)


def test_psychopy_log(real_data, tmp_path):
    trials = convert_and_read(
        real_data / "logs/psychopy-rdk",
        tmp_path,
        """
        convert.logs = "{subject}_random_dot_*.csv"
        [columns]
        category = "direction"
        choice = "respDots.keys"
        response_time = "respDots.rt"
        """,
    )
    assert trials["choice"].value_counts().to_dict() == {"left": 64, "right": 36}
    assert len(trials) == 100


def test_eprime_export_is_read_and_native_log_raises(real_data, tmp_path):
    text = """
        convert.logs = "{}"
        columns.subject = "Subject"
        columns.category = "Procedure[Trial]"
        columns.onset = "`PicNeut1.OnsetTime` / 1000"
        """
    source = real_data / "logs/eprime"
    trials = convert_and_read(source, tmp_path / "a", text.format("*_exported.txt"))
    table = pd.read_csv(source / "PILOT_cuetask_exported.txt", sep="\t", skiprows=3)
    assert trials["category"].tolist() == table["Procedure[Trial]"].dropna().tolist()
    assert set(trials["subject"]) == {"PILOT"}
    with pytest.raises(InputError, match=r"Cuetask-PILOT-1\.txt.*Export"):
        convert_and_read(source, tmp_path / "b", text.format("Cuetask-*.txt"))


def test_rat_log_converts_with_signed_evidence(real_data, tmp_path):
    trials = convert_and_read(
        real_data / "behavior",
        tmp_path,
        'convert.logs = "rat.csv"\ncolumns = { evidence = "s1 - s2", choice = "y" }',
    )
    assert len(trials) == 20_000
    assert trials["session"].unique().tolist() == [str(day) for day in range(1, 81)]
    assert (trials["category"] == trials["answer"].astype(str)).all()
    np.testing.assert_allclose(trials["strength"], (trials["s1"] - trials["s2"]).abs())


def test_orientation_log_converts_with_feature(real_data, tmp_path, bids_errors):
    trials = convert_and_read(
        real_data / "behavior",
        tmp_path,
        """
        convert.logs = "orientation.csv"
        trials = { select = "Task == 'A'", positive = 2 }
        [columns]
        subject = "Subj_idx"
        category = "Stimulus"
        choice = "Response"
        feature = "Orientation"
        strength = "(7 - Difficulty) / 6"
        """,
    )
    table = pd.read_csv(real_data / "behavior/orientation.csv")
    table = table[table["Task"] == "A"]
    np.testing.assert_allclose(trials["feature"], table["Orientation"])
    np.testing.assert_array_equal(
        trials["correct"], table["Stimulus"] == table["Response"]
    )
    assert len(pd.read_csv(tmp_path / "participants.tsv", sep="\t")) == 11
    assert bids_errors(tmp_path) == []


def test_numerosity_log_matches_logged_accuracy(real_data, tmp_path):
    trials = convert_and_read(
        real_data / "behavior",
        tmp_path,
        """
        convert.logs = "numerosity.csv"
        columns = { subject = "subID", evidence = "ratio", choice = "resp" }
        """,
    )
    assert trials.groupby("subject").size().tolist() == [250] * 4
    scored = trials.dropna(subset=["correct", "acc"])
    assert len(scored) > 900
    assert (scored["correct"] == scored["acc"]).all()


@pytest.mark.parametrize("anonymize", [False, True])
def test_vendor_files_keep_samples_and_onsets(
    real_data, tmp_path, bids_errors, anonymize
):
    names = [
        "asalab_export_bv.vhdr",
        "bv_export_bv_txt_bin_multi.vhdr",
        "bv_export_edf+.edf",
        "Newtest17-256.bdf",
    ]
    for name, markers in zip(names, [["s10", "s11"]] * 3 + [[254]], strict=True):
        source, root = real_data / "vendor" / name, tmp_path / name.replace(".", "")
        config = {
            "convert": {"recordings": name, "anonymize": anonymize},
            "events": {"stimulus": markers},
        }
        convert_to_bids(source.parent, root, config)
        study = find_study(root)
        raw = read_recording(*list_recordings(root, study), study)
        original = mne.io.read_raw(source, verbose="error")
        if markers == [254]:
            # BioSemi's higher bits are the amplifier's state, and no trigger.
            events = mne.find_events(
                original, consecutive=True, mask=0xFFFF, verbose="error"
            )
            samples = events[events[:, 2] == 254, 0]
        else:
            events, _ = mne.events_from_annotations(original, regexp=".*s1[01]")
            samples = events[:, 0]
        onsets = read_trials(root)["onset"]
        assert (onsets * raw.info["sfreq"]).round().tolist() == samples.tolist()
        actual, expected = raw.get_data(range(16)), original.get_data(range(16))
        np.testing.assert_allclose(actual, expected, rtol=1e-6)
        assert raw.get_channel_types().count("eeg") == (16 if markers == [254] else 32)
        assert not list(root.rglob("*electrodes.tsv"))
        assert bids_errors(root) == []


def test_vendor_header_without_data(real_data, tmp_path):
    with pytest.raises(InputError, match=r"EMP01\.vhdr.*EMP01\.\w+, is missing"):
        convert_to_bids(
            real_data / "vendor", tmp_path, {"convert": {"recordings": "EMP01.vhdr"}}
        )
    assert not list(tmp_path.iterdir())
