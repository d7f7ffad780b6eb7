"""Grouping of a recording's markers into trials."""

import mne
import numpy as np
import pytest

from mne_perclearn import InputError
from mne_perclearn.io import find_study, list_recordings, read_recording

NO_LOGS = "convert.logs = []\n"


def load_recording(lab, index=0):
    study = find_study(lab.bids)
    return read_recording(list_recordings(lab.bids, study)[index], study)


def test_each_stimulus_gets_its_first_response(lab):
    unassigned, miss = [(0.5, "R  1")], [(3, "S 21")]
    repeated = [(1, "S 11"), (1.4, "R  2"), (1.6, "R  1")]
    simultaneous = [(5, "S 11"), (5.5, "R  1"), (5.5, "S 31")]
    lab.write_recording("S01_d1", unassigned + repeated + miss + simultaneous)
    trials = lab.convert_and_read(
        NO_LOGS + 'events.feedback = { correct = ["S 31"] }'
    ).fillna(-1)
    names = ["onset", "category", "choice", "correct", "response_time", "reward"]
    assert trials[names].values.tolist() == [
        [1, "face", "car", 0, 0.4, -1],
        [3, "car", -1, -1, -1, -1],
        [5, "face", "face", 1, 0.5, 1],
    ]
    assert trials["feedback_onset"][2] == 5.5
    events = lab.read_table("*events.tsv")
    assert len(events) == 8
    assert events["trial_type"][events["trial"] == 3].tolist() == [
        "stimulus/face",
        "response/face",
        "feedback/correct",
    ]


@pytest.mark.parametrize("anonymize", ["false", "true"])
def test_unlisted_marker_before_response_raises(lab, anonymize):
    lab.write_recording(
        "S01_d1", [(1, "S 11"), (2, "Sound"), (2.5, "R  1"), (4, "S 21")]
    )
    text = f"{NO_LOGS}convert.anonymize = {anonymize}\n"
    with pytest.raises(InputError, match=r"Sound.* 2\.000 s.*`other`.*`ignore`"):
        lab.convert_sources(text)
    assert "choice" not in lab.convert_and_read(text + 'events.other = ["Sound"]')
    assert (
        lab.convert_and_read(text + 'events.ignore = ["Sound"]')["response_time"][0]
        == 1.5
    )


def test_choices_are_inferred_only_on_request(lab):
    lab.write_recording(
        "S01_d1", [(1, "S 11"), (1.5, "R  1"), (3, "S 21"), (3.5, "R  2")]
    )
    base = """
        convert.recordings = "S01_d1.vhdr"
        events.stimulus = { face = [11], car = [21] }
        events.response = { correct = [1], incorrect = [2] }
        """
    trials = lab.convert_and_read(base=base)
    assert trials["correct"].tolist() == [1, 0] and "choice" not in trials
    trials = lab.convert_and_read("trials.infer_choice = true", base)
    assert trials["choice"].tolist() == ["face", "face"]


@pytest.mark.parametrize("anonymize", ["false", "true"])
def test_only_mapped_markers_make_trials_and_none_crosses_a_pause(lab, anonymize):
    before = [(1, "S  2"), (1.2, "Comment,moved"), (1.5, "R  2"), (3, "S120")]
    after = [(5, "S  2"), (5.2, "New Segment,"), (5.5, "R  2"), (7, "S  2")]
    lab.write_recording("a", before + after)
    trials = lab.convert_and_read(
        base=f"""
        convert = {{ recordings = "a.vhdr", anonymize = {anonymize} }}
        events = {{ stimulus = [2], response = [2] }}
        """
    )
    assert trials["onset"].tolist() == [1, 5, 7]
    assert trials["response_time"].fillna(-1).tolist() == [0.5, -1, -1]
    raw = load_recording(lab)
    events = np.array([[100, 0, 1], [500, 0, 1], [700, 0, 1]])
    epochs = mne.Epochs(raw, events, tmin=-0.1, tmax=1, baseline=None, preload=True)
    assert epochs.selection.tolist() == [0, 2]
    raw[:, :520] = 0.0
    raw.filter(1, None, method="iir", verbose="error")
    assert not raw.get_data(stop=520).any() and raw.get_data(start=520).any()


def test_columns_and_select_work_without_logs(lab):
    codes = ["S 11", "S 12", "S 21", "S 22", "S 12"]
    stimuli = [(1 + 2 * i, code) for i, code in enumerate(codes)]
    lab.write_recording("S01_d1", [*stimuli, (1.5, "R  2"), (3.6, "R  1")])
    text = """
        events.stimulus = { face = ["11-12"], car = ["21-22"] }
        columns.strength = "value"
        values.strength = { "0.3" = [11, 21], "0.4" = [12, 22] }
        """
    assert lab.convert_and_read(NO_LOGS + text)["strength"].tolist() == [
        0.3,
        0.4,
        0.3,
        0.4,
        0.4,
    ]
    trials = lab.convert_and_read(NO_LOGS + text + 'trials.select = "onset > 2"')
    assert trials[["trial", "onset", "response_time"]].values[0].tolist() == [1, 3, 0.6]
    assert len(trials) == 4
    with pytest.raises(InputError, match=r"`onset` .* needs `logs`"):
        lab.convert_sources(NO_LOGS + 'columns.onset = "t"')


def test_a_calibration_marker_lasts_until_the_next(lab, bids_errors):
    lab.write_session()
    lab.write_recording(
        "S01_d1_eyes", [(1, "S 41"), (3, "S 42"), (4, "Stop"), (5, "S 43")]
    )
    text = 'convert.calibration = "S{subject}_d{session}_eyes.vhdr"\n'
    with pytest.raises(InputError, match=r"eyes\.vhdr: it has no calibration marker"):
        lab.convert_sources(text)
    lab.convert_sources(
        text + "events.calibration = { blink = 41, left = 42, right = 43 }"
    )
    spans = load_recording(lab).annotations
    assert spans.description.tolist() == ["blink", "left", "right"]
    assert spans.duration.tolist() == pytest.approx([2, 1, 2])
    assert bids_errors(lab.bids) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('events.stimulus.car = ["S 99"]', r"stimulus marker 'S 99'.*S 21"),
        ('events.other = ["S 11"]', "both as other and as stimulus/face"),
        ("events.feedback.correct = [1]", "feedback marker '1'"),
    ],
)
def test_mistyped_marker_aborts_before_writing(lab, text, message):
    lab.write_session()
    with pytest.raises(InputError, match=message):
        lab.convert_sources(NO_LOGS + text)
    assert not lab.bids.exists()
