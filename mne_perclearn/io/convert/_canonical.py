"""Build a run's table in the canonical layout, from its markers and logs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._files import KEY
from ..._labels import format_items, normalize_name
from ...study._categories import check_outcomes, derive_columns, find_categories
from ...study._columns import (
    find_selected_rows,
    interpret_columns,
    rename_reserved_columns,
)
from ...study._file import Study
from ...study._schema import (
    CLOCK_COLUMNS,
    ENTITIES,
    TRIAL_COLUMNS,
    TRIAL_SCHEMA,
    TrialColumn,
)
from ...study._settings import EventSettings
from ..bids._events import escape_names
from ..markers._join import join_log
from ..markers._roles import (
    CANONICAL_MARKER,
    SELECTED,
    assign_roles,
    gather_trials,
    number_trials,
    sort_markers,
)
from ._anonymize import (
    check_clock_columns,
    list_kept_columns,
    redact_markers,
    remove_clock_times,
)
from ._pairing import SourceRun

_EVENT_DESCRIPTIONS = {
    "sample": "The event's sample, counted from 0",
    "trial_type": "The event's role in its trial and its label, or else the marker",
    "value": "The marker as it was recorded",
}


@dataclass
class RunSummary:
    """The statistics of a run in the conversion's report."""

    trials: int = 0
    matched: int | None = None
    lost_rows: list[int] = field(default_factory=list)
    extra_onsets: list[float] = field(default_factory=list)
    timing_error: float | None = None
    columns: list[str] = field(default_factory=list)
    markers: list[str] = field(default_factory=list)
    categories: dict[str, int] = field(default_factory=dict)


def build_beh_table(run: SourceRun, study: Study) -> tuple[pd.DataFrame, RunSummary]:
    """Return the table of a behaviour-only run, with a row per trial."""
    log = _concat_logs(run)
    trials = log[log[SELECTED]].drop(columns=SELECTED)
    if study.convert.anonymize:
        trials = remove_clock_times(trials, shift=True)
    trials, copied = _finalize_trials(trials, study)
    if not set(TRIAL_COLUMNS) & set(trials):
        raise InputError(
            f"none of the columns {format_items(log.columns.drop(SELECTED))} is a "
            "trial table column. Map `category`, `choice` and others under [columns]."
        )
    return trials, RunSummary(len(trials), columns=copied)


def build_events_table(
    run: SourceRun, markers: pd.DataFrame, sfreq: float, study: Study
) -> tuple[pd.DataFrame, RunSummary]:
    """Return the events table of a recording, with a row per event."""
    events = study.events.select_for_task(run.is_calibration)
    markers = sort_markers(assign_roles(markers, events))
    _check_required_markers(markers, events, run)
    summary = RunSummary()
    if run.logs:
        joined = join_log(_concat_logs(run), markers, study.convert.tolerance)
        trials, markers = joined.trials, joined.markers
        summary.matched = len(trials) - len(joined.lost_rows)
        summary.lost_rows, summary.extra_onsets = joined.lost_rows, joined.extra_onsets
        summary.timing_error = joined.timing_error
    else:
        markers, trials = _make_marker_trials(run, markers, study)
    trials = derive_columns(trials, study, find_categories(trials, study))
    if study.convert.anonymize:
        trials = remove_clock_times(trials, shift=False)
        markers = redact_markers(markers, events)
    trials, summary.columns = _finalize_trials(trials, study)
    summary.trials = len(trials)
    summary.markers = sorted(markers["marker"].dropna().unique())
    return _to_events(markers, trials, sfreq), summary


def describe_columns(names: Iterable[str]) -> dict[str, Any]:
    """Return the sidecar of a canonical table with the columns ``names``."""
    sidecar: dict[str, Any] = {}
    for name in (name for name in names if name != "duration"):
        description = _EVENT_DESCRIPTIONS.get(name, "Copied from the log")
        column = TRIAL_SCHEMA.get(name, TrialColumn("label", description))
        units = {"Units": column.unit} if column.unit else {}
        sidecar[name] = {"Description": column.description} | units
    return sidecar


def _concat_logs(run: SourceRun) -> pd.DataFrame:
    return pd.concat([log.rows for log in run.logs], ignore_index=len(run.logs) > 1)


def _check_required_markers(
    markers: pd.DataFrame, events: EventSettings, run: SourceRun
) -> None:
    role = "calibration" if run.is_calibration else "stimulus"
    meanings = getattr(events, role)
    is_required = run.logs or meanings or run.is_calibration
    if is_required and not (markers["role"] == role).any():
        expected = [entry for entries in meanings.values() for entry in entries]
        raise InputError(
            f"it has no {role} marker. `{role}` under [events] lists "
            f"{format_items(expected)}; the recording has "
            f"{format_items(markers['marker'].unique(), 30)}."
        )


def _make_marker_trials(
    run: SourceRun, markers: pd.DataFrame, study: Study
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return trials from markers alone; expressions see the marker as ``value``."""
    markers = markers.assign(trial=number_trials(markers))
    trials = gather_trials(markers).drop(columns="trial")
    if trials.empty:
        return markers, trials
    for name in (*ENTITIES, "onset"):
        if getattr(study.columns, name):
            raise InputError(f"`{name}` under [columns] needs `logs` under [convert].")
    context = {"value": markers["marker"], **run.entities}
    trials = trials.assign(**context)
    is_selected = find_selected_rows(trials, study).to_numpy()
    numbers = dict(zip(np.flatnonzero(is_selected) + 1, count(1), strict=False))
    markers["trial"] = markers["trial"].map(numbers)
    trials = interpret_columns(trials[is_selected], study)
    return markers, trials.drop(columns=list(context))


def _finalize_trials(
    trials: pd.DataFrame, study: Study
) -> tuple[pd.DataFrame, list[str]]:
    """Order the columns and number the trials; also return the extra columns' names."""
    check_outcomes(trials)
    numbers = np.arange(1, len(trials) + 1)
    if "trial" in trials and np.array_equal(trials["trial"], numbers):
        trials = trials.drop(columns="trial")
    copied = [name for name in trials if name not in TRIAL_COLUMNS]
    if study.convert.anonymize:
        kept = list_kept_columns(study) - set(ENTITIES)
        copied = [name for name in copied if normalize_name(name) in kept]
        check_clock_columns(trials[copied], study)
    trials = trials[[*(name for name in TRIAL_COLUMNS if name in trials), *copied]]
    trials = escape_names(rename_reserved_columns(trials, KEY)).reset_index(drop=True)
    table = pd.concat([pd.Series(numbers, name="trial"), trials], axis=1)
    dtypes = {name: "Int64" for name in table if _is_integral(table[name])}
    return table.astype(dtypes), copied


def _is_integral(column: pd.Series) -> bool:
    if column.dtype.kind not in "if" or column.name in CLOCK_COLUMNS:
        return False
    values = column.dropna()
    return bool(((values % 1 == 0) & (values.abs() < 1e15)).all())


def _to_events(
    markers: pd.DataFrame, trials: pd.DataFrame, sfreq: float
) -> pd.DataFrame:
    markers = markers.reset_index(drop=True)
    is_stimulus = (markers["role"] == "stimulus") & markers["trial"].notna()
    number = markers["trial"].where(is_stimulus)
    columns = trials.set_index("trial").drop(columns="onset", errors="ignore")
    columns = columns.reindex(number.astype("Int64")).set_axis(markers.index)
    if "category" in columns:
        categories = columns["category"].fillna("")
        markers["label"] = categories.where(is_stimulus, markers["label"])
    rows = markers[["role", "label", "marker", "trial"]].itertuples(index=False)
    events = pd.DataFrame(
        {
            "onset": markers["onset"].round(9),
            "duration": markers["duration"].fillna(0).round(9),
            "sample": (markers["onset"] * sfreq).round().astype("Int64"),
            "trial_type": [_format_trial_type(*row) for row in rows],
            "value": markers["marker"],
            "trial": markers["trial"].astype("Int64"),
        }
    )
    return pd.concat([events, columns], axis=1)


def _format_trial_type(role: str, label: str, marker: str, trial: float) -> str:
    if role == "calibration" or trial > 0:
        return f"{role}/{label}" if label else role
    return f"other/{marker}" if CANONICAL_MARKER.fullmatch(marker) else marker
