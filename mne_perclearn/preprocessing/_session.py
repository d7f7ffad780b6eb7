"""Convert the runs of one session to clean epochs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np
import pandas as pd

from .._errors import InputError
from ._blinks import MIN_BLINKS
from ._channels import (
    can_interpolate,
    find_bad_calibration_channels,
    get_channel_names,
    group_by_type,
    subset_info,
)
from ._cleaning import Cleaning
from ._continuous import make_filter
from ._eog import EOGCalibrationRegressor
from ._runs import LOCKS, FilteredRun, list_required_channels, reduce_run
from ._spatial import apply_reference, make_clean_info, make_cleaning_matrix

_CALIBRATION = "calibration"


@dataclass(frozen=True)
class CleanSession:
    """The clean epochs of one session, and the dropped trials and bad channels.

    Attributes
    ----------
    epochs : dict of mne.Epochs
        For each lock that has any epoch: all runs concatenated in time order, with
        the trials' rows as metadata, no bad channel and no baseline correction.
    dropped : pandas.DataFrame
        ``run``, ``trial``, ``lock`` and ``reason`` of each trial with no epoch. A
        lock that no trial has a time for is not listed.
    channels : pandas.DataFrame
        ``run``, ``channel``, ``reason`` and ``action`` (``"interpolated"`` or
        ``"left out"``) of each bad channel. The rows whose run is ``"calibration"``
        or ``"all"`` apply to every run.
    eyes : EOGCalibrationRegressor | None
        The eye patterns that were removed.
    """

    epochs: dict[str, mne.BaseEpochs]
    dropped: pd.DataFrame
    channels: pd.DataFrame
    eyes: EOGCalibrationRegressor | None


def clean_session(
    runs: Iterable[tuple[mne.io.BaseRaw, pd.DataFrame]],
    cleaning: Cleaning,
    *,
    calibration: mne.io.BaseRaw | None = None,
    locks: Sequence[str] = ("stimulus",),
    drop_channels: Sequence[str] = (),
    verbose: Any = False,
) -> CleanSession:
    """Filter, reference, clean and epoch the runs of one session.

    A channel that is bad in a run is interpolated in that run; one that is bad in
    the calibration, in every run. Without positions, it is left out of all runs.

    Parameters
    ----------
    runs : iterable of (mne.io.Raw, pandas.DataFrame)
        Each recording, which is loaded but not changed, and its rows of the trial
        table: ``run``, ``trial``, ``onset``, and ``response_time`` or
        ``feedback_onset`` for those locks. Onsets are seconds from the recording's
        first sample. From a generator, one recording is in memory at a time.
    cleaning : Cleaning
        The settings.
    calibration : mne.io.Raw | None
        The unfiltered eye calibration; see `EOGCalibrationRegressor`.
    locks : sequence of str
        Any of ``"stimulus"``, ``"response"`` and ``"feedback"``.
    drop_channels : sequence of str
        Channels to leave out, such as those bad in the subject's other sessions.
    verbose : bool | str | int | None
        MNE's logging level.

    Returns
    -------
    CleanSession
        The epochs, and the trials and channels that were left out.

    Examples
    --------
    >>> from mne_perclearn import simulation
    >>> trials = simulation.simulate_trials(1, 1, 40)
    >>> session = clean_session(
    ...     [(simulation.simulate_raw(trials), trials)],
    ...     Cleaning(-0.1, 0.8),
    ...     calibration=simulation.simulate_calibration(),
    ... )
    >>> session.epochs["stimulus"].get_data().shape
    (40, 32, 226)
    """
    if set(locks) - set(LOCKS):
        raise InputError(f"locks must be a subset of {list(LOCKS)}, got {locks!r}.")
    with mne.use_log_level(verbose):
        with_blinks = cleaning.blinks_from_task and calibration is None
        reduced: list[FilteredRun] = []
        for raw, trials in runs:
            reduced.append(reduce_run(raw, trials, cleaning, locks, with_blinks))
            del raw  # Free the recording before the generator loads the next one.
            _check_sampling_rates(reduced[0], reduced[-1])
        if not reduced:
            raise InputError("runs is empty: the session has no run to clean.")
        calibration_bads: dict[str, str] = {}
        if calibration is not None:
            calibration, calibration_bads = _filter_calibration(calibration, cleaning)
        elif with_blinks:
            calibration, calibration_bads = _make_blink_calibration(reduced)
        recordings = [(run.label, run.info, run.bads) for run in reduced]
        if calibration is not None:
            recordings.append((_CALIBRATION, calibration.info, calibration_bads))
        names, channels = _select_channels(
            recordings, len(reduced), drop_channels, cleaning
        )
        eyes = _fit_eog_regressor(calibration, names, cleaning)
        bads = set(channels.loc[channels["run"] == _CALIBRATION, "channel"])
        matrices = [
            make_cleaning_matrix(run.info, names, {*bads, *run.bads}, eyes, cleaning)
            for run in reduced
        ]
        info = make_clean_info(reduced[0].info, names, cleaning)
        epochs, dropped = {}, []
        for lock in dict.fromkeys(locks):
            joined, rows = _concatenate_runs(reduced, matrices, lock, info, cleaning)
            dropped += rows
            if joined is not None:
                epochs[lock] = joined
    table = pd.DataFrame(dropped, columns=["run", "trial", "lock", "reason"])
    return CleanSession(epochs, table, channels, eyes)


def _check_sampling_rates(first: FilteredRun, other: FilteredRun) -> None:
    if not np.isclose(first.info["sfreq"], other.info["sfreq"], rtol=1e-7):
        raise InputError(
            f"Run {first.label} is sampled at {first.info['sfreq']:g} Hz and run "
            f"{other.label} at {other.info['sfreq']:g} Hz. Resample them to one rate."
        )


def _filter_calibration(
    raw: mne.io.BaseRaw, cleaning: Cleaning
) -> tuple[mne.io.BaseRaw, dict[str, str]]:
    bads = find_bad_calibration_channels(raw, cleaning)
    raw = raw.copy().pick(list_required_channels(raw.info, cleaning)).load_data()
    raw.info["bads"] = list(bads)
    if bads:
        raw[list(bads), :] = 0.0
    return raw.apply_function(make_filter(raw, cleaning), picks=raw.ch_names), bads


def _make_blink_calibration(runs: list[FilteredRun]) -> tuple[Any, dict[str, str]]:
    """Return a Raw of all runs' blinks (None if too few), and its bad channels."""
    common = set.intersection(*(set(run.info.ch_names) for run in runs))
    names = [name for name in runs[0].info.ch_names if name in common]
    blinks = np.concatenate(
        [
            run.blinks[:, [run.info.ch_names.index(name) for name in names]]
            for run in runs
            if run.blinks is not None
        ]
    )
    if len(blinks) < MIN_BLINKS:
        mne.utils.warn(
            f"Found {len(blinks)} blinks in the task, fewer than the {MIN_BLINKS} "
            "that a pattern needs, so none was removed."
        )
        return None, {}
    info = subset_info(runs[0].info, names)
    info["bads"] = [name for name in names if any(name in run.bads for run in runs)]
    # One movement artefact among the blinks would dominate their first component.
    inliers = blinks[_compute_relative_range(blinks, info) <= 3]
    raw = mne.io.RawArray(np.hstack(list(inliers)), info)
    raw.set_annotations(mne.Annotations(0, 0, "blink"))
    return raw, dict.fromkeys(info["bads"], "bad in a run")


def _select_channels(
    recordings: list[tuple[str, mne.Info, dict[str, str]]],
    n_runs: int,
    drop_channels: Sequence[str],
    cleaning: Cleaning,
) -> tuple[list[str], pd.DataFrame]:
    """Return the session's channels, and a table of the action on each bad one."""
    infos = [info for _, info, _ in recordings[:n_runs]]
    names_by_run = (get_channel_names(info, cleaning.channel_types) for info in infos)
    all_names = list(dict.fromkeys(name for names in names_by_run for name in names))
    rows = [
        (label, name, bads.get(name, "not recorded"))
        for label, info, bads in recordings
        for name in all_names
        if name in bads or name not in info.ch_names
    ]
    bad_names = {name for _, name, _ in rows}
    rows += [
        ("all", name, "bad in another session")
        for name in all_names
        if name in drop_channels and name not in bad_names
    ]
    names = [name for name in all_names if name not in drop_channels]
    names = [name for name in names if all(name in info.ch_names for info in infos)]
    if not (names and all(can_interpolate(subset_info(info, names)) for info in infos)):
        names = [name for name in names if name not in bad_names]
    if not names:
        raise InputError("No channel is good in every recording of the session.")
    if bad_references := [n for n in cleaning.reference_channels if n in bad_names]:
        raise InputError(
            f"The reference channel {', '.join(bad_references)} is bad. "
            "Choose another reference, such as 'average'."
        )
    table = pd.DataFrame(rows, columns=["run", "channel", "reason"], dtype=str)
    table["action"] = np.where(table["channel"].isin(names), "interpolated", "left out")
    return names, table


def _fit_eog_regressor(
    calibration: mne.io.BaseRaw | None, names: list[str], cleaning: Cleaning
) -> EOGCalibrationRegressor | None:
    if calibration is None:
        return None
    names = [name for name in names if name in calibration.ch_names]
    if not names:
        raise InputError("The task and the eye calibration share no channel name.")
    calibration.pick(list(dict.fromkeys(names + cleaning.reference_channels)))
    apply_reference(calibration, cleaning)
    calibration.pick(names)
    return EOGCalibrationRegressor(method=cleaning.eye_method).fit(calibration)


def _concatenate_runs(
    runs: list[FilteredRun],
    matrices: list[np.ndarray],
    lock: str,
    info: mne.Info,
    cleaning: Cleaning,
) -> tuple[mne.BaseEpochs | None, list[tuple[Any, ...]]]:
    """Clean and concatenate one lock's epochs, and list the trials without one."""
    events = [run.events[lock] for run in runs]
    trials = pd.concat([part.trials for part in events], ignore_index=True)
    reason = np.concatenate([part.reason for part in events])
    if (reason == f"no {lock} time").all():
        return None, []
    offsets = np.cumsum([0] + [run.n_times for run in runs[:-1]])
    samples = np.concatenate([part.samples for part in events])
    samples += np.repeat(offsets, [len(part.samples) for part in events])
    data = _apply_matrices(matrices, [run.epochs.pop(lock) for run in runs])
    if cleaning.reject and len(data):
        rejected = _compute_relative_range(data, info) > cleaning.reject
        reason[np.flatnonzero(reason == "")[rejected]] = "gross artefact"
        # Compacting in place avoids a copy of all epochs.
        for target, source in enumerate(np.flatnonzero(~rejected)):
            data[target] = data[source]
        data = data[: len(data) - rejected.sum()]
    kept = reason == ""
    table = trials.reindex(columns=["run", "trial"]).assign(lock=lock, reason=reason)
    dropped = list(table[~kept].itertuples(index=False, name=None))
    if not kept.any():
        return None, dropped
    epochs = mne.EpochsArray(
        data,
        info,
        events=samples[kept, None] * [1, 0, 0] + [0, 0, 1],
        tmin=cleaning.samples(info["sfreq"]).start / info["sfreq"],
        event_id={lock: 1},
        metadata=trials[kept].reset_index(drop=True),
    )
    return epochs, dropped


def _apply_matrices(matrices: list[np.ndarray], epochs: list[np.ndarray]) -> np.ndarray:
    """Multiply each run's epochs by its matrix in place, and concatenate them."""
    cleaned = []
    for matrix, part in zip(matrices, epochs, strict=True):
        # The channel count never grows, so an epoch never overwrites a later one.
        shape = len(part), len(matrix), part.shape[2]
        cleaned.append(part.ravel()[: np.prod(shape)].reshape(shape))
        for target, source in zip(cleaned[-1], part, strict=True):
            target[:] = matrix @ source
    return cleaned[0] if len(cleaned) == 1 else np.concatenate(cleaned)


def _compute_relative_range(data: np.ndarray, info: mne.Info) -> np.ndarray:
    """Return each epoch's peak-to-peak ratio to the median, maximised over types."""
    ranges = np.ptp(data, axis=2) * ~np.isin(info.ch_names, info["bads"])
    type_picks = group_by_type(info, info.ch_names).values()
    largest = np.array([ranges[:, picks].max(axis=1) for picks in type_picks])
    median_range = np.median(largest, axis=1, keepdims=True)
    return (largest / np.where(median_range > 0, median_range, np.inf)).max(axis=0)
