"""Detect blinks in task recordings, as a substitute for an eye calibration."""

import mne
import numpy as np
from scipy import signal, stats

from .._errors import InputError
from ._continuous import select_usable_starts

MIN_BLINKS = 5
_MAX_PER_RUN = 100
_HALF_WIDTH = 0.25
_FRONTAL_CHANNELS = ({"fp1", "fp2", "fpz"}, {"af7", "af8", "af3", "af4", "afz"})


def find_blinks(raw: mne.io.BaseRaw, good: list[str]) -> np.ndarray:
    """Return the samples around a run's blinks, shaped (blinks, samples)."""
    sfreq = raw.info["sfreq"]
    sos = signal.butter(2, (1, 10), "bandpass", fs=sfreq, output="sos")
    traces = np.nan_to_num(raw.get_data(_pick_eye_channels(raw.info, good)))
    traces = signal.sosfiltfilt(sos, traces)
    # Blinks have one polarity, so use the channel with the largest absolute skewness.
    skewness = np.nan_to_num(stats.skew(traces, axis=1))
    best = np.abs(skewness).argmax()
    trace = traces[best] * np.sign(skewness[best])
    peaks, _ = signal.find_peaks(
        trace,
        height=5 * stats.median_abs_deviation(trace, scale="normal"),
        width=(0.05 * sfreq, 0.4 * sfreq),
        distance=2 * _HALF_WIDTH * sfreq,
    )
    half_width = round(_HALF_WIDTH * sfreq)
    starts = select_usable_starts(raw, peaks - half_width, 2 * half_width)
    starts = starts[:: max(1, -(-len(starts) // _MAX_PER_RUN))]
    return starts[:, None] + np.arange(2 * half_width)


def _pick_eye_channels(info: mne.Info, good: list[str]) -> list[str]:
    eog = [info.ch_names[index] for index in mne.pick_types(info, eog=True)]
    for row in _FRONTAL_CHANNELS:
        if frontal := [name for name in good if name.lower().strip(".") in row]:
            return frontal + eog
    if not eog:
        raise InputError(
            "Finding blinks in the task needs a good channel near the eyes: one of "
            "type EOG, or Fp1, Fp2, Fpz, AF3, AF4, AF7, AF8 or AFz. Set a channel's "
            "type to EOG, or set blinks_from_task to false."
        )
    return eog
