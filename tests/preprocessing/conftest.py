import mne
import numpy as np
import pandas as pd
import pytest

from mne_perclearn import simulation

CHANNEL_NAMES = list(simulation.simulate_topographies(n_channels=16).index)


@pytest.fixture
def make_raw():
    """Return a factory of Raw objects; by default 16 channels of noise at 100 Hz."""

    def build_raw(data=None, *, seed=0, sfreq=100.0, seconds=60, positions=True):
        if data is None:
            shape = (len(CHANNEL_NAMES), round(seconds * sfreq))
            data = np.random.default_rng(seed).normal(0, 1e-5, shape)
        info = mne.create_info(CHANNEL_NAMES[: len(data)], sfreq, "eeg")
        if positions:
            info.set_montage("easycap-M1")
        return mne.io.RawArray(data.copy(), info)

    return build_raw


@pytest.fixture
def make_trials():
    """Return a factory of one run's trial table."""

    def build_trials(onsets=range(2, 58, 2), run="1", **columns):
        onsets = np.array(onsets, dtype=float)
        trial = np.arange(1, len(onsets) + 1)
        return pd.DataFrame({"run": run, "trial": trial, "onset": onsets, **columns})

    return build_trials


@pytest.fixture
def eye_calibration():
    """Subject 01's simulated calibration, with the channels of ``make_raw``."""
    return simulation.simulate_calibration(n_channels=16, sfreq=100.0)
