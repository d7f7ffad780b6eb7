"""Take a user's epochs one session at a time, and match them to the trials."""

from collections.abc import Iterator, Mapping
from typing import Any

import mne
import pandas as pd

from .._errors import InputError
from .._files import KEY, MISSING
from .._labels import format_items, to_labels
from ..steps import EPOCHS
from ..steps._step import Unit
from ..study._trial_table import match_labels

type MatchedEpochs = tuple[mne.BaseEpochs, pd.Series]
"""Epochs, and for each trial of the session the index of its epoch, or −1."""
type SessionEpochs = dict[str, MatchedEpochs]


def iterate_sessions(
    epochs: Any, trials: pd.DataFrame
) -> Iterator[tuple[Unit, SessionEpochs]]:
    """Yield each session's epochs by lock. The caller clears the dict to free them."""
    by_lock = epochs if isinstance(epochs, Mapping) else {"stimulus": epochs}
    if "stimulus" not in by_lock or by_lock.keys() - EPOCHS.keys():
        raise InputError(
            "A dict of epochs needs the key 'stimulus', and may have 'response' and "
            f"'feedback'. Its keys are {format_items(by_lock)}."
        )
    streams = {lock: _match_epochs(items, trials) for lock, items in by_lock.items()}
    stimulus_stream, previous_units = streams.pop("stimulus"), list[Unit]()
    # Another lock may lack a session, so its next item waits until its session comes.
    pending: dict[str, Any] = {}
    for unit, matched in stimulus_stream:
        _check_order(unit, previous_units)
        previous_units.append(unit)
        session = {"stimulus": matched}
        del matched
        for lock, stream in streams.items():
            pending[lock] = pending.get(lock) or next(stream, None)
            if pending[lock] and pending[lock][0] == unit:
                session[lock] = pending.pop(lock)[1]
        yield unit, session
    for lock, stream in streams.items():
        if item := pending.get(lock) or next(stream, None):
            raise InputError(
                f"The {lock}-locked epochs of {item[0]} are out of order, or have no "
                "stimulus-locked epochs. Give each lock's sessions in the same order."
            )


def _check_order(unit: Unit, previous_units: list[Unit]) -> None:
    if unit in previous_units:
        raise InputError(
            f"epochs has {unit} twice. Join its runs with mne.concatenate_epochs."
        )
    subjects = [previous.subject for previous in previous_units]
    if unit.subject in subjects and unit.subject != subjects[-1]:
        raise InputError(
            f"epochs must be grouped by subject: {unit} follows {previous_units[-1]}."
        )


def _match_epochs(
    items: Any, trials: pd.DataFrame
) -> Iterator[tuple[Unit, MatchedEpochs]]:
    """Yield the epochs of each session that an item's metadata name."""
    sessions = trials.groupby(KEY[:2]).groups
    for epochs in [items] if isinstance(items, mne.BaseEpochs) else items:
        if not isinstance(epochs, mne.BaseEpochs):
            raise InputError(f"epochs must hold Epochs, not {type(epochs).__name__}.")
        if not epochs.preload:
            epochs = epochs.copy().load_data()
        rows = _locate_trials(epochs.metadata, trials)
        positions = pd.Series(range(len(rows)), rows.index)
        for key in rows[KEY[:2]].drop_duplicates().itertuples(index=False, name=None):
            indices = positions.reindex(sessions[key], fill_value=-1)
            yield Unit(*key), (epochs, indices.reset_index(drop=True))
        del epochs  # Otherwise it would stay in memory while the next item is made.


def _locate_trials(metadata: pd.DataFrame | None, trials: pd.DataFrame) -> pd.DataFrame:
    """Return each epoch's row of ``trials``; a key that is redundant may be absent."""
    columns = [] if metadata is None else [name for name in KEY if name in metadata]
    if metadata is None or "trial" not in columns or trials.duplicated(columns).any():
        raise InputError(
            f"The epochs' metadata must have the columns {format_items(KEY)}, which "
            f"identify each epoch's trial. They have {format_items(columns)}."
        )
    # The metadata may name a session or run where the trials have none.
    columns = [name for name in columns if trials[name].ne(MISSING).any()]
    known = trials[columns].apply(to_labels)
    keys = metadata[columns].apply(to_labels).fillna(MISSING)
    keys = keys.apply(lambda labels: match_labels(labels, known[labels.name].unique()))
    indices = pd.MultiIndex.from_frame(known).get_indexer(
        pd.MultiIndex.from_frame(keys)
    )
    rows = trials.iloc[indices]
    problems = {"no row in trials": indices < 0, "two epochs": keys.duplicated()}
    if "category" in metadata and "category" in trials:
        # This detects trial numbers that are offset, such as those counted from 0.
        labels, expected = to_labels(metadata["category"]), rows["category"].to_numpy()
        is_wrong = labels.isin(trials["category"].dropna()) & (labels != expected)
        problems["another category in the epochs' metadata than in trials"] = is_wrong
    for problem, is_invalid in problems.items():
        if is_invalid.any():
            key = keys[is_invalid].iloc[0].to_dict()
            raise InputError(f"The trial {key} has {problem}.")
    return rows
