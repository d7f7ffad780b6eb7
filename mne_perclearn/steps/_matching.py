"""Match externally cleaned epochs to their trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from .._frames import has_values

_MAX_DECIMATION = 50
_TOLERANCE = 1.01
"""In samples: an onset is rounded when it is written, and again if resampled."""


def match_epochs(
    epochs: Any, trials: pd.DataFrame, first_times: Mapping[str, float]
) -> pd.DataFrame:
    """Return for each trial the index of its epoch at each lock, or −1.

    Epochs that carry the trial table are joined by its key. Others are joined by
    their event samples. Those count at the rate before any decimation, and runs
    after the first are shifted, so the rate and the shifts are found from the timing.
    ``first_times`` has the time of each run's first sample.
    """
    if (by_key := _match_by_key(epochs.metadata, trials)) is not None:
        return by_key
    samples, runs = epochs.events[:, 0], dict(list(trials.groupby("run", sort=False)))
    rates = epochs.info["sfreq"] * np.arange(1, _MAX_DECIMATION + 1)
    counts: dict[tuple[str, float], int] = {}
    for run, rows in runs.items():
        times = rows["onset"] + first_times.get(run, 0)
        counts |= {(run, rate): _count_matches(samples, times * rate) for rate in rates}
    best_run, rate = max(counts, key=lambda candidate: counts[candidate])
    if not _has_enough_matches(counts[best_run, rate], runs[best_run]):
        raise InputError(
            "its events are not at the stimulus onsets of events.tsv. Give epochs that "
            "are locked to the stimuli, or set their metadata to rows of read_trials."
        )
    # Runs may share their timing, so the earliest that fits the origin is the first.
    matched, shift, next_index = [], None, 0
    gap = int((10 + epochs.tmax) * epochs.info["sfreq"])
    for run, rows in runs.items():
        onsets, origin = rows["onset"] * rate, first_times.get(run, 0) * rate
        if shift is None:
            if not _has_enough_matches(_count_matches(samples, onsets + origin), rows):
                continue
            run_shift: float | None = origin
        else:
            events = epochs.events[next_index:]
            run_shift = _find_shift(events, onsets, rows, shift + origin)
        if run_shift is not None:
            matched.append(_match_locks(samples, rows, rate, run_shift))
            next_index = matched[-1].to_numpy().max() + 1
            shift = run_shift + onsets.max() + gap
    return pd.concat(matched).reindex(trials.index).fillna(-1).astype(int)


def _match_by_key(metadata: Any, trials: pd.DataFrame) -> pd.DataFrame | None:
    if metadata is None or not {"run", "trial", "onset"} <= set(metadata):
        return None
    key = pd.MultiIndex.from_arrays([metadata["run"].astype(str), metadata["trial"]])
    if not key.is_unique:
        return None
    index = key.get_indexer(pd.MultiIndex.from_frame(trials[["run", "trial"]]))
    error = metadata["onset"].to_numpy(float)[index] - trials["onset"]
    # Another tool's columns may have these names with another meaning.
    if (index >= 0).sum() < len(key) or (error[index >= 0].abs() > 1e-3).any():
        return None
    return pd.DataFrame({"stimulus": index}, trials.index)


def _match_locks(
    samples: Any, rows: pd.DataFrame, rate: float, shift: float
) -> pd.DataFrame:
    times = {"stimulus": rows["onset"]}
    if has_values(rows, "response_time"):
        times["response"] = rows["onset"] + rows["response_time"]
    if has_values(rows, "feedback_onset"):
        times["feedback"] = rows["feedback_onset"]
    indices = {k: _find_nearest(samples, t * rate + shift) for k, t in times.items()}
    return pd.DataFrame(indices, rows.index)


def _find_nearest(samples: Any, target_samples: Any) -> Any:
    """Return the index in ``samples`` of each of ``target_samples``, or −1."""
    targets = np.nan_to_num(np.asarray(target_samples), nan=-np.inf)
    distance = np.abs(targets[:, None] - samples)
    return np.where(distance.min(axis=1) <= _TOLERANCE, distance.argmin(axis=1), -1)


def _count_matches(samples: Any, target_samples: pd.Series) -> int:
    return int((_find_nearest(samples, target_samples) >= 0).sum())


def _has_enough_matches(count: int, rows: pd.DataFrame) -> bool:
    return count >= max(3, rows["onset"].count() / 4)


def _find_shift(
    events: Any, onsets: pd.Series, rows: pd.DataFrame, expected: float
) -> float | None:
    """Find the shift that aligns ``onsets`` with ``events``; None if there is none."""
    samples = events[:, 0]
    shifts = np.sort((samples[:, None] - onsets.dropna().to_numpy()).ravel())
    ends = np.searchsorted(shifts, shifts + _TOLERANCE, side="right")
    counts = ends - np.arange(len(shifts))
    if not len(counts) or not _has_enough_matches(counts.max(), rows):
        return None
    best = np.median(shifts[counts.argmax() : ends[counts.argmax()]])
    is_distant = np.abs(shifts - best) > 4 * _TOLERANCE
    if counts[is_distant].max(initial=0) < counts.max() / 2:
        return float(best)
    # Regular timing fits at many shifts. MNE's shift is used if the markers agree.
    index = _find_nearest(samples, onsets + expected)
    pairs = pd.DataFrame({"code": events[index, 2], "category": rows.get("category")})
    pairs = pairs[index >= 0].drop_duplicates()
    are_markers_consistent = len(pairs) > 1 and pairs["code"].is_unique
    if are_markers_consistent and _has_enough_matches((index >= 0).sum(), rows):
        return expected
    raise InputError(
        f"the timing of run {rows['run'].iloc[0]} fits its events at several shifts. "
        "Set the epochs' metadata to their rows of read_trials."
    )
