"""Restrict the labels, markers and log columns of an anonymized dataset."""

import re
from collections.abc import Iterable
from typing import get_args

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._labels import BOOLEAN_WORDS, format_items, normalize_name, to_labels
from ...study._columns import list_analysis_columns
from ...study._file import Study
from ...study._patterns import matches_any
from ...study._schema import CLOCK_COLUMNS
from ...study._settings import EventSettings, EyeMovement
from ..markers._roles import TRIAL_ROLES

_CODE = re.compile(r"((Stimulus|Response)/)?[A-Za-z]{0,2} *[0-9]{1,5}")
_DATE = re.compile(
    r"(?<!\d)((19|20)\d\d(0[1-9]|1[0-2])[0-3]\d|[0-3]\d[0-3]\d(19|20)\d\d(?!\d))"
)
_IDENTIFYING_LABELS = {
    "subject": (re.compile(r"^[A-Za-z]{2,}$"), "names or initials"),
    "session": (_DATE, "dates"),
    "run": (_DATE, "dates"),
}
_TIMESTAMP = re.compile(
    r"^1\d{9}(\d{3})*(\.\d+)?$|^1\.\d+e\+1[58]$"  # Unix time, from s to ns.
    r"|(19|20)\d\d([-/._]\d\d?){2}|(\d\d?[-/.]){2}(19|20)\d\d"
)
_ALLOWED_LABELS = {"feedback": [*BOOLEAN_WORDS], "calibration": get_args(EyeMovement)}
_REPLACEMENTS = {"bad": "BAD_span", "pause": "New Segment", "remark": "Comment"}
_MAX_INTERVAL = 1e8
"""In seconds: longer than any run, and shorter than Unix time."""


def check_anonymous_labels(entities: Iterable[dict[str, str]]) -> None:
    """Raise if a label would put a name or a date into the file names."""
    pairs = sorted({pair for run in entities for pair in run.items()})
    for entity, (pattern, description) in _IDENTIFYING_LABELS.items():
        if labels := [x for name, x in pairs if name == entity and pattern.search(x)]:
            raise InputError(
                f"The {entity} labels {format_items(labels)} could be {description}, "
                "which `anonymize` cannot remove from file names. Use numbers."
            )


def list_kept_columns(study: Study) -> set[str]:
    """Return the normalized names of the extra columns that ``anonymize`` keeps."""
    names = [*list_analysis_columns(study), study.analysis.between, *study.convert.keep]
    return {normalize_name(name) for name in names if name}


def check_clock_columns(table: pd.DataFrame, study: Study) -> None:
    """Raise if a column contains dates or Unix time, unless ``keep`` lists it."""
    allowed = set(map(normalize_name, study.convert.keep))
    names = [
        name
        for name in table
        if normalize_name(name) not in allowed
        and any(_TIMESTAMP.search(cell) for cell in to_labels(table[name]).dropna())
    ]
    if names:
        raise InputError(
            f"the study file uses the columns {format_items(names)}, which contain "
            "dates or Unix time. Use other columns, or list these in `keep` under "
            "[convert] to publish them despite `anonymize`."
        )


def redact_markers(markers: pd.DataFrame, events: EventSettings) -> pd.DataFrame:
    """Keep numeric codes, and replace other text by the entry that it matched."""
    roles = markers["role"].replace("extra", "stimulus")
    labels = markers["label"].copy()
    for role, allowed in _ALLOWED_LABELS.items():
        labels[roles.eq(role) & ~labels.astype(str).str.casefold().isin(allowed)] = ""
    rows = list(zip(markers["marker"], roles, labels, strict=True))
    texts = {row: _redact_marker(*row, events) for row in set(rows)}
    return markers.assign(marker=[texts[row] for row in rows], label=labels)


def _redact_marker(
    text: str | float, role: str, label: str, events: EventSettings
) -> str:
    if not isinstance(text, str) or _CODE.fullmatch(text):
        return text  # type: ignore[return-value]  # A lost marker's text is NaN.
    if role not in (*TRIAL_ROLES, "calibration"):
        return _REPLACEMENTS.get(role, "withheld")
    # A wildcard or a prefix such as "Comment/" lets an entry match any free text.
    matches = (
        entry
        for entry in getattr(events, role).get(label, ())
        if matches_any(entry, [text], is_response=role == "response")
    )
    return next(matches, f"{role}/{label}" if label else role)


def remove_clock_times(trials: pd.DataFrame, *, shift: bool) -> pd.DataFrame:
    """Remove absolute times from a run's trials.

    With ``shift``, the times are on a log's clock, and become relative to the first.
    A script that stores 0 for an absent event leaves a negated clock time in each
    difference, so such values become missing.
    """
    trials = trials.copy()
    names = [name for name in CLOCK_COLUMNS if name in trials]
    if "response_time" in trials:
        times = trials["response_time"]
        is_clock = (times < 0) & np.isclose(times, -trials.get("onset", np.nan))
        trials["response_time"] = times.mask(is_clock | (times.abs() > _MAX_INTERVAL))
    clock = trials[names].melt()["value"].dropna() if names else pd.Series()
    origin = 0.0
    if shift and len(clock):
        median = clock.quantile(0.5, interpolation="higher")
        origin = clock[(clock - median).abs() < _MAX_INTERVAL].iloc[0]
    for name in names:
        times = (trials[name] - origin).round(6 if shift else 9)
        is_absent = (trials[name] <= 0) & (times < 0)
        trials[name] = times.mask(is_absent | (times.abs() > _MAX_INTERVAL))
    return trials
