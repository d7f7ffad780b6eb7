"""Read logs as trials, split by subject, session and run."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..._errors import InputError
from ..._files import prefix_errors
from ..._labels import find_name, format_items, normalize_label, to_labels
from ...study._categories import derive_columns, find_categories, normalize_label_case
from ...study._columns import (
    compute_column,
    find_selected_rows,
    interpret_columns,
    list_source_columns,
    map_values,
    rename_reserved_columns,
)
from ...study._file import Study
from ...study._schema import ENTITIES, STIMULUS_COLUMNS
from ..markers._roles import SELECTED
from ..tables._reader import read_source_table
from ._sources import FileIdentity, MatchedFile, identify_source

_RESPONSE_COLUMNS = ["choice", "correct", "response_time"]


@dataclass
class RunLog:
    """One file's rows for one subject, session and run; `SELECTED` marks trials."""

    path: Path
    entities: dict[str, str]
    rows: pd.DataFrame
    source: FileIdentity


def read_log(
    source: MatchedFile, study: Study, entity_names: Collection[str]
) -> list[RunLog]:
    """Read a log file, and split it by its columns for ``entity_names``."""
    expected_names = {*list_source_columns(study), "trial", "category", "response_time"}
    table = read_source_table(source.path, expected_names)
    with prefix_errors(source.path):
        for name, label in source.entities.items():
            if not find_name(name, table.columns):
                table = table.assign(**{name: label})
        is_selected = find_selected_rows(table, study)
        trials = _interpret_rows(table[is_selected], study)
        if trials.empty:
            raise InputError("it has no trials. Check [columns] and `select`.")
        categories = find_categories(trials, study)
        rows = derive_columns(trials, study, categories).assign(**{SELECTED: True})
        if study.convert.recordings and not is_selected.all():
            rows = _add_unselected_rows(rows, table[~is_selected], study)
        table, is_trial = table.loc[rows.index], rows[SELECTED]
        labels = pd.DataFrame(index=rows.index)
        for name in ENTITIES:
            path_label = source.entities.get(name)
            is_required = name in entity_names and not path_label
            if is_required or getattr(study.columns, name):
                column = _read_entity_labels(table, is_trial, name, study)
                if column is not None and path_label:
                    _check_path_label(name, column[is_trial], path_label)
                elif column is not None:
                    labels[name] = column
        for name in (*labels, *source.entities):
            rows = _drop_entity_column(rows, name, source.entities.get(name), study)
        return list(_split_by_entities(rows, labels, source))


def _drop_entity_column(
    rows: pd.DataFrame, name: str, path_label: str | None, study: Study
) -> pd.DataFrame:
    """Drop the column ``name`` if it equals the run's label, and else rename it."""
    if not (column := find_name(name, rows.columns)):
        return rows
    source = getattr(study.columns, name) or ("" if path_label else name)
    values = to_labels(rows[column]).dropna().unique()
    repeats_path = all(_matches_path_label(x, path_label or "") for x in values)
    if repeats_path or find_name(source, [column]):
        return rows.drop(columns=column)
    return rename_reserved_columns(rows, [name])


def _interpret_rows(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Apply the study file, and drop the rows of instructions and breaks."""
    trials = normalize_label_case(interpret_columns(table, study), study)
    if names := list(trials.filter(STIMULUS_COLUMNS)) or list(trials.filter(["onset"])):
        return trials[trials.filter(names + _RESPONSE_COLUMNS).notna().any(axis=1)]
    return trials


def _add_unselected_rows(
    trials: pd.DataFrame, rows: pd.DataFrame, study: Study
) -> pd.DataFrame:
    """Add the ``rows`` that ``select`` dropped, since they may have markers too."""
    try:
        categories = find_categories(trials, study)
        rows = derive_columns(_interpret_rows(rows, study), study, categories)
        rows = rows.filter(["onset", "category"])
    except InputError:
        rows = rows[[]]
    rows = rows.assign(**{SELECTED: False})
    return pd.concat([trials, rows]).sort_index() if len(rows) else trials


def _read_entity_labels(
    table: pd.DataFrame, is_selected: pd.Series, name: str, study: Study
) -> pd.Series | None:
    """Return each row's BIDS label for the entity ``name``, if a column has it."""
    if (column := compute_column(name, table, study)) is None:
        return None
    if name in study.values:
        column = map_values(name, column[is_selected], study.values[name])
    column = to_labels(column).reindex(table.index)
    if (is_blank := column.isna() & is_selected).any():
        raise InputError(f"row {is_blank.idxmax()} has no {name}.")
    return column.map(_to_bids_labels(name, column[is_selected].unique()))


def _check_path_label(name: str, labels: pd.Series, path_label: str) -> None:
    if others := {x for x in labels.unique() if not _matches_path_label(x, path_label)}:
        raise InputError(
            f"its path has {name} {path_label}, but its rows have "
            f"{format_items(sorted(others))}. Rename the file, or remove `{name}` "
            "from [columns] to use the path."
        )


def _matches_path_label(label: str, path_label: str) -> bool:
    number = re.sub(r"^[A-Za-z]+[-_ ]?(?=[0-9])", "", label)
    return normalize_label(path_label) in map(normalize_label, (label, number))


def _to_bids_labels(name: str, values: Collection[str]) -> dict[str, str]:
    """Reduce ``values`` to letters and digits, and raise if two become equal."""
    labels: dict[str, str] = {}
    originals: dict[str, str] = {}
    for value in values:
        unprefixed = re.sub(r"^(sub|ses|run)-", "", value)
        label = labels[value] = re.sub(r"[^A-Za-z0-9]", "", unprefixed)
        if not re.fullmatch(r"[0-9]{1,9}" if name == "run" else r".{1,64}", label):
            expected = "an integer" if name == "run" else "1 to 64 letters or digits"
            raise InputError(
                f"the {name} {value[:70]!r} must be {expected}. Map it under [values]."
            )
        if originals.setdefault(label, unprefixed) != unprefixed:
            raise InputError(
                f"the {name}s {originals[label]!r} and {value!r} would both become "
                f"{label}, since BIDS labels have only letters and digits. Map them "
                "under [values]."
            )
    return labels


def _split_by_entities(
    rows: pd.DataFrame, labels: pd.DataFrame, source: MatchedFile
) -> Iterator[RunLog]:
    identity = identify_source(source.path, source.directory)
    if labels.columns.empty:
        yield RunLog(source.path, source.entities, rows, identity)
        return
    # Such a table can be overwritten with other runs, so its path identifies no run.
    identity.path = ""
    keys = [labels[name].map(normalize_label, na_action="ignore") for name in labels]
    for _, run_rows in rows.groupby(keys, sort=False):
        if run_rows[SELECTED].any():
            entities = source.entities | labels.loc[run_rows.index[0]].to_dict()
            yield RunLog(source.path, entities, run_rows, identity)
