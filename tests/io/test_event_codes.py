"""mne-bids numbers `value` per file, so a code can name different events."""

import tomllib

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest

from mne_perclearn import InputError, read_trials, run_pipeline
from mne_perclearn.io import draft_study

CATEGORIES = ["face", "house", "house", "face", "house"]
BY_CODE = 'events = { column = "value", stimulus = { face = [1], house = [2] } }'


def write_dataset(root, extra_annotations):
    """Write a run per entry, with one additional annotation unless it is None."""
    for (subject, run), extra in extra_annotations.items():
        names = CATEGORIES + [extra] * bool(extra)
        info = mne.create_info(["Cz"], 100, "eeg")
        raw = mne.io.RawArray(np.zeros((1, 800)), info, verbose="error")
        raw.set_annotations(mne.Annotations(1 + np.arange(len(names)), 0, names))
        path = mne_bids.BIDSPath(subject, task="fh", run=run, root=root)
        mne_bids.write_raw_bids(
            raw, path, format="BrainVision", allow_preload=True, verbose="error"
        )
    return root


@pytest.fixture(scope="module")
def shifted_root(tmp_path_factory):
    """The only run of subject 2 has codes that are shifted by one."""
    runs = {("1", 1): None, ("1", 2): None, ("2", 1): "blink", ("3", 1): None}
    return write_dataset(tmp_path_factory.mktemp("bids"), runs)


def test_draft_uses_trial_type_column(shifted_root):
    study = tomllib.loads(draft_study(shifted_root))
    assert study["events"]["column"] == "trial_type"
    study["events"]["stimulus"] = {"face": "face", "house": "house"}
    assert read_trials(shifted_root, study)["category"].tolist() == CATEGORIES * 4


@pytest.mark.parametrize("subjects", [None, ["2"]])
@pytest.mark.parametrize(
    "text",
    [
        BY_CODE,
        'events.stimulus = ["face", "house"]\ncolumns.category = "value"',
        'trials.select = "value < 3"\ncolumns.category = "trial_type"',
    ],
)
def test_code_with_two_names_is_rejected(shifted_root, text, subjects):
    message = (
        r"code 1 .* 'face' in .*sub-1_task-fh_run-0?1_events\.tsv, but 'blink' in "
        r'.*sub-2_task-fh_run-0?1_events\.tsv.* column = "trial_type"'
    )
    with pytest.raises(InputError, match=message):
        read_trials(shifted_root, tomllib.loads(text), subjects=subjects)


def test_an_unreadable_subject_does_not_bypass_the_check(tmp_path):
    write_dataset(tmp_path, {("1", 1): None, ("2", 1): "BAD_blink", ("3", 1): None})
    next(tmp_path.glob("sub-3/eeg/*events.tsv")).write_text("onset\tvalue\n1\n")
    with pytest.raises(InputError, match=r"'face' in .* but 'BAD_blink' in"):
        run_pipeline(tmp_path, config=tomllib.loads(BY_CODE))


def test_a_conflict_among_unused_codes_is_accepted(tmp_path):
    write_dataset(tmp_path, {("1", 1): "pause", ("1", 2): "rest"})
    trials = read_trials(tmp_path, tomllib.loads(BY_CODE))
    assert trials["category"].tolist() == CATEGORIES * 2


@pytest.mark.parametrize(
    "names",
    [
        [["correct", "error", "error"], ["error", "correct", "error"]],
        [["pre"] * 3, ["post"] * 3],
        [["face", "house", "face"], ["Face", "House", "Face"]],
    ],
)
def test_trial_type_unrelated_to_code_is_accepted(read_external_trials, names):
    table = pd.DataFrame({"onset": [1, 2, 3], "value": [1, 2, 1]})
    files = {
        f"sub-{i}/eeg/sub-{i}_task-fh_events.tsv": table.assign(trial_type=column)
        for i, column in enumerate(names)
    }
    assert (
        read_external_trials(files, BY_CODE)["category"].tolist()
        == ["face", "house", "face"] * 2
    )
