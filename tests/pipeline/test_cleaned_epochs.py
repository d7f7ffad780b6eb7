"""Externally cleaned epochs are matched to their trials."""

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mne_perclearn import InputError, read_trials
from mne_perclearn.steps._matching import match_epochs

SFREQ = 500


def make_epochs(trials, decim=1, lag=0.0):
    """Concatenate runs as mne-bids-pipeline does; an epoch's data is its row index."""
    parts = []
    for _, rows in trials.groupby("run"):
        samples = np.rint((rows["onset"] + lag) * SFREQ).astype(int)
        events = np.column_stack([samples, 0 * samples, 1 + (rows["category"] == "b")])
        data = np.repeat(rows.index.to_numpy(float), 20).reshape(-1, 1, 20)
        info = mne.create_info(1, SFREQ, "eeg")
        parts.append(
            mne.EpochsArray(data, info, events).decimate(decim, verbose="error")
        )
    return mne.concatenate_epochs(parts)


def make_trials(seed, n_runs, jitter):
    rng = np.random.default_rng(seed)
    onsets = (2 + jitter * rng.random((n_runs, 40))).cumsum(axis=1)
    return pd.DataFrame(
        {
            "run": np.repeat(np.arange(n_runs), 40).astype(str),
            "trial": np.tile(np.arange(1, 41), n_runs),
            "onset": onsets.ravel(),
            "category": rng.choice(["a", "b"], onsets.size),
        }
    )


@given(
    seed=st.integers(0, 999),
    n_runs=st.integers(1, 4),
    decim=st.sampled_from([1, 2, 5]),
    jitter=st.sampled_from([0, 0.5]),
)
def test_each_epoch_is_matched_to_its_trial(seed, n_runs, decim, jitter):
    trials = make_trials(seed, n_runs, jitter)
    epochs = make_epochs(trials, decim)
    epochs.drop(np.random.default_rng(seed).random(len(epochs)) < 0.3)
    index = match_epochs(epochs, trials, {})["stimulus"]
    matches = index[index >= 0]
    assert len(matches) == len(epochs)
    np.testing.assert_array_equal(epochs.get_data()[matches, 0, 0], matches.index)


def test_epochs_locked_to_other_events_are_refused():
    trials = make_trials(0, 2, 0.5)
    with pytest.raises(InputError, match="not at the stimulus onsets"):
        match_epochs(make_epochs(trials, lag=0.3), trials, {})


def test_ambiguous_regular_timing_is_refused():
    trials = make_trials(0, 2, 0)
    with pytest.raises(InputError, match="fits its events at several shifts"):
        match_epochs(make_epochs(trials.drop(index=39)), trials, {})


@pytest.mark.parametrize("with_metadata", [False, True])
def test_pipeline_accepts_cleaned_epochs(
    raw_dataset, reference_dataset, tmp_path, with_metadata, bids_errors
):
    trials = read_trials(raw_dataset.bids).set_index(
        ["subject", "session", "trial"], drop=False
    )
    for path in reference_dataset.root.rglob("sub-01*stimulus_epo.fif"):
        epochs = mne.read_epochs(path)
        session = epochs.metadata["session"].iloc[0]
        epochs.metadata = (
            trials.loc["01", session]
            .loc[epochs.metadata["trial"]]
            .reset_index(drop=True)
        )
        if with_metadata:
            epochs.events[:, 0] = np.arange(len(epochs))
        else:
            epochs.metadata = None
        epochs.save(tmp_path / f"S01_day{session}-epo.fif")
    pattern = str(tmp_path / "S{subject}_day{session}-epo.fif")
    settings = {"preprocessing": {"cleaned_epochs": pattern}}
    raw_dataset.run_pipeline(participant_label="01", settings=settings)
    name = "sub-01_ses-2*desc-amplitudes_events.tsv"
    pd.testing.assert_frame_equal(
        raw_dataset.read_table(name), reference_dataset.read_table(name), atol=1e-5
    )
    assert "cleaned beforehand" in raw_dataset.read_report_text()
    assert bids_errors(raw_dataset.root) == []
    with pytest.raises(InputError, match="finds 0 files for sub-02_ses-1"):
        raw_dataset.run_pipeline(
            None, "participant", participant_label="02", settings=settings
        )
