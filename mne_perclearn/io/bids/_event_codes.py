"""Detect event codes whose meaning differs between the files of a dataset."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from ..._errors import InputError
from ..._labels import find_name, normalize_name, to_labels
from ...study._columns import (
    find_selected_rows,
    list_analysis_columns,
    list_source_columns,
)
from ...study._file import Study
from ..markers._roles import TRIAL_ROLES, assign_roles
from ..tables._reader import read_bids_table
from ._dataset import is_converted, list_recordings, select_files


def check_event_codes(root: Path, study: Study) -> None:
    """Raise if ``study`` uses a ``value`` whose ``trial_type`` differs between files.

    mne-bids numbers the annotations of each file in sorted order, so one additional
    annotation shifts that file's codes. The files of all subjects are compared.
    """
    if not (_is_marker_column(study) or _is_in_expression(study)) or is_converted(root):
        return
    recordings = list_recordings(root, study)
    for is_calibration in (False, True):
        tables = {}
        for run in (run for run in recordings if run.is_calibration == is_calibration):
            for path in select_files(run.table_files, "events.tsv")[:1]:
                # An unreadable file is reported when its subject's trials are read.
                with suppress(InputError):
                    tables[path] = read_bids_table(path)
        for code, files in _find_conflicts(tables).items():
            if any(
                code in _list_used_codes(tables[path], study, is_calibration)
                for path in files.values()
            ):
                (name, path), (other_name, other_path), *_ = files.items()
                raise InputError(
                    f"The code {code} in the column `value` is {name!r} in {path}, but "
                    f"{other_name!r} in {other_path}. mne-bids numbers `value` per "
                    'file. Set column = "trial_type" under [events], and use the names '
                    "in `trial_type` instead of the codes throughout the study file."
                )


def has_redundant_codes(tables: Collection[pd.DataFrame]) -> bool:
    """Return whether ``trial_type`` determines ``value`` within each events table."""
    pairs = [_list_pairs(table) for table in tables]
    return all(p["name"].notna().all() and p["name"].is_unique for p in pairs)


def _is_marker_column(study: Study) -> bool:
    return normalize_name(study.events.column) == "value"


def _is_in_expression(study: Study) -> bool:
    names = list_source_columns(study) | list_analysis_columns(study)
    return "value" in map(normalize_name, names)


def _list_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """Return the distinct pairs of ``value`` and ``trial_type``, as text."""
    value_column = find_name("value", table.columns) or "value"
    columns = table.reindex(columns=[value_column, "trial_type"])
    code, name = (to_labels(columns[column]) for column in columns)
    pairs = pd.DataFrame({"code": code, "name": name})
    return pairs.dropna(subset="code").drop_duplicates()


def _find_conflicts(tables: Mapping[Path, pd.DataFrame]) -> dict[str, dict[str, Path]]:
    """Map each code that has several names to those names and a file for each."""
    pairs = {path: _list_pairs(table).dropna() for path, table in tables.items()}
    # Unless the two columns are one-to-one within files, `trial_type` describes
    # something other than the code, such as the outcome or the block.
    shared_codes, shared_names = (
        {x for p in pairs.values() for x in p[column][p[column].duplicated()]}
        for column in ("code", "name")
    )
    files: dict[str, dict[str, Path]] = defaultdict(dict)
    for path, file_pairs in pairs.items():
        for code, name in file_pairs.to_numpy():
            is_unique = code not in shared_codes and name not in shared_names
            if is_unique and not find_name(name, files[code]):
                files[code][name] = path
    return {code: paths for code, paths in files.items() if len(paths) > 1}


def _list_used_codes(
    table: pd.DataFrame, study: Study, is_calibration: bool
) -> set[str]:
    """Return the codes of an events table that ``study`` uses."""
    codes = to_labels(table[find_name("value", table.columns)])
    events = study.events.select_for_task(is_calibration)
    roles = pd.Series("unlisted", index=table.index)
    if marker_column := find_name(events.column, table.columns):
        markers = to_labels(table[marker_column]).dropna().to_frame("marker")
        roles = assign_roles(markers, events)["role"].reindex(table.index)
    is_used = roles.isin([*TRIAL_ROLES, "calibration"]) & _is_marker_column(study)
    if _is_in_expression(study) and not is_calibration:
        is_trial = roles.eq("stimulus") | (not events.stimulus)
        # `select` may name columns that only the run's beh.tsv has.
        with suppress(InputError):
            is_trial &= find_selected_rows(table, study)
        is_used |= is_trial
    return set(codes[is_used])
