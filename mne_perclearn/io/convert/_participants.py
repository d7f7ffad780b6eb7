"""Convert the source directory's participants table."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ..._errors import InputError
from ..._files import prefix_errors
from ..._labels import (
    format_items,
    make_natural_key,
    normalize_label,
    normalize_name,
    to_labels,
)
from ...study._cells import to_numbers
from ...study._file import Study
from ..bids._dataset import list_subjects
from ..bids._participants import drop_repeated_subjects
from ..tables._reader import read_source_table
from ._anonymize import check_clock_columns, list_kept_columns
from ._edits import TableCells, to_columns

_ID_NAMES = (
    "participantid",
    "subject",
    "subjectid",
    "participant",
    "subj",
    "sub",
    "id",
)
_BIDS_NAMES = ("age", "sex", "gender", "handedness", "group")
_LEVELS = {
    "sex": ("male", "female", "other"),
    "handedness": ("right", "left", "ambidextrous"),
}
"""BIDS abbreviates each level by its capitalized initial."""
_DESCRIPTIONS = {
    "participant_id": {"Description": "The subject's label"},
    "age": {"Description": "The subject's age", "Units": "year"},
}
_MAX_AGE = 89


def read_source_participants(
    source_dir: Path, root: Path, subjects: set[str], study: Study, notes: list[str]
) -> pd.DataFrame:
    """Read the participants table, indexed by subject, and append to ``notes``."""
    if not (name := study.convert.participants):
        return pd.DataFrame()
    # The dataset also has the subjects whose sources were deleted.
    labels = {normalize_label(x): x for x in (*list_subjects(root), *subjects)}
    table = read_source_table(source_dir / name, [*_ID_NAMES, *_BIDS_NAMES], labels)
    with prefix_errors(source_dir / name):
        table = _convert_table(table, {*labels.values(), *subjects}, study)
    notes.append(f"Columns copied from {name}: {format_items(table, 100)}.")
    if unlisted := sorted(subjects - set(table.index)):
        notes.append(f"{name} does not list {format_items(unlisted)}.")
    return table


def _convert_table(
    table: pd.DataFrame, subjects: set[str], study: Study
) -> pd.DataFrame:
    by_key = {normalize_name(name): name for name in table}
    names = [by_key[key] for key in _ID_NAMES if key in by_key] or table.columns[:1]
    matches = {name: _match_subjects(table[name], subjects) for name in names}
    column = max(matches, key=lambda name: matches[name].nunique())
    if subjects and matches[column].isna().all():
        raise InputError(
            f"its column {column!r} matches none of the subjects "
            f"{format_items(sorted(subjects))}. Name their column `participant_id`."
        )
    if "age" in by_key:
        ages = to_numbers(table[by_key["age"]].replace(f"{_MAX_AGE}+", _MAX_AGE))
        max_age = _MAX_AGE if study.convert.anonymize else None
        table[by_key["age"]] = ages.clip(upper=max_age)
    table = table.drop(columns=[column, "participant_id"], errors="ignore")
    table = drop_repeated_subjects(table.set_axis(matches[column]))
    table = table.rename(columns={by_key.get(key): key for key in _BIDS_NAMES})
    table = table[_list_allowed_columns(table, study)]
    if study.convert.anonymize:
        check_clock_columns(table, study)
    return _standardize_levels(table)


def generate_participants(
    root: Path, table: pd.DataFrame, base: Any, other_runs: list[str], study: Study
) -> TableCells:
    """List each subject that has files, with the cells of the source ``table``."""
    identifiers = [
        path.name
        for path in sorted(root.glob("sub-*/"), key=lambda p: make_natural_key(p.name))
        if any(f.is_file() and "_scans." not in f.name for f in path.rglob("*"))
    ]
    table = table.set_axis([f"sub-{subject}" for subject in table.index])
    # The table of this source directory need not list an earlier one's subjects.
    unlisted = {name.partition("_")[0] for name in other_runs} - set(table.index)
    table = table.reindex(identifiers).rename_axis("participant_id").reset_index()
    columns = to_columns(table)
    for name in _list_allowed_columns(list(base)[1:], study):
        if cells := {key: cell for key, cell in base[name].items() if key in unlisted}:
            columns[name] = columns.get(name, {}) | cells
    return columns


def _list_allowed_columns(names: Iterable[str], study: Study) -> list[str]:
    """Select the participants' columns that may be copied into the dataset."""
    if not study.convert.anonymize:
        return list(names)
    kept = list_kept_columns(study) | set(_BIDS_NAMES)
    return [name for name in names if normalize_name(name) in kept]


def describe_participants(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the sidecar of a participants table with the columns ``names``."""
    default = {"Description": "From the lab's table of participants"}
    return {name: _DESCRIPTIONS.get(name, default) for name in names}


def _match_subjects(column: pd.Series, subjects: Collection[str]) -> pd.Series:
    """Match ``7``, ``S07`` and ``sub-07`` to the subject ``07``."""

    def make_keys(label: str) -> list[str]:
        key = normalize_label(re.sub(r"^sub-|[^A-Za-z0-9]", "", label))
        return [key, re.sub(r"^[a-z]+(?=[0-9])", "", key)]

    exact = {make_keys(subject)[0]: subject for subject in subjects}
    by_number = {make_keys(subject)[1]: subject for subject in subjects}
    by_number = by_number if len(by_number) == len(exact) else {}

    def find_subject(label: str) -> str | None:
        key, number = make_keys(label)
        return exact.get(key) or exact.get(number) or by_number.get(key)

    return to_labels(column).map(find_subject, na_action="ignore").astype(object)


def _standardize_levels(table: pd.DataFrame) -> pd.DataFrame:
    """Convert levels to those of BIDS, else rename the column ``<name>_reported``."""
    for name in table.columns.intersection(list(_LEVELS)):
        words = to_labels(table[name]).astype("string").str.casefold()
        is_valid = words.isin([x for level in _LEVELS[name] for x in (level, level[0])])
        if is_valid.sum() == words.count():
            table[name] = words.str[0].str.upper()
        else:
            table = table.rename(columns={name: f"{name}_reported"})
    if "group" in table:
        groups = to_labels(table["group"]).astype("string")
        spelling = {x.casefold(): x for x in groups.value_counts().index[::-1]}
        table["group"] = groups.str.casefold().map(spelling)
    return table
