"""Continuous recordings: their pauses and bad spans, and filtering between them."""

from collections.abc import Callable
from itertools import pairwise

import mne
import numpy as np

from ._cleaning import Cleaning

_PAUSE_PREFIXES = ("edge", "boundary", "bad boundary", "new segment")
_GAP_PREFIXES = ("bad_acq_skip", "bad_nan")


def list_annotations(raw: mne.io.BaseRaw) -> list[tuple[str, int, int]]:
    """Return each annotation's description, start sample and exclusive stop sample."""
    onset = raw.annotations.onset - raw.first_time
    times = np.array([onset, onset + raw.annotations.duration])
    starts, stops = np.rint(times * raw.info["sfreq"]).astype(int)
    return list(zip(raw.annotations.description, starts, stops, strict=True))


def find_drop_reasons(
    raw: mne.io.BaseRaw, starts: np.ndarray, length: int
) -> np.ndarray:
    """Return the drop reason of each segment of ``length`` samples; "" if usable."""
    reasons = np.full(len(starts), "", dtype=object)
    stops = starts + length
    for name, first, stop in list_annotations(raw):
        if name.lower().startswith(_PAUSE_PREFIXES):
            # A pause is an instant: EEGLAB's duration is that of the removed data.
            reasons[(starts < first) & (stops > first)] = "crosses a pause"
        elif name.lower().startswith("bad"):
            overlaps = (starts < max(stop, first + 1)) & (stops > first)
            reasons[overlaps] = f"touches {name}"
    reasons[(starts < 0) | (stops > raw.n_times)] = "reaches beyond the recording"
    return reasons


def select_usable_starts(
    raw: mne.io.BaseRaw, starts: np.ndarray, length: int
) -> np.ndarray:
    """Return the ``starts`` whose segment of ``length`` samples has no drop reason."""
    return starts[find_drop_reasons(raw, starts, length) == ""]


def make_filter(
    raw: mne.io.BaseRaw, cleaning: Cleaning
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that filters one channel of ``raw``, in place.

    It applies a Butterworth filter forward and backward to each continuous segment.
    """
    sfreq = raw.info["sfreq"]
    highpass, lowpass = cleaning.band(sfreq)
    if not (cutoffs := [cutoff for cutoff in (highpass, lowpass) if cutoff]):
        return lambda channel: channel
    btype = "bandpass" if highpass and lowpass else "high" if highpass else "low"
    from scipy import signal  # An up-to-date `run` need not load it.

    sos = signal.butter(2, np.squeeze(cutoffs), btype, fs=sfreq, output="sos")
    # The impulse response decays to 1e-4 within two periods of the lowest cut-off.
    settling_samples = round(2 * sfreq / min(cutoffs))
    segments = _find_continuous_segments(raw)

    def filter_channel(channel: np.ndarray) -> np.ndarray:
        for start, stop in segments:
            # Not Raw.filter: its odd reflection turns the noise of the edge sample
            # into a step, on which a low-frequency high-pass rings for seconds.
            pad = min(settling_samples, 10 * (stop - start))
            padded = np.pad(channel[start:stop], pad, mode="reflect")
            with np.errstate(invalid="ignore"):
                filtered = signal.sosfiltfilt(sos, padded, padtype=None)
            channel[start:stop] = filtered[pad:-pad]
        return channel

    return filter_channel


def _find_continuous_segments(raw: mne.io.BaseRaw) -> list[tuple[int, int]]:
    """Split the recording at each pause, and at both ends of each gap."""
    edges = [0, raw.n_times]
    for name, start, stop in list_annotations(raw):
        if name.lower().startswith(_PAUSE_PREFIXES):
            edges.append(start)
        elif name.lower().startswith(_GAP_PREFIXES):
            edges += [start, stop]
    return list(pairwise(np.unique(np.clip(edges, 0, raw.n_times)).tolist()))
