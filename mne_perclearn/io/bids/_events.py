"""Read one run's trials from its events.tsv and beh.tsv, canonical or external."""

import re
import warnings
from functools import partial

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._files import MISSING, prefix_errors
from ..._labels import find_name, format_items, suggest_name, to_labels
from ...study._categories import check_outcomes, normalize_label_case
from ...study._cells import to_numbers
from ...study._columns import (
    find_selected_rows,
    interpret_columns,
    list_source_columns,
    rename_reserved_columns,
)
from ...study._file import Study
from ...study._schema import ENTITIES, STIMULUS_COLUMNS, TRIAL_SCHEMA
from ...study._settings import EventSettings
from ..markers._join import join_log
from ..markers._roles import (
    SELECTED,
    assign_roles,
    gather_trials,
    number_trials,
    sort_markers,
)
from ..tables._reader import read_bids_table
from ._dataset import Recording, read_sidecars, select_files

_WRITTEN_COLUMNS = ["duration", "sample", "trial_type", "value"]
_RESERVED_NAME = f"(log_)*({'|'.join(_WRITTEN_COLUMNS)}|stim_file|channel|HED)"
"""A name that BIDS reserves, with any number of escape prefixes."""
_VENDOR_TYPE = re.compile(r"New Segment|Comment|SyncStatus|(?i:(bad|edge)([_ ].*)?)")


def read_run(recording: Recording, study: Study) -> tuple[pd.DataFrame, set[str]]:
    """Return a run's trials in presentation order, and its distinct markers."""
    reader = _RunReader(recording, study)
    marker_texts: set[str] = set()
    with prefix_errors(*reader.paths):
        if reader.events is not None:
            markers = read_markers(reader.events, study.events)
            trials = reader.read_events(reader.events, markers)
            marker_texts = set(markers["marker"])
        elif reader.log is not None:
            log = _restore_names(reader.log)
            log = log.sort_values("trial") if _is_numbered(log) else log
            trials = reader.interpret_rows(log)
        else:
            raise InputError("it has no events.tsv; add it, or remove the run.")
    return _add_key_columns(trials, recording), marker_texts


def read_markers(table: pd.DataFrame, events: EventSettings) -> pd.DataFrame:
    """Return the rows of an events.tsv with their roles, sorted by time."""
    if "onset" not in table:
        raise InputError("there is no `onset` column, which BIDS requires.")
    column = find_name(events.column, table.columns)
    if not column and (events.stimulus or events.calibration):
        hint = suggest_name(events.column, table.columns)
        raise InputError(
            f"there is no column {events.column!r}. Set `column` under [events] to the "
            f"marker column. {hint}"
        )
    blank = pd.Series(np.nan, index=table.index)
    trial_type = to_labels(table.get("trial_type", blank))
    marker = to_labels(table[column]) if column else trial_type
    # Vendor pauses and comments have their type in `trial_type`, and text in `value`.
    vendor_types = list(filter(_VENDOR_TYPE.fullmatch, trial_type.dropna().unique()))
    marker = marker.where(marker.notna() & ~trial_type.isin(vendor_types), trial_type)
    markers = pd.DataFrame(
        {
            "onset": to_numbers(table["onset"]),
            "duration": to_numbers(table.get("duration", blank)).fillna(0),
            "marker": marker.where(marker.notna(), MISSING),
        }
    )
    return sort_markers(assign_roles(markers, events))


class _RunReader:
    """A run's tables, with a method that reads the trials of each layout."""

    def __init__(self, recording: Recording, study: Study) -> None:
        files = recording.table_files
        events, logs = (select_files(files, f"{x}.tsv") for x in ("events", "beh"))
        self.paths = [*events, *logs] or recording.signal_files[:1]
        self.events = read_bids_table(events[0]) if events else None
        self.log = read_bids_table(logs[0]) if logs else None
        self.entities = {name: getattr(recording, name) for name in ENTITIES}
        self.study = study
        self.units = {
            name: str(entry["Units"]).strip()
            for ending in ("events.json", "beh.json")
            for name, entry in read_sidecars(select_files(files, ending)).items()
            if isinstance(entry, dict) and "Units" in entry
        }

    def read_events(self, table: pd.DataFrame, markers: pd.DataFrame) -> pd.DataFrame:
        """Detect the layout of an events.tsv, and read its trials."""
        if not self.study.events.stimulus:
            if not (markers["role"] == "stimulus").any():
                return self._read_trial_rows(table.loc[markers.index])
            if _assign_stored_numbers(markers, table):
                return self._read_canonical(table, markers)
        is_blank = markers["marker"].eq(MISSING) & markers["role"].eq("unlisted")
        if is_blank.any():
            rows = format_items(markers.index[is_blank])
            self._emit_warning(f"rows {rows} have no marker, so they are not trials")
        if self.log is not None and _requires_log(self.log, table, self.study):
            log = self.interpret_rows(rename_reserved_columns(self.log, ["trial"]))
            log = normalize_label_case(log, self.study).assign(**{SELECTED: True})
            return join_log(log, markers, self.study.convert.tolerance).trials
        marker_trials = gather_trials(markers.assign(trial=number_trials(markers)))
        rows = rename_reserved_columns(table, ["trial"]).loc[marker_trials.index]
        rows = self._add_log_columns(rows)
        trials = self._read_stimulus_rows(rows, marker_trials)
        # A column can exist, but have its values in the response rows only.
        for name in marker_trials.columns.intersection(trials.columns):
            if getattr(self.study.columns, name) is None:
                column = trials[name]
                trials[name] = column.where(column.notna(), marker_trials[name])
        return trials

    def interpret_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Read a table that has a row per trial."""
        rows = rename_reserved_columns(rows, ENTITIES).assign(**self.entities)
        rows = rows[find_selected_rows(rows, self.study)]
        trials = interpret_columns(rows, self.study, self.units)
        check_outcomes(trials)
        return trials.drop(columns=ENTITIES)

    def _read_trial_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        if "trial" in table and table["trial"].isna().all():
            return pd.DataFrame()
        trials = self.interpret_rows(self._add_log_columns(table))
        if len(trials) and not {*STIMULUS_COLUMNS, "choice", "correct"} & set(trials):
            raise InputError(
                "no marker or column identifies the trials and their stimuli. Map them "
                "in a study file, which `mne-perclearn init` drafts."
            )
        return trials

    def _read_canonical(
        self, table: pd.DataFrame, markers: pd.DataFrame
    ) -> pd.DataFrame:
        marker_trials = gather_trials(markers).sort_values("trial")
        rows = table.drop(columns=_WRITTEN_COLUMNS, errors="ignore")
        rows = _restore_names(rows).loc[marker_trials.index]
        if "category" in rows and "category" in marker_trials:
            both = rows["category"].notna() & marker_trials["category"].notna()
            if (to_labels(rows["category"]) != marker_trials["category"])[both].any():
                self._emit_warning("`category` differs from `trial_type`; ignored")
        return self._read_stimulus_rows(rows, marker_trials)

    def _read_stimulus_rows(
        self, rows: pd.DataFrame, marker_trials: pd.DataFrame
    ) -> pd.DataFrame:
        """Read the stimulus ``rows``, with the columns of ``marker_trials`` added."""
        added = {
            name: marker_trials[name]
            for name in marker_trials.columns.drop("trial")
            if not find_name(name, rows.columns)
        }
        self.units = {n: unit for n, unit in self.units.items() if n not in added}
        if "category" in marker_trials and self.study.columns.category is None:
            name = find_name("category", rows.columns) or "category"
            labels = marker_trials["category"]
            added[name] = labels.where(labels.notna(), rows.get(name))
        return self.interpret_rows(rows.assign(**added))

    def _add_log_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the columns of a beh.tsv that has a row for each trial."""
        if self.log is None or len(self.log) != len(rows):
            return rows
        log = self.log.set_axis(rows.index)
        log = rename_reserved_columns(log, ["trial"] * ("trial" not in rows))
        for name in log.columns.intersection(rows.columns):
            if to_labels(log[name]).equals(to_labels(rows[name])):
                log = log.drop(columns=name)
            elif name in ("trial", "log_trial", "category"):
                raise InputError(
                    f"the two files differ in `{name.removeprefix('log_')}`, so their "
                    "rows are not the same trials in the same order. Sort both equally."
                )
        while len(shared_names := log.columns.intersection(rows.columns)):
            log = rename_reserved_columns(log, shared_names)
        return rows.join(log)

    def _emit_warning(self, message: str) -> None:
        warnings.warn(f"{self.paths[0]}: {message}.", RuntimeWarning, stacklevel=2)


def _assign_stored_numbers(markers: pd.DataFrame, table: pd.DataFrame) -> bool:
    """Set ``markers["trial"]`` from ``table``, if its stimuli have unique numbers."""
    if not _is_numbered(table.loc[markers.index[markers["role"] == "stimulus"]]):
        return False
    numbers = pd.to_numeric(table["trial"], errors="coerce").loc[markers.index]
    has_stimulus = numbers.isin(numbers[markers["role"] == "stimulus"])
    # A numbered row that has lost its trial_type is still its trial's stimulus.
    unnamed = numbers[(markers["marker"] == MISSING) & ~has_stimulus].dropna()
    markers.loc[unnamed.drop_duplicates().index, "role"] = "stimulus"
    is_outcome = markers["role"].isin(["response", "feedback"])
    is_unnumbered = is_outcome.any() and numbers[is_outcome].isna().all()
    if is_unnumbered and "response_time" not in table:
        stored_numbers = dict(enumerate(numbers[markers["role"] == "stimulus"], 1))
        numbers = number_trials(markers).map(stored_numbers)
    markers["trial"] = numbers
    return True


def _is_numbered(rows: pd.DataFrame) -> bool:
    if "trial" not in rows or not pd.api.types.is_numeric_dtype(rows["trial"]):
        return False
    return bool(rows["trial"].is_unique and (rows["trial"] % 1 == 0).all())


def _requires_log(log: pd.DataFrame, table: pd.DataFrame, study: Study) -> bool:
    """Return whether the study file references columns that only beh.tsv has."""
    names = list_source_columns(study)
    in_log = {name for name in names if find_name(name, log.columns)}
    in_events = {name for name in names if find_name(name, table.columns)}
    return in_log > in_events


def _add_key_columns(trials: pd.DataFrame, recording: Recording) -> pd.DataFrame:
    """Prepend the key; increasing trial numbers are kept, even if they have gaps."""
    is_sorted = _is_numbered(trials) and trials["trial"].is_monotonic_increasing
    if not is_sorted or (trials["trial"] < TRIAL_SCHEMA["trial"].valid_range[0]).any():
        trials = rename_reserved_columns(trials, ["trial"])
        trials = trials.assign(trial=np.arange(1, len(trials) + 1))
    key = {name: getattr(recording, name) for name in ENTITIES}
    key["trial"] = trials["trial"].astype(int)
    return pd.concat([pd.DataFrame(key), trials.drop(columns="trial")], axis=1)


def escape_names(table: pd.DataFrame) -> pd.DataFrame:
    """Prefix the reserved column names with ``log_``; `_restore_names` inverts it."""
    return table.rename(columns=partial(re.sub, f"^(?={_RESERVED_NAME}$)", "log_"))


def _restore_names(table: pd.DataFrame) -> pd.DataFrame:
    for name in sorted(table.filter(regex=f"^log_{_RESERVED_NAME}$"), key=len):
        if name.removeprefix("log_") not in table:
            table = table.rename(columns={name: name.removeprefix("log_")})
    return table
