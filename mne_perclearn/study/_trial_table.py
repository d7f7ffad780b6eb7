"""Bring a trial table that is given in memory into the form of `read_trials`."""

import re
from collections.abc import Iterable
from functools import cache, partial

import pandas as pd

from .._errors import InputError
from .._files import KEY, MISSING
from .._labels import (
    find_label,
    find_name,
    format_items,
    make_natural_key,
    normalize_label,
    to_labels,
)
from ._categories import (
    derive_columns,
    find_categories,
    infer_choices,
    normalize_label_case,
)
from ._columns import find_selected_rows, interpret_columns
from ._design import number_sessions
from ._expressions import evaluate, list_column_names
from ._file import Study
from ._misses import clear_misses
from ._schema import TRIAL_SCHEMA


def normalize_trials(
    table: pd.DataFrame, study: Study
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return the canonical trials in presented order, and the sessions' numbers."""
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise InputError("trials must be a DataFrame with a row for each trial.")
    is_named = (
        all(table.index.names) and table.columns.intersection(table.index.names).empty
    )
    table = table.reset_index(drop=not is_named).rename(columns=str)
    if (is_repeated := table.columns.duplicated()).any():
        raise InputError(
            f"trials has two columns named {table.columns[is_repeated][0]!r}."
        )
    study = _drop_applied_settings(study, table)
    table = table[find_selected_rows(table, study)]
    keys = {name: _read_key(table, name, study) for name in KEY[:3]}
    sessions = _order_sessions(keys["session"], table, study)
    numbers = table.get("trial", table.groupby(list(keys.values())).cumcount() + 1)
    numbers = pd.to_numeric(numbers, errors="coerce").astype(float)
    if not (numbers % 1 == 0).all():
        raise InputError("The column 'trial' must hold an integer in every row.")
    table = table.drop(columns=table.columns.intersection(KEY))
    # Categorical and nullable columns get the dtypes that a table from a file has.
    table = table.astype(object).where(table.notna(), float("nan")).infer_objects()
    trials = pd.DataFrame(keys | {"trial": numbers.astype(int)})
    if (is_repeated := trials.duplicated()).any():
        raise InputError(
            f"Two trials have the key {trials[is_repeated].iloc[0].to_dict()}. If the "
            "trial numbers restart, add a 'run' column or drop the 'trial' column."
        )
    trials = normalize_label_case(trials.join(interpret_columns(table, study)), study)
    subjects = sorted(keys["subject"].unique(), key=make_natural_key)
    runs = list(keys["run"].unique())
    if all(run.isdecimal() for run in runs):
        runs.sort(key=int)
    orders = {"subject": subjects, "session": list(sessions), "run": runs}
    trials = trials.sort_values(
        KEY,
        key=lambda c: c.map(orders[c.name].index) if c.name in orders else c,
        ignore_index=True,
    )
    return complete_trials(trials, study, find_categories(trials, study)), sessions


def complete_trials(
    trials: pd.DataFrame, study: Study, categories: list[str]
) -> pd.DataFrame:
    """Derive the columns that follow from others, and clear the misses."""
    trials = clear_misses(derive_columns(trials, study, categories), study)
    labels = sorted({*categories, *find_categories(trials, study)})
    trials = derive_columns(infer_choices(trials, study, labels), study, categories)
    first = [name for name in TRIAL_SCHEMA if name in trials]
    return trials[[*first, *trials.columns.drop(first)]].infer_objects()


def match_labels(labels: Iterable[str], known: Iterable[str]) -> list[str]:
    """Spell each label as in ``known``, so that ``1``, ``01`` and ``sub-01`` agree."""
    match_label = cache(partial(find_label, labels=list(known)))
    return [match_label(label) or label for label in labels]


def _drop_applied_settings(study: Study, table: pd.DataFrame) -> Study:
    """Drop the mappings that a table from `read_trials` has been through already."""

    def can_evaluate(expression: str) -> bool:
        names = [expression] if expression in table else list_column_names(expression)
        return all(find_name(name, table.columns) for name in names)

    if not set(KEY) <= set(table):
        return study
    # Such a table has all four keys. An entry for a column that it lacks still applies.
    columns = {
        name: source
        for name, source in study.columns.model_dump().items()
        if source and name not in table and can_evaluate(source)
    }
    values = {
        name: meanings
        for name, meanings in study.values.items()
        if name in columns
        or (name in table and not set(to_labels(table[name]).dropna()) <= set(meanings))
    }
    trials = study.trials
    if trials.select and not can_evaluate(trials.select):
        trials = trials.model_copy(update={"select": None})
    update = {
        "columns": type(study.columns)(**columns),
        "values": values,
        "trials": trials,
    }
    return study.model_copy(update=update)


def _read_key(table: pd.DataFrame, name: str, study: Study) -> pd.Series:
    source = getattr(study.columns, name) or find_name(name, table.columns)
    labels = (
        to_labels(evaluate(source, table)) if source else pd.Series(None, table.index)
    )
    if name == "subject" and labels.isna().any():
        raise InputError(
            "trials needs a column 'subject' with a label in every row. Its columns "
            f"are {format_items(table.columns, 30)}."
        )
    labels = (
        labels.astype(object)
        .fillna(MISSING)
        .str.replace(r"^(sub|ses|run)-", "", regex=True)
    )
    return labels.groupby(labels.map(normalize_label)).transform("first")


def _order_sessions(
    labels: pd.Series, table: pd.DataFrame, study: Study
) -> dict[str, float]:
    """Take the order from ``sessions``, an ordered categorical, or numbered labels."""
    distinct = sorted(labels.unique(), key=make_natural_key)
    order, column = study.trials.sessions, table.get("session")
    if not order and getattr(getattr(column, "dtype", None), "ordered", False):
        order = list(to_labels(pd.Series(table["session"].cat.categories)))
    # The order of the rows is no evidence: sorted by label, "post" precedes "pre".
    if not order and len({re.sub(r"\d+$", "", label) for label in distinct}) == 1:
        order = distinct
    order = match_labels(order or (), distinct)
    if unlisted := [label for label in distinct if label not in order]:
        raise InputError(
            f"The order of the sessions {format_items(unlisted)} is unknown. List all "
            'sessions in config, as in {"trials": {"sessions": ["pre", "post"]}}.'
        )
    return number_sessions(order, distinct)
