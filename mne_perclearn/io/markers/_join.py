"""Join a log's trials with the markers of their recording."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._labels import format_items
from ...study._response_times import OUTLIER, find_invalid_times
from ._align import Alignment, align_events
from ._clocks import ANY_CODE, EventSequence
from ._roles import SELECTED, gather_trials, number_trials, sort_markers


@dataclass(frozen=True)
class JoinedTrials:
    """The trials, the markers with trial numbers, and the alignment's quality."""

    trials: pd.DataFrame
    markers: pd.DataFrame
    lost_rows: list[int]
    extra_onsets: list[float]
    timing_error: float | None


def join_log(
    log: pd.DataFrame, markers: pd.DataFrame, tolerance: float
) -> JoinedTrials:
    """Add the onset and the other marker-derived columns to each row of ``log``.

    Rows whose `SELECTED` is false are not trials, but may match markers.
    """
    stimuli = markers[markers["role"] == "stimulus"]
    stimuli = stimuli.assign(clock=(markers["role"] == "pause").cumsum())
    log, alignment = _align_selected(log, stimuli, tolerance)
    is_matched = alignment.marker >= 0
    selected = log[SELECTED].to_numpy(dtype=bool)
    onsets = np.append(stimuli["onset"], np.nan)[alignment.marker]
    extra = stimuli.drop(stimuli.index[alignment.marker[is_matched]])

    events = _insert_placeholders(markers, extra, alignment)
    events["trial"] = number_trials(events)
    rows = events[events["role"] == "stimulus"]
    numbers = np.where(selected, np.cumsum(selected), np.nan)[rows["row"].astype(int)]
    events["trial"] = events["trial"].map(pd.Series(numbers, rows["trial"]))
    events.loc[events["marker"].isna(), "onset"] = np.nan

    trials = log[selected].drop(columns=SELECTED)
    is_miss = events["trial"].isin(np.flatnonzero(_find_logged_misses(trials)) + 1)
    events.loc[is_miss & (events["role"] == "response"), "trial"] = np.nan
    marker_trials = gather_trials(events).sort_values("trial").set_axis(trials.index)
    error = np.abs(alignment.expected - onsets)[selected]
    error = error[~np.isnan(error)]
    return JoinedTrials(
        _merge_columns(trials, marker_trials, alignment.expected[selected]),
        events[events["marker"].notna() | events["trial"].notna()].drop(columns="row"),
        log.index[selected & ~is_matched].tolist(),
        extra["onset"].tolist(),
        float(error.max()) if error.size else None,
    )


def _find_logged_misses(log: pd.DataFrame) -> pd.Series:
    """Return a mask of the logged misses, which a late marker must not fill."""
    has_response = log.filter(["choice", "response_time"]).notna()
    if "response_time" in log:
        reasons = find_invalid_times(log)
        has_response["response_time"] &= reasons.isna() | reasons.eq(OUTLIER)
    return ~has_response.any(axis=1) & has_response.any(axis=None)


def _align_selected(
    log: pd.DataFrame, stimuli: pd.DataFrame, tolerance: float
) -> tuple[pd.DataFrame, Alignment]:
    """Align with or without the unselected rows, whichever matches more markers."""
    results, errors = [], []
    for rows in [log] if log[SELECTED].all() else [log[log[SELECTED]], log]:
        try:
            results.append((rows, _align_rows(rows, stimuli, tolerance)))
        except InputError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    return max(results, key=lambda result: (result[1].marker >= 0).sum())


def _align_rows(
    log: pd.DataFrame, stimuli: pd.DataFrame, tolerance: float
) -> Alignment:
    columns = log.reindex(columns=["onset", "category"])
    labels = sorted(set(stimuli["label"]) - {""})
    logged = set(columns["category"][log[SELECTED]].dropna())
    if labels and logged and not logged & set(labels):
        raise InputError(
            f"the log has the categories {format_items(sorted(logged))}, but the "
            f"markers {format_items(labels)}. Map them with `category` under [values]."
        )
    codes = {label: code for code, label in enumerate(sorted({*labels, *logged}))}

    row_codes, marker_codes = (
        np.array([codes.get(label, ANY_CODE) for label in column], dtype=int)
        for column in (columns["category"], stimuli["label"])
    )

    times = columns["onset"].astype(float)
    resets = (times.ffill().diff() < 0).cumsum().to_numpy()
    if resets[-1] > max(len(log) / 4, 1):
        raise InputError(
            f"the log's `onset` decreases {resets[-1]} times, so it is not a clock. "
            'Under [columns], specify an increasing column, or set onset = "".'
        )
    onsets = stimuli["onset"].to_numpy(dtype=float)
    rows = EventSequence(times.to_numpy(), row_codes, resets, log.index.to_numpy())
    markers = EventSequence(onsets, marker_codes, stimuli["clock"].to_numpy(), onsets)
    return align_events(rows, markers, tolerance)


def _insert_placeholders(
    markers: pd.DataFrame, extra: pd.DataFrame, alignment: Alignment
) -> pd.DataFrame:
    """Insert a placeholder for each lost marker, to which its response is assigned."""
    stimuli, is_matched = markers[markers["role"] == "stimulus"], alignment.marker >= 0
    matched = stimuli.index[alignment.marker[is_matched]]
    row_indices = pd.Series(np.flatnonzero(is_matched), matched, dtype=float)
    markers = markers.assign(row=row_indices)
    # Several markers after the log's end are real trials; a single one is spurious.
    trailing = extra.index[extra["onset"] > markers.loc[matched, "onset"].max()]
    markers.loc[extra.index, "role"] = "extra"
    markers.loc[trailing if len(trailing) > 1 else [], "role"] = "other"

    onsets = pd.Series(np.append(stimuli["onset"], np.nan)[alignment.marker])
    lost = np.flatnonzero(~is_matched)
    earliest = onsets.ffill().fillna(-np.inf).to_numpy()[lost] + 1e-6
    latest = onsets.bfill().fillna(np.inf).to_numpy()[lost] - 1e-6
    expected = alignment.expected[lost]
    is_timed = (earliest <= expected) & (expected <= latest)
    pauses = markers.loc[markers["role"] == "pause", "onset"].to_numpy()
    spans_pause = np.searchsorted(pauses, earliest) != np.searchsorted(pauses, latest)
    is_timed &= ~(spans_pause & np.isfinite(earliest) & np.isfinite(latest))
    times = np.where(is_timed, expected, latest)
    placeholders = pd.DataFrame({"onset": times, "role": "stimulus", "row": lost})
    # Without a time, a single response could belong to either trial, so neither has it.
    responses = markers.loc[markers["role"] == "response", "onset"].to_numpy()
    response_count = np.subtract(*np.searchsorted(responses, [latest, earliest]))
    lost_count = pd.Series(earliest).groupby(earliest).transform("size").to_numpy()
    is_ambiguous = ~is_timed & ~spans_pause & (response_count > 0)
    is_ambiguous &= response_count <= lost_count
    terminators = pd.DataFrame({"onset": earliest[is_ambiguous], "role": "other"})
    parts = [part for part in (markers, placeholders, terminators) if len(part)]
    return sort_markers(pd.concat(parts, ignore_index=True).fillna({"label": ""}))


def _merge_columns(
    log: pd.DataFrame, marker_trials: pd.DataFrame, expected: np.ndarray
) -> pd.DataFrame:
    """Take onsets from the markers, and other columns preferably from ``log``."""
    _check_agreement(log, marker_trials)
    trials = log.copy()
    if "feedback_onset" in log:
        if "onset" not in log:
            raise InputError("`feedback_onset` needs `onset` under [columns].")
        start = marker_trials["onset"].fillna(pd.Series(expected, index=log.index))
        delay = log["feedback_onset"] - log["onset"]
        trials["feedback_onset"] = (start + delay).round(9)
    trials["onset"] = marker_trials["onset"]
    for name in marker_trials.columns.drop(["trial", "onset"]):
        preferred, fallback = marker_trials[name], trials.get(name, marker_trials[name])
        if name != "feedback_onset":
            preferred, fallback = fallback.astype(preferred.dtype), preferred
        trials[name] = preferred.where(preferred.notna(), fallback)
    return trials


def _check_agreement(log: pd.DataFrame, marker_trials: pd.DataFrame) -> None:
    """Raise for another session's log, which may have the same category order."""
    for name in ("choice", "correct", "reward", "response_time"):
        if name not in log or name not in marker_trials:
            continue
        is_comparable = log[name].notna() & marker_trials[name].notna()
        if name == "response_time":
            is_comparable &= find_invalid_times(log).isna()
        logged, recorded = log[name][is_comparable], marker_trials[name][is_comparable]
        if is_comparable.sum() < 5 or (name == "response_time" and "onset" in log):
            continue
        if name == "response_time":
            # The log may measure from a later cue, so only uncorrelated times conflict.
            spread = (logged - recorded).std()
            is_conflict = spread > 0.02 and spread > max(logged.std(), recorded.std())
        else:
            is_conflict = (logged != recorded).mean() > 0.1
        if is_conflict:
            raise InputError(
                f"the log's `{name}` disagrees with the markers', so the log may "
                "belong to another subject or day. If not, check [events] and "
                f'[values], or set {name} = "" under [columns] to use the markers.'
            )
