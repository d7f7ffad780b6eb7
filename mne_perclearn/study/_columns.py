"""Map a log's columns to the canonical columns of the trial table."""

import re
from collections.abc import Iterable, Mapping
from itertools import count

import pandas as pd

from .._errors import InputError
from .._files import MISSING, prefix_errors
from .._labels import (
    FALSE_WORDS,
    TRUE_WORDS,
    find_name,
    format_items,
    suggest_name,
    to_labels,
)
from ._cells import NULL_WORDS, to_numbers
from ._expressions import evaluate, list_column_names, select_rows
from ._file import Study
from ._patterns import match_patterns
from ._response_times import is_in_milliseconds
from ._schema import ENTITIES, TRIAL_COLUMNS, TRIAL_SCHEMA
from ._settings import ColumnSettings

_MILLISECONDS = re.compile(r"ms|msecs?|mill?i-?sec(ond)?s?", re.I)
_PYTHON_LIST = r"""^\[\s*['"]?([^,'"\]]*).*\]$"""


def list_source_columns(study: Study) -> set[str]:
    """Return the column names that [columns] and ``select`` reference."""
    return _list_references([*study.columns.model_dump().values(), study.trials.select])


def list_analysis_columns(study: Study) -> set[str]:
    """Return the column names that ``exclude`` and the contrasts reference."""
    contrasts = study.analysis.contrasts.values()
    return _list_references([study.trials.exclude, *(c.by for c in contrasts)])


def _list_references(expressions: list[str | None]) -> set[str]:
    texts = set(filter(None, expressions))
    return texts.union(*map(list_column_names, texts))


def compute_column(
    name: str, table: pd.DataFrame, study: Study, pending: tuple[str, ...] = ()
) -> pd.Series | None:
    """Evaluate a column's entry in [columns], or else look up ``name`` in ``table``.

    ``pending`` lists the columns whose expressions are being evaluated.
    """
    source = getattr(study.columns, name)
    if source is None:
        is_derived = name in ("category", "strength") and study.columns.evidence
        source = None if is_derived else find_name(name, table.columns)
    if not source:
        return None
    with prefix_errors(f"`{name}` under [columns]"):
        table = _add_computed_columns(source, table, study, (*pending, name))
        return evaluate(source, table)


def find_selected_rows(table: pd.DataFrame, study: Study) -> pd.Series:
    """Return a mask of the rows that ``select`` keeps."""
    if not (select := study.trials.select):
        return pd.Series(True, index=table.index)
    with prefix_errors("`select` under [trials]"):
        return select_rows(select, _add_computed_columns(select, table, study))


def interpret_columns(
    table: pd.DataFrame, study: Study, units: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Apply [columns] and [values], and convert each canonical column to its type."""
    columns, extra_columns = {}, table.copy()
    for name in TRIAL_COLUMNS:
        namesake = find_name(name, table.columns)
        if (column := compute_column(name, table, study)) is not None:
            columns[name] = _convert_column(name, column, study)
            source = find_name(getattr(study.columns, name) or name, table.columns)
            unit = (units or {}).get(source or "", "")
            # BIDS defines `onset` in seconds, whatever the sidecar says.
            is_time = TRIAL_SCHEMA[name].unit == "s" and name != "onset"
            if is_time and _MILLISECONDS.fullmatch(unit):
                columns[name] /= 1000
            if namesake and namesake == source:
                extra_columns = extra_columns.drop(columns=namesake)
        # Unless it is renamed, `read_trials` would take it for the canonical column.
        if namesake and (namesake == name or getattr(study.columns, name) == ""):
            extra_columns = rename_reserved_columns(extra_columns, [namesake])
    for key, meanings in study.values.items():
        if key in columns or key in ENTITIES:
            continue
        if not (match := find_name(key, extra_columns.columns)):
            hint = suggest_name(key, [*columns, *extra_columns.columns])
            raise InputError(f"[values] maps `{key}`, which is not a column. {hint}")
        extra_columns[match] = map_values(key, extra_columns[match], meanings)
    canonical_columns = pd.DataFrame(columns, index=table.index)
    trials = pd.concat([canonical_columns, extra_columns], axis=1).copy()
    if "response_time" in trials:
        trials["response_time"] = _clean_response_times(trials)
    return trials


def map_values(
    name: str, column: pd.Series, meanings: Mapping[str, list[str]]
) -> pd.Series:
    """Replace a column's entries with their labels under [values]."""
    labels = to_labels(column)
    entries = list(labels.dropna().unique())
    matches = match_patterns(entries, {label: [label] for label in meanings})
    matches |= match_patterns(entries, meanings)
    unmatched = (entry for entry in entries if entry not in matches)
    if unknown := [entry for entry in unmatched if entry.casefold() not in NULL_WORDS]:
        raise InputError(
            f"column {column.name!r} contains {format_items(unknown)}, first in row "
            f"{labels.isin(unknown).idxmax()}. Add it to `{name}` under [values]; the "
            f'label "{MISSING}" means a missing value.'
        )
    mapped = labels.map({e: label for e, label in matches.items() if label != MISSING})
    for label, patterns in meanings.items():
        if label != MISSING and {"", "None", MISSING} & set(patterns) - set(entries):
            mapped = mapped.astype(object).mask(labels.isna(), label)
    return mapped.astype(object).rename(column.name)


def rename_reserved_columns(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Prefix each column in ``names`` with ``log_`` until its name is unused."""
    for name in [name for name in names if name in table]:
        candidates = ("log_" * repeats + name for repeats in count(1))
        unused_name = next(x for x in candidates if x not in table)
        table = table.rename(columns={name: unused_name})
    return table


def _add_computed_columns(
    expression: str, table: pd.DataFrame, study: Study, pending: tuple[str, ...] = ()
) -> pd.DataFrame:
    """Add the canonical columns that ``expression`` references and ``table`` lacks."""
    for name in ColumnSettings.model_fields:
        is_required = name in list_column_names(expression) and name not in pending
        if not is_required or find_name(name, table.columns):
            continue
        if (column := compute_column(name, table, study, pending)) is not None:
            if name in study.values:
                column = map_values(name, column, study.values[name])
            table = table.assign(**{name: column})
    return table


def _convert_column(name: str, column: pd.Series, study: Study) -> pd.Series:
    if name in ("choice", "response_time") and column.dtype == object:
        # PsychoPy stores all keys of a trial as a list; the first is the response.
        keys = to_labels(column).astype("string")
        keys = keys.str.replace(_PYTHON_LIST, r"\1", regex=True)
        column = to_labels(keys.mask(keys.fillna("") == ""))
    if name in study.values:
        column = map_values(name, column, study.values[name])
    if TRIAL_SCHEMA[name].type == "label":
        labels = to_labels(column)
        blank = [x for x in labels.dropna().unique() if x.casefold() in NULL_WORDS]
        return labels.mask(labels.isin(blank)) if name == "choice" else labels
    if TRIAL_SCHEMA[name].type == "binary":
        column = map_values(name, column, {"1": TRUE_WORDS, "0": FALSE_WORDS})
    numbers, (lower, upper) = to_numbers(column), TRIAL_SCHEMA[name].valid_range
    if len(invalid := numbers[(numbers < lower) | (numbers > upper)]):
        hint = " Map a signed level to `evidence`." if name == "strength" else ""
        raise InputError(
            f"`{name}` must be in [{lower:g}, {upper:g}], but row {invalid.index[0]} "
            f"has {invalid.iloc[0]:g}.{hint}"
        )
    return numbers


def _clean_response_times(trials: pd.DataFrame) -> pd.Series:
    # E-Prime and many scripts log a miss as a response time of 0 or -1.
    has_no_choice = trials["choice"].isna() if "choice" in trials else True
    times = trials["response_time"]
    times = times.mask(has_no_choice & times.isin([0, -1, -0.001]))
    if is_in_milliseconds(times):
        raise InputError(
            f"the median `response_time` is {times[times > 0].median():g}, which "
            'suggests milliseconds. Convert it under [columns]: response_time = "rt / '
            '1000".'
        )
    return times
