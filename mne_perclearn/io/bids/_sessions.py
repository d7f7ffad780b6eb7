"""Sort a study's sessions chronologically."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, permutations
from pathlib import Path
from typing import Any

import pandas as pd

from ..._errors import InputError
from ..._files import MISSING
from ..._labels import format_items, make_natural_key, normalize_label
from ...study._design import number_sessions
from ...study._file import Study
from ...study._trial_table import match_labels
from ..tables._reader import read_bids_table
from ._dataset import Recording, list_recordings, select_files

type SessionTime = tuple[str, str, Any]
"""The subject, the session and the start time of a run."""


def session_numbers(bids_root: str | Path, study: Study) -> dict[str, float]:
    """Return the study's sessions in order, each with its day number.

    The order comes from ``sessions`` in the study file, else from the acquisition
    times, else from numeric labels.

    Parameters
    ----------
    bids_root : path-like
        The dataset.
    study : Study
        The settings, from `find_study`.

    Returns
    -------
    dict of str to float
        Numeric labels keep their values if these increase; others count from 1.
    """
    recordings = [r for r in list_recordings(bids_root, study) if not r.is_calibration]
    labels = {recording.session for recording in recordings}
    if not (order := find_session_order(recordings, study)):
        names = format_items(sorted(labels, key=make_natural_key))
        raise InputError(
            f"The order of the sessions {names} in {bids_root} is unknown. List them "
            "as `sessions` under [trials]."
        )
    return number_sessions(order, labels)


def find_session_order(recordings: Collection[Recording], study: Study) -> list[str]:
    """Return the sessions of ``recordings`` in order; empty if that is unknown."""
    labels = {recording.session for recording in recordings}
    if not study.trials.sessions:
        return order_sessions(labels, _read_start_times(recordings))
    listed = match_labels(study.trials.sessions, labels)
    if omitted := sorted(labels - set(listed)):
        raise InputError(
            f"`sessions` under [trials] lacks {format_items(omitted)}. List every "
            "session; use `exclude` to omit one from the results."
        )
    return listed


def order_sessions(labels: Collection[str], times: Iterable[SessionTime]) -> list[str]:
    """Return the unique order that agrees with ``times``; empty if there is none."""
    starts: dict[str, dict[str, Any]] = defaultdict(dict)
    for subject, session, time in times:
        if session in labels:
            first = starts[subject].setdefault(session, time)
            starts[subject][session] = min(first, time)
    earlier: dict[str, set[str]] = {label: set() for label in labels}
    for subject_starts in starts.values():
        for a, b in permutations(subject_starts, 2):
            if subject_starts[a] < subject_starts[b]:
                earlier[b].add(a)
    try:
        order = list(TopologicalSorter(earlier).static_order())
    except CycleError:
        return []
    if all(a in earlier[b] for a, b in pairwise(order)):
        return order
    numeric = all(label.isdecimal() for label in labels)
    if numeric and all(int(a) < int(b) for b in labels for a in earlier[b]):
        return sorted(labels, key=int)
    return []


def _read_start_times(recordings: Collection[Recording]) -> Iterator[SessionTime]:
    """Yield the acquisition times in the scans and sessions tables."""
    files = {
        (path, recording.subject)
        for recording in recordings
        for ending in ("scans.tsv", "sessions.tsv")
        for path in select_files(recording.table_files, ending)
        if recording.session != MISSING
    }
    sessions = {(r.subject, normalize_label(r.session)): r.session for r in recordings}
    for path, subject in files:
        if "acq_time" not in (table := read_bids_table(path)):
            continue
        names = table.iloc[:, 0].astype(str).str.extract(r"ses-([A-Za-z0-9]+)")[0]
        texts = table["acq_time"].astype("string")
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        for name, time in zip(names.fillna(""), times, strict=True):
            session = sessions.get((subject, normalize_label(name)))
            if session and pd.notna(time):
                yield subject, session, time
