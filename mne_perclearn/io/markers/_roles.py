"""Assign roles to markers, and group them into trials."""

import re
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._labels import BOOLEAN_WORDS, format_items
from ...study._patterns import match_patterns, matches_any
from ...study._settings import EventSettings

TRIAL_ROLES = ("stimulus", "response", "feedback")
SELECTED = "\tselected"
"""The column that marks a log's trials. No parsed column name contains a tab."""
CANONICAL_MARKER = re.compile(r"(?s)(stimulus|response|feedback|calibration)(?:/(.*))?")
_PAUSE = re.compile(r"new ?segment(/.*)?|((edge|bad)[ _])?boundary", re.I)
_BAD = re.compile(r"bad(_.*| .*)?", re.I | re.S)
_REMARK = re.compile(r"(comment|syncstatus|time 0)(/.*)?", re.I | re.S)
_OUTCOMES = {"correct": 1.0, "incorrect": 0.0, "wrong": 0.0, "error": 0.0}


def assign_roles(markers: pd.DataFrame, events: EventSettings) -> pd.DataFrame:
    """Add ``role`` and ``label`` to a table of ``onset`` and ``marker``.

    Besides the roles of the study file there are ``pause``, ``bad``, ``remark`` and
    ``unlisted``. Names like ``stimulus/face`` need no listing, if their role has none.
    """
    patterns = {"other": events.other, "ignore": events.ignore}
    for role in (*TRIAL_ROLES, "calibration"):
        for label, entries in getattr(events, role).items():
            patterns[f"{role}/{label}" if label else role] = entries
    texts = list(markers["marker"].unique())
    responses = [key for key in patterns if key.partition("/")[0] == "response"]
    listed = match_patterns(texts, patterns, responses=responses)
    roles, labels = {}, {}
    for text in texts:
        role, _, label = listed.get(text, "unlisted").partition("/")
        if role in ("unlisted", "other", "ignore"):
            canonical = CANONICAL_MARKER.fullmatch(text)
            if canonical and role == "unlisted" and not getattr(events, canonical[1]):
                role, label = canonical[1], canonical[2] or ""
            elif _PAUSE.fullmatch(text):
                role = "pause"
            elif _BAD.fullmatch(text):
                role = "bad"
            elif role != "other" and _REMARK.fullmatch(text):
                role = "remark"
        roles[text], labels[text] = role, label
    column = markers["marker"]
    return markers.assign(
        role=column.map(roles).astype(object), label=column.map(labels).astype(object)
    )


def check_listed_markers(
    events: EventSettings, markers: Collection[str], roles: Collection[str]
) -> list[str]:
    """Raise if a category or role has no marker; return the other unused entries."""
    unused = []
    for role in roles:
        meanings = getattr(events, role)
        is_used = partial(matches_any, texts=markers, is_response=role == "response")
        absent = {
            label: [entry for entry in entries if not is_used(entry)]
            for label, entries in meanings.items()
        }
        empty = [label for label in meanings if absent[label] == meanings[label]]
        if empty and (role == "stimulus" or len(empty) == len(meanings)):
            expected = [entry for label in empty for entry in meanings[label]]
            raise InputError(
                f"No recording has the {role} marker {format_items(expected)}. The "
                f"markers are {format_items(sorted(markers), 30)}. Correct `{role}` "
                "or, for an events.tsv, `column` under [events]."
            )
        unused += [entry for entries in absent.values() for entry in entries]
    return unused


def number_trials(markers: pd.DataFrame) -> pd.Series:
    """Return trial numbers from 1 for each stimulus, its first response and feedback.

    ``markers`` must be sorted by time. Markers that belong to no trial get NaN.
    """
    role = markers["role"].to_numpy()
    is_stimulus = role == "stimulus"
    segment = np.cumsum(is_stimulus | (role == "other") | (role == "pause"))
    segment_trial = np.full(len(role) + 1, np.nan)
    segment_trial[segment[is_stimulus]] = np.arange(1, is_stimulus.sum() + 1)
    trial = segment_trial[segment]
    is_first = ~pd.DataFrame({"trial": trial, "role": role}).duplicated().to_numpy()
    is_in_trial = is_first & np.isin(role, TRIAL_ROLES) & ~np.isnan(trial)

    response_index = np.full(len(role) + 1, -1)
    responses = np.flatnonzero(is_in_trial & (role == "response"))
    response_index[segment[responses]] = responses
    precedes_response = np.arange(len(role)) < response_index[segment]
    if len(unlisted := markers[precedes_response & (role == "unlisted")]):
        raise InputError(
            f"the unlisted marker {format_items(unlisted['marker'].unique())} is "
            "between a stimulus and its response, first at "
            f"{unlisted['onset'].iloc[0]:.3f} s. Under [events], list it in `other` if "
            "it is a stimulus that is not analysed, or in `ignore` if it may occur "
            "inside a trial."
        )
    return pd.Series(np.where(is_in_trial, trial, np.nan), index=markers.index)


def gather_trials(markers: pd.DataFrame) -> pd.DataFrame:
    """Return a row per numbered trial, with the index of its stimulus marker."""
    numbered = markers[markers["trial"].notna()]
    stimuli = numbered[numbered["role"] == "stimulus"]
    trials = stimuli[["trial", "onset"]].copy()
    trials["category"] = stimuli["label"].where(stimuli["label"] != "")

    def get_first_event(role: str) -> tuple[pd.Series, pd.Series]:
        rows = numbered[numbered["role"] == role].drop_duplicates("trial")
        rows = rows.set_index("trial").reindex(trials["trial"]).set_axis(trials.index)
        return rows["onset"], rows["label"].where(rows["label"] != "")

    onset, label = get_first_event("response")
    trials["correct"] = _map_words(label, _OUTCOMES)
    trials["choice"] = label.where(trials["correct"].isna())
    trials["response_time"] = (onset - trials["onset"]).round(9)
    trials["feedback_onset"], label = get_first_event("feedback")
    trials["reward"] = _map_words(label, BOOLEAN_WORDS)
    return trials.loc[:, trials.notna().any() | trials.columns.isin(["trial", "onset"])]


def sort_markers(markers: pd.DataFrame) -> pd.DataFrame:
    """Sort by onset, stimuli first; a marker without onset follows its predecessor."""
    timed = markers["onset"].notna()
    order = markers["role"].map({"pause": 0, "stimulus": 1, "other": 1, "response": 2})
    rank = order.astype(float).fillna(3).where(timed, 4)
    return markers.iloc[np.lexsort([rank, markers["onset"].ffill().fillna(-np.inf)])]


def _map_words(labels: pd.Series, words: Mapping[str, float]) -> pd.Series:
    values = {label: words.get(label.casefold()) for label in labels.dropna().unique()}
    return labels.map(values).astype(float)
