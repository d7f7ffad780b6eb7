"""Simulated EEG as MNE objects."""

from functools import partial

import mne
import numpy as np
import pandas as pd

from .._errors import InputError
from ..preprocessing import Cleaning, clean_session
from ._head import make_info
from ._signals import Recording, round_to_samples


def simulate_raw(
    trials: pd.DataFrame,
    *,
    n_channels: int = 32,
    sfreq: float = 250.0,
    eyes: bool = True,
    random_state: int = 0,
) -> mne.io.RawArray:
    """Simulate the recording of one session, referenced to the left mastoid.

    Parameters
    ----------
    trials : pandas.DataFrame
        One subject's rows of one session, from `simulate_trials`.
    n_channels : int
        From 8 to 64.
    sfreq : float
        The sampling rate in Hz.
    eyes : bool
        Whether to add blinks and saccades. The other sources do not depend on it.
    random_state : int
        The seed of the head and the noise.

    Returns
    -------
    mne.io.Raw
        With positions, and annotations such as ``stimulus/face``.

    Examples
    --------
    >>> from mne_perclearn.simulation import simulate_trials
    >>> simulate_raw(simulate_trials(1, 1, 10), n_channels=8).ch_names[:4]
    ['Fp1', 'Fp2', 'Cz', 'Pz']
    """
    labels = trials[["subject", "session"]].drop_duplicates()
    if len(labels) != 1:
        raise InputError(
            f"trials must be from one session of one subject; got {len(labels)}."
        )
    subject, session = labels.iloc[0]
    info = make_info(n_channels, sfreq)
    recording = Recording(subject, session, n_channels, sfreq, random_state)
    return _make_raw(*recording.simulate_task(trials, eyes), info)


def simulate_calibration(
    subject: str = "01",
    session: str = "1",
    *,
    n_channels: int = 32,
    sfreq: float = 250.0,
    random_state: int = 0,
) -> mne.io.RawArray:
    """Simulate the eye calibration that accompanies `simulate_raw`.

    Parameters
    ----------
    subject, session : str
        The labels in the trial table.
    n_channels, sfreq, random_state
        As for `simulate_raw`.

    Returns
    -------
    mne.io.Raw
        Annotated ``blink``, ``left``, ``right``, ``up`` and ``down``.

    Examples
    --------
    >>> len(simulate_calibration().annotations)
    49
    """
    info = make_info(n_channels, sfreq)
    recording = Recording(subject, session, n_channels, sfreq, random_state)
    return _make_raw(*recording.simulate_calibration(), info)


def simulate_epochs(
    trials: pd.DataFrame,
    *,
    n_channels: int = 32,
    sfreq: float = 100.0,
    lock: str = "stimulus",
    tmin: float = -0.2,
    tmax: float = 0.8,
    random_state: int = 0,
) -> mne.EpochsArray:
    """Simulate clean epochs: in the average reference, and free of eye artefacts.

    Parameters
    ----------
    trials : pandas.DataFrame
        Any rows from `simulate_trials`.
    n_channels, sfreq, random_state
        As for `simulate_raw`.
    lock : "stimulus" | "response" | "feedback"
        The event at time zero. A miss has no response, and so no such epoch.
    tmin, tmax : float
        The epoch, in seconds.

    Returns
    -------
    mne.Epochs
        In the order of ``trials``, which are its metadata.

    Examples
    --------
    >>> from mne_perclearn.simulation import simulate_trials
    >>> epochs = simulate_epochs(simulate_trials(1, 2, 20))
    >>> epochs.get_data().shape, len(epochs["category == 'face'"])
    ((40, 32, 101), 20)
    """
    numbered = trials.reset_index(drop=True).rename_axis("_row").reset_index()
    simulate = partial(simulate_raw, n_channels=n_channels, sfreq=sfreq, eyes=False)
    runs = (
        (simulate(rows, random_state=random_state), round_to_samples(rows, sfreq))
        for _, rows in numbered.groupby(["subject", "session"], observed=True)
    )
    cleaning = Cleaning(tmin, tmax, highpass=0, lowpass=0, reject=0)
    epochs = clean_session(runs, cleaning, locks=[lock]).epochs.get(lock)
    if epochs is None:
        raise InputError(f"No trial has a {lock} epoch from {tmin} to {tmax} s.")
    epochs = epochs[np.argsort(epochs.metadata["_row"].to_numpy())]
    with mne.use_log_level(False):
        epochs.metadata = trials.iloc[epochs.metadata["_row"]]
    return epochs


def _make_raw(data: np.ndarray, markers: pd.Series, info: mne.Info) -> mne.io.RawArray:
    """Convert ``data`` in microvolts, and ``markers`` indexed by sample."""
    raw = mne.io.RawArray(np.multiply(data, 1e-6, dtype=float), info, verbose=False)
    onsets = markers.index / info["sfreq"]
    return raw.set_annotations(mne.Annotations(onsets, 0, markers.tolist()))
