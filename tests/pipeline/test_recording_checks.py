"""Recordings in the wrong unit, and duplicate recordings."""

import re
import shutil

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mne_perclearn import InputError, simulation
from mne_perclearn.preprocessing._integrity import find_duplicates, sample_raw


def find_header(dataset, subject, session):
    (path,) = dataset.bids.glob(f"sub-{subject}/ses-{session}/eeg/*facecar_eeg.vhdr")
    return path


def scale_resolution(header, factor):
    """Multiply the resolution in a BrainVision header by ``factor``."""
    text = re.sub(
        r"^(Ch\d+=[^,]*,[^,]*,)([\d.e-]+)(,.V)",
        lambda match: f"{match[1]}{float(match[2]) * factor}{match[3]}",
        header.read_text("utf-8"),
        flags=re.M,
    )
    header.write_text(text, "utf-8")


def copy_run(dataset, source, target):
    """Copy a session's task files under other entities."""
    subject, session = target.split("_")[:2]
    directory = dataset.bids / subject / session / "eeg"
    directory.mkdir(parents=True, exist_ok=True)
    for path in list(dataset.bids.glob(f"sub-*/ses-*/eeg/{source}_[ec]*")):
        content = path.read_bytes().replace(source.encode(), target.encode())
        (directory / path.name.replace(source, target)).write_bytes(content)


@pytest.mark.parametrize(("session", "factor"), [("1", 1e6), ("2", 1e-3), ("2", 100)])
def test_session_in_wrong_unit_is_named_and_excluded(analyzed_dataset, session, factor):
    scale_resolution(find_header(analyzed_dataset, "02", session), factor)
    with pytest.raises(
        InputError, match=f"sub-02_ses-{session}: .*wrong unit"
    ) as error:
        analyzed_dataset.run_pipeline(None, "participant", participant_label="02")
    assert str(error.value).count("\n- ") == 1
    assert not list(analyzed_dataset.root.glob(f"sub-02/ses-{session}/eeg/*"))
    actual = analyzed_dataset.read_table("sub-02*desc-amplitudes_events.tsv")
    trials = analyzed_dataset.read_table("sub-02*desc-trials_beh.tsv").query(
        "session == @session"
    )
    assert set(trials["stimulus_dropped"]) == {"wrong unit"}
    assert trials["excluded"].isna().all()
    shutil.rmtree(analyzed_dataset.bids / "sub-02" / f"ses-{session}")
    shutil.rmtree(analyzed_dataset.root)
    analyzed_dataset.run_pipeline(None, "participant", participant_label="02")
    pd.testing.assert_frame_equal(
        actual, analyzed_dataset.read_table("sub-02*desc-amplitudes_events.tsv")
    )


def test_tenfold_gain_is_accepted(analyzed_dataset):
    scale_resolution(find_header(analyzed_dataset, "02", "1"), 10)
    analyzed_dataset.run_pipeline(None, "participant", participant_label="02")
    assert (
        len(list(analyzed_dataset.root.glob("sub-02/*/eeg/*amplitudes_events.tsv")))
        == 4
    )


@pytest.mark.parametrize(
    "target", ["sub-01_ses-1_task-facecar_run-2", "sub-01_ses-3_task-facecar"]
)
def test_duplicate_recording_within_subject_is_refused(analyzed_dataset, target):
    copy_run(analyzed_dataset, "sub-01_ses-1_task-facecar", target)
    name = target.replace("_task-facecar", "")
    with pytest.raises(InputError, match="hold the same samples") as error:
        analyzed_dataset.run_pipeline()
    assert name in str(error.value) and str(error.value).count("\n- ") == 1
    curves = analyzed_dataset.root.glob("sub-01/*/eeg/*desc-stimulus_decoding.tsv")
    assert [path.parts[-3] for path in curves] == ["ses-2"]
    trials = analyzed_dataset.read_table("task-facecar_desc-trials_stats.tsv").query(
        "subject == '01'"
    )
    assert set(trials[trials["excluded"].isna()]["session"]) == {"2"}
    if target.endswith("run-2"):
        assert (
            "sub-01: a duplicate recording"
            in analyzed_dataset.read_tests()["missing"].iloc[0]
        )


def test_duplicate_recording_across_subjects_excludes_both(analyzed_dataset):
    copy_run(analyzed_dataset, "sub-01_ses-1_task-facecar", "sub-04_ses-1_task-facecar")
    with pytest.raises(InputError, match="sub-01_ses-1 and sub-04_ses-1 hold the same"):
        analyzed_dataset.run_pipeline()
    assert analyzed_dataset.read_tests()["n_subjects"].max() == 2


def test_changed_recording_reruns_only_its_session(analyzed_dataset):
    for path in list(analyzed_dataset.bids.glob("sub-03/ses-1/eeg/*facecar_eeg.eeg")):
        path.write_bytes(np.roll(np.fromfile(path, np.float32), 12).tobytes())
    result = analyzed_dataset.run_pipeline(None, "participant")
    units = {unit for step, unit, _ in result.done if step == "epochs"}
    assert units == {"sub-03_ses-1"}


def test_unit_of_cleaned_epochs_is_checked(raw_dataset, reference_dataset):
    (raw_dataset.bids / "clean").mkdir()
    for session, factor in ("1", 1), ("2", 1e6):
        (path,) = reference_dataset.root.glob(
            f"sub-01/ses-{session}/eeg/*stimulus_epo.fif"
        )
        epochs = mne.read_epochs(path)
        epochs.get_data(copy=False)[:] *= factor
        epochs.save(raw_dataset.bids / "clean" / f"{session}-epo.fif")
    settings = {"preprocessing": {"cleaned_epochs": "clean/{session}-epo.fif"}}
    with pytest.raises(InputError, match=r"sub-01_ses-2: .*wrong unit"):
        raw_dataset.run_pipeline(
            None, "participant", participant_label="01", settings=settings
        )


def test_duplicate_log_is_refused(convert_table):
    trials = simulation.simulate_trials(3, 2, 60)
    trials = trials[["subject", "session", "category", "choice", "response_time"]]
    copy = trials.query("subject == '02' and session == '1'").assign(session="3")
    dataset = convert_table(pd.concat([trials, copy]))
    with pytest.raises(InputError, match="sub-02_ses-1 and sub-02_ses-3 have the same"):
        dataset.run_pipeline()
    assert dataset.read_tests()["n_subjects"].max() == 2


@given(
    seed=st.integers(0, 999),
    channel_count=st.sampled_from([1, 3, 16]),
    line_noise=st.sampled_from([0, 1, 100]),
    jitter=st.sampled_from([0, 0.3]),
    crop=st.sampled_from([0, 7.31]),
)
def test_find_duplicates_detects_copy_but_not_independent_run(
    seed, channel_count, line_noise, jitter, crop
):
    rng, times = np.random.default_rng(seed), np.arange(10_000) / 200
    info = mne.create_info(channel_count, 200, "eeg")
    onsets = (1 + jitter * rng.random(35)).cumsum().round(2)
    first, other = rng.normal(size=(2, channel_count, 10_000)).cumsum(axis=2)
    first, other = (
        x + line_noise * np.sin(2 * np.pi * 60 * times) for x in (first, other)
    )
    # Another unit, 0.05 SD quantization and a later start.
    copy = 1e3 * (first[:, round(crop * 200) :] * 20).round() / 20
    samples = {
        "first": sample_raw(mne.io.RawArray(first, info), onsets),
        "other": sample_raw(mne.io.RawArray(other, info), onsets),
        "copy": sample_raw(mne.io.RawArray(copy, info), onsets - crop),
    }
    assert list(find_duplicates(samples)) == [("first", "copy")]
