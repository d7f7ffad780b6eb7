"""Reduce one run to its filtered epochs, so that its recording can be freed."""

from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np
import pandas as pd

from .._errors import InputError
from ._blinks import find_blinks
from ._channels import find_bad_channels, get_channel_names, subset_info
from ._cleaning import Cleaning
from ._continuous import find_drop_reasons, make_filter

LOCKS = {
    "stimulus": ["onset"],
    "response": ["onset", "response_time"],
    "feedback": ["feedback_onset"],
}
"""The columns of the trial table whose sum is each event's time."""


@dataclass
class TrialEvents:
    """One run's trials sorted by a lock's time, their samples and drop reasons."""

    trials: pd.DataFrame
    samples: np.ndarray
    reason: np.ndarray


@dataclass
class FilteredRun:
    """A run's filtered epochs before referencing; bad channels are zero."""

    label: str
    info: mne.Info
    n_times: int
    bads: dict[str, str]
    events: dict[str, TrialEvents]
    epochs: dict[str, np.ndarray]
    blinks: np.ndarray | None


def list_required_channels(info: mne.Info, cleaning: Cleaning) -> list[str]:
    """Return the channels to analyse, then any of other types in the reference."""
    names = get_channel_names(info, cleaning.channel_types)
    if missing := [n for n in cleaning.reference_channels if n not in info.ch_names]:
        raise InputError(
            f"The reference names {', '.join(missing)}, which the recording lacks. "
            f"Its channels are {', '.join(info.ch_names)}."
        )
    return list(dict.fromkeys(names + cleaning.reference_channels))


def reduce_run(
    raw: mne.io.BaseRaw,
    trials: pd.DataFrame,
    cleaning: Cleaning,
    locks: Sequence[str],
    with_blinks: bool,
) -> FilteredRun:
    """Find the bad channels, then filter and epoch the good channels."""
    label = str(trials["run"].iloc[0]) if "run" in trials and len(trials) else "n/a"
    names = list_required_channels(raw.info, cleaning)
    onsets = _compute_event_times(trials, "stimulus")
    bads = find_bad_channels(raw.load_data(), onsets, cleaning)
    good = [name for name in names if name not in bads]
    if not good:
        raise InputError(f"Every channel of run {label} is flat or marked bad.")
    events = {lock: _locate_events(raw, trials, lock, cleaning) for lock in locks}
    offsets = np.array(cleaning.samples(raw.info["sfreq"]))
    target_samples = {
        lock: e.samples[e.reason == "", None] + offsets for lock, e in events.items()
    }
    if with_blinks:
        target_samples["blinks"] = find_blinks(raw, good)
    epochs = {
        key: np.zeros((len(samples), len(names), samples.shape[1]))
        for key, samples in target_samples.items()
    }
    # Filtering one channel at a time avoids modifying or copying the whole recording.
    filter_channel, nonfinite = make_filter(raw, cleaning), set()
    for name in good:
        channel = filter_channel(raw.get_data([raw.ch_names.index(name)])[0].copy())
        for key, samples in target_samples.items():
            epochs[key][:, names.index(name)] = values = channel[samples]
            if not np.isfinite(values).all():
                nonfinite.add(name)
    if nonfinite:
        raise InputError(
            f"Run {label} has NaN or infinity in {', '.join(sorted(nonfinite))}. "
            "Mark those channels as bad, or annotate the gaps as BAD_NAN."
        )
    blinks = epochs.pop("blinks", None)
    if blinks is not None:
        blinks -= blinks.mean(axis=2, keepdims=True)
    info = subset_info(raw.info, names)
    return FilteredRun(label, info, raw.n_times, bads, events, epochs, blinks)


def _compute_event_times(trials: pd.DataFrame, lock: str) -> np.ndarray:
    columns = trials.reindex(columns=LOCKS[lock]).astype("Float64")
    return columns.to_numpy(dtype=float, na_value=np.nan).sum(axis=1)


def _locate_events(
    raw: mne.io.BaseRaw, trials: pd.DataFrame, lock: str, cleaning: Cleaning
) -> TrialEvents:
    times = _compute_event_times(trials, lock)
    order = np.argsort(times, kind="stable")
    has_time = np.isfinite(times[order])
    sfreq = raw.info["sfreq"]
    samples = np.rint(np.where(has_time, times[order], 0) * sfreq).astype(int)
    offsets = cleaning.samples(sfreq)
    reason = find_drop_reasons(raw, samples + offsets.start, len(offsets))
    # Duplicate epochs would leak between training and test sets.
    duplicated = pd.Series(samples).where(has_time).duplicated(keep=False).to_numpy()
    reason[duplicated] = "shares its sample with another trial"
    reason[~has_time] = f"no {lock} time"
    return TrialEvents(trials.iloc[order], samples, reason)
